//! Promise 1: all or nothing.

use super::grievances::Grievance;
use super::{Knowledge, Oracle, State};
use crate::plot::{COMPLETE_WITHIN, Form, GRACE, HOLD_ON_FAILURE};
use crate::tally::Count;

/// For a retry's backoff, the writes of a rollback, and the controllers.
pub const SLACK: u64 = 15;

/// How long Kubernetes' Job controller waits before it replaces a pod.
fn job_backoff(failures: u32) -> u64 {
    failures.checked_sub(1).map_or(0, |earlier| (10 << earlier.min(6)).min(600))
}

impl Oracle {
    /// Gives the gangs that have become whole, each with its runtime.
    pub(super) fn follow_runs(&mut self) -> Vec<(usize, u64)> {
        let mut started = Vec::new();
        for (index, (gang, record)) in self.plot.gangs.iter().zip(&mut self.records).enumerate() {
            let running = record.count(State::Running);
            let has_launcher = record.has_launcher || !matches!(gang.form, Form::JobSet { .. });
            let is_whole = running >= gang.minimum && has_launcher && !record.has_left;
            if is_whole && record.whole_since.is_none() {
                started.push((index, gang.runtime));
                if gang.is_large {
                    self.tally.note(Count::LargeGangsStarted);
                }
            }
            record.whole_since = is_whole.then(|| record.whole_since.unwrap_or(self.now));
            record.is_admitted &= !is_whole;
            record.has_run = is_whole || record.has_run && running > 0;
        }
        started
    }

    pub(super) fn is_partial(&self, gang: usize) -> bool {
        let record = &self.records[gang];
        record.whole_since.is_none() && (record.count(State::Running) > 0 || record.has_launcher)
    }

    /// A hero's new pods may be packed more tightly than the old ones were.
    pub(super) fn note_placed(&mut self, gang: usize) {
        self.kept.take_if(|_| self.plot.gangs[gang].is_hero());
        self.records[gang].placed_at = Some(self.now);
    }

    pub(super) fn judge_bind_sent(&mut self, gang: usize, knowledge: Knowledge) {
        self.note_placed(gang);
        let record = &mut self.records[gang];
        if record.count(State::Running) > 0 || record.has_launcher {
            record.is_admitted |= record.whole_since.is_none();
            return;
        }
        let record = &self.records[gang];
        if knowledge.unaware_from.is_none() && !record.has_left {
            let has_pods = record.count(State::Waiting) >= self.plot.gangs[gang].minimum;
            assert!(has_pods, "promise 1: a bind of g{gang} is sent before its minimum exists");
            assert!(self.room().has_place(gang), "promise 1: a bind of g{gang} is sent, and its minimum has no place");
        }
        // A hero that was taken for dead comes before its successor.
        if self.plot.gangs[gang].is_hero() && self.plot.gangs[gang].form == Form::Group {
            self.forgive();
        }
        (self.records[gang].run_began, self.records[gang].is_admitted) = (self.now, true);
    }

    pub(super) fn judge_rollback(&mut self, gang: usize, knowledge: Knowledge) {
        self.tally.note(Count::Rollbacks);
        let was_known_whole = self.records[gang].whole_since.is_some_and(|since| knowledge.covers(since));
        assert!(!was_known_whole, "promise 1: g{gang} is rolled back, though it is whole");
    }

    /// One that has lost a member or a node may wait for pods to stop, then for victims, and as a hero for their notice.
    pub(super) fn find_partial_gangs(&self, found: &mut Vec<Grievance>) {
        for gang in self.present().filter(|&gang| self.is_partial(gang)) {
            let (record, notice) = (&self.records[gang], self.plot.policy.as_ref().map_or(0, |policy| policy.notice));
            let for_hero = if self.plot.gangs[gang].is_hero() { HOLD_ON_FAILURE + 2 * notice } else { 0 };
            let for_loss =
                if record.has_run || self.upset_at > record.run_began { COMPLETE_WITHIN + 2 * GRACE } else { 0 };
            let lacks_pods =
                record.count(State::Running) + record.count(State::Waiting) < self.plot.gangs[gang].minimum;
            let for_controller = if lacks_pods { job_backoff(record.failures) } else { 0 };
            let allowed = COMPLETE_WITHIN + SLACK + for_hero + for_loss + for_controller;
            found.push(Grievance {
                not_before: record.stirred_at,
                ..Grievance::of_gang(1, gang, "is partial", allowed)
            });
        }
    }
}
