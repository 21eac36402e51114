//! Waiting time, split by the scheduler's reason codes.

use std::cmp::Reverse;
use std::time::Duration;

use crate::model::Code;

/// Milliseconds, without zeros. Most gangs never wait, and then it takes no memory. A record's waits have no code.
#[derive(Clone, Default)]
pub struct ByReason(Box<[(Option<Code>, u64)]>);

impl ByReason {
    pub fn add(&mut self, code: Option<Code>, millis: u64) {
        match self.0.iter_mut().find(|(other, _)| *other == code) {
            Some((_, sum)) => *sum = sum.saturating_add(millis),
            None if millis > 0 => self.0 = self.0.iter().copied().chain([(code, millis)]).collect(),
            None => {}
        }
    }

    pub fn add_all(&mut self, other: &ByReason) {
        for &(code, millis) in other.0.iter() {
            self.add(code, millis);
        }
    }

    pub fn get(&self, code: Code) -> Duration {
        Duration::from_millis(self.0.iter().find(|(other, _)| *other == Some(code)).map_or(0, |(_, millis)| *millis))
    }

    pub fn total(&self) -> Duration {
        self.0.iter().map(|(_, millis)| Duration::from_millis(*millis)).sum()
    }

    pub fn is_explained(&self) -> bool {
        self.0.iter().all(|(code, _)| code.is_some())
    }

    /// The longest first, each with its share of the total.
    pub fn ranked(&self) -> Vec<(Code, Duration, f64)> {
        let total = self.total();
        let times = self.0.iter().filter_map(|&(code, millis)| Some((code?, Duration::from_millis(millis))));
        let mut ranked: Vec<_> = times.map(|(code, time)| (code, time, time.div_duration_f64(total))).collect();
        ranked.sort_by_key(|&(code, time, _)| (Reverse(time), code));
        ranked
    }
}
