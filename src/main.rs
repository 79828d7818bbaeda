fn main() -> std::process::ExitCode {
    rackem::command_line(rackem::policy::Registry::default())
}
