//! Tokens, and who else is kept out.

use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{Caller, Reply, add_token, shop};
use crate::harness::{Project, eventually};
use crate::serve::Listening;

const PAGES: [&str; 5] = ["/", "/reports/1", "/runs", "/runs/1", "/explore"];

fn each_api_route(caller: &Caller) -> Vec<Reply> {
    let question = json!({
        "metrics": ["amount", "cost"], "dimensions": ["seller_id", "product"],
        "date_range_start": "2024-02-01", "date_range_end": "2024-02-29",
    });
    let asked = ["/api/query", "/api/compare"].map(|path| caller.post(path, &question));
    asked.into_iter().chain(["/api/metrics", "/api/dimensions"].map(|path| caller.get(path))).collect()
}

#[track_caller]
fn hides_the_rival(reply: &Reply) {
    assert!(["Rival", "Sofa", "77777777"].iter().all(|secret| !reply.body.contains(secret)), "{reply:?}");
}

#[test]
fn once_there_is_a_token_every_route_needs_one() {
    let project = shop();
    let report = "report_title: All\nquery: {table: daily}\nmetric_template: [{metric_key: amount, dim_key_grouping: '*::dim_product'}]";
    project.write("reports/all.yml", report).ok("run");
    let site = Listening::site(&project);
    Caller::of(&site).get("/reports/1").is(200, "Rival");

    let secret = add_token(&project, "finance");
    assert!(!project.read("tokens.yml").contains(&secret));
    let each_route = |caller: Caller| {
        let pages = PAGES.iter().chain(&["/api/openapi.json"]).map(|path| caller.get(path));
        pages.chain(each_api_route(&caller)).collect::<Vec<_>>()
    };
    let hash = project.read("tokens.yml").split_once("blake3: ").unwrap().1[..64].to_owned();
    for caller in [Caller::of(&site), Caller::bearing(&site, &secret[1..]), Caller::bearing(&site, &hash)] {
        for reply in each_route(caller) {
            assert!(
                reply.is(401, "token").headers["www-authenticate"].to_str().unwrap().starts_with("Basic")
            );
        }
    }
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("anyone:{secret}")));
    for caller in [Caller::bearing(&site, &secret), Caller::of(&site).with("Authorization", basic)] {
        for reply in each_route(caller) {
            assert_eq!(reply.is(200, "").headers["cache-control"], "no-store");
        }
    }
}

#[test]
fn a_limited_token_sees_nothing_else() {
    let project = shop();
    let site = Listening::site(&project);
    let acme = Caller::bearing(&site, &add_token(&project, "acme --only seller_id=Acme"));
    for path in PAGES.iter().chain(&["/api/query/../../runs", "/api/metrics/", "/nothing"]) {
        hides_the_rival(&acme.get(path).is(403, "a limited token"));
    }
    each_api_route(&acme).into_iter().for_each(|reply| hides_the_rival(&reply.is(200, "")));
    for source in ["facts", "cube"] {
        let total = acme.query(json!({ "metrics": ["amount"], "source": source })).is(200, "");
        assert_eq!(total.json()["summary"][0]["metrics"]["amount"], 2730.5);
        let theirs = json!({ "metrics": ["amount"], "dimensions": ["product"], "seller_id": "Rival", "source": source });
        let reply = acme.query(theirs);
        assert!(reply.status == 403 || reply.json()["results"] == json!([]), "{reply:?}");
    }

    let added = project.ok("token add slip --only seler_id=Acme").says("did you mean `seller_id`?");
    let slip = Caller::bearing(&site, added.stdout.trim());
    for source in ["facts", "cube"] {
        hides_the_rival(&slip.query(json!({ "metrics": ["amount"], "source": source })).is(403, ""));
    }

    project.write("models/more.yml", "metrics: [{key: more, formula: Rival}]");
    eventually(|| acme.get("/api/metrics").status == 500);
    each_api_route(&acme).into_iter().for_each(|reply| hides_the_rival(&reply.is(500, "does not load")));
    Caller::bearing(&site, &add_token(&project, "finance")).get("/api/metrics").is(500, "Rival");
}

#[test]
fn revoking_and_losing_tokens_shuts_the_door_at_once() {
    let project = Project::new();
    let [first, second] =
        ["first", "second --only shop=007,(null) --only shop=null"].map(|name| add_token(&project, name));
    project.cube("token add first").exits(2).says("already");
    project.cube("token add third --only shop=").exits(2);
    project.ok("token list").says("everything").says("shop is 007 or (null) or null");
    let site = Listening::site(&project);
    let status = |secret: &str| Caller::bearing(&site, secret).get("/api/metrics").status;
    assert_eq!([status(&first), status(&second)], [200, 200]);
    project.cube("token remove frist").exits(2).says("did you mean `first`?");
    project.ok("token remove first");
    assert_eq!([status(&first), status(&second)], [401, 200]);

    let whole = project.read("tokens.yml");
    let (start, _) = whole.split_once("only:").unwrap();
    for end in
        ["", "only:", "only: {}", "only: {shop: []}", "olny: {shop: [a]}", "everything: false", "only: ["]
    {
        project.write("tokens.yml", format!("{start}{end}\n"));
        assert_eq!([status(&first), status(&second)], [500, 500], "{end}");
        project.cube("serve --port 0").exits(2).says("tokens.yml");
    }
    project.write("tokens.yml", &whole);
    assert_eq!(status(&second), 200);

    project.ok("token remove second").says("every request is refused");
    assert_eq!(status(&second), 401);
    let restarted = Listening::site(&project);
    project.remove("tokens.yml");
    for site in [&site, &restarted] {
        Caller::of(site).get("/").is(401, "token");
    }
}

#[test]
fn on_loopback_other_sites_are_refused() {
    let project = Project::new();
    let site = Listening::site(&project);
    for (header, value) in [
        ("Host", "reports.example"),
        ("Host", "localhost.example"),
        ("Origin", "https://reports.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ] {
        let caller = Caller::of(&site).with(header, value);
        for reply in each_api_route(&caller).into_iter().chain([caller.get("/")]) {
            reply.is(403, "this server");
        }
    }
    Caller::of(&site).with("Origin", &site.url).get("/api/metrics").is(200, "suffixes");
}

#[test]
fn off_loopback_it_does_not_start_without_tokens() {
    let project = Project::new();
    // Binding this port would fail in another way, so the refusal has come first.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let serve = format!("serve --host 0.0.0.0 --port {}", taken.local_addr().unwrap().port());
    project.cube(&serve).exits(2).says("cube token add");
    add_token(&project, "finance");
    project.cube(&serve).exits(1).says("cannot listen");
    project.ok("token remove finance");
    project.cube(&serve).exits(2).says("cube token add");
}
