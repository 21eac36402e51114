//! The answer for people.

use std::time::Duration;

use super::{Answer, Other, Others, Place, Source, State};
use crate::model::{
    NoEstimate, Outlook, Resources, Start, Time, format_duration, format_time, is_extended_resource, printable,
};
use crate::terminal::columns;

const LABEL_WIDTH: usize = 12;
const LINE_WIDTH: usize = 110;

/// In its two largest units.
fn roughly(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let unit = [(86_400, 3_600), (60, 60)].into_iter().find(|(from, _)| seconds >= *from).map_or(1, |(_, unit)| unit);
    format_duration(Duration::from_secs((seconds + unit / 2) / unit * unit))
}

pub fn ago(time: Time, now: Time) -> String {
    if time > now { format!("in {}", roughly(time.since(now))) } else { format!("{} ago", roughly(now.since(time))) }
}

pub fn moment(time: Time, now: Time) -> String {
    format!("{} ({})", format_time(time), ago(time, now))
}

/// What an answer says under one label.
pub enum Section {
    Paragraphs(Vec<String>),
    /// Rows of which the first has the headings, and how many more there are.
    Table(Vec<[String; 5]>, usize),
}

impl Section {
    fn lines(&self) -> Vec<String> {
        match self {
            Section::Paragraphs(all) => all.iter().flat_map(|paragraph| wrapped(paragraph, LABEL_WIDTH)).collect(),
            Section::Table(rows, rest) => {
                let mut table = Vec::new();
                drop(columns(&mut table, rows));
                let rest = (*rest > 0).then(|| format!("and {rest} more"));
                String::from_utf8_lossy(&table).lines().map(String::from).chain(rest).collect()
            }
        }
    }
}

impl Answer {
    pub fn to_text(&self) -> String {
        let mut text = wrapped(&format!("{} {}", self.headline(), self.summary), 0).join("\n") + "\n";
        for (label, section) in self.sections() {
            text.push('\n');
            let labels = std::iter::once(format!("{label}:")).chain(std::iter::repeat(String::new()));
            for (label, line) in labels.zip(section.lines()) {
                text += &format!("{label:LABEL_WIDTH$}{line}\n");
            }
        }
        text
    }

    pub fn headline(&self) -> String {
        let state = match self.state {
            State::Waiting => "is waiting",
            State::Starting => "is starting",
            State::Running => "is running",
            State::Finished => "has finished",
            State::Failed => "has failed",
            State::Paused => "is paused",
            State::OtherScheduler => "waits for another scheduler",
        };
        format!("{} {} {state}.", self.kind.name(), self.key)
    }

    /// Those that have anything to say, each with its label.
    pub fn sections(&self) -> impl Iterator<Item = (&'static str, Section)> {
        let paragraphs = |all: Vec<String>| (!all.is_empty()).then_some(Section::Paragraphs(all));
        let sections = [
            ("Reason", paragraphs(self.reason_in_words())),
            ("Queue", paragraphs(self.queue.iter().map(place_in_words).collect())),
            ("Ahead", self.table(&self.ahead, false)),
            ("In the way", self.table(&self.blockers, true)),
            ("Would help", paragraphs(self.remedies.iter().map(ToString::to_string).collect())),
            ("Start", paragraphs(self.start_in_words().into_iter().collect())),
            ("Note", paragraphs(self.notes.clone())),
            ("Left out", paragraphs(self.omitted.clone())),
        ];
        sections.into_iter().filter_map(|(label, section)| Some((label, section?)))
    }

    fn reason_in_words(&self) -> Vec<String> {
        let Some(reason) = &self.reason else { return Vec::new() };
        let origin = reason.source.map(|source| match source {
            Source::Pod => "(From its pods, which keep the numbers that they were first given.)".to_owned(),
            Source::Workload => "(From its annotation, which keeps the numbers that it was first given.)".to_owned(),
            Source::PodGroup => "(From its PodGroup.)".to_owned(),
            Source::Event(time) => format!("(From its Event, written {}.)", ago(time, self.now)),
        });
        [reason.message.clone()].into_iter().chain(origin).collect()
    }

    pub(super) fn start_in_words(&self) -> Option<String> {
        let backs_off = self.reason.as_ref().is_some_and(|verdict| verdict.code.is_backoff());
        Some(match self.start? {
            Start::Soon => "As soon as the pods that are shutting down have gone.".into(),
            Start::At(time) if time < self.now => {
                format!("It was expected at {}. What is in its way has outrun its time.", moment(time, self.now))
            }
            Start::At(time) => format!(
                "Expected at {}, if work runs for as long as it declares and nothing passes it.",
                moment(time, self.now)
            ),
            Start::Guess(time) if time < self.now => {
                format!("The guess was {}. What is in its way runs longer than such work did.", moment(time, self.now))
            }
            Start::Guess(time) => format!(
                "Perhaps at {}. This is a guess: work in its way declares no runtime, and is taken to run as long as \
                 such work has before.",
                moment(time, self.now)
            ),
            Start::Unknown(NoEstimate::NotInLine) if backs_off => {
                "No estimate: it is tried again after its pause.".into()
            }
            Start::Unknown(doubt) => format!("No estimate: {doubt}"),
        })
    }

    fn table(&self, others: &Others, are_running: bool) -> Option<Section> {
        let row = |other: &Other| {
            let last = match (are_running, other.end, other.since) {
                (true, ..) if other.is_shutting_down => "shutting down".into(),
                (true, ..) if other.is_held_for => "held for it".into(),
                (true, Some(end), _) => ago(end, self.now),
                (true, None, _) => "not declared".into(),
                (false, _, since) => since.map_or(String::new(), |time| roughly(self.now.since(time))),
            };
            let middle = if are_running { other.queue.clone() } else { other.priority.map(|row| row.to_string()) };
            let name = format!("{} {}", other.kind.name(), other.key);
            [name, middle.unwrap_or("-".into()), other.pods.to_string(), what_counts(&other.resources), last]
        };
        let headings = if are_running {
            ["WORKLOAD", "QUEUE", "PODS", "RESOURCES", "ENDS"]
        } else {
            ["WORKLOAD", "PRIORITY", "PODS", "RESOURCES", "WAITED"]
        };
        let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(others.first.iter().map(row)).collect();
        (!others.first.is_empty()).then(|| Section::Table(rows, others.count.saturating_sub(others.first.len())))
    }
}

/// Devices such as GPUs, if there are any.
fn what_counts(resources: &Resources) -> String {
    let has_devices = resources.iter().any(|(name, _)| is_extended_resource(name));
    let counts = |name: &str| !has_devices || is_extended_resource(name);
    let kept = resources.iter().filter(|(name, _)| counts(name)).map(|(name, amount)| (name.clone(), amount));
    Resources::from_iter(kept).to_string()
}

fn place_in_words(Place { queue, place, is_far_back, waiting, priority }: &Place) -> String {
    let of = waiting.map(|count| format!(" of {count}")).unwrap_or_default();
    let priority = priority.map(|priority| format!(", with priority {priority}")).unwrap_or_default();
    match place {
        Some(place) => format!("Place {place}{of} in {queue}{priority}."),
        None if *is_far_back => format!("Behind {} or more in {queue}.", Outlook::PLACES),
        None => format!("In {queue}."),
    }
}

/// A paragraph's lines, with its control characters escaped.
fn wrapped(paragraph: &str, indent: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(paragraph).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| indent + line.len() + word.len() < LINE_WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}
