//! Tests of the `rackem` command, in the two simulated modes.

mod errors;
mod run;
mod support;
