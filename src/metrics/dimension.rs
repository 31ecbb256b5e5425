//! Dimensions and tables as the registry declares them.

use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{Expr, Ident, visit_expressions_mut};

use super::spec::{DimensionSpec, TableSpec};
use crate::calendar::Period;
use crate::db::{check_name, identifier};
use crate::diagnostic::{Place, Result, SourceFile, problem};
use crate::expr::parse_expression;

/// In PostgreSQL, and in Trino.
const AS_NUMBER: [&str; 2] =
    ["trim_scale({}::numeric)", r"regexp_replace(cast(cast({} as decimal(38, 18)) as varchar), '\.?0*$')"];

/// Each `data_type`, and what makes equal values of any type into the same text.
const TYPES: [(&str, [&str; 2]); 10] = [
    ("string", ["{}"; 2]),
    ("text", ["{}"; 2]),
    ("integer", AS_NUMBER),
    ("int", AS_NUMBER),
    ("number", AS_NUMBER),
    ("numeric", AS_NUMBER),
    ("float", AS_NUMBER),
    ("boolean", ["cast({} as boolean)"; 2]),
    ("bool", ["cast({} as boolean)"; 2]),
    ("date", ["cast({} as date)"; 2]),
];

pub struct DimensionEntry {
    pub spec: DimensionSpec,
    pub place: Place,
    file: Arc<SourceFile>,
    classification: Option<Expr>,
    cast: [&'static str; 2],
}

/// How one table's facts give a dimension's members.
#[derive(Clone, Debug)]
pub struct MemberSql {
    pub sql: String,
    /// The column that must be there, unless it is for the database to check a formula.
    pub column: Option<String>,
    pub place: Place,
}

impl MemberSql {
    pub fn of_column(column: &str, place: &Place) -> Self {
        Self { sql: identifier(column), column: Some(column.to_owned()), place: place.clone() }
    }
}

impl DimensionEntry {
    pub(super) fn read(spec: DimensionSpec, file: &Arc<SourceFile>) -> Result<Self> {
        let formula = spec.classification_formula.as_ref();
        let classification = formula
            .map(|text| parse_expression(&text.value).map_err(|mistake| mistake.at(&file.place(text))));
        let cast = spec.data_type.as_ref().map(|name| {
            let known = TYPES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.value));
            let unknown = || {
                problem!("no data type `{}`", name.value)
                    .at(&file.place(name))
                    .suggest(&name.value, TYPES.map(|(name, _)| name))
            };
            known.map(|(_, cast)| cast).ok_or_else(unknown)
        });
        for mapped in spec.table_column_map.iter().flatten() {
            check_name(&mapped.column.value).map_err(|mistake| mistake.at(&file.place(&mapped.column)))?;
        }
        let (classification, cast) = (classification.transpose()?, cast.transpose()?.unwrap_or(["{}"; 2]));
        Ok(Self { place: file.place(&spec.key), file: file.clone(), spec, classification, cast })
    }

    pub fn enricher(&self) -> Option<(&str, Place)> {
        self.spec.enricher.as_ref().map(|name| (name.value.as_str(), self.file.place(name)))
    }

    /// The table's column in the map.
    pub fn mapped(&self, is_table: impl Fn(&str) -> bool) -> Option<MemberSql> {
        let mapped = self.spec.table_column_map.iter().flatten().find(|mapped| is_table(&mapped.table))?;
        Some(MemberSql::of_column(&mapped.column.value, &self.file.place(&mapped.column)))
    }

    /// A classification with no map names its columns itself.
    pub fn needs_column(&self) -> bool {
        self.classification.is_none() || self.spec.table_column_map.iter().flatten().next().is_some()
    }

    /// The dimension's members, given the column that it is in.
    pub fn member(&self, mut member: MemberSql, is_in_trino: bool) -> MemberSql {
        let map = self.spec.table_column_map.as_deref().unwrap_or_default();
        if let Some((mut formula, text)) =
            self.classification.clone().zip(self.spec.classification_formula.as_ref())
        {
            // The formula may call the column what any of the tables does.
            let own = Ident::with_quote('"', member.column.take().unwrap_or_default());
            _ = visit_expressions_mut(&mut formula, |expr| {
                if let Expr::Identifier(name) = expr
                    && map.iter().any(|mapped| mapped.column.value == name.value)
                {
                    name.clone_from(&own);
                }
                ControlFlow::<()>::Continue(())
            });
            member = MemberSql { sql: format!("({formula})"), column: None, place: self.file.place(text) };
        }
        MemberSql { sql: self.cast[usize::from(is_in_trino)].replacen("{}", &member.sql, 1), ..member }
    }
}

pub struct TableEntry {
    pub name: String,
    pub date_column: (String, Place),
    /// What one fact covers.
    pub granularity: Period,
    pub place: Place,
}

impl TableEntry {
    pub(super) fn read(spec: TableSpec, file: &Arc<SourceFile>) -> Self {
        Self {
            place: file.place(&spec.name),
            date_column: (spec.date_column.value.clone(), file.place(&spec.date_column)),
            granularity: spec.granularity.unwrap_or(Period::Day),
            name: spec.name.value,
        }
    }
}
