//! A victim's way from its notice to its eviction.

use std::collections::BTreeMap;
use std::time::Duration;

use super::policy_state::{PolicyState, WindowPhase};
use super::recovery::{TIME_TO_LEAVE, whole_second_from};
use super::writes::Term;
use crate::api::{Kind, Meta, ObjectKey, format_time};
use crate::cache::{Gang, GangKey, Stage};
use crate::engine::{HeroVictim, Purpose, Victim};
use crate::model::{EvictionCause, GangId, HashSet, HeroPolicy, Name, PodId, Time, count_of};
use crate::scheduler::gang::preemption::fate_in_words;
use crate::scheduler::{Cause, GangEvent, LossCause, Scheduler};

/// An annotation is worked out before it is written, and an earlier scheduler left no word of how long that took.
const WRITE_MARGIN: Duration = Duration::from_secs(10);

/// One gang's notice.
pub struct EvictionNotice {
    since: Time,
    /// It grows as writes are acknowledged.
    pub due: Time,
    objects: BTreeMap<(Kind, ObjectKey), Meta>,
    /// Those of them whose write the notice waits for.
    pub unwritten: HashSet<(Kind, ObjectKey)>,
}

impl EvictionNotice {
    pub fn new(since: Time, due: Time) -> EvictionNotice {
        EvictionNotice { since, due, objects: BTreeMap::new(), unwritten: HashSet::default() }
    }

    /// Pods that are being evicted keep their annotation.
    pub fn forget_pods(&mut self) {
        self.objects.retain(|(kind, _), _| *kind != Kind::Pod);
    }
}

impl PolicyState {
    /// A preemptible gang took a running hero's room knowing that it may have to go at once.
    fn needs_notice(&self, victim: &HeroVictim) -> bool {
        !(victim.is_backfilled && self.has_started())
    }

    /// `None` until the victim is in the status, and its notice is written.
    fn due(&self, victim: &HeroVictim) -> Option<Time> {
        let notice = self.notices.get(&victim.gang).filter(|notice| notice.unwritten.is_empty());
        let due = if self.needs_notice(victim) { notice.map(|notice| notice.due) } else { Some(Time(i64::MIN)) };
        due.filter(|_| self.status_writer.announces(self.id.as_ref(), victim.gang))
    }

    /// Those in one gang's way go together, since it is the last of them that lets it start.
    fn clearing_due(&self, purpose: Purpose) -> Option<Time> {
        let mut in_the_way = self.plan.victims.iter().filter(|victim| victim.purpose == purpose);
        in_the_way.try_fold(Time(i64::MIN), |latest, victim| Some(latest.max(self.due(victim)?)))
    }

    pub fn evictions_due(&self) -> impl Iterator<Item = Time> {
        let others = self.plan.victims.iter().filter(|victim| victim.purpose != Purpose::Hero);
        others.filter_map(|victim| self.due(victim)).chain(self.clearing_due(Purpose::Hero))
    }
}

impl Scheduler {
    pub(super) fn serve_notices(&mut self, policy_state: &mut PolicyState, policy: &HeroPolicy) {
        let is_time = policy_state.warns_from().is_none_or(|from| from <= self.now) && !policy_state.only_waits;
        let Some(plan) = policy_state.id.clone().filter(|_| is_time) else {
            return self.withdraw_notices(policy_state, |_| true);
        };
        let victims = policy_state.victims();
        self.withdraw_notices(policy_state, |gang| !victims.contains(&gang));

        let not_before = policy_state.opens_at().unwrap_or(self.now);
        for victim in &policy_state.plan.victims {
            if !policy_state.needs_notice(victim)
                || !policy_state.status_writer.announces(policy_state.id.as_ref(), victim.gang)
            {
                continue;
            }
            let is_new = !policy_state.notices.contains_key(&victim.gang);
            let taker = self.taker(policy_state, victim);
            // A gang that was a hero keeps that policy's notice.
            let notice = policy.notice.max(self.heroes.runs.get(&victim.gang).map_or(Duration::ZERO, |run| run.notice));
            let term = Term { plan: plan.clone(), notice, not_before };
            let eviction_notice =
                policy_state.notices.entry(victim.gang).or_insert_with(|| EvictionNotice::new(self.now, not_before));
            if notice.is_zero() {
                continue;
            }
            let objects = self.objects_to_warn(victim.gang, &victim.pods, victim.entire_gang);
            self.serve(victim.gang, objects, eviction_notice, &term, is_new);
            if is_new && let Some(gang) = self.cache.gang(victim.gang) {
                let what = if victim.entire_gang {
                    "The gang".into()
                } else {
                    count_of(victim.pods.len() as u64, "pod", "pods")
                };
                let time = format_time(term.evict_at(self.now).time);
                let purpose = purpose(policy_state.meta.key.name.as_str(), victim, &gang.key, &taker);
                let message = format!("{what} will be evicted at {time} {purpose}. Write a checkpoint before then.");
                self.output.events.push((victim.gang, GangEvent::Warning("EvictionNotice", message)));
            }
        }
    }

    /// Annotates what the victim has by now. A pod that started after the notice doesn't prolong it, or a gang that
    /// keeps making pods could never be evicted.
    pub(super) fn serve(
        &mut self,
        gang: GangId,
        objects: Vec<(Kind, Meta, Time)>,
        notice: &mut EvictionNotice,
        term: &Term,
        is_new: bool,
    ) {
        let mut old = std::mem::take(&mut notice.objects);
        for (kind, meta, started) in objects {
            let key = (kind, meta.key.clone());
            if old.remove(&key).is_none_or(|old| old.uid != meta.uid) {
                let mut term = term.clone();
                if is_new || started <= notice.since {
                    notice.unwritten.insert(key.clone());
                } else {
                    (term.notice, term.not_before) = (Duration::ZERO, notice.due.max(notice.since + term.notice));
                }
                self.owe_warning(kind, &meta, gang, Some(term));
            }
            notice.objects.insert(key, meta);
        }
        for (key, meta) in old {
            notice.unwritten.remove(&key);
            self.take_back(key.0, &meta, gang);
        }
    }

    /// Each with the time since which it has been part of the run.
    pub(super) fn objects_to_warn(&self, gang: GangId, pods: &[PodId], whole: bool) -> Vec<(Kind, Meta, Time)> {
        let pods = pods.iter().filter_map(|&pod| self.cache.pod(pod));
        let pods = pods.map(|entry| (Kind::Pod, entry.meta.clone(), entry.pod.started.unwrap_or(entry.meta.created)));
        let gang = self.cache.gang(gang).filter(|gang| whole && gang.key.kind != Kind::Pod);
        let owner =
            gang.and_then(|gang| self.cache.event_target(gang).map(|(kind, meta)| (kind, meta.clone(), meta.created)));
        owner.into_iter().chain(pods).collect()
    }

    pub(super) fn withdraw_notices(&mut self, policy_state: &mut PolicyState, is_spared: impl Fn(GangId) -> bool) {
        for (gang, notice) in policy_state.notices.extract_if(.., |gang, _| is_spared(*gang)) {
            let message =
                format!("HeroPolicy {} no longer needs the gang's room. It runs on.", policy_state.meta.key.name);
            self.withdraw_notice(gang, notice, message);
        }
    }

    /// The message is for a gang that runs on.
    pub(super) fn withdraw_notice(&mut self, gang: GangId, notice: EvictionNotice, message: String) {
        if !notice.objects.is_empty() && self.cache.gang(gang).is_some_and(|gang| gang.tally[Stage::Bound] > 0) {
            self.output.events.push((gang, GangEvent::Warning("EvictionCancelled", message)));
        }
        for ((kind, _), meta) in notice.objects.iter() {
            self.take_back(*kind, meta, gang);
        }
    }

    fn has_notice(&self, gang: GangId) -> bool {
        self.heroes.policies.values().any(|policy_state| policy_state.notices.contains_key(&gang))
            || self.heroes.runs.get(&gang).is_some_and(|run| run.served.is_some())
    }

    fn take_back(&mut self, kind: Kind, meta: &Meta, gang: GangId) {
        if !self.has_notice(gang) {
            self.owe_warning(kind, meta, gang, None);
        }
    }

    /// The plan was made in this turn, so the hero's place is proven without exactly these victims.
    pub(super) fn evict_victims(&mut self, policy_state: &mut PolicyState) {
        if policy_state.window_phase != WindowPhase::InForce || policy_state.only_waits {
            return;
        }
        let is_clearing = policy_state.clearing_due(Purpose::Hero).is_some_and(|due| due <= self.now);
        let goes = |victim: &HeroVictim| {
            let due = if let Purpose::Reclaim { .. } = victim.purpose {
                policy_state.clearing_due(victim.purpose)
            } else {
                policy_state.due(victim)
            };
            due.is_some_and(|due| due <= self.now) && (is_clearing || !policy_state.needs_notice(victim))
        };
        let (going, staying): (Vec<_>, Vec<_>) = policy_state.plan.victims.iter().cloned().partition(goes);
        policy_state.plan.victims = staying;
        for victim in self.nominate_reclaims(going) {
            let by = self.taker(policy_state, &victim);
            let Some(gang) = self.cache.gang(victim.gang) else { continue };
            let pods = victim.pods.len() as u32;
            let whole = victim.entire_gang;
            let fate = fate_in_words(&self.cache, gang, whole, pods);
            let message = format!("Preempted {}. {fate}.", purpose(policy_state.name(), &victim, &gang.key, &by));
            policy_state.victim_totals.add(&gang.key, &victim, true);
            self.engine.preempt_for_hero(&victim, self.now + TIME_TO_LEAVE);
            self.count_loss(Some(victim.gang), (!whole).then_some(&victim.pods), LossCause::Hero);
            self.evict_victim(
                victim.gang,
                &victim.pods,
                whole,
                &Cause { kind: EvictionCause::Preempted, message: message.clone() },
            );
            self.output.events.push((victim.gang, GangEvent::Preempted { by, pods, whole, message }));
            let objects = policy_state.notices.remove(&victim.gang).into_iter().flat_map(|notice| notice.objects);
            // A pod that was yet to be bound stays, and may run later.
            let goes = |meta: &Meta| self.cache.find_pod(meta).is_none_or(|(_, entry)| entry.pod.node.is_some());
            for ((kind, _), meta) in
                objects.filter(|((kind, _), meta)| *kind != Kind::Pod || !goes(meta)).collect::<Vec<_>>()
            {
                self.take_back(kind, &meta, victim.gang);
            }
            policy_state.evicted_for = policy_state.plan.gang.or(policy_state.evicted_for);
            policy_state.awaited.extend(victim.pods);
            policy_state.is_urgent = true;
        }
    }

    /// Has the engine keep the room of these victims for the gangs that reclaim it, and gives those that must go.
    fn nominate_reclaims(&mut self, victims: Vec<HeroVictim>) -> Vec<HeroVictim> {
        let mut going = Vec::new();
        for group in victims.chunk_by(|a, b| a.purpose == b.purpose) {
            let Purpose::Reclaim { gang, is_donor } = group[0].purpose else {
                going.extend_from_slice(group);
                continue;
            };
            self.cache.mark_dirty(gang);
            for Victim { gang, pods, entire_gang: whole, .. } in
                self.engine.settle_reclaim(gang, is_donor, group.iter().map(|victim| victim.gang).collect())
            {
                going.extend(group.iter().find(|victim| victim.gang == gang).map(|victim| HeroVictim {
                    pods,
                    entire_gang: whole,
                    ..victim.clone()
                }));
            }
        }
        going
    }

    /// The gang that gets the victim's room, or else the policy.
    fn taker(&self, policy_state: &PolicyState, victim: &HeroVictim) -> GangKey {
        let gang = if let Purpose::Reclaim { gang, .. } = victim.purpose { Some(gang) } else { policy_state.plan.gang };
        let gang = gang.and_then(|gang| self.cache.gang(gang));
        gang.map_or_else(|| GangKey::of(Kind::HeroPolicy, &policy_state.meta), |gang| gang.key.clone())
    }

    pub(super) fn recover_notices(&mut self, policy_state: &mut PolicyState, plan: &Name) {
        let notice = policy_state.policy.as_ref().map(|policy| policy.notice).unwrap_or_default();
        let latest = whole_second_from(self.now + notice).max(policy_state.opens_at().unwrap_or(self.now));
        // A former hero that has a longer notice than this policy gives is warned anew.
        for (id, gang) in self.cache.gangs().filter(|(id, _)| !self.heroes.runs.contains_key(id)) {
            let Some(mut notice) = self.recover_notice(gang, plan, notice, latest) else { continue };
            // The status has the end of a notice that was acknowledged late, or whose annotation a late write has put
            // back.
            notice.due = notice.due.max(policy_state.needed_at.unwrap_or(notice.due)).min(latest);
            policy_state.notices.insert(id, notice);
        }
    }

    /// Users can write the annotation too, so it never ends after `latest`.
    pub(super) fn recover_notice(
        &self,
        gang: &Gang,
        plan: &Name,
        notice: Duration,
        latest: Time,
    ) -> Option<EvictionNotice> {
        let marks = || self.cache.notices(gang).filter(|(.., mark)| mark.plan == *plan);
        // What is left on a Job whose warned pods are gone was meant for those.
        let time = marks().filter(|(kind, ..)| *kind == Kind::Pod).map(|(.., mark)| mark.time.min(latest)).max()?;
        let objects = marks().map(|(kind, meta, _)| ((kind, meta.key.clone()), meta.clone())).collect();
        Some(EvictionNotice { objects, ..EvictionNotice::new(time - notice, (time + WRITE_MARGIN).min(latest)) })
    }

    /// Takes back the notices that an earlier scheduler left, and that belong to no plan.
    pub(in crate::scheduler) fn sweep_notices(&mut self) {
        let warned = self.cache.gangs().filter(|(_, gang)| self.cache.notices(gang).next().is_some());
        for id in warned.map(|(id, _)| id).collect::<Vec<_>>() {
            self.sweep_notices_of(id);
        }
    }

    pub(in crate::scheduler) fn sweep_notices_of(&mut self, id: GangId) {
        let is_served = self.has_notice(id);
        let Some(gang) = self.cache.gang(id).filter(|gang| !is_served && self.cache.is_in_charge_of(gang)) else {
            return;
        };
        let left: Vec<_> = self.cache.notices(gang).map(|(kind, meta, _)| (kind, meta.clone())).collect();
        for (kind, meta) in left {
            self.owe_warning(kind, &meta, id, None);
        }
    }
}

fn purpose(policy: &str, victim: &HeroVictim, key: &GangKey, taker: &GangKey) -> String {
    let is_policy = taker.kind == Kind::HeroPolicy;
    let taker = taker.as_seen_from(&key.key.namespace);
    match victim.purpose {
        Purpose::Spare => format!("for a spare node of HeroPolicy {policy}"),
        Purpose::Reclaim { .. } => {
            format!("for {taker}, because {} uses more than HeroPolicy {policy} leaves it", victim.queue)
        }
        Purpose::Hero if is_policy => {
            format!("for the hero of HeroPolicy {policy}, which has lost a node")
        }
        Purpose::Hero => format!("for {taker}, the hero of HeroPolicy {policy}"),
    }
}
