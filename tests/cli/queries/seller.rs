//! The figures of `examples/seller`.

use bigdecimal::BigDecimal;
use serde_json::{Value, json};

use super::reply::{Reply, ask, ask_both};
use crate::harness::Project;
use crate::serve::{Listening, agent};

const APRIL: &str = "--granularity monthly --from 2026-04-01 --to 2026-04-30";
const SELLER: &str = "--filter seller_id=AGBDRQ8IA12WY";

fn seller() -> Project {
    let project = Project::copy_of("examples/seller").started();
    project.ok("run");
    project
}

fn send(site: &Listening, token: &str, request: Value) -> String {
    let call = agent()
        .post(format!("{}/api/query", site.url))
        .header("Authorization", format!("Bearer {}", token.trim()));
    call.send_json(request).unwrap().body_mut().read_to_string().unwrap()
}

fn post(site: &Listening, token: &str, request: Value) -> Reply {
    let body = send(site, token, request);
    serde_json::from_str(&body).expect(&body)
}

fn number(text: &str) -> BigDecimal {
    text.parse().unwrap()
}

#[test]
fn april_adds_up_the_same_at_every_grain() {
    let project = seller();
    for (dimension, rows) in [("", 1), ("seller_id", 1), ("parent_asin", 5), ("child_asin", 9), ("sku", 15)] {
        let by = if dimension.is_empty() { String::new() } else { format!("--dimensions {dimension}") };
        let alone = ask_both(&project, &format!("pnl_sales {APRIL} {by}"));
        assert_eq!((alone.results.len(), alone.sum("pnl_sales")), (rows, number("12809.59")));

        let joined =
            ask(&project, &format!("pnl_sales,pnl_mb_commission_amt,ad_spend,sessions {APRIL} {by}"));
        assert_eq!(joined.sum("pnl_sales"), number("12809.59"));
        assert_eq!(joined.sum("pnl_mb_commission_amt").round(2), number("768.58"));
        assert_eq!([joined.sum("ad_spend"), joined.sum("sessions")], ["298.35", "969"].map(number));
    }
}

#[test]
fn sku_pays_the_rate_of_the_whole_brand_whatever_the_filter() {
    let project = seller();
    let commission =
        |options: &str| ask(&project, &format!("pnl_mb_commission_amt --dimensions sku {options}")).totals();
    assert_eq!(
        commission(&format!("{APRIL} --filter child_asin=B0X...")),
        ["SKU-A 6", "SKU-B 12", "SKU-C 18"]
    );
    assert_eq!(commission(&format!("{APRIL} --filter sku=SKU-A")), ["SKU-A 6"]);
    assert_eq!(commission("--from 2026-04-20 --filter sku=SKU-A"), ["SKU-A 3"]);
}

#[test]
fn commission_follows_the_latest_terms_and_the_granularity() {
    let project = seller();
    project
        .write("models/rate.yml", "metrics: [{key: rate, formula: 100 * pnl_mb_commission_amt / pnl_sales}]");
    let rates = |asin: &str, granularity: &str| {
        let reply = ask(&project, &format!("rate --filter child_asin={asin} --granularity {granularity}"));
        reply.results.iter().map(|row| row.metrics["rate"].to_string()).collect::<Vec<_>>()
    };
    // The brand sells 8,787.40, 12,551.22 and 12,809.59 a month. B0Y... has terms of its own.
    assert_eq!([rates("B0X...", "monthly"), rates("B0Y...", "monthly")], [["6", "6", "6"], ["4", "6", "6"]]);
    assert_eq!([rates("B0X...", "quarterly"), rates("B0Y...", "quarterly")], [["9", "6"], ["7", "6"]]);
    assert_eq!([rates("B0X...", "weekly"), rates("B0Y...", "weekly")], [["9"; 6], ["7"; 6]]);
    assert_eq!(rates("B0M...", "monthly"), ["5", "5"]);
    project
        .cube("query --metrics pnl_pre_ad_margin --granularity daily")
        .exits(2)
        .says("pnl_mb_commission_amt");
}

#[test]
fn margin_takes_off_every_cost_and_names_the_sku_that_lacks_one() {
    let project = seller();
    let keys = "pnl_landed_cogs_amt,pnl_fbm_shipping_fees_amt,pnl_pre_ad_margin,pnl_pre_ad_margin_pct,pnl_post_ad_margin";
    let reply =
        ask(&project, &format!("{keys} --dimensions sku --filter sku=SKU-A,SKU-C,SKU-NEW,SKU-O {APRIL}"));
    let expected = [
        "SKU-A 32 0 34.2 34.2 11.25",
        "SKU-C 96 54 87 29 87",
        "SKU-NEW 0 0 0 null -38.25",
        "SKU-O 0 0 566.0106 64.429942 566.0106",
    ];
    assert_eq!(reply.totals(), expected);
    let entity = "child_asin=B0W... parent_asin=P-SCALE seller_id=AGBDRQ8IA12WY sku=SKU-O";
    assert_eq!(
        reply.errors(),
        [format!("{entity} lacks pnl_landed_cogs_amt in 2 from 2026-04-15 to 2026-04-30")]
    );
}

#[test]
fn ads_are_split_by_a_lookup_and_by_a_classification() {
    let project = seller();
    let families = ask_both(&project, &format!("ad_spend --dimensions parent_asin {APRIL}"));
    assert_eq!(families.totals(), ["P-GRINDER 76.5", "P-KETTLE 183.6", "P-SCALE 38.25"]);
    let types = ask(&project, &format!("targeting_spend --dimensions campaign_type {APRIL}"));
    assert_eq!(types.totals(), ["Auto 104.43", "Manual 193.92"]);
    let mismatch = project.cube("query --metrics pnl_sales,targeting_spend --dimensions campaign_type");
    mismatch.exits(2).says("`campaign_type`").says("rpt_pnl_sku_economics");
}

#[test]
fn organic_sales_have_a_floor_each_day_and_shares_accumulate() {
    let project = seller();
    let organic = ask_both(&project, &format!("pnl_sales,organic_sales --filter sku=SKU-A {APRIL}"));
    assert_eq!(organic.totals(), ["100 25"]);
    let shares = ask(
        &project,
        &format!("pnl_sales_cumulative_pct --dimensions sku --filter child_asin=B0X... {APRIL}"),
    );
    assert_eq!(shares.totals(), ["SKU-A 100", "SKU-B 83.333333", "SKU-C 50"]);
}

#[test]
fn cube_of_enriched_metrics_answers_as_the_facts_do() {
    let project = seller();
    let keys = "pnl_landed_cogs_amt,pnl_fbm_shipping_fees_amt_ytd,organic_sales_mom,ad_spend";
    assert_eq!(
        ask_both(&project, &format!("{keys} --dimensions parent_asin,sku {SELLER}")).summary.len(),
        16
    );
    let sellers = ask_both(&project, "pnl_sales --dimensions seller_id");
    assert_eq!(sellers.gaps(), ["A2M4PLEWOOD7C 2026-04-01", "AGBDRQ8IA12WY"]);
    project.edit("models/seller_daily.sql", "'pnl_sales'", "'pnl_pre_ad_margin'");
    project.cube("run").exits(2).says("pnl_mb_commission_amt");
}

#[test]
fn request_over_http_gives_the_margins_of_two_listings() {
    let project = seller();
    let token = project.ok("token add finance").stdout;
    let site = Listening::site(&project);
    let request = json!({
        "metrics": ["pnl_sales", "pnl_pre_ad_margin", "pnl_pre_ad_margin_pct"],
        "dimensions": ["sku"],
        "filters": {"child_asin": ["B0X...", "B0Y..."]},
        "granularity": "monthly",
        "date_range_start": "2026-04-01",
        "date_range_end": "2026-04-30",
        "seller_id": "AGBDRQ8IA12WY",
        "marketplace": "US",
    });
    let expected = [
        "2026-04-01 SKU-A 100 34.2 34.2",
        "2026-04-01 SKU-B 200 68.4 34.2",
        "2026-04-01 SKU-C 300 87 29",
        "2026-04-01 SKU-D 1919.52 748.4288 38.990414",
        "2026-04-01 SKU-E 399.9 142.926 35.740435",
    ];
    assert_eq!(post(&site, &token, request).rows(), expected);
}

#[test]
fn sellers_token_gets_its_own_figures_from_every_enricher() {
    let project = seller();
    let token = project.ok("token add maple --only seller_id=A2M4PLEWOOD7C").stdout;
    let keys = [
        "pnl_mb_commission_amt",
        "pnl_landed_cogs_amt",
        "organic_sales",
        "pnl_sales_cumulative_pct",
        "ad_spend",
    ];
    let reply =
        post(&Listening::site(&project), &token, json!({"metrics": keys, "dimensions": ["parent_asin"]}));
    assert_eq!(reply.totals(), ["P-BOARD 100 721 1680 100 38.4"]);
    assert_eq!(reply.errors(), [""; 0]);
}

#[test]
fn sellers_token_is_refused_an_enricher_that_could_read_other_sellers() {
    let project = seller();
    project.edit("enrichers/mb_commission.sql", "partition_by=['seller_id', ", "partition_by=[");
    let token = project.ok("token add maple --only seller_id=A2M4PLEWOOD7C").stdout;
    let body = send(&Listening::site(&project), &token, json!({"metrics": ["pnl_pre_ad_margin"]}));
    assert!(body.contains("mb_commission") && !body.contains("results"), "{body}");
}

#[test]
fn limited_token_learns_nothing_from_balances_or_lookups() {
    let project = super::shop::of("('2024-01-01', 'A', 10), ('2024-01-09', 'B', 7)");
    project.metric("held", "sources: [{table: facts, column: x}]\n    aggregation_rule: closing_balance");
    project.enriched_dimension("rivals", "dimensions=['item']", "string_agg(item, ',') over ()", "");
    project.first_stage("", "'x', 'held'").ok("run");
    let (token, site) = (project.ok("token add a --only item=A").stdout, Listening::site(&project));
    assert_eq!(post(&site, &token, json!({"metrics": ["held"]})).totals(), ["10"]);
    for request in
        [json!({"metrics": ["held"], "source": "cube"}), json!({"metrics": ["x"], "dimensions": ["rivals"]})]
    {
        let body = send(&site, &token, request);
        assert!(body.contains("facts of every `item`") && !body.contains("results"), "{body}");
    }
}

#[test]
fn server_follows_an_edited_enricher() {
    let project = super::shop::of("('2024-01-01', 'A', 10)");
    project.enriched("fee", "metrics=['x']", "x * 2", "").ok("run");
    let (token, site) = (project.ok("token add all").stdout, Listening::site(&project));
    let fee = || post(&site, &token, json!({"metrics": ["fee"]})).totals();
    assert_eq!(fee(), ["20"]);
    project.edit("enrichers/fee.sql", "x * 2", "x * 3");
    crate::harness::eventually(|| fee() == ["30"]);
}
