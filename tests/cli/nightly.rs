//! A run writes what has changed, and its history can be compared, pinned and closed.

mod closing;
mod random;
mod size;
mod writing;

use crate::harness::Project;

/// `small_cube` on the table `raw`: A sells 1 and B sells 2 on each day from 2023-01-01 to 2024-08-15. It is built.
fn shop() -> Project {
    let project = Project::small_cube("('2024-01-01', 'A', 1)").started();
    project.sql(
        "create table raw as select day::date, item, x from (values ('A', 1.00), ('B', 2.00)) as items (item, x),
         generate_series(date '2023-01-01', date '2024-08-15', '1 day') as days (day)",
    );
    project.facts_from("select * from raw").ok("run");
    project
}

/// The periods that the last run wrote for a stage, as `first..last` with spaces between.
fn written(project: &Project, stage: &str) -> String {
    let periods = project.result(stage)["written"]["periods"].as_array().unwrap().clone();
    let periods = periods.iter().map(|period| format!("{}..{}", period["first"], period["last"]));
    periods.collect::<Vec<_>>().join(" ").replace('"', "")
}

/// The tables that hold values or facts.
fn segments(project: &Project) -> Vec<String> {
    project
        .sql("select tablename from pg_tables where tablename ~ '^b[0-9]+_(blocks|facts|series)' order by 1")
}

/// Builds everything anew in another schema, and requires the very same rows there.
#[track_caller]
fn assert_as_if_rebuilt(project: &Project, stage: &str) {
    project.ok("run --full-refresh --schema afresh");
    assert_same_rows(project, stage, &format!("afresh.{stage}"));
}

#[track_caller]
fn assert_same_rows(project: &Project, one: &str, other: &str) {
    let odd = format!(
        "select text, sum(side) from (select a::text as text, 1 as side from {one} as a
                                      union all select b::text, -1 from {other} as b) as rows
         group by 1 having sum(side) <> 0 or count(*) <> 2 limit 5"
    );
    assert_eq!(project.sql(&odd), [""; 0]);
    assert_ne!(project.sql(&format!("select from {one} limit 1")).len(), 0);
}
