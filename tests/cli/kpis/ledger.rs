//! A small project whose KPI model is `kpi_values`, and whose flat table is `flat`.

use itertools::Itertools;

use crate::harness::Project;

pub const INPUTS: &str = "seeds/inputs.csv";
pub const CATALOG: &str = "seeds/catalog.csv";
pub const ADJUSTMENTS: &str = "seeds/adjustments.csv";
pub const MODEL: &str = "models/kpi_values.sql";

/// MARGIN is 100 in the North and 30 in the South. Nothing is adjusted yet.
pub fn ledger() -> Project {
    let project = Project::new();
    project
        .write(
            INPUTS,
            "month,site,site_name,input_id,input_value
1,1,North,SALES,400
1,1,North,COSTS,300
1,2,South,SALES,90
1,2,South,COSTS,60
",
        )
        .write(
            CATALOG,
            "kpi_id,kpi_name,formula_expr,depends_on,calc_level,is_adjustable
PCT,Margin share,100 * MARGIN / SALES,MARGIN;SALES,derived,false
MARGIN,Margin,SALES - COSTS,SALES;COSTS,input,true
BONUS,Bonus pool,MARGIN * 0.1,MARGIN,derived,true
",
        )
        .write(
            MODEL,
            "{{ kpis(ref('inputs'), catalog=ref('catalog'), adjustments=ref('adjustments'), \
             grain=['month', 'site'], labels=['site_name']) }}",
        )
        .write("models/flat.sql", "{{ kpi_columns(ref('kpi_values')) }}");
    adjust(&project, "");
    project
}

/// Replaces the catalog with one of only the columns that are needed.
pub fn define(project: &Project, kpis: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> &Project {
    let lines = kpis.into_iter().map(|(id, formula)| {
        format!("{},\"{}\"\n", id.to_string(), formula.to_string().replace('"', "\"\""))
    });
    project.write(CATALOG, format!("kpi_id,formula_expr\n{}", lines.format("")))
}

/// Replaces the adjustments. Each line is a KPI, a month, a site, a delta and a reason.
pub fn adjust<'a>(project: &'a Project, lines: &str) -> &'a Project {
    project.write(ADJUSTMENTS, format!("kpi_id,month,site,adjustment_delta,adjustment_reason\n{lines}"))
}

pub fn append<'a>(project: &'a Project, path: &str, lines: &str) -> &'a Project {
    project.write(path, project.read(path) + lines)
}

/// Makes a model read an ordinary table, which `query` fills, in place of the seed `name`.
pub fn from_table<'a>(project: &'a Project, name: &str, query: &str) -> &'a Project {
    project.sql(&format!("create schema if not exists erp; create table erp.{name} as {query}"));
    project
        .remove(&format!("seeds/{name}.csv"))
        .write(
            &format!("models/{name}.yml"),
            format!("sources: [{{name: erp_{name}, schema: erp, tables: [{{name: {name}}}]}}]"),
        )
        .edit(MODEL, &format!("ref('{name}')"), &format!("source('erp_{name}', '{name}')"))
}

/// A KPI's engine value, inherited delta, adjustment and final value, in each cell.
#[track_caller]
pub fn figures(project: &Project, kpi: &str) -> Vec<String> {
    project.sql(&format!(
        "select trim_scale(engine_value), trim_scale(inherited_delta), trim_scale(adjustment_delta),
            trim_scale(final_value)
         from kpi_values where kpi_id = '{kpi}' order by month, site"
    ))
}

#[track_caller]
pub fn finals(project: &Project, kpi: &str) -> Vec<String> {
    figures(project, kpi).iter().map(|row| row.rsplit('|').next().unwrap().to_owned()).collect()
}

/// Each column's name and type, in order.
#[track_caller]
pub fn columns(project: &Project, table: &str) -> String {
    project.value(&format!(
        "select string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' order by attnum)
         from pg_attribute where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped"
    ))
}
