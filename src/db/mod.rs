//! PostgreSQL: connections, quoting, COPY and the embedded server.

pub mod binary;
mod connect;
pub mod embedded;
mod error;
mod inspect;
pub mod numeric;
mod pool;
mod quote;

pub use connect::{Server, may_hold_secret};
pub use error::{PlacedSql, describe, error_offset, raise};
pub use inspect::{Column, columns, exists, find_column};
pub use pool::{Connection, Database, session_settings};
pub use quote::{Relation, check_name, identifier, literal};
