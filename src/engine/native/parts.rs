//! Rolls a series' leaves up into one value for each day.

use super::column::Column;
use crate::expr::decimal::{Int, Unscaled};
use crate::metrics::Rule;
use crate::store::{PartRows, PartValues, Snapshot};

pub fn roll_up<I: Int>(
    snapshot: &Snapshot,
    part: &PartRows,
    rule: Rule,
    leaves: &[u32],
) -> Option<Column<I>> {
    let PartValues::Numbers { values, present } = &part.values else { unreachable!("ids are not rolled up") };
    let is_sum = !matches!(rule, Rule::Min | Rule::Max);
    let mut column = Column::constant(is_sum.then(I::zero), values.scale, snapshot.range.len());
    for (days, rows) in
        leaves.iter().filter_map(|&leaf| Some((snapshot.days_of(leaf), snapshot.rows(part, leaf)?)))
    {
        let value = |row: usize| match &values.unscaled {
            Unscaled::Small(all) => Some(I::from(all[row])),
            Unscaled::Large(all) => I::from_big(&all[row]),
        };
        for (&day, row) in days.iter().zip(rows) {
            let (known, value) = (&mut column.numerators[day as usize], value(row)?);
            if is_sum {
                *known = known.checked_add(&value)?;
            } else if present[row]
                && (!std::mem::replace(&mut column.defined[day as usize], true)
                    || (value < *known) == (rule == Rule::Min))
            {
                *known = value;
            }
        }
    }
    Some(column)
}
