//! Where facts come from: a table, or what an enricher makes of tables, and how each gives its dimensions.

use std::sync::Arc;

use itertools::Itertools;

use super::{Enricher, NodeId};
use crate::calendar::Period;
use crate::db::Relation;
use crate::diagnostic::Place;
use crate::expr::{self, Graph, PartId};
use crate::metrics::{GroupingSet, MemberSql, Operand, Part};
use crate::tabular::column_name;

/// A table of facts. One whose metrics differ in the dimensions that they lack is in a cube once for each.
#[derive(Clone)]
pub struct FactTable {
    /// With a `pass`, the first of the tables behind it.
    pub relation: Relation,
    /// Its columns may be named as a file's header has them.
    pub is_from_file: bool,
    /// The enricher whose rows are the facts.
    pub pass: Option<Arc<Pass>>,
    pub lookups: Vec<Lookup>,
    pub date_column: (String, Place),
    pub granularity: Period,
    /// Where the granularity is declared.
    pub declared: Option<Place>,
    /// For each slot; `None` where its metrics exist only rolled up.
    pub members: Vec<Option<MemberSql>>,
    /// For each of the cube list's filters.
    pub filtered: Vec<MemberSql>,
    /// The dimensions that nothing declares for this table, and that it must have as columns.
    pub presumed: Vec<Wanted>,
    /// The nodes that it reads.
    pub inputs: Vec<NodeId>,
}

/// A dimension, and the column that it is in unless the registry says otherwise.
#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    pub column: String,
    pub place: Place,
}

/// One run of an enricher, and the rows that it is given.
pub struct Pass {
    pub enricher: Arc<Enricher>,
    /// Those that it declares, then those that are only carried through it.
    pub dimensions: Vec<String>,
    pub sources: Vec<PassSource>,
    pub graph: Graph,
    /// For each metric that it declares.
    pub metrics: Vec<expr::NodeId>,
    pub shape: PassShape,
    pub carried: Carried,
}

/// What a later enricher needs of the same facts, and is handed on through an earlier one.
#[derive(Clone, Default)]
pub struct Carried {
    pub parts: Vec<(PartId, Part)>,
    pub columns: Vec<String>,
}

impl Carried {
    pub fn column(part: PartId) -> String {
        format!("cube_p{}", part.0)
    }
}

/// What a pass has one row for.
#[derive(Clone, Copy, PartialEq)]
pub enum PassShape {
    Fact,
    DateAndMembers,
    /// With the date or the period, only if the enricher declares it.
    Members,
}

pub struct PassSource {
    /// Its members are those of the pass's dimensions.
    pub table: FactTable,
    pub parts: Vec<(PartId, Part)>,
}

/// A dimension that an enricher gives, joined to a table.
#[derive(Clone)]
pub struct Lookup {
    pub dimension: String,
    pub pass: Arc<Pass>,
    /// The table's own members, for each of the pass's dimensions.
    pub keys: Vec<MemberSql>,
}

impl Pass {
    /// The column that one of its dimensions is in.
    pub fn column(&self, position: usize) -> String {
        self.enricher.dimensions.get(position).cloned().unwrap_or_else(|| format!("cube_m{}", position + 1))
    }

    /// Whether leaving out some members of a dimension beforehand changes nothing for the others.
    pub fn keeps_apart(&self, dimension: &str) -> bool {
        self.enricher.keeps_apart(dimension) && self.dimensions.iter().any(|name| name == dimension)
    }

    /// What one of its rows covers.
    pub fn granularity(&self) -> Period {
        self.sources.iter().map(|source| source.table.granularity).max().unwrap_or(Period::Day)
    }
}

impl FactTable {
    /// The grouping set that rolls up just what the table lacks.
    pub fn lacks(&self) -> GroupingSet {
        GroupingSet::rolling_up(self.members.iter().positions(Option::is_none))
    }

    pub fn is_in_trino(&self) -> bool {
        self.relation.catalog.is_some()
    }

    pub fn is_in(&self, set: GroupingSet) -> bool {
        set.0 & self.lacks().0 == self.lacks().0
    }

    pub(super) fn column(&self, typed: &str) -> String {
        if self.is_from_file { column_name(typed) } else { typed.to_owned() }
    }

    /// The part, with its columns named as this table has them.
    pub(super) fn part(&self, part: &Part) -> Part {
        let operand = match &part.operand {
            Operand::Column(name) => Operand::Column(self.column(name)),
            other => other.clone(),
        };
        Part { operand, entity: part.entity.iter().map(|name| self.column(name)).collect(), ..part.clone() }
    }

    pub fn enricher(&self) -> Option<&str> {
        self.pass.as_ref().map(|pass| pass.enricher.name.as_str())
    }

    /// For messages.
    pub fn name(&self) -> String {
        self.enricher().map_or_else(|| self.relation.plain(), |name| format!("the enricher {name}"))
    }

    /// Every run of an enricher that goes into it, each after those that it needs.
    pub fn passes(&self) -> Vec<&Pass> {
        let own = self.pass.iter().chain(self.lookups.iter().map(|lookup| &lookup.pass));
        own.flat_map(|pass| pass.sources.iter().flat_map(|source| source.table.passes()).chain([&**pass]))
            .collect()
    }

    /// The real tables whose facts these are.
    pub fn origins(&self) -> Vec<&Self> {
        let behind =
            self.pass.as_ref().map(|pass| pass.sources.iter().flat_map(|source| source.table.origins()));
        behind.map_or_else(|| vec![self], Iterator::collect)
    }

    /// Itself, and every table that an enricher reads for it.
    pub fn with_sources(&self) -> Vec<&Self> {
        let sources =
            self.passes().into_iter().flat_map(|pass| pass.sources.iter().map(|source| &source.table));
        [self].into_iter().chain(sources).collect()
    }
}
