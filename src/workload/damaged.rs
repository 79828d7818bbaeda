//! Feeds every reader damaged files, and every generator extreme settings. Each must refuse or keep its promises.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;

use super::testing::{Opened, open, open_file, open_graph, with_file};
use super::{
    Source, all_to_all, coflows, constant_rate, flows, goal, incast, permutation, poisson, ring_allreduce, trace,
};
use crate::model::text::damage::damaged;
use crate::model::{ErrorKind, Result};
use crate::topology;

/// Each key with the first of its values, or now and then with another.
fn strained(keys: &'static [(&str, &[&str])]) -> impl Strategy<Value = String> {
    let line = |&(key, values): &(&'static str, &'static [&'static str])| {
        prop_oneof![3 => Just(values[0]), 1 => select(values)].prop_map(move |value| format!("{key} = {value}\n"))
    };
    keys.iter().map(line).collect::<Vec<_>>().prop_map(|lines| lines.concat())
}

fn settle(opened: Result<Opened>) {
    match opened {
        Ok(opened) if opened.arrivals.extent().flows > 10_000 => {}
        Ok(opened) => assert!(opened.coflows().iter().all(|coflow| coflow.weight > 0.0 && coflow.weight.is_finite())),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Input),
    }
}

fn read<S: Source + DeserializeOwned>(name: &str, bytes: &[u8], keys: &str) {
    let opened = open_file::<S>(name, bytes, keys);
    assert!(opened.as_ref().err().is_none_or(|error| error.to_string().contains(name) || error.key().is_some()));
    settle(opened);
}

fn build(bytes: &[u8], keys: &str) {
    match topology::from_file(bytes, keys) {
        Ok(built) => assert!(built.links().iter().all(|link| link.rate.bits_per_sec() >= 1.0 && link.from != link.to)),
        Err(error) => assert!(error.file().is_some() || error.key() == Some("path"), "{error}"),
    }
}

const TRACE: &str = "16 2\n7 2000 2 0 1 2 2:4.0 3:1\n8 500 1 4 1 5:0.5\n";
const COMMAS: &str = "src,dst,bytes,start_s,coflow,weight\nh0,1,1e3,2,\"a\",1\n2,3,5MB,0.5,,4\n4,5,7,0,a,\n";
const SEMICOLONS: &str = "Title\nsrc;dst;bytes;start_s\nh0;h1;1.000.000;0,25\nh2;h3;70;1,125\n";
const MATRIX: &str = "Nodes 16\nConnections 3\nTriggers 2\n0->1 id 1 start 0 size 9 send_done_trigger 1\n\
    2->3 trigger 1 size 9 recv_done_trigger 2\n4->5 trigger 2 size 9 prio 1\n\
    trigger id 1 barrier count 1\ntrigger id 2 multishot\n";

const GOAL: &str = "num_ranks 2\nrank 0 {\nl1: calc 5 cpu 1\nl2: send 8b to 1 tag 3 // x\nl2 requires l1\n}\n\
    rank 1 {\nl1: recv 8b from -1 tag 3\nl2: calc 9 /* y */\nl2 irequires l1\n}\n";

const SIZES: &[&str] = &["'1MB'", "'0B'", "'1B'", "'9000TB'"];
const TIMES: &[&str] = &["'1ms'", "'0s'", "'1ps'", "'2400h'"];
const COUNTS: &[&str] = &["3", "0", "1", "-1", "9223372036854775807"];
const HOSTS: &[&str] = &["'all'", "'h3'", "'h0..h1'", "[]", "'rack9'"];
const NUMBERS: &[&str] = &[
    "1",
    "0",
    "-1",
    "nan",
    "inf",
    "1e308",
    "5e-324",
    "{ kind = 'pareto', mean = 2, shape = 1.0000001 }",
    "{ kind = 'lognormal', mean = 1e308, sigma = 10 }",
    "{ kind = 'log-uniform', min = 1e-308, max = 1e308 }",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_coflow_trace(bytes in prop_oneof![damaged(TRACE), damaged("0 250 2 2 1 3 5 4 4 5 1\n1 9 1 1 1 6 7 2.5\n")]) {
        read::<trace::Settings>("t.txt", &bytes, "");
    }

    #[test]
    fn a_table_of_flows(bytes in prop_oneof![damaged(COMMAS), damaged(SEMICOLONS)]) {
        read::<flows::Settings>("f.csv", &bytes, "");
    }

    #[test]
    fn an_htsim_matrix(bytes in damaged(MATRIX)) {
        read::<flows::Settings>("m.cm", &bytes, "");
    }

    #[test]
    fn a_goal_schedule(bytes in damaged(GOAL)) {
        settle(with_file("s.goal", bytes, "", open_graph::<goal::Settings>));
    }

    #[test]
    fn an_hpcc_flow_file(bytes in damaged("2\n2 1 3 100 2000 2.5\n3 1 3 100 1000 2\n")) {
        read::<flows::Settings>("f.txt", &bytes, "format = 'hpcc'");
    }

    #[test]
    fn an_ns3_rdma_flow_file(bytes in damaged("2\n2 1 3 2000 2.5 9\n3 1 3 1000 2 9.5\n")) {
        read::<flows::Settings>("f.txt", &bytes, "format = 'ns3-rdma'");
    }

    #[test]
    fn a_distribution(bytes in damaged("0 0\n100 10\n100 50\n2000 97.5\n30000 100\n")) {
        read::<poisson::Settings>("d.txt", &bytes, "load = 0.5\ncount = 20");
    }

    #[test]
    fn a_distribution_in_packets(bytes in prop_oneof![damaged("4 1 0\n20 1 0.5\n99 1 1\n"), damaged("5\n1 0.5\n9 1\n")]) {
        read::<poisson::Settings>("d.txt", &bytes, "load = 0.5\ncount = 20\nsize_unit = '1460B'");
    }

    #[test]
    fn an_hpcc_topology(bytes in damaged("4 2 3\n0 3\n0 1 100Gbps 0.001ms 0\n0 3 25Gbps 1000ns 0.01\n3 2 1Gbps 2us 0\n")) {
        build(&bytes, "kind = 'hpcc'");
    }

    #[test]
    fn a_table_of_regions(bytes in damaged("src,dst,rtt_ms,gbps\na,b,60,4\nb,a,62.5,3\na,c,20,5\nc,b,80,2\n")) {
        build(&bytes, "kind = 'regions'\nhosts_per_region = 2\nrate = '1Gbit/s'");
    }

    #[test]
    fn the_fixed_patterns(
        common in strained(&[("size", SIZES), ("start", TIMES)]),
        hosts in strained(&[("hosts", HOSTS)]),
        rounds in strained(&[("count", COUNTS), ("gap", TIMES)]),
        senders in strained(&[("senders", COUNTS), ("jitter", TIMES)]),
        streams in strained(&[("src", HOSTS), ("dst", HOSTS), ("duration", TIMES), ("rate", &["'1Mbit/s'", "'0bit/s'"])]),
    ) {
        settle(open::<permutation::Settings>(&format!("{common}{hosts}")));
        settle(open::<all_to_all::Settings>(&format!("{common}{hosts}")));
        settle(open_graph::<ring_allreduce::Settings>(&format!("{common}{hosts}{rounds}")));
        settle(open::<incast::Settings>(&format!("{common}{senders}")));
        settle(open::<constant_rate::Settings>(&streams));
    }

    #[test]
    fn the_random_patterns(
        common in strained(&[("size", SIZES), ("start", TIMES), ("hosts", HOSTS), ("load", NUMBERS), ("count", COUNTS)]),
        shape in strained(&[("width", NUMBERS), ("skew", NUMBERS), ("weight", NUMBERS)]),
    ) {
        settle(open::<poisson::Settings>(&common));
        settle(open::<coflows::Settings>(&format!("{common}{shape}")));
    }
}
