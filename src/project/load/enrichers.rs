//! Renders the enrichers, and checks them against the keys that are bound to them.

use std::sync::Arc;

use itertools::Itertools;

use super::{Loader, read_files, stem};
use crate::calendar::Period;
use crate::db::check_name;
use crate::diagnostic::{Mistakes, Place, Result, SourceFile, problem};
use crate::project::Bindings;
use crate::project::config::merged;
use crate::project::dag::build_order;
use crate::project::enricher::{Enricher, EnricherStage, FOLDER};

impl Loader<'_> {
    pub(super) fn read_enrichers(&mut self) -> Result<(), Mistakes> {
        let files = read_files(&self.settings.root, &[FOLDER], &["sql"])?;
        if !files.is_empty() {
            // Ephemeral models are written into them, which would not end if those went in a circle.
            build_order(&self.nodes)?;
        }
        for file in &files {
            let enricher = self.enricher(file).map_err(|mistake| mistake.at(&file.whole()));
            let Some(enricher) = self.mistakes.keep(enricher) else { continue };
            if let Some(first) = self.enrichers.insert(enricher.name.clone(), Arc::new(enricher)) {
                let twice = problem!("`{}` is the name of {} already", first.name, first.place);
                self.mistakes.push(twice.at(&file.whole()).help("rename one"));
            }
        }
        self.mistakes.check()?;
        for (name, place) in
            self.registry.bound_metrics().filter_map(|metric| metric.definition.enricher.as_ref())
        {
            let found = self.bound(name, place).and_then(|enricher| {
                let lacks = || problem!("the enricher `{name}` has no metrics, so it has no rows to run on");
                let help = "list them in its `metrics`, or in the `metric_refs` of the key that it computes";
                if enricher.metrics.is_empty() { Err(lacks().at(&enricher.place).help(help)) } else { Ok(()) }
            });
            self.mistakes.keep(found);
        }
        for (name, place) in self.registry.dimensions.values().filter_map(|entry| entry.enricher()) {
            let found = self.bound(name, &place).and_then(|enricher| {
                if enricher.stage != EnricherStage::Result && enricher.columns.is_empty() && !enricher.dimensions.is_empty() {
                    return Ok(());
                }
                Err(problem!("`{name}` cannot give a dimension").at(&place).help(
                    "such an enricher declares the `dimensions` that it looks up by, has no `columns`, and does not run on the result",
                ))
            });
            self.mistakes.keep(found);
        }
        self.mistakes.check()
    }

    fn bound(&self, name: &str, place: &Place) -> Result<&Arc<Enricher>> {
        self.enrichers.get(name).ok_or_else(|| {
            problem!("no enricher `{name}`")
                .at(place)
                .help(format!("write it as {FOLDER}/{name}.sql"))
                .suggest(name, self.enrichers.keys().sorted())
        })
    }

    fn enricher(&self, file: &Arc<SourceFile>) -> Result<Enricher> {
        let name = stem(&file.name);
        check_name(name)?;
        let (mut renderings, mut settings, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for granularity in Period::ALL {
            let bindings = Bindings { granularity: Some(granularity), ..Bindings::default() };
            let recorded = self.jinja.survey(file, None, &bindings).1;
            renderings.push(self.jinja.render(file, bindings)?.wrap("", ""));
            inputs.extend(recorded.refs.iter().map(|name| self.names[name]));
            settings.push(merged(&recorded.config));
        }
        let settings = settings.into_iter().all_equal_value().map_err(|_| {
            problem!("an enricher's settings cannot depend on the granularity")
                .at(&file.whole().find("config"))
        })?;
        let mut enricher = Enricher::new(name, &settings, renderings, inputs.into_iter().unique().collect())?;
        for key in &enricher.metrics {
            self.registry.parse_key(key).map_err(|mistake| mistake.at(&file.whole().find(key)))?;
        }
        let bound = self.registry.bound_metrics().map(|metric| &metric.definition);
        let bound =
            bound.filter(|definition| definition.enricher.as_ref().is_some_and(|(own, _)| own == name));
        let refs = bound.flat_map(|definition| &definition.needs);
        enricher.metrics = enricher.metrics.iter().chain(refs).unique().cloned().collect();
        Ok(enricher)
    }
}
