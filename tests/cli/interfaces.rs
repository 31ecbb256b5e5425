//! The ways to ask a question: the command line, HTTP and MCP.

mod access;
mod api;
mod command_line;
mod mcp;
mod warnings;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::harness::Project;
use crate::serve::{Listening, agent};

/// `Rival` and its amount are what a token for `Acme` must never see. The amount has more digits than a float.
const FACTS: &str = r#"day,seller_id,product,amount,cost
2024-01-05,Acme,Desk,1000.5,400
2024-01-20,Acme,"Lamp, tall",200,
2024-02-03,Acme,Desk,1500,500
2024-02-04,Acme,,30,10
2024-02-10,Rival,Sofa,7777777777777777.77,1
"#;

const REGISTRY: &str = "metrics:
  - {key: amount, description: Gross takings, format: '${value:,.2f}', sources: [{table: facts, column: amount}]}
  - {key: cost, required: true, handle_null: {replace: 0}, sources: [{table: facts, column: cost}]}
  - {key: theirs, filter: \"seller_id = 'Rival'\", sources: [{table: facts, column: amount}]}
dimensions:
  - {key: product, description: What was sold, table_column_map: [{table: facts, column: product}]}
";

/// Built, with its server running.
fn shop() -> Project {
    let project = Project::new();
    project
        .write("seeds/facts.csv", FACTS)
        .write("models/registry.yml", REGISTRY)
        .write(
            "dim_cube_config.csv",
            "dimension_name,dimension_column\nseller_id,seller_id\nproduct,product\n",
        )
        .write("models/daily.sql", "{{ cube(ref('facts'), date='day', metrics=['amount']) }}");
    project.url();
    project.ok("run");
    project
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Reply {
    #[track_caller]
    fn is(self, status: u16, text: &str) -> Self {
        assert!(self.status == status && self.body.contains(text), "not {status} {text:?}: {self:?}");
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }
}

/// Someone who sends the same headers with each request.
struct Caller {
    url: String,
    headers: Vec<(&'static str, String)>,
    agent: ureq::Agent,
}

impl Caller {
    fn of(site: &Listening) -> Self {
        Self { url: site.url.clone(), headers: Vec::new(), agent: agent() }
    }

    fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    fn bearing(site: &Listening, secret: &str) -> Self {
        Self::of(site).with("Authorization", format!("Bearer {secret}"))
    }

    fn send(&self, method: &str, path: &str, body: impl ureq::AsSendBody) -> Reply {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let (parts, mut body) = self.agent.run(request.body(body).unwrap()).unwrap().into_parts();
        Reply { status: parts.status.as_u16(), headers: parts.headers, body: body.read_to_string().unwrap() }
    }

    fn get(&self, path: &str) -> Reply {
        self.send("GET", path, ())
    }

    fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send("POST", path, body.to_string())
    }

    fn query(&self, body: Value) -> Reply {
        self.post("/api/query", body)
    }
}

fn add_token(project: &Project, arguments: &str) -> String {
    project.ok(&format!("token add {arguments}")).stdout.trim().to_owned()
}
