//! Builds that are cut short at seeded moments, while readers look on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use postgres::{Client, NoTls};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::harness::{Project, eventually, rows};

const MOMENTS: u32 = 50;

/// Each number is the same in every row of one build, so a mix of two has more than one.
const CHECKS: [(&str, &str); 3] = [
    ("select count(*), count(distinct x) from facts", "2000|1"),
    ("select count(*), count(distinct x) from latest", "10|1"),
    (
        "select count(*), count(distinct metric_value) from stage2 where metric_key in ('x', 'x_avg_10d') and dim_value <> ''",
        "4000|1",
    ),
];

fn project() -> Project {
    let project = Project::small_cube("").started();
    project.write("cube.yml", "retries: 0\nvars: {x: 1}");
    project.facts_from("select date '2024-01-01' + day as day, item, {{ var('x') }} as x from generate_series(1, 200) as day, generate_series(1, 10) as item");
    project.model(
        "latest",
        "materialized='incremental', unique_key='item'",
        "select distinct item, x from {{ ref('facts') }}",
    );
    project
}

/// Returns how many times it read everything. `begin` may take a snapshot, and let it age.
fn poll(url: &str, begin: &str, server_may_die: bool, done: &AtomicBool) -> u32 {
    let mut reads = 0;
    while !done.load(Ordering::Relaxed) {
        let read = || {
            let mut client = Client::connect(url, NoTls)?;
            for (query, whole) in CHECKS {
                client.batch_execute(begin)?;
                let row = client.query_one(query, &[])?;
                assert_eq!(
                    format!("{}|{}", row.get::<_, i64>(0), row.get::<_, i64>(1)),
                    whole,
                    "{begin}; {query}"
                );
                client.batch_execute("commit")?;
            }
            Ok::<_, postgres::Error>(())
        };
        match read() {
            Ok(()) => reads += 1,
            Err(error) => assert!(
                server_may_die && error.code().is_none_or(|code| code.code().starts_with("57")),
                "{error:?}"
            ),
        }
        thread::sleep(Duration::from_millis(20));
    }
    reads
}

struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn cut_short(kill_server: bool) {
    let project = project();
    let url = project.url().to_owned();
    let run = |x: u32| format!("run --wait --database-url {url} --vars {{\"x\":{x}}}");
    let stored =
        || project.value("select count(*) from pg_class where relnamespace = 'public__cube'::regnamespace");
    project.ok(&run(1));
    let started = Instant::now();
    project.ok(&run(2));
    let (length, tidy, done) = (started.elapsed(), stored(), AtomicBool::new(false));

    thread::scope(|scope| {
        let _done = Done(&done);
        let begins = ["begin", "begin isolation level repeatable read; select pg_sleep(0.2)"];
        let readers = begins.map(|begin| scope.spawn(|| poll(&url, begin, kill_server, &done)));
        let mut moments = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
        for x in 3..3 + MOMENTS {
            let build = project.spawn(&run(x));
            thread::sleep(length.mul_f64(moments.random_range(0.0..1.3)));
            if kill_server {
                crash(&project);
            } else {
                build.signal(Signal::SIGKILL);
            }
            build.outcome();
            eventually(|| project.cube("db start").code == Some(0));
            CHECKS.iter().for_each(|(query, whole)| assert_eq!(project.value(query), *whole));
        }
        done.store(true, Ordering::Relaxed);
        assert!(readers.map(|reader| reader.join().unwrap()).iter().all(|&reads| reads > 0));
    });
    project.ok(&run(98));
    project.ok(&run(99));
    assert_eq!((stored(), project.cell("x", "1", "2024-01-02")), (tidy, "99".to_owned()));
}

/// Kills every process of the server, as a loss of power would.
fn crash(project: &Project) {
    let postmaster = project.read(".cube/postgres/postmaster.pid").lines().next().unwrap().to_owned();
    let others = rows(&mut project.client(), "select pid from pg_stat_activity");
    for pid in [postmaster].iter().chain(&others) {
        _ = kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL);
    }
    eventually(|| project.cube("db url").code != Some(0));
}

#[test]
fn killing_the_process_leaves_everything_whole() {
    cut_short(false);
}

#[test]
fn killing_the_server_leaves_everything_whole() {
    cut_short(true);
}

#[test]
fn a_run_outlives_a_restart_of_the_server() {
    let project = Project::new().started();
    project.model("slow", "materialized='table'", "select 1 as n from pg_sleep(case when exists (select from pg_tables where tablename = 'go') then 0 else 600 end)");
    let run = project.write("cube.yml", "retries: 5").spawn(&format!("run --database-url {}", project.url()));
    eventually(|| project.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1");
    project.sql("create table go ()");
    crash(&project);
    eventually(|| project.cube("db start").code == Some(0));
    run.outcome().exits(0).says("trying again");
    assert_eq!(project.value("select n from slow"), "1");
}

#[test]
fn a_full_disk_fails_the_stage_and_its_tables_are_removed() {
    let project = project();
    project.ok("run");
    let tables = project.build_tables();
    project.sql(
        "create function fill() returns event_trigger language plpgsql as $$ begin raise disk_full; end $$;
         create event trigger full_disk on ddl_command_start when tag in ('CREATE VIEW') execute function fill()",
    );
    project.cube("run --vars {\"x\":2}").exits(1).says("SQLSTATE 53100");
    assert_eq!((project.build_tables(), project.cell("x", "1", "2024-01-02")), (tables, "1".to_owned()));
    project.sql("drop event trigger full_disk");
    project.ok("retry");
    assert_eq!(project.cell("x", "1", "2024-01-02"), "2");
}
