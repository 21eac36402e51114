//! What may be so for a while, and must not last.

use std::collections::BTreeMap;

use tutti::model::Time;

pub struct Grievance {
    pub promise: u8,
    /// `g` for a gang, `n` for a node or `p` for the policy, and its number.
    pub subject: (char, usize),
    pub complaint: &'static str,
    /// In seconds.
    pub allowed: u64,
    /// Its time begins no sooner.
    pub not_before: Time,
}

impl Grievance {
    pub fn of_gang(promise: u8, gang: usize, complaint: &'static str, allowed: u64) -> Grievance {
        Grievance { promise, subject: ('g', gang), complaint, allowed, not_before: Time::default() }
    }
}

/// Since when each has been so.
#[derive(Default)]
pub struct Grievances(BTreeMap<((char, usize), &'static str), Time>);

impl Grievances {
    pub fn follow(&mut self, found: Vec<Grievance>, now: Time, calm_from: Time) {
        let old = std::mem::take(&mut self.0);
        for Grievance { promise, subject, complaint, allowed, not_before } in found {
            let since = old.get(&(subject, complaint)).copied().unwrap_or(now).max(not_before);
            let (lasted, (kind, number)) = (now.since(since.max(calm_from)).as_secs(), subject);
            assert!(lasted <= allowed, "promise {promise}: {kind}{number} {complaint}, for {lasted} s without a fault");
            self.0.insert((subject, complaint), since);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
