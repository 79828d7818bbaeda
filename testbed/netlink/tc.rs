//! Traffic control: one HTB tree on each interface. The layouts are those of linux/pkt_sched.h.

use std::io;
use std::time::Duration;

use netlink_packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::tc::{
    TcAttribute, TcFilterU32Option as U32, TcHandle, TcMessage, TcOption, TcStats2, TcU32Key, TcU32Selector,
    TcU32SelectorFlags,
};

use super::{Request, decode};
use crate::testbed::bpf;
use crate::testbed::port::Counters;

/// The class that holds the link's rate. Every leaf borrows from it.
const TRUNK: u16 = 1;
/// The leaf for packets that no filter claims.
pub const DEFAULT_LEAF: u16 = 2;
/// The u32 filter's handle for the table that [`add_table`] makes.
const TABLE: u32 = 1 << 20;

const fn class(minor: u16) -> TcHandle {
    TcHandle { major: 1, minor }
}

fn message(interface: u32, parent: TcHandle, handle: TcHandle, kind: &str, options: TcAttribute) -> TcMessage {
    let mut message = TcMessage::with_index(interface as i32);
    message.header.parent = parent;
    message.header.handle = handle;
    message.attributes = vec![TcAttribute::Kind(kind.to_owned()), options];
    message
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn nested(options: impl IntoIterator<Item = (u16, Vec<u8>)>) -> TcAttribute {
    TcAttribute::Options(
        options.into_iter().map(|(kind, bytes)| TcOption::Other(DefaultNla::new(kind, bytes))).collect(),
    )
}

pub fn add_tree(interface: u32) -> Request {
    const TCA_HTB_INIT: u16 = 2;
    const VERSION: u32 = 3;
    let options = nested([(TCA_HTB_INIT, words(&[VERSION, 10, DEFAULT_LEAF.into(), 0, 0]))]);
    let tree = message(interface, TcHandle::ROOT, class(0), "htb", options);
    Request(Message::NewQueueDiscipline(tree), NLM_F_CREATE | NLM_F_EXCL)
}

/// A rate, and how long it can be saved up.
#[derive(Clone, Copy)]
struct Bucket(u64, Duration);

fn class_options(assured: Bucket, ceiling: Bucket, quantum: u32, priority: u8) -> TcAttribute {
    const TCA_HTB_PARMS: u16 = 1;
    const TCA_HTB_RATE64: u16 = 6;
    const TCA_HTB_CEIL64: u16 = 7;
    const ETHERNET: u8 = 1;
    // The 32-bit rate ends at 34 Gbit/s; the kernel takes the larger of it and the 64-bit one.
    let rate = |Bucket(rate, _)| {
        [&[0, ETHERNET, 0, 0, 0, 0, 0, 0][..], &u32::try_from(rate).unwrap_or(u32::MAX).to_ne_bytes()].concat()
    };
    let ticks = |Bucket(_, depth)| (depth.as_nanos() / 64) as u32;
    let rest = words(&[ticks(assured), ticks(ceiling), quantum, 0, priority.into()]);
    nested([
        (TCA_HTB_PARMS, [rate(assured), rate(ceiling), rest].concat()),
        (TCA_HTB_RATE64, assured.0.to_ne_bytes().into()),
        (TCA_HTB_CEIL64, ceiling.0.to_ne_bytes().into()),
    ])
}

pub fn set_rate(interface: u32, rate: f64, burst: Duration) -> Request {
    let bucket = Bucket((rate.round() as u64).max(1), burst);
    let trunk = message(interface, class(0), class(TRUNK), "htb", class_options(bucket, bucket, 1 << 16, 0));
    Request(Message::NewTrafficClass(trunk), NLM_F_CREATE)
}

/// A leaf has no rate of its own to speak of and no ceiling, so only the trunk changes with the link's rate. Leaves of
/// one priority take turns of `quantum` bytes, which is fair only if no packet is larger.
pub fn set_leaf(interface: u32, leaf: u16, priority: u8, quantum: u32) -> Request {
    let options = class_options(Bucket(1, Duration::ZERO), Bucket(1 << 42, Duration::from_secs(1)), quantum, priority);
    Request(Message::NewTrafficClass(message(interface, class(TRUNK), class(leaf), "htb", options)), NLM_F_CREATE)
}

/// Gives a leaf room for `bytes`. With none, the queue is of another kind, so that what waited in the old one is lost.
pub fn set_queue(interface: u32, leaf: u16, bytes: u32) -> Request {
    const TCA_OPTIONS: u16 = 2;
    let limit = TcAttribute::Other(DefaultNla::new(TCA_OPTIONS, words(&[bytes])));
    let queue = message(interface, class(leaf), TcHandle::UNSPEC, if bytes == 0 { "pfifo" } else { "bfifo" }, limit);
    Request(Message::NewQueueDiscipline(queue), NLM_F_CREATE | NLM_F_REPLACE)
}

/// Some bits of the 32-bit word at an offset from the start of the IP header.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u8,
    pub mask: u32,
}

fn selector(flags: TcU32SelectorFlags, matches: &[(Field, u32)]) -> TcU32Selector {
    let key = |&(field, value): &(Field, u32)| {
        let mut key = TcU32Key::default();
        (key.off, key.mask, key.val) = (field.offset.into(), field.mask, value & field.mask);
        key
    };
    let mut selector = TcU32Selector::default();
    (selector.flags, selector.nkeys, selector.keys) = (flags, matches.len() as u8, matches.iter().map(key).collect());
    selector
}

/// Filters are tried in order of their `place`.
fn for_ip(place: u32) -> u32 {
    place << 16 | u32::from((libc::ETH_P_IP as u16).to_be())
}

fn filter_message(interface: u32, handle: u32, options: Vec<U32>) -> TcMessage {
    let options = TcAttribute::Options(options.into_iter().map(TcOption::U32).collect());
    let mut filter = message(interface, class(0), handle.into(), "u32", options);
    filter.header.info = for_ip(2);
    filter
}

fn filter(interface: u32, handle: u32, options: Vec<U32>) -> Request {
    Request(Message::NewTrafficFilter(filter_message(interface, handle, options)), NLM_F_CREATE | NLM_F_EXCL)
}

/// Place 0 stands for the row itself.
fn in_table(row: u8, place: u16) -> u32 {
    TABLE | u32::from(row) << 12 | u32::from(place)
}

/// Makes the interface's table of filters.
pub fn add_table(interface: u32) -> Request {
    filter(interface, TABLE, vec![U32::Divisor(256)])
}

/// Looks up every packet in the table, in the row that its `key` gives.
pub fn add_lookup(interface: u32, key: Field) -> Request {
    let mut selector = selector(TcU32SelectorFlags::empty(), &[(Field { offset: 0, mask: 0 }, 0)]);
    (selector.hoff, selector.hmask) = (key.offset.into(), key.mask);
    filter(interface, 0, vec![U32::Link(TABLE), U32::Selector(selector)])
}

/// Sends to `leaf` the packets of one row of the table that have these values. `place` counts a row's filters from 1.
pub fn add_filter(interface: u32, (row, place): (u8, u16), matches: &[(Field, u32)], leaf: u16) -> Request {
    let selector = U32::Selector(selector(TcU32SelectorFlags::Terminal, matches));
    filter(interface, in_table(row, place), vec![U32::Hash(in_table(row, 0)), U32::ClassId(class(leaf)), selector])
}

pub fn remove_filter(interface: u32, (row, place): (u8, u16)) -> Request {
    Request(Message::DelTrafficFilter(filter_message(interface, in_table(row, place), Vec::new())), 0)
}

/// Sends programs' connections to one of `count` leaves from `first`.
pub fn add_spreader(interface: u32, first: u16, count: u32) -> Request {
    const TCA_BPF_OPS_LEN: u16 = 4;
    const TCA_BPF_OPS: u16 = 5;
    let program = bpf::queue_of_connection(class(first).into(), count);
    let encode = |&bpf::Instruction(code, yes, no, operand): &_| {
        [&code.to_ne_bytes()[..], &[yes, no], &operand.to_ne_bytes()].concat()
    };
    let length = (program.len() as u16).to_ne_bytes();
    let options = nested([(TCA_BPF_OPS_LEN, length.into()), (TCA_BPF_OPS, program.iter().flat_map(encode).collect())]);
    let mut filter = message(interface, class(0), TcHandle::UNSPEC, "bpf", options);
    filter.header.info = for_ip(1);
    Request(Message::NewTrafficFilter(filter), NLM_F_CREATE | NLM_F_EXCL)
}

pub fn get_counters(interface: u32) -> Request {
    let mut message = TcMessage::with_index(interface as i32);
    message.header.parent = TcHandle::ROOT;
    Request(Message::GetQueueDiscipline(message), 0)
}

/// Decodes the answer to [`get_counters`].
pub fn counters(answer: &[u8]) -> io::Result<Counters> {
    let NetlinkPayload::InnerMessage(Message::NewQueueDiscipline(tree)) = decode(answer)? else {
        return Err(io::Error::other("the kernel answered with something other than a queue"));
    };
    let mut counters = Counters::default();
    for attribute in tree.attributes {
        let TcAttribute::Stats2(groups) = attribute else { continue };
        for group in groups {
            match group {
                TcStats2::Basic(sent) => counters.bytes = sent.bytes,
                TcStats2::Queue(queue) => {
                    (counters.queued, counters.drops) = (queue.backlog.into(), queue.drops.into())
                }
                _ => {}
            }
        }
    }
    Ok(counters)
}
