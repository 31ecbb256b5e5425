mod calendar;
mod db;
mod diagnostic;
mod expr;
mod metrics;
mod project;
mod tabular;
mod templates;
#[cfg(test)]
mod testing;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {}
