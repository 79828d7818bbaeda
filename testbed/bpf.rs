//! Classic BPF programs, which any user may give to the kernel. They see a frame from its Ethernet header on.

use libc::{
    BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_JA, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_MISC,
    BPF_RET, BPF_RSH, BPF_TAX, BPF_TXA, BPF_W, BPF_X,
};

use crate::testbed::address;

/// The operation, how many instructions to skip if its test holds and if not, and its operand.
#[derive(Clone, Copy)]
pub struct Instruction(pub u16, pub u8, pub u8, pub u32);

const PROTOCOL: u32 = 23;
const DESTINATION: u32 = 30;
const SOURCE_PORT: u32 = 34;
const DESTINATION_PORT: u32 = 36;

fn step(code: u32, operand: u32) -> Instruction {
    Instruction(code as u16, 0, 0, operand)
}

fn load(size: u32, offset: u32) -> Instruction {
    step(BPF_LD | size | BPF_ABS, offset)
}

fn branch(test: u32, operand: u32, yes: u8, no: u8) -> Instruction {
    Instruction((BPF_JMP | test | BPF_K) as u16, yes, no, operand)
}

/// Answers 0 for a packet of a scenario's own flows, or of neither protocol. Other packets go on.
fn programs_only([first, second]: [libc::c_int; 2]) -> [Instruction; 7] {
    [
        load(BPF_W, DESTINATION),
        step(BPF_ALU | BPF_AND | BPF_K, address::FLOW_MASK),
        branch(BPF_JEQ, address::RECEIVERS.to_bits(), 3, 0),
        load(BPF_B, PROTOCOL),
        branch(BPF_JEQ, first as u32, 2, 0),
        branch(BPF_JEQ, second as u32, 1, 0),
        step(BPF_RET | BPF_K, 0),
    ]
}

/// Keeps `bytes` of each TCP segment of a program.
pub fn programs_tcp(bytes: usize) -> Vec<Instruction> {
    [&programs_only([libc::IPPROTO_TCP; 2])[..], &[step(BPF_RET | BPF_K, bytes as u32)]].concat()
}

/// Answers one of `count` numbers from `first` for a program's connection, the same both ways. `count` is a power of
/// two.
///
/// Linux gives clients even ports from 32768, so such a port decides. A server may have one too, and then nothing says
/// which end is the client: if both ports are that high, or neither, their sum decides.
pub fn queue_of_connection(first: u32, count: u32) -> Vec<Instruction> {
    const HIGH: u32 = 1 << 15;
    let choice = [
        load(BPF_H, SOURCE_PORT),
        step(BPF_MISC | BPF_TAX, 0),
        branch(BPF_JSET, HIGH, 0, 4),
        load(BPF_H, DESTINATION_PORT),
        branch(BPF_JSET, HIGH, 4, 0),
        step(BPF_MISC | BPF_TXA, 0),
        step(BPF_JMP | BPF_JA, 3),
        load(BPF_H, DESTINATION_PORT),
        branch(BPF_JSET, HIGH, 1, 0),
        step(BPF_ALU | BPF_ADD | BPF_X, 0),
        step(BPF_ALU | BPF_RSH | BPF_K, 1),
        step(BPF_ALU | BPF_AND | BPF_K, count - 1),
        step(BPF_ALU | BPF_ADD | BPF_K, first),
        // From linux/filter.h: return the accumulator.
        step(BPF_RET | 0x10, 0),
    ];
    [&programs_only([libc::IPPROTO_TCP, libc::IPPROTO_UDP])[..], &choice].concat()
}
