//! What a plan puts in the cluster: its policy's status, its nodes' holds, its victims' notices, and the
//! deletion of its stuck pods.
//!
//! At most one write is under way for each, and the next is worked out when that is answered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::policy_state::PolicyState;
use super::recovery::whole_second_from;
use crate::api::{EvictAt, HeroStatus, Kind, Meta, ObjectKey, PlanStatus};
use crate::model::{GangId, Name, NodeHold, PodId, Time};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Action, Scheduler};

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

impl Scheduler {
    pub(super) fn publish(&mut self, policy_state: &mut PolicyState) {
        let version = StatusVersion {
            status: Arc::new(self.status_of(policy_state).abridged()),
            victims: policy_state.victims(),
        };
        let name = policy_state.meta.key.name.clone();
        let status_writer = &mut policy_state.status_writer;
        status_writer.owed = None;
        status_writer.deferred_until = None;
        let is_settled = status_writer.sent.is_none() && !status_writer.is_in_doubt;
        if version.status == status_writer.written.status && is_settled {
            status_writer.written = version;
            return;
        }
        let is_awaited = policy_state.id.is_some() && !version.victims.is_subset(&status_writer.written.victims);
        let can_wait =
            !is_awaited && is_settled && essentials(&version.status) == essentials(&status_writer.written.status);
        status_writer.deferred_until =
            status_writer.written_at.map(|at| at + FIGURES_EVERY).filter(|due| can_wait && *due > self.now);
        if status_writer.deferred_until.is_none() && !self.stopping {
            status_writer.owed = Some(version);
            self.owe(Record::Status(name));
        }
    }

    /// Writes the status again if an older write may have landed on top of it.
    pub(in crate::scheduler) fn see_status(&mut self, name: Name) {
        let policy_state = self.heroes.policies.get_mut(&name);
        let seen = self.cache.heroes.policies.get(&name);
        let Some((PolicyState { status_writer, .. }, (_, seen))) = policy_state.zip(seen) else { return };
        if self.heroes.has_doubts && seen.status != *status_writer.written.status {
            status_writer.is_in_doubt = true;
            status_writer.owed.get_or_insert_with(|| status_writer.written.clone());
            self.owe(Record::Status(name));
        }
    }

    /// The status names a plan before any node does, so that no hold is ever taken for a leftover.
    pub(super) fn mark_nodes(&mut self, policy_state: &mut PolicyState) {
        let id = policy_state.id.as_ref().filter(|id| policy_state.status_writer.has_plan(Some(id)));
        let is_tainted = |node: &Name| policy_state.marks.get(node).is_some_and(|hold| hold.is_tainted);
        let marks = id.map(|id| self.engine.node_holds(policy_state.name(), id, is_tainted)).unwrap_or_default();
        self.set_marks(policy_state, marks);
    }

    pub(super) fn set_marks(&mut self, policy_state: &mut PolicyState, marks: BTreeMap<Name, NodeHold>) {
        let old = std::mem::replace(&mut policy_state.marks, marks);
        let new = &policy_state.marks;
        let changed = old.keys().chain(new.keys()).filter(|node| old.get(*node) != new.get(*node));
        self.heroes.doubted_nodes.extend(changed.cloned());
    }

    pub(in crate::scheduler) fn see_node_hold(&mut self, node: Name) {
        self.believe(&node, self.cache.heroes.holds.get(&node).cloned());
        self.heroes.doubted_nodes.insert(node);
    }

    fn believe(&mut self, node: &Name, hold: Option<NodeHold>) {
        match hold {
            Some(hold) => self.heroes.on_nodes.insert(node.clone(), hold),
            None => self.heroes.on_nodes.remove(node),
        };
    }

    /// Every policy must have had its turn.
    pub(super) fn reconcile_nodes(&mut self) {
        for node in std::mem::take(&mut self.heroes.doubted_nodes) {
            if !self.stopping && self.owed_hold(&node).is_some() {
                self.owe(Record::Hold(node));
            }
        }
    }

    /// A node has one annotation, which goes to the first policy that has room there.
    fn owed_hold(&self, node: &Name) -> Option<Action> {
        let mut wanted = self.heroes.policies.values().find_map(|policy_state| policy_state.marks.get(node)).cloned();
        for run in self.heroes.runs.values() {
            run.record_on(node, &mut wanted);
        }
        let node = Meta { key: ObjectKey::global(node), ..Meta::default() };
        let is_owed =
            wanted.as_ref() != self.heroes.on_nodes.get(&node.key.name) && self.cache.has_node(&node.key.name);
        is_owed.then_some(Action::Hold { node, hold: wanted })
    }

    pub(super) fn owe_warning(&mut self, kind: Kind, object: &Meta, gang: GangId, term: Option<Term>) {
        let key = (kind, object.key.clone());
        if kind == Kind::Pod && !self.cache.has_staying_pod(object) {
            self.heroes.warnings.remove(&key);
            return;
        }
        self.heroes.warnings.insert(key, Warning { object: object.clone(), gang, term });
        self.owe(Record::Notice(kind, object.key.clone()));
    }

    /// A pending write that is open already will find what is owed by then.
    pub(super) fn owe(&mut self, record: Record) {
        let target = WriteTarget::Record(record);
        if !self.writes.open.contains_key(&target) {
            self.ensure(target, DesiredState::Record);
        }
    }

    pub(in crate::scheduler) fn action_for_record(&mut self, record: &Record) -> Option<Action> {
        match record {
            Record::Status(name) => {
                let PolicyState { meta, status_writer, .. } = self.heroes.policies.get_mut(name)?;
                let version = status_writer.sent.insert(status_writer.owed.clone()?);
                status_writer.is_in_doubt = false;
                Some(Action::Publish { policy: meta.clone(), status: version.status.clone() })
            }
            Record::Hold(node) => self.owed_hold(node),
            Record::Deletion(pod) => self.owed_deletion(*pod),
            Record::Notice(kind, key) => {
                let Warning { object, term, .. } = self.heroes.warnings.get(&(*kind, key.clone()))?;
                let notice = term.as_ref().map(|term| term.evict_at(self.now));
                Some(Action::Warn { kind: *kind, object: object.clone(), notice })
            }
        }
    }

    /// The write was done, or it was for an object that is gone.
    pub(in crate::scheduler) fn note_recorded(&mut self, action: Action) {
        match action {
            Action::Publish { policy, .. } => self.note_published(&policy),
            Action::Hold { node, hold } => self.believe(&node.key.name, hold),
            Action::Warn { kind, object, notice } => self.note_warned(kind, &object, notice),
            Action::ForceDelete { pod } => self.note_deleted(&pod),
            _ => {}
        }
    }

    fn note_published(&mut self, policy: &Meta) {
        let Some(policy_state) = self.heroes.policies.get_mut(&policy.key.name) else { return };
        let status_writer = &mut policy_state.status_writer;
        let Some(version) = status_writer.sent.take() else { return };
        let was_announced = status_writer.has_plan(policy_state.id.as_ref())
            && version.victims.is_subset(&status_writer.written.victims);
        policy_state.is_urgent |= policy_state.id.is_some() && !was_announced;
        let is_same =
            !status_writer.is_in_doubt && status_writer.owed.as_ref().is_some_and(|owed| owed.status == version.status);
        status_writer.written = status_writer.owed.take_if(|_| is_same).unwrap_or(version);
        status_writer.written_at = Some(self.now);
    }

    fn note_warned(&mut self, kind: Kind, object: &Meta, notice: Option<EvictAt>) {
        let key = (kind, object.key.clone());
        let is_answered =
            |warning: &Warning| warning.object.uid == object.uid && warning.term.is_some() == notice.is_some();
        let Some(gang) =
            self.heroes.warnings.get(&key).filter(|warning| is_answered(warning)).map(|warning| warning.gang)
        else {
            return;
        };
        self.heroes.warnings.remove(&key);
        let Some(notice) = notice else { return };
        if let Some(run) = self.heroes.runs.get_mut(&gang)
            && let Some(eviction_notice) = &mut run.served
            && eviction_notice.unwritten.remove(&key)
        {
            eviction_notice.due = eviction_notice.due.max(notice.time).max(self.now + run.notice);
        }
        for PolicyState { notices, policy, status_writer, is_urgent, revision, .. } in self.heroes.policies.values_mut()
        {
            if let Some((eviction_notice, policy)) = notices.get_mut(&gang).zip(policy.as_ref())
                && eviction_notice.unwritten.remove(&key)
            {
                eviction_notice.due = eviction_notice.due.max(notice.time).max(self.now + policy.notice);
                status_writer.refusal = None;
                *revision = u64::MAX;
                // One turn is enough for all the notices that were written together.
                *is_urgent |= eviction_notice.unwritten.is_empty()
                    && notices.values().rev().all(|notice| notice.unwritten.is_empty());
            }
        }
    }

    pub(in crate::scheduler) fn note_record_refused(&mut self, record: &Record, error: &str) {
        let what = match record {
            Record::Status(name) => format!("the status of HeroPolicy {name}"),
            Record::Hold(node) => format!("the hold on node {node}"),
            Record::Notice(kind, key) => format!("the notice on {} {key}", kind.name()),
            Record::Deletion(pod) => {
                let Some(entry) = self.cache.pod(*pod) else { return };
                format!("the deletion of pod {}", entry.meta.key)
            }
        };
        let message = format!("{what} can't be written: {}", error.trim_end_matches('.'));
        tracing::warn!("{message}. Tutti keeps trying; check its rights and the cluster's admission policies.");
        let Record::Notice(kind, key) = record else { return };
        // A victim that leaves no space for the annotation would otherwise hold up the hero for good. It has the Event.
        if TOO_LARGE.iter().any(|words| error.contains(words))
            && let Some(action) = self.action_for_record(record)
        {
            return self.note_recorded(action);
        }
        let awaits_it = |policy_state: &&mut PolicyState| {
            policy_state.notices.values().any(|notice| notice.unwritten.contains(&(*kind, key.clone())))
        };
        for policy_state in self
            .heroes
            .policies
            .values_mut()
            .filter(|policy_state| policy_state.status_writer.refusal.is_none())
            .filter(awaits_it)
        {
            policy_state.status_writer.refusal = Some(message.clone());
            policy_state.is_urgent = true;
        }
    }
}
