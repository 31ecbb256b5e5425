//! A project with a schema of its own in Trino, and a client that shares nothing with the program's.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Outcome, Project};
use crate::reference::Cube;

/// The test that kills the worker has the cluster to itself.
pub static CLUSTER: RwLock<()> = RwLock::new(());

pub fn shared() -> RwLockReadGuard<'static, ()> {
    CLUSTER.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; first run: eval \"$(scripts/trino start)\""))
}

pub fn script(command: &str) {
    Outcome::of(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/trino")).arg(command)).exits(0);
}

/// Each row with `|` between its cells, as [`Project::sql`] gives them.
#[track_caller]
pub fn trino(sql: &str) -> Vec<String> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let start = format!("{}/v1/statement", variable("CUBE_TRINO_URL"));
    let (mut reply, mut rows) = (agent.post(start).header("x-trino-user", "tests").send(sql), Vec::new());
    loop {
        let page: Value = reply.unwrap().body_mut().with_config().limit(u64::MAX).read_json().unwrap();
        assert!(page["error"].is_null(), "{}\n{sql:.2000}", page["error"]["message"]);
        let text =
            |cell: &Value| cell.as_str().map_or_else(|| cell.to_string().to_uppercase(), str::to_owned);
        rows.extend(
            page["data"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|row| row.as_array().unwrap().iter().map(text).join("|")),
        );
        let Some(next) = page["nextUri"].as_str() else { return rows };
        reply = agent.get(next).call();
    }
}

pub struct Lake {
    project: Project,
    /// In the catalog `lake`.
    pub schema: String,
}

impl std::ops::Deref for Lake {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Project {
    /// The first stage, on the source `shop.facts`.
    pub fn cube_of(&self, config: &str, metrics: &str) -> &Self {
        self.first_stage(config, metrics).edit("models/stage1.sql", "ref('facts')", "source('shop', 'facts')")
    }
}

impl Lake {
    pub fn of(mut project: Project) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let schema = format!("t{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        trino(&format!("create schema lake.{schema}"));
        project.variables.push(("CUBE_TRINO_URL", variable("CUBE_TRINO_URL")));
        Self { project, schema }
    }

    /// `small_cube`, on a table `facts` that is in Trino and is yet to be made.
    pub fn new() -> Self {
        let lake = Self::of(Project::small_cube("('2024-01-01', 'A', 1)").started());
        lake.remove("models/facts.sql").write("cube.yml", "name: test\nretries: 0\n").cube_of("", "'x'");
        lake.sources(true);
        lake
    }

    /// Says where `facts` and `ads` are.
    pub fn sources(&self, are_in_trino: bool) -> &Self {
        let place = if are_in_trino {
            format!("trino_catalog: lake, schema: {}", self.schema)
        } else {
            "schema: public".to_owned()
        };
        self.write(
            "models/sources.yml",
            format!("sources: [{{name: shop, {place}, tables: [{{name: facts}}, {{name: ads}}]}}]"),
        );
        self
    }

    pub fn table(&self, name: &str) -> String {
        format!("lake.{}.{name}", self.schema)
    }

    /// Copies a table of PostgreSQL's. `columns` has the name of each, and its type in Trino.
    pub fn copy(&self, table: &str, columns: &[(&str, &str)]) {
        let cells = columns.iter().map(|(name, data_type)| {
            format!("'cast(' || coalesce('''' || replace({name}::text, '''', '''''') || '''', 'null') || ' as {data_type})'")
        });
        let rows = self.sql(&format!("select concat_ws(', ', {}) from {table}", cells.format(", ")));
        let (names, rows) = (
            columns.iter().map(|(name, _)| name).join(", "),
            rows.iter().map(|row| format!("({row})")).join(", "),
        );
        trino(&format!(
            "create or replace table {} as select * from (values {rows}) as rows ({names})",
            self.table(table)
        ));
    }

    pub fn export(&self, stage: &str) -> String {
        format!("export {stage} --to trino:{}", self.table("long"))
    }

    /// Both arrangements must give the very rows that PostgreSQL alone gives, from its own copy of the facts.
    #[track_caller]
    pub fn agrees_with_postgres(&self, stage: &str) {
        self.sources(false).ok("run --schema alone");
        self.sources(true).ok("run");
        self.ok(&self.export(stage));
        let [alone, fetched] =
            ["alone", "public"].map(|schema| Cube::of(self.sql(&format!("select * from {schema}.{stage}"))));
        assert!(alone.key_count() > 1);
        assert_eq!(alone.faults_given(&fetched, |_| false), [""; 0]);
        assert_eq!(
            alone.faults_given(&Cube::of(trino(&format!("select * from {}", self.table("long")))), |_| false),
            [""; 0]
        );
        assert_eq!(trino(&format!("show tables from lake.{} like '%cube%'", self.schema)), [""; 0]);
    }
}
