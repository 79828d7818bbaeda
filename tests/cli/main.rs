//! Tests of the `rackem` command, in the two simulated modes.

mod coflows;
mod compare;
mod damaged;
mod energy;
mod containers;
mod errors;
mod forecast;
mod help;
mod inputs;
mod layers;
mod packets;
mod run;
mod support;
mod tasks;
mod validate;
mod vms;
