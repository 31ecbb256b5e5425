//! What the numbers mean, each rule under both engines.

use crate::harness::{Outcome, Project, psql};
use crate::small_cube::{ENGINES, TOTAL};

const WITH_GAPS: &str = "('2024-01-01', 'A', 10), ('2024-01-03', 'A', 30), ('2024-01-08', 'A', 50)";

/// The first stage fails under each engine, says all of this, and writes nothing.
#[track_caller]
fn refused(project: &Project, messages: &[&str]) {
    for engine in ENGINES {
        let outcome = project.cube(&format!("run --engine {engine}")).exits(1);
        messages.iter().fold(outcome, |outcome, message| outcome.says(message));
        assert_eq!(project.statuses(), "facts=success stage1=error stage2=skipped");
        assert_eq!(project.build_tables(), [""; 0]);
    }
}

#[test]
fn comparisons_and_windows_count_days_not_rows() {
    let project = Project::small_cube(WITH_GAPS);
    project.under_both_engines("", || {
        assert_eq!(project.days("x", "A"), "01-01=10 01-03=30 01-08=50");
        assert_eq!(project.days("x_dod", "A"), "01-02=-10 01-03=30 01-04=-30 01-08=50");
        assert_eq!(project.days("x_wow", "A"), "01-08=40");
        assert_eq!(project.days("x_yoy", "A"), "");
        assert_eq!(
            project.days("x_avg_10d", "A"),
            "01-01=10 01-02=5 01-03=13.333333 01-04=10 01-05=8 01-06=6.666667 01-07=5.714286 01-08=11.25"
        );
        assert_eq!(project.cell("x_std_10d", "A", "2024-01-01"), "0");
        assert_eq!(project.cell("x_std_10d", "A", "2024-01-02"), "7.071068");
    });
}

#[test]
fn members_that_launch_or_die_still_add_up_to_the_total() {
    let project = Project::small_cube(
        "('2023-06-15', 'A', 100), ('2023-06-15', 'C', 20), ('2024-06-15', 'A', 110), ('2024-06-15', 'B', 50)",
    );
    project.under_both_engines("", || {
        let yoy = ["A", "B", "C", TOTAL].map(|address| project.cell("x_yoy", address, "2024-06-15"));
        assert_eq!(yoy, ["10", "50", "-20", "40"]);
        assert_eq!(project.cell("x_ytd", "C", "2023-12-31"), "20");
        assert_eq!(project.cell("x_ytd", "C", "2024-01-01"), "no row");
        let days_off_the_total =
            "select date, metric_key from stage2 where metric_key ~ '^x(_dod|_wow|_yoy|_ytd)?$'
            group by 1, 2 having sum(case dim_value when '' then -metric_value else metric_value end) <> 0";
        assert_eq!(project.sql(days_off_the_total), [""; 0]);
    });
}

#[test]
fn years_follow_the_calendar_across_a_leap_day() {
    let project = Project::small_cube("");
    project.facts_from(
        "select day::date, item, case item when 'one' then 1 else to_char(day, 'YYMMDD')::integer end as x
         from generate_series(date '2022-01-01', '2025-03-01', '1 day') as day, unnest(array['one', 'date']) as item",
    );
    project.under_both_engines("", || {
        assert_eq!(["2023-03-01", "2024-03-01"].map(|date| project.cell("x_ytd", "one", date)), ["60", "61"]);
        assert_eq!(project.cell("x_yoy", "one", "2023-03-01"), "0");
        let yoy = ["2022-12-31", "2024-02-29", "2024-03-01", "2025-02-28", "2025-03-01"];
        let yoy = yoy.map(|date| project.cell("x_yoy", "date", date));
        assert_eq!(yoy, ["no row", "10001", "10000", "10000", "10000"]);
        assert_eq!(project.cell("x_avg_10d", "date", "2024-01-20"), "240115.5");
    });
}

#[test]
fn ranks_and_shares_are_among_the_series_with_facts() {
    let project = Project::small_cube(
        "('2024-01-01', 'A', 5), ('2024-01-01', 'B', 5), ('2024-01-01', 'C', -2), ('2024-01-01', 'D', null),
         ('2024-01-09', 'B', 3), ('2024-01-09', 'C', -3)",
    );
    project.under_both_engines("", || {
        let ranks = ["A", "B", "C", "D"].map(|item| project.days("x_rank", item));
        assert_eq!(ranks, ["01-01=1", "01-01=1 01-09=1", "01-01=4 01-09=2", "01-01=3"]);
        let shares = ["B", "C", "D", TOTAL].map(|item| project.days("x_pct_of_total", item));
        assert_eq!(shares, ["01-01=62.5", "01-01=-25", "01-01=0", "01-01=100"]);
        assert_eq!(project.days("x", "D"), "01-01=0");
        assert_eq!(project.cell("x_ytd", "A", "2024-01-09"), "5");
    });
}

#[test]
fn ratio_is_worked_out_from_its_parts() {
    let project = Project::small_cube("");
    project.facts(
        "item, x, y",
        "('2024-01-01', 'East', 1, 2), ('2024-01-01', 'West', 9, 98), ('2024-01-02', 'East', 9, 98), ('2024-01-02', 'West', 4, 0)",
    );
    project.metric("y", "sources: [{table: facts, column: y}]").metric("ratio", "formula: x / y");
    project.first_stage("", "'ratio'").stage("stage2", "stage1", "{{ suffix('ytd', 'ratio') }}");
    project.under_both_engines("", || {
        assert_eq!(project.cell("ratio", TOTAL, "2024-01-01"), "0.1");
        assert_eq!(project.days("ratio", "West"), "01-01=0.091837");
        assert_eq!(project.days("ratio_ytd", "East"), "01-01=0.5 01-02=0.1");
        assert_eq!(project.sql("select distinct metric_key from stage2 order by 1"), ["ratio", "ratio_ytd"]);
    });
}

#[test]
fn start_and_through_set_the_range() {
    let project = Project::small_cube(WITH_GAPS);
    project.first_stage("start='2023-12-31', through='2024-01-04'", "'x'");
    project.under_both_engines("", || {
        assert_eq!(project.days("x_dod", "A"), "01-01=10 01-02=-10 01-03=30 01-04=-30");
        assert_eq!(project.range(), "2024-01-01|2024-01-04");
    });
    project.first_stage("start='2024-01-03', through='2024-01-04'", "'x'");
    project.under_both_engines("--through 2024-01-09", || {
        assert_eq!(project.days("x_dod", "A"), "01-04=-30 01-08=50 01-09=-50");
        assert_eq!(project.cell("x_ytd", "A", "2024-01-09"), "80");
    });
    project.cube("run --through 2024-01-02").exits(2).says("before the start");
}

#[test]
fn future_facts_are_left_out_and_counted() {
    let project = Project::small_cube(
        "(current_date - 2, 'A', 1), (current_date, 'A', 2), (current_date + 5, 'A', 4), (current_date + 5, 'B', 8)",
    );
    project.under_both_engines("", || {
        assert_eq!(project.sums(), ["A=3", "dim_item=3"]);
        assert!(project.result("stage1")["warnings"][0].as_str().unwrap().starts_with("left out 2 facts"));
        assert_eq!(project.sql("select distinct manifest ->> 'partial' from public__cube.builds"), ["true"]);
    });
    let through = project.value("select max(day) from facts");
    project.under_both_engines(&format!("--through {through}"), || {
        assert_eq!(project.sums(), ["A=7", "B=8", "dim_item=15"]);
    });
}

#[test]
fn facts_that_would_give_wrong_numbers_fail_the_stage() {
    let project = Project::small_cube("('2024-01-01', 'A', 1), (null, 'A', 1), (null, 'B', 1)").started();
    refused(&project, &["`day` is NULL in 2 rows"]);
    project.facts("item, x", "('2024-01-01', 'A', 1), ('infinity', 'A', 1), ('-infinity', 'A', 1)");
    refused(&project, &["`day` is infinite", "2 rows"]);
    project.first_stage("start='2024-01-01', through='2024-01-02'", "'x'");
    refused(&project, &["`day` is infinite", "2 rows"]);

    project.first_stage("", "'x'");
    project.facts("item, x", "('2024-01-01', 'A', 'NaN'::float8), ('2024-01-01', 'A', '-Infinity'), ('2024-01-02', 'A', 1), ('9000-01-01', 'A', 'NaN')");
    refused(&project, &["`x` is NaN or infinite in 2 rows"]);
    project.facts_from("select '01/02/2024' as day, 'A' as item, 1 as x");
    refused(&project, &["`day` is text, not a date"]);
    project.facts_from("select current_date as day, 'A' as item, 1 as x where false");
    refused(&project, &["has no facts to cube"]);
}

#[test]
fn gap_of_over_three_years_needs_a_start() {
    let project = Project::small_cube("('2020-12-30', 'A', 1), ('2024-01-02', 'A', 2)").started();
    refused(&project, &["between 2020-12-30 and 2024-01-02", "start="]);
    project.facts("item, x", "('1900-01-01', 'A', 1), ('2024-01-02', 'A', 2)");
    refused(&project, &["between 1900-01-01 and 2024-01-02"]);

    project.first_stage("start='2024-01-01'", "'x'");
    project.under_both_engines("", || assert_eq!(project.days("x_ytd", "A"), "01-02=2"));
    project.first_stage("", "'x'").facts("item, x", "('2020-01-01', 'A', 1), ('2023-01-01', 'A', 2)");
    project.ok("run");
}

#[test]
fn floats_become_decimals_fact_by_fact() {
    let project = Project::small_cube(
        "('2024-01-01', 'A', 0.1::float8), ('2024-01-01', 'A', 0.2), ('2024-01-01', 'B', 1e20), ('2024-01-01', 'B', 1e-20)",
    );
    project.under_both_engines("", || {
        assert_eq!(project.days("x", "A"), "01-01=0.3");
        assert_eq!(project.days("x", "B"), "01-01=100000000000000000000.00000000000000000001");
    });
}

#[test]
fn huge_values_neither_wrap_nor_saturate() {
    let project = Project::small_cube("");
    let (int8, i128, beyond) =
        (i64::MAX.to_string(), i128::MAX.to_string(), format!("{}.25", "7".repeat(60)));
    for huge in [int8, i128, beyond] {
        project.facts(
            "item, x",
            &format!("('2024-01-01', 'A', {huge}), ('2024-01-01', 'B', {huge} - 1), ('2024-01-02', 'A', -{huge}), ('2024-01-02', 'B', 1)"),
        );
        project.gates("stage1", "totals").under_both_engines("", || {
            let times =
                |factor: &str| project.value(&format!("select trim_scale({huge}::numeric * {factor})"));
            assert_eq!(project.cell("x", TOTAL, "2024-01-01"), times("2 - 1"));
            assert_eq!(project.cell("x_dod", "A", "2024-01-02"), times("-2"));
            assert_eq!(project.cell("x_ytd", "B", "2024-01-02"), huge);
            assert_eq!(project.days("x_rank", "B"), "01-01=2 01-02=1");
            assert_eq!(project.cell("x_pct_of_total", "A", "2024-01-01"), "50");
            let deviation = project.cell("x_std_10d", "A", "2024-01-02");
            assert_eq!(project.value(&format!("select abs({deviation} / {huge} - sqrt(2.0)) < 1e-12")), "t");
        });
    }
}

#[test]
fn awkward_members_get_addresses_of_their_own() {
    let members = [
        ("null", "(null)", "(null)"),
        ("''", "(empty)", "(empty)"),
        ("'(null)'", "%28null)", "(null)"),
        ("'(empty)'", "%28empty)", "(empty)"),
        ("'*'", "%2A", "*"),
        ("'dim_item'", "%64im_item", "dim_item"),
        ("'dimXitem'", "dimXitem", "dimXitem"),
        ("'a::b'", "a%3A%3Ab", "a::b"),
        ("'a%3A%3Ab'", "a%253A%253Ab", "a%3A%3Ab"),
        ("'50% off'", "50% off", "50% off"),
        ("'O''Neil \\ \"é\"\n'", "O'Neil \\ \"é\"\n", "O'Neil \\ \"é\"\n"),
    ];
    let values = members.map(|(member, ..)| format!("('2024-01-01', {member}, 1)")).join(", ");
    let project = Project::small_cube(&values);
    let mut expected = members.map(|(_, address, label)| format!("dim_item|{address}|{label}|0")).to_vec();
    expected.push("dim_item|dim_item||1".to_owned());
    expected.sort();
    project.under_both_engines("", || {
        let columns = "dim_key, dim_key_grouping, dim_value, cube_level";
        let mut found = project.sql(&format!("select {columns} from stage2 where metric_key = 'x'"));
        found.sort();
        assert_eq!(found, expected);
        assert_eq!(project.sql("select distinct cube_level from stage2 where metric_key <> 'x'"), ["NULL"]);
    });
}

#[test]
fn days_and_members_do_not_depend_on_the_servers_settings() {
    let project = Project::small_cube("").started();
    project
        .sql("alter role cube set timezone = 'Pacific/Kiritimati'; alter role cube set datestyle = 'German'");
    let facts = |kind: &str| {
        project.facts_from(&format!(
            "select {kind} '2024-01-02 03:00+00' as day, date '2020-12-31' as item, 1 as x"
        ))
    };
    let is_on = |day: &str| {
        project.under_both_engines("", || assert_eq!(project.days("x", "2020-12-31"), format!("{day}=1")));
        let script = project.ok("compile --select stage1").stdout;
        Outcome::of(&mut psql(project.url(), &script))
            .exits(0)
            .says(&format!("2024-{day}|dim_item|2020-12-31|"));
    };
    facts("timestamptz");
    is_on("01-02");
    project.write("cube.yml", "timezone: America/New_York\n");
    is_on("01-01");
    facts("timestamp");
    is_on("01-02");
}
