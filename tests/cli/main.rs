//! Tests of the `rackem` command, in the two simulated modes.

mod coflows;
mod compare;
mod errors;
mod help;
mod inputs;
mod layers;
mod run;
mod support;
mod validate;
