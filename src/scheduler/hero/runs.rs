//! The notice that a run is owed from the time it is a hero's until it ends, whatever becomes of its policy.
//!
//! It is recorded on the run's nodes, which outlast the policy and which no tenant can write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Moment;
use super::policy_state::PolicyState;
use super::recovery::whole_second_from;
use super::victims::EvictionNotice;
use super::writes::Term;
use crate::api::{BindAttempt, format_time};
use crate::model::{Code, GangId, Name, NodeHold, Reason, Time};
use crate::scheduler::{Alarm, GangEvent, Scheduler};

pub struct HeroRun {
    /// The id of the plan under which it was last a hero.
    plan: Name,
    pub notice: Duration,
    /// The hash of its Job's or PodGroup's UID, by which its nodes know it.
    owner: u32,
    nodes: BTreeSet<Name>,
    /// It is no hero any more.
    is_former: bool,
    /// The waiting gang that would preempt it, and the notice that this has set off.
    preemptor: Option<GangId>,
    pub served: Option<EvictionNotice>,
    /// The time and the engine's revision when a preemptor was last looked for.
    checked: Option<(Time, u64)>,
}

impl HeroRun {
    fn new(plan: Name, notice: Duration, owner: u32) -> HeroRun {
        let nodes = BTreeSet::new();
        HeroRun { plan, notice, owner, nodes, is_former: false, preemptor: None, served: None, checked: None }
    }

    /// `None` until its notice is written.
    fn due(&self) -> Option<Time> {
        self.served.as_ref().filter(|notice| notice.unwritten.is_empty()).map(|notice| notice.due)
    }

    /// Adds the run to what the node should say.
    pub fn record_on(&self, node: &Name, hold: &mut Option<NodeHold>) {
        if self.nodes.contains(node) && (self.is_former || hold.is_some()) {
            let hold = hold.get_or_insert_with(|| NodeHold { plan: self.plan.clone(), ..NodeHold::default() });
            hold.heroes.insert(self.owner);
            hold.notice = hold.notice.max(self.notice);
        }
    }
}

impl Scheduler {
    /// Notes the policy's heroes that have pods. Those that an edit has just made ordinary get the new notice too.
    pub(super) fn record_runs(&mut self, policy_state: &PolicyState, previous_plan: Option<&Name>) {
        let Some(notice) = policy_state.policy.as_ref().map(|policy| policy.notice) else { return };
        for run in self.heroes.runs.values_mut() {
            if Some(&run.plan) == previous_plan && !run.is_former && run.notice != notice {
                run.notice = notice;
                self.heroes.doubted_nodes.extend(run.nodes.iter().cloned());
            }
        }
        let Some(plan) = policy_state.id.as_ref().filter(|_| !notice.is_zero()) else { return };
        for id in self.engine.heroes(policy_state.name()).collect::<Vec<_>>() {
            let head = self.cache.gang(id).and_then(|gang| self.cache.owner(gang));
            let Some(owner) = head.map(BindAttempt::owner_of).filter(|_| self.engine.has_staying_pods(id)) else {
                continue;
            };
            let run = self.heroes.runs.entry(id).or_insert_with(|| HeroRun::new(plan.clone(), notice, owner));
            if (&run.plan, run.notice, run.owner) != (plan, notice, owner) {
                run.plan = plan.clone();
                run.notice = notice;
                run.owner = owner;
                self.heroes.doubted_nodes.extend(run.nodes.iter().cloned());
            }
            self.update_nodes_of_run(id);
        }
    }

    fn update_nodes_of_run(&mut self, id: GangId) {
        let Some(run) = self.heroes.runs.get_mut(&id) else { return };
        let nodes = self.engine.nodes_of_staying_pods(id);
        self.heroes.doubted_nodes.extend(nodes.symmetric_difference(&run.nodes).cloned());
        run.nodes = nodes;
    }

    /// Recovers the runs that an earlier scheduler recorded on the nodes, and their notices.
    pub(super) fn recover_runs(&mut self) {
        let mut recorded = BTreeMap::<u32, Vec<(&Name, &NodeHold)>>::new();
        for (node, hold) in &self.cache.heroes.holds {
            for &owner in hold.heroes.iter() {
                recorded.entry(owner).or_default().push((node, hold));
            }
        }
        if recorded.is_empty() {
            return;
        }
        for (id, gang) in self.cache.gangs() {
            let Some(owner) = self.cache.owner(gang).map(BindAttempt::owner_of) else { continue };
            let Some(holds) = recorded.get(&owner) else { continue };
            let nodes = self.engine.nodes_of_staying_pods(id);
            let Some((_, hold)) = holds.iter().find(|(node, _)| nodes.contains(*node)) else { continue };
            let latest = whole_second_from(self.now + hold.notice);
            let notice = self.recover_notice(gang, &hold.plan, hold.notice, latest);
            let run = HeroRun { nodes, served: notice, ..HeroRun::new(hold.plan.clone(), hold.notice, owner) };
            self.heroes.runs.entry(id).or_insert(run);
        }
    }

    /// Says whether a gang has become a candidate for preemption, so that the waiting ones must have another turn.
    pub(super) fn follow_runs(&mut self, moment: Moment) -> bool {
        let mut has_exposed = false;
        self.timers.set(Alarm::HeroRuns, None);
        for id in self.heroes.runs.keys().copied().collect::<Vec<_>>() {
            let Some(run) = self.heroes.runs.get_mut(&id) else { continue };
            let is_over = !self.engine.has_staying_pods(id);
            if is_over {
                run.served.iter_mut().for_each(EvictionNotice::forget_pods);
            }
            if is_over || run.notice.is_zero() {
                has_exposed |= self.engine.set_awaits_notice(id, false);
                self.end_hero_run(id);
                continue;
            }
            let is_former = self.engine.hero_of(Some(id)).is_none();
            if std::mem::replace(&mut run.is_former, is_former) != is_former {
                run.checked = None;
                self.heroes.doubted_nodes.extend(run.nodes.iter().cloned());
            }
            if !is_former {
                self.cancel_notice_of_run(id);
            } else if moment == Moment::Last {
                self.look_for_preemptor(id);
            }
            let due = self.heroes.runs.get(&id).and_then(HeroRun::due);
            let awaits_notice = is_former && due.is_none_or(|due| due > self.now);
            has_exposed |= self.engine.set_awaits_notice(id, awaits_notice) && !awaits_notice;
            if let Some(due) = due.filter(|due| *due > self.now) {
                self.timers.set_no_later_than(Alarm::HeroRuns, due);
            }
        }
        has_exposed
    }

    /// The notice begins when a waiting gang would preempt the run, and is taken back when none would.
    fn look_for_preemptor(&mut self, id: GangId) {
        let Some(run) = self.heroes.runs.get(&id) else { return };
        if let Some((at, revision)) = run.checked {
            let again = at + self.engine.pause_between_plans();
            if revision == self.engine.revision() {
                return;
            }
            if again > self.now {
                return self.timers.set_no_later_than(Alarm::HeroRuns, again);
            }
        }
        let all: Vec<GangId> = self.heroes.runs.keys().copied().collect();
        let previous = run.preemptor;
        let preemptor = self.engine.would_be_preempted_by(id, &all);
        self.update_nodes_of_run(id);
        if preemptor.is_none() {
            self.cancel_notice_of_run(id);
        }
        let Some(run) = self.heroes.runs.get_mut(&id) else { return };
        run.preemptor = preemptor;
        run.checked = Some((self.now, self.engine.revision()));
        if preemptor != previous {
            self.output.changed.extend(preemptor.into_iter().chain(previous));
        }
        if let Some(preemptor) = preemptor.filter(|_| !self.stopping) {
            self.serve_notice_of_run(id, preemptor);
        }
    }

    fn serve_notice_of_run(&mut self, id: GangId, preemptor: GangId) {
        let pods = self.members_where(id, |entry| entry.pod.occupies().is_some() && !entry.pod.terminating);
        let objects = self.objects_to_warn(id, &pods, true);
        let Some(run) = self.heroes.runs.get_mut(&id) else { return };
        let term = Term { plan: run.plan.clone(), notice: run.notice, not_before: self.now };
        let is_new = run.served.is_none();
        let mut notice = run.served.take().unwrap_or_else(|| EvictionNotice::new(self.now, self.now + run.notice));
        self.serve(id, objects, &mut notice, &term, is_new);
        self.heroes.runs.entry(id).and_modify(|run| run.served = Some(notice));
        if is_new && let Some((gang, preemptor)) = self.cache.gang(id).zip(self.cache.gang(preemptor)) {
            let time = format_time(term.evict_at(self.now).time);
            let preemptor = preemptor.key.as_seen_from(&gang.key.key.namespace);
            let message = format!(
                "The gang is no hero any more, and will be preempted at {time} for {preemptor}. Write a checkpoint before then."
            );
            self.output.events.push((id, GangEvent::Warning("EvictionNotice", message)));
        }
    }

    fn cancel_notice_of_run(&mut self, id: GangId) {
        let Some(run) = self.heroes.runs.get_mut(&id) else { return };
        self.output.changed.extend(run.preemptor.take());
        if let Some(notice) = run.served.take() {
            self.withdraw_notice(id, notice, "Nobody needs the gang's room any more. It runs on.".into());
        }
    }

    fn end_hero_run(&mut self, id: GangId) {
        self.cancel_notice_of_run(id);
        self.heroes.doubted_nodes.extend(self.heroes.runs.remove(&id).into_iter().flat_map(|run| run.nodes));
    }

    /// For a gang that waits for the notice of a former hero to end.
    pub(super) fn reason_behind_former_hero(&self, id: GangId) -> Option<Reason> {
        let (victim, run) = self.heroes.runs.iter().find(|(_, run)| run.preemptor == Some(id))?;
        let victim = self.cache.gang(*victim)?.key.as_seen_from(&self.cache.gang(id)?.key.key.namespace);
        let until = run.served.as_ref().map(|notice| format!(", at {}", format_time(whole_second_from(notice.due))));
        let detail = format!(
            "the gang preempts {victim}, which was a hero, when the notice to that ends{}.",
            until.unwrap_or_default()
        );
        Some(Reason::new(Code::AwaitingPreemption, detail))
    }
}
