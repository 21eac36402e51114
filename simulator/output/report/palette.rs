//! Which colour stands for what. The colours themselves are in the style sheet.

use super::Played;
use crate::model::{Code, HashMap, HashSet, Name, natural_order};
use crate::simulator::rehearsal::heroes;

/// Beyond these, colours can't be told apart.
const QUEUE_COLOURS: usize = 7;

/// Gangs that are drawn in one colour.
pub struct Series {
    pub class: String,
    pub label: String,
}

pub struct Palette {
    /// Heroes, the queues that use most, and the rest.
    pub series: Vec<Series>,
    by_queue: HashMap<Name, usize>,
    /// All queues, by their GPU-hours.
    pub queues: Vec<Name>,
}

impl Palette {
    pub fn new(cases: &[Played<'_>]) -> Palette {
        let mut hours: HashMap<Name, f64> = HashMap::default();
        let mut of_heroes = HashSet::default();
        for Played { history, results, .. } in cases {
            for (name, group) in results.queues.iter() {
                *hours.entry(name.clone()).or_default() += group.gpu_hours;
            }
            for (id, plan) in heroes(history.scenario) {
                let record = &history.records[id];
                if record.state.is_some() {
                    of_heroes.insert(history.scenario.queue_names.of(plan, record.queue.as_ref()));
                }
            }
        }
        let mut queues: Vec<Name> = hours.keys().cloned().collect();
        queues.sort_by(|a, b| hours[b].total_cmp(&hours[a]).then_with(|| natural_order(a, b)));
        let (of_heroes, ordinary): (Vec<_>, Vec<_>) = queues.iter().cloned().partition(|name| of_heroes.contains(name));
        let (named, others) = ordinary.split_at(ordinary.len().min(QUEUE_COLOURS));

        let mut palette = Palette { series: Vec::new(), by_queue: HashMap::default(), queues };
        palette.add("hero".into(), &of_heroes, |name| format!("{name} (hero)"), "queues of heroes");
        for (index, name) in named.chunks(1).enumerate() {
            palette.add(format!("q{index}"), name, Name::to_string, "");
        }
        palette.add("others".into(), others, Name::to_string, "other queues");
        palette
    }

    fn add(&mut self, class: String, queues: &[Name], one: fn(&Name) -> String, many: &str) {
        let label = match queues {
            [] => return,
            [name] => one(name),
            _ => format!("{} {many}", queues.len()),
        };
        self.by_queue.extend(queues.iter().map(|name| (name.clone(), self.series.len())));
        self.series.push(Series { class, label });
    }

    /// Its place among the series.
    pub fn series_of(&self, queue: &Name) -> usize {
        self.by_queue[queue]
    }

    pub fn class_of(&self, queue: &Name) -> &str {
        &self.series[self.series_of(queue)].class
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.series.iter().map(|series| (series.class.as_str(), series.label.as_str()))
    }
}

pub fn meaning(code: Code) -> &'static str {
    match code {
        Code::Invalid => "a field of the gang is not valid",
        Code::Unsupported => "it asks for something that Tutti can't honour",
        Code::PodGroupNotFound => "its PodGroup is missing",
        Code::QueueNotFound => "its queue is missing",
        Code::NotPermitted => "it may not use its queue",
        Code::Paused => "it is paused",
        Code::QueueStopped => "its queue is stopped",
        Code::WaitingForPods => "not all of its pods are there",
        Code::NeverFits => "too large for the empty cluster, or for its quota",
        Code::PodsNotReady => "its pods did not get ready",
        Code::BorrowingBackoff => "it kept losing borrowed room",
        Code::BindFailed => "its pods could not be bound",
        Code::AwaitingPreemption => "its victims have yet to go, or a hero's window to open",
        Code::QuotaExceeded => "its queue has no quota left",
        Code::BehindInQueue => "an earlier gang must start first",
        Code::Held => "the room is kept for a hero or a starving gang",
        Code::SearchLimit => "the search for a place stopped early",
        Code::NoTopologyFit => "it would fit, but not close enough together",
        Code::NoFit => "the nodes have too little room",
    }
}
