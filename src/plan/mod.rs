//! The SQL of a cube stage, printed from its plan through the templates in `templates/sql/`.

mod calendar;
mod cube;
mod enrich;
mod facts;
mod printer;

pub use calendar::{CalendarQuery, period_sql};
pub use cube::{Extent, StageQuery, compile, fingerprint, grouping_set_sql};
pub use enrich::{Enrichment, Narrowing, Restriction};
pub use facts::{
    FactsQuery, Fetch, Scan, day_sql, facts_sql, missing_sql, operand_sql, roll_up_sql, single_sql,
};
pub use printer::{Leaves, Printer};
