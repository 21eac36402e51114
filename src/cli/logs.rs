//! The log of `tutti run` and `tutti extender`: one line for each event, whatever is in its text.

use std::fmt::{self, Debug};
use std::io::{IsTerminal, Write as _};

use serde::Serialize;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use crate::model::printable;

/// An annotation that is quoted in a message can have 256 KiB.
const MAX_CHARS: usize = 2_000;
/// The exit status that a panic of the main thread has anyway.
const PANICKED: i32 = 101;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object to a line, with `time`, `level` and `msg`
    Json,
}

impl LogFormat {
    pub fn start(self) {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
        self.subscriber(filter, std::io::stderr, std::io::stderr().is_terminal()).init();
    }

    /// The runtime outlives a task that panics. A leader that had lost a watch in that way would stay ready, and go on
    /// deciding by a view that no longer changes.
    pub fn exit_on_panic(self) {
        let with_backtrace = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            match self {
                LogFormat::Text => with_backtrace(panic),
                LogFormat::Json => self.last_words(panic),
            }
            std::process::exit(PANICKED);
        }));
    }

    /// Says why the program ends, at any `RUST_LOG`.
    pub fn last_words(self, problem: &dyn fmt::Display) {
        let line = match self {
            LogFormat::Text => format!("tutti: {problem}"),
            LogFormat::Json => json_line(Level::ERROR, &tame(&problem.to_string())),
        };
        drop(writeln!(std::io::stderr(), "{line}"));
    }

    fn subscriber<W>(self, filter: EnvFilter, writer: W, has_colours: bool) -> impl Subscriber + Send + Sync
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        let fields = debug_fn(|line: &mut Writer<'_>, _: &Field, value: &dyn Debug| {
            line.write_str(&tame(&format!("{value:?}")))
        });
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false).fmt_fields(fields);
        let lines = match self {
            LogFormat::Text => lines.with_target(false).with_ansi(has_colours).boxed(),
            LogFormat::Json => lines.event_format(Json).boxed(),
        };
        // Libraries quote credential plugins' output and TLS messages. Tutti reports their failures in its own words.
        let tuttis = filter_fn(|event| event.target().split("::").next() == Some(env!("CARGO_CRATE_NAME")));
        tracing_subscriber::registry().with(lines).with(filter).with(tuttis)
    }
}

fn tame(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into_owned(),
    }
}

fn json_line(level: Level, msg: &str) -> String {
    #[derive(Serialize)]
    struct Line<'a> {
        time: String,
        level: &'a str,
        msg: &'a str,
    }

    let time = format!("{:.6}", jiff::Timestamp::now());
    serde_json::to_string(&Line { time, level: level.as_str(), msg }).unwrap_or_default()
}

struct Json;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Json {
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        line.write_str(&json_line(*event.metadata().level(), &message))?;
        line.write_char('\n')
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn log_of(format: LogFormat, text: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = format.subscriber(EnvFilter::new("trace"), Arc::new(file.reopen().unwrap()), false);
        tracing::subscriber::with_default(subscriber, || {
            tracing::error!(target: "kube_client::client", "a library's line");
            tracing::warn!("{text}");
        });
        std::fs::read_to_string(file.path()).unwrap()
    }

    /// It runs itself again, since the hook is the whole process's.
    #[test]
    fn a_panic_in_any_task_ends_the_process() {
        const IS_CHILD: &str = "TUTTI_TEST_PANICS";
        if std::env::var_os(IS_CHILD).is_some() {
            LogFormat::Json.exit_on_panic();
            let outlive = async {
                tokio::spawn(async { panic!("a watch's bug") }).await.unwrap_err();
                Ok(())
            };
            return crate::command::block_on(outlive).unwrap();
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_panic_in_any_task_ends_the_process").env(IS_CHILD, "1").output().unwrap();
        let line: serde_json::Value = serde_json::from_slice(&output.stderr).unwrap();
        assert!(line["level"] == "ERROR" && line["msg"].as_str().unwrap().contains("a watch's bug"), "{line}");
        assert_eq!(output.status.code(), Some(PANICKED));
    }

    #[test]
    fn any_text_makes_one_short_line_and_libraries_make_none() {
        let text = "a\r\n\u{1b}[2J\u{2028}\"}b";
        let escaped = r#"a\r\n\u{1b}[2J\u{2028}"}b"#;
        let log = log_of(LogFormat::Text, text);
        assert!(log.lines().count() == 1 && log.ends_with(&format!(" WARN {escaped}\n")), "{log}");
        let line: serde_json::Value = serde_json::from_str(&log_of(LogFormat::Json, text)).unwrap();
        assert_eq!([&line["level"], &line["msg"]], ["WARN", escaped]);
        assert!(log_of(LogFormat::Text, &"é".repeat(100_000)).chars().count() < MAX_CHARS + 100);
    }
}
