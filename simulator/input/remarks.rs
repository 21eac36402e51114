//! What the user should know about input that was accepted.

use std::collections::BTreeMap;

use crate::files::InputError;
use crate::model::{IndexMap, IndexSet};
use crate::simulator::output::say;

#[derive(Default)]
pub struct Remarks {
    /// The first of each topic, and how many followed it.
    warnings: IndexMap<String, (String, usize)>,
    skipped: BTreeMap<String, usize>,
}

impl Remarks {
    /// Of the warnings on one topic only the first is shown, so that a large input doesn't bury its results.
    pub fn warn(&mut self, topic: &str, warning: impl FnOnce() -> InputError) {
        match self.warnings.get_mut(topic) {
            Some((_, more)) => *more += 1,
            None => drop(self.warnings.insert(topic.into(), (warning().to_string(), 0))),
        }
    }

    pub fn skip(&mut self, what: &str) {
        *self.skipped.entry(what.into()).or_default() += 1;
    }

    /// On standard error.
    pub fn tell(&self) {
        Remarks::tell_all([self]);
    }

    /// What several cases have in common is told once.
    pub fn tell_all<'a>(all: impl IntoIterator<Item = &'a Remarks>) {
        let lines: IndexSet<_> = all.into_iter().flat_map(Remarks::lines).collect();
        for (level, line) in lines {
            say(level, &line);
        }
    }

    /// Each with its level.
    pub fn lines(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.warnings().map(|warning| ("warning", warning)).chain(self.skipped().map(|skipped| ("note", skipped)))
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.values().map(|(first, more)| match more {
            0 => first.clone(),
            _ => format!("{first} (and {more} more like it)"),
        })
    }

    fn skipped(&self) -> Option<String> {
        let counts: Vec<_> = self.skipped.iter().map(|(what, count)| format!("{what} ({count})")).collect();
        (!counts.is_empty()).then(|| format!("skipped what the simulator doesn't read: {}", counts.join(", ")))
    }
}
