//! A victim's way from its notice to its eviction.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Heroes;
use super::policy_state::{PolicyState, WindowPhase};
use super::recovery::{TIME_TO_LEAVE, whole_second_from};
use super::writes::{Term, owe_warning};
use crate::api::{Kind, Meta, ObjectKey};
use crate::cache::{Cache, Gang, GangKey, PodEntry, is_in_charge_of, notices_on};
use crate::engine::{HeroVictim, Purpose, Victim, settle_reclaim};
use crate::messages::{Event, PreemptedFor};
use crate::model::{GangId, HashSet, HeroPolicy, Name, PodId, Time};
use crate::scheduler::LossCause;
use crate::scheduler::context::Context;
use crate::scheduler::gang::{fate_of, preempt_victim};

/// An annotation is worked out before it is written, and an earlier scheduler left no word of how long that took.
const WRITE_MARGIN: Duration = Duration::from_secs(10);

/// One gang's notice.
pub struct EvictionNotice {
    since: Time,
    /// It grows as writes are acknowledged.
    pub due: Time,
    objects: BTreeMap<(Kind, ObjectKey), Meta>,
    /// The same for each object by itself, since different preemptors can warn different members.
    due_by_object: BTreeMap<(Kind, ObjectKey), Time>,
    /// Whether any of them has been told.
    has_begun: bool,
    /// Those of them whose write the notice waits for.
    pub unwritten: HashSet<(Kind, ObjectKey)>,
}

impl EvictionNotice {
    pub fn new(since: Time, due: Time) -> EvictionNotice {
        let (objects, due_by_object, unwritten) = Default::default();
        EvictionNotice { since, due, objects, due_by_object, has_begun: false, unwritten }
    }

    /// Says whether the notice was waiting for that write.
    pub fn note_written(&mut self, key: &(Kind, ObjectKey), due: Time) -> bool {
        let was_awaited = self.unwritten.remove(key);
        if was_awaited {
            (self.due, self.has_begun) = (self.due.max(due), true);
            self.due_by_object.insert(key.clone(), due);
        }
        was_awaited
    }

    /// Whether it is on just the objects that the victim has now. For most victims, no turn changes that.
    fn is_on_all(&self, cache: &Cache, victim: &HeroVictim) -> bool {
        let mut count = 0;
        let is_warned = |(kind, meta, _): (Kind, &Meta, Time)| {
            count += 1;
            self.objects.get(&(kind, meta.key.clone())).is_some_and(|known| known.uid == meta.uid)
        };
        objects_of(cache, victim.gang, &victim.pods, victim.entire_gang).all(is_warned) && count == self.objects.len()
    }

    /// `None` until the notice to that member is written.
    pub fn due_for(&self, pod: &Meta) -> Option<Time> {
        let key = (Kind::Pod, pod.key.clone());
        let is_written = self.objects.contains_key(&key) && !self.unwritten.contains(&key);
        is_written.then(|| self.due_by_object.get(&key).copied().unwrap_or(self.due))
    }

    /// These members are evicted and keep their annotation, while the others' notice runs on.
    pub fn close_for<'a>(&mut self, pods: impl Iterator<Item = &'a Meta>) {
        for key in pods.map(|pod| (Kind::Pod, pod.key.clone())) {
            self.objects.remove(&key);
            self.due_by_object.remove(&key);
        }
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

pub fn serve_notices(cx: &mut Context, heroes: &mut Heroes, hero: &mut PolicyState, policy: &HeroPolicy) {
    let is_time = hero.warns_from().is_none_or(|from| from <= cx.now) && !hero.only_waits;
    let Some(plan) = hero.id.clone().filter(|_| is_time) else {
        return withdraw_notices(cx, heroes, hero, |_| true);
    };
    let victims = hero.victims();
    withdraw_notices(cx, heroes, hero, |gang| !victims.contains(&gang));

    let not_before = hero.opens_at().unwrap_or(cx.now);
    for victim in &hero.plan.victims {
        if !hero.needs_notice(victim) || !hero.status_writer.announces(hero.id.as_ref(), victim.gang) {
            continue;
        }
        if hero.notices.get(&victim.gang).is_some_and(|notice| notice.is_on_all(&cx.cache, victim)) {
            continue;
        }
        let is_new = !hero.notices.contains_key(&victim.gang);
        let taker = taker_of(&cx.cache, hero, victim);
        // A gang that was a hero keeps that policy's notice.
        let notice = policy.notice.max(heroes.runs.get(&victim.gang).map_or(Duration::ZERO, |run| run.notice));
        let term = Term { plan: plan.clone(), notice, not_before };
        let eviction_notice =
            hero.notices.entry(victim.gang).or_insert_with(|| EvictionNotice::new(cx.now, not_before));
        if notice.is_zero() {
            continue;
        }
        let objects = objects_to_warn(&cx.cache, victim.gang, &victim.pods, victim.entire_gang);
        serve(cx, heroes, victim.gang, objects, eviction_notice, &term, is_new);
        if is_new && let Some(gang) = cx.cache.gang(victim.gang) {
            let count = (!victim.entire_gang).then_some(victim.pods.len() as u64);
            let why = purpose(hero.meta.key.name.clone(), victim, gang, &taker);
            cx.output.warn(victim.gang, &Event::Notice { count, at: term.evict_at(cx.now).time, why });
        }
    }
}

/// Annotates what the victim has by now. A pod that started after the notice began doesn't prolong it, or a gang that
/// keeps making pods could never be evicted.
pub fn serve(
    cx: &mut Context,
    heroes: &mut Heroes,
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
            if is_new || !notice.has_begun || kind == Kind::Pod && started <= notice.since {
                notice.unwritten.insert(key.clone());
            } else {
                (term.notice, term.not_before) = (Duration::ZERO, notice.due.max(notice.since + term.notice));
            }
            owe_warning(cx, heroes, kind, &meta, gang, Some(term));
        }
        notice.objects.insert(key, meta);
    }
    for (key, meta) in old {
        notice.unwritten.remove(&key);
        notice.due_by_object.remove(&key);
        take_back(cx, heroes, key.0, &meta, gang);
    }
}

/// Each with the time since which it has been part of the run.
pub fn objects_to_warn(cache: &Cache, gang: GangId, pods: &[PodId], whole: bool) -> Vec<(Kind, Meta, Time)> {
    objects_of(cache, gang, pods, whole).map(|(kind, meta, since)| (kind, meta.clone(), since)).collect()
}

fn objects_of<'a>(
    cache: &'a Cache,
    gang: GangId,
    pods: &'a [PodId],
    whole: bool,
) -> impl Iterator<Item = (Kind, &'a Meta, Time)> {
    let pods = pods.iter().filter_map(|&pod| cache.pod(pod));
    let pods = pods.map(|entry| (Kind::Pod, &entry.meta, entry.pod.started.unwrap_or(entry.meta.created)));
    let gang = cache.gang(gang).filter(|gang| whole && gang.key.kind != Kind::Pod);
    let owner = gang.and_then(|gang| cache.event_target(gang).map(|(kind, meta)| (kind, meta, meta.created)));
    owner.into_iter().chain(pods)
}

pub fn withdraw_notices(
    cx: &mut Context,
    heroes: &mut Heroes,
    hero: &mut PolicyState,
    is_spared: impl Fn(GangId) -> bool,
) {
    for (gang, notice) in hero.notices.extract_if(.., |gang, _| is_spared(*gang)) {
        withdraw_notice(cx, heroes, gang, notice, Some(hero.meta.key.name.clone()));
    }
}

pub fn withdraw_notice(
    cx: &mut Context,
    heroes: &mut Heroes,
    gang: GangId,
    notice: EvictionNotice,
    policy: Option<Name>,
) {
    if !notice.objects.is_empty() && cx.cache.gang(gang).is_some_and(|gang| gang.bound() > 0) {
        cx.output.warn(gang, &Event::NoticeCancelled { policy });
    }
    for ((kind, _), meta) in notice.objects.iter() {
        take_back(cx, heroes, *kind, meta, gang);
    }
}

/// The gang's victims are evicted, and keep their annotation. A pod that was yet to be bound stays, and may run later.
pub fn close_notice(cx: &mut Context, heroes: &mut Heroes, gang: GangId, notice: EvictionNotice, evicted: &[PodId]) {
    let evicted: HashSet<&PodId> = evicted.iter().collect();
    for ((kind, _), meta) in notice.objects {
        let goes = |(pod, entry): (PodId, &PodEntry)| evicted.contains(&pod) && entry.pod.node.is_some();
        if kind != Kind::Pod || !cx.cache.find_pod(&meta).is_none_or(goes) {
            take_back(cx, heroes, kind, &meta, gang);
        }
    }
}

fn has_notice(heroes: &Heroes, gang: GangId) -> bool {
    heroes.policies.values().any(|hero| hero.notices.contains_key(&gang)) || heroes.notices.contains_key(&gang)
}

fn take_back(cx: &mut Context, heroes: &mut Heroes, kind: Kind, meta: &Meta, gang: GangId) {
    if !has_notice(heroes, gang) {
        owe_warning(cx, heroes, kind, meta, gang, None);
    }
}

/// The plan was made in this turn, so the hero's place is proven without exactly these victims.
pub fn evict_victims(cx: &mut Context, heroes: &mut Heroes, hero: &mut PolicyState) {
    if hero.window_phase != WindowPhase::InForce || hero.only_waits {
        return;
    }
    let is_clearing = hero.clearing_due(Purpose::Hero).is_some_and(|due| due <= cx.now);
    let goes = |victim: &HeroVictim| {
        let due = if let Purpose::Reclaim { .. } = victim.purpose {
            hero.clearing_due(victim.purpose)
        } else {
            hero.due(victim)
        };
        due.is_some_and(|due| due <= cx.now) && (is_clearing || !hero.needs_notice(victim))
    };
    let (going, staying): (Vec<_>, Vec<_>) = hero.plan.victims.iter().cloned().partition(goes);
    hero.plan.victims = staying;
    for victim in nominate_reclaims(cx, going) {
        let by = taker_of(&cx.cache, hero, &victim);
        let Some(gang) = cx.cache.gang(victim.gang) else { continue };
        let fate = fate_of(&cx.cache, gang, victim.entire_gang, victim.pods.len() as u32);
        let event = Event::PreemptedForHero { why: purpose(hero.name().clone(), &victim, gang, &by), fate };
        hero.victim_totals.add(&gang.key, &victim, true);
        for &pod in &victim.pods {
            // Its room is counted on until then, or until the watch gives a better time.
            cx.engine.state.set_leaving(pod, cx.now + TIME_TO_LEAVE, false);
        }
        preempt_victim(cx, victim.gang, &victim.pods, victim.entire_gang, by, LossCause::Hero, &event);
        if let Some(notice) = hero.notices.remove(&victim.gang) {
            close_notice(cx, heroes, victim.gang, notice, &victim.pods);
        }
        hero.evicted_for = hero.plan.gang.or(hero.evicted_for);
        hero.awaited.extend(victim.pods);
        hero.is_urgent = true;
    }
}

/// Has the engine keep the room of these victims for the gangs that reclaim it, and gives those that must go.
fn nominate_reclaims(cx: &mut Context, victims: Vec<HeroVictim>) -> Vec<HeroVictim> {
    let mut going = Vec::new();
    for group in victims.chunk_by(|a, b| a.purpose == b.purpose) {
        let Purpose::Reclaim { gang, is_donor } = group[0].purpose else {
            going.extend_from_slice(group);
            continue;
        };
        cx.cache.mark_dirty(gang);
        for Victim { gang, pods, entire_gang: whole, .. } in
            settle_reclaim(&mut cx.engine, gang, is_donor, group.iter().map(|victim| victim.gang).collect())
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
fn taker_of(cache: &Cache, hero: &PolicyState, victim: &HeroVictim) -> GangKey {
    let gang = if let Purpose::Reclaim { gang, .. } = victim.purpose { Some(gang) } else { hero.plan.gang };
    let gang = gang.and_then(|gang| cache.gang(gang));
    gang.map_or_else(|| GangKey::of(Kind::HeroPolicy, &hero.meta), |gang| gang.key.clone())
}

pub fn recover_notices(cx: &Context, heroes: &Heroes, hero: &mut PolicyState, plan: &Name) {
    let notice = hero.policy.as_ref().map(|policy| policy.notice).unwrap_or_default();
    let latest = whole_second_from(cx.now + notice).max(hero.opens_at().unwrap_or(cx.now));
    // A former hero that has a longer notice than this policy gives is warned anew.
    for (id, gang) in cx.cache.gangs().filter(|(id, _)| !heroes.runs.contains_key(id)) {
        let Some(mut notice) = recover_notice(&cx.cache, gang, plan, notice, latest) else { continue };
        // The status has the end of a notice that was acknowledged late, or whose annotation a late write has put
        // back.
        notice.due = notice.due.max(hero.needed_at.unwrap_or(notice.due)).min(latest);
        hero.notices.insert(id, notice);
    }
}

/// Users can write the annotation too, so it never ends after `latest`.
pub fn recover_notice(
    cache: &Cache,
    gang: &Gang,
    plan: &Name,
    notice: Duration,
    latest: Time,
) -> Option<EvictionNotice> {
    let marks = || notices_on(cache, gang).filter(|(.., mark)| mark.plan == *plan);
    // What is left on a Job whose warned pods are gone was meant for those.
    let time = marks().filter(|(kind, ..)| *kind == Kind::Pod).map(|(.., mark)| mark.time.min(latest)).max()?;
    let objects = marks().map(|(kind, meta, _)| ((kind, meta.key.clone()), meta.clone())).collect();
    let due = (time + WRITE_MARGIN).min(latest);
    Some(EvictionNotice { objects, has_begun: true, ..EvictionNotice::new(time - notice, due) })
}

/// Takes back the notices that an earlier scheduler left, and that belong to no plan.
pub fn sweep_notices(cx: &mut Context, heroes: &mut Heroes) {
    let warned = cx.cache.gangs().filter(|(_, gang)| notices_on(&cx.cache, gang).next().is_some());
    for id in warned.map(|(id, _)| id).collect::<Vec<_>>() {
        sweep_notices_of(cx, heroes, id);
    }
}

pub fn sweep_notices_of(cx: &mut Context, heroes: &mut Heroes, id: GangId) {
    let is_served = has_notice(heroes, id);
    let Some(gang) = cx.cache.gang(id).filter(|gang| !is_served && is_in_charge_of(&cx.cache, gang)) else {
        return;
    };
    let left: Vec<_> = notices_on(&cx.cache, gang).map(|(kind, meta, _)| (kind, meta.clone())).collect();
    for (kind, meta) in left {
        owe_warning(cx, heroes, kind, &meta, id, None);
    }
}

fn purpose(policy: Name, victim: &HeroVictim, gang: &Gang, taker: &GangKey) -> PreemptedFor {
    let name = taker.as_seen_from(gang.namespace());
    match victim.purpose {
        Purpose::Spare => PreemptedFor::Spare { policy },
        Purpose::Reclaim { .. } => PreemptedFor::Donor { gang: name, queue: victim.queue.clone(), policy },
        Purpose::Hero if taker.kind == Kind::HeroPolicy => PreemptedFor::LostNode { policy },
        Purpose::Hero => PreemptedFor::Hero { hero: name, policy },
    }
}
