//! `cube` builds metric cubes in PostgreSQL. ARCHITECTURE.md describes the modules.

mod app;
mod calendar;
mod db;
mod diagnostic;
mod engine;
mod expr;
mod kpi;
mod metrics;
mod plan;
mod project;
mod query;
mod report;
mod runner;
mod store;
mod tabular;
mod templates;
#[cfg(test)]
mod testing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    app::main()
}
