//! Streams a Parquet file, with each value as the text that PostgreSQL reads.

use std::fmt::Write;
use std::fs::File;
use std::path::Path;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::Type;

use super::record::{Record, Records};
use crate::diagnostic::{Context, Diagnostic, Result, problem};

const BATCH_ROWS: usize = 1024;
const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Why a value cannot be read.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The header is line 0, so that a row's line is its number.
pub fn open(path: &Path, name: &str) -> Result<Box<dyn Records>> {
    let file = File::open(path).context(format_args!("cannot read {name}"))?;
    let file = SerializedFileReader::new(file)
        .map_err(|error| problem!("{name} is damaged, or is not a Parquet file").note(error.to_string()))?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    let (meanings, types) =
        fields.iter().map(|field| describe(field, name)).try_collect::<_, (Vec<_>, Vec<_>), _>()?;
    let names = fields.iter().map(|field| field.name().to_owned()).collect_vec();
    let batch = vec![Record::default(); names.len()];
    let (readers, next_group, left_in_group, next_in_batch, line) = Default::default();
    let name = name.to_owned();
    Ok(Box::new(Rows {
        name,
        file,
        names,
        types,
        meanings,
        readers,
        next_group,
        left_in_group,
        batch,
        next_in_batch,
        line,
    }))
}

struct Rows {
    name: String,
    file: SerializedFileReader<File>,
    names: Vec<String>,
    types: Vec<String>,
    meanings: Vec<Meaning>,
    readers: Vec<ColumnReader>,
    next_group: usize,
    left_in_group: usize,
    /// The cells of some rows, one record for each column.
    batch: Vec<Record>,
    next_in_batch: usize,
    line: u64,
}

impl Records for Rows {
    fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.start(self.line);
        if self.line == 0 {
            self.names.iter().for_each(|name| record.push(Some(name)));
        } else {
            let Some(first) = self.batch.first() else { return Ok(false) };
            if self.next_in_batch == first.len() {
                match self.read_batch()? {
                    0 => return Ok(false),
                    _ => self.next_in_batch = 0,
                }
            }
            self.batch.iter().for_each(|column| record.push(column.cell(self.next_in_batch)));
            self.next_in_batch += 1;
        }
        self.line += 1;
        Ok(true)
    }

    fn types(&self) -> Option<&[String]> {
        Some(&self.types)
    }
}

impl Rows {
    /// Gives the number of rows.
    fn read_batch(&mut self) -> Result<usize> {
        while self.left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(0);
            }
            let damaged = format!("{} is damaged", self.name);
            let group = self.file.get_row_group(self.next_group).context(&damaged)?;
            let readers = (0..self.names.len()).map(|column| group.get_column_reader(column));
            self.readers = readers.collect::<Result<_, _>>().context(&damaged)?;
            self.left_in_group = group.metadata().num_rows().try_into().context(&damaged)?;
            self.next_group += 1;
        }
        let rows = self.left_in_group.min(BATCH_ROWS);
        self.left_in_group -= rows;
        for (column, (reader, cells)) in self.readers.iter_mut().zip(&mut self.batch).enumerate() {
            self.meanings[column].read(reader, rows, cells).map_err(|error| {
                let (column, row) = (&self.names[column], self.line + cells.len() as u64);
                problem!("cannot read the column `{column}` of {} at row {row}: {error}", self.name)
            })?;
        }
        Ok(rows)
    }
}

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: i32 },
    Date,
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, is_utc: bool },
    Interval,
    Text,
    Uuid,
}

/// With the SQL type that holds it.
fn describe(field: &Type, name: &str) -> Result<(Meaning, String)> {
    let refusal = |what: &str| -> Diagnostic {
        problem!("the column `{}` of {name} {what}", field.name())
            .help("write the file without it, or with its values as text or in columns of their own")
    };
    let info = field.get_basic_info();
    if field.is_group() || info.repetition() == Repetition::REPEATED {
        return Err(refusal("is nested: it holds lists, maps or structs"));
    }
    let timestamp = |unit, is_utc| {
        (Meaning::Timestamp { unit, is_utc }, if is_utc { "timestamptz" } else { "timestamp" })
    };
    // Older files have only the converted type, and the library derives it for newer ones.
    let (meaning, sql) = match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Timestamp(kind)), _) => timestamp(kind.unit, kind.is_adjusted_to_u_t_c),
        (Some(LogicalType::Time(kind)), _) => (Meaning::Time(kind.unit), "time"),
        (Some(LogicalType::Uuid), _) => (Meaning::Uuid, "uuid"),
        (_, ConvertedType::DECIMAL) => {
            let (precision, scale) = (field.get_precision(), field.get_scale());
            return Ok((Meaning::Decimal { scale }, format!("numeric({precision},{scale})")));
        }
        (_, ConvertedType::INTERVAL) => (Meaning::Interval, "interval"),
        (Some(LogicalType::Unknown), _) | (_, ConvertedType::UTF8 | ConvertedType::ENUM) => {
            (Meaning::Text, "text")
        }
        (_, ConvertedType::JSON) => (Meaning::Text, "jsonb"),
        (_, ConvertedType::DATE) => (Meaning::Date, "date"),
        (_, ConvertedType::TIME_MILLIS) => (Meaning::Time(TimeUnit::MILLIS), "time"),
        (_, ConvertedType::TIME_MICROS) => (Meaning::Time(TimeUnit::MICROS), "time"),
        (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(TimeUnit::MILLIS, true),
        (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(TimeUnit::MICROS, true),
        (_, ConvertedType::INT_8 | ConvertedType::INT_16 | ConvertedType::UINT_8) => {
            (Meaning::Plain, "smallint")
        }
        (_, ConvertedType::UINT_32) => (Meaning::Unsigned, "bigint"),
        (_, ConvertedType::UINT_64) => (Meaning::Unsigned, "numeric(20,0)"),
        (Some(LogicalType::Float16), _) => return Err(refusal("holds 16-bit floats, which are not read")),
        _ => match field.get_physical_type() {
            Physical::BOOLEAN => (Meaning::Plain, "boolean"),
            Physical::INT32 => (Meaning::Plain, "integer"),
            Physical::INT64 => (Meaning::Plain, "bigint"),
            Physical::INT96 => timestamp(TimeUnit::MICROS, false),
            Physical::FLOAT => (Meaning::Plain, "real"),
            Physical::DOUBLE => (Meaning::Plain, "double precision"),
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => (Meaning::Plain, "bytea"),
        },
    };
    Ok((meaning, sql.to_owned()))
}

impl Meaning {
    fn read(self, reader: &mut ColumnReader, rows: usize, cells: &mut Record) -> Outcome {
        fn plain(value: &impl std::fmt::Display, out: &mut String) -> Outcome {
            Ok(write!(out, "{value}")?)
        }
        match reader {
            ColumnReader::BoolColumnReader(reader) => fill(reader, rows, cells, plain),
            ColumnReader::FloatColumnReader(reader) => fill(reader, rows, cells, plain),
            ColumnReader::DoubleColumnReader(reader) => fill(reader, rows, cells, plain),
            ColumnReader::Int32ColumnReader(reader) => fill(reader, rows, cells, |&value, out| match self {
                Self::Unsigned => plain(&value.cast_unsigned(), out),
                _ => self.write_integer(value.into(), out),
            }),
            ColumnReader::Int64ColumnReader(reader) => {
                fill(reader, rows, cells, |&value, out| self.write_integer(value, out))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                fill(reader, rows, cells, |value, out| self.write_integer(value.to_micros(), out))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                fill(reader, rows, cells, |value, out| self.write_bytes(value.data(), out))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                fill(reader, rows, cells, |value, out| self.write_bytes(value.data(), out))
            }
        }
    }

    fn write_integer(self, value: i64, out: &mut String) -> Outcome {
        // Parquet has no infinite dates. DuckDB writes the ends of the integer's range, as `cube export` does.
        let end = if self == Self::Date { i32::MAX.into() } else { i64::MAX };
        match self {
            Self::Date | Self::Timestamp { .. } if value >= end => out.push_str("infinity"),
            Self::Date | Self::Timestamp { .. } if value <= -end => out.push_str("-infinity"),
            Self::Date => write!(out, "{}", after_epoch(SignedDuration::from_hours(24 * value))?.date())?,
            Self::Timestamp { unit, is_utc } => {
                write!(out, "{}{}", after_epoch(duration(value, unit))?, if is_utc { "Z" } else { "" })?
            }
            Self::Time(unit) => match duration(value, unit) {
                time if time == SignedDuration::from_hours(24) => out.push_str("24:00:00"),
                time => write!(out, "{}", Time::midnight().checked_add(time)?)?,
            },
            Self::Decimal { scale } => write_decimal(value.into(), scale, out)?,
            Self::Unsigned => write!(out, "{}", value.cast_unsigned())?,
            _ => write!(out, "{value}")?,
        }
        Ok(())
    }

    fn write_bytes(self, bytes: &[u8], out: &mut String) -> Outcome {
        match self {
            Self::Text => out.push_str(str::from_utf8(bytes).map_err(|_| "the text is not UTF-8")?),
            Self::Uuid => write!(out, "{}", uuid::Uuid::from_slice(bytes)?)?,
            Self::Decimal { scale } if bytes.len() <= 16 => {
                let sign = bytes.first().map_or(0, |first| i128::from(first.cast_signed() >> 7));
                write_decimal(bytes.iter().fold(sign, |high, &low| high << 8 | i128::from(low)), scale, out)?
            }
            Self::Decimal { scale } => {
                BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale.into()).write_plain_string(out)?
            }
            Self::Interval => {
                let words: [[u8; 4]; 3] = bytes.as_chunks().0.try_into()?;
                let [months, days, millis] = words.map(u32::from_le_bytes);
                write!(out, "{months} months {days} days {millis} milliseconds")?
            }
            _ => {
                out.push_str("\\x");
                bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}"))?
            }
        }
        Ok(())
    }
}

fn fill<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    cells: &mut Record,
    write: impl Fn(&T::T, &mut String) -> Outcome,
) -> Outcome {
    cells.start(0);
    let (mut levels, mut values, mut text) = (Vec::new(), Vec::new(), String::new());
    if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 < rows {
        return Err("the column ends early".into());
    }
    let mut values = values.iter();
    for row in 0..rows {
        text.clear();
        // A column that cannot hold NULL has no levels.
        let value = if levels.get(row) == Some(&0) { None } else { values.next() };
        value.map(|value| write(value, &mut text)).transpose()?;
        cells.push(value.map(|_| text.as_str()));
    }
    Ok(())
}

/// Nanoseconds are cut off, since PostgreSQL would round a day's last moment into the next day.
fn duration(count: i64, unit: TimeUnit) -> SignedDuration {
    match unit {
        TimeUnit::MILLIS => SignedDuration::from_millis(count),
        TimeUnit::MICROS => SignedDuration::from_micros(count),
        TimeUnit::NANOS => SignedDuration::from_micros(count.div_euclid(1000)),
    }
}

fn after_epoch(duration: SignedDuration) -> Outcome<DateTime> {
    let moment = UNIX_EPOCH.checked_add(duration).ok().filter(|moment| moment.year() >= 1);
    Ok(moment.ok_or("the date is outside the years 1 to 9999")?)
}

fn write_decimal(unscaled: i128, scale: i32, out: &mut String) -> Outcome {
    let scale = usize::try_from(scale)?;
    write!(out, "{}{:02$}", if unscaled < 0 { "-" } else { "" }, unscaled.unsigned_abs(), scale + 1)?;
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
    Ok(())
}
