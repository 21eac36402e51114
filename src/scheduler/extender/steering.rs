//! The answer to `filter`: a member's planned node, or why it has none.

use std::sync::Arc;
use std::time::Duration;

use super::permit::WaitingPod;
use super::{Answer, ExtenderState, NodeList};
use crate::cache::PodEntry;
use crate::model::{GangId, GangRequest, HashSet, Name, NodeTerm, Operator, PodId};
use crate::scheduler::Scheduler;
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

impl Scheduler {
    /// `None` if the engine has to decide first.
    pub(super) fn steer(
        &mut self,
        pod: PodId,
        gang: GangId,
        offered: &NodeList,
        has_moved: &mut bool,
    ) -> Option<Answer> {
        if self.extender.is_moving_allocation(gang) {
            return None;
        }
        let Some(node) = self.planned_node(pod).cloned() else { return Some(Answer::Refuse(self.refusal(pod, gang))) };
        if self.extender.is_parked(pod) {
            self.abandon(pod);
            return Some(Answer::Retry("an earlier bind of this pod is still waiting for its gang".into()));
        }
        if self.lifecycles.get(gang).is_some_and(|lifecycle| !lifecycle.binds.claims.is_empty()) {
            self.extender.presence.remove(&pod);
            return Some(Answer::Refuse("The gang has its nodes, and waits for its volumes.".into()));
        }
        if let Some(node) = offered.contains(&node).then(|| node.clone()).or_else(|| self.swap(pod, gang, offered)) {
            self.extender.presence.insert(pod, (gang, WaitingPod::Steered));
            self.finish(&WriteTarget::UnschedulablePod(pod));
            return Some(Answer::Node(node));
        }
        self.extender.permit_wait(gang)?.avoided_nodes.insert(node.clone());
        if std::mem::replace(has_moved, true) {
            return Some(self.miss(pod, gang, &node));
        }
        let footprint = &self.cache.pod(pod)?.shape().footprint;
        let roomy = offered.iter().filter(|node| self.engine.has_room(node, footprint)).take(NodeTerm::MAX_NAMES);
        self.extender.mending.insert(gang, roomy.map(Name::from).collect());
        self.withdraw(pod, None);
        None
    }

    /// Under a spread constraint, kube-scheduler offers the planned nodes in an order of its own.
    fn swap(&mut self, pod: PodId, id: GangId, offered: &NodeList) -> Option<Name> {
        let gang = self.cache.gang(id).filter(|gang| !gang.has_parts())?;
        let member = self.cache.pod(pod)?;
        let offered: HashSet<&str> = offered.iter().collect();
        let is_twin = |other: &PodEntry| {
            Arc::ptr_eq(&member.pod.template, &other.pod.template) && member.shape() == other.shape()
        };
        let twins =
            self.cache.members(gang).filter(|&(other, entry)| self.extender.is_unsteered(other) && is_twin(entry));
        let (twin, theirs) = (twins.filter_map(|(other, _)| Some((other, self.planned_node(other)?))))
            .find(|(_, node)| offered.contains(node.as_str()))?;
        let theirs = theirs.clone();
        let planned = self.planned_node(pod)?.clone();
        self.engine.swap_allocations(pod, twin);
        self.set_desired(WriteTarget::Pod(twin), DesiredState::Bind(planned));
        self.set_desired(WriteTarget::Pod(pod), DesiredState::Bind(theirs.clone()));
        Some(theirs)
    }

    /// No offered node suits the member as long as its siblings stay where they are.
    fn miss(&mut self, pod: PodId, gang: GangId, node: &Name) -> Answer {
        let now = self.now;
        let problem = format!("kube-scheduler doesn't offer node {node}, and none that it offers suits the gang");
        let stalled = self.extender.permit_wait(gang).and_then(|permit_wait| {
            permit_wait.stalled_since.get_or_insert(now);
            permit_wait.stalled_since.take_if(|since| now.since(*since) >= STALL_LIMIT)?;
            Some(std::mem::replace(&mut permit_wait.was_replanned, true))
        });
        match stalled {
            None => self.wake(pod, gang, ASK_AGAIN_AFTER),
            Some(false) => self.withdraw_binds(gang, None),
            Some(true) => self.fail_permit_wait(gang, problem.clone()),
        }
        Answer::Refuse(format!("BindFailed: {problem}. It is planned again."))
    }

    /// Each member of a large gang asks, and the reason may cost as much as the gang is large.
    fn refusal(&mut self, pod: PodId, gang: GangId) -> String {
        if let Some(validation_error) =
            self.cache.pod(pod).and_then(|entry| entry.pod.template.validation_error.as_ref())
        {
            return validation_error.to_string();
        }
        let is_submitted = self.lifecycles.get(gang).is_some_and(|lifecycle| lifecycle.is_in_line());
        let told = self.extender.permit_waits.get(gang).and_then(|permit_wait| permit_wait.refusal.as_ref());
        let revisions = self.revisions(gang);
        if let Some((_, text)) = told.filter(|(at, _)| is_submitted && *at == revisions) {
            return text.clone();
        }
        let text =
            self.reason_of(gang).map_or("Tutti has no place for the pod yet.".into(), |reason| reason.to_string());
        if let Some(permit_wait) = self.extender.permit_wait(gang) {
            permit_wait.refusal = Some((revisions, text.clone()));
        }
        text
    }

    fn revisions(&self, gang: GangId) -> (u64, u64) {
        (self.cache.gang(gang).map_or(0, |gang| gang.revision), self.engine.revision())
    }
}
