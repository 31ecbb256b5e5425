//! The site, clicked through in headless Chromium.

use std::process::Command;

use serde_json::{Value, json};

use super::{FACTS, Listening, agent};
use crate::harness::{Project, eventually};

struct Browser {
    session: String,
    _driver: Listening,
}

impl Browser {
    fn open() -> Self {
        let port = |line: &str| {
            Some(format!(
                "http://127.0.0.1:{}",
                line.split_once("successfully on port ")?.1.trim_end_matches('.')
            ))
        };
        let driver = Listening::start(Command::new("chromedriver").arg("--port=0"), port);
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
        ];
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut browser = Self { session: format!("{}/session", driver.url), _driver: driver };
        let created = browser.send(
            "",
            json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } }),
        );
        browser.session += &format!("/{}", created["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn send(&self, path: &str, body: Value) -> Value {
        let mut response = agent().post(format!("{}{path}", self.session)).send_json(body).unwrap();
        let answer: Value = response.body_mut().read_json().unwrap();
        assert!(response.status().is_success(), "{answer}");
        answer["value"].clone()
    }

    #[track_caller]
    fn click(&self, using: &str, value: &str) {
        let found = self.send("/element", json!({ "using": using, "value": value }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.send(&format!("/element/{id}/click"), json!({}));
    }

    #[track_caller]
    fn follow(&self, text: &str) {
        self.click("partial link text", text);
    }

    fn script(&self, script: &str) -> Value {
        self.send("/execute/sync", json!({ "script": script, "args": [] }))
    }

    fn texts(&self, selector: &str) -> Value {
        self.script(&format!(
            "return [...document.querySelectorAll({selector:?})].map(found => found.textContent)"
        ))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
    }
}

#[test]
fn a_reader_clicks_through_the_catalog_the_explorer_and_the_runs() {
    let project = Project::init(FACTS, "product,region", "amount");
    project.write(
        "reports/overview.yml",
        project.read("reports/overview.yml") + "output_parent_laui: Finance\n",
    );
    project.ok("run");
    let (site, browser) = (Listening::site(&project), Browser::open());
    browser.send("/url", json!({ "url": site.url }));
    assert_eq!(browser.texts("h2"), json!(["Finance"]));
    browser.follow("project overview");
    assert_eq!(browser.texts("h1"), json!(["project overview"]));
    browser.send("/back", json!({}));

    browser.follow("Explore");
    assert_eq!(browser.texts(".list bdi, .list td.latest"), json!(["Desk", "60", "<b>a::b&c</b>", "5"]));
    assert_eq!(browser.texts(".plot path").as_array().unwrap().len(), 2);
    browser.follow("a::b");
    assert_eq!(browser.texts(".list th[scope=row], .list td.latest"), json!(["East", "5"]));
    browser.follow("product:");
    browser.follow("Desk");
    assert_eq!(browser.texts(".list th[scope=row], .list td.latest"), json!(["(null)", "40", "East", "20"]));
    browser.follow("East");
    browser.click("css selector", "option[value=amount_ytd]");
    browser.click("css selector", "button");
    eventually(|| browser.texts("tbody td.latest") == json!(["30"]));

    browser.follow("Runs");
    assert_eq!(
        browser.texts(".dag title"),
        json!(["facts", "stage1", "stage2", "metrics_daily", "overview"])
    );
    assert!(browser.texts(".nodes p").to_string().contains("passed totals"));
    browser.send("/window/rect", json!({ "width": 400, "height": 800 }));
    for page in ["Reports", "Explore", "Runs"] {
        browser.follow(page);
        assert_eq!(
            browser.script("return document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{page}"
        );
    }
}
