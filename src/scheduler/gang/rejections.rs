//! Members that their kubelet turns away, as when another scheduler took the same room in the same moment.
//!
//! Such a bind has failed after all. So unlike a member that ran and failed, this one is replaced or its gang is rolled
//! back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::phase::PhaseEvent;
use crate::api::BindAttempt;
use crate::cache::{PodEntry, Readiness, hero_role_of};
use crate::messages::{BindProblem, Event};
use crate::model::{GangId, GangRequest, Name, NodeTerm, Operator, PodId, Time};
use crate::scheduler::context::Context;

/// A kubelet that restarts rejects pods in the same words. One that was bound longer ago than this has run.
const REJECTED_WITHIN: Duration = Duration::from_secs(10 * 60);
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// An owner may replace pods without end, while the others idle on their GPUs.
const TRIES_PER_NODE: u32 = 3;

#[derive(Default, PartialEq)]
pub struct Rejections {
    nodes: BTreeMap<Name, Record>,
    /// Since the gang's last reconcile.
    unreported: Option<Box<Unreported>>,
}

#[derive(PartialEq)]
struct Record {
    attempt: BindAttempt,
    attempts: u32,
    at: Time,
}

#[derive(PartialEq)]
struct Unreported {
    problem: BindProblem,
    /// How many attempts the node has rejected.
    attempts: u32,
    /// An earlier scheduler may have told of it.
    is_old: bool,
}

impl Rejections {
    /// Only as a preference: the node may be the only one, and well again.
    pub fn avoid(&self, now: Time, request: &mut GangRequest) {
        let recent = self.nodes.iter().filter(|(_, record)| now.since(record.at) < REMEMBERED_FOR);
        let nodes: Vec<Name> = recent.map(|(node, _)| node.clone()).take(NodeTerm::MAX_NAMES).collect();
        if !nodes.is_empty() {
            request.prefer(&[NodeTerm::by_name(Operator::NotIn(nodes))], |_| true);
        }
    }

    pub fn note(&mut self, now: Time, PodEntry { meta, pod, .. }: &PodEntry, is_old: bool) {
        let (Some(why), Some(node), Some(attempt)) = (&pod.rare.rejection, &pod.node, pod.attempt) else { return };
        self.nodes.retain(|_, record| now.since(record.at) < REMEMBERED_FOR);
        let before = self.nodes.get(node);
        if pod.started.is_some_and(|bound| now.since(bound) > REJECTED_WITHIN) {
            return;
        }
        let attempts = before.map_or(1, |record| record.attempts + u32::from(record.attempt != attempt));
        self.nodes.insert(node.clone(), Record { attempt, attempts, at: now });
        if self.unreported.as_ref().is_none_or(|news| news.attempts < attempts) {
            let problem =
                BindProblem::Rejected { node: node.clone(), pod: meta.key.name.clone(), why: Name::clone(why) };
            self.unreported = Some(Box::new(Unreported { problem, attempts, is_old }));
        }
    }
}

/// The pod has ended, and still has its allocation if that is news.
pub fn note_rejection(cx: &mut Context, pod: PodId) {
    let Some(entry) = cx.cache.pod(pod).filter(|entry| entry.pod.rare.rejection.is_some() && entry.ours) else {
        return;
    };
    if let Some(lifecycle) = entry.gang.and_then(|gang| cx.lifecycles.get_mut(gang))
        && cx.engine.state.node_of(pod).is_some()
    {
        lifecycle.rejections.note(cx.now, entry, false);
    }
}

/// Says whether the gang is to be rolled back at once.
pub fn check_rejections(cx: &mut Context, id: GangId, readiness: &Readiness) -> bool {
    let (Some(gang), lifecycle) = (cx.cache.gang(id), &mut cx.lifecycles[id]) else { return false };
    let Some(news) = lifecycle.rejections.unreported.take().filter(|_| cx.cache.manages(gang.namespace())) else {
        return false;
    };
    let Unreported { problem, attempts, is_old } = *news;
    let placed = gang.placed();
    // A hero is kept together by its policy.
    let is_partial = !readiness.has_min_members && placed > 0 && hero_role_of(&cx.cache, gang).hero().is_none();
    let is_hopeless = is_partial && attempts >= TRIES_PER_NODE;
    if !is_old && !is_hopeless {
        let limit = is_partial.then_some(cx.config.gangs.complete_within);
        cx.output.warn(id, &Event::MemberRejected { problem: problem.clone(), limit });
    }
    if is_hopeless {
        lifecycle.backoff.failed_attempts = lifecycle.backoff.failed_attempts.max(attempts - TRIES_PER_NODE);
        lifecycle.binds.error =
            Some(Box::new(BindProblem::KeepsRejecting { last: Box::new(problem), tries: attempts }));
    } else if is_partial {
        lifecycle.binds.error.get_or_insert(Box::new(problem));
    }
    if is_partial {
        lifecycle.phase.apply(PhaseEvent::MemberRejected, cx.now);
    }
    is_hopeless
}
