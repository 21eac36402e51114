//! A new scheduler's first look at every gang. In a large cluster it takes several steps, so that none is long.

use std::collections::VecDeque;

use super::Scheduler;
use crate::model::GangId;

const GANGS_PER_STEP: usize = 2_048;

#[derive(Default)]
pub struct Intake {
    has_begun: bool,
    uncharged: VecDeque<GangId>,
    unreviewed: VecDeque<GangId>,
}

impl Intake {
    pub fn is_under_way(&self) -> bool {
        !self.unreviewed.is_empty()
    }
}

impl Scheduler {
    /// Says whether deciding may begin. Until then no action goes out, and no status is written.
    pub(super) fn take_in(&mut self) -> bool {
        if !std::mem::replace(&mut self.intake.has_begun, true) && self.cache.touched() > GANGS_PER_STEP {
            self.catch_up();
            self.intake.unreviewed = self.cache.take_touched().into_iter().collect();
            self.intake.uncharged = self.intake.unreviewed.clone();
            return false;
        }
        if !self.intake.is_under_way() {
            return true;
        }
        self.catch_up();
        for _ in 0..GANGS_PER_STEP {
            if let Some(gang) = self.intake.uncharged.pop_front() {
                self.charge_if_new(gang);
            } else if let Some(gang) = self.intake.unreviewed.pop_front() {
                self.review(gang);
                self.track_wait(gang);
            } else {
                break;
            }
        }
        if self.intake.is_under_way() {
            return false;
        }
        self.intake = Intake { has_begun: true, ..Intake::default() };
        true
    }
}
