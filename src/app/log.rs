//! Messages on stderr.

use std::fmt;
use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use indicatif::ProgressDrawTarget;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::runner::progress::BARS;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    /// Colours and bars on a terminal, and the time of day in a log
    Text,
    /// One object on each line
    Json,
}

impl LogFormat {
    pub fn install(self) {
        if self == Self::Json {
            BARS.set_draw_target(ProgressDrawTarget::hidden());
        }
        tracing_subscriber::registry()
            .with(self)
            .with(Targets::new().with_target("cube", Level::INFO))
            .init();
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Fields {
    fn json(mut self, level: Level) -> String {
        self.0.shift_remove("rendered");
        self.0.shift_insert(0, "level".to_owned(), level.as_str().to_lowercase().into());
        self.0.shift_insert(0, "time".to_owned(), format!("{:.3}", jiff::Timestamp::now()).into());
        format!("{}\n", Value::Object(self.0))
    }

    fn text(self, level: Level) -> String {
        let field = |name| self.0.get(name).and_then(Value::as_str);
        // A diagnostic has a fuller form than its message.
        if let Some(rendered) = field("rendered") {
            return format!("{rendered}\n\n");
        }
        let message =
            field("message").unwrap_or_default().replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        let label = field("status").unwrap_or(if level == Level::WARN { "warning: " } else { "" });
        let style = match label {
            "ok" => AnsiColor::Green.on_default().bold(),
            "error" | "fail" => AnsiColor::Red.on_default().bold(),
            "skipped" | "warning: " => AnsiColor::Yellow.on_default().bold(),
            _ => Style::new(),
        };
        let time = (!std::io::stderr().is_terminal())
            .then(|| jiff::ZonedDateTime::now().strftime("%T ").to_string());
        format!(
            "{}{style}{label}{style:#}{}\n",
            time.unwrap_or_default(),
            message.strip_prefix(label).unwrap_or(&message)
        )
    }
}

impl<S: Subscriber> Layer<S> for LogFormat {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut fields, level) = (Fields::default(), *event.metadata().level());
        event.record(&mut fields);
        let line = if *self == Self::Json { fields.json(level) } else { fields.text(level) };
        // A closed log must not stop a run.
        _ = BARS.suspend(|| anstream::stderr().write_all(line.as_bytes()));
    }
}
