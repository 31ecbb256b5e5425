//! The JSON API.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use super::{Caller, shop};
use crate::harness::{Project, eventually};
use crate::serve::Listening;

#[test]
fn http_gives_the_json_of_the_command_line() {
    let project = shop();
    let site = Listening::site(&project);
    let caller = Caller::of(&site);
    let untimed = |body: &str| body.split_once("\"planning_ms\"").unwrap().0.to_owned();
    let range = "-m amount,cost -d product --from 2024-02-01 --to 2024-02-29 --format json";
    let request = json!({
        "metrics": ["amount", "cost"], "dimensions": ["product"],
        "date_range_start": "2024-02-01", "date_range_end": "2024-02-29",
    });
    for command in ["query", "compare"] {
        let reply = caller.post(&format!("/api/{command}"), &request).is(200, ":7777777777777777.77,");
        assert_eq!(reply.headers["content-type"], "application/json");
        assert_eq!(untimed(&reply.body), untimed(&project.ok(&format!("{command} {range}")).stdout));
    }
    caller
        .post("/api/compare", &request)
        .is(200, r#""against_start":"2024-01-01","against_end":"2024-01-31""#);

    let total = |mut request: Value| {
        request["metrics"] = json!(["amount"]);
        caller.query(request).is(200, "").json()["summary"][0]["metrics"]["amount"].clone()
    };
    assert_eq!(total(json!({ "seller_id": "Acme", "marketplace": null })), 2730.5);
    assert_eq!(total(json!({ "filters": { "product": [null, "Lamp, tall", true] } })), 230);
    assert_eq!(total(json!({ "filters": { "product": null }, "cube": "daily" })), 30);
    assert_eq!(
        total(json!({ "filters": { "cost": 400, "amount": 1000.5 }, "granularity": "weekly" })),
        1000.5
    );

    let metrics = caller.get("/api/metrics").json();
    assert_eq!(metrics["metrics"][0]["cubes"], json!(["daily"]));
    assert!(metrics["suffixes"]["_ytd"].is_string(), "{metrics}");
    let dimensions = caller.get("/api/dimensions").json();
    assert_eq!([0, 1].map(|index| &dimensions["dimensions"][index]["key"]), ["product", "seller_id"]);
}

#[test]
fn a_wrong_request_gets_a_json_error_with_a_remedy() {
    let project = shop();
    let site = Listening::site(&project);
    let caller = Caller::of(&site);
    for (fields, remedy) in [
        (r#""dimension": []"#, "did you mean `dimensions`?"),
        (r#""scope": {}"#, "unknown field `scope`"),
        (r#""date_range_start": "2024-02-30""#, "`date_range_start`: `2024-02-30` is not a date"),
        (r#""date_range_end": "2024-02-01T10:00""#, "write one like 2024-06-30"),
        (r#""granularity": "hourly""#, "`monthly`"),
        (r#""filters": {"product": []}"#, "`filters.product`: the list is empty"),
        (r#""filters": {"product": {"like": "D%"}}"#, "no operators"),
        (r#""filters": {"product": 123456789012345678901234}"#, "write it as a string"),
        (r#""filters": {"product": "a\u0000b"}"#, "NUL"),
        (r#""seller_id": "Acme", "filters": {"seller_id": "Rival"}"#, "keep one"),
        (r#""source": "facts", "cube": "daily""#, "leave one out"),
        (r#""limit": 0"#, "`limit`"),
        (r#""dimensions": ["prodcut"]"#, "`product`"),
        ("", "not a JSON object"),
    ] {
        let reply =
            caller.post("/api/query", format!(r#"{{"metrics": ["amount"], {fields}}}"#)).is(400, remedy);
        assert!(reply.json()["error"].is_string());
    }
    caller.query(json!({})).is(400, "missing field `metrics`");
    caller.post("/api/compare", json!({ "metrics": ["amount"] })).is(400, "needs both");
    caller.post("/api/compare", json!({ "against_stat": "" })).is(400, "did you mean `against_start`?");
    caller.get("/api/query").is(405, r#"{"error":"#);
    caller.get("/api/nothing").is(404, r#"{"error":"#);
    caller.post("/api/query", " ".repeat((1 << 20) + 1)).is(413, r#"{"error":"#);
}

#[test]
fn text_that_looks_like_sql_stays_text() {
    let project = shop();
    let texts = ["x'); drop table facts; --", "x\" or true --", "\\' or ''='", "{{ 6 * 7 }} $1 {a,b}"];
    for text in texts {
        project.client().execute("insert into facts values ('2024-02-01', $1, $1, 5, 5)", &[&text]).unwrap();
    }
    let site = Listening::site(&project);
    let caller = Caller::of(&site);
    for text in texts {
        let ask = |field: &str, value: Value| caller.query(json!({ "metrics": ["amount"], field: value }));
        for (field, value) in [("seller_id", json!(text)), ("filters", json!({ "product": [text] }))] {
            assert_eq!(ask(field, value).is(200, "").json()["summary"][0]["metrics"]["amount"], 5);
        }
        for field in [
            "granularity",
            "date_range_start",
            "date_range_end",
            "marketplace",
            "source",
            "cube",
            "order_by",
            "limit",
        ] {
            ask(field, json!(text)).is(400, "");
        }
        ask("metrics", json!([text])).is(400, "");
        ask("metrics", json!([format!("amount_{text}")])).is(400, "");
        ask("dimensions", json!([text])).is(400, "");
        ask("filters", json!({ text: "Desk" })).is(400, "");
        let from_cube =
            json!({ "metrics": ["amount"], "source": "cube", "dimensions": ["product"], "seller_id": text });
        caller.query(from_cube).is(200, r#""results":[]"#);
    }
    assert_eq!(project.value("select count(*) from facts"), "9");
}

#[test]
fn the_server_follows_the_projects_files() {
    let project = shop();
    let site = Listening::site(&project);
    let caller = Caller::of(&site);
    let becomes = |status: u16, text: &str| {
        eventually(|| {
            let reply = caller.query(json!({ "metrics": ["twice"], "seller_id": "Acme" }));
            reply.status == status && reply.body.contains(text)
        })
    };
    becomes(400, "no key `twice`");
    project.write("models/more.yml", "metrics: [{key: twice, formula: 2 * amount}]");
    becomes(200, "5461");
    project.edit("models/more.yml", "amount", "amuont");
    becomes(500, "models/more.yml:1");
    caller.get("/explore").is(500, "did you mean `amount`?");
    project.edit("models/more.yml", "2 * amuont", "4 * amount");
    becomes(200, "10922");
    project.edit("cube.yml", "name: test", "name: test\nschema: other");
    becomes(500, "restart the server");
}

#[test]
fn the_openapi_description_is_whole() {
    let project = Project::new();
    let site = Listening::site(&project);
    let reply = Caller::of(&site).get("/api/openapi.json").is(200, r#""openapi":"3.1.0""#);
    let document = reply.json();
    let reference = regex::Regex::new(r##""\$ref":"#?([^"]*)""##).unwrap();
    let targets: BTreeSet<_> =
        reference.captures_iter(&reply.body).map(|found| found[1].to_owned()).collect();
    assert!(targets.contains("/components/schemas/ResultRow"), "{targets:?}");
    for target in targets {
        assert!(document.pointer(&target).is_some(), "{target}");
    }
    let request = &document["components"]["schemas"]["CompareRequest"];
    assert_eq!(request["additionalProperties"], false);
    assert!(request["properties"]["against_start"].is_object(), "{request}");
    assert!(request["properties"]["granularity"].to_string().contains("\"monthly\""), "{request}");
}

#[test]
fn clients_see_one_build_at_a_time_while_a_rebuild_publishes() {
    let project = shop();
    let reload = |amount: u32| {
        let rows: String = (1..=8).map(|n| format!("2024-0{n}-01,Acme,P{n},{amount},1\n")).collect();
        project.write("seeds/facts.csv", format!("day,seller_id,product,amount,cost\n{rows}")).ok("run");
    };
    reload(1);
    let (site, is_done) = (Listening::site(&project), AtomicBool::new(false));
    let client = |source: &str| {
        let (caller, mut seen) = (Caller::of(&site), BTreeSet::new());
        loop {
            let is_last = is_done.load(Ordering::SeqCst);
            let request = json!({ "metrics": ["amount"], "dimensions": ["product"], "source": source });
            let answer = caller.query(request).is(200, "").json();
            let rows = ["results", "summary"].iter().flat_map(|part| answer[part].as_array().unwrap());
            let amounts: Vec<_> =
                rows.filter_map(|row| row["metrics"]["amount"].as_u64()).filter(|&n| n > 0).collect();
            assert_eq!(amounts, [amounts[0]; 16], "{answer}");
            seen.insert(amounts[0]);
            if is_last {
                return seen;
            }
        }
    };
    let seen: BTreeSet<_> = thread::scope(|scope| {
        let clients =
            ["cube", "cube", "facts"].repeat(4).into_iter().map(|source| scope.spawn(move || client(source)));
        let clients: Vec<_> = clients.collect();
        // The clients must stop even if a run fails.
        let runs = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (2..=4).for_each(reload)));
        is_done.store(true, Ordering::SeqCst);
        runs.unwrap();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert!(seen.len() > 1 && seen.contains(&4), "{seen:?}");
}
