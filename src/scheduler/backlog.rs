//! Reconciling very many gangs, as after a start or an edit of a queue, takes several steps, so that none is long.
//! Meanwhile nothing is decided, no action goes out, and no status is written.

use std::collections::VecDeque;

use super::Scheduler;
use crate::model::GangId;

const GANGS_PER_STEP: usize = 2_048;
/// Changes that keep coming must not put decisions off for ever.
const BACKLOGS_IN_A_ROW: u32 = 4;

#[derive(Default)]
pub struct ReconcileBacklog {
    uncharged: VecDeque<GangId>,
    unreconciled: VecDeque<GangId>,
    /// How many there have been since a step last came to its end.
    in_a_row: u32,
}

impl ReconcileBacklog {
    pub fn is_under_way(&self) -> bool {
        !self.unreconciled.is_empty()
    }

    pub fn has_cut_a_step_short(&self) -> bool {
        self.in_a_row > 0
    }

    pub fn note_whole_step(&mut self) {
        self.in_a_row = 0;
    }
}

impl Scheduler {
    /// Says whether the dirty gangs were so many that they are now the backlog.
    pub(super) fn defer_if_many(&mut self) -> bool {
        let are_many = self.cx.cache.dirty() > GANGS_PER_STEP && self.backlog.in_a_row < BACKLOGS_IN_A_ROW;
        if are_many {
            self.backlog.in_a_row += 1;
            self.backlog.unreconciled = self.cx.cache.take_dirty().into_iter().collect();
            self.backlog.uncharged = self.backlog.unreconciled.clone();
            self.backlog.uncharged.retain(|&gang| !self.cx.lifecycles.contains_key(gang));
        }
        are_many
    }

    /// Says whether this step may decide.
    pub(super) fn work_off_backlog(&mut self) -> bool {
        if !self.backlog.is_under_way() && self.cx.cache.dirty() <= GANGS_PER_STEP {
            return true;
        }
        self.catch_up();
        if !self.backlog.is_under_way() {
            return !self.defer_if_many();
        }
        for _ in 0..GANGS_PER_STEP {
            if let Some(gang) = self.backlog.uncharged.pop_front() {
                self.charge_if_new(gang);
            } else if let Some(gang) = self.backlog.unreconciled.pop_front() {
                self.charge_if_new(gang);
                self.reconcile(gang);
                self.feedback.track_wait(&mut self.cx, gang);
            } else {
                break;
            }
        }
        if self.backlog.is_under_way() {
            return false;
        }
        self.backlog = ReconcileBacklog { in_a_row: self.backlog.in_a_row, ..ReconcileBacklog::default() };
        true
    }
}
