//! Tests of the `rackem` command, in the two simulated modes.

mod balancing;
mod coflows;
mod collectives;
mod compare;
mod containers;
mod damaged;
mod energy;
mod errors;
mod forecast;
mod help;
mod inputs;
mod layers;
mod linux;
mod own_policies;
mod packets;
mod rdma;
mod released;
mod report;
mod run;
mod support;
mod tasks;
mod threads;
mod training;
mod transports;
mod validate;
mod vms;
