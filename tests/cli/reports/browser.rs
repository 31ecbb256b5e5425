//! The page as headless Chromium lays it out.

use std::process::Command;

use serde_json::{Value, json};

use super::shop::{AWKWARD, MARKUP, Shop};

const PAYLOAD: &str = r##"
query: {table: metrics}
summary_columns: [trend, std, dod, wow, lwsd, yoy, share]
report_style: {header_bg_color: ivory, font_family: "Liberation Serif, serif", theme: dark}
metric_template:
  - {metric_key: revenue, chart: card, variance_rows: [dod]}
  - {metric_key: revenue, chart: line, by: [product], limit: 3}
  - {metric_key: revenue, chart: bar, by: [product]}
  - {metric_key: revenue, text_bold: true, text_italic: true, cell_bg_color: "#ffeeaa"}
  - {metric_key: revenue, by: [product], indent: 2}
"##;

/// Runs in a page that holds the report in a frame, since the report itself allows no script.
const PROBE: &str = r#"
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const style = selector => frame.contentWindow.getComputedStyle(all(selector)[0]);
  const layout = () => ({
    overflows: page.documentElement.scrollWidth > frame.clientWidth,
    days: all("thead .earlier, thead .latest").filter(heading => heading.offsetWidth > 0).length,
  });
  const seen = { desktop: layout() };
  seen.members = all(".list th bdi").map(label => label.textContent);
  seen.active = all("script, img, link:not([href^='data:']), iframe").length;
  seen.requests = frame.contentWindow.performance.getEntriesByType("resource").length;
  seen.lines = all(".plot path").filter(path => path.getBoundingClientRect().width > 100).length;
  seen.bars = all(".track span").map(bar => bar.getBoundingClientRect().width);
  const row = style(".single th");
  seen.look = [style("body").backgroundColor, style("header").backgroundColor, style("header").color,
               style("body").fontFamily.split(",")[0], row.fontWeight, row.fontStyle, row.color,
               style(".list th[scope=row]").paddingLeft];
  frame.width = 360;
  frame.getBoundingClientRect();
  seen.phone = layout();
  page.querySelector(".more input").click();
  seen.opened = layout();
  document.body.textContent = "[[" + encodeURIComponent(JSON.stringify(seen)) + "]]";
};
frame.srcdoc = report;
"#;

#[test]
fn the_page_fits_a_desktop_and_a_phone_and_loads_nothing() {
    let mut names = ["chromium", "chromium-browser", "google-chrome"].into_iter();
    let chromium = names.find_map(|name| which::which(name).ok()).expect("this test needs Chromium");
    let report = json!(Shop::awkward().page(PAYLOAD, "")).to_string().replace('<', "\\u003c");
    let folder = tempfile::tempdir().unwrap();
    let probe = folder.path().join("probe.html");
    let frame = "<meta charset=utf-8><body><iframe width=1280 height=800></iframe>";
    std::fs::write(&probe, format!("{frame}<script>const report = {report};{PROBE}</script>")).unwrap();
    let output = Command::new(chromium)
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
        ])
        .args(["--no-first-run", "--dump-dom"])
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(format!("file://{}", probe.display()))
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<body>[[").and_then(|(_, rest)| rest.split_once("]]"));
    let (seen, _) = seen.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr)));
    let seen: Value =
        serde_json::from_slice(&percent_encoding::percent_decode_str(seen).collect::<Vec<_>>()).unwrap();

    assert_eq!(seen["desktop"], json!({ "overflows": false, "days": 4 }));
    assert_eq!(seen["phone"], json!({ "overflows": false, "days": 1 }));
    assert_eq!(seen["opened"], json!({ "overflows": false, "days": 4 }));
    assert_eq!([&seen["active"], &seen["requests"], &seen["lines"]], [0, 0, 4]);
    assert!(seen["members"].as_array().unwrap().contains(&json!(MARKUP)), "{seen}");
    let bars: Vec<f64> = serde_json::from_value(seen["bars"].clone()).unwrap();
    assert!(bars.len() == AWKWARD.len() && bars.is_sorted_by(|a, b| a > b), "{bars:?}");
    let (night, ivory, dark_ink) = ("rgb(12, 17, 27)", "rgb(255, 255, 240)", "rgb(22, 32, 46)");
    assert_eq!(
        seen["look"],
        json!([night, ivory, dark_ink, "\"Liberation Serif\"", "650", "italic", dark_ink, "50px"])
    );
}
