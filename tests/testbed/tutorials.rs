//! The tutorials that need namespaces, followed by an ordinary user.

use crate::harness::User;
use crate::markdown::Page;

fn follow(tutorial: &str) {
    let user = User::new("");
    Page::read(format!("docs/tutorials/{tutorial}.md")).follow(&user.sandbox, 0.5, |script| user.ok(script));
}

fn testing_a_service_on_a_bad_network() {
    follow("your-own-service");
}

fn checking_the_simulator_against_a_capture() {
    follow("check-against-a-capture");
}

tests![
    testing_a_service_on_a_bad_network: ["curl", "python3"],
    checking_the_simulator_against_a_capture: ["curl", "python3"],
];
