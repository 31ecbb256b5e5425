//! One entry of `metric_template`: a key, and the series to show it for.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::comparison::misfit;
use super::payload::{BlockSpec, Members};
use super::{Chart, Emphasis, SortOrder, Variance, within};
use crate::diagnostic::{Diagnostic, Mistakes, Place, Result, SourceFile, problem};
use crate::metrics::address::{Pattern, Slot, from_label};
use crate::metrics::{CubeList, GroupingSet, NumberFormat, Registry};
use crate::project::Stage;

/// More lines than this cannot be told apart by colour.
const DEFAULT_LINES: u32 = 7;

pub struct Block {
    pub title: String,
    pub show_title: bool,
    pub key: String,
    /// What the author says of a plain table's key.
    pub additive: Option<bool>,
    address: Address,
    /// Keeps only the series with this `dim_value`.
    pub label: Option<String>,
    pub format: Option<NumberFormat>,
    pub variances: Vec<(Variance, Place)>,
    pub sort_order: SortOrder,
    pub limit: Option<u32>,
    pub show_other: bool,
    pub chart: Option<Chart>,
    pub lower_is_better: bool,
    pub emphasis: Emphasis,
    pub key_place: Place,
    pub address_place: Place,
}

/// Kept as written, because the dimensions of a plain table are known only once it is read.
enum Address {
    Slots(String),
    Named(IndexMap<String, (Slot, Place)>),
}

impl Block {
    pub(super) fn read(
        spec: BlockSpec,
        file: &Arc<SourceFile>,
        stage: Option<&Stage>,
        registry: &Registry,
    ) -> Result<Option<Self>, Mistakes> {
        let (address, address_place) = read_address(&spec, file)?;
        let key = spec.metric_key.value.clone();
        let described = registry.describe(&key).ok();
        let mut mistakes = Mistakes::default();
        let format = spec.cell_format.as_ref().and_then(|format| mistakes.keep(file.parse(format)));
        let limit = mistakes.keep(within(file, "limit", &spec.limit, 1..=1_000_000)).flatten();
        let limit = limit.or((spec.chart == Some(Chart::Line)).then_some(DEFAULT_LINES));
        let emphasis = mistakes.keep(Emphasis::read(&spec, file)).unwrap_or_default();
        let ranked = limit.is_some() || spec.chart == Some(Chart::Bar);
        let variances = spec.variance_rows.iter().unique_by(|variance| variance.value);
        let mut block = Self {
            title: spec.display_name.clone().unwrap_or_else(|| {
                described.as_ref().map_or_else(|| key.replace('_', " "), |key| key.title.clone())
            }),
            show_title: spec.show_display_name.unwrap_or(true),
            key,
            additive: spec.additive.as_ref().map(|additive| additive.value),
            address,
            label: spec.dim_value.as_ref().map(|label| label.value.clone()),
            format: format.or(described.and_then(|key| key.format)),
            variances: variances.map(|variance| (variance.value, file.place(variance))).collect(),
            sort_order: spec.sort_order.unwrap_or(if ranked { SortOrder::Value } else { SortOrder::Key }),
            limit,
            show_other: spec.show_other.unwrap_or(true),
            chart: spec.chart,
            lower_is_better: spec.lower_is_better,
            emphasis,
            key_place: file.place(&spec.metric_key),
            address_place,
        };
        if let (Some(Chart::Line), Some((_, place))) = (block.chart, block.variances.first()) {
            let mistake = problem!("a line chart has no place for `variance_rows`").at(place);
            mistakes.push(mistake.help("move them to a block of their own"));
        }
        if let Some(stage) = stage {
            if let Some(additive) = &spec.additive {
                let mistake = problem!("the registry says how the keys of `{}` add up", stage.name);
                let help = "remove `additive`, which is for tables that another tool built";
                mistakes.push(mistake.at(&file.place(additive)).help(help));
            }
            let grain = stage.cube.calendar.grain;
            for (variance, place) in block.variances.extract_if(.., |(variance, _)| !variance.fits(grain)) {
                if !spec.fit {
                    mistakes.push(misfit("variance row", variance.name(), stage).at(&place));
                }
            }
            mistakes.keep(block.check_keys(|key| stage.key(key, registry).map(drop)));
        }
        mistakes.check()?;
        Ok(match stage.filter(|_| spec.fit) {
            Some(stage) => block.fitted(&stage.cube.list),
            None => Some(block),
        })
    }

    /// Splits it further, by what the cube never rolls up. `None` if it names a dimension that is not in the cube.
    fn fitted(self, list: &CubeList) -> Option<Self> {
        let names = list.names();
        let pattern = self.pattern(&names).ok()?;
        let covers = |set: &GroupingSet| pattern.set().kept(names.len()).all(|slot| set.keeps(slot));
        let set = list.sets().ok()?.into_iter().find(covers)?;
        let slots = set.kept(names.len()).map(|slot| {
            let value = Some(pattern.0[slot].clone()).filter(|value| *value != Slot::RolledUp);
            (names[slot].clone(), (value.unwrap_or(Slot::Any), self.address_place.clone()))
        });
        Some(Self { address: Address::Named(slots.collect()), ..self })
    }

    pub(super) fn check_address(&self, list: &CubeList) -> Result<()> {
        let held = self.pattern(&list.names()).and_then(|pattern| list.check(pattern.set()));
        held.map_err(|mistake| mistake.at(&self.address_place))
    }

    /// Fails unless `find` accepts the block's key, and the key of each of its variance rows.
    pub fn check_keys(&self, find: impl Fn(&str) -> Result<()>) -> Result<()> {
        find(&self.key).map_err(|mistake| mistake.at(&self.key_place))?;
        self.variances.iter().try_for_each(|(variance, place)| {
            let key = variance.key(&self.key);
            let reason = format!("the variance row `{}` reads `{key}`", variance.name());
            find(&key).map_err(|mistake| mistake.at(place).note(reason))
        })
    }

    /// The address in a cube of these dimensions.
    pub fn pattern(&self, dimensions: &[String]) -> Result<Pattern> {
        let placed = |mistake: Diagnostic| mistake.at(&self.address_place);
        let pattern = match &self.address {
            Address::Slots(text) => Pattern::parse(text, dimensions).map_err(placed)?,
            Address::Named(named) => {
                let slots = named.iter().map(|(name, (slot, _))| (name.as_str(), slot.clone()));
                Pattern::by_name(slots, dimensions).map_err(|mistake| {
                    let unknown = named.iter().find(|(name, _)| !dimensions.contains(name));
                    mistake.at(unknown.map_or(&self.address_place, |(_, (_, place))| place))
                })?
            }
        };
        let is_total = pattern.0.iter().all(|slot| *slot == Slot::RolledUp);
        match &self.label {
            Some(label) if label.is_empty() != is_total => {
                Err(placed(problem!("no series at this address has the `dim_value` \"{label}\""))
                    .note("the grand total has the empty label, and no other series does")
                    .help("remove `dim_value`, or correct the address"))
            }
            _ => Ok(pattern),
        }
    }
}

fn read_address(spec: &BlockSpec, file: &Arc<SourceFile>) -> Result<(Address, Place)> {
    let mut named = IndexMap::new();
    for name in &spec.by {
        named.insert(name.value.clone(), (Slot::Any, file.place(name)));
    }
    for (name, members) in &spec.pinned {
        let place = file.place(members);
        let members = match &members.value {
            Members::Listed(members) => members.iter().unique().cloned().collect(),
            Members::AsWritten => vec![from_label(file.written(members))],
        };
        if members.is_empty() {
            let help = format!("name some, or write `by: [{name}]` for all of them");
            return Err(problem!("`where` lists no member of `{name}`").at(&place).help(help));
        }
        named.insert(name.clone(), (Slot::Members(members), place));
    }
    match (&spec.dim_key_grouping, named.last()) {
        (Some(slots), None) => Ok((Address::Slots(slots.value.clone()), file.place(slots))),
        (Some(slots), Some(_)) => Err(problem!("this block has two addresses")
            .at(&file.place(slots))
            .help("keep either `dim_key_grouping`, or `by` and `where`")),
        (None, last) => {
            let place = last.map_or_else(|| file.place(&spec.metric_key), |(_, (_, place))| place.clone());
            Ok((Address::Named(named), place))
        }
    }
}
