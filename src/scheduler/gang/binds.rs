//! One attempt to bind a gang's members, from its placement to the last answer.

use std::collections::{BTreeSet, VecDeque};

use super::GangPhase;
use super::volumes::begin_claims;
use crate::api::{BindAttempt, ObjectKey};
use crate::cache::{Intent, Readiness, Stage, backfill_terms, class_priority, readiness_of};
use crate::engine::Placement;
use crate::messages::BindProblem;
use crate::model::{GangId, PodId};
use crate::scheduler::GangEvent;
use crate::scheduler::context::Context;
use crate::scheduler::extender::{activate, has_enough_waiting};
use crate::scheduler::writes::{DesiredState, WriteTarget};

#[derive(Default, PartialEq)]
pub struct Binds {
    /// The attempt that they belong to, while any is unfinished.
    pub attempt: Option<BindAttempt>,
    /// The gang's place among those that have binds to send.
    pub ticket: u64,
    pub unsent: VecDeque<PodId>,
    /// The claims that they wait for.
    pub claims: BTreeSet<ObjectKey>,
    /// The members whose ResourceClaims they wait for.
    pub without_devices: BTreeSet<PodId>,
    /// Only drivers are waited for, and the gang has been told.
    pub is_attaching: bool,
    /// Whether one has gone out. Until then the placement can be dropped at no cost.
    pub sent: bool,
    /// The first error of the attempt.
    pub error: Option<Box<BindProblem>>,
    /// Whether the API server has said no to one.
    pub was_refused: bool,
}

impl Binds {
    /// Whether they wait for volumes or devices.
    pub fn is_preparing(&self) -> bool {
        !self.claims.is_empty() || !self.without_devices.is_empty()
    }

    fn finish(&mut self) {
        self.attempt = None;
        self.unsent = VecDeque::new();
        self.sent = false;
        self.was_refused = false;
    }
}

pub fn begin_binding(cx: &mut Context, Placement { gang: id, mut pods, claims, backfilled, .. }: Placement) {
    pods.retain(|(pod, _)| !pod.is_expected());
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    lifecycle.submitted = None;
    lifecycle.backfill.is_admitted |= backfilled;
    if lifecycle.binds.attempt.is_none() {
        let newest = pods.iter().filter_map(|(pod, _)| Some(cx.cache.pod(*pod)?.meta.created)).max();
        let cutoff = newest.max(gang.latest_attempt().map(|attempt| attempt.cutoff)).unwrap_or_default();
        let owner = cx.cache.owner(gang).map_or(0, BindAttempt::owner_of);
        let backfill = lifecycle.backfill.terms(backfill_terms(&cx.cache, gang));
        let promise = backfill.runtime.filter(|_| backfill.backfilled);
        lifecycle.binds.attempt = Some(BindAttempt {
            cutoff,
            owner,
            number: lifecycle.backoff.failed_attempts + 1,
            priority: class_priority(&cx.cache, gang),
            size: readiness_of(&cx.cache, gang).size,
            backfill: backfill.backfilled,
            runtime: promise.and_then(|runtime| runtime.as_millis().div_ceil(1000).try_into().ok()),
        });
        cx.writes.tickets += 1;
        lifecycle.binds.ticket = cx.writes.tickets;
    }
    begin_claims(cx, id, &pods, claims);
    super::devices::begin_devices(cx, id, &pods);
    for (pod, node) in pods {
        cx.cache.set_intent(pod, Intent::Binding);
        cx.ensure(WriteTarget::Pod(pod), DesiredState::Bind(node));
        activate(cx, pod);
    }
}

/// Lets the gang's binds go out while all of its minimum has allocations, and notes when they are through.
pub fn track_binds(cx: &mut Context, id: GangId, readiness: &Readiness) {
    let has_enough_waiting = has_enough_waiting(cx, id, readiness);
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return };
    let binding = gang.tally[Stage::Binding] > 0;
    if lifecycle.phase.get() == GangPhase::Binding && readiness.has_min_members && readiness.awaited == 0 {
        let placed = cx.cache.members(gang).filter(|(_, entry)| entry.is_live());
        let nodes = placed.filter_map(|(pod, _)| cx.engine.state.node_of(pod).cloned());
        cx.output.events.push((id, GangEvent::Started(nodes.collect())));
    }
    lifecycle.phase.count(gang, readiness, lifecycle.binds.sent, cx.now);
    if !binding {
        if lifecycle.binds.sent && readiness.has_min_members && lifecycle.backoff.resting.is_empty() {
            lifecycle.backoff.failed_attempts = 0;
        }
        lifecycle.binds.finish();
        if lifecycle.phase.get() != GangPhase::Binding {
            lifecycle.binds.error = None;
        }
    }
    if !lifecycle.binds.unsent.is_empty()
        && !lifecycle.binds.is_preparing()
        && readiness.missing.is_met()
        && has_enough_waiting
    {
        cx.writes.ready_gangs.insert((lifecycle.binds.ticket, id));
    } else {
        cx.writes.ready_gangs.remove(&(lifecycle.binds.ticket, id));
        if !binding {
            lifecycle.binds.ticket = 0;
        }
    }
}
