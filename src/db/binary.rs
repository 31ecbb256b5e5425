//! Binary COPY in both directions, with no allocation per value.

use std::pin::pin;

use bigdecimal::num_bigint::BigInt;
use bytes::{Buf, BufMut, Bytes};
use futures_util::{SinkExt, Stream, StreamExt, TryStreamExt};
use jiff::civil::{Date, date};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Transaction};

use super::{Relation, numeric};
use crate::calendar::days_between;
use crate::diagnostic::Result;

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// About how much is sent at once.
pub const BATCH_BYTES: usize = 256 << 10;

/// Dates travel as days since this one.
pub const EPOCH: Date = date(2000, 1, 1);

/// The fields of one row, in order.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.0.get_i32()).ok()?;
        self.0.split_off(..length)
    }

    #[inline]
    pub fn int4(&mut self) -> Option<i32> {
        self.bytes().map(|mut bytes| bytes.get_i32())
    }

    pub fn int8(&mut self) -> Option<i64> {
        self.bytes().map(|mut bytes| bytes.get_i64())
    }
}

/// The rows of a query, each ready for [`Fields`].
pub async fn stream(client: &Client, query: &str) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
    let messages = client.copy_out(&format!("copy ({query}\n) to stdout (format binary)")).await?;
    let mut skip = HEADER.len();
    // The server sends one row in each message.
    Ok(messages.err_into().try_filter_map(move |mut row| {
        row.advance(std::mem::take(&mut skip));
        std::future::ready(Ok((row.get_i16() >= 0).then_some(row)))
    }))
}

pub async fn read(client: &Client, query: &str, mut each: impl FnMut(Fields) -> Result<()>) -> Result<()> {
    stream(client, query).await?.try_for_each(|row| std::future::ready(each(Fields(&row)))).await
}

/// Calls `write` for one row after another, until it returns `None`.
pub fn batches(mut write: impl FnMut(&mut Rows) -> Option<()>) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let mut rows = Rows::default();
        while rows.size() < BATCH_BYTES && write(&mut rows).is_some() {}
        (rows.size() > 0).then(|| rows.take())
    })
}

/// Fills a table made in this transaction with frozen rows, which even older snapshots see.
pub async fn load(
    transaction: &Transaction<'_>,
    table: &Relation,
    batches: impl Stream<Item = Bytes>,
) -> Result<()> {
    let mut sink =
        pin!(transaction.copy_in(&format!("copy {table} from stdin (format binary, freeze)")).await?);
    sink.feed(Bytes::from_static(HEADER)).await?;
    let mut batches = pin!(batches);
    while let Some(batch) = batches.next().await {
        sink.feed(batch).await?;
    }
    sink.feed(Bytes::from_static(TRAILER)).await?;
    sink.finish().await?;
    Ok(())
}

/// Rows being written.
#[derive(Default)]
pub struct Rows(Vec<u8>);

impl Rows {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// What has been written since it had this size.
    pub fn since(&self, size: usize) -> &[u8] {
        &self.0[size..]
    }

    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }

    pub fn row(&mut self, fields: usize) -> &mut Self {
        self.0.put_i16(fields as i16);
        self
    }

    pub fn null(&mut self) -> &mut Self {
        self.0.put_i32(-1);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.put_i32(bytes.len() as i32);
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn text(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.bytes(text.as_bytes()),
            None => self.null(),
        }
    }

    pub fn int4(&mut self, value: i32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub fn int8(&mut self, value: i64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    /// A bit string of the low `width` bits of each of `count` numbers. This loop writes nearly all of a cube.
    #[inline]
    pub fn bits(&mut self, width: usize, count: usize, numbers: impl Iterator<Item = u64>) -> &mut Self {
        let bytes = (width * count).div_ceil(8);
        self.0.put_i32(4 + bytes as i32);
        self.0.put_i32((width * count) as i32);
        let (start, mask) = (self.size(), u64::MAX.unbounded_shr(64 - width as u32));
        self.0.resize(start + bytes + 8, 0);
        let (out, mut at, mut word, mut used) = (&mut self.0[start..], 0, 0_u64, 0);
        for number in numbers {
            let number = (number & mask).unbounded_shl(64 - width as u32);
            word |= number >> used;
            used += width as u32;
            if used >= 64 {
                out[at..at + 8].copy_from_slice(&word.to_be_bytes());
                (at, used) = (at + 8, used - 64);
                word = number.unbounded_shl(width as u32 - used);
            }
        }
        out[at..at + 8].copy_from_slice(&word.to_be_bytes());
        self.0.truncate(start + bytes);
        self
    }

    pub fn date(&mut self, date: Date) -> &mut Self {
        self.int4(days_between(EPOCH, date))
    }

    pub fn numeric(&mut self, unscaled: &BigInt, scale: u32) -> &mut Self {
        self.sized(|rows| numeric::encode(unscaled, scale, &mut rows.0))
    }

    /// `elements` writes `length` fields.
    pub fn array(&mut self, of: &Type, length: usize, elements: impl FnOnce(&mut Self)) -> &mut Self {
        self.sized(|rows| {
            let header = [u32::from(length > 0), 0, of.oid(), length as u32, 1];
            header[..if length > 0 { 5 } else { 3 }].iter().for_each(|&word| rows.0.put_u32(word));
            elements(rows);
        })
    }

    /// Many `int8` fields.
    #[inline]
    pub fn int8s(&mut self, values: impl ExactSizeIterator<Item = Option<i64>>) {
        let mut end = self.0.len();
        self.0.resize(end + 12 * values.len(), 0);
        for value in values {
            let field = &mut self.0[end..end + 12];
            field[..4].copy_from_slice(&if value.is_some() { 8_i32 } else { -1 }.to_be_bytes());
            field[4..].copy_from_slice(&value.unwrap_or(0).to_be_bytes());
            end += if value.is_some() { 12 } else { 4 };
        }
        self.0.truncate(end);
    }

    fn sized(&mut self, write: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.null().size();
        write(self);
        let length = (self.size() - start) as i32;
        self.0[start - 4..start].copy_from_slice(&length.to_be_bytes());
        self
    }
}
