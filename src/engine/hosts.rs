//! Where each of a cube's tables is, and how it is spoken to.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;
use sqlparser::ast::{BinaryOperator, Expr, visit_expressions};
use tokio_postgres::Client;

use super::checks::parts_of;
use crate::db::trino::Trino;
use crate::db::{Host, identifier};
use crate::diagnostic::{Result, problem};
use crate::expr::parse_expression;
use crate::metrics::Rule;
use crate::plan::{Dialect, Typed, raw_sql};
use crate::project::{Cube, FactTable};

/// With fewer, the errors of a million facts would reach the sixth place of their sum.
const QUOTIENT_PLACES: u32 = 12;

#[derive(Clone, Copy)]
pub struct Hosts<'a> {
    pub client: &'a Client,
    /// If any table is there.
    pub trino: Option<&'a Trino>,
}

impl<'a> Hosts<'a> {
    pub fn of(self, table: &FactTable) -> Host<'a> {
        self.trino.filter(|_| table.is_in_trino()).map_or(Host::Postgres(self.client), Host::Trino)
    }

    /// One for each table. Asking Trino for the types of the terms also checks them.
    pub async fn dialects(self, cube: &Cube, timezone: &str) -> Result<Vec<Dialect>> {
        let mut dialects = Vec::new();
        for (index, table) in cube.tables.iter().enumerate() {
            let Host::Trino(trino) = self.of(table) else {
                dialects.push(Dialect::Postgres);
                continue;
            };
            let members = || table.members.iter().flatten().chain(&table.filtered);
            let mut terms = vec![(identifier(&table.date_column.0), &table.date_column.1)];
            terms.extend(members().map(|member| (member.sql.clone(), &member.place)));
            for part in parts_of(cube, index) {
                terms.extend(
                    part.entity
                        .iter()
                        .map(|column| identifier(column))
                        .chain([raw_sql(part)])
                        .map(|term| (term, &part.place)),
                );
                terms.extend(part.filter.iter().map(|filter| (format!("({filter}\n)"), &part.place)));
            }
            let written = terms.iter().map(|(term, place)| (quotients(term), *place)).collect_vec();
            let quotients = written
                .iter()
                .flat_map(|(found, place)| found.iter().map(move |quotient| (quotient.clone(), *place)));
            terms.extend(quotients.clone());
            let source = table.relation.to_string();
            let columns = match trino.columns(&terms.iter().map(|(term, _)| term).join(", "), &source).await {
                Ok(columns) => columns,
                Err(fault) => {
                    for (term, place) in terms.iter().filter(|_| !fault.is_passing()) {
                        trino
                            .columns(term, &source)
                            .await
                            .map_err(|own| own.at(place).note(format!("in {}", table.name())))?;
                    }
                    return Err(fault.at(&cube.place));
                }
            };
            let types =
                terms.into_iter().zip(columns).map(|((term, _), column)| (term, column.data_type)).collect();
            let typed = Arc::new(Typed { types, timezone: timezone.to_owned() });
            let dialect = Dialect::Trino(typed.clone());
            if let Some(member) = members().find(|member| !dialect.can_be_member(&member.sql)) {
                let mistake = problem!(
                    "{} is of the type {} in Trino, which spells it unlike PostgreSQL",
                    member.sql,
                    typed.types[&member.sql]
                );
                return Err(mistake.at(&member.place).help(
                    "give the dimension a `data_type`, or a `classification_formula` that makes it text",
                ));
            }
            let places = |term: &String| {
                typed.types[term]
                    .strip_prefix("decimal(")?
                    .split([',', ')'])
                    .nth(1)?
                    .trim()
                    .parse::<u32>()
                    .ok()
            };
            if let Some((quotient, place)) = quotients
                .into_iter()
                .find(|(term, _)| places(term).is_some_and(|places| places < QUOTIENT_PLACES))
            {
                let mistake =
                    problem!("Trino rounds `{quotient}` to a {}, fact by fact", typed.types[&quotient])
                        .at(place);
                return Err(
                    mistake.help("cast the dividend to decimal(38, 18), or divide the sums in a `formula`")
                );
            }
            let is_summed = |part: &&crate::metrics::Part| !matches!(part.rule, Rule::Count | Rule::Distinct);
            if let Some(part) =
                parts_of(cube, index).filter(is_summed).find(|part| typed.types[&raw_sql(part)] == "boolean")
            {
                return Err(problem!("`{}` is true or false, and no number", part.metric)
                    .at(&part.place)
                    .help("count it, with a `filter`"));
            }
            dialects.push(dialect);
        }
        Ok(dialects)
    }
}

/// The divisions in a term. One that only Trino can parse is taken whole.
fn quotients(term: &str) -> Vec<String> {
    let Ok(expr) = parse_expression(term) else {
        return Vec::from_iter(term.contains('/').then(|| term.to_owned()));
    };
    let mut found = Vec::new();
    _ = visit_expressions(&expr, |part| {
        found.extend(
            matches!(part, Expr::BinaryOp { op: BinaryOperator::Divide, .. }).then(|| part.to_string()),
        );
        ControlFlow::<()>::Continue(())
    });
    found
}
