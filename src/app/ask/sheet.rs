//! The parts of an answer as flat tables.

use itertools::Itertools;
use serde::Serialize;

use crate::metrics::address::label;
use crate::metrics::{NumberFormat, Registry};
use crate::query::{ComparedRow, Dimensions, ErrorRow, Metrics, Number, Question, ResultRow, SummaryRow};
use crate::tabular::Cell;

/// How many missing periods a summary row names.
pub const PERIODS_NAMED: usize = 6;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Date,
    String,
    Number,
}

pub struct Sheet {
    pub columns: Vec<(String, Kind)>,
    pub rows: Vec<Vec<Cell>>,
}

impl Sheet {
    pub fn header(&self) -> Vec<&str> {
        self.columns.iter().map(|(name, _)| name.as_str()).collect()
    }
}

fn columns(names: impl IntoIterator<Item = impl ToString>, kind: Kind) -> Vec<(String, Kind)> {
    names.into_iter().map(|name| (name.to_string(), kind)).collect()
}

/// Lays out the answer to one question. The question names the columns, so an empty answer has them too.
pub struct Sheets<'a> {
    dimensions: Vec<String>,
    metrics: Vec<String>,
    /// Set for people, who get labels and formats in place of exact values.
    registry: Option<&'a Registry>,
}

impl<'a> Sheets<'a> {
    pub fn exact(question: &Question) -> Self {
        let [dimensions, metrics] =
            [&question.dimensions, &question.metrics].map(|keys| keys.iter().unique().cloned().collect());
        Self { dimensions, metrics, registry: None }
    }

    pub fn readable(question: &Question, registry: &'a Registry) -> Self {
        Self { registry: Some(registry), ..Self::exact(question) }
    }

    pub fn results(&self, rows: &[ResultRow]) -> Sheet {
        let formats = self.formats();
        let cells = |row: &ResultRow| {
            let period = vec![Some(row.period.to_string())];
            [period, self.members(&row.dimensions), self.values(&row.metrics, &formats)].concat()
        };
        Sheet {
            columns: [columns(["period"], Kind::Date), self.columns()].concat(),
            rows: rows.iter().map(cells).collect(),
        }
    }

    pub fn summary(&self, rows: &[SummaryRow]) -> Sheet {
        let formats = self.formats();
        // Programs get the same columns whatever the rows hold.
        let shows_missing = self.registry.is_none() || rows.iter().any(|row| !row.missing_periods.is_empty());
        let cells = |row: &SummaryRow| {
            let named = row.missing_periods.iter().take(PERIODS_NAMED).map(ToString::to_string);
            let more = row.missing_periods.len().saturating_sub(PERIODS_NAMED);
            let missing = named.chain((more > 0).then(|| format!("and {more} more"))).join(" ");
            let missing =
                Vec::from_iter(shows_missing.then(|| Some(missing).filter(|text| !text.is_empty())));
            [self.members(&row.dimensions), self.values(&row.metrics, &formats), missing].concat()
        };
        Sheet {
            columns: [self.columns(), columns(shows_missing.then_some("missing_periods"), Kind::String)]
                .concat(),
            rows: rows.iter().map(cells).collect(),
        }
    }

    /// A row for each group and metric.
    pub fn changes(&self, rows: &[ComparedRow]) -> Sheet {
        let formats = self.formats();
        let percent =
            self.registry.map(|_| NumberFormat { suffix: "%".into(), plus: true, ..NumberFormat::plain(1) });
        let cells = |(row, (key, format)): (&ComparedRow, (&String, &Option<NumberFormat>))| {
            let change = &row.metrics[key];
            let signed = format.clone().map(|format| NumberFormat { plus: true, ..format });
            let own = vec![
                Some(key.clone()),
                show(&change.current, format),
                show(&change.previous, format),
                show(&change.change, &signed),
                show(&change.change_pct, &percent),
            ];
            [self.members(&row.dimensions), own].concat()
        };
        let names = self.dimensions.iter().map(String::as_str).chain(["metric"]);
        let numbers = columns(["current", "previous", "change", "change_pct"], Kind::Number);
        Sheet {
            columns: [columns(names, Kind::String), numbers].concat(),
            rows: rows.iter().cartesian_product(self.metrics.iter().zip(&formats)).map(cells).collect(),
        }
    }

    fn columns(&self) -> Vec<(String, Kind)> {
        [columns(&self.dimensions, Kind::String), columns(&self.metrics, Kind::Number)].concat()
    }

    fn formats(&self) -> Vec<Option<NumberFormat>> {
        let format = |key: &String| {
            let own = self.registry?.describe(key).ok().and_then(|described| described.format);
            own.or(Some(NumberFormat { places: None, ..NumberFormat::plain(0) }))
        };
        self.metrics.iter().map(format).collect()
    }

    fn members(&self, row: &Dimensions) -> Vec<Cell> {
        let cell = |key: &String| match self.registry {
            Some(_) => Some(label(&row[key]).to_owned()),
            None => row[key].clone(),
        };
        self.dimensions.iter().map(cell).collect()
    }

    fn values(&self, row: &Metrics, formats: &[Option<NumberFormat>]) -> Vec<Cell> {
        self.metrics.iter().zip(formats).map(|(key, format)| show(&row[key], format)).collect()
    }
}

fn show(value: &Option<Number>, format: &Option<NumberFormat>) -> Cell {
    value
        .as_ref()
        .map(|value| format.as_ref().map_or_else(|| value.to_string(), |format| format.show(&value.0)))
}

/// Tables name their entities by different dimensions, and each gets a column.
pub fn error_rows(rows: &[ErrorRow]) -> Sheet {
    let keys = rows.iter().flat_map(|row| row.entity.keys()).unique().collect_vec();
    let cells = |row: &ErrorRow| {
        let entity = keys.iter().map(|key| row.entity.get(*key).cloned().flatten());
        let own = [
            row.missing_metrics.join(" "),
            row.rows.to_string(),
            row.first_date.to_string(),
            row.last_date.to_string(),
        ];
        entity.chain(own.map(Some)).collect()
    };
    let own = [
        ("missing_metrics", Kind::String),
        ("rows", Kind::Number),
        ("first_date", Kind::Date),
        ("last_date", Kind::Date),
    ];
    let own = own.map(|(name, kind)| (name.to_owned(), kind));
    Sheet {
        columns: [columns(&keys, Kind::String), own.into()].concat(),
        rows: rows.iter().map(cells).collect(),
    }
}
