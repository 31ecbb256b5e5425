//! The SQL of a cube stage, printed from its plan through the templates in `templates/sql/`.

mod calendar;
mod cube;
mod facts;
mod printer;

pub use calendar::CalendarQuery;
pub use cube::{StageQuery, compile, fingerprint};
pub use facts::{FactsQuery, enclosed, operand_sql, raw_sql, single_sql};
