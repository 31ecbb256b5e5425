//! Variance rows and summary columns, and the granularities at which each means something.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::calendar::{Period, Step};
use crate::diagnostic::wording::quoted;
use crate::diagnostic::{Diagnostic, problem};
use crate::project::Stage;

/// A column to the right of the dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Summary {
    Trend,
    Std,
    Dod,
    Wow,
    Lwsd,
    Mom,
    Qoq,
    Yoy,
    Share,
}

impl Summary {
    pub fn name(self) -> &'static str {
        ["trend", "std", "dod", "wow", "lwsd", "mom", "qoq", "yoy", "share"][self as usize]
    }

    pub fn variance(self) -> Option<Variance> {
        Variance::ALL.into_iter().find(|variance| variance.name() == self.name())
    }

    pub fn fits(self, grain: Period) -> bool {
        self.variance().map_or(self != Self::Wow || grain == Period::Day, |variance| variance.fits(grain))
    }
}

/// A day, or a longer period, compared with an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Variance {
    Dod,
    /// Last week's same day or, in a weekly cube, last week.
    Lwsd,
    Mom,
    Qoq,
    Yoy,
}

impl Variance {
    /// From the shortest step to the longest.
    pub const ALL: [Self; 5] = [Self::Dod, Self::Lwsd, Self::Mom, Self::Qoq, Self::Yoy];

    /// The comparison of each period with the one before it.
    pub fn of_neighbours(grain: Period) -> Self {
        Self::ALL[grain as usize]
    }

    pub fn name(self) -> &'static str {
        ["dod", "lwsd", "mom", "qoq", "yoy"][self as usize]
    }

    /// The key that holds the difference.
    pub fn key(self, of: &str) -> String {
        format!("{of}_{}", if self == Self::Lwsd { "wow" } else { self.name() })
    }

    pub fn step(self) -> Step {
        use Period::{Day, Month, Quarter, Week, Year};
        Step { count: -1, unit: [Day, Week, Month, Quarter, Year][self as usize] }
    }

    pub fn fits(self, grain: Period) -> bool {
        self.step().in_grain(grain).is_ok()
    }
}

/// For a row or a column that the stage's periods give no meaning.
pub(super) fn misfit(what: &str, name: &str, stage: &Stage) -> Diagnostic {
    let grain = stage.cube.calendar.grain;
    let fitting = Variance::ALL.into_iter().filter(|variance| variance.fits(grain));
    problem!("the {what} `{name}` means nothing in `{}`, which is {}", stage.name, grain.adjective()).help(
        format!(
            "choose from {}, or give the blocks `fit: true` to leave it out",
            quoted(fitting.map(Variance::name).collect_vec())
        ),
    )
}
