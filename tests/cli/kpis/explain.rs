//! `cube explain`.

use super::ledger::{CATALOG, INPUTS, MODEL, adjust, ledger};

const NORTH: &str = "--where site=1 --where month=1";

#[test]
fn the_tree_is_that_of_the_published_table() {
    let project = ledger();
    adjust(
        &project,
        "MARGIN,1,1,10,rebate\nMARGIN,1,1,-3,breakage\nMARGIN,1,2,1,southern\nBONUS,1,1,1,unrelated\n",
    );
    project.ok("run");
    let tree = project.ok(&format!("explain PCT {NORTH}")).stdout;
    let has_line = |words: &[&str]| tree.lines().any(|line| words.iter().all(|word| line.contains(word)));
    for words in [
        ["PCT", "26.75"],
        ["MARGIN", "107"],
        ["SALES", "400"],
        ["COSTS", "300"],
        ["10", "rebate"],
        ["-3", "breakage"],
    ] {
        assert!(has_line(&words), "no {words:?} in:\n{tree}");
    }
    assert!(has_line(&["100 * MARGIN / SALES"]) && has_line(&["SALES - COSTS"]), "{tree}");
    assert!(!has_line(&["southern"]) && !has_line(&["unrelated"]), "{tree}");

    project.edit(INPUTS, "400", "555").edit(CATALOG, "SALES - COSTS", "SALES + COSTS");
    adjust(&project, "MARGIN,1,9,1,lost\n").cube("run").exits(1);
    assert_eq!(project.ok(&format!("explain PCT {NORTH}")).stdout, tree);
}

#[test]
fn it_needs_a_known_kpi_and_exactly_one_cell() {
    let project = ledger();
    project.ok("run");
    project.cube(&format!("explain MARGNI {NORTH}")).exits(2).says("did you mean `MARGIN`?");
    project.cube("explain MARGIN --where site=7041 --where month=1").exits(2).says("7041");
    project.cube("explain MARGIN --where site=north").exits(2).says("north");
    project.cube("explain MARGIN --where month=1").exits(2).says("site");
    project.cube("explain MARGIN --where siet=1").exits(2).says("did you mean `site`?");
    project.ok("explain MARGIN --where site=2").says("90");
}

#[test]
fn model_chooses_between_two_that_have_the_kpi() {
    let project = ledger();
    project
        .write("models/doubled.sql", "select month, site, site_name, input_id, 2 * input_value as input_value from {{ ref('inputs') }}")
        .write("models/budget.sql", project.read(MODEL).replace("'inputs'", "'doubled'"))
        .ok("run");
    project.cube(&format!("explain MARGIN {NORTH}")).exits(2).says("--model");
    project.ok(&format!("explain MARGIN {NORTH} --model budget")).says("800");
    project.ok(&format!("explain MARGIN {NORTH} --model kpi_values")).says("400");
}

#[test]
fn a_value_that_no_cell_has_is_shown_beside_one_that_some_do() {
    let project = ledger();
    let inputs = "select month, 1 as site, '' as site_name, input_id, 100 as input_value
                  from unnest(array[date '2024-02-01', '2024-03-01']) as month, unnest(array['SALES', 'COSTS']) as input_id";
    super::ledger::from_table(&project, "inputs", inputs).ok("run");
    for outcome in [
        project.cube("explain MARGIN --where month=2024-03 --where site=1").exits(2),
        adjust(&project, "MARGIN,2024-03,1,5,Rebate\n").cube("run").exits(1),
    ] {
        let outcome = outcome.says("no cell has `2024-03` as its `month`, but some have `2024-03-01`");
        assert!(!outcome.stderr.contains("as its `site`"), "{outcome:?}");
    }
}
