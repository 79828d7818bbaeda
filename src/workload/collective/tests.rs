//! Follows who holds which chunk, while messages arrive in a random order.

use std::collections::BTreeMap;

use rand::RngExt;

use super::operation::At;
use super::*;
use crate::model::random;
use crate::workload::graph::{Due, Walk};
use crate::workload::testing::{open_graph, refusal};

const OPS: [Op; 5] = [Op::AllReduce, Op::ReduceScatter, Op::AllGather, Op::AllToAll, Op::Broadcast];
const ALGORITHMS: [Algorithm; 5] =
    [Algorithm::Ring, Algorithm::Tree, Algorithm::HalvingDoubling, Algorithm::Hierarchical, Algorithm::Direct];

/// A channel, a schedule and a piece.
type Slice = (u16, u16, u32);

/// By rank, slice and block: the set of ranks whose data is in it, as bits.
struct Buffers {
    op: Op,
    n: u32,
    changed: BTreeMap<(Rank, Slice, u32), u64>,
}

impl Buffers {
    fn get(&self, rank: Rank, slice: Slice, block: u32) -> u64 {
        let has_own = match self.op {
            Op::AllReduce | Op::ReduceScatter => true,
            Op::AllGather => block == rank,
            Op::AllToAll => block / self.n == rank,
            Op::Broadcast => rank == 0,
        };
        self.changed.get(&(rank, slice, block)).copied().unwrap_or(u64::from(has_own) << rank)
    }

    /// The blocks that `rank` must end with, and what must be in each.
    fn wanted(&self, rank: Rank, blocks: u32) -> Vec<(u32, u64)> {
        let (n, everyone) = (self.n, (1 << self.n) - 1);
        match self.op {
            Op::AllReduce => (0..blocks).map(|block| (block, everyone)).collect(),
            Op::ReduceScatter => vec![(rank, everyone)],
            Op::AllGather => (0..n).map(|from| (from, 1 << from)).collect(),
            Op::AllToAll => (0..n).map(|from| (from * n + rank, 1 << from)).collect(),
            Op::Broadcast => (0..blocks).map(|block| (block, 1)).collect(),
        }
    }

    fn receive(&mut self, rank: Rank, slice: Slice, block: u32, sent: u64) {
        let held = self.get(rank, slice, block);
        assert!(sent != 0, "block {block} was sent before it was there");
        // A result replaces what is held. After a scatter, the all-gather brings some ranks blocks that they passed on.
        let is_result = sent == (1 << self.n) - 1 || self.op == Op::Broadcast;
        assert!(held & sent == 0 || is_result, "some rank's part of block {block} is counted twice");
        self.changed.insert((rank, slice, block), held | sent);
    }
}

fn once(method: Method, size: Bytes, racks: &[RackId]) -> Repeated {
    let (operation, ranks) = (Operation::new(&method, size, racks), racks.len());
    let (gap, start, starts, last_end) = Default::default();
    Repeated { operation, method, size, ranks, count: 1, gap, start, starts, ended: 0, last_end }
}

/// Returns the bytes that each rank sent.
fn verify(method: Method, size: Bytes, racks: &[RackId]) -> Vec<u64> {
    let n = racks.len() as u32;
    let (mut walk, mut random) = (Walk::new(once(method, size, racks)), random::stream(n.into(), "order"));
    let (mut buffers, mut sent) = (Buffers { op: method.op, n, changed: BTreeMap::new() }, vec![0; racks.len()]);
    let (mut due, mut in_flight, mut ended, mut slices) = (Due::default(), Vec::new(), None, BTreeMap::new());
    loop {
        walk.advance(Time::ZERO, ended.as_slice(), &mut due);
        for begun in due.transfers.drain(..) {
            let Node::Operation(_, Part::Send(at, nth)) = begun.node else { panic!("only a send is a transfer") };
            let (At { rank, channel, schedule, piece, .. }, send) = (at, walk.graph.operation.send(at, nth));
            let (slice, blocks) =
                ((channel, schedule, piece), (0..send.blocks.count()).map(|nth| send.blocks.nth(nth)));
            let contents: Vec<_> = blocks.map(|block| (block, buffers.get(rank, slice, block))).collect();
            assert!(method.chunk.is_none_or(|chunk| begun.message.size.count() <= chunk.count() + 1));
            sent[rank as usize] += begun.message.size.count();
            slices.insert(slice, begun.message.size.as_f64() / f64::from(send.blocks.count()));
            in_flight.push((begun.index, begun.message.to, slice, contents));
        }
        if in_flight.is_empty() {
            break;
        }
        let (index, to, slice, contents) = in_flight.swap_remove(random.random_range(0..in_flight.len()));
        contents.into_iter().for_each(|(block, data)| buffers.receive(to, slice, block, data));
        ended = Some(index);
    }
    assert!(walk.is_idle() && due.closed_coflows.len() == 1 && walk.graph.ended == 1);
    let blocks = method.schedules(racks)[0].blocks;
    let covered = slices.values().sum::<f64>() * f64::from(blocks);
    assert!((covered / size.as_f64() - 1.0).abs() < 1e-3, "the slices hold {covered} bytes");
    for (rank, &slice) in (0..n).flat_map(|rank| slices.keys().map(move |slice| (rank, slice))) {
        for (block, data) in buffers.wanted(rank, blocks) {
            assert_eq!(buffers.get(rank, slice, block), data, "rank {rank}, block {block}");
        }
    }
    sent
}

#[test]
fn every_algorithm_computes_its_operation_on_any_number_of_ranks() {
    let (size, mut checked) = (Bytes::new(1_000_003), 0);
    for (op, algorithm) in OPS.into_iter().flat_map(|op| ALGORITHMS.map(|algorithm| (op, algorithm))) {
        for n in (2..=13).chain([16, 17, 24, 31]) {
            let even: Vec<_> = (0..n).map(|rank| RackId::new(rank / 4)).collect();
            let scattered: Vec<_> = (0..n).map(|rank| RackId::new(rank * rank % 7)).collect();
            for (racks, chunk, channels) in [(even, None, 1), (scattered, Some(Bytes::new(200_000 / n as u64 * 2)), 2)]
            {
                let method = Method { op, algorithm, chunk, channels };
                if method.check(&racks).is_ok() {
                    println!("{method:?} on {n}");
                    verify(method, size, &racks);
                    checked += 1;
                }
            }
        }
    }
    assert_eq!(checked, 22 * 16 * 2);
}

#[test]
fn the_algorithms_that_can_send_no_more_than_they_must() {
    for algorithm in [Algorithm::Ring, Algorithm::HalvingDoubling, Algorithm::Direct, Algorithm::Hierarchical] {
        for (op, n) in [(Op::AllReduce, 12), (Op::AllReduce, 16), (Op::ReduceScatter, 12), (Op::AllGather, 20)] {
            let racks: Vec<_> = (0..n).map(|rank| RackId::new(rank / 4)).collect();
            let sent = verify(Method { algorithm, ..Method::usual(op) }, Bytes::new(240_000), &racks);
            assert_eq!(sent, vec![(240_000.0 * op.bus_factor(n)).round() as u64; n], "{op} by {algorithm:?}");
        }
    }
}

#[test]
fn no_rank_of_a_double_tree_sends_more_than_twice_its_buffer() {
    for n in [7, 8, 21] {
        let method = Method { algorithm: Algorithm::Tree, ..Method::usual(Op::AllReduce) };
        let sent = verify(method, Bytes::new(1000), &vec![RackId::default(); n]);
        assert_eq!(sent.into_iter().max(), Some(2000));
    }
}

#[test]
fn a_rank_waits_only_for_its_own_inputs() {
    let mut walk = Walk::new(once(Method::usual(Op::AllReduce), Bytes::new(8000), &[RackId::default(); 8]));
    let (mut due, mut sends) = (Due::default(), [0; 8]);
    walk.advance(Time::ZERO, &[], &mut due);
    while !due.transfers.is_empty() {
        due.transfers.iter().for_each(|begun| sends[begun.message.from as usize] += 1);
        let arrived = due.transfers.drain(..).filter(|begun| begun.message.from != 0).map(|begun| begun.index);
        walk.advance(Time::ZERO, &arrived.collect::<Vec<_>>(), &mut due);
    }
    assert_eq!(sends, [1, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn refuses_what_cannot_run() {
    for (keys, message) in [
        (
            "op = 'all-gather'\nalgorithm = 'tree'",
            "algorithm: `tree` is for all-reduce and broadcast, not for all-gather",
        ),
        (
            "op = 'broadcast'\nranks = 17",
            "ranks: the job has 17 ranks, which need 17 hosts at 1 to a host, but the top",
        ),
        (
            "op = 'broadcast'\nranks = 9\nranks_per_host = 2\nhosts = 'rack0'",
            "need 5 hosts at 2 to a host, but `hosts`",
        ),
        ("op = 'broadcast'\nhosts = 'h3'", "hosts: a collective needs at least two ranks"),
        ("op = 'all-reduce'\nchunk = '1B'", "flows; the limit is"),
        ("op = 'all-to-all'\nranks_per_host = 1000", "pairs of ranks that exchange blocks; the limit is"),
        ("op = 'all-reduce'\nchannels = 0", "channels: must be from 1 to 64"),
    ] {
        let error = refusal(open_graph::<Settings>(&format!("size = '1GB'\n{keys}")));
        assert!(error.contains(message), "{error}");
    }
}
