//! One attempt to bind a gang's members, from its placement to the last answer.

use std::collections::{BTreeSet, VecDeque};

use super::phase::GangPhase;
use crate::api::{BindAttempt, ObjectKey};
use crate::cache::{Intent, Readiness, Stage};
use crate::engine::Placement;
use crate::model::{GangId, PodId};
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{GangEvent, Scheduler};

#[derive(Default)]
pub struct Binds {
    /// The attempt that they belong to, while any is unfinished.
    pub attempt: Option<BindAttempt>,
    /// The gang's place among those that have binds to send.
    pub ticket: u64,
    pub unsent: VecDeque<PodId>,
    /// The claims that they wait for.
    pub claims: BTreeSet<ObjectKey>,
    /// Whether one has gone out. Until then the placement can be dropped at no cost.
    pub sent: bool,
    /// The first error of the attempt.
    pub error: Option<String>,
    /// Whether the API server has said no to one.
    pub was_refused: bool,
}

impl Binds {
    fn finish(&mut self) {
        self.attempt = None;
        self.unsent = VecDeque::new();
        self.sent = false;
        self.was_refused = false;
    }
}

impl Scheduler {
    pub(in crate::scheduler) fn begin_binding(
        &mut self,
        Placement { gang: id, mut pods, claims, backfilled }: Placement,
    ) {
        pods.retain(|(pod, _)| !pod.is_expected());
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return };
        lifecycle.left_line();
        lifecycle.backfill.is_admitted |= backfilled;
        if lifecycle.binds.attempt.is_none() {
            let newest = pods.iter().filter_map(|(pod, _)| Some(self.cache.pod(*pod)?.meta.created)).max();
            let cutoff = newest.max(gang.latest_attempt().map(|attempt| attempt.cutoff)).unwrap_or_default();
            let owner = self.cache.owner(gang).map_or(0, BindAttempt::owner_of);
            let backfill = lifecycle.backfill.terms(self.cache.backfill_terms(gang));
            let promise = backfill.runtime.filter(|_| backfill.backfilled);
            lifecycle.binds.attempt = Some(BindAttempt {
                cutoff,
                owner,
                number: lifecycle.rollbacks + 1,
                priority: self.cache.class_priority(gang),
                size: self.cache.readiness(gang).size,
                backfill: backfill.backfilled,
                runtime: promise.and_then(|runtime| runtime.as_millis().div_ceil(1000).try_into().ok()),
            });
            self.writes.tickets += 1;
            lifecycle.binds.ticket = self.writes.tickets;
        }
        self.begin_claims(id, &pods, claims);
        for (pod, node) in pods {
            self.cache.set_intent(pod, Intent::Binding);
            self.ensure(WriteTarget::Pod(pod), DesiredState::Bind(node));
            self.activate(pod);
        }
    }

    /// Lets the gang's binds go out while all of its minimum has allocations, and notes when they are through.
    pub(in crate::scheduler) fn track_binds(&mut self, id: GangId, readiness: &Readiness) {
        let has_enough_waiting = self.has_enough_waiting(id, readiness);
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return };
        let binding = gang.tally[Stage::Binding] > 0;
        if lifecycle.phase.get() == GangPhase::Binding && readiness.has_min_members && readiness.awaited == 0 {
            let placed = self.cache.members(gang).filter(|(_, entry)| entry.is_live());
            let nodes = placed.filter_map(|(pod, _)| self.engine.node_of(pod).cloned());
            self.output.events.push((id, GangEvent::Started(nodes.collect())));
        }
        lifecycle.phase.count(gang, readiness, lifecycle.binds.sent, self.now);
        if !binding {
            if lifecycle.binds.sent && readiness.has_min_members && lifecycle.resting.is_empty() {
                lifecycle.rollbacks = 0;
            }
            lifecycle.binds.finish();
            if lifecycle.phase.get() != GangPhase::Binding {
                lifecycle.binds.error = None;
            }
        }
        if !lifecycle.binds.unsent.is_empty()
            && lifecycle.binds.claims.is_empty()
            && readiness.missing.is_met()
            && has_enough_waiting
        {
            self.writes.ready_gangs.insert((lifecycle.binds.ticket, id));
        } else {
            self.writes.ready_gangs.remove(&(lifecycle.binds.ticket, id));
        }
    }
}
