//! What is measured and how it is sliced: the registry, its keys, dimensions and addresses.

pub mod address;
mod cube_list;
mod format;
mod registry;
mod resolve;
mod sets;
mod suffix;

pub use cube_list::{CubeList, Filter};
pub use format::NumberFormat;
pub use registry::{MetricSpec, Operand, Part, Registry, Rule};
pub use resolve::Resolver;
pub use sets::{GroupingSet, MAX_DIMENSIONS};
pub use suffix::Suffix;
