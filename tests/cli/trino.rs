//! What can be told of sources in Trino with no cluster: the protocol against a stand-in, and the project's mistakes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use crate::harness::{Outcome, Project};

fn on_trino() -> Project {
    let project = Project::small_cube("('2024-01-01', 'A', 1)");
    project.remove("models/facts.sql").edit("models/stage1.sql", "ref('facts')", "source('shop', 'facts')");
    project
        .write("models/sources.yml", "sources: [{name: shop, trino_catalog: lake, tables: [{name: facts}]}]");
    project
}

/// A gateway that turns each request away at first, and sends the facts in pages, some of them empty.
/// Gives its URL, and each request's first line.
fn stand_in(last_page: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, log) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let (base, requests) = (url.clone(), log.clone());
    std::thread::spawn(move || {
        let mut refusals =
            ["502 Bad Gateway", "200 OK", "429 Slow down\r\nRetry-After: 1", "504 Late"].into_iter();
        for mut stream in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut sql = String::new();
            reader.take(length.unwrap_or(0)).read_to_string(&mut sql).unwrap();
            let is_repeated = requests.lock().unwrap().last() == Some(&head[0]);
            requests.lock().unwrap().push(head[0].clone());
            let columns = [("day", "date"), ("item", "varchar"), ("x", "decimal(38, 2)")]
                .map(|(name, kind)| json!({ "name": name, "type": kind }));
            let (path, next) = (head[0].split(' ').nth(1).unwrap(), |page: u8| format!("{base}/{page}"));
            let (status, body) = match (path, if is_repeated { None } else { refusals.next() }) {
                (_, Some(status)) => (status, String::new()),
                _ if sql.ends_with("limit 0") => ("200 OK", json!({ "columns": columns }).to_string()),
                ("/v1/statement", _) => ("200 OK", json!({ "nextUri": next(1) }).to_string()),
                ("/1", _) => ("200 OK", json!({ "nextUri": next(2), "data": [["2024-01-01", 0, "A", "123456789012345678901234.56", 1]] }).to_string()),
                ("/2", _) => ("200 OK", json!({ "nextUri": next(3), "data": [] }).to_string()),
                _ => ("200 OK", last_page.to_owned()),
            };
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (url, log)
}

#[test]
fn pages_are_followed_through_empty_ones_and_a_gateways_refusals() {
    let (project, started) = (on_trino().started(), Instant::now());
    let (url, log) = stand_in(r#"{"data": [["2024-01-02", 0, null, "-0.06", 3]]}"#);
    Outcome::of(project.command("run").env("CUBE_TRINO_URL", url)).exits(0);
    assert_eq!(
        project.sums(),
        ["(null)=-0.06", "A=123456789012345678901234.56", "dim_item=123456789012345678901234.5"]
    );
    assert_eq!(log.lock().unwrap().iter().filter(|line| line.starts_with("GET")).count(), 6);
    assert!(started.elapsed().as_secs() >= 1, "Retry-After was not heeded");

    let (url, _) = stand_in(
        r#"{"error": {"message": "Access Denied", "errorName": "PERMISSION_DENIED", "errorType": "USER_ERROR"}}"#,
    );
    Outcome::of(project.command("run").env("CUBE_TRINO_URL", url)).exits(1).says("Trino: Access Denied");
    assert_eq!(project.sums().len(), 3);

    let (url, log) = stand_in("<html>Please sign in</html>");
    Outcome::of(project.command("run").env("CUBE_TRINO_URL", url))
        .exits(1)
        .says("a page that is not Trino's");
    assert_eq!(log.lock().unwrap().last().unwrap(), "DELETE /3 HTTP/1.1");
}

#[test]
fn a_run_that_needs_trino_stops_before_it_writes_unless_it_can_log_in_safely() {
    let project = on_trino();
    project.cube("run").exits(2).says("no Trino is given").says("trino:lake.shop.facts");
    let outcome = Outcome::of(project.command("run").env("CUBE_TRINO_URL", "http://me:hunter2@127.0.0.1:1"))
        .exits(2)
        .says("unencrypted");
    assert!(!outcome.stderr.contains("hunter2") && !project.dir.join(".cube").exists());
}

#[test]
fn only_a_cube_can_read_a_source_in_trino() {
    let project = on_trino();
    project.model("copy", "materialized='table'", "select * from {{ source('shop', 'facts') }}");
    project
        .cube("ls")
        .exits(2)
        .says("`shop.facts` is in Trino, and can only be the facts of a cube")
        .says("models/copy.sql");
    project.remove("models/copy.sql").edit(
        "models/sources.yml",
        "{name: facts}",
        "{name: facts, gates: [no_nulls]}",
    );
    project.cube("ls").exits(2).says("is in Trino");
    project
        .edit("models/sources.yml", ", gates: [no_nulls]", "")
        .metric("log", "formula: ln(x)")
        .stage("stage2", "stage1", "log");
    project.cube("export stage2 --to trino:lake.marts.long").exits(2).says("`log` uses `ln(…)`");
    let local = Project::small_cube("('2024-01-01', 'A', 1)");
    local.cube("export stage2 --to trino:lake.marts.long").exits(2).says("is in PostgreSQL");
    local.cube("export stage2 --to trino:marts.long").exits(2).says("names no table");
}

#[test]
fn a_query_is_not_sent_to_facts_that_are_in_trino() {
    let (project, (url, _)) = (on_trino().started(), stand_in("{}"));
    project.metric("most", "sources: [{table: facts, column: x}]\n    aggregation_rule: max");
    Outcome::of(project.command("run").env("CUBE_TRINO_URL", url)).exits(0);
    let local = Project::small_cube("('2024-01-01', 'A', 1)").started();
    local.write("models/metrics.yml", project.read("models/metrics.yml")).ok("run");
    for (question, remedy) in [
        ("-m x -d warehouse", "add it to the cube in dim_cube_config.csv"),
        ("-m most", "add it to `metrics`"),
    ] {
        let outcome = project.cube(&format!("query {question}")).exits(2).says(remedy);
        assert!(!outcome.stderr.contains("ask the facts"), "{outcome:?}");
        local.cube(&format!("query {question} --from-cube")).exits(2).says(remedy).says("or ask the facts");
    }
}
