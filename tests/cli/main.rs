//! Tests of the `rackem` command, in the two simulated modes.

mod compare;
mod errors;
mod help;
mod inputs;
mod run;
mod support;
mod validate;
