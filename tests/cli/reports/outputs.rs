//! The formats and the saved pages: numbers stay numbers, and text stays text.

use calamine::{Data, Reader, Xlsx};
use itertools::Itertools;
use serde_json::json;

use super::shop::{AWKWARD, FORMULA, LAST, MARKUP, Shop, sum};
use super::{assert_near, rows};

const TITLE: &str = "=Q1's </title><b>\"best\"</b>";

fn awkward_payload() -> String {
    let block =
        json!({ "display_name": TITLE, "metric_key": "revenue", "by": ["product"], "sort_order": "value" });
    json!({
        "report_title": TITLE, "output_parent_laui": TITLE, "output_table": "Q1's \"pages\"", "date_columns": 1,
        "query": { "table": "metrics" }, "metric_template": [block],
    })
    .to_string()
}

fn csv(shop: &Shop, payload: &str) -> Vec<Vec<String>> {
    let text = shop.render(payload, "csv", "");
    let records = csv::ReaderBuilder::new().has_headers(false).from_reader(&text[..]).into_deserialize();
    records.try_collect().unwrap()
}

/// The rows under the header, and whether the sheet has any formula.
fn spreadsheet(shop: &Shop, payload: &str, name: &str) -> (Vec<Vec<Data>>, bool) {
    let mut workbook = Xlsx::new(std::io::Cursor::new(shop.render(payload, "xlsx", ""))).unwrap();
    let cells = workbook.worksheet_range(name).unwrap();
    let rows = cells.rows().skip_while(|row| row[0] != "Block").skip(1).map(<[_]>::to_vec).collect();
    (rows, !workbook.worksheet_formula(name).unwrap().is_empty())
}

#[test]
fn each_export_holds_the_same_numbers() {
    let shop = Shop::built();
    let payload = "
query: {table: metrics}
date_columns: 2
summary_columns: [trend, share]
metric_template: [{display_name: Sales, metric_key: revenue, by: [region], variance_rows: [dod]}]
";
    let report = shop.data(payload, "");
    let first = &rows(&report, 0)[0];
    let numbers = [&first["values"][0], &first["values"][1], &first["summaries"]["share_pct"]];
    assert_near(numbers[1], sum(&[LAST], &|fact| fact.region == "Americas", |fact| fact.revenue), "revenue");
    let rise = &first["variances"]["dod_pct"][1];

    let lines = csv(&shop, payload);
    assert_eq!(
        lines[0].join(","),
        "block,label,dim_key_grouping,metric_key,measure,2024-03-02,2024-03-03,share_pct"
    );
    assert_eq!(
        lines[1][..5].join(","),
        "Sales,Americas,dim_product::dim_category::Americas::dim_subregion,revenue,value"
    );
    assert_eq!(lines[1][5..], numbers.map(ToString::to_string));
    assert_eq!([&*lines[2][4], &lines[2][6], &lines[2][7]], ["dod_pct", &rise.to_string(), ""]);
    assert_eq!(lines.len(), 7);

    let (cells, _) = spreadsheet(&shop, payload, "Report");
    assert_eq!(cells[0][3..], numbers.map(|number| Data::Float(number.as_f64().unwrap())));
    assert_eq!((cells.len(), &cells[1][4]), (6, &Data::Float(rise.as_f64().unwrap())));
    let (points, _) = spreadsheet(&shop, payload, "Trends");
    assert_eq!(
        (points.len(), &points[11][3]),
        (36, &Data::Float(first["trend"]["2024-03-03"].as_f64().unwrap()))
    );
}

#[test]
fn members_and_titles_stay_text_in_every_format() {
    let (shop, payload) = (Shop::awkward(), awkward_payload());
    let page = shop.page(&payload, "");
    assert!(
        !page.contains(MARKUP) && !page.contains("<b>\"best") && page.contains("&lt;script&gt;"),
        "{page}"
    );

    let saved = shop.value(r#"select title, folder, html from "Q1's ""pages""""#);
    assert_eq!(saved, [TITLE, TITLE, &page].join("|"));

    let lines = csv(&shop, &payload);
    assert!(lines[1..].iter().all(|line| line[0] == format!("'{TITLE}")));
    assert!(lines.iter().any(|line| line[1] == format!("'{FORMULA}")));

    let (cells, has_formulas) = spreadsheet(&shop, &payload, "Report");
    assert_eq!((cells.len(), has_formulas), (AWKWARD.len(), false));
    for member in [FORMULA, MARKUP, "007"] {
        assert!(cells.iter().any(|row| row[1] == Data::String(member.to_owned())), "{member}");
    }
}

#[test]
fn pages_are_added_to_the_catalog_and_to_the_output_table() {
    let shop = Shop::new();
    let payload = |table: &str| {
        format!(
            "output_table: {table}\noutput_parent_laui: Finance\nquery: {{table: metrics}}\nmetric_template: [{{metric_key: cost}}]"
        )
    };
    shop.write("reports/test.yml", payload("pages"));
    shop.write("reports/twin.yml", payload("pages"));
    let shop = shop.build();
    shop.ok("report test --as-of 2024-01-31");
    shop.ok("report --format csv");
    for table in ["pages", "public__cube.reports"] {
        let saved = shop.sql(&format!("select concat_ws(' ', name, folder, as_of) from {table} order by 1"));
        assert_eq!(saved, ["test Finance 2024-01-31", "test Finance 2024-03-03", "twin Finance 2024-03-03"]);
    }

    let listed = shop.ok("report --list test").says("Finance").stdout;
    let newest: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!((listed.lines().count(), newest[0], newest[4]), (3, "3", "2024-01-31"));
    assert_eq!(shop.ok("report --saved 3").stdout, shop.read("target/reports/test.html"));
    shop.cube("report --list tset").exits(1).says("did you mean `test`?");
    shop.cube("report --saved 4").exits(1).says("no page 4");

    shop.sql("create table customers as select 'Ada' as name");
    shop.report(&payload("customers"), "").exits(1).says("is not a table of reports").says("`html text`");
    assert_eq!(shop.value("select * from customers"), "Ada");
    assert_eq!(shop.value("select count(*) from public__cube.reports"), "3");
}

#[test]
fn every_format_says_what_its_numbers_cover() {
    let shop = Shop::built();
    let payload = "
query: {table: metrics}
summary_columns: [trend]
metric_template:
  - {display_name: Sales, metric_key: revenue, where: {category: Audio, region: [Europe, Americas]}, limit: 1}
  - {metric_key: revenue_ytd}
";
    let heading = "Sales (category: Audio; region: Europe, Americas)";
    assert!(shop.page(payload, "").contains(">region: Europe, Americas<"));
    assert_eq!(csv(&shop, payload)[2][..2], [heading, "Other"]);
    assert_eq!(spreadsheet(&shop, payload, "Report").0[0][0], heading);
    let (points, _) = spreadsheet(&shop, payload, "Trends");
    assert_eq!(points[0][0], heading);
    assert_eq!([&points[0][4], &points.last().unwrap()[4]], [&Data::Float(7.0), &Data::Float(1.0)]);

    let report = shop.data(payload, "");
    assert_eq!(report["blocks"][0]["filters"], json!(["category: Audio", "region: Europe, Americas"]));
    assert_eq!([0, 1].map(|block| rows(&report, block)[0]["trend_days"].clone()), [7, 1]);
}
