//! What an answer says about itself.

use serde_json::{Value, json};

use super::{Caller, shop};
use crate::serve::Listening;

fn warnings(caller: &Caller, question: Value) -> String {
    caller.query(question).is(200, "").json()["trace"]["warnings"].to_string()
}

#[test]
fn a_server_warns_of_doubts_that_arise_with_no_new_build() {
    let project = shop();
    let site = Listening::site(&project);
    let said = || warnings(&Caller::of(&site), json!({ "metrics": ["amount"], "source": "cube" }));
    assert!(!said().contains("figures"));
    project.edit("seeds/facts.csv", "1500", "1600").ok("seed");
    assert!(said().contains("These figures are stale: facts has changed"));
    project.edit("seeds/facts.csv", "1600", "#REF!").cube("seed").exits(1);
    assert!(said().contains("The last build of facts failed"));
    project.edit("seeds/facts.csv", "#REF!", "1600").ok("run");
    assert!(!said().contains("figures"));
}
