//! Why a gang in line has not been placed. Nothing here runs unless someone asks.

use super::{When, code_of, explain, quota};
use crate::engine::Engine;
use crate::engine::placement::relations::Surroundings;
use crate::engine::placement::{Refusal, Solver};
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::flavors::{FlavorAssignment, FlavorAssignments};
use crate::engine::queue::pod_sets_table::PodSetsId;
use crate::engine::state::quota::QueueId;
use crate::engine::state::trial::Trial;
use crate::model::{Code, GangId, GangRequest, Reason, count_of};

impl Engine {
    pub fn explain(&mut self, gang: GangId) -> Option<Reason> {
        let attempt = self.attempt_context(gang)?;
        let assignments = self.scheduling_queue.class_of(gang)?.assignments.clone();
        if let Some(reason) = self.never_starts(attempt.key.queue, &assignments) {
            return Some(reason);
        }
        if attempt.is_nominated {
            let pods = count_of(self.awaited_by(gang).count() as u64, "pod has", "pods have");
            let detail = format!("room and quota are held for the gang, and it starts when {pods} shut down.");
            return Some(Reason::new(Code::AwaitingPreemption, detail));
        }
        self.begin_for(gang).waits_among_holds(&attempt, &assignments)
    }

    /// The `NeverFits` reason of a gang that is not in line, if it has one.
    pub fn would_never_fit(&mut self, gang: GangId, request: &GangRequest) -> Option<Reason> {
        let (key, _) = self.equivalence_key_of(gang, request)?;
        let assignments = self.flavor_assignments(&key);
        let reason = self.never_starts(key.queue, &assignments);
        self.release_assignments(&assignments);
        self.pod_sets_table.release(key.sets_id);
        reason
    }

    pub(in crate::engine) fn never_starts(
        &mut self,
        queue: QueueId,
        assignments: &FlavorAssignments,
    ) -> Option<Reason> {
        let reasons: Option<Vec<(Reason, &FlavorAssignment)>> =
            assignments.least().map(|assignment| Some((self.rules_out(queue, assignment)?, assignment))).collect();
        // Where one flavor lacks quota and another lacks nodes, nodes would help.
        match reasons?.into_iter().min_by_key(|(reason, _)| !reason.more_nodes_would_help) {
            Some((reason, assignment)) if !assignments.is_partial => {
                Some(self.with_other_flavors(reason, assignment, assignments))
            }
            _ => assignments.obstacle.clone(),
        }
    }

    pub(in crate::engine) fn rules_out(&mut self, queue: QueueId, assignment: &FlavorAssignment) -> Option<Reason> {
        match self.quotas.beyond_reach(queue, &assignment.total) {
            Some((pair, asked)) => Some(quota::beyond_reach(&self.quotas, queue, pair, asked)),
            None => Some(quota::in_flavors(self.never_fits(assignment.sets_id)?, assignment)),
        }
    }

    pub(in crate::engine) fn waits_for(
        &mut self,
        attempt: &AttemptContext,
        assignments: &FlavorAssignments,
    ) -> Option<Reason> {
        let queue = attempt.key.queue;
        let possible: Vec<&FlavorAssignment> =
            assignments.least().filter(|assignment| self.rules_out(queue, assignment).is_none()).collect();
        let with_quota = possible.iter().find(|assignment| self.shortage(attempt, &assignment.total).is_none());
        if with_quota.is_none() && !possible.is_empty() {
            let shortages: Vec<_> =
                possible.iter().filter_map(|assignment| self.shortage(attempt, &assignment.total)).collect();
            return Some(quota::exceeded(&self.quotas, queue, &shortages));
        }
        if let Some(head) = self.scheduling_queue.blocker_of(attempt.gang) {
            return self.behind(head);
        }
        self.lacks_place(with_quota.copied(), assignments)
    }

    pub(in crate::engine) fn lacks_place(
        &mut self,
        with_quota: Option<&FlavorAssignment>,
        assignments: &FlavorAssignments,
    ) -> Option<Reason> {
        match with_quota {
            Some(assignment)
                if !assignments.is_partial || assignments.full.iter().any(|assignment| assignment.includes_elastic) =>
            {
                let reason = quota::in_flavors(self.does_not_fit(assignment.sets_id)?, assignment);
                Some(self.with_other_flavors(reason, assignment, assignments))
            }
            _ => Some(Reason::new(
                Code::SearchLimit,
                "there are too many ways to choose its members and flavors, and none of those tried fits. \
                 Name a flavor in the pods' nodeSelector, or make the pods more alike.",
            )),
        }
    }

    pub(in crate::engine) fn behind(&mut self, head: GangId) -> Option<Reason> {
        let request = &self.scheduling_queue.get(head)?.request;
        let class = self.scheduling_queue.class_of(head)?;
        let pods = count_of(request.missing.total, "pod", "pods");
        let priority = request.rank.priority.0;
        let (state, remedy) = match self.never_starts(class.key.queue, &class.assignments.clone()) {
            Some(_) => ("can never fit", "that gang is deleted or nodes are added"),
            None => ("is waiting for room", "the gangs ahead have started"),
        };
        let detail = format!(
            "the queue is StrictFIFO, and its first gang ({pods}, priority {priority}) {state}. \
             This one gets its turn when {remedy}, or sooner with a higher priority."
        );
        Some(Reason::new(Code::BehindInQueue, detail))
    }

    /// Why it doesn't fit the empty cluster.
    pub(in crate::engine) fn never_fits(&mut self, sets_id: PodSetsId) -> Option<Reason> {
        let entry = &mut self.pod_sets_table.all[sets_id];
        let epoch = self.empty.epoch();
        // A claim that is missing or not bound yet says nothing about the cluster.
        if entry.pod_sets.sets.iter().any(|pod_set| pod_set.shape.rules.unusable_claim.is_some()) {
            return None;
        }
        if entry.never_fits.as_ref().is_none_or(|(judged_at, _)| *judged_at != epoch) {
            let around = Surroundings { allocations: None, namespaces: &self.namespaces, storage: &self.storage };
            let mut solver = Solver::new(Trial::new(&mut self.empty), &entry.pod_sets, around);
            let proof = solver.check().err().filter(|refusal| *refusal != Refusal::SearchLimit);
            entry.never_fits =
                Some((epoch, proof.map(|proof| explain(&mut solver, &self.catalog, &proof, When::Ever))));
        }
        entry.never_fits.as_ref()?.1.clone()
    }

    pub(in crate::engine) fn does_not_fit(&mut self, sets_id: PodSetsId) -> Option<Reason> {
        let entry = &mut self.pod_sets_table.all[sets_id];
        if entry.explained.as_ref().is_none_or(|(explained_at, _)| *explained_at != self.revision) {
            let around = Surroundings {
                allocations: Some(&self.allocations),
                namespaces: &self.namespaces,
                storage: &self.storage,
            };
            let mut solver = Solver::new(Trial::new(&mut self.cluster), &entry.pod_sets, around);
            let refusal = solver.refresh(entry.refusal.as_ref())?;
            if self.is_brief {
                return Some(Reason::new(code_of(&refusal), ""));
            }
            entry.explained = Some((self.revision, explain(&mut solver, &self.catalog, &refusal, When::Now)));
        }
        Some(entry.explained.as_ref()?.1.clone())
    }
}
