//! Why the flavors that a reason is not about don't help either.

use super::quota::{exceeded, flavors_of};
use crate::engine::Engine;
use crate::engine::queue::flavors::{FlavorAssignment, FlavorAssignments};
use crate::engine::state::quota::QueueId;
use crate::model::{IndexMap, Reason};

const FLAVORS_NAMED: usize = 3;

/// Without its remedy.
fn problem_of(reason: &Reason) -> &str {
    let ends = ["; ", ". "].into_iter().filter_map(|separator| reason.detail.find(separator));
    &reason.detail[..ends.min().unwrap_or(reason.detail.len())]
}

impl Engine {
    /// `reason` is about the flavor assignment `told`.
    pub(in crate::engine) fn with_other_flavors(
        &mut self,
        mut reason: Reason,
        told: &FlavorAssignment,
        assignments: &FlavorAssignments,
    ) -> Reason {
        let flavored = told.charges.iter().find(|charge| !charge.flavors.is_empty());
        let Some(queue) = flavored.filter(|_| !self.is_brief).map(|charge| charge.queue) else { return reason };
        let mut others = IndexMap::default();
        for assignment in assignments.least() {
            others.entry(flavors_of(assignment)).or_insert(assignment);
        }
        others.shift_remove(&flavors_of(told));
        let mut sentences = Vec::new();
        for (flavors, assignment) in others.into_iter().take(FLAVORS_NAMED) {
            let other = self.stops(queue, assignment);
            sentences.extend(other.map(|other| format!(" With flavor {flavors}, {}.", problem_of(&other))));
        }
        for pod_set in &self.pod_sets_table.pod_sets(told.sets_id).sets {
            let groups = self.quotas.groups_for(queue, &pod_set.load, &self.catalog);
            for (name, _) in groups.into_iter().flat_map(|group| &group.flavors) {
                let sentence =
                    self.quotas.objection(name, &pod_set.shape.rules).map(|why| format!(" Flavor {name} {why}."));
                let sentence = sentence.filter(|new| sentences.len() < FLAVORS_NAMED && !sentences.contains(new));
                sentences.extend(sentence);
            }
        }
        reason.detail += &sentences.concat();
        reason
    }

    fn stops(&mut self, queue: QueueId, assignment: &FlavorAssignment) -> Option<Reason> {
        if let Some(reason) = self.rules_out(queue, assignment) {
            return Some(reason);
        }
        let shortage = self.quotas.shortages(queue, &assignment.total).next();
        match shortage {
            Some(shortage) => Some(exceeded(&self.quotas, queue, &[shortage])),
            None => self.does_not_fit(assignment.sets_id),
        }
    }
}
