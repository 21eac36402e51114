//! Whether a hero may start, and starting it where there is room now.

use std::sync::Arc;

use super::HeroRequest;
use super::reservation::{NodePattern, pods_in, sum};
use crate::engine::placement::Solver;
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::amounts::{PODS, Room};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::reservations::ReservationOwner;
use crate::engine::{Decision, Effort, Engine, Placement};
use crate::model::{Code, GangId, IndexSet, Name, NodeRules, Reason, Urgency};

/// It outweighs all of a pod's own preferences.
const OWN_NODE: i32 = 100 * NodeRules::FULL_SCORE as i32;
const OBJECTIONS_GIVEN: usize = 3;

/// What all its members ask for.
pub fn need_of(pod_sets: &PodSets) -> Room {
    let mut need = Room::default();
    for batch in pod_sets.batches.iter() {
        need.add(&pod_sets.sets[batch.pod_set].load.request, batch.count.into());
    }
    need
}

/// Each flavor has an objection of its own. Those that are nearest to being overcome are all given.
fn join(objections: Vec<Reason>) -> Option<Reason> {
    let last = objections.iter().max_by_key(|objection| objection.code)?.clone();
    let details: IndexSet<&str> =
        objections.iter().filter(|objection| objection.code == last.code).map(|objection| &*objection.detail).collect();
    let detail = details.into_iter().take(OBJECTIONS_GIVEN).collect::<Vec<_>>().join(" Otherwise, ");
    Some(Reason { detail, ..last })
}

impl Engine {
    /// The ways to admit the gang that its policy allows, or why there is none.
    pub(super) fn hero_assignments(
        &mut self,
        request: &HeroRequest<'_>,
        gang: GangId,
    ) -> Result<Vec<FlavorAssignment>, Reason> {
        let assignments =
            self.scheduling_queue.class_of(gang).map(|class| class.assignments.clone()).unwrap_or_default();
        let mut options = Vec::new();
        let mut objections = Vec::new();
        for assignment in assignments.full.iter().filter(|assignment| !assignment.includes_elastic) {
            match self.never_fits(assignment.sets_id).or_else(|| self.objection(request, gang, assignment)) {
                Some(objection) => objections.push(objection),
                None => options.push(assignment.clone()),
            }
        }
        let objection = join(objections).or_else(|| assignments.obstacle.clone());
        let unknown =
            || Reason::new(Code::SearchLimit, "there are too many ways to choose its members. Make them more alike.");
        if options.is_empty() { Err(objection.unwrap_or_else(unknown)) } else { Ok(options) }
    }

    /// Members that take the room of missing ones are no admission.
    fn objection(&mut self, request: &HeroRequest<'_>, gang: GangId, assignment: &FlavorAssignment) -> Option<Reason> {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let urgency = self.scheduling_queue.get(gang)?.request.rank.urgency;
        let node_use = self.hero_node_use(request.name);
        let reservation = self.hero_reservations.get(request.name)?;
        let need = need_of(&pod_sets);
        let present = sum(node_use.values().map(|node_use| &node_use.staying));
        let missing = reservation.size.saturating_sub(pods_in([&present])).max(self.holds(gang) as u32);
        if urgency == Urgency::Repair && need.get(PODS) <= missing.into() {
            return None;
        }
        let take = sum([&need, &present]);
        let taken = reservation.taken.clone();
        self.unknown_name(request).or_else(|| self.above_ceiling(request, &need, &present)).or_else(|| {
            let donors = self.donors(request, &pod_sets.sets[0].shape.rules, &need);
            self.beyond_donors(request, &donors, &take).filter(|_| !taken.covers(&take))
        })
    }

    /// The policy's own reservations, and those of starving gangs, which give way to it.
    pub(super) fn open_to_hero(&self, policy: &Name) -> Vec<ReservationOwner> {
        self.reservations
            .starving()
            .cloned()
            .chain([ReservationOwner::Hero(policy.clone()), ReservationOwner::Spares(policy.clone())])
            .collect()
    }

    /// Runs `solve` on the policy's own nodes, and then on all, with its own preferred and its spares next. Best of
    /// all are those `held` for the gang, since the policy may be clearing others for its next hero.
    pub(super) fn at_home_first<T>(
        &mut self,
        policy: &Name,
        held: &[NodeId],
        mut solve: impl FnMut(&mut Self, &dyn Fn(&mut Solver<'_>)) -> Option<T>,
    ) -> Option<T> {
        let mut bonuses = vec![0; self.cluster.slots()];
        let reservation = self.hero_reservations.get(policy)?;
        for node in reservation.spares.keys() {
            bonuses[node.slot()] = OWN_NODE;
        }
        for node in reservation.member_rooms.keys() {
            bonuses[node.slot()] = 2 * OWN_NODE;
        }
        for node in held.iter() {
            bonuses[node.slot()] = 3 * OWN_NODE;
        }
        if reservation.member_rooms.is_empty() && reservation.spares.is_empty() {
            return solve(self, &|_| ());
        }
        let bonus = |node: NodeId| bonuses.get(node.slot()).copied();
        solve(self, &|solver| solver.bias(|node| bonus(node).filter(|score| *score > 0)))
            .or_else(|| solve(self, &|solver| solver.bias(bonus)))
    }

    /// Places the gang if it is allowed, and needs nobody to leave.
    pub fn start_hero(&mut self, request: &HeroRequest<'_>, gang: GangId) -> Option<Placement> {
        if self.are_pod_sets_outdated(gang) {
            self.requeue(gang);
        }
        let mut owners = self.open_to_hero(request.name);
        // Members above the minimum would use up the spares, and others would be evicted to refill them.
        let is_elastic = self.scheduling_queue.get(gang)?.request.rank.elastic;
        owners.retain(|owner| !is_elastic || !matches!(owner, ReservationOwner::Spares(_)));
        let held: Vec<NodeId> =
            self.admitted_gangs.holds(gang).iter().map(|&allocation| self.allocations[allocation].node).collect();
        let proposal = {
            let mut tx = self.begin_for(gang);
            let assignments = tx.hero_assignments(request, gang).ok()?;
            let mut closed = Vec::new();
            for assignment in &assignments {
                let pod_sets = tx.pod_sets_table.pod_sets(assignment.sets_id).clone();
                closed.push(tx.donors(request, &pod_sets.sets[0].shape.rules, &need_of(&pod_sets)).closed);
            }
            tx.open(&owners);
            tx.at_home_first(request.name, &held, |engine, prepare| {
                assignments.iter().zip(&closed).find_map(|(assignment, closed)| {
                    engine.begin().set_aside(closed, 1).solve_with(assignment, &mut Effort::default(), prepare).ok()
                })
            })
        }?;
        let pod_sets = self.pod_sets_table.pod_sets(proposal.assignment.sets_id).clone();
        let nodes = proposal.node_assignments.iter().map(|node_assignment| node_assignment.node);
        let nodes: crate::model::HashSet<NodeId> = nodes.collect();
        self.invalidate_reservations_on(|node| nodes.contains(&node));
        self.note_pattern(request.name, &pod_sets);
        match self.commit_proposal(gang, proposal, false)? {
            Decision::Place(placement) => Some(placement),
            Decision::Preempt(_) | Decision::Confirm(..) => None,
        }
    }

    pub(super) fn pattern_of(&mut self, pod_sets: &Arc<PodSets>) -> NodePattern {
        NodePattern {
            rules: pod_sets.sets[0].shape.rules.clone(),
            topology_request: self.fit_bound(pod_sets).bound.map(|(rule, _)| rule),
        }
    }

    /// The largest gang says what a spare must be like.
    fn note_pattern(&mut self, policy: &Name, pod_sets: &Arc<PodSets>) {
        if self
            .hero_reservations
            .get(policy)
            .is_some_and(|reservation| reservation.pattern.is_none() || 2 * pod_sets.pods() > reservation.size)
        {
            let pattern = self.pattern_of(pod_sets);
            if let Some(reservation) = self.hero_reservations.get_mut(policy) {
                reservation.pattern = Some(pattern.clone());
            }
        }
    }
}
