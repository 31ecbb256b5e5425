//! `cube serve`.

#[cfg(feature = "outside-tools")]
mod browser;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::harness::{Project, eventually};

const FACTS: &str = "day,product,region,amount
2024-01-01,Desk,East,10
2024-01-02,Desk,East,20
2024-01-02,Desk,,40
2024-01-02,<b>a::b&c</b>,East,5
";

/// A program that prints where it listens, and is killed when this is dropped.
pub struct Listening {
    child: Child,
    pub url: String,
}

impl Listening {
    fn start(command: &mut Command, url_in: impl Fn(&str) -> Option<String>) -> Self {
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("it is installed");
        let url =
            BufReader::new(child.stdout.as_mut().unwrap()).lines().find_map(|line| url_in(&line.unwrap()));
        Self { child, url: url.expect("it listens") }
    }

    pub fn site(project: &Project) -> Self {
        project.url();
        Self::start(&mut project.command("serve --port 0"), |line| Some(line.to_owned()))
    }

    fn get(&self, path: &str, host: &str) -> (u16, String) {
        let mut response = agent().get(format!("{}{path}", self.url)).header("Host", host).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

#[test]
fn the_site_explains_what_it_cannot_show() {
    let project = Project::init(FACTS, "product,region", "amount");
    let site = Listening::site(&project);
    let shows = |path: &str, status: u16, text: &str| {
        let (found, page) = site.get(path, "localhost");
        assert!(found == status && page.contains(text), "{path}: {found} {page}");
    };
    shows("/", 200, "No report has been rendered yet");
    shows("/runs", 200, "Nothing has run yet");
    shows("/explore", 400, "no such cube is published");

    project.edit("dim_cube_config.csv", "region,true,false", "region,true,true");
    project.ok("run");
    eventually(|| site.get("/explore", "localhost").0 == 200);
    shows("/explore", 200, "Desk &#x2f; East");
    shows("/explore?key=amount_WoW", 400, "did you mean `amount_wow`?");
    shows("/explore?at=Desk", 400, "this address has 1 slot");
    shows("/explore?by=regoin", 400, "did you mean `region`?");
    shows("/explore?as_of=today", 400, "write one like 2024-06-30");
    shows("/reports/99", 404, "no such report");

    project.write("tests/never.sql", "select 1 from {{ ref('stage2') }} limit 1");
    project.cube("run").exits(1);
    shows("/runs", 200, "never: 1 failing row");
    shows("/explore", 200, "The last build of stage2 failed");
    assert_eq!(site.get("/", "reports.example").0, 403);
}

#[test]
fn the_explorer_opens_a_member_with_unprintable_characters() {
    let project = Project::init(&FACTS.replace("Desk", "D\u{7f}\u{92}😀"), "product,region", "amount");
    project.ok("run");
    let path = "/explore?at=D%7F%C2%92%F0%9F%98%80::dim_region";
    let (status, page) = Listening::site(&project).get(path, "localhost");
    assert!(status == 200 && page.contains("product: D\u{7f}\u{92}😀"), "{page}");
}

#[test]
fn the_explorer_chooses_the_comparisons_that_fit_a_monthly_cube() {
    let project = Project::new();
    project
        .write("seeds/sales.csv", format!("{FACTS}2024-01-20,Desk,East,100\n2024-02-02,Desk,East,150\n"))
        .write("dim_cube_config.csv", "dimension_name,dimension_column\nproduct,product\n")
        .write("models/registry.yml", "metrics: [{key: amount, sources: [{table: sales, column: amount}]}]")
        .write(
            "models/months.sql",
            "{{ config(granularity='monthly') }}{{ cube(ref('sales'), date='day', metrics=['amount', 'amount_mom']) }}",
        );
    project.url();
    project.ok("run");
    let (status, page) = Listening::site(&project).get("/explore", "localhost");
    assert_eq!(status, 200, "{page}");
    // 150 against the 75 of 1 and 2 January.
    for expected in ["Feb 2024<small>partial, to 2 Feb", "MoM<small>vs prior month", "+100.0%"] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }
}
