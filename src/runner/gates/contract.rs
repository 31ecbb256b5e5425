//! Contracts: the columns, types and key that others rely on.

use itertools::Itertools;

use super::{Subject, Verdict};
use crate::db::{columns, describe, identifier};
use crate::diagnostic::Result;
use crate::diagnostic::wording::{count, quoted};
use crate::project::Contract;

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
