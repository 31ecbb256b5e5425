//! Makes a layer from the one before it, writing only the periods that differ.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bytes::Bytes;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::layer::{Chunk, Layer, Segment, Tally, joined};
use super::memory::Piece;
use super::tables::Columns;
use super::{Digest, Memory, Periods, Store};
use crate::calendar::{DateRange, add_days};
use crate::db::binary::{BATCH_BYTES, Rows};
use crate::db::literal;
use crate::diagnostic::{Context, Result};
use crate::metrics::GroupingSet;

pub struct Revision {
    chunks: Vec<Chunk>,
    fates: Vec<Fate>,
    /// Those of the layer before.
    segments: Vec<Segment>,
    /// Its dates that are no longer in the range.
    removed: Vec<DateRange>,
}

enum Fate {
    /// Its inputs are as they were, so it is not even worked out.
    Kept,
    /// Its rows are held back until it is known whether they differ from this chunk's.
    Compared {
        earlier: Chunk,
        is_compacted: bool,
    },
    Written,
}

/// What a revision wrote.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Written {
    /// The dates of the periods that are new, or differ from the build before.
    pub periods: Vec<DateRange>,
    /// Those of the periods that were only moved, to free their tables.
    pub compacted: Vec<DateRange>,
    /// Those that are no longer in the range.
    pub removed: Vec<DateRange>,
    pub bytes: u64,
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let all = [("wrote", &self.periods), ("removed", &self.removed), ("compacted", &self.compacted)];
        let done = all.iter().filter(|(_, dates)| !dates.is_empty());
        let done = done.map(|(verb, dates)| format!("{verb} {}", dates.iter().format(" and "))).join(", ");
        f.write_str(if done.is_empty() { "no period changed" } else { &done })
    }
}

/// Rows on their way from one producer, by period.
pub struct Outlet<'a> {
    revision: &'a Revision,
    parcels: Vec<Parcel>,
    /// The period whose parcel takes the rows of all that go straight to the same writers. That keeps a series'
    /// blocks on neighbouring pages.
    carrier: usize,
    size: usize,
}

#[derive(Default)]
pub struct Parcel {
    period: usize,
    rows: Rows,
    /// Of its period's rows, whichever parcel carries them.
    bytes: usize,
    digest: Digest,
    pub has_wide: bool,
    /// For each key or part: how many rows, and the position of the last date with one.
    pub counts: Vec<(u64, usize)>,
    pub sums: HashMap<(usize, GroupingSet), BigInt>,
}

impl Revision {
    /// The positions of the periods that must be worked out.
    pub fn pending(&self) -> Vec<usize> {
        self.fates.iter().positions(|fate| !matches!(fate, Fate::Kept)).collect()
    }

    pub fn outlet(&self) -> Outlet<'_> {
        let parcels = (0..self.chunks.len()).map(|period| Parcel { period, ..Parcel::default() });
        let carrier = (0..self.chunks.len()).find(|&period| self.goes_straight(period)).unwrap_or(0);
        Outlet { revision: self, parcels: parcels.collect(), carrier, size: 0 }
    }

    fn goes_straight(&self, period: usize) -> bool {
        matches!(self.fates[period], Fate::Written) && period + 1 < self.chunks.len()
    }
}

impl Outlet<'_> {
    /// `write` gives the fields after the chunk's id.
    #[inline]
    pub fn row(&mut self, period: usize, fields: usize, write: impl FnOnce(&mut Rows)) -> &mut Parcel {
        let (chunk, carrier) = (
            &self.revision.chunks[period],
            if self.revision.goes_straight(period) { self.carrier } else { period },
        );
        let rows = &mut self.parcels[carrier].rows;
        let (start, own) = (rows.size(), rows.row(1 + fields).int4(chunk.id).size());
        write(rows);
        let (bytes, digest) = (rows.size() - start, Digest::of_bytes(rows.since(own)));
        let parcel = &mut self.parcels[period];
        parcel.bytes += bytes;
        parcel.digest += digest;
        parcel.counts.resize(chunk.tallies.len(), (0, 0));
        self.size += bytes;
        parcel
    }

    /// Whether there is enough to be worth sending.
    pub fn is_full(&self) -> bool {
        self.size >= 2 * BATCH_BYTES
    }

    pub fn take(&mut self) -> Vec<Parcel> {
        let parcels = std::mem::replace(self, self.revision.outlet()).parcels;
        parcels.into_iter().filter(|parcel| parcel.bytes + parcel.rows.size() > 0).collect()
    }
}

/// How a revision's rows are stored.
pub struct Destination<'a> {
    /// The start of the names of new tables.
    pub name: String,
    pub columns: &'a Columns,
    /// That of each key or part.
    pub scales: Vec<u32>,
    pub writers: usize,
    pub memory: &'a Memory,
}

impl Store {
    /// `inputs` has a digest for each period, if those can be known. `tallies` counts the keys or parts.
    pub async fn revise(
        &self,
        earlier: Option<&Layer>,
        dates: &Periods,
        inputs: Option<Vec<Digest>>,
        tallies: usize,
    ) -> Result<Revision> {
        let period = |period| (dates.range(period), inputs.as_ref().map(|all| all[period]));
        let periods = (0..dates.len()).map(period).collect_vec();
        let earlier = earlier.cloned().unwrap_or_default();
        let before = |dates: DateRange| earlier.chunks.iter().find(|chunk| chunk.dates == dates);
        let is_kept = |&(dates, inputs): &(DateRange, Option<Digest>)| {
            inputs.is_some() && before(dates).is_some_and(|chunk| chunk.inputs == inputs)
        };
        let compacted = if periods.iter().all(is_kept) { Default::default() } else { earlier.to_compact() };
        let fate = |period| match before(period) {
            None => Fate::Written,
            Some(chunk) => {
                Fate::Compared { earlier: chunk.clone(), is_compacted: compacted.contains(&chunk.id) }
            }
        };
        let (mut chunks, fates): (Vec<_>, Vec<_>) = (periods.iter().zip(dates.iter()))
            .map(|(period @ &(range, inputs), positions)| match fate(range) {
                Fate::Compared { earlier, is_compacted: false } if is_kept(period) => (earlier, Fate::Kept),
                fate => {
                    // The same rows are other numbers if an edit of the calendar has moved their dates.
                    let (output, tallies) =
                        (Digest::of(&dates.dates[positions.clone()]), vec![Tally::default(); tallies]);
                    (Chunk { id: 0, dates: range, inputs, output, bytes: 0, has_wide: false, tallies }, fate)
                }
            })
            .unzip();

        let new = chunks.iter_mut().filter(|chunk| chunk.id == 0).collect_vec();
        let sequence = literal(&self.relation("chunks").to_string());
        let sql = format!("select nextval({sequence})::int4 from generate_series(1, {})", new.len());
        let ids = self.database.connection().await?.query_typed(&sql, &[]).await?;
        new.into_iter().zip(ids).for_each(|(chunk, row)| chunk.id = row.get(0));
        let (now, before) =
            (dates.all(), earlier.chunks.iter().map(|chunk| chunk.dates).reduce(DateRange::spanning));
        let removed = before.into_iter().flat_map(|before| {
            [
                DateRange { last: before.last.min(add_days(now.first, -1)), ..before },
                DateRange { first: before.first.max(add_days(now.last, 1)), ..before },
            ]
        });
        let removed = removed.filter(|days| days.first <= days.last).collect();
        Ok(Revision { removed, chunks, fates, segments: earlier.segments })
    }

    /// Takes the rows of all the pending periods, and stores those that the layer before lacks.
    ///
    /// The last period, which changes every night, has a segment to itself, and so leaves nothing dead behind.
    pub async fn write_layer(
        &self,
        revision: &Revision,
        destination: Destination<'_>,
        parcels: mpsc::Receiver<Vec<Parcel>>,
    ) -> Result<(Layer, Written)> {
        let Destination { name, columns, writers, .. } = &destination;
        let [(body, to_body), (tail, to_tail)] = [(); 2].map(|()| mpsc::channel(64 * writers));
        let (Routed { mut chunks, is_written, differs }, body, tail) = tokio::try_join!(
            revision.route(parcels, [body, tail], &destination),
            self.write_segment(name, columns, 1..=*writers, to_body),
            self.write_segment(name, columns, 0..=0, to_tail),
        )?;

        let mut segments = revision.segments.clone();
        for (tables, periods) in [(body, 0..chunks.len() - 1), (tail, chunks.len() - 1..chunks.len())] {
            let own = periods.filter(|&period| is_written[period]).map(|period| &chunks[period]);
            let bytes = own.clone().map(|chunk| chunk.bytes).sum();
            segments.push(Segment { tables, chunks: own.map(|chunk| chunk.id).collect(), bytes });
        }
        let written = Written {
            periods: joined(&chunks, |period| differs[period]),
            compacted: joined(&chunks, |period| is_written[period] && !differs[period]),
            removed: revision.removed.clone(),
            bytes: segments.iter().rev().take(2).map(|segment| segment.bytes).sum(),
        };
        for ((chunk, fate), is_written) in chunks.iter_mut().zip(&revision.fates).zip(is_written) {
            if let (Fate::Compared { earlier, .. }, false) = (fate, is_written) {
                chunk.id = earlier.id;
            }
        }
        segments.retain(|segment| {
            chunks.iter().any(|chunk| chunk.bytes > 0 && segment.chunks.contains(&chunk.id))
        });
        Ok((Layer { chunks, segments }, written))
    }
}

struct Routed {
    chunks: Vec<Chunk>,
    is_written: Vec<bool>,
    differs: Vec<bool>,
}

impl Revision {
    /// `writers` are those of the earlier periods, and that of the last.
    async fn route(
        &self,
        mut parcels: mpsc::Receiver<Vec<Parcel>>,
        writers: [mpsc::Sender<Bytes>; 2],
        destination: &Destination<'_>,
    ) -> Result<Routed> {
        let (mut chunks, spool) = (self.chunks.clone(), destination.memory.spool());
        let send = async |period: usize, rows| {
            writers[usize::from(period + 1 == self.chunks.len())]
                .send(rows)
                .await
                .context("the writers stopped")
        };
        let (mut held, mut sums) = (Vec::<(usize, Piece)>::new(), HashMap::<_, BigInt>::default());
        while let Some(parcels) = parcels.recv().await {
            for Parcel { period, mut rows, bytes, digest, has_wide, counts, sums: own } in parcels {
                let chunk = &mut chunks[period];
                chunk.output += digest;
                chunk.bytes += bytes as u64;
                chunk.has_wide |= has_wide;
                for (tally, (rows, last)) in chunk.tallies.iter_mut().zip(counts) {
                    (tally.rows, tally.last) = (tally.rows + rows, tally.last.max(last));
                }
                own.into_iter()
                    .for_each(|((key, set), sum)| *sums.entry((period, key, set)).or_default() += sum);
                match self.fates[period] {
                    _ if rows.size() == 0 => {}
                    Fate::Written => send(period, rows.take()).await?,
                    _ => held.push((period, spool.put(rows.since(0))?)),
                }
            }
        }
        for ((period, key, _), sum) in sums {
            let sum = BigDecimal::new(sum, destination.scales[key].into());
            let [least, most] =
                chunks[period].tallies[key].sums.get_or_insert_with(|| [sum.clone(), sum.clone()]);
            (*least, *most) = (sum.clone().min(least.clone()), sum.max(most.clone()));
        }
        // The same integers are other numbers at another scale, or in other columns.
        let form = Digest::of((&destination.scales, &destination.columns.list));
        self.pending().into_iter().for_each(|period| chunks[period].output += form);

        let differs = |(fate, chunk): (&Fate, &Chunk)| match fate {
            Fate::Kept => false,
            Fate::Compared { earlier, .. } => earlier.output != chunk.output,
            Fate::Written => true,
        };
        let differs = self.fates.iter().zip(&chunks).map(differs).collect_vec();
        let compacts = differs.contains(&true);
        let is_written = (self.fates.iter().zip(&differs))
            .map(|(fate, &differs)| {
                differs || compacts && matches!(fate, Fate::Compared { is_compacted: true, .. })
            })
            .collect_vec();
        for (period, piece) in held.into_iter().filter(|&(period, _)| is_written[period]) {
            send(period, spool.get(&piece)?).await?;
        }
        Ok(Routed { chunks, is_written, differs })
    }
}
