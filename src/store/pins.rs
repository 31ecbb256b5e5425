//! Pins: the cubes and KPI tables of one moment, kept under a name.

use itertools::Itertools;
use jiff::Timestamp;

use super::Store;
use crate::db::{Relation, check_name};
use crate::diagnostic::{Result, problem};

/// One model of a pin.
pub struct Pinned {
    pub pin: String,
    pub model: String,
    /// Where SQL reads it.
    pub relation: Relation,
    /// For a cube.
    pub build: Option<i64>,
    pub at: Timestamp,
}

/// A published model. A cube's build is kept as it is, and any other table is copied.
pub struct Subject<'a> {
    pub model: &'a str,
    pub relation: &'a Relation,
    pub build: Option<i64>,
}

impl Store {
    /// The oldest first.
    pub async fn pins(&self) -> Result<Vec<Pinned>> {
        if !self.exists().await? {
            return Ok(Vec::new());
        }
        let sql = format!(
            "select name, model, relation, build, pinned_at from {} order by 5, 1, 2",
            self.relation("pins")
        );
        let rows = self.database.connection().await?.query_typed(&sql, &[]).await?.into_iter();
        let pinned = rows.map(|row| Pinned {
            pin: row.get(0),
            model: row.get(1),
            relation: self.relation(row.get::<_, &str>(2)),
            build: row.get(3),
            at: row.get(4),
        });
        Ok(pinned.collect())
    }

    /// Fails if there is no such pin.
    async fn models_of(&self, pin: &str) -> Result<Vec<Pinned>> {
        let (own, others): (Vec<_>, Vec<_>) =
            self.pins().await?.into_iter().partition(|found| found.pin == pin);
        if own.is_empty() {
            let unknown = problem!("no pin is named `{pin}`").help("`cube pin` lists them");
            return Err(unknown.suggest(pin, others.iter().map(|other| &other.pin)));
        }
        Ok(own)
    }

    pub async fn pinned(&self, pin: &str, model: &str) -> Result<Pinned> {
        let found = self.models_of(pin).await?.into_iter().find(|found| found.model == model);
        found.ok_or_else(|| {
            problem!("the pin `{pin}` does not hold `{model}`").help("`cube pin` lists what it holds")
        })
    }

    /// The name under which SQL reads a model of a pin.
    pub fn pin_relation(&self, pin: &str, model: &str) -> Result<Relation> {
        if pin.is_empty() || !pin.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(problem!("`{pin}` cannot name a pin")
                .help("use letters, digits, `-` and `_`, as in close-2024-12"));
        }
        let name = format!("pin_{}__{model}", pin.to_lowercase().replace('-', "_"));
        check_name(&name).map(|()| self.relation(name))
    }

    /// Must be called under the run lock, so that all the models are of one run.
    pub async fn pin(&self, pin: &str, subjects: &[Subject<'_>]) -> Result<()> {
        let mut client = self.database.connection().await?;
        let transaction = client.transaction().await?;
        for Subject { model, relation, build } in subjects {
            let own = self.pin_relation(pin, model)?;
            let create = match *build {
                Some(id) => {
                    format!("create view {own} as select * from {}", self.build(id).await?.long_view())
                }
                None => format!("create table {own} as select * from {relation}; analyze {own}"),
            };
            transaction.batch_execute(&create).await?;
            super::replace::revoke_all(&transaction, &own).await?;
            let sql = format!("insert into {} values ($1, $2, $3, $4)", self.relation("pins"));
            transaction.execute(&sql, &[&pin, model, &own.name, build]).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Fails, and keeps it all, if someone's view depends on any of it.
    pub async fn unpin(&self, pin: &str) -> Result<()> {
        let drop = |Pinned { relation, build, .. }| {
            format!("drop {} if exists {relation};", if build.is_some() { "view" } else { "table" })
        };
        let drops = self.models_of(pin).await?.into_iter().map(drop).join("");
        let sql =
            format!("{drops} delete from {} where name = {}", self.relation("pins"), crate::db::literal(pin));
        Ok(self.database.connection().await?.batch_execute(&sql).await?)
    }
}
