//! Random facts, and the cube that they should give, in SQL that is slow and shares nothing with the engines.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Zero};
use itertools::Itertools;

use crate::harness::Project;

/// Each as a literal, as a slot of an address, and as a label.
pub const MEMBERS: [(&str, &str, &str); 8] = [
    ("null", "(null)", "(null)"),
    ("''", "(empty)", "(empty)"),
    ("'(null)'", "%28null)", "(null)"),
    ("'dim_a'", "%64im_a", "dim_a"),
    ("'9:30'", "9%3A30", "9:30"),
    ("'*'", "%2A", "*"),
    ("'Café'", "Café", "Café"),
    ("'café'", "café", "café"),
];

/// The formulas that the registry gets, over the sums `x` and `y` and the count `n`.
pub const FORMULAS: [(&str, &str); 6] = [
    ("ratio", "x / y"),
    ("excess", "case when x > y then x - y when x < 0 then -1 end"),
    ("fallback", "coalesce(x / y, n)"),
    ("rough", "round(x / y, 1)"),
    ("peak", "greatest(abs(x), y * 1.5)"),
    ("root", "sqrt(x)"),
];

/// Each key, whether it is exact, and its value for the cell `c`.
const KEYS: [(&str, bool, &str); 20] = [
    ("x", true, "c.x"),
    ("y", true, "c.y"),
    ("n", true, "c.n"),
    ("ratio", false, "c.ratio"),
    ("excess", true, "case when c.x > c.y then c.x - c.y when c.x < 0 then -1 end"),
    ("fallback", false, "coalesce(c.ratio, c.n)"),
    ("rough", true, "round(c.ratio, 1)"),
    ("peak", true, "greatest(abs(c.x), c.y * 1.5)"),
    ("root", false, "case when c.x >= 0 then sqrt(c.x) end"),
    ("x_dod", true, "select c.x - x from cell where address = c.address and day = c.day - 1"),
    ("x_wow", true, "select c.x - x from cell where address = c.address and day = c.day - 7"),
    (
        "x_yoy",
        true,
        "select c.x - x from cell where address = c.address and day = (c.day - interval '1 year')::date",
    ),
    ("x_avg_10d", false, "select avg(x) from cell where TEN_DAYS"),
    ("x_std_10d", false, "select coalesce(stddev_samp(x), 0) from cell where TEN_DAYS"),
    ("x_ytd", true, "select coalesce(sum(x), 0) from spread where THIS_YEAR"),
    ("x_rank", true, "select 1 + count(*) from cell where RIVAL and x > c.x having c.n > 0"),
    ("x_pct_of_total", false, "select 100 * c.x / nullif(sum(x), 0) from raw where day = c.day"),
    ("ratio_ytd", false, "select coalesce(sum(x), 0) / nullif(sum(y), 0) from spread where THIS_YEAR"),
    ("ratio_rank", true, "select 1 + count(*) from cell where RIVAL and ratio > c.ratio having c.y <> 0"),
    (
        "ratio_std_10d",
        false,
        "select coalesce(stddev_samp(ratio), 0) from cell where TEN_DAYS having count(ratio) > 0",
    ),
];

const CONDITIONS: [(&str, &str); 3] = [
    ("TEN_DAYS", "address = c.address and day between c.day - 9 and c.day"),
    ("THIS_YEAR", "address = c.address and day between date_trunc('year', c.day)::date and c.day"),
    ("RIVAL", "kept = c.kept and day = c.day and n > 0"),
];

/// SplitMix64, so that a seed gives the same facts for ever.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (z ^ z >> 31) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())]
    }
}

/// Fills the table `raw`, whose dimensions are `a` and `b`. An odd seed reaches back over a year.
pub fn load_facts(project: &Project, seed: u64) {
    let mut dice = Dice(seed);
    let members = [(); 2].map(|()| [(); 3].map(|()| dice.pick(&MEMBERS)));
    let starts: &[_] =
        if seed % 2 == 1 { &["2023-02-22", "2023-12-26", "2024-02-23"] } else { &["2024-02-23"] };
    let facts = (0..15 * starts.len()).map(|_| {
        let day = format!("date '{}' + {}", dice.pick(starts), dice.pick(&[0, 1, 5, 6, 6, 7, 8, 13, 20]));
        let [a, b] = members
            .map(|members| dice.pick(&members))
            .map(|(member, slot, label)| format!("{member}, '{slot}', '{label}'"));
        let wide = format!("{}.{:02}", dice.below(1_000_000), dice.below(100));
        let x = dice.pick(&["null", "0", "1", "1", "-1", "2", "0.25", "-7.5", &wide]).to_owned();
        format!("({day}, {a}, {b}, {x}, {})", dice.pick(&["null", "0", "1", "3", "3", "-3", "7"]))
    });
    project.sql(&format!(
        "create table if not exists raw (day date, a text, a_slot text, a_label text,
                                         b text, b_slot text, b_label text, x numeric(40, 30), y integer);
         truncate raw; insert into raw values {}",
        facts.format(", ")
    ));
}

/// The address and the label of a fact's series in a grouping set, as SQL. Each dimension is one letter.
pub fn naming(dimensions: &str, set: &str) -> (String, String) {
    let slots =
        dimensions.chars().map(|d| if set.contains(d) { format!("{d}_slot") } else { format!("'dim_{d}'") });
    let labels = dimensions.chars().filter(|&d| set.contains(d)).map(|d| format!("{d}_label"));
    let joined = |items: String| format!("array_to_string(array[{items}]::text[], '::')");
    (joined(slots.format(", ").to_string()), joined(labels.format(", ").to_string()))
}

/// The long table's rows: each value by the other columns.
#[derive(PartialEq)]
pub struct Cube(BTreeMap<(String, String), BigDecimal>);

impl Cube {
    /// From rows with the long table's columns.
    #[track_caller]
    pub fn of<S: AsRef<str>>(rows: impl IntoIterator<Item = S>) -> Self {
        let mut cells = BTreeMap::new();
        for row in rows {
            let (level, value, key, place) = row.as_ref().rsplitn(4, '|').collect_tuple().unwrap();
            let twin = cells.insert((key.to_owned(), format!("{place}|{level}")), value.parse().unwrap());
            assert_eq!(twin, None, "{} is repeated", row.as_ref());
        }
        Self(cells)
    }

    /// `sets` lists the dimensions that each grouping set keeps, one letter each.
    pub fn expected(project: &Project, dimensions: &str, sets: &[&str]) -> Self {
        let spread = sets.iter().map(|set| {
            let (address, label) = naming(dimensions, set);
            format!("select '{set}' as kept, {address} as address, {label} as label, day, x, y from raw")
        });
        let keys = KEYS.iter().map(|(key, _, value)| {
            let value =
                CONDITIONS.iter().fold(value.to_string(), |sql, (name, text)| sql.replace(name, text));
            format!("('{key}', ({value})::numeric)")
        });
        Self::of(project.sql(&format!(
            "create temp table spread as {};
             create temp table cell as
             select kept, address, label, day::date, x, y, n, x / nullif(y, 0) as ratio
             from (select distinct kept, address, label from spread) as series,
                  generate_series((select min(day) from raw), (select max(day) from raw), '1 day') as days (day),
                  lateral (select coalesce(sum(x), 0) as x, coalesce(sum(y), 0) as y, count(*) as n from spread
                           where spread.address = series.address and spread.day = days.day) as sums;
             create index on cell (address, day);
             create index on cell (kept, day);
             analyze cell;
             select day, '{}', address, label, key, value, case when key !~ '_' then {} - length(kept) end
             from cell as c, lateral (values {}) as keys (key, value)
             where value <> 0 or value = 0 and n > 0",
            spread.format(" union all "),
            dimensions.chars().map(|d| format!("dim_{d}")).join("::"),
            dimensions.len(),
            keys.format(", ")
        )))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys().map(|(key, _)| key).dedup()
    }

    pub fn key_count(&self) -> usize {
        self.keys().count()
    }

    /// The first few cells in which `found` is wrong.
    pub fn faults_in(&self, found: &Self) -> Vec<String> {
        self.faults_given(found, |key| KEYS.iter().any(|&(known, is_exact, _)| known == key && !is_exact))
    }

    /// The same for other keys, of which those that are `rounded` need only be near.
    pub fn faults_given(&self, found: &Self, rounded: impl Fn(&str) -> bool) -> Vec<String> {
        let is_right = |key: &str, wanted: Option<&BigDecimal>, found: Option<&BigDecimal>| {
            let is_rounded = || rounded(key);
            let is_near = |wanted: &BigDecimal, found: &BigDecimal| {
                (wanted - found).abs() * 1_000_000_000_000_i64 <= wanted.abs() + 1_000_000
            };
            match (wanted, found) {
                (Some(wanted), Some(found)) => wanted == found || is_rounded() && is_near(wanted, found),
                // A value that rounds to 0 needs no row.
                (Some(wanted), None) => {
                    !wanted.is_zero() && is_rounded() && is_near(wanted, &BigDecimal::zero())
                }
                (None, _) => false,
            }
        };
        let cells = self.0.keys().merge(found.0.keys()).dedup();
        let faults = cells.filter_map(|cell| {
            let (wanted, found) = (self.0.get(cell), found.0.get(cell));
            let show = |value: Option<&BigDecimal>| value.map_or("no row".to_owned(), BigDecimal::to_string);
            (!is_right(&cell.0, wanted, found))
                .then(|| format!("{cell:?}: {}, not {}", show(found), show(wanted)))
        });
        faults.take(5).collect()
    }
}
