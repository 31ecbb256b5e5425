//! The long table: its shape, its arithmetic and its inputs.

use super::ledger::{
    CATALOG, INPUTS, MODEL, adjust, append, columns, define, figures, finals, from_table, ledger,
};
use crate::harness::{Outcome, psql};

#[test]
fn each_kpi_has_a_row_in_each_cell_and_follows_its_formula() {
    let project = ledger();
    project.ok("run");
    assert_eq!(
        columns(&project, "kpi_values"),
        "kpi_id text, month integer, site integer, site_name text, engine_value numeric, \
         inherited_delta numeric, adjustment_delta numeric, final_value numeric"
    );
    assert_eq!(project.value("select count(*) from kpi_values"), "6");
    assert_eq!(figures(&project, "PCT"), ["25|0|0|25", "33.333333|0|0|33.333333"]);

    project.edit(CATALOG, "SALES - COSTS", "SALES - COSTS / 2").ok("run");
    assert_eq!(finals(&project, "PCT"), ["62.5", "66.666667"]);
}

#[test]
fn each_construct_of_a_formula_has_its_value() {
    // SALES is 400 and COSTS is 300, both integers.
    let cases = [
        ("COSTS / SALES", "0.75"),
        ("7 / 2", "3.5"),
        ("SALES / 3 * 3", "400"),
        ("-SALES / 600", "-0.666667"),
        ("SALES / (COSTS - 300)", "NULL"),
        ("1 / 0", "NULL"),
        ("0.1 + 0.2", "0.3"),
        ("SALES * 0.00001 * 0.00001", "0.00000004"),
        ("SALES * 123456789012345678901234567890.5", "49382715604938271560493827156200"),
        ("case when SALES > COSTS and not COSTS >= 301 then 1 else 2 end", "1"),
        ("case when SALES < COSTS or SALES <> 400 or COSTS <= 0 then 1 end", "NULL"),
        ("case COSTS when 400 then 1 when 300 then 2 end", "2"),
        ("case when COSTS between 300 and SALES then 1 else 0 end", "1"),
        ("case when 1 / 0 is null and SALES is not null then 5 end", "5"),
        ("cast(SALES / 7 as numeric(10, 2))", "57.14"),
        ("(SALES / 6)::integer", "67"),
        ("COALESCE(NULLIF(SALES, 400), COSTS)", "300"),
        ("greatest(SALES, COSTS, null) + least(SALES, COSTS)", "700"),
        ("abs(COSTS - SALES) * sign(COSTS - SALES)", "-100"),
        ("round(SALES / 6, 1) + trunc(SALES / 6)", "132.7"),
        ("floor(-SALES / 6) * ceil(SALES / 7)", "-3886"),
        ("sqrt(SALES) + sqrt(2)", "21.414214"),
        ("sqrt(-SALES)", "NULL"),
    ];
    let project = ledger();
    define(&project, cases.iter().enumerate().map(|(index, case)| (format!("K{index}"), case.0))).ok("run");
    for (index, (formula, value)) in cases.into_iter().enumerate() {
        assert_eq!(finals(&project, &format!("K{index}"))[0], value, "{formula}");
    }
}

#[test]
fn a_quotient_is_rounded_only_when_it_is_published() {
    let project = ledger();
    define(&project, [("THIRD", "SALES / 3"), ("WHOLE", "THIRD * 3000")]).ok("run");
    assert_eq!(finals(&project, "THIRD"), ["133.333333", "30"]);
    assert_eq!(finals(&project, "WHOLE"), ["400000", "90000"]);
}

#[test]
fn a_missing_or_null_input_gives_null() {
    let project = ledger();
    append(&project, INPUTS, "2,1,North,SALES,5\n2,2,South,SALES,5\n2,2,South,COSTS,\n3,1,North,UNUSED,1\n");
    project.ok("run");
    assert_eq!(finals(&project, "MARGIN"), ["100", "30", "NULL", "NULL", "NULL"]);
}

#[test]
fn null_is_a_grain_value() {
    let project = ledger();
    append(&project, INPUTS, "1,,Nowhere,SALES,9\n1,,Nowhere,COSTS,2\n");
    adjust(&project, "MARGIN,1,,1,unassigned\n").ok("run");
    assert_eq!(figures(&project, "MARGIN"), ["100|0|0|100", "30|0|0|30", "7|0|1|8"]);
    assert_eq!(
        project.value("select site_name, trim_scale(margin) from flat where site is null"),
        "Nowhere|8"
    );
}

#[test]
fn labels_that_disagree_do_not_split_a_cell() {
    let project = ledger();
    project.edit(INPUTS, "North,COSTS", "Arctic,COSTS").ok("run").says("warning").says("site_name");
    assert_eq!(
        project.sql("select site_name, trim_scale(margin) from flat order by site"),
        ["Arctic|100", "South|30"]
    );
}

#[test]
fn a_bad_input_row_is_named_and_the_published_table_stays() {
    let project = ledger();
    let rows = "select 1 as month, 7041 as site, 'North' as site_name, input_id, input_value::numeric
        from (values ('SALES', 400), ('COSTS', 300)) as given (input_id, input_value)";
    from_table(&project, "inputs", rows).ok("run");
    for (id, value, word) in [
        ("'SALES'", "400", "SALES"),
        ("null", "1", "input_id"),
        ("'ODD'", "'NaN'", "ODD"),
        ("'ODD'", "'-Infinity'", "ODD"),
    ] {
        project.sql(&format!("insert into erp.inputs values (1, 7041, 'bad', {id}, {value})"));
        project.cube("run").exits(1).says("7041").says(word);
        assert_eq!(finals(&project, "MARGIN"), ["100"]);
        project.sql("delete from erp.inputs where site_name = 'bad'");
    }
}

#[test]
fn any_columns_can_be_the_grain_and_the_rest_is_optional() {
    let project = ledger();
    project
        .write(
            INPUTS,
            "Cost Centre,day,input_id,input_value\nO'Hare,2024-02-29,SALES,1.25\nO'Hare,2024-02-29,COSTS,1\n",
        )
        .write(MODEL, "{{ kpis(ref('inputs'), catalog=ref('catalog'), grain=['day', 'cost_centre']) }}")
        .ok("run");
    assert_eq!(
        project.value(r#"select day + 1, "Cost Centre", trim_scale(pct) from flat"#),
        "2024-03-01|O'Hare|20"
    );
}

#[test]
fn gates_indexes_and_hooks_work_as_on_any_table() {
    let project = ledger();
    let config = "materialized='table', indexes=[{'columns': ['kpi_id', 'month', 'site'], 'unique': true}], \
                  post_hook='insert into log select count(*) from {{ this }}'";
    project.sql("create table log (seen bigint)");
    project
        .model("kpi_values", config, &project.read(MODEL))
        .write("models/schema.yml", "models: [{name: kpi_values, gates: [{row_count: {max: 6}}]}]");
    project.ok("run");
    project.ok("run");
    assert_eq!(project.value("select count(*) from pg_indexes where tablename = 'kpi_values'"), "1");

    append(&project, INPUTS, "2,1,North,SALES,5\n").cube("run").exits(1).says("row_count");
    assert_eq!(project.sql("select seen from log"), ["6", "6"]);
    assert_eq!(project.value("select count(*) from kpi_values"), "6");
}

#[test]
fn a_wrong_model_is_refused() {
    let project = ledger();
    let model = project.read(MODEL);
    project.model("kpi_values", "materialized='view'", &model).cube("run").exits(2).says("kpi_values.sql");
    project.write(MODEL, model.replace("'site']", "'siet']"));
    project.cube("run").exits(1).says("did you mean `site`?");
}

#[test]
fn the_compiled_sql_gives_the_published_rows_in_psql() {
    let project = ledger();
    // No server has been started, and none is needed for a catalog that is a seed.
    let from_seed = project.ok("compile --select kpi_values").stdout;
    assert!(!project.dir.join(".cube/postgres").exists());
    adjust(&project, "MARGIN,1,1,10,rebate\n").ok("run");
    let check = |sql: &str| {
        let printed = Outcome::of(&mut psql(project.url(), sql)).exits(0).stdout;
        let mut rows: Vec<_> = printed.lines().collect();
        let mut published = project.sql("select * from kpi_values");
        rows.sort();
        published.sort();
        assert_eq!(rows, published);
    };
    check(&from_seed);

    from_table(&project, "catalog", "select * from catalog").ok("run");
    check(&project.ok("compile --select kpi_values").stdout);
}
