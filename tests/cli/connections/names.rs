//! Long and odd identifiers work, or are refused before anything is written.

use super::host::FACTS;
use crate::harness::{Outcome, Project};

const ODD: &str = r#"Ö "x" 'y' $1 %s \ {target}"#;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The odd name, padded to a length in bytes.
fn odd(start: &str, bytes: usize) -> String {
    format!("{start}{}{ODD}", "_".repeat(bytes - start.len() - ODD.len()))
}

#[test]
fn odd_names_of_full_length_work() {
    let [day, region, sales, table, view, cube] =
        ["Day", "Region", "Sales", "Table", "View", "Cube"].map(|start| odd(start, 63));
    let schema = odd("Schema", 57);
    let project = Project::init(FACTS, "region", "sales");
    let [day_column, region_column, sales_column] = [&day, &region, &sales].map(|name| quoted(name));
    let renamed = format!(
        "select day as {day_column}, region as {region_column}, sales as {sales_column} from {{{{ ref('facts') }}}}"
    );
    let text = |name: &str| serde_json::json!(name).to_string();
    project
        .model("renamed", "materialized='table'", &renamed)
        .edit("dim_cube_config.csv", "region,region", &format!("{region_column},{region_column}"))
        .edit(
            "models/stage1.sql",
            "ref('facts'), date=\"day\"",
            &format!("ref('renamed'), date={}", text(&day)),
        )
        .edit(
            "models/metrics.yml",
            "\"facts\", column: \"sales\"",
            &format!("renamed, column: {}", text(&sales)),
        )
        .edit("reports/overview.yml", "[\"region\"]", &format!("[{}]", text(&region)));
    let reference = |name: &str| format!("{{{{ ref({}) }}}}", text(name));
    project
        .write(&format!("models/{cube}.sql"), project.read("models/metrics_daily.sql"))
        .write(
            &format!("models/{table}.sql"),
            format!("{{{{ config(materialized='table') }}}} select * from {}", reference("renamed")),
        )
        .write(
            &format!("models/{view}.sql"),
            format!("{{{{ config(materialized='view') }}}} select * from {}", reference(&table)),
        );
    project.url();
    let relation = |name: &str| format!("{}.{}", quoted(&schema), quoted(name));
    for engine in ["native", "sql"] {
        Outcome::of(project.command("run --full-refresh --engine").args([engine, "--schema", &schema]))
            .exits(0);
        assert_eq!(project.value(&format!("select sum({}) from {}", quoted(&sales), relation(&view))), "7");
        let totals =
            format!("select distinct dim_key_grouping from {} where dim_value = ''", relation(&cube));
        assert_eq!(project.value(&totals), format!("dim_{region}"));
        project.sql(&format!("grant select on {}, {} to public", relation(&table), relation(&cube)));
    }
}

#[test]
fn names_that_would_be_cut_short_are_refused() {
    let long = "é".repeat(32);
    let project = Project::init(FACTS, "region", "sales");
    project.url();
    project.cube(&format!("run --schema {}", "s".repeat(58))).exits(2).says("64 bytes");
    for (file, from, to) in [
        ("dim_cube_config.csv", "region,region", format!("region,{long}")),
        ("models/stage1.sql", "\"day\"", format!("\"{long}\"")),
        ("models/metrics.yml", "column: \"sales\"", format!("column: {long}")),
    ] {
        project.edit(file, from, &to).cube("run").exits(2).says("64 bytes");
        project.edit(file, &to, from);
    }
    project.write(&format!("models/{long}.sql"), "select 1 as one").cube("run").exits(2).says("64 bytes");
    assert_eq!(project.value("select count(*) from pg_namespace where nspname like '%cube'"), "0");
}
