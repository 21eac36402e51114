//! Promise 3: no eviction in vain.

use tutti::api::Kind;
use tutti::scheduler::GangEvent;

use super::facts::Room;
use super::grievances::Grievance;
use super::wholeness::SLACK;
use super::{Knowledge, Oracle, State};
use crate::plot::{GRACE, index_of};
use crate::requests::TIMEOUT;
use crate::tally::Count;

struct Eviction {
    victim: usize,
    /// `None` if it is for a hero's spare or lost node.
    by: Option<usize>,
    pods: u32,
    is_whole: bool,
    is_for_policy: bool,
}

impl Eviction {
    fn of((victim, notice): &(usize, GangEvent)) -> Option<Eviction> {
        let GangEvent::Preempted { by, pods, whole, message } = notice else { return None };
        let by = (by.kind != Kind::HeroPolicy).then(|| index_of(&by.key.name));
        Some(Eviction {
            victim: *victim,
            by,
            pods: *pods,
            is_whole: *whole,
            is_for_policy: message.contains("HeroPolicy"),
        })
    }
}

impl Oracle {
    pub(super) fn judge_evictions(&mut self, notices: &[(usize, GangEvent)], has_bound: bool, knowledge: Knowledge) {
        let evictions: Vec<Eviction> = notices.iter().filter_map(Eviction::of).collect();
        let is_all_known = knowledge.unaware_from.is_none()
            && self.writes_under_way == 0
            && self.seconds_since(self.calm_from) > TIMEOUT.as_secs();
        if is_all_known && !has_bound && evictions.len() == notices.len() && !evictions.is_empty() {
            self.judge_in_full(&evictions);
        }
        for eviction in &evictions {
            self.tally.note(if eviction.is_for_policy { Count::EvictionsForHeroes } else { Count::Preemptions });
            self.judge_right(eviction, knowledge);
            if eviction.is_for_policy && eviction.pods > 0 {
                self.judge_notice(eviction.victim, knowledge);
            }
            eviction.by.into_iter().for_each(|by| self.records[by].stirred_at = self.now);
            let is_unshaken = knowledge.covers(self.upset_at) && (eviction.is_for_policy || !self.has_hero());
            if let Some(by) = eviction.by.filter(|&by| is_unshaken && self.records[by].whole_since.is_none()) {
                self.records[by].owed_since = Some(self.now);
            }
        }
    }

    /// What holds whatever the scheduler has yet to hear of.
    fn judge_right(&self, &Eviction { victim, by, is_for_policy, .. }: &Eviction, knowledge: Knowledge) {
        let gang = &self.plot.gangs[victim];
        assert!(gang.queue.is_some(), "promise 3: g{victim} is evicted, and is another scheduler's");
        let is_protected =
            self.has_policy && self.plot.policy.as_ref().is_some_and(|policy| policy.opens_after.is_none());
        assert!(!(gang.is_hero() && is_protected), "promise 3: the hero g{victim} is evicted");
        assert!(
            !is_for_policy || self.has_policy || !knowledge.covers(self.upset_at),
            "promise 3: a deleted policy evicts"
        );
        let Some(taker) = by.map(|by| &self.plot.gangs[by]).filter(|_| !is_for_policy && !gang.is_preemptible) else {
            return;
        };
        let reclaiming = if self.plot.is_volcano { gang.queue } else { taker.queue };
        let has_right = match gang.queue == taker.queue {
            true => gang.priority < taker.priority,
            false => reclaiming.is_some_and(|queue| self.plot.queues[queue].reclaims),
        };
        assert!(has_right, "promise 3: g{victim} is evicted for a gang that no policy lets preempt it");
    }

    /// Where nothing is held, the API server shows all that the scheduler went by.
    fn judge_in_full(&mut self, evictions: &[Eviction]) {
        let Some(by) = evictions[0].by.filter(|&by| self.waits(by)) else { return };
        let is_plain =
            evictions.iter().all(|eviction| eviction.by == Some(by) && eviction.is_whole && !eviction.is_for_policy);
        let room = self.room();
        let holds = |gang: usize| self.is_starving(gang) || self.waits(gang) && self.keeps_new_node(gang, &room);
        let is_busy = |gang: usize| self.records[gang].owed_since.is_some() || gang != by && holds(gang);
        let is_getting_devices = |gang: usize| {
            self.waits(gang) && self.records[gang].placed_at.is_some_and(|at| self.seconds_since(at) == 0)
        };
        if !is_plain
            || self.present().any(is_getting_devices)
            || self.is_unsettled()
            || self.has_hero()
            || self.present().any(is_busy)
        {
            return;
        }
        let fits_without = |spared: Option<usize>| {
            let goes = |gang| Some(gang) != spared && evictions.iter().any(|eviction| eviction.victim == gang);
            Room::beside(&self.plot, &self.nodes, self.pods.values().filter(|pod| !goes(pod.gang))).fits(by)
        };
        assert!(fits_without(None), "promise 3: g{by} evicts, and won't fit");
        assert!(self.may_make_pods(by), "promise 3: g{by} evicts for pods that it may not make");
        // A gang of its own queue may have to go so that it is within its share, and may reclaim.
        let is_own = |eviction: &Eviction| self.plot.gangs[eviction.victim].queue == self.plot.gangs[by].queue;
        for Eviction { victim, .. } in
            evictions.iter().filter(|eviction| !is_own(eviction) || evictions.iter().all(is_own))
        {
            assert!(!fits_without(Some(*victim)), "promise 3: g{by} could spare g{victim}");
        }
        self.tally.note(Count::PreemptionsJudgedInFull);
        if self.present().count() > 20 {
            self.tally.note(Count::CrowdsJudgedInFull);
        }
    }

    /// Whatever the scheduler takes off its nodes, it or its predecessor has given a cause for.
    pub(super) fn judge_removal(&self, gang: usize, knowledge: Knowledge) {
        let record = &self.records[gang];
        let is_known_whole = record.whole_since.is_some_and(|since| knowledge.covers(since));
        let has_cause = record.sentenced_at.is_some_and(|at| at >= record.run_began);
        assert!(!is_known_whole || has_cause, "promise 3: g{gang} is taken off its nodes for no cause");
    }

    pub(super) fn find_evictions_in_vain(&mut self, found: &mut Vec<Grievance>) {
        let notice = self.plot.policy.as_ref().map_or(0, |policy| policy.notice);
        for (gang, record) in self.records.iter_mut().enumerate() {
            record.owed_since.take_if(|_| record.has_left || record.members[State::Running as usize] > 0);
            // A victim on a node that is down never stops.
            if let Some(since) = record.owed_since.filter(|_| self.nodes.iter().all(|node| node.is_up)) {
                let allowed = GRACE + 2 * SLACK + notice + self.plot.gangs[gang].vetoed_for;
                let grievance = Grievance::of_gang(3, gang, "has evicted, and doesn't start", allowed);
                found.push(Grievance { not_before: since, ..grievance });
            }
        }
    }
}
