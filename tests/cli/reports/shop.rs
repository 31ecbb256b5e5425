//! A small shop: its project, and its facts as the tests' own arithmetic sees them.

use std::ops::Deref;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::Value;

use crate::harness::{Outcome, Project};

pub const FIRST: Date = date(2023, 1, 1);
pub const LAST: Date = date(2024, 3, 3);
const CLOSED: Date = date(2024, 2, 10);

pub const MARKUP: &str = "<script>alert('x')</script>";
pub const FORMULA: &str = "=SUM(A1:A9)";

/// In [`Shop::awkward`], each has a revenue of its position, from 1.
pub const AWKWARD: [Option<&str>; 14] = [
    None,
    Some(""),
    Some("*"),
    Some("dim_product"),
    Some("a::b"),
    Some("a:"),
    Some("50%3A"),
    Some("O'Neil \"Jr\", \\ é"),
    Some(".*"),
    Some("007"),
    Some("NO"),
    Some(MARKUP),
    Some(FORMULA),
    Some("a_very_long_name_with_no_place_at_which_a_line_could_break_even_on_a_narrow_phone"),
];

const METRICS: &str = r#"
metrics:
  - {key: revenue, sources: [{table: sales, column: revenue}], format: "${value:,.0f}"}
  - {key: cost, sources: [{table: sales, column: cost}]}
  - {key: units, sources: [{table: sales, column: units}]}
  - {key: profit, formula: revenue - cost}
  - {key: margin, formula: "profit / nullif(revenue, 0)", format: "{value:.1%}"}
  - {key: price, formula: revenue / units}
"#;

const BASE: &str =
    "{{ cube(ref('sales'), date='day', metrics=['revenue', 'cost', 'profit', 'margin', 'price']) }}";

const DERIVED: &str = "
select {{ cell_keys() }},
{% for name in ['dod', 'wow', 'yoy'] %}{{ suffix(name, ['revenue', 'profit', 'margin']) }},{% endfor %}
       revenue_ytd, revenue_rank, revenue_pct_of_total
from {{ cells(ref('base')) }}";

pub struct Fact {
    pub day: Date,
    pub product: &'static str,
    pub category: &'static str,
    pub region: &'static str,
    pub revenue: f64,
    pub cost: f64,
}

impl Fact {
    pub fn profit(&self) -> f64 {
        self.revenue - self.cost
    }
}

/// With a day on which the shop is closed, gaps in each series, losses, and products that come and go.
pub fn facts() -> &'static [Fact] {
    static FACTS: LazyLock<Vec<Fact>> = LazyLock::new(|| {
        let products = [
            ("Desk", "Furniture", FIRST..=LAST),
            ("Lamp", "Furniture", FIRST..=LAST),
            ("Speaker", "Audio", FIRST..=LAST),
            ("Earbuds", "Audio", date(2023, 9, 1)..=LAST),
            ("Radio", "Audio", FIRST..=date(2023, 2, 1)),
        ];
        let days = FIRST.series(1.day()).take_while(|&day| day <= LAST).filter(|&day| day != CLOSED);
        let cells =
            days.cartesian_product(&products).cartesian_product(["Europe", "Americas", "Asia Pacific"]);
        let facts = cells.zip(1_u64..).filter_map(|(((day, (product, category, sold)), region), number)| {
            let luck = number
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9)
                >> 16;
            // Quarters, which floats add up exactly.
            let (revenue, cost) = ((400 + luck % 3001) as f64 / 4.0, (300 + luck % 2503) as f64 / 4.0);
            let has_sale = sold.contains(&day) && (luck % 7 != 0 || day == LAST);
            has_sale.then_some(Fact { day, product, category, region, revenue, cost })
        });
        facts.collect()
    });
    &FACTS
}

pub fn days_to(last: Date, count: i64) -> Vec<Date> {
    (0..count).rev().map(|back| last - back.days()).collect()
}

/// Unknown if any of the days is before the first.
pub fn sum(days: &[Date], keep: &dyn Fn(&Fact) -> bool, amount: fn(&Fact) -> f64) -> Option<f64> {
    let kept = facts().iter().filter(|fact| days.contains(&fact.day) && keep(fact));
    days.iter().all(|&day| day >= FIRST).then(|| kept.map(amount).sum())
}

pub fn change(value: Option<f64>, earlier: Option<f64>) -> Option<f64> {
    let earlier = earlier.filter(|&earlier| earlier != 0.0)?;
    Some(100.0 * (value? - earlier) / earlier.abs())
}

/// The facts are `sales`, and the stages `base` and `metrics`. The report under test is `test`.
pub struct Shop(pub Project);

impl Deref for Shop {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Shop {
    /// With nothing built.
    pub fn new() -> Self {
        let line = |Fact { day, product, category, region, revenue, cost }: &Fact| {
            format!("{day},{product},{category},{region},North {region},{revenue},{cost},2\n")
        };
        let lines: String = facts().iter().map(line).collect();
        let shop = Self::without_facts();
        shop.write(
            "seeds/sales.csv",
            format!("day,product,category,region,subregion,revenue,cost,units\n{lines}"),
        );
        shop
    }

    pub fn built() -> Self {
        Self::new().build()
    }

    /// Built from a query that gives `day`, `product` and `revenue`.
    pub fn with_facts(select: &str) -> Self {
        let shop = Self::without_facts();
        let rest = "'c' as category, 'r' as region, 's' as subregion, 1 as cost, 1 as units";
        shop.write("models/sales.sql", format!("select *, {rest} from ({select}) as facts"));
        shop.build()
    }

    pub fn awkward() -> Self {
        let literal =
            |member: &Option<&str>| member.map_or("null".to_owned(), |text| format!("$m${text}$m$"));
        Self::with_facts(&format!(
            "select date '2024-01-01' + days as day, product, revenue
             from unnest(array[{}]) with ordinality as members (product, revenue), generate_series(0, 9) as days",
            AWKWARD.iter().map(literal).join(", ")
        ))
    }

    fn without_facts() -> Self {
        let project = Project::new();
        let dimensions =
            ["product", "category", "region", "subregion"].map(|name| format!("{name},{name}\n"));
        project.write(
            "dim_cube_config.csv",
            format!("dimension_name,dimension_column\n{}", dimensions.concat()),
        );
        project
            .write("models/registry.yml", METRICS)
            .write("models/base.sql", BASE)
            .write("models/metrics.sql", DERIVED);
        Self(project)
    }

    pub fn build(self) -> Self {
        self.url();
        self.ok("run");
        self
    }

    pub fn report(&self, payload: &str, arguments: &str) -> Outcome {
        self.write("reports/test.yml", payload).cube(&format!("report test {arguments}"))
    }

    pub fn render(&self, payload: &str, format: &str, arguments: &str) -> Vec<u8> {
        let path = format!("target/reports/test.{format}");
        self.report(payload, &format!("--format {format} {arguments}")).exits(0).says(&path);
        std::fs::read(self.dir.join(path)).unwrap()
    }

    pub fn page(&self, payload: &str, arguments: &str) -> String {
        String::from_utf8(self.render(payload, "html", arguments)).unwrap()
    }

    pub fn data(&self, payload: &str, arguments: &str) -> Value {
        serde_json::from_slice(&self.render(payload, "json", arguments)).unwrap()
    }
}
