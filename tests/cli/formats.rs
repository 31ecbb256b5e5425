//! Seeds from Excel workbooks and Parquet files.

use std::io::{Cursor, Write};

use parquet::data_type::{ByteArrayType, DataType, Int32Type, Int64Type, Int96, Int96Type};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::harness::Project;

const CSV: &str = "day,city,zip,amount,paid
2024-01-31,Zürich,00501,0.3,true
2024-02-29,,10001,1250,false
";

/// The table of `CSV`, from the cell B3.
fn orders(name: &str) -> Worksheet {
    let (mut sheet, date) = (Worksheet::new(), Format::new().set_num_format("dd/mm/yy"));
    sheet.set_name(name).unwrap().write_row(2, 1, ["day", "city", "zip", "amount", "paid"]).unwrap();
    for (row, day, zip, paid) in [(3, "2024-01-31", "00501", true), (5, "2024-02-29", "10001", false)] {
        sheet.write_with_format(row, 1, ExcelDateTime::parse_from_str(day).unwrap(), &date).unwrap();
        sheet.write(row, 3, zip).unwrap().write(row, 5, paid).unwrap();
    }
    sheet.write(3, 2, " Zu\u{308}rich ").unwrap().write(3, 4, 0.1 + 0.2).unwrap();
    sheet.write(5, 4, Formula::new("=1000+250").set_result("1250")).unwrap();
    sheet
}

fn workbook(sheets: impl IntoIterator<Item = Worksheet>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    sheets.into_iter().for_each(|sheet| workbook.push_worksheet(sheet));
    workbook.save_to_buffer().unwrap()
}

/// A workbook of `orders` whose sheet is as another program might write it.
fn rewritten(edit: impl Fn(String) -> String) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(workbook([orders("Orders")]))).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let text = std::io::read_to_string(old.by_index(index).unwrap()).unwrap();
        new.start_file(old.name_for_index(index).unwrap().unwrap(), SimpleFileOptions::default()).unwrap();
        new.write_all(if text.contains("<sheetData>") { edit(text) } else { text }.as_bytes()).unwrap();
    }
    new.finish().unwrap().into_inner()
}

fn parquet(schema: &str, fill: impl FnOnce(&mut SerializedRowGroupWriter<Vec<u8>>)) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {schema} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    fill(&mut group);
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    values: &[T::T],
    levels: Option<&[i16]>,
) {
    let mut writer = group.next_column().unwrap().unwrap();
    writer
        .typed::<T>()
        .write_batch(values, levels, levels.map(|levels| vec![0; levels.len()]).as_deref())
        .unwrap();
    writer.close().unwrap();
}

fn with_seed(name: &str, contents: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write("seeds/plain.csv", CSV).write(&format!("seeds/{name}"), contents).url();
    project
}

#[track_caller]
fn assert_same_as_csv(project: &Project) {
    project.ok("seed");
    assert_eq!(project.value("select count(*) from orders natural join plain"), "1");
    let rows = |table| project.sql(&format!("select day, city, zip, trim_scale(amount), paid from {table}"));
    assert_eq!(rows("orders"), rows("plain"));
}

#[test]
fn a_sheet_among_notes_and_hidden_ones_equals_its_csv() {
    let (mut notes, mut titled, mut hidden) = (Worksheet::new(), orders("Orders"), orders("Old"));
    notes.write_column(0, 0, ["Read me", "Exported on Monday"]).unwrap();
    titled.write(0, 1, "Orders of 2024").unwrap();
    titled.write_blank(1_048_575, 16_383, &Format::new().set_bold()).unwrap();
    hidden.set_hidden(true);
    assert_same_as_csv(&with_seed("orders.xlsx", workbook([notes, titled, hidden])));
}

#[test]
fn a_merged_label_is_on_each_of_its_rows_and_a_merged_number_on_one() {
    let (mut sheet, plain) = (Worksheet::new(), Format::new());
    sheet.write_row(0, 0, ["region", "shop", "rent", "manager"]).unwrap();
    sheet.write_column(1, 1, ["a", "b", "c", "d"]).unwrap();
    for (row, column, text) in [(1, 0, "East"), (1, 2, "100"), (3, 3, "Ann")] {
        sheet.merge_range(row, column, row + 1, column, text, &plain).unwrap();
    }
    let project = with_seed("shops.xlsx", workbook([sheet]));
    project.ok("seed");
    let expected = ["East|a|100|NULL", "East|b|NULL|NULL", "NULL|c|NULL|Ann", "NULL|d|NULL|Ann"];
    assert_eq!(project.sql("table shops"), expected);
}

#[test]
fn a_merged_header_over_years_is_refused_until_skip_rows_joins_them() {
    let (mut sheet, plain) = (Worksheet::new(), Format::new());
    sheet.merge_range(0, 0, 1, 0, "Region", &plain).unwrap();
    sheet.merge_range(0, 1, 0, 2, "Actual", &plain).unwrap();
    sheet.merge_range(0, 3, 0, 4, "Plan", &plain).unwrap();
    sheet.write_row_matrix(1, 1, [[2023, 2024, 2023, 2024], [1, 2, 3, 4]]).unwrap().write(2, 0, "N").unwrap();
    let project = with_seed("sales.xlsx", workbook([sheet]));
    project.cube("seed").exits(1).says("sales.xlsx:2").says("`skip_rows` to 1");
    project.write("seeds/schema.yml", "seeds:\n  - name: sales\n    config: {skip_rows: 1}\n").ok("seed");
    assert_eq!(project.sql("select region, actual_2024, plan_2023 from sales"), ["N|2|3"]);
}

#[test]
fn of_several_tables_the_setting_names_one() {
    let mut other = Worksheet::new();
    other.set_name("Returns").unwrap().write_row_matrix(0, 0, [["a", "b"], ["c", "d"]]).unwrap();
    let project = with_seed("orders.xlsx", workbook([other, orders("Orders")]));
    project.cube("seed").exits(1).says("`Returns`, `Orders`").says("`sheet`");
    project.write("seeds/schema.yml", "seeds:\n  - name: orders\n    config: {sheet: Ordrs}\n");
    project.cube("seed").exits(1).says("did you mean `Orders`?");
    assert_same_as_csv(project.edit("seeds/schema.yml", "Ordrs", "orders"));
}

#[test]
fn a_workbook_that_cannot_be_read_says_why() {
    let whole = workbook([orders("Orders")]);
    let project = with_seed("orders.xlsx", &whole[..whole.len() / 2]);
    let seed = |contents: Vec<u8>| project.write("seeds/orders.xlsx", contents).cube("seed").exits(1);
    project.cube("seed").exits(1).says("orders.xlsx is damaged");
    seed(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".repeat(100)).says("the old .xls format");
    let mut stray = orders("Orders");
    stray.write(1_048_575, 16_383, "x").unwrap();
    seed(workbook([stray])).says("orders.xlsx:1048576");
    seed(workbook([Worksheet::new()])).says("no visible sheet");
    seed(rewritten(|xml| xml.replace("<v>1250</v>", "<v></v>")))
        .says("orders.xlsx:6")
        .says("without its result");
    seed(rewritten(|xml| xml + &" ".repeat(101 << 20))).says("unzips to 101 MB");
}

#[test]
fn a_parquet_file_equals_its_csv() {
    let schema = "required int32 day (DATE); optional binary city (STRING); required binary zip (ENUM);
                  required int32 amount (DECIMAL(9,2)); required boolean paid;";
    let file = parquet(schema, |group| {
        column::<Int32Type>(group, &[19_753, 19_782], None);
        column::<ByteArrayType>(group, &["Zürich".into()], Some(&[1, 0]));
        column::<ByteArrayType>(group, &["00501".into(), "10001".into()], None);
        column::<Int32Type>(group, &[30, 125_000], None);
        column::<parquet::data_type::BoolType>(group, &[true, false], None);
    });
    assert_same_as_csv(&with_seed("orders.parquet", file));
}

#[test]
fn other_writers_types_are_read_exactly() {
    let schema =
        "required int32 a (UINT_32); required int64 b (UINT_64); required int64 c (TIMESTAMP(NANOS,false));
                  required int64 d (TIMESTAMP_MILLIS); required int96 e; required int32 f (TIME_MILLIS);
                  required binary g (DECIMAL(50,3));";
    let file = parquet(schema, |group| {
        column::<Int32Type>(group, &[-1], None);
        [-1, -1, 1500].into_iter().for_each(|value| column::<Int64Type>(group, &[value], None));
        column::<Int96Type>(group, &[Int96::from(vec![1_000_000_000, 0, 2_440_589])], None);
        column::<Int32Type>(group, &[3_600_001], None);
        column::<ByteArrayType>(group, &[vec![0xff; 20].into()], None);
    });
    let project = with_seed("kinds.parquet", file);
    project.ok("seed");
    assert_eq!(
        project.value("select a, b, c, extract(epoch from d), e, f, g from kinds"),
        "4294967295|18446744073709551615|1969-12-31 23:59:59.999999|1.500000|1970-01-02 00:00:01|01:00:00.001|-0.001"
    );
}

#[test]
fn a_parquet_file_that_cannot_be_read_says_why() {
    let project = with_seed("orders.parquet", CSV);
    let seed = |contents: Vec<u8>| project.write("seeds/orders.parquet", contents).cube("seed").exits(1);
    project.cube("seed").exits(1).says("is not a Parquet file");
    let nested = "optional group address { optional int32 zip; }";
    seed(parquet(nested, |group| column::<Int32Type>(group, &[1], Some(&[2]))))
        .says("`address`")
        .says("nested");
    seed(parquet("required int32 day (DATE);", |group| column::<Int32Type>(group, &[0, 20_240_101], None)))
        .says("`day`")
        .says("at row 2");
}
