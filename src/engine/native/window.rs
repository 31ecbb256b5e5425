//! Folds over windows, each in one pass however long the window is.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::column::{Column, fill};
use super::operators::EXACT_PLACES;
use crate::expr::Fold;
use crate::expr::decimal::Int;

/// Fractions are added up as decimals, since their denominators would grow with each day.
const FAST_PLACES: u32 = 13;

/// `starts` holds the first day of each day's window, and never decreases.
pub fn fold<I: Int>(of: &Column<I>, fold: Fold, starts: &[usize]) -> Option<Column<I>> {
    let counts = || {
        let mut before = vec![0_u32; of.days() + 1];
        (0..of.days()).for_each(|day| before[day + 1] = before[day] + u32::from(of.defined[day]));
        starts.iter().enumerate().map(move |(day, &start)| before[day + 1] - before[start])
    };
    let any = || counts().map(|count| count > 0).collect();
    let has_fractions = of.denominators.is_some();
    let decimals = || {
        of.rounded(if !has_fractions {
            of.scale
        } else if I::UNBOUNDED {
            EXACT_PLACES
        } else {
            FAST_PLACES
        })
    };
    Some(match fold {
        Fold::Count => {
            Column::decimals(counts().map(|count| I::from(count.into())).collect(), 0, vec![true; of.days()])
        }
        Fold::First => of.moved(starts.iter().copied().map(Some)),
        Fold::Min => extreme(of, starts, Ordering::Less),
        Fold::Max => extreme(of, starts, Ordering::Greater),
        Fold::Sum => {
            let of = decimals()?;
            Column::decimals(sums(&of.numerators, starts)?, of.scale, any())
        }
        Fold::Variance => {
            let of = decimals()?;
            let squares = sums(&fill(of.numerators.iter().map(|value| value.times(value)))?, starts)?;
            let totals = sums(&of.numerators, starts)?;
            let spread = |((count, total), squares): ((u32, &I), &I)| {
                if squares.is_zero() {
                    return Some(I::zero());
                }
                squares.times(&I::from(count.into()))?.checked_sub(&total.times(total)?)
            };
            let numerators = fill(counts().zip(&totals).zip(&squares).map(spread))?;
            // Rounded values are too coarse for a deviation that is nearly, but not quite, nothing.
            let is_coarse = |spread: &I| spread.is_positive() && *spread < I::from(1 << 54);
            if has_fractions && !I::UNBOUNDED && numerators.iter().any(is_coarse) {
                return None;
            }
            let pairs = counts().map(i128::from).map(|count| I::from((count * (count - 1)).max(1)));
            Column { numerators, denominators: Some(pairs.collect()), scale: 2 * of.scale, defined: any() }
        }
    })
}

fn sums<I: Int>(values: &[I], starts: &[usize]) -> Option<Vec<I>> {
    let (mut sum, mut oldest) = (I::zero(), 0);
    fill(values.iter().zip(starts).map(|(value, &start)| {
        while oldest < start {
            sum = sum.checked_sub(&values[oldest]).inspect(|_| oldest += 1)?;
        }
        sum = sum.checked_add(value)?;
        Some(sum.clone())
    }))
}

fn extreme<I: Int>(of: &Column<I>, starts: &[usize], wanted: Ordering) -> Column<I> {
    // The days that may yet be the extreme of a window, best first.
    let mut contenders = VecDeque::new();
    let best = starts.iter().enumerate().map(|(day, &start)| {
        if of.defined[day] {
            while contenders.pop_back_if(|&mut last| of.compare(last, of, day) != wanted).is_some() {}
            contenders.push_back(day);
        }
        while contenders.pop_front_if(|&mut first| first < start).is_some() {}
        contenders.front().copied()
    });
    of.moved(best.collect::<Vec<_>>().iter().copied())
}
