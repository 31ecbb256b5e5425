//! Drives the real binary against a real PostgreSQL.

mod connections;
mod cube_list;
#[cfg(feature = "outside-tools")]
mod dbt;
mod dbt_projects;
mod demo;
mod editors;
mod embedded;
mod engines;
mod export;
mod faults;
mod formats;
mod gates;
mod harness;
mod incremental;
mod init;
mod interfaces;
mod kpis;
mod limits;
mod metrics;
mod mistakes;
mod neighbours;
mod numbers;
mod operating;
mod project;
mod project_files;
mod publishing;
mod queries;
mod recovery;
mod reference;
mod reports;
mod schedules;
mod serve;
mod slices;
mod small_cube;
mod templating;
