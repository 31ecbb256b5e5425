//! Contracts: the columns, types and key that others rely on.

use itertools::Itertools;
use tokio_postgres::Client;

use super::{Subject, Verdict};
use crate::db::{Relation, columns, describe, identifier};
use crate::diagnostic::Result;
use crate::diagnostic::wording::{count, quoted};
use crate::project::{Check, Contract, Node};

/// dbt stores a contract's sizes, and takes any kind of string for another. Other types are left to the gate.
pub async fn cast_to_contract(node: &Node, table: &Relation, client: &Client) -> Result<()> {
    let contract = node.gates.iter().rev().find_map(|gate| match &gate.check {
        Check::Contract(contract) if node.config.dbt.is_contract_enforced => Some(contract),
        _ => None,
    });
    let Some(contract) = contract else { return Ok(()) };
    let blame = |error| describe(&error).note("in the contract");
    let is_akin = "select $1::text::regtype = $2::text::regtype
                       or array[$1::text::regtype, $2::text::regtype] <@ '{text, varchar, bpchar}'";
    let mut changes = Vec::new();
    for column in columns(client, table).await? {
        if let Some(Some(wanted)) = contract.columns.get(&column.name)
            && client.query_one(is_akin, &[&column.data_type, wanted]).await.map_err(blame)?.get(0)
        {
            changes.push(format!("alter {} type {wanted}", identifier(&column.name)));
        }
    }
    if !changes.is_empty() {
        client
            .execute_typed(&format!("alter table {table} {}", changes.join(", ")), &[])
            .await
            .map_err(blame)?;
    }
    Ok(())
}

impl Subject<'_> {
    pub(super) async fn contract(&self, contract: &Contract) -> Result<Verdict> {
        let found = columns(self.client, self.relation).await?;
        let named = |name: &String| found.iter().find(|column| column.name == *name);
        let missing =
            contract.columns.keys().chain(&contract.key).unique().filter(|name| named(name).is_none());
        let mut faults = missing.map(|name| format!("there is no column `{name}`")).collect_vec();
        for (name, wanted) in &contract.columns {
            if let Some((column, wanted)) = named(name).zip(wanted.as_ref())
                && !self.is_of_type(&column.data_type, wanted).await?
            {
                faults.push(format!("`{name}` is {}, not {wanted}", column.data_type));
            }
        }
        let extra =
            found.iter().filter(|column| contract.exact && !contract.columns.contains_key(&column.name));
        faults.extend(extra.map(|column| format!("`{}` is not in the contract", column.name)));
        if !faults.is_empty() {
            return Ok(Verdict::new(false, faults.join("; ")));
        }
        if !contract.key.is_empty() {
            let key = contract.key.iter().map(|name| identifier(name)).join(", ");
            let having = format!("count(*) > 1 or num_nulls({key}) > 0");
            let failing = self
                .failing_in(format!(
                    "select {key}, count(*) as times from {} group by {key} having {having}",
                    self.relation
                ))
                .await?;
            if failing.count > 0 {
                let message = format!(
                    "the key {} is NULL or repeated in {}",
                    quoted(&contract.key),
                    count(failing.count, "case")
                );
                return Ok(failing.verdict(&message));
            }
        }
        Ok(Verdict::new(true, "the contract holds"))
    }

    /// `int` is `integer`, and `numeric` with no size is any `numeric`.
    async fn is_of_type(&self, found: &str, wanted: &str) -> Result<bool> {
        let same =
            self.client.query_one("select $1::text::regtype = $2::text::regtype", &[&found, &wanted]).await;
        let size = |text: &str| {
            Some(
                text.split_once('(')?.1.split_once(')')?.0.replace(' ', "").trim_end_matches(",0").to_owned(),
            )
        };
        Ok(same.map_err(|error| describe(&error).note("in the contract"))?.get::<_, bool>(0)
            && size(wanted).is_none_or(|wanted| size(found) == Some(wanted)))
    }
}
