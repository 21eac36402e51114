//! The answer to `filter`: a member's planned node, or why it has none.

use std::sync::Arc;
use std::time::Duration;

use super::permit::{WaitingPod, abandon, fail_permit_wait, wake};
use super::{Answer, ExtenderState, NodeList, planned_node};
use crate::cache::PodEntry;
use crate::engine::ReasonDetail;
use crate::messages::BindProblem;
use crate::model::{GangId, GangRequest, HashSet, Name, NodeTerm, Operator, PodId};
use crate::scheduler::context::Context;
use crate::scheduler::gang::ResourceQuotas;
use crate::scheduler::gang::{withdraw_bind, withdraw_binds};
use crate::scheduler::hero::Heroes;
use crate::scheduler::reports::first_reason;
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// kube-scheduler's view may only be a moment behind, or a sibling may have to go first.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const STALL_LIMIT: Duration = Duration::from_secs(3);

impl ExtenderState {
    pub fn is_moving_allocation(&self, gang: GangId) -> bool {
        self.mending.contains_key(&gang)
    }

    /// Makes the gang prefer the nodes that kube-scheduler offers. As a rule, that could give a false `NeverFits`.
    pub fn advise(&self, gang: GangId, request: &mut GangRequest) {
        request.preempts &= !self.is_moving_allocation(gang);
        let Some(shunned) =
            self.permit_waits.get(gang).map(|permit_wait| &permit_wait.avoided_nodes).filter(|nodes| !nodes.is_empty())
        else {
            return;
        };
        let offered = self.mending.get(&gang).filter(|nodes| !nodes.is_empty()).cloned().map(Operator::In);
        let tests = offered.into_iter().chain([Operator::NotIn(shunned.iter().cloned().collect())]);
        request.prefer(&tests.map(NodeTerm::by_name).collect::<Vec<_>>(), |_| true);
    }
}

/// `None` if the engine has to decide first.
pub fn steer(
    cx: &mut Context,
    resource_quotas: &ResourceQuotas,
    heroes: &Heroes,
    pod: PodId,
    gang: GangId,
    offered: &NodeList,
    has_moved: &mut bool,
) -> Option<Answer> {
    if cx.extender.is_moving_allocation(gang) {
        return None;
    }
    let Some(node) = planned_node(&cx.writes, pod).cloned() else {
        return Some(Answer::Refuse(refusal_for(cx, resource_quotas, heroes, pod, gang)));
    };
    if cx.extender.is_parked(pod) {
        abandon(cx, pod);
        return Some(Answer::Retry("an earlier bind of this pod is still waiting for its gang".into()));
    }
    if cx.lifecycles.get(gang).is_some_and(|lifecycle| !lifecycle.binds.claims.is_empty()) {
        cx.extender.presence.remove(&pod);
        return Some(Answer::Refuse("The gang has its nodes, and waits for its volumes.".into()));
    }
    if let Some(node) = offered.contains(&node).then(|| node.clone()).or_else(|| swap_with_twin(cx, pod, gang, offered))
    {
        cx.extender.presence.insert(pod, (gang, WaitingPod::Steered));
        cx.finish(&WriteTarget::UnschedulablePod(pod));
        return Some(Answer::Node(node));
    }
    cx.extender.permit_wait(gang)?.avoided_nodes.insert(node.clone());
    if std::mem::replace(has_moved, true) {
        return Some(miss_node(cx, pod, gang, &node));
    }
    let footprint = &cx.cache.pod(pod)?.shape().footprint;
    let roomy = offered.iter().filter(|node| cx.engine.state.has_room(node, footprint)).take(NodeTerm::MAX_NAMES);
    cx.extender.mending.insert(gang, roomy.map(Name::from).collect());
    withdraw_bind(cx, pod, None);
    None
}

/// Under a spread constraint, kube-scheduler offers the planned nodes in an order of its own.
fn swap_with_twin(cx: &mut Context, pod: PodId, id: GangId, offered: &NodeList) -> Option<Name> {
    let gang = cx.cache.gang(id).filter(|gang| !gang.has_parts())?;
    let member = cx.cache.pod(pod)?;
    let offered: HashSet<&str> = offered.iter().collect();
    let is_twin =
        |other: &PodEntry| Arc::ptr_eq(&member.pod.template, &other.pod.template) && member.shape() == other.shape();
    let twins = cx.cache.members(gang).filter(|&(other, entry)| cx.extender.is_unsteered(other) && is_twin(entry));
    let (twin, theirs) = (twins.filter_map(|(other, _)| Some((other, planned_node(&cx.writes, other)?))))
        .find(|(_, node)| offered.contains(node.as_str()))?;
    let theirs = theirs.clone();
    let planned = planned_node(&cx.writes, pod)?.clone();
    cx.engine.state.swap_allocations(pod, twin);
    cx.set_desired(WriteTarget::Pod(twin), DesiredState::Bind(planned));
    cx.set_desired(WriteTarget::Pod(pod), DesiredState::Bind(theirs.clone()));
    Some(theirs)
}

/// No offered node suits the member as long as its siblings stay where they are.
fn miss_node(cx: &mut Context, pod: PodId, gang: GangId, node: &Name) -> Answer {
    let now = cx.now;
    let problem = BindProblem::NotOffered { node: node.clone() };
    let stalled = cx.extender.permit_wait(gang).and_then(|permit_wait| {
        permit_wait.stalled_since.get_or_insert(now);
        permit_wait.stalled_since.take_if(|since| now.since(*since) >= STALL_LIMIT)?;
        Some(std::mem::replace(&mut permit_wait.was_replanned, true))
    });
    match stalled {
        None => wake(cx, pod, gang, ASK_AGAIN_AFTER),
        Some(false) => withdraw_binds(cx, gang, None),
        Some(true) => fail_permit_wait(cx, gang, problem.clone()),
    }
    Answer::Refuse(format!("BindFailed: {problem}. It is planned again."))
}

/// Each member of a large gang asks, and the reason may cost as much as the gang is large.
fn refusal_for(
    cx: &mut Context,
    resource_quotas: &ResourceQuotas,
    heroes: &Heroes,
    pod: PodId,
    gang: GangId,
) -> String {
    if let Some(validation_error) = cx.cache.pod(pod).and_then(|entry| entry.pod.template.validation_error.as_ref()) {
        return validation_error.to_string();
    }
    let is_submitted = cx.lifecycles.get(gang).is_some_and(|lifecycle| lifecycle.submitted.is_some());
    let told = cx.extender.permit_waits.get(gang).and_then(|permit_wait| permit_wait.refusal.as_ref());
    let revisions = revisions_of(cx, gang);
    if let Some((_, text)) = told.filter(|(at, _)| is_submitted && *at == revisions) {
        return text.clone();
    }
    let text = first_reason(cx, resource_quotas, heroes, gang, ReasonDetail::Full)
        .map_or("Tutti has no place for the pod yet.".into(), |reason| reason.to_string());
    if let Some(permit_wait) = cx.extender.permit_wait(gang) {
        permit_wait.refusal = Some((revisions, text.clone()));
    }
    text
}

fn revisions_of(cx: &Context, gang: GangId) -> (u64, u64) {
    (cx.cache.gang(gang).map_or(0, |gang| gang.revision), cx.engine.state.revision())
}
