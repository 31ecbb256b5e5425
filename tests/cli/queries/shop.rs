//! Small projects to ask questions of.

use crate::harness::Project;

pub const SPEND: &str = "sources: [{table: ads, column: spend}]";

/// `x` is the sum of `facts`, and `stage1` cubes it by `item`. Nothing is built yet.
pub fn of(facts: &str) -> Project {
    let project = Project::small_cube(facts).started();
    project.remove("models/stage2.sql");
    project.write("models/tables.yml", "tables:\n  - {name: facts, date_column: day}\n");
    project
}

/// `x` is this expression of `day`, on each day from the first to the last.
pub fn every_day(first: &str, last: &str, x: &str) -> Project {
    let project = of("");
    project.facts_from(&format!(
        "select day::date, 'A' as item, {x} as x from generate_series(date '{first}', '{last}', '1 day') as day"
    ));
    project
}

/// Beside `facts` is `ads`, which calls the item `advertised`. Each of its rows is a date, an item and `spend`.
pub fn with_ads(facts: &str, ads: &str) -> Project {
    let project = of(facts);
    let query = format!(
        "select served_on::date, advertised, spend from (values {ads}) as ads (served_on, advertised, spend)"
    );
    project.model("ads", "materialized='table'", &query).metric("spend", SPEND);
    project.edit("models/tables.yml", "tables:\n", "tables:\n  - {name: ads, date_column: served_on}\n");
    project.write(
        "models/dimensions.yml",
        "dimensions:
  - key: item
    table_column_map: [{table: facts, column: item}, {table: ads, column: advertised}]\n",
    );
    project.first_stage("", "'x', 'spend'");
    project
}

/// A sells 10 and 30 in January and 20 in February; B sells 60 in January; C has only ads.
pub fn usual() -> Project {
    with_ads(
        "('2024-01-01', 'A', 10), ('2024-01-20', 'A', 30), ('2024-01-20', 'B', 60), ('2024-02-29', 'A', 20)",
        "('2024-01-01', 'A', 12), ('2024-01-01', 'A', 3), ('2024-01-20', 'A', 5), ('2024-02-29', 'C', 7)",
    )
}

impl Project {
    /// The enricher `name`, which adds `columns` to `rows`. `rest` follows `from rows`.
    pub fn enricher(&self, name: &str, config: &str, columns: &str, rest: &str) -> &Self {
        let sql = format!("{{{{ config({config}) }}}}\nselect rows.*, {columns}\nfrom rows {rest}\n");
        self.write(&format!("enrichers/{name}.sql"), sql)
    }

    /// A sum, with an enricher of the same name that works it out as `value`.
    pub fn enriched(&self, key: &str, config: &str, value: &str, rest: &str) -> &Self {
        self.enricher(key, config, &format!("{value} as {key}"), rest);
        self.metric(key, &format!("enricher: {key}\n    aggregation_rule: sum"))
    }

    /// A dimension, with an enricher of the same name that works it out as `member`.
    pub fn enriched_dimension(&self, key: &str, config: &str, member: &str, rest: &str) -> &Self {
        self.enricher(key, config, &format!("{member} as {key}"), rest);
        self.write(&format!("models/{key}.yml"), format!("dimensions: [{{key: {key}, enricher: {key}}}]"))
    }
}
