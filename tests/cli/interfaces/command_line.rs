//! `cube query` and `cube compare`.

use super::shop;
use crate::harness::{Outcome, Project, psql};

#[test]
fn a_table_is_formatted_and_csv_is_exact() {
    let project = shop();
    let table = project.ok("query --metrics amount,cost --dimensions product --filter seller_id=Acme");
    insta::assert_snapshot!(table.stdout, @r"
    period      product        amount  cost
    2024-01-01  Desk        $1,000.50   400
    2024-01-01  Lamp, tall    $200.00     0
    2024-02-01  Desk        $1,500.00   500
    2024-02-01  (null)         $30.00    10

    Summary, 2024-01-05 to 2024-02-04
    product        amount  cost  missing_periods
    Desk        $2,500.50   900
    Lamp, tall    $200.00     0  2024-02-01
    (null)         $30.00    10  2024-01-01
    ");
    assert!(table.stderr.contains("no `cost` in 1 fact from 2024-01-20"), "{}", table.stderr);
    assert!(table.stderr.contains("product Lamp, tall"), "{}", table.stderr);

    let csv = "query --metrics amount --dimensions product --format csv";
    assert_eq!(
        project.ok(&format!("{csv} --order-by -amount --limit 2")).says("warning").stdout,
        "period,product,amount\n2024-02-01,Sofa,7777777777777777.77\n2024-02-01,Desk,1500\n"
    );
    let filters = ["--filter", "product=\"Lamp, tall\"", "--filter", "product=(null)"];
    assert_eq!(
        Outcome::of(project.command(csv).args(filters)).exits(0).stdout,
        "period,product,amount\n2024-01-01,\"Lamp, tall\",200\n2024-02-01,,30\n"
    );
    assert_eq!(project.ok(&format!("{csv} --filter product=Bed")).stdout, "period,product,amount\n");
    assert_eq!(
        project.ok(&format!("{csv} --from-cube")).says("From daily, build").stdout,
        project.ok(csv).stdout
    );

    let script = project.ok("query --metrics amount --filter product=Sofa --explain").stdout;
    Outcome::of(&mut psql(project.url(), &script)).exits(0);
    assert!(script.contains("Sofa") && !script.contains("7777"), "{script}");
    project.cube("query --metrics amuont").exits(2).says("did you mean `amount`?");
    project.sql("drop table facts cascade");
    assert_eq!(project.cube("query --metrics amount").says("facts").stdout, "");
}

#[test]
fn a_month_is_compared_with_the_month_before() {
    let project = shop();
    let february = "compare --metrics amount --filter product=Desk --from 2024-02-01 --to 2024-02-29";
    insta::assert_snapshot!(project.ok(february).stdout, @r"
    2024-02-01 to 2024-02-29, against 2024-01-01 to 2024-01-31
    metric    current   previous    change  change_pct
    amount  $1,500.00  $1,000.50  +$499.50      +49.9%
    ");
    assert_eq!(
        project
            .ok(&format!("{february} --against-from 2024-01-05 --against-to 2024-02-03 --format csv"))
            .stdout
            .lines()
            .nth(1)
            .map(|row| &row[..26]),
        Some("amount,1500,2500.5,-1000.5")
    );
    project
        .cube(&format!("{february} --against-from 2024-01-05 --against-to 2024-01-01"))
        .exits(2)
        .says("after its end");
}

#[test]
fn a_wrong_command_line_is_refused_with_a_remedy() {
    let project = Project::new();
    for (arguments, remedy) in [
        ("query -m a --from yesterday", "write one like 2024-06-30"),
        ("query -m a --granularity montly", "did you mean `monthly`?"),
        ("query -m a --filter region", "region=East,West"),
        ("query -m a --filter region=", "(empty)"),
        ("compare -m a --from 2024-01-01", "--to"),
        ("compare -m a --from 2024-01-01 --to 2024-01-02 --against-from 2023-01-01", "--against-to"),
    ] {
        project.cube(arguments).exits(2).says(remedy);
    }
}

#[test]
fn a_summary_with_no_missing_periods_has_no_such_column() {
    let (project, query) = (shop(), "query --metrics amount --filter product=Desk");
    let table = project.ok(query).stdout;
    assert!(table.ends_with("   amount\n$2,500.50\n"), "{table}");
    project.ok(&format!("{query} --format json")).says("\"missing_periods\":[]");
}
