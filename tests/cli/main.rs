//! Drives the real binary against a real PostgreSQL.

mod connections;
mod cube_list;
mod demo;
mod embedded;
mod engines;
mod gates;
mod harness;
mod init;
mod mistakes;
mod numbers;
mod project;
mod reference;
mod reports;
mod serve;
mod slices;
mod small_cube;
