//! Drives the real binary against the Trino that `scripts/trino start` has started, with its variables exported.

#![allow(
    dead_code,
    reason = "the modules that are borrowed from the other suite do more than this one needs"
)]

mod cluster;
mod faults;
#[path = "../cli/harness.rs"]
mod harness;
mod login;
mod numbers;
#[path = "../cli/reference.rs"]
mod reference;
#[path = "../cli/small_cube.rs"]
mod small_cube;
