//! `--select` and `--exclude`, in dbt's syntax.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use globset::{Glob, GlobSet};

use super::{Dag, Kind, Node, NodeId};
use crate::diagnostic::{Context, Mistakes, Result, problem};

pub type Selection = BTreeSet<NodeId>;

const MAX_TERM_BYTES: usize = 1000;
const METHODS: [&str; 7] = ["fqn", "tag", "path", "file", "resource_type", "source", "config.materialized"];

impl Dag {
    /// Spaces unite and commas intersect. With nothing to select, everything is.
    pub fn select(&self, select: &[String], exclude: &[String]) -> Result<Selection, Mistakes> {
        let selected: Selection =
            if select.is_empty() { self.iter().map(|(id, _)| id).collect() } else { self.union(select)? };
        // A slice or a flat table is its parent in another shape, and must not lag behind it.
        let children = selected.iter().flat_map(|&id| self.children(id));
        let slices = children
            .copied()
            .filter(|&child| matches!(self[child].kind, Kind::Slice(_) | Kind::KpiColumns(_)))
            .collect();
        let selected = &(&selected | &slices) - &self.union(exclude)?;
        if selected.is_empty() {
            return Err(problem!("nothing is selected").help("`cube ls` lists what the project has").into());
        }
        let mut mistakes = Mistakes::default();
        for &id in &selected {
            if let Kind::Report(report) = &self[id].kind {
                mistakes.keep(report.check_addresses());
            }
        }
        mistakes.check().map(|()| selected)
    }

    fn union(&self, arguments: &[String]) -> Result<Selection, Mistakes> {
        let (mut all, mut mistakes) = (Selection::new(), Mistakes::default());
        for group in arguments.iter().flat_map(|argument| argument.split_whitespace()) {
            let terms = group.split(',').filter_map(|term| mistakes.keep(self.term(term)));
            all.extend(terms.reduce(|a, b| &a & &b).unwrap_or_default());
        }
        mistakes.check().map(|()| all)
    }

    fn term(&self, term: &str) -> Result<Selection> {
        if let Some(rest) = term.strip_prefix('@') {
            return Ok(self.ancestors(self.descendants(self.matching(rest)?, usize::MAX), usize::MAX));
        }
        let depth = |digits: &str| if digits.is_empty() { Some(usize::MAX) } else { digits.parse().ok() };
        let up = term.split_once('+').and_then(|(digits, rest)| Some((depth(digits)?, rest)));
        let (up, rest) = up.unwrap_or((0, term));
        let down = rest.rsplit_once('+').and_then(|(rest, digits)| Some((depth(digits)?, rest)));
        let (down, rest) = down.unwrap_or((0, rest));
        let matched = self.matching(rest)?;
        Ok(&self.ancestors(matched.clone(), up) | &self.descendants(matched, down))
    }

    /// A term that matches nothing is an error, since it is nearly always a typo.
    fn matching(&self, term: &str) -> Result<Selection> {
        if term.len() > MAX_TERM_BYTES {
            return Err(
                problem!("a selector is longer than {MAX_TERM_BYTES} bytes").help("put spaces between names")
            );
        }
        let implied = match term {
            _ if term.contains('/') => "path",
            _ if term.ends_with(".sql") || term.ends_with(".csv") => "file",
            // The project's name selects everything, unless a node has that name too.
            _ if self.nodes().first().is_some_and(|node| node.fqn[0] == term)
                && !self.nodes().iter().any(|node| node.name == term) =>
            {
                "fqn"
            }
            _ => "",
        };
        let (method, value) = term.split_once(':').unwrap_or((implied, term));
        if !method.is_empty() && !METHODS.contains(&method) {
            return Err(problem!("no selector `{method}:`").suggest(method, METHODS));
        }
        let value = value.trim_start_matches("./").trim_end_matches('/');
        // A lone glob panics where a set returns an error, as for braces that nest too deeply.
        let glob =
            Glob::new(value).and_then(|glob| GlobSet::new([glob])).context("cannot read the selector")?;
        let matches = |node: &Node| values(node, method).iter().any(|candidate| glob.is_match(&**candidate));
        let matched: Selection = self.iter().filter(|(_, node)| matches(node)).map(|(id, _)| id).collect();
        if matched.is_empty() {
            let known: BTreeSet<_> = self.iter().flat_map(|(_, node)| values(node, method)).collect();
            return Err(problem!("`{term}` selects nothing").suggest(value, known));
        }
        Ok(matched)
    }
}

/// What a selector method compares its value with.
fn values<'a>(node: &'a Node, method: &str) -> Vec<Cow<'a, str>> {
    let path = Path::new(node.path());
    let file = path.file_name().and_then(|name| name.to_str());
    let plain = match method {
        "tag" => node.config.tags.iter().map(String::as_str).collect(),
        "path" => path.ancestors().filter_map(Path::to_str).collect(),
        "file" => file.into_iter().chain(path.file_stem().and_then(|stem| stem.to_str())).collect(),
        "resource_type" => vec![node.resource_type()],
        "config.materialized" => vec![node.label()],
        "source" if matches!(node.kind, Kind::Source) => {
            node.name.split('.').take(1).chain([&*node.name]).collect()
        }
        "source" => Vec::new(),
        _ if matches!(node.kind, Kind::Source) => vec![&*node.name],
        // A folder selects all that is in it, with or without the project's name in front.
        _ => {
            let fqn = &node.fqn;
            let prefixes = (0..2)
                .flat_map(|start| (start + 1..=fqn.len()).map(move |end| fqn[start..end].join(".").into()));
            return prefixes.skip(usize::from(method != "fqn")).chain([Cow::from(&node.name)]).collect();
        }
    };
    plain.into_iter().map(Cow::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::db::Relation;
    use crate::diagnostic::Place;

    /// `n0` to `n4`, each reading the one before.
    fn chain() -> Dag {
        let node = |index: usize| {
            let name = format!("n{index}");
            let (relation, place) =
                (Relation::new("public", &name), Place::named(&format!("seeds/{name}.csv")));
            Node {
                fqn: vec!["shop".into(), name.clone()],
                parents: index.checked_sub(1).map(NodeId).into_iter().collect(),
                ..Node::new(name, Kind::Seed, relation, Default::default(), place)
            }
        };
        Dag::new((0..5).map(node).collect()).unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_selector_is_refused_or_selects_something(
            text in r"([@+,*?{}\[\]\\/:. 0-9]|n0|n3|tag|path|99999999999999999999|\PC){0,6}"
        ) {
            if let Ok(selection) = chain().select(&[text], &[]) {
                prop_assert!(!selection.is_empty());
            }
        }

        #[test]
        fn pluses_reach_as_far_as_they_say(up in 0..7_usize, at in 0..5_usize, down in 0..7_usize) {
            let selection = chain().select(&[format!("{up}+n{at}+{down}")], &[]).unwrap();
            prop_assert_eq!(selection, (at.saturating_sub(up)..=(at + down).min(4)).map(NodeId).collect::<Selection>());
        }
    }
}
