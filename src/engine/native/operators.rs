//! The operators that work day by day. Conditions follow SQL's logic of three values.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;

use super::column::{Column, fill};
use crate::expr::decimal::Int;
use crate::expr::{Op, ROUNDED_SCALE};

/// The places to which unbounded integers work out what has no exact fraction.
pub const EXACT_PLACES: u32 = 40;

/// Up to here a float's last bit is far below the places that are published.
const LARGEST_FLOAT_ROOT: f64 = 1e8;

/// `is_final` says that no other node reads the result.
pub fn apply<I: Int>(op: Op, operands: &[&Column<I>], is_final: bool) -> Option<Column<I>> {
    let (first, days) = (operands[0], 0..operands[0].days());
    let logic = |decisive: bool| {
        Column::flags(days.clone().map(|day| match (first.flag(day), operands[1].flag(day)) {
            (a, b) if a == Some(decisive) || b == Some(decisive) => Some(decisive),
            (a, b) => a.and(b),
        }))
    };
    Some(match op {
        Op::Add => sum(first, operands[1], I::checked_add)?,
        Op::Subtract => sum(first, operands[1], I::checked_sub)?,
        Op::Multiply => product(first, operands[1])?,
        Op::Divide => quotient(first, operands[1])?,
        Op::Compare(comparison) => {
            let both = aligned(operands)?;
            let holds = |day: usize| comparison.holds(both[0].compare(day, &both[1], day));
            Column::flags(days.map(|day| (both[0].defined[day] && both[1].defined[day]).then(|| holds(day))))
        }
        Op::And => logic(false),
        Op::Or => logic(true),
        Op::Not => Column::flags(days.map(|day| first.flag(day).map(|flag| !flag))),
        Op::IsNull => Column::flags(first.defined.iter().map(|defined| Some(!defined))),
        Op::If => choose(&operands[1..], |_, day| Some(usize::from(first.flag(day) != Some(true))))?,
        Op::Coalesce => {
            choose(operands, |columns, day| columns.iter().position(|column| column.defined[day]))?
        }
        Op::Greatest => extreme(operands, Ordering::Greater)?,
        Op::Least => extreme(operands, Ordering::Less)?,
        Op::Abs => {
            let size = |value: &I| {
                if value.is_negative() { I::zero().checked_sub(value) } else { Some(value.clone()) }
            };
            Column { numerators: fill(first.numerators.iter().map(size))?, ..first.clone() }
        }
        Op::Sign => {
            Column::decimals(first.numerators.iter().map(I::signum).collect(), 0, first.defined.clone())
        }
        Op::Round(rounding, places) => first.round(rounding, places)?,
        Op::Sqrt if I::UNBOUNDED => exact_root(first)?,
        Op::Sqrt => float_root(first, is_final)?,
    })
}

fn aligned<'a, I: Int>(columns: &[&'a Column<I>]) -> Option<Vec<Cow<'a, Column<I>>>> {
    let scale = columns.iter().map(|column| column.scale).max()?;
    columns.iter().map(|column| column.widened(scale)).collect()
}

fn both_defined<I>(a: &Column<I>, b: &Column<I>) -> Vec<bool> {
    a.defined.iter().zip(&b.defined).map(|(a, b)| a & b).collect()
}

/// Multiplies by a column's denominators, if it has any.
fn times_under<'a, I: Int>(values: &'a [I], by: &Column<I>) -> Option<Cow<'a, [I]>> {
    match &by.denominators {
        Some(denominators) => fill(values.iter().zip(denominators).map(|(a, b)| a.times(b))).map(Cow::Owned),
        None => Some(Cow::Borrowed(values)),
    }
}

/// The outer `None` is an overflow, the inner one a pair of columns without fractions.
fn common_denominators<I: Int>(a: &Column<I>, b: &Column<I>) -> Option<Option<Vec<I>>> {
    match &a.denominators {
        Some(denominators) => times_under(denominators, b).map(|product| Some(product.into_owned())),
        None => Some(b.denominators.clone()),
    }
}

fn sum<I: Int>(a: &Column<I>, b: &Column<I>, combine: impl Fn(&I, &I) -> Option<I>) -> Option<Column<I>> {
    let both = aligned(&[a, b])?;
    let (left, right) = (times_under(&both[0].numerators, b)?, times_under(&both[1].numerators, a)?);
    let numerators = fill(left.iter().zip(right.iter()).map(|(a, b)| combine(a, b)))?;
    let (denominators, scale) = (common_denominators(a, b)?, both[0].scale);
    Some(Column { numerators, denominators, scale, defined: both_defined(a, b) }.tidied())
}

fn product<I: Int>(a: &Column<I>, b: &Column<I>) -> Option<Column<I>> {
    let numerators = fill(a.numerators.iter().zip(&b.numerators).map(|(a, b)| a.times(b)))?;
    let (denominators, scale) = (common_denominators(a, b)?, a.scale + b.scale);
    Some(Column { numerators, denominators, scale, defined: both_defined(a, b) }.tidied())
}

fn quotient<I: Int>(a: &Column<I>, b: &Column<I>) -> Option<Column<I>> {
    let a = a.widened(a.scale.max(b.scale))?;
    let mut numerators = times_under(&a.numerators, b)?.into_owned();
    let mut denominators = times_under(&b.numerators, &a)?.into_owned();
    let mut defined = both_defined(&a, b);
    for ((over, under), defined) in numerators.iter_mut().zip(&mut denominators).zip(&mut defined) {
        if under.is_zero() {
            (*under, *defined) = (I::one(), false);
        } else if under.is_negative() {
            (*over, *under) = (I::zero().checked_sub(over)?, I::zero().checked_sub(under)?);
        }
    }
    Some(Column { numerators, denominators: Some(denominators), scale: a.scale - b.scale, defined }.tidied())
}

/// Takes each day's value from the column whose position `pick` gives.
fn choose<I: Int>(
    columns: &[&Column<I>],
    pick: impl Fn(&[Cow<Column<I>>], usize) -> Option<usize>,
) -> Option<Column<I>> {
    let columns = aligned(columns)?;
    let picks: Vec<_> =
        (0..columns[0].days()).map(|day| Some((&*columns[pick(&columns, day)?], day))).collect();
    let has_fractions = columns.iter().any(|column| column.denominators.is_some());
    Some(Column::gather(columns[0].scale, has_fractions, picks.iter().copied()))
}

fn extreme<I: Int>(columns: &[&Column<I>], wanted: Ordering) -> Option<Column<I>> {
    choose(columns, |columns, day| {
        let defined = (0..columns.len()).filter(|&index| columns[index].defined[day]);
        defined.reduce(
            |best, next| if columns[next].compare(day, &columns[best], day) == wanted { next } else { best },
        )
    })
}

fn has_root<I: Int>(of: &Column<I>) -> Vec<bool> {
    of.defined.iter().zip(&of.numerators).map(|(&defined, value)| defined && !value.is_negative()).collect()
}

fn exact_root<I: Int>(of: &Column<I>) -> Option<Column<I>> {
    let squares = of.rounded(2 * EXACT_PLACES)?;
    let root = |square: &I| I::from_big(&Into::<BigInt>::into(square.abs()).sqrt());
    Some(Column::decimals(fill(squares.numerators.iter().map(root))?, EXACT_PLACES, has_root(of)).tidied())
}

/// A root that other nodes read keeps 48 bits, as a fraction over a power of two.
fn float_root<I: Int>(of: &Column<I>, is_final: bool) -> Option<Column<I>> {
    let unit = 10_f64.powi(of.scale as i32);
    let square = |day: usize| of.numerators[day].as_float() / of.denominator(day).as_float() / unit;
    let roots =
        (0..of.days()).map(|day| if of.numerators[day].is_positive() { square(day).sqrt() } else { 0.0 });
    if is_final {
        let unit = 10_f64.powi(ROUNDED_SCALE as i32);
        let scaled = |root: f64| (root < 1e12).then(|| I::from(i128::from((root * unit + 0.5) as i64)));
        return Some(Column::decimals(fill(roots.map(scaled))?, ROUNDED_SCALE, has_root(of)));
    }
    let (mut numerators, mut denominators) = (Vec::with_capacity(of.days()), Vec::with_capacity(of.days()));
    for root in roots {
        let bits = if root == 0.0 { 0 } else { 48 + 1023 - (root.to_bits() >> 52) as i32 };
        if root > LARGEST_FLOAT_ROOT || bits > 100 {
            return None;
        }
        numerators
            .push(I::from(i128::from((root * f64::from_bits(((1023 + bits) as u64) << 52) + 0.5) as i64)));
        denominators.push(I::from(1 << bits));
    }
    Some(Column { numerators, denominators: Some(denominators), scale: 0, defined: has_root(of) })
}
