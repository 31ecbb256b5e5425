//! A depot with three tables of facts and a metric of each rule, and what each is over some days.

use std::ops::RangeInclusive;

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::shop::Shop;
use crate::harness::Project;

pub const FIRST: Date = date(2023, 1, 1);
pub const LAST: Date = date(2024, 4, 5);
pub const CLOSED: Date = date(2024, 4, 3);
const ADS: RangeInclusive<Date> = date(2023, 6, 1)..=date(2024, 2, 29);
pub const PRODUCTS: [&str; 3] = ["Desk", "Lamp", "Sofa"];

/// Each product's levels. The first and the last are on the first and the last day.
const STOCK: [(Date, &str, f64); 5] = [
    (FIRST, "Desk", 50.0),
    (FIRST, "Lamp", 7.0),
    (FIRST, "Sofa", 3.0),
    (date(2024, 3, 20), "Desk", 80.0),
    (LAST, "Desk", 60.0),
];

const REGISTRY: &str = "
tables: [{name: ads, date_column: day}, {name: levels, date_column: day}]
metrics:
  - {key: revenue, sources: [{table: sales, column: amount}], format: $}
  - {key: orders, sources: [{table: sales, column: amount}], aggregation_rule: count}
  - {key: mean, sources: [{table: sales, column: amount}], aggregation_rule: average}
  - {key: least, sources: [{table: sales, column: amount}], aggregation_rule: min}
  - {key: most, sources: [{table: sales, column: amount}], aggregation_rule: max}
  - {key: buyers, sources: [{table: sales, column: buyer}], aggregation_rule: count_distinct}
  - {key: basket, formula: revenue / orders}
  - {key: spend, sources: [{table: ads, column: spend}], rolled_up: [region]}
  - {key: spend0, sources: [{table: ads, column: spend}], rolled_up: [region], handle_null: {replace: 0}}
  - key: stock
    sources: [{table: levels, column: level}]
    aggregation_rule: closing_balance
    entity: [product]
    rolled_up: [region]
";

pub type Days = RangeInclusive<Date>;

/// The day, product, buyer and amount. Sofas stop selling in February 2024.
fn sales() -> impl Iterator<Item = (Date, &'static str, u32, f64)> {
    let days = FIRST.series(1.day()).take_while(|&day| day <= LAST).filter(|&day| day != CLOSED);
    let all = days.cartesian_product(PRODUCTS).cartesian_product(0..2).zip(1_u32..);
    all.map(|(((day, product), _), n)| (day, product, n * n % 97 / 2, f64::from(10 + n * n % 89 + n / 40)))
        .filter(|&(day, product, ..)| product != "Sofa" || day < date(2024, 2, 10))
}

/// A key of some products, straight from the facts.
pub fn truth(key: &str, days: Days, products: &[&str]) -> Option<f64> {
    let kept = sales().filter(|(day, product, ..)| days.contains(day) && products.contains(product));
    let (buyers, amounts): (Vec<_>, Vec<_>) = kept.map(|(.., buyer, amount)| (buyer, amount)).unzip();
    let ad_days = ADS.start().series(1.day()).take_while(|day| ADS.contains(day));
    let spend = (2 * products.len() * ad_days.filter(|day| days.contains(day)).count()) as f64;
    let level = |of: &&str| STOCK.iter().rfind(|(day, product, _)| day <= days.end() && product == of);
    match key {
        "revenue" => Some(amounts.iter().sum()),
        "mean" | "basket" => {
            (!amounts.is_empty()).then(|| amounts.iter().sum::<f64>() / amounts.len() as f64)
        }
        "least" => amounts.into_iter().reduce(f64::min),
        "most" => amounts.into_iter().reduce(f64::max),
        "buyers" => Some(buyers.iter().unique().count() as f64),
        "spend" => (spend > 0.0).then_some(spend),
        "spend0" => Some(spend),
        "stock" => products.iter().map(|product| level(product).map(|(.., level)| level)).sum(),
        _ => panic!("no key is named {key}"),
    }
}

/// Its one stage is `metrics`, with these settings, and these suffixes on each key but `least`.
pub fn depot(settings: &str, suffixes: &[&str]) -> Shop {
    let sales = sales()
        .map(|(day, product, buyer, amount)| format!("{day},{product},R{},{buyer},{amount}\n", buyer % 2));
    let ads = format!(
        "select date '{}' + days as day, product, 2 as spend
         from generate_series(0, date '{}' - date '{0}') as days, unnest(array{}) as product",
        ADS.start(),
        ADS.end(),
        format!("{PRODUCTS:?}").replace('"', "'")
    );
    let levels = STOCK.map(|(day, product, level)| format!("{day},{product},{level}\n"));
    let bases = ["revenue", "orders", "mean", "most", "buyers", "basket", "spend", "spend0", "stock"];
    let suffixed = bases.iter().cartesian_product(suffixes).map(|(key, suffix)| format!("{key}_{suffix}"));
    let keys = bases.into_iter().chain(["least"]).map(String::from).chain(suffixed).collect_vec();
    let project = Project::new();
    project
        .write("dim_cube_config.csv", "dimension_name,dimension_column\nproduct,product\nregion,region\n")
        .write("seeds/sales.csv", format!("day,product,region,buyer,amount\n{}", sales.format("")))
        .write("seeds/levels.csv", format!("day,product,level\n{}", levels.concat()))
        .write("models/ads.sql", ads)
        .write("models/registry.yml", REGISTRY)
        .write(
            "models/metrics.sql",
            format!(
                "{{{{ config({settings}) }}}}\n{{{{ cube(ref('sales'), date='day', metrics={keys:?}) }}}}"
            ),
        );
    Shop(project)
}
