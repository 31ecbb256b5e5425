//! Messages on stderr.

use std::fmt;
use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::runner::progress::BARS;

pub fn install() {
    tracing_subscriber::registry().with(Lines).with(Targets::new().with_target("cube", Level::INFO)).init();
}

/// For people: colours on a terminal, and the time of day in a log.
struct Lines;

#[derive(Default)]
struct Fields {
    message: String,
    /// A diagnostic's full form, which is shown in place of the message.
    rendered: Option<String>,
    status: Option<String>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "rendered" => self.rendered = Some(value.to_owned()),
            "status" => self.status = Some(value.to_owned()),
            _ => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        }
    }
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { message, rendered, status } = fields;
        let (label, rest) = match status.as_deref() {
            Some(status) => (status, message.strip_prefix(status).unwrap_or(&message)),
            None if *event.metadata().level() == Level::WARN => ("warning: ", &*message),
            None => ("", &*message),
        };
        let style = match label {
            "ok" => AnsiColor::Green.on_default().bold(),
            "error" | "fail" => AnsiColor::Red.on_default().bold(),
            "skipped" | "warning: " => AnsiColor::Yellow.on_default().bold(),
            _ => Style::new(),
        };
        let time = if std::io::stderr().is_terminal() {
            String::new()
        } else {
            jiff::ZonedDateTime::now().strftime("%T ").to_string()
        };
        let line = rendered
            .map_or_else(|| format!("{time}{style}{label}{style:#}{rest}\n"), |rendered| rendered + "\n\n");
        // A closed log must not stop a run.
        _ = BARS.suspend(|| anstream::stderr().write_all(line.as_bytes()));
    }
}
