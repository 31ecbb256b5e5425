//! Exact decimals, held as integers with a scale: 12.50 is 1250 at scale 2.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{CheckedAdd, CheckedSub, Signed, ToPrimitive};

/// The integers that arithmetic runs on: `i128` first, and `BigInt` when that overflows.
pub trait Int:
    Integer + Signed + CheckedAdd + CheckedSub + ToPrimitive + From<i128> + Into<BigInt> + Clone + Send + Sync
{
    /// Whether nothing can overflow.
    const UNBOUNDED: bool;

    fn times(&self, other: &Self) -> Option<Self>;

    fn from_big(big: &BigInt) -> Option<Self>;

    #[inline]
    fn as_float(&self) -> f64 {
        // Converting 128 bits is a library call, which the compiler would otherwise make every time.
        #[cold]
        #[inline(never)]
        fn large(value: &impl ToPrimitive) -> f64 {
            value.to_f64().unwrap_or(f64::INFINITY)
        }
        self.to_i64().map_or_else(|| large(self), |small| small as f64)
    }

    /// The nearest whole quotient, halves away from zero as in PostgreSQL. `by` is positive.
    fn div_round(&self, by: &Self) -> Self {
        let (quotient, rest) = self.div_rem(by);
        let rest = rest.abs();
        if rest.clone() >= by.clone() - rest { quotient + self.signum() } else { quotient }
    }

    fn ten_to(power: u32) -> Option<Self> {
        10_i128.checked_pow(power).map(Self::from).or_else(|| Self::from_big(&BigInt::from(10).pow(power)))
    }
}

impl Int for i128 {
    const UNBOUNDED: bool = false;

    #[inline]
    fn times(&self, other: &Self) -> Option<Self> {
        match (i64::try_from(*self), i64::try_from(*other)) {
            (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
            _ => self.checked_mul(*other),
        }
    }

    fn from_big(big: &BigInt) -> Option<Self> {
        big.to_i128()
    }

    #[inline]
    fn div_round(&self, by: &Self) -> Self {
        let (size, by) = (self.unsigned_abs() + by.unsigned_abs() / 2, by.unsigned_abs());
        // One machine instruction, where 128-bit division is a library call.
        let quotient = match (u64::try_from(size), u64::try_from(by)) {
            (Ok(size), Ok(by)) => u128::from(size / by),
            _ => size / by,
        };
        if *self < 0 { (quotient as i128).wrapping_neg() } else { quotient as i128 }
    }
}

impl Int for BigInt {
    const UNBOUNDED: bool = true;

    fn times(&self, other: &Self) -> Option<Self> {
        Some(self * other)
    }

    fn from_big(big: &BigInt) -> Option<Self> {
        Some(big.clone())
    }
}

/// One number as it comes from the database.
#[derive(Clone, Debug, PartialEq)]
pub enum Decimal {
    Small { unscaled: i128, scale: u32 },
    Large(BigDecimal),
}

impl Decimal {
    pub const ZERO: Self = Self::Small { unscaled: 0, scale: 0 };

    pub fn into_big(self) -> BigDecimal {
        match self {
            Self::Small { unscaled, scale } => BigDecimal::new(unscaled.into(), scale.into()),
            Self::Large(big) => big,
        }
    }
}

/// Numbers that share one scale, which is enough for each of them.
#[derive(Debug)]
pub struct Decimals {
    scale: u32,
    pub unscaled: Unscaled,
}

#[derive(Debug)]
pub enum Unscaled {
    Small(Vec<i128>),
    Large(Vec<BigInt>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Add,
    Least,
    Greatest,
}

impl Combine {
    #[inline]
    fn apply<I: Int>(self, all: &[I], run: &[u32], present: &[bool]) -> Option<I> {
        let mut values =
            run.iter().filter(|&&at| present.get(at as usize) != Some(&false)).map(|&at| &all[at as usize]);
        match self {
            Self::Add => values.try_fold(I::zero(), |sum, value| sum.checked_add(value)),
            Self::Least => Some(values.min().map_or_else(I::zero, I::clone)),
            Self::Greatest => Some(values.max().map_or_else(I::zero, I::clone)),
        }
    }
}

impl Decimals {
    pub fn new(scale: u32) -> Self {
        Self { scale, unscaled: Unscaled::Small(Vec::new()) }
    }

    #[inline]
    pub fn push(&mut self, value: Decimal) {
        match (&mut self.unscaled, &value) {
            (Unscaled::Small(all), &Decimal::Small { unscaled, scale })
                if scale == self.scale || unscaled == 0 =>
            {
                all.push(unscaled);
            }
            _ => self.push_rescaled(value),
        }
    }

    fn push_rescaled(&mut self, value: Decimal) {
        if let (Unscaled::Small(all), &Decimal::Small { unscaled, scale }) = (&mut self.unscaled, &value)
            && let Some(factor) = i128::ten_to(self.scale.abs_diff(scale))
            && let Some(unscaled) =
                if scale < self.scale { unscaled.times(&factor) } else { Some(unscaled / factor) }
        {
            return all.push(unscaled);
        }
        let (unscaled, _) = value.into_big().with_scale(self.scale.into()).into_bigint_and_scale();
        match (&mut self.unscaled, unscaled.to_i128()) {
            (Unscaled::Small(all), Some(small)) => all.push(small),
            _ => self.large().push(unscaled),
        }
    }

    fn large(&mut self) -> &mut Vec<BigInt> {
        if let Unscaled::Small(all) = &self.unscaled {
            self.unscaled = Unscaled::Large(all.iter().map(|&value| value.into()).collect());
        }
        let Unscaled::Large(all) = &mut self.unscaled else { unreachable!("just converted") };
        all
    }

    /// Replaces the values by one for each run of positions. `present` is empty, or says which values count.
    pub fn combine<'a>(
        &mut self,
        runs: impl Iterator<Item = &'a [u32]> + Clone,
        how: Combine,
        present: &[bool],
    ) {
        let small = match &self.unscaled {
            Unscaled::Small(all) => runs.clone().map(|run| how.apply(all, run, present)).collect(),
            Unscaled::Large(_) => None,
        };
        self.unscaled = small.map(Unscaled::Small).unwrap_or_else(|| {
            let all = self.large();
            Unscaled::Large(
                runs.map(|run| how.apply(all, run, present).expect("big integers do not overflow")).collect(),
            )
        });
    }

    /// Unscaled.
    pub fn sum(&self) -> BigInt {
        match &self.unscaled {
            Unscaled::Small(all) => (all.iter().try_fold(0_i128, |sum, &value| sum.checked_add(value)))
                .map_or_else(|| all.iter().copied().map(BigInt::from).sum(), BigInt::from),
            Unscaled::Large(all) => all.iter().sum(),
        }
    }
}
