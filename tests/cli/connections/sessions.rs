//! How sessions begin and end.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;

use super::host::Host;
use crate::harness::{Outcome, Project, eventually};

fn run_against(listener: &TcpListener, options: &str) -> Outcome {
    let url = format!("postgresql://me@{}/db?{options}", listener.local_addr().unwrap());
    let project = Project::new();
    project.write("models/one.sql", "select 1 as one");
    Outcome::of(project.command("run --database-url").arg(url).env("HOME", &project.dir))
}

#[test]
fn silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    run_against(&listener, "connect_timeout=1").exits(1).says("did not answer within 1 s");
    run_against(&listener, "").exits(1).says("did not answer within 10 s");
}

#[test]
fn old_server_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.try_clone().unwrap();
    thread::spawn(move || {
        let mut stream = server.accept().unwrap().0;
        stream.read_exact(&mut [0; 8]).unwrap();
        // Logged in, the version, ready for a query.
        stream.write_all(b"R\0\0\0\x08\0\0\0\0S\0\0\0\x18server_version\x0013.4\0Z\0\0\0\x05I").unwrap();
        _ = stream.read_to_end(&mut Vec::new());
    });
    run_against(&listener, "sslmode=disable").exits(1).says("PostgreSQL 13, and cube needs 14 or later");
}

#[test]
fn lock_outlives_the_idle_timeout_and_queries_end_with_the_process() {
    let host = Host::start();
    host.admin.sql("alter role analyst set idle_session_timeout = '1s'");
    host.user
        .write("models/slow.sql", "{{ config(materialized='table') }} select pg_sleep(600)::text as nap");
    let url = host.login("");
    let mut run = host.command("run --select slow", &url).stderr(Stdio::null()).spawn().unwrap();
    let sessions = "select distinct application_name from pg_stat_activity where usename = 'analyst'";
    let napping = format!("{sessions} and wait_event = 'PgSleep' and query_start < now() - interval '2 s'");
    eventually(|| !host.admin.sql(&napping).is_empty());
    let (names, second) = (host.admin.sql(sessions), host.cube("run --select facts", &url));
    run.kill().and_then(|()| run.wait()).unwrap();

    second.exits(3);
    assert!(names.len() == 1 && names[0].starts_with(&format!("cube {} ", run.id())), "{names:?}");
    eventually(|| host.admin.sql(sessions).is_empty());
    host.query(&url, &[("PGAPPNAME", "nightly")], "show application_name").exits(0).says("nightly ");
}
