//! A stage's long table, worked out by Trino and written to a table of its own.

use itertools::Itertools;
use jiff::civil::Date;
use tokio_postgres::Client;

use super::checks;
use super::extent::{Extent, Reading, day_number};
use super::hosts::Hosts;
use crate::calendar::DateRange;
use crate::db::trino::Trino;
use crate::db::{Host, Relation};
use crate::diagnostic::{Result, problem};
use crate::expr::Precision;
use crate::metrics::Rule;
use crate::plan::{CalendarQuery, Dialect, StageQuery};
use crate::project::{Project, Stage};
use crate::store::KEPT_PLACES;

pub struct Lake<'a> {
    pub project: &'a Project,
    pub stage: &'a Stage,
    pub trino: &'a Trino,
    /// It works out the calendar.
    pub client: &'a Client,
}

impl Lake<'_> {
    /// Groups the facts into a new table. Trino would otherwise scan them again for each use, and the checks
    /// might see other facts than the stage does.
    pub async fn group_facts(&self, table: &Relation) -> Result<Extent> {
        let Self { project, stage, trino, client } = *self;
        let (cube, hosts) = (&stage.cube, Hosts { client, trino: Some(trino) });
        if trino.rows(&Dialect::trino_check()).await? != [[Some("true".to_owned())]] {
            return Err(problem!(
                "this Trino's decimal arithmetic drops places, so the numbers would be off"
            )
            .help("build the cube in PostgreSQL with `cube run`, which leaves only the sums to Trino"));
        }
        let reading = Reading::new(cube, None, project, hosts).await?;
        let created =
            trino.rows(&format!("create table {table} as\n{}", reading.query.sql(&project.templates)?)).await;
        if let Err(error) = created {
            return Err(checks::explain(error, &reading.admitted(), hosts).await);
        }
        let mut found = vec![(Vec::<Date>::new(), reading.strays()); cube.streams.len()];
        for row in trino.rows(&format!("select date, stream, sum(facts) from {table} group by 1, 2")).await? {
            let [stream, facts] = [1, 2].map(|column| number(&row[column]));
            let (dates, strays) = &mut found[stream as usize];
            if strays.admit(row[0].as_deref().map(day_number), facts) {
                dates.extend(row[0].as_ref().and_then(|date| date.parse::<Date>().ok()));
            }
        }
        let extent = reading.extent(|stream| found[stream].clone(), project, hosts).await?;
        let mut members = Vec::new();
        for (slot, dimension) in cube.list.slots.iter().enumerate() {
            let having =
                cube.streams.iter().positions(|stream| cube.tables[stream.table].members[slot].is_some());
            let rest = format!(
                "from (select distinct m{} from {table} where contains(array[{}], stream) and {})",
                slot + 1,
                having.format(", "),
                within(extent.calendar.range)
            );
            members.push(if dimension.max_cardinality.is_some() {
                Host::Trino(trino).count("count(*)", &rest).await? as usize
            } else {
                0
            });
        }
        checks::cardinality(cube, members.into_iter())?;
        Ok(extent)
    }

    /// The query of the long rows, from the table that [`Self::group_facts`] has made.
    pub async fn long_sql(&self, table: &Relation, extent: &Extent) -> Result<String> {
        let Self {
            project: Project { templates, .. },
            stage: stage @ Stage { cube, graph, keys, .. },
            trino,
            client,
        } = *self;
        let (range, dialect) = (extent.calendar.range, Dialect::Trino(Default::default()));
        // The places that the values need, as the native engine finds them. A float has been given 18.
        let places = (1..=cube.parts.len()).map(|n| {
            let fraction = format!("coalesce(split_part(cast(p{n} as varchar), '.', 2), '')");
            format!("max(greatest(length(rtrim({fraction}, '0')), least(length({fraction}), {KEPT_PLACES})))")
        });
        let row = trino
            .rows(&format!("select {} from {table} where {}", places.format(", "), within(range)))
            .await?;
        let scales = row.iter().flatten().map(|places| number(places) as u32).collect_vec();
        let members = (1..=cube.list.slots.len()).map(|slot| format!(", m{slot}")).join("");
        let parts =
            cube.parts.iter().zip(&scales).zip(1..).map(|((stored, &scale), n)| match stored.part.rule {
                Rule::Distinct => format!(", p{n}"),
                _ => format!(", {} as p{n}", dialect.numeric(&format!("p{n}"), Precision::Exact(scale))),
            });
        let facts =
            format!("select date, stream{members}{} from {table} where {}", parts.format(""), within(range));
        let nodes = graph.reach(keys.iter().map(|key| key.node));
        let calendar = CalendarQuery::new(cube, graph, &nodes).fetch(client, range, templates).await?;
        StageQuery { stage, facts: &facts, sets: &cube.list.sets()? }.lake(
            &calendar,
            &extent.coverage,
            &scales,
            templates,
        )
    }
}

fn within(DateRange { first, last }: DateRange) -> String {
    format!("date between date '{first}' and date '{last}'")
}

fn number(text: &Option<String>) -> i64 {
    text.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
