//! Drives the real binary against a real PostgreSQL.

mod embedded;
mod harness;
mod reports;
mod serve;
mod slices;
