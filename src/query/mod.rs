//! Answers ad-hoc questions from the facts or from a published cube.

mod answer;
mod question;

use std::sync::Arc;

pub use answer::*;
pub use question::{Members, Question, Source};

use crate::calendar::DateRange;
use crate::diagnostic::{Diagnostic, problem};
use crate::project::Project;
use crate::store::Store;

/// Why there is no answer. If the question has a scope, none of these tells of anything outside it.
#[derive(Debug)]
pub enum Refusal {
    /// The question is wrong, or its answer too large.
    Mistake(Diagnostic),
    /// The answer would depend on facts outside the scope.
    Forbidden(Diagnostic),
    TimedOut(Diagnostic),
    /// The project or the database is at fault.
    Fault(Diagnostic),
}

/// Where questions are asked. It limits how many run at once, and dropping a question's future cancels its query.
pub struct Desk {
    pub project: Arc<Project>,
    store: Store,
}

impl Desk {
    pub fn new(project: Arc<Project>, store: Store) -> Self {
        Self { project, store }
    }

    pub async fn ask(self: &Arc<Self>, _question: Question) -> Result<Answer, Refusal> {
        Err(Refusal::Fault(problem!("{}", self.store.schema())))
    }

    /// The question's own range, which must have both ends, against `previous`.
    pub async fn compare(
        self: &Arc<Self>,
        _question: Question,
        _previous: DateRange,
    ) -> Result<Comparison, Refusal> {
        Err(Refusal::Fault(problem!("")))
    }

    /// The SQL that `ask` would run, as a script for psql.
    pub async fn explain(&self, _question: &Question) -> Result<String, Refusal> {
        Err(Refusal::Fault(problem!("")))
    }
}
