//! Promise 6: no crash overcommits a node or a queue, strands a Job, frees a hero's nodes or shortens a notice.

use std::time::Duration;

use serde_json::Value;
use tutti::model::Time;
use tutti::scheduler::Scheduler;

use super::facts::Room;
use super::grievances::Grievance;
use super::wholeness::SLACK;
use super::{Knowledge, Oracle, Record, State};
use crate::agenda::START;
use crate::plot::{Form, HERO_QUEUE, HOLD_ON_FAILURE, Theme, index_of};
use crate::requests::TIMEOUT;
use crate::tally::Count;

/// The room of a hero's pods that have failed, or have been deleted.
pub struct Kept {
    until: Time,
    hero: usize,
    gpus: Vec<i64>,
}

impl Oracle {
    pub(super) fn judge_bind(&mut self, name: &str, node: usize, knowledge: Knowledge) {
        self.tally.note(Count::Binds);
        let (pod, gangs) = (&self.pods[name], &self.plot.gangs);
        let all_up = vec![super::facts::Node { is_up: true, ..Default::default() }; self.nodes.len()];
        let is_known = |gang: usize| gangs[gang].queue.is_some() || knowledge.covers(self.records[gang].came_at);
        let known = Room::beside(&self.plot, &all_up, self.pods.values().filter(|pod| is_known(pod.gang)));
        let left = known.free[node] - pod.gpus;
        assert!(pod.gpus == 0 || left >= 0, "promise 6: {name} overcommits n{node}");

        let (gang, queue) = (&gangs[pod.gang], gangs[pod.gang].queue.expect("a gang of Tutti's"));
        if queue != HERO_QUEUE && pod.gpus > 0 {
            let teams: i64 = (1..self.plot.queues.len()).map(|team| known.used(team)).sum();
            let is_within = known.used(queue) + pod.gpus <= self.plot.queues[queue].limit
                && (self.plot.is_volcano || teams + pod.gpus <= self.plot.quota());
            assert!(is_within, "promise 6: {name} takes q{queue} above its quota");
        }
        let is_lost = self.nodes[node].is_up && self.room().free[node] < pod.gpus;
        let is_guest = gang.is_preemptible || gang.is_hero();
        // Another hero takes the room over, even if it doesn't stay.
        let has_next = |kept: &Kept| {
            let came_since =
                |index: &usize| self.records[*index].came_at + Duration::from_secs(HOLD_ON_FAILURE) > kept.until;
            let mut others = (0..self.records.len()).filter(came_since).chain(self.present());
            others.any(|other| other != kept.hero && gangs[other].is_hero())
        };
        if self.kept.as_ref().is_some_and(|kept| kept.until <= self.now || has_next(kept)) {
            self.kept = None;
        }
        if let Some(kept) = self.kept.as_ref().filter(|_| !is_guest && pod.gpus > 0) {
            let guests = self.pods.values().filter(|pod| pod.node == Some(node) && pod.takes_room());
            let is_going = |pod: &&super::facts::Pod| pod.state == State::Leaving || self.records[pod.gang].has_left;
            let lent: i64 = guests
                .filter(|pod| gangs[pod.gang].is_preemptible || pod.gang == kept.hero && is_going(pod))
                .map(|pod| pod.gpus)
                .sum();
            assert!(left + lent >= kept.gpus[node], "promise 6: {name} gets the room of the hero g{}", kept.hero);
        }
        if is_lost {
            self.tally.note(Count::RacesLost);
            self.upset();
        }
    }

    /// Its room is kept once its nodes say so.
    pub fn note_crash_of_hero(&mut self, pods: &[String]) {
        self.tally.note(Count::HeroCrashes);
        // Its recovery goes before the next hero's start.
        let heroes = self.records.iter_mut().zip(&self.plot.gangs).filter(|(_, gang)| gang.is_hero());
        heroes.for_each(|(record, _)| record.owed_since = None);
        let (mut gpus, hero) = (vec![0; self.nodes.len()], index_of(&pods[0]));
        let lost = pods.iter().map(|name| &self.pods[name]);
        lost.filter_map(|pod| Some((pod.node?, pod.gpus))).for_each(|(node, count)| gpus[node] += count);
        let opens_at = self.plot.policy.as_ref().and_then(|policy| policy.opens_after).unwrap_or(0);
        let since =
            self.records[hero].whole_since.max(Some(self.upset_at)).max(Some(START + Duration::from_secs(opens_at)));
        let is_written = gpus.iter().zip(&self.nodes).all(|(&gpus, node)| gpus == 0 || node.is_held && node.is_up);
        if is_written && self.has_policy && since.is_some_and(|since| self.seconds_since(since) > 2) {
            self.kept = Some(Kept { until: self.now + Duration::from_secs(HOLD_ON_FAILURE), hero, gpus });
        }
    }

    /// A Job counts a pod that is deleted as a failure, unless it is suspended.
    pub(super) fn judge_deletion(&mut self, name: &str) {
        let (pod, gang) = (&self.pods[name], index_of(name));
        let is_job = matches!(self.plot.gangs[gang].form, Form::Job { .. } | Form::JobSet { .. });
        let is_active = !self.records[gang].has_left && self.records[gang].head.is_some_and(|head| !head.is_suspended);
        assert!(
            !(is_job && is_active && pod.state == State::Running),
            "promise 6: g{gang} is charged a failure for {name}"
        );
        if is_job && pod.state == State::Running {
            self.tally.note(Count::PodsEvictedPastTheirController);
        }
    }

    /// Where no pod fails and no node is lost, a Job has nothing to count.
    pub fn judge_failures(&self, gang: usize, job: Option<&Value>) {
        let failed = job.and_then(|job| job["status"]["failed"].as_u64()).unwrap_or(0);
        let is_safe =
            self.plot.theme == Theme::SlowController && self.plot.gangs.iter().all(|gang| gang.queue.is_some());
        assert!(!is_safe || failed == 0, "promise 3: g{gang} is charged {failed} failures");
    }

    /// The scheduler can't help it if a write lands after its timeout, or a removal then takes a newer notice off.
    pub(super) fn note_warning(&mut self, name: &str, is_given: bool, sent_at: Time, was_late: bool) {
        let gang = index_of(name);
        let has_other = self.pods.iter().any(|(text, pod)| text != name && pod.gang == gang && pod.evict_at.is_some());
        let Record { warned_since: since, is_spared, .. } = &mut self.records[gang];
        *is_spared &= !is_given;
        *since = if is_given {
            since.or(Some(self.now.min(sent_at + TIMEOUT)))
        } else {
            since.filter(|_| has_other || was_late || !*is_spared)
        };
    }

    pub(super) fn judge_notice(&self, victim: usize, knowledge: Knowledge) {
        let (notice, record) = (self.plot.policy.as_ref().map_or(0, |policy| policy.notice), &self.records[victim]);
        let is_owed = notice > 0 && !self.plot.gangs[victim].is_preemptible && record.count(State::Running) > 0;
        if !is_owed || !knowledge.covers(record.stirred_at) {
            return;
        }
        let lasted = record.warned_since.map(|since| self.seconds_since(since));
        assert!(lasted >= Some(notice), "promise 6: g{victim} is evicted after a notice of {lasted:?} s");
    }

    pub(super) fn find_leaks(&self, found: &mut Vec<Grievance>) {
        let runs = |gang: usize| self.plot.gangs[gang].is_hero() && self.records[gang].whole_since.is_some();
        let opens_after = self.plot.policy.as_ref().and_then(|policy| policy.opens_after).unwrap_or(0);
        let is_wrong = match self.phase.as_str() {
            "Idle" | "Blocked" | "Planned" => self.present().any(runs) && self.seconds_since(START) >= opens_after,
            _ => false,
        } || self.phase != "Idle" && !self.has_hero();
        if self.has_policy && is_wrong {
            found.push(Grievance { subject: ('p', 0), ..Grievance::of_gang(6, 0, "has the wrong phase", SLACK) });
        }
        if self.has_hero() {
            return;
        }
        // A hero that outlasts its policy is still owed the notice, which its nodes record.
        let has_pods = |record: &Record| record.count(State::Running) > 0 || record.has_launcher;
        let is_former_hero = |gang: usize| self.plot.gangs[gang].is_hero() && has_pods(&self.records[gang]);
        let has_former_hero = |node: usize| {
            self.pods
                .values()
                .any(|pod| pod.node == Some(node) && pod.state == State::Running && is_former_hero(pod.gang))
        };
        let is_marked =
            |node: &usize| self.nodes[*node].is_held && !has_former_hero(*node) || self.nodes[*node].is_tainted;
        for node in (0..self.nodes.len()).filter(is_marked) {
            found.push(Grievance { subject: ('n', node), ..Grievance::of_gang(6, 0, "is held for no hero", SLACK) });
        }
        let warned = self.pods.values().filter(|pod| pod.state == State::Running && pod.evict_at.is_some());
        let heads = self.present().filter(|&gang| self.records[gang].head.is_some_and(|head| head.has_notice));
        found.extend(
            warned
                .map(|pod| pod.gang)
                .chain(heads)
                .filter(|&gang| !is_former_hero(gang))
                .map(|gang| Grievance::of_gang(6, gang, "has a notice from no hero", SLACK)),
        );
    }

    pub fn is_at_rest(&self) -> bool {
        self.present().next().is_none() && !self.has_hero() && self.grievances.is_empty() && self.now > self.calm_from
    }

    /// Nothing more happens.
    pub fn conclude(&self, scheduler: Option<&mut Scheduler>) {
        let scheduler = scheduler.expect("a scheduler that runs");
        assert!(!scheduler.is_mid_write(), "promise 6: a write is still owed");
        for queue in scheduler.queue_reports().queues {
            assert!(queue.lines.iter().all(|line| line.used == 0), "promise 6: {} still uses quota", queue.key);
        }
    }
}
