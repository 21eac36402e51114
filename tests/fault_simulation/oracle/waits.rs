//! Promises 2, 4 and 5: what fits starts, nothing starves, and every wait has a true reason.

use std::time::Duration;

use tutti::model::Time;

use super::facts::{PATIENCE, Room};
use super::grievances::Grievance;
use super::wholeness::SLACK;
use super::{Oracle, State};
use crate::plot::{COMPLETE_WITHIN, GRACE, HOLD_ON_FAILURE, LONGEST_SMALL_RUN};
use crate::tally::Count;

/// Every gang that comes can run, so in the end all must have.
const LONGEST_WAIT: u64 = 2500;

/// The defaults of `autoscaling.maxNodeProvisionTime` and `preemption.patience`.
const PROVISION_TIME: u64 = 900;
const LONGEST_PATIENCE: u64 = 300;

/// By how much a restart may prolong a notice.
const RESTART_MARGIN: Duration = Duration::from_secs(10);

/// What may explain a wait, besides the pods that run.
struct Circumstances<'a> {
    room: Room<'a>,
    /// Whether room may be held for a gang that is admitted.
    is_unsettled: bool,
    has_hero: bool,
    /// A former hero is owed its notice even when its policy is gone, and its preemptor has room held meanwhile.
    is_notice_running: bool,
    /// The gangs that starve, or wait for more nodes.
    holders: Vec<usize>,
}

impl Oracle {
    pub(super) fn waits(&self, gang: usize) -> bool {
        let record = &self.records[gang];
        let is_suspended = record.head.is_some_and(|head| head.is_suspended);
        let has_asked = is_suspended || record.count(State::Waiting) >= self.plot.gangs[gang].minimum;
        has_asked && record.count(State::Running) == 0 && !record.has_launcher
    }

    /// Whether some gang is between waiting and running, or some room is yet to come free.
    pub(super) fn is_unsettled(&self) -> bool {
        let is_between = |gang: usize| {
            let record = &self.records[gang];
            let runs = record.whole_since.is_some() && record.head.is_none_or(|head| !head.is_suspended);
            // A Job that has lost all its pods keeps their room and quota for the next.
            let has_lost = record.run_began > record.came_at
                && self.seconds_since(record.stirred_at.max(self.calm_from)) <= COMPLETE_WITHIN;
            let only_waits = self.waits(gang) && !record.is_admitted && !has_lost;
            !(runs || only_waits) || self.is_under_veto(gang)
        };
        self.pods.values().any(|pod| pod.state == State::Leaving) || self.present().any(is_between)
    }

    /// Whether the policy may be keeping room or quota.
    pub(super) fn has_hero(&self) -> bool {
        let mut heroes = self.plot.gangs.iter().zip(&self.records).filter(|(gang, _)| gang.is_hero());
        self.has_policy
            && heroes.any(|(_, record)| {
                !record.has_left
                    || self.now.since(record.stirred_at.max(self.calm_from)).as_secs() <= HOLD_ON_FAILURE + 1
            })
    }

    pub(super) fn is_starving(&self, gang: usize) -> bool {
        let (record, spec) = (&self.records[gang], &self.plot.gangs[gang]);
        let is_old = self.seconds_since(record.came_at) + 1 >= self.plot.hold_after;
        is_old && record.count(State::Running) < spec.minimum
    }

    /// Whether a node is kept for it: one that came while it waited, and that takes some of its pods.
    pub(super) fn keeps_new_node(&self, gang: usize, room: &Room) -> bool {
        let is_kept = |(&node, &came_at): (&usize, &Time)| {
            came_at > self.records[gang].came_at
                && self.seconds_since(came_at.max(self.calm_from)) <= PROVISION_TIME
                && room.free[node] >= self.plot.gangs[gang].gpus
        };
        self.new_nodes.iter().any(is_kept)
    }

    /// The gangs whose holds it has to respect. A higher priority passes a hold.
    fn may_hold_back(&self, gang: usize, around: &Circumstances) -> impl Iterator<Item = usize> {
        let gangs = &self.plot.gangs;
        let holders = around.holders.iter().copied();
        holders.filter(move |&other| other != gang && gangs[other].priority >= gangs[gang].priority)
    }

    fn is_under_veto(&self, gang: usize) -> bool {
        let lasts = self.plot.gangs[gang].vetoed_for;
        lasts > 0 && self.seconds_since(self.records[gang].came_at) < lasts + COMPLETE_WITHIN
    }

    fn backs_off(&self, gang: usize) -> bool {
        let (count, last) = self.records[gang].setbacks;
        self.is_under_veto(gang) || count > 0 && self.now <= last + Duration::from_secs(5 << count.min(7))
    }

    /// For at most 5 minutes after its second loss, and twice as long after each further one.
    fn may_not_borrow(&self, gang: usize) -> bool {
        let (count, last) = self.records[gang].preemptions;
        count >= 2 && self.now <= last + Duration::from_secs(300 << (count - 2).min(9))
    }

    pub(super) fn find_wrong_waits(&self, found: &mut Vec<Grievance>) {
        let waiting: Vec<usize> = self.present().filter(|&gang| self.waits(gang)).collect();
        if waiting.is_empty() {
            return;
        }
        let room = self.room();
        let margin = if self.tally.of(Count::Crashes) > 0 { RESTART_MARGIN } else { Duration::ZERO };
        let around = Circumstances {
            holders: waiting
                .iter()
                .copied()
                .filter(|&gang| self.is_starving(gang) || self.keeps_new_node(gang, &room))
                .collect(),
            room,
            is_unsettled: self.is_unsettled() || waiting.iter().any(|&gang| self.backs_off(gang)),
            has_hero: self.has_hero(),
            is_notice_running: self.pods.values().any(|pod| pod.evict_at.is_some_and(|time| time + margin > self.now)),
        };
        for &gang in &waiting {
            let mut complain = |promise, complaint, allowed| {
                let not_before = if promise == 5 { self.status_backoff.1 } else { Time::default() };
                found.push(Grievance { not_before, ..Grievance::of_gang(promise, gang, complaint, allowed) })
            };
            let is_behind = self.may_hold_back(gang, &around).any(|other| !around.room.fits(other));
            let pauses = self.may_not_borrow(gang) && around.room.would_borrow(gang);
            let has_warned = |&other: &usize| self.codes_of(other).contains(&Some("AwaitingPreemption"));
            let is_promised = around.is_notice_running && waiting.iter().any(has_warned);
            let is_plain = !(around.is_unsettled || around.has_hero || is_promised || is_behind || pauses);
            if is_plain && around.room.fits(gang) && self.may_make_pods(gang) {
                complain(2, "has quota and place, yet it waits", SLACK);
            }
            match (self.plot.gangs[gang].is_large, self.plot.hold_after) {
                (true, after) => complain(4, "starves", after + 3 * LONGEST_SMALL_RUN + 2 * GRACE),
                _ => complain(6, "is stranded", LONGEST_WAIT),
            }
            for code in self.codes_of(gang) {
                match code.map(|code| self.what_is_wrong_with(code, gang, &around)) {
                    None => complain(5, "waits without a reason", SLACK),
                    Some(Some(complaint)) => complain(5, complaint, SLACK),
                    Some(None) if code == Some(PATIENCE) => complain(5, "is patient", LONGEST_PATIENCE + SLACK),
                    Some(None) => {}
                }
            }
        }
    }

    /// What each of its waiting pods says, or without pods its newest Event. A pod isn't written while its bind is tried.
    fn codes_of(&self, gang: usize) -> Vec<Option<&str>> {
        let pods = self.pods.iter().filter(|(_, pod)| pod.gang == gang && pod.state == State::Waiting);
        let codes: Vec<_> = pods.map(|(name, _)| self.codes.get(name).map(String::as_str)).collect();
        let told = self.records[gang].told.as_ref().map(|(_, code)| code.as_str());
        let is_being_bound = self.records[gang].is_admitted && (codes.contains(&None) || told == Some("BindFailed"));
        if codes.is_empty() || is_being_bound { vec![told] } else { codes }
    }

    fn what_is_wrong_with(&self, code: &str, gang: usize, around: &Circumstances) -> Option<&'static str> {
        let Circumstances { room, is_unsettled, has_hero, is_notice_running, .. } = around;
        let is_hero = *has_hero && self.plot.gangs[gang].is_hero();
        let (is_true, complaint) = match code {
            "NoFit" | "NoTopologyFit" => {
                (*is_unsettled || is_hero || !room.has_place(gang), "says NoFit, and has a place")
            }
            "QuotaExceeded" => {
                let has_quota = room.has_quota(gang) && self.may_make_pods(gang);
                (*is_unsettled || is_hero || !has_quota, "says QuotaExceeded, and has quota")
            }
            "Held" => {
                let is_held = *has_hero || *is_notice_running || self.may_hold_back(gang, around).next().is_some();
                (is_held, "says Held, and nothing is")
            }
            "AwaitingPreemption" => {
                (*is_unsettled || *has_hero || *is_notice_running, "says AwaitingPreemption, and nobody is leaving")
            }
            PATIENCE => (self.last_finish.is_some(), "waits for others to end, and none ever has"),
            "BorrowingBackoff" => (self.may_not_borrow(gang), "says BorrowingBackoff, and has not just lost twice"),
            "BehindInQueue" => (is_hero, "says BehindInQueue, and no order is strict"),
            "BindFailed" | "WaitingForPods" => {
                (self.backs_off(gang) || self.records[gang].is_admitted, "says that it backs off, and that is over")
            }
            "NeverFits" => (self.nodes.iter().any(|node| !node.is_up), "says NeverFits, and would fit"),
            _ => (false, "gives a reason that can't apply"),
        };
        (!is_true).then_some(complaint)
    }
}
