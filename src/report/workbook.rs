//! A sheet as an Excel workbook. Text is written as text, so no member can become a formula.

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::civil::Date;
use rust_xlsxwriter::{ExcelDateTime, Format, FormatAlign, Workbook, Worksheet, XlsxError};

use super::export::Line;
use super::sheet::{Sheet, change_format};
use crate::metrics::NumberFormat;
use crate::project::report::{Colour, Emphasis, Style};

type Result<T = ()> = std::result::Result<T, XlsxError>;

const LABELS: [&str; 3] = ["Block", "Row", "Measure"];

pub fn xlsx(sheet: &Sheet) -> Result<Vec<u8>> {
    let mut workbook = Workbook::new();
    write_report(workbook.add_worksheet().set_name("Report")?, sheet)?;
    if sheet.lines().any(|line| !line.row.trend.is_empty()) {
        write_trends(workbook.add_worksheet().set_name("Trends")?, sheet)?;
    }
    workbook.save_to_buffer()
}

fn write_report(page: &mut Worksheet, sheet: &Sheet) -> Result {
    let Sheet { report, source, days, .. } = sheet;
    page.write_string_with_format(0, 0, &report.title, &Format::new().set_bold().set_font_size(16))?;
    let timeline = &source.timeline;
    let as_of = if timeline.is_daily() { days.day().to_string() } else { timeline.name(days.day()) };
    let mut notes = vec![format!("As of {as_of}. {} has data through {}.", source.name, timeline.range.last)];
    notes.extend(source.built_at.map(|time| format!("Built {}.", time.strftime("%Y-%m-%d %H:%M UTC"))));
    notes.extend(source.filters.iter().map(|filter| format!("Filter: {filter}")));
    notes.extend(sheet.warnings.iter().cloned());
    page.write_column(1, 0, &notes)?;

    let (top, summaries) = (notes.len() as u32 + 2, sheet.numeric_summaries());
    let heading = heading_format(&report.style);
    page.write_row_with_format(top, 0, LABELS, &heading)?;
    let heading = heading.set_align(FormatAlign::Right).set_text_wrap();
    let mut columns = LABELS.len() as u16..;
    for (day, column) in sheet.dates().into_iter().zip(&mut columns) {
        if timeline.is_daily() {
            write_day(page, top, column, day, heading.clone())?;
        } else {
            let text = format!("{}\n{}", timeline.heading(day), timeline.detail(day));
            page.write_string_with_format(top, column, text.trim_end(), &heading)?;
        }
    }
    for (summary, column) in summaries.iter().zip(&mut columns) {
        let (title, detail) = sheet.heading(*summary);
        page.write_string_with_format(top, column, format!("{title}\n{detail}"), &heading)?;
    }

    for (line, row) in sheet.lines().zip(top + 1..) {
        let Line { section, variance, .. } = line;
        let look = match variance {
            Some(_) => Format::new().set_italic().set_font_color(0x66_70_85),
            None => emphasis_format(&section.block.emphasis),
        };
        let measure = variance
            .map_or_else(|| section.block.key.clone(), |of| format!("{} %", of.abbreviation(timeline.grain)));
        page.write_row_with_format(row, 0, [&section.heading(), &line.row.label, &measure], &look)?;
        let format = if variance.is_some() { change_format() } else { section.format.clone() };
        let values = line.values.iter().map(|value| (value.as_ref(), format.clone()));
        let summaries = summaries.iter().map(|&of| (line.summary(of), section.summary_format(of)));
        for ((value, format), column) in values.chain(summaries).zip(LABELS.len() as u16..) {
            write_number(page, row, column, value, look.clone().set_num_format(code(&format)))?;
        }
    }
    page.set_column_range_width(0, 1, 30)?.set_column_range_width(2, columns.start - 1, 16)?;
    page.set_freeze_panes(top + 1, 2)?.set_row_height(top, 32)?.set_landscape().set_print_fit_to_pages(1, 0);
    Ok(())
}

/// The points of each sparkline and line chart.
fn write_trends(page: &mut Worksheet, sheet: &Sheet) -> Result {
    page.write_row_with_format(
        0,
        0,
        ["Block", "Row", "Date", "Value", "Days covered"],
        &heading_format(&sheet.report.style),
    )?;
    let (timeline, mut rows) = (&sheet.source.timeline, 1..);
    for Line { section, row: own, .. } in sheet.lines().filter(|line| line.variance.is_none()) {
        for ((day, value), row) in own.trend.iter().zip(&mut rows) {
            page.write_row(row, 0, [&section.heading(), &own.label])?;
            write_day(page, row, 2, *day, Format::new())?;
            write_number(page, row, 3, value.as_ref(), Format::new().set_num_format(code(&section.format)))?;
            let days = own.trend_days(timeline).unwrap_or_else(|| timeline.days_of(*day).len());
            page.write_number(row, 4, days as f64)?.write(row, 5, timeline.mark(*day))?;
        }
    }
    page.set_column_range_width(0, 1, 30)?.set_column_range_width(2, 4, 16)?.set_freeze_panes(1, 0)?;
    Ok(())
}

fn write_day(page: &mut Worksheet, row: u32, column: u16, day: Date, format: Format) -> Result {
    match ExcelDateTime::from_ymd(day.year() as u16, day.month() as u8, day.day() as u8) {
        Ok(day) => page.write_datetime_with_format(row, column, day, &format.set_num_format("yyyy-mm-dd")),
        // Excel's calendar begins in 1900.
        Err(_) => page.write_string_with_format(row, column, day.to_string(), &format),
    }
    .map(drop)
}

fn write_number(
    page: &mut Worksheet,
    row: u32,
    column: u16,
    value: Option<&BigDecimal>,
    format: Format,
) -> Result {
    match value.and_then(BigDecimal::to_f64) {
        Some(value) => page.write_number_with_format(row, column, value, &format),
        None => page.write_blank(row, column, &format),
    }
    .map(drop)
}

fn heading_format(style: &Style) -> Format {
    let background = style.header_background.map_or(0x14_28_4b, Colour::rgb);
    let ink = style.header_ink.map_or(0xff_ff_ff, Colour::rgb);
    Format::new().set_bold().set_background_color(background).set_font_color(ink)
}

fn emphasis_format(emphasis: &Emphasis) -> Format {
    let mut format = Format::new();
    if emphasis.bold {
        format = format.set_bold();
    }
    if emphasis.italic {
        format = format.set_italic();
    }
    if let Some(background) = emphasis.background {
        format = format.set_background_color(background.rgb());
    }
    if let Some(ink) = emphasis.ink {
        format = format.set_font_color(ink.rgb());
    }
    format
}

/// The same format in Excel's notation.
fn code(format: &NumberFormat) -> String {
    let literal = |text: &str| text.chars().flat_map(|c| ['\\', c]).collect::<String>();
    let whole = if format.thousands { "#,##0" } else { "0" };
    let digits = match format.places {
        Some(0) => whole.to_owned(),
        Some(places) => format!("{whole}.{}", "0".repeat(places.min(30).into())),
        None => format!("{whole}.0#####"),
    };
    let percent = if format.percent { "%" } else { "" };
    let code = format!("{}{digits}{percent}{}", literal(&format.prefix), literal(&format.suffix));
    if format.plus { format!("+{code};-{code};{code}") } else { code }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_keep_their_meaning_in_excel() {
        for (python, excel) in [
            ("${value:,.0f}", r"\$#,##0"),
            ("{value:.1%}", "0.0%"),
            ("{value:+.1f}%", r"+0.0\%;-0.0\%;0.0\%"),
            ("{value:d} \"m", r#"0\ \"\m"#),
        ] {
            assert_eq!(code(&python.parse().unwrap()), excel);
        }
    }
}
