//! A new scheduler's first look at every gang. In a large cluster it takes several steps, so that none is long.

use std::collections::VecDeque;

use super::Scheduler;
use crate::model::GangId;

const GANGS_PER_STEP: usize = 2_048;

#[derive(Default)]
pub struct InitialSync {
    has_begun: bool,
    uncharged: VecDeque<GangId>,
    unreconciled: VecDeque<GangId>,
}

impl InitialSync {
    pub fn is_under_way(&self) -> bool {
        !self.unreconciled.is_empty()
    }
}

impl Scheduler {
    /// Says whether deciding may begin. Until then no action goes out, and no status is written.
    pub(super) fn continue_initial_sync(&mut self) -> bool {
        if !std::mem::replace(&mut self.initial_sync.has_begun, true) && self.cache.dirty() > GANGS_PER_STEP {
            self.catch_up();
            self.initial_sync.unreconciled = self.cache.take_dirty().into_iter().collect();
            self.initial_sync.uncharged = self.initial_sync.unreconciled.clone();
            return false;
        }
        if !self.initial_sync.is_under_way() {
            return true;
        }
        self.catch_up();
        for _ in 0..GANGS_PER_STEP {
            if let Some(gang) = self.initial_sync.uncharged.pop_front() {
                self.charge_if_new(gang);
            } else if let Some(gang) = self.initial_sync.unreconciled.pop_front() {
                self.reconcile(gang);
                self.track_wait(gang);
            } else {
                break;
            }
        }
        if self.initial_sync.is_under_way() {
            return false;
        }
        self.initial_sync = InitialSync { has_begun: true, ..InitialSync::default() };
        true
    }
}
