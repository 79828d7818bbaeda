//! A datacenter network emulator: one scenario as a flow simulation, a packet emulation or real TCP.

mod fabric;
mod model;
mod topology;
mod workload;
