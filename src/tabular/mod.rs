//! The one reader of users' tables, and the writer of tables for them.

mod dbt;
mod infer;
mod parquet;
mod read;
mod record;
mod write;
mod xlsx;

pub use dbt::DbtType;
pub use infer::{ColumnType, infer_types, parse_flag};
pub use read::Table;
pub use write::{csv_cell, csv_text, grid, grid_aligned, push_csv_cell, push_inert_csv_cell};
