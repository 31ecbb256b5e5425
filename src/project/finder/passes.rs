//! What an enricher is run on: the tables behind its metrics, and the dimensions that its rows have.

use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;

use super::{Finder, Origin, declared, find_wanted, inputs};
use crate::calendar::Span;
use crate::db::identifier;
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Result, problem};
use crate::expr::{self, Graph};
use crate::metrics::{MemberSql, Operand, Part, Resolver, Rule};
use crate::project::enricher::{Enricher, EnricherStage};
use crate::project::facts::{Carried, FactTable, Pass, PassShape, PassSource, Wanted};

impl Finder<'_> {
    pub(super) fn enriched(
        &mut self,
        enricher: &Arc<Enricher>,
        part: &Part,
        wanted: &[Wanted],
        carried: Carried,
    ) -> Result<FactTable> {
        let (name, key) = (&enricher.name, &part.metric);
        let shape = match enricher.stage {
            EnricherStage::Table => PassShape::Fact,
            EnricherStage::Joined => PassShape::DateAndMembers,
            EnricherStage::Result => {
                return Err(problem!("`{key}` is added to a finished result, by the enricher `{name}`")
                    .at(&part.place)
                    .help("a query can ask for it as it is; it cannot be cubed, take a suffix or be in a formula"));
            }
        };
        let pass = self.pass(enricher, shape, None, carried, |finder, origins| {
            let mut dimensions = declared(enricher, wanted);
            if shape == PassShape::DateAndMembers {
                let shared = finder.registry.dimensions.keys().filter(|key| finder.is_shared(key, origins));
                dimensions.extend(shared.map(|key| find_wanted(key, wanted, &enricher.place)));
                if let Some(stray) = wanted.iter().find(|other| !finder.follows(&other.name, &dimensions, 0))
                {
                    return Err(problem!("`{key}` cannot be split or filtered by `{}`", stray.name)
                        .at(&enricher.place)
                        .note(format!(
                            "the rows of its enricher have {}",
                            quoted(dimensions.iter().map(|own| &own.name).unique())
                        ))
                        .help(format!("add `{}` to the `dimensions` of `{name}`", stray.name)));
                }
            }
            Ok(dimensions
                .into_iter()
                .chain(wanted.iter().cloned())
                .unique_by(|own| own.name.clone())
                .collect())
        })?;
        let member = |dimension: &Wanted| {
            let position =
                pass.dimensions.iter().position(|name| *name == dimension.name).expect("it was added");
            Some(MemberSql {
                sql: identifier(&pass.column(position)),
                column: None,
                place: dimension.place.clone(),
            })
        };
        let coarsest = pass.sources.iter().map(|source| &source.table).max_by_key(|table| table.granularity);
        Ok(FactTable {
            relation: pass.sources[0].table.relation.clone(),
            is_from_file: false,
            lookups: Vec::new(),
            date_column: ("cube_date".to_owned(), pass.sources[0].table.date_column.1.clone()),
            granularity: pass.granularity(),
            declared: coarsest.and_then(|table| table.declared.clone()),
            members: wanted.iter().map(member).collect(),
            filtered: Vec::new(),
            presumed: Vec::new(),
            inputs: inputs(&pass).collect(),
            pass: Some(Arc::new(pass)),
        })
    }

    /// `own` is a table whose rows must be among those of the pass, whether or not it has a metric for it.
    pub(super) fn pass(
        &mut self,
        enricher: &Arc<Enricher>,
        shape: PassShape,
        own: Option<(Origin, Part)>,
        carried: Carried,
        dimensions: impl FnOnce(&Self, &[Origin]) -> Result<Vec<Wanted>>,
    ) -> Result<Pass> {
        let (graph, metrics) = self.metrics(enricher)?;
        let parts = graph.parts(metrics.clone()).into_iter().map(|id| (id, self.registry.part(id).clone()));
        let parts = parts.chain(carried.parts.clone()).unique_by(|(id, _)| *id);
        let mut parts: Vec<_> =
            parts.map(|(id, part)| self.origin(&part).map(|origin| (origin, id, part))).try_collect()?;
        let mut handed_on = Carried::default();
        if let Some(last) =
            self.last_on_facts(parts.iter().map(|(origin, ..)| origin)).filter(|_| shape == PassShape::Fact)
        {
            handed_on.columns = enricher.columns.iter().chain(&carried.columns).cloned().collect();
            let through = Origin::Enricher(last.clone());
            for (origin, id, part) in parts.iter_mut().filter(|(origin, ..)| *origin != through) {
                handed_on.parts.push((*id, part.clone()));
                let (rule, operand) = (
                    if part.rule == Rule::Count { Rule::Sum } else { part.rule },
                    Operand::Column(Carried::column(*id)),
                );
                *part = Part {
                    table: last.clone(),
                    is_enriched: true,
                    rule,
                    operand,
                    filter: None,
                    null_fact: None,
                    ..part.clone()
                };
                *origin = through.clone();
            }
        }
        let mut firsts = Vec::from_iter(own);
        for (origin, _, part) in &parts {
            if firsts.iter().all(|(known, _)| known != origin) {
                firsts.push((origin.clone(), part.clone()));
            }
        }
        if firsts.is_empty() {
            return Err(problem!("no metric of the enricher `{}` comes from facts", enricher.name)
                .at(&enricher.place));
        }
        let dimensions = dimensions(self, &firsts.iter().map(|(origin, _)| origin.clone()).collect_vec())?;
        let mut sources = Vec::new();
        for (origin, first) in &firsts {
            let table = self.table(origin, first, &dimensions, handed_on.clone())?;
            let own = parts
                .iter()
                .filter(|(other, ..)| other == origin)
                .map(|(_, id, part)| (*id, table.part(part)));
            sources.push(PassSource { parts: own.collect(), table });
        }
        if shape == PassShape::Fact && sources.len() > 1 {
            let tables = sources.iter().map(|source| source.table.name()).join(" and ");
            return Err(problem!("the metrics of the enricher `{}` come from {tables}", enricher.name)
                .at(&enricher.place.find("metrics"))
                .help("only one table has rows of its own to run on; use `stage='joined'`"));
        }
        let dimensions = dimensions.into_iter().map(|dimension| dimension.name).collect();
        Ok(Pass { enricher: enricher.clone(), dimensions, sources, graph, metrics, shape, carried })
    }

    /// The enricher's metrics, which must have a value for one row by itself.
    fn metrics(&self, enricher: &Enricher) -> Result<(Graph, Vec<expr::NodeId>)> {
        let mut resolver = Resolver::for_checking(self.registry);
        let resolve = |key: &String| {
            let (root, place) = (resolver.key(key)?, enricher.place.find(key));
            let is_of_one_row = |id| match &resolver.graph[id] {
                expr::Node::Measure { part, span, .. } => {
                    *span == Span::Days(1) && self.registry.part(*part).rule != Rule::Distinct
                }
                expr::Node::Sql { windowed, .. } => !windowed,
                node => matches!(
                    node,
                    expr::Node::Null | expr::Node::Number(_) | expr::Node::Part(_) | expr::Node::Apply(..)
                ),
            };
            if resolver.graph.reach([root]).into_iter().all(is_of_one_row) {
                return Ok(root);
            }
            Err(problem!("`{key}` has no value for one row by itself")
                .at(&place)
                .help("distinct counts, balances and suffixes are there only for `stage='result'`"))
        };
        let roots = enricher.metrics.iter().map(resolve).try_collect()?;
        Ok((resolver.graph, roots))
    }

    /// The origins, and all that their enrichers read.
    fn behind(&self, origins: &[Origin]) -> IndexSet<Origin> {
        let (mut found, mut next): (IndexSet<_>, _) = (origins.iter().cloned().collect(), 0);
        while let Some(origin) = found.get_index(next) {
            // A mistake in an enricher is reported when it is followed.
            if let Origin::Enricher(name) = origin
                && let Ok((graph, roots)) = self.metrics(&self.enrichers[name])
            {
                found.extend(
                    graph.parts(roots).into_iter().flat_map(|id| self.origin(self.registry.part(id))),
                );
            }
            next += 1;
        }
        found
    }

    /// Of the enrichers among these that keep one row for each fact, one that none of the others needs.
    fn last_on_facts<'o>(&self, origins: impl Iterator<Item = &'o Origin>) -> Option<String> {
        let on_facts = origins.unique().filter_map(|origin| match origin {
            Origin::Enricher(name) if self.enrichers[name].stage == EnricherStage::Table => {
                Some((name, origin))
            }
            _ => None,
        });
        on_facts
            .max_by_key(|(_, origin)| self.behind(std::slice::from_ref(origin)).len())
            .map(|(name, _)| name.clone())
    }

    /// Whether the registry maps the dimension to every table behind these.
    fn is_shared(&self, dimension: &str, origins: &[Origin]) -> bool {
        self.behind(origins).iter().all(|origin| match origin {
            Origin::Node(id) => {
                self.registry.dimensions[dimension].mapped(|name| self.nodes[id.0].is_called(name)).is_some()
            }
            Origin::Enricher(_) => true,
        })
    }

    /// Whether the dimension is among these, or is looked up by them, so that it splits none of their rows.
    fn follows(&self, dimension: &str, known: &[Wanted], depth: usize) -> bool {
        let lookup = self.registry.dimensions.get(dimension).and_then(|entry| entry.enricher());
        known.iter().any(|own| own.name == dimension)
            || lookup.filter(|_| depth < self.enrichers.len()).is_some_and(|(name, _)| {
                self.enrichers[name].dimensions.iter().all(|key| self.follows(key, known, depth + 1))
            })
    }
}
