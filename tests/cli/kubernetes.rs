//! `rackem place` on what kubectl prints, and the files that give a cluster its traffic.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_near, case, number};

const HOSTNAME: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PLACE: [&str; 6] = ["place", "k.json", "--traffic-file", "t.csv", "--set", "policy.affinity.effort=0.1"];

/// `n0` and `n1` are in one zone, and `n2` and `n3` in another. Each has four cores.
fn node(index: usize, spec: Value, labels: Value) -> Value {
    let mut all =
        json!({ HOSTNAME: format!("n{index}.local"), "topology.kubernetes.io/zone": format!("z{}", index / 2) });
    all.as_object_mut().unwrap().extend(labels.as_object().unwrap().clone());
    let allocatable = json!({ "cpu": "4000m", "memory": "16Gi", "pods": "110" });
    json!({ "kind": "Node", "metadata": { "name": format!("n{index}"), "labels": all }, "spec": spec, "status": { "allocatable": allocatable } })
}

fn nodes() -> Vec<Value> {
    (0..4).map(|index| node(index, json!({}), json!({}))).collect()
}

/// The pods of a Deployment, of one core each, on these nodes.
fn deployment(name: &str, on: &[usize], rules: Value) -> Vec<Value> {
    let pod = |(replica, node): (usize, &usize)| {
        let mut spec = json!({ "nodeName": format!("n{node}"), "containers": [{ "resources": { "requests": { "cpu": "1", "memory": "1Gi" } } }] });
        spec.as_object_mut().unwrap().extend(rules.as_object().unwrap().clone());
        let (labels, owner) = (
            json!({ "app": name, "pod-template-hash": "5d9" }),
            json!({ "kind": "ReplicaSet", "name": format!("{name}-5d9") }),
        );
        let metadata = json!({ "name": format!("{name}-5d9-{replica}"), "namespace": "shop", "labels": labels, "ownerReferences": [owner] });
        json!({ "kind": "Pod", "metadata": metadata, "spec": spec })
    };
    on.iter().enumerate().map(pod).collect()
}

fn apart_from(app: &str, key: &str) -> Value {
    json!({ "affinity": { "podAntiAffinity": { REQUIRED: [{ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": key }] } } })
}

/// In which `web` talks to `db`.
fn cluster(items: &[Vec<Value>]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.json", &json!({ "kind": "List", "items": items.concat() }).to_string());
    sandbox.write("t.csv", "from,to,mbit_per_s\nweb,db,100\n");
    sandbox
}

/// The report, and the nodes of each service.
fn place(sandbox: &Sandbox, placer: &str) -> (Value, BTreeMap<String, BTreeSet<String>>) {
    let report = sandbox.json(&[&PLACE[..], &["--placer", placer, "--out", "p.csv"]].concat());
    let mut hosts = BTreeMap::<String, BTreeSet<String>>::new();
    for row in sandbox.rows("p.csv") {
        hosts.entry(row["service"].replace("shop/", "")).or_default().insert(row["host"].into());
    }
    (report, hosts)
}

fn only(name: &str) -> BTreeSet<String> {
    [name.to_owned()].into()
}

#[test]
fn selectors_taints_and_cordons_decide_where_pods_may_go() {
    let (ssd, taint) =
        (json!({ "disk": "ssd" }), json!({ "taints": [{ "key": "team", "value": "db", "effect": "NoSchedule" }] }));
    let nodes = vec![
        node(0, json!({ "unschedulable": true }), ssd.clone()),
        node(1, json!({}), json!({})),
        node(2, taint, ssd.clone()),
        node(3, json!({}), json!({ "generation": "7" })),
    ];
    let db = json!({ "nodeSelector": ssd, "tolerations": [{ "key": "team", "operator": "Exists" }] });
    let newer = json!([{ "matchExpressions": [{ "key": "generation", "operator": "Gt", "values": ["5"] }] }]);
    let cache = json!({ "affinity": { "nodeAffinity": { REQUIRED: { "nodeSelectorTerms": newer } } } });
    let sandbox = cluster(&[
        nodes,
        deployment("web", &[1], json!({})),
        deployment("db", &[0], db),
        deployment("cache", &[1], cache),
    ]);
    for placer in ["random", "sbp", "ca-wfd", "blender", "affinity"] {
        let (_, hosts) = place(&sandbox, placer);
        assert_eq!((&hosts["db"], &hosts["cache"]), (&only("n2"), &only("n3")), "{placer}");
        assert!(hosts["web"] == only("n3") || (placer != "affinity" && hosts["web"] == only("n1")), "{placer}");
    }
}

#[test]
fn required_anti_affinity_holds_within_a_workload_and_between_two() {
    let zone = "topology.kubernetes.io/zone";
    for (rule, least_links) in [
        (json!({}), 0.0),
        (apart_from("web", HOSTNAME), 1.0),
        (apart_from("db", HOSTNAME), 2.0),
        (apart_from("web", zone), 2.0),
        (apart_from("db", zone), 4.0),
    ] {
        let sandbox = cluster(&[nodes(), deployment("web", &[0, 3], rule.clone()), deployment("db", &[1], json!({}))]);
        assert_eq!(number(&place(&sandbox, "affinity").0, "scores.mean_links"), least_links, "{rule}");
        for placer in ["random", "sbp", "ca-wfd", "blender"] {
            assert!(number(&place(&sandbox, placer).0, "scores.mean_links") >= least_links, "{placer}: {rule}");
        }
    }
}

#[test]
fn a_rule_that_cannot_be_honoured_is_named_and_its_pods_stay() {
    let together = json!({ "affinity": { "podAffinity": apart_from("web", HOSTNAME)["affinity"]["podAntiAffinity"] } });
    for (rule, name) in [
        (together, "podAffinity of `shop/db`"),
        (apart_from("db", "example.com/row"), "podAntiAffinity of `shop/db` on `example.com/row`"),
        (
            json!({ "topologySpreadConstraints": [{ "topologyKey": "row", "whenUnsatisfiable": "DoNotSchedule" }] }),
            "topologySpreadConstraints",
        ),
        (json!({ "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] }), "nvidia.com/gpu"),
        (json!({ "volumes": [{ "persistentVolumeClaim": { "claimName": "data" } }] }), "persistentVolumeClaim"),
    ] {
        let (report, hosts) =
            place(&cluster(&[nodes(), deployment("web", &[0], json!({})), deployment("db", &[3], rule)]), "sbp");
        assert!(hosts["db"] == only("n3") && report["notes"].to_string().contains(name), "{report:#}");
    }
}

#[test]
fn pods_ask_for_what_the_scheduler_counts() {
    let asks = |cpu: &str| json!({ "resources": { "requests": { "cpu": cpu } } });
    let sidecar = json!({ "restartPolicy": "Always", "resources": { "limits": { "cpu": "500m" } } });
    let db = json!({ "containers": [asks("250m"), asks("0.25")], "initContainers": [sidecar, asks("1")], "overhead": { "cpu": "100m" } });
    let mut ended = deployment("old", &[0], json!({}));
    ended[0]["status"] = json!({ "phase": "Succeeded" });
    let (report, _) =
        place(&cluster(&[nodes(), deployment("web", &[0], json!({})), deployment("db", &[0], db), ended]), "given");
    assert_near(number(&report, "scores.cpu.max"), (1.0 + 1.6) / 4.0, 1e-9);

    let mut crowded = nodes();
    crowded.iter_mut().for_each(|node| node["status"]["allocatable"]["pods"] = "1".into());
    let (report, _) =
        place(&cluster(&[crowded, deployment("web", &[0], json!({})), deployment("db", &[3], json!({}))]), "affinity");
    assert_eq!(number(&report, "scores.mean_links"), 2.0);
}

#[test]
fn a_patch_keeps_the_users_own_terms_and_a_later_one_replaces_it() {
    let own = json!({ "key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z1"] });
    let rules = |terms: Value| json!({ "affinity": { "nodeAffinity": { REQUIRED: { "nodeSelectorTerms": terms } } } });
    let db = |node: usize| deployment("db", &[node], json!({ "volumes": [{ "persistentVolumeClaim": {} }] }));
    let patch = |web: Vec<Value>, db: Vec<Value>| {
        let sandbox = cluster(&[nodes(), web, db]);
        (0..2).for_each(|_| drop(sandbox.ok(&[&PLACE[..], &["--out", "p.yaml"]].concat())));
        let text = sandbox.read("p.yaml");
        assert!(
            text.matches("---").count() == 1
                && text.contains("kind: Deployment\nmetadata:\n  name: \"web\"\n  namespace: \"shop\""),
            "{text}"
        );
        serde_json::from_str::<Value>(text.rsplit_once("- ").unwrap().1).unwrap()
    };
    let on = |node: &str| json!({ "matchExpressions": [own, { "key": HOSTNAME, "operator": "In", "values": [node] }] });
    assert_eq!(patch(deployment("web", &[2], rules(json!([{ "matchExpressions": [own] }]))), db(3)), on("n3.local"));
    let mut patched = deployment("web", &[3], rules(json!([on("n3.local")])));
    patched[0]["metadata"]["annotations"] = json!({ "rackem/nodes": "n3.local=1" });
    assert_eq!(patch(patched, db(2)), on("n2.local"));
}

#[test]
fn traffic_is_a_list_a_square_matrix_or_the_flows_of_programs() {
    let sandbox = cluster(&[nodes(), deployment("web", &[0], json!({})), deployment("db", &[3], json!({}))]);
    sandbox.write("programs.csv", "workload,name,host\nreal,web,h0\nreal,db,h5\n");
    for traffic in [
        "from,to,mbit_per_s\nshop/web,db-5d9-0,8\ndb,web,2\n",
        "Mbit/s;web;db\nweb;-;8,0\ndb;2;0\n",
        "src,dst,bytes,start_s,fct_s\nh0,h5,2000000,1,0.5\nh5,h0,500000,2.5,0.5\n",
        "src,dst,bytes,start_s,fct_s\nn0,n3,2000000,1,0.5\nn3,n0,500000,2.5,0.5\n",
    ] {
        sandbox.write("t.csv", traffic);
        sandbox.ok(&[&PLACE[..], &["--placer", "given", "--results", "out"]].concat());
        let pairs = sandbox.rows("out/pairs.csv");
        assert_eq!([&pairs[0]["from"], &pairs[1]["from"]], ["shop/web", "shop/db"], "{traffic}");
        [8.0, 2.0].into_iter().zip(&pairs).for_each(|(rate, pair)| assert_near(pair.number("traffic"), rate, 1e-9));
    }
}

#[test]
fn bad_input_is_named() {
    let (web, db) = (deployment("web", &[0], json!({})), deployment("db", &[1], json!({})));
    let mut elsewhere = db.clone();
    elsewhere[0]["metadata"]["namespace"] = "test".into();
    let unreadable = deployment("db", &[1], json!({ "overhead": { "memory": "2GB" } }));
    for (items, expected) in [
        (vec![web.clone(), db.clone()], "k.json: the file lists no Node"),
        (vec![nodes(), web.clone(), unreadable], "the Pod `db-5d9-0`: spec.overhead.memory: \"2GB\" is not a quantity"),
        (vec![nodes(), web.clone(), db.clone(), elsewhere], "t.csv:2: to: `db` is in more than one namespace"),
        (vec![nodes(), web.clone()], "t.csv:2: to: unknown service `db`"),
    ] {
        let error = cluster(&items).refused(&PLACE);
        assert!(error.contains(expected), "{error}");
    }
    let error =
        cluster(&[nodes(), web, db]).refused(&[&PLACE[..], &["--rack-label", "topology.kubernetes.io/zones"]].concat());
    assert!(error.contains("did you mean `topology.kubernetes.io/zone`?"), "{error}");
}

#[test]
fn the_example_moves_only_what_has_traffic() {
    let (sandbox, [cluster, traffic]) =
        (Sandbox::new(), ["cluster.json", "traffic.csv"].map(|name| case(&format!("kubernetes/{name}"))));
    let report = sandbox.json(&["place", &cluster, "--traffic-file", &traffic, "--out", "p.yaml"]);
    assert!(number(&report, "scores.cost") < 0.7 * number(&report, "current.cost"), "{report:#}");
    assert!(!sandbox.read("p.yaml").contains("kube-system"));
}
