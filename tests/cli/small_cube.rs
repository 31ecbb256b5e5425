//! A cube of a few facts, and ways to read its numbers.

use itertools::Itertools;

use crate::harness::Project;

pub const ENGINES: [&str; 2] = ["native", "sql"];
pub const SUFFIXES: &str = "['dod', 'wow', 'yoy', 'avg_10d', 'std_10d', 'ytd', 'rank', 'pct_of_total']";

/// The address of the grand total, while `item` is the only dimension.
pub const TOTAL: &str = "dim_item";

impl Project {
    /// `facts` has the columns `day`, `item` and `x`; `stage1` cubes it, and `stage2` adds every suffix.
    ///
    /// No server is started.
    pub fn small_cube(values: &str) -> Self {
        let project = Self::new();
        project.write("dim_cube_config.csv", "dimension_name,dimension_column\nitem,item\n");
        project.write("models/metrics.yml", "metrics:\n");
        project.metric("x", "sources: [{table: facts, column: x}]").facts("item, x", values);
        project.first_stage("", "'x'").stage(
            "stage2",
            "stage1",
            &format!("{{{{ suffix({SUFFIXES}, 'x') }}}}"),
        );
        project
    }

    /// Keeps the server up between commands.
    pub fn started(self) -> Self {
        self.url();
        self
    }

    /// Each row of `values` is a date, then these columns.
    pub fn facts(&self, columns: &str, values: &str) -> &Self {
        self.facts_from(&format!(
            "select day::date, {columns} from (values {values}) as rows (day, {columns})"
        ))
    }

    pub fn facts_from(&self, query: &str) -> &Self {
        self.write("models/facts.sql", format!("{{{{ config(materialized='table') }}}}\n{query}\n"))
    }

    pub fn metric(&self, key: &str, definition: &str) -> &Self {
        let earlier = self.read("models/metrics.yml");
        self.write("models/metrics.yml", format!("{earlier}  - key: {key}\n    {definition}\n"))
    }

    pub fn first_stage(&self, config: &str, metrics: &str) -> &Self {
        let call = format!("{{{{ cube(ref('facts'), date='day', metrics=[{metrics}]) }}}}");
        self.write("models/stage1.sql", format!("{{{{ config(materialized='cube', {config}) }}}}\n{call}\n"))
    }

    pub fn stage(&self, name: &str, parent: &str, keys: &str) -> &Self {
        let select =
            format!("select {{{{ cell_keys() }}}},\n       {keys}\nfrom {{{{ cells(ref('{parent}')) }}}}");
        self.write(
            &format!("models/{name}.sql"),
            format!("{{{{ config(materialized='cube') }}}}\n{select}\n"),
        )
    }

    /// The model `retail`: a 4-4-5 calendar from 30 January 2022, whose second year has 53 weeks.
    pub fn retail_calendar(&self) -> &Self {
        self.write("models/retail.sql", include_str!("../../examples/retail/models/retail.sql"))
    }

    /// `gates` is the inside of a YAML list.
    pub fn gates(&self, model: &str, gates: &str) -> &Self {
        self.write("models/gates.yml", format!("models:\n  - name: {model}\n    gates: [{gates}]\n"))
    }

    /// Builds everything with each engine in turn, and checks the result.
    pub fn under_both_engines(&self, flags: &str, check: impl Fn()) {
        self.url();
        for engine in ENGINES {
            println!("under the {engine} engine");
            self.ok(&format!("run --engine {engine} {flags}"));
            assert_eq!(self.result("stage2")["engine"], engine);
            check();
        }
    }

    /// One value of `stage2`, or `no row`.
    pub fn cell(&self, key: &str, address: &str, date: &str) -> String {
        self.value(&format!(
            "select coalesce((select trim_scale(metric_value)::text from stage2
                              where (metric_key, dim_key_grouping, date) = ('{key}', '{address}', '{date}')), 'no row')"
        ))
    }

    /// Every row of one series and key in `stage2`, as `01-02=-10 01-03=30`.
    pub fn days(&self, key: &str, address: &str) -> String {
        let rows = self.sql(&format!(
            "select to_char(date, 'MM-DD=') || trim_scale(metric_value) from stage2
             where (metric_key, dim_key_grouping) = ('{key}', '{address}') order by date"
        ));
        rows.join(" ")
    }

    /// Each series of `stage2` with its sum of `x`, as `address=sum`, sorted.
    pub fn sums(&self) -> Vec<String> {
        let sql = "select dim_key_grouping || '=' || trim_scale(sum(metric_value)) from stage2
                   where metric_key = 'x' group by dim_key_grouping";
        self.sql(sql).into_iter().sorted().collect()
    }

    /// The first and last date of `stage2`.
    pub fn range(&self) -> String {
        self.value("select min(date), max(date) from stage2")
    }

    /// The tables and views that exist, in any schema but the server's own.
    pub fn relations(&self) -> Vec<String> {
        self.sql(
            "select table_schema || '.' || table_name from information_schema.tables
             where table_schema not in ('pg_catalog', 'information_schema') order by 1",
        )
    }

    /// The tables that hold builds of cubes, published or not.
    pub fn build_tables(&self) -> Vec<String> {
        self.sql("select tablename from pg_tables where tablename ~ '^b[0-9]+_' order by 1")
    }

    /// What the last run did, as `name=status` in the order of the DAG.
    pub fn statuses(&self) -> String {
        let status =
            |node: &serde_json::Value| format!("{}={}", node["name"], node["status"]).replace('"', "");
        self.results()["results"].as_array().unwrap().iter().map(status).join(" ")
    }
}
