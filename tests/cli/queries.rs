//! The numbers that `cube query` gives, and enrichers.

mod enricher_faults;
mod enrichers;
mod random;
mod reply;
mod rules;
mod seller;
mod shop;
mod time;
