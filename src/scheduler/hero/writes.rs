//! What a plan puts in the cluster: its policy's status, its nodes' holds, its victims' notices, and the
//! deletion of its stuck pods.
//!
//! At most one write is under way for each, and the next is worked out when that is answered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Heroes;
use super::policy_state::PolicyState;
use super::preemptions::notice_owed;
use super::recovery::whole_second_from;
use super::status::status_of;
use super::stuck::{note_deleted, owed_deletion};
use crate::api::{EvictAt, HeroStatus, Kind, Meta, ObjectKey, PlanStatus, parse_time};
use crate::cache::{Cache, has_staying_pod};
use crate::engine::{Engine, node_holds};
use crate::model::{GangId, Name, NodeHold, PodId, Time};
use crate::scheduler::Action;
use crate::scheduler::context::Context;
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// A status in which only words and figures have changed is written at most so often.
const FIGURES_EVERY: Duration = Duration::from_secs(10);
/// How the API server says that an object's annotations, or all of it, would pass their limit.
const TOO_LARGE: [&str; 2] = ["metadata.annotations: Too long", "request is too large"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Record {
    Status(Name),
    Hold(Name),
    Notice(Kind, ObjectKey),
    Deletion(PodId),
}

/// A status, and all the victims that it counts.
#[derive(Clone, Default)]
struct StatusVersion {
    status: Arc<HeroStatus>,
    victims: BTreeSet<GangId>,
}

#[derive(Default)]
pub struct StatusWriter {
    written: StatusVersion,
    written_at: Option<Time>,
    sent: Option<StatusVersion>,
    owed: Option<StatusVersion>,
    /// Whether the object may say something other than what was written last.
    is_in_doubt: bool,
    /// When newer figures are due.
    pub deferred_until: Option<Time>,
    /// Why the API server refuses the notices, while it does.
    pub refusal: Option<String>,
}

/// A notice for one object, or without a term its removal.
pub struct Warning {
    object: Meta,
    gang: GangId,
    term: Option<Term>,
}

#[derive(Clone)]
pub struct Term {
    pub plan: Name,
    pub notice: Duration,
    pub not_before: Time,
}

impl Term {
    pub fn evict_at(&self, now: Time) -> EvictAt {
        EvictAt { plan: self.plan.clone(), time: whole_second_from(self.not_before.max(now + self.notice)) }
    }
}

impl StatusWriter {
    pub fn start_from(&mut self, status: &HeroStatus) {
        *self = StatusWriter {
            written: StatusVersion { status: Arc::new(status.clone()), ..StatusVersion::default() },
            ..StatusWriter::default()
        };
    }

    pub fn latest(&self) -> &HeroStatus {
        &self.owed.as_ref().unwrap_or(&self.written).status
    }

    fn has_plan(&self, id: Option<&Name>) -> bool {
        id.is_some() && self.written.status.plan.as_ref().map(|plan| &plan.id) == id
    }

    /// Whether the status says that the room of missing pods is given up sooner than that.
    fn has_shorter_hold(&self, until: Option<Time>) -> bool {
        let written = self.written.status.plan.as_ref().and_then(|plan| parse_time(plan.hold_until.as_ref()?).ok());
        written.is_some() && written < until.map(Time::in_whole_seconds)
    }

    pub fn announces(&self, id: Option<&Name>, victim: GangId) -> bool {
        self.has_plan(id) && self.written.victims.contains(&victim)
    }
}

/// What a new scheduler, or a program that follows the phases, goes by.
fn essentials(status: &HeroStatus) -> impl PartialEq {
    fn of_plan(plan: &PlanStatus) -> impl PartialEq {
        let held = (!plan.id.is_empty()).then_some((plan.nodes, plan.spares, plan.victim_count, &plan.evict_at));
        (&plan.id, &plan.hero, plan.kept_pods, &plan.hold_until, held)
    }
    let conditions: Vec<_> =
        status.conditions.iter().map(|hero_condition| (&hero_condition.status, &hero_condition.reason)).collect();
    (status.phase, status.observed_generation, status.failed_runs, conditions, status.plan.as_ref().map(of_plan))
}

pub fn publish(cx: &mut Context, hero: &mut PolicyState) {
    let version = StatusVersion { status: Arc::new(status_of(cx, hero).abridged()), victims: hero.victims() };
    let name = hero.meta.key.name.clone();
    let status_writer = &mut hero.status_writer;
    status_writer.owed = None;
    status_writer.deferred_until = None;
    let is_settled = status_writer.sent.is_none() && !status_writer.is_in_doubt;
    if version.status == status_writer.written.status && is_settled {
        status_writer.written = version;
        return;
    }
    let is_awaited = hero.id.is_some() && !version.victims.is_subset(&status_writer.written.victims);
    let can_wait =
        !is_awaited && is_settled && essentials(&version.status) == essentials(&status_writer.written.status);
    status_writer.deferred_until =
        status_writer.written_at.map(|at| at + FIGURES_EVERY).filter(|due| can_wait && *due > cx.now);
    if status_writer.deferred_until.is_none() && !cx.stopping {
        status_writer.owed = Some(version);
        owe(cx, Record::Status(name));
    }
}

/// Writes the status again if an older write may have landed on top of it.
pub fn see_status(cx: &mut Context, heroes: &mut Heroes, name: Name) {
    let hero = heroes.policies.get_mut(&name);
    let seen = cx.cache.heroes.policies.get(&name);
    let Some((PolicyState { status_writer, .. }, (_, seen))) = hero.zip(seen) else { return };
    if heroes.has_doubts && seen.status != *status_writer.written.status {
        status_writer.is_in_doubt = true;
        status_writer.owed.get_or_insert_with(|| status_writer.written.clone());
        owe(cx, Record::Status(name));
    }
}

/// The status names a plan before any node does, so that no hold is ever taken for a leftover.
pub fn mark_nodes(engine: &Engine, heroes: &mut Heroes, hero: &mut PolicyState) {
    // Until the status has a further loss, only the old marks would tell a successor of it.
    if hero.status_writer.has_shorter_hold(hero.recovery.hold_until) {
        return;
    }
    let id = hero.id.as_ref().filter(|id| hero.status_writer.has_plan(Some(id)));
    let is_tainted = |node: &Name| hero.marks.get(node).is_some_and(|hold| hold.is_tainted);
    let marks = id.map(|id| node_holds(&engine.state, hero.name(), id, is_tainted)).unwrap_or_default();
    set_marks(heroes, hero, marks);
}

pub fn set_marks(heroes: &mut Heroes, hero: &mut PolicyState, marks: BTreeMap<Name, NodeHold>) {
    let old = std::mem::replace(&mut hero.marks, marks);
    let new = &hero.marks;
    let changed = old.keys().chain(new.keys()).filter(|node| old.get(*node) != new.get(*node));
    heroes.doubted_nodes.extend(changed.cloned());
}

pub fn see_node_hold(cache: &Cache, heroes: &mut Heroes, node: Name) {
    assume_hold(heroes, &node, cache.heroes.holds.get(&node).cloned(), cache.heroes.protected.get(&node).copied());
    heroes.doubted_nodes.insert(node);
}

fn assume_hold(heroes: &mut Heroes, node: &Name, hold: Option<NodeHold>, protection: Option<bool>) {
    match protection {
        Some(is_whole) => heroes.protected.insert(node.clone(), is_whole),
        None => heroes.protected.remove(node),
    };
    match hold {
        Some(hold) => heroes.on_nodes.insert(node.clone(), hold),
        None => heroes.on_nodes.remove(node),
    };
}

/// Every policy must have had its turn.
pub fn reconcile_nodes(cx: &mut Context, heroes: &mut Heroes) {
    for node in std::mem::take(&mut heroes.doubted_nodes) {
        if !cx.stopping && owed_hold(&cx.cache, heroes, &node).is_some() {
            owe(cx, Record::Hold(node));
        }
    }
}

/// A node has one annotation, which goes to the first policy that has room there.
fn owed_hold(cache: &Cache, heroes: &Heroes, node: &Name) -> Option<Action> {
    let mut wanted = heroes.policies.values().find_map(|hero| hero.marks.get(node)).cloned();
    for run in heroes.runs.values() {
        run.record_on(node, &mut wanted);
    }
    let is_protected = wanted.is_some() || heroes.reserved.contains(node);
    let differs = wanted.as_ref() != heroes.on_nodes.get(node)
        || heroes.protected.get(node).copied() != is_protected.then_some(true);
    let meta = Meta { key: ObjectKey::global(node), ..Meta::default() };
    (differs && cache.has_node(node)).then_some(Action::Hold { node: meta, hold: wanted, is_protected })
}

pub fn owe_warning(cx: &mut Context, heroes: &mut Heroes, kind: Kind, object: &Meta, gang: GangId, term: Option<Term>) {
    let key = (kind, object.key.clone());
    if kind == Kind::Pod && !has_staying_pod(&cx.cache, object) {
        heroes.warnings.remove(&key);
        return;
    }
    heroes.warnings.insert(key, Warning { object: object.clone(), gang, term });
    owe(cx, Record::Notice(kind, object.key.clone()));
}

/// A pending write that is open already will find what is owed by then.
pub fn owe(cx: &mut Context, record: Record) {
    let target = WriteTarget::Record(record);
    if !cx.writes.open.contains_key(&target) {
        cx.ensure(target, DesiredState::Record);
    }
}

pub fn action_for_record(cx: &Context, heroes: &mut Heroes, record: &Record) -> Option<Action> {
    match record {
        Record::Status(name) => {
            let PolicyState { meta, status_writer, .. } = heroes.policies.get_mut(name)?;
            let version = status_writer.sent.insert(status_writer.owed.clone()?);
            status_writer.is_in_doubt = false;
            Some(Action::Publish { policy: meta.clone(), status: version.status.clone() })
        }
        Record::Hold(node) => owed_hold(&cx.cache, heroes, node),
        Record::Deletion(pod) => owed_deletion(cx, heroes, *pod),
        Record::Notice(kind, key) => {
            let Warning { object, term, .. } = heroes.warnings.get(&(*kind, key.clone()))?;
            let notice = term.as_ref().map(|term| term.evict_at(cx.now));
            Some(Action::Warn { kind: *kind, object: object.clone(), notice })
        }
    }
}

/// The write was done, or it was for an object that is gone.
pub fn note_recorded(cx: &Context, heroes: &mut Heroes, action: Action) {
    match action {
        Action::Publish { policy, .. } => note_published(cx, heroes, &policy),
        Action::Hold { node, hold, is_protected } => {
            assume_hold(heroes, &node.key.name, hold, is_protected.then_some(true))
        }
        Action::Warn { kind, object, notice } => note_warned(cx, heroes, kind, &object, notice),
        Action::ForceDelete { pod } => note_deleted(&cx.cache, heroes, &pod),
        _ => {}
    }
}

fn note_published(cx: &Context, heroes: &mut Heroes, policy: &Meta) {
    let Some(hero) = heroes.policies.get_mut(&policy.key.name) else { return };
    let status_writer = &mut hero.status_writer;
    let Some(version) = status_writer.sent.take() else { return };
    let was_announced =
        status_writer.has_plan(hero.id.as_ref()) && version.victims.is_subset(&status_writer.written.victims);
    hero.is_urgent |= hero.id.is_some() && !was_announced || status_writer.has_shorter_hold(hero.recovery.hold_until);
    let is_same =
        !status_writer.is_in_doubt && status_writer.owed.as_ref().is_some_and(|owed| owed.status == version.status);
    status_writer.written = status_writer.owed.take_if(|_| is_same).unwrap_or(version);
    status_writer.written_at = Some(cx.now);
}

fn note_warned(cx: &Context, heroes: &mut Heroes, kind: Kind, object: &Meta, notice: Option<EvictAt>) {
    let key = (kind, object.key.clone());
    let is_answered =
        |warning: &Warning| warning.object.uid == object.uid && warning.term.is_some() == notice.is_some();
    let Some(gang) = heroes.warnings.get(&key).filter(|warning| is_answered(warning)).map(|warning| warning.gang)
    else {
        return;
    };
    heroes.warnings.remove(&key);
    let Some(notice) = notice else { return };
    let owed = notice_owed(cx, heroes, gang);
    if let Some(eviction_notice) = heroes.notices.get_mut(&gang) {
        eviction_notice.note_written(&key, notice.time.max(cx.now + owed));
    }
    for PolicyState { notices, policy, status_writer, is_urgent, revision, .. } in heroes.policies.values_mut() {
        if let Some((eviction_notice, policy)) = notices.get_mut(&gang).zip(policy.as_ref())
            && eviction_notice.note_written(&key, notice.time.max(cx.now + policy.notice))
        {
            status_writer.refusal = None;
            *revision = u64::MAX;
            // One turn is enough for all the notices that were written together.
            *is_urgent |= eviction_notice.unwritten.is_empty()
                && notices.values().rev().all(|notice| notice.unwritten.is_empty());
        }
    }
}

pub fn note_record_refused(cx: &Context, heroes: &mut Heroes, record: &Record, error: &str) {
    let what = match record {
        Record::Status(name) => format!("the status of HeroPolicy {name}"),
        Record::Hold(node) => format!("the hold on node {node}"),
        Record::Notice(kind, key) => format!("the notice on {} {key}", kind.name()),
        Record::Deletion(pod) => {
            let Some(entry) = cx.cache.pod(*pod) else { return };
            format!("the deletion of pod {}", entry.meta.key)
        }
    };
    let message = format!("{what} can't be written: {}", error.trim_end_matches('.'));
    tracing::warn!("{message}. Tutti keeps trying; check its rights and the cluster's admission policies.");
    let Record::Notice(kind, key) = record else { return };
    // A victim that leaves no space for the annotation would otherwise hold up the hero for good. It has the Event.
    if TOO_LARGE.iter().any(|words| error.contains(words))
        && let Some(action) = action_for_record(cx, heroes, record)
    {
        return note_recorded(cx, heroes, action);
    }
    let awaits_it =
        |hero: &&mut PolicyState| hero.notices.values().any(|notice| notice.unwritten.contains(&(*kind, key.clone())));
    for hero in heroes.policies.values_mut().filter(|hero| hero.status_writer.refusal.is_none()).filter(awaits_it) {
        hero.status_writer.refusal = Some(message.clone());
        hero.is_urgent = true;
    }
}
