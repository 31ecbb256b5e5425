//! KPI catalogs, their adjustments and their flat tables.

mod adjustments;
mod audit;
mod catalog;
mod example;
mod explain;
mod flat;
pub mod ledger;
mod random;
mod size;
mod values;
