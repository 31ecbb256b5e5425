//! The entities whose facts lack a required value.

use indexmap::IndexMap;
use itertools::Itertools;
use tokio_postgres::Row;

use super::subject::{Subject, list};
use super::{ErrorRow, Question};
use crate::diagnostic::Result;
use crate::metrics::address::Member;
use crate::project::{Cube, Project};

pub const MAX_ERROR_ROWS: usize = 1000;

/// For each table with a gap, a cube whose slots name an entity and whose parts count what it lacks.
pub fn cubes(subject: &Subject, found: &[bool], question: &Question, project: &Project) -> Result<Vec<Cube>> {
    let cube = &subject.cube;
    let gaps = subject.gaps.iter().zip(found).filter(|(_, found)| **found).map(|(gap, _)| gap.clone());
    let by_table =
        gaps.into_group_map_by(|(id, _)| cube.table(*id)).into_iter().sorted_by_key(|(table, _)| *table);
    let of_table = |(table, parts): (usize, Vec<_>)| {
        let entity = question
            .dimensions
            .iter()
            .cloned()
            .chain(project.entity(&cube.tables[table]))
            .unique()
            .collect_vec();
        let list = list(&entity, question.filters.iter().chain(&question.scope));
        Cube::of_query(list, cube.calendar.grain, &parts, project)
    };
    by_table.map(of_table).collect()
}

pub fn read(row: &Row, cube: &Cube) -> Result<ErrorRow> {
    let (members, counts): (Vec<Member>, Vec<i64>) = (row.try_get(0)?, row.try_get(1)?);
    let missing = cube.parts.iter().zip(&counts).filter(|(_, count)| **count > 0);
    Ok(ErrorRow {
        entity: cube.list.names().into_iter().zip(members).collect(),
        missing_metrics: missing.map(|(stored, _)| stored.part.metric.clone()).unique().collect(),
        rows: counts.iter().copied().max().unwrap_or(0),
        first_date: row.try_get(2)?,
        last_date: row.try_get(3)?,
    })
}

/// One row for each entity, whichever tables it has gaps in.
pub fn merged(rows: impl IntoIterator<Item = ErrorRow>) -> Vec<ErrorRow> {
    let mut merged: IndexMap<_, ErrorRow> = IndexMap::new();
    for row in rows {
        let known = merged
            .entry(row.entity.clone().into_iter().sorted().collect_vec())
            .or_insert_with(|| row.clone());
        known.missing_metrics = known.missing_metrics.drain(..).chain(row.missing_metrics).unique().collect();
        known.rows = known.rows.max(row.rows);
        (known.first_date, known.last_date) =
            (known.first_date.min(row.first_date), known.last_date.max(row.last_date));
    }
    merged.into_values().collect()
}
