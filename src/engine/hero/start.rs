//! Whether a hero may start, and starting it where there is room now.

use super::HeroRequest;
use super::blocked::{above_ceiling, beyond_donors, unknown_name};
use super::donors::donors_for;
use super::reservation::{pods_in, sum};
use crate::engine::cycle::run_solver;
use crate::engine::placement::{PodSets, Solver, fit_bound_of, solver_for};
use crate::engine::queue::{FlavorAssignment, SchedulingQueue, never_fits};
use crate::engine::state::{NodeId, NodePattern, Owner, PODS, PolicyRoom, Rooms, State};
use crate::engine::{Decision, Effort, Engine, Placement};
use crate::messages::{Note, Reason, Why};
use crate::model::{GangId, HashSet, IndexSet, Name, NodeRules, Urgency};

/// It outweighs all of a pod's own preferences.
const OWN_NODE: i32 = 100 * NodeRules::FULL_SCORE as i32;
const OBJECTIONS_GIVEN: usize = 3;

/// Each flavor has an objection of its own. Those that are nearest to being overcome are all given.
fn join(objections: Vec<Reason>) -> Option<Reason> {
    let code = objections.iter().map(|objection| objection.code).max()?;
    let nearest: IndexSet<Reason> = objections.into_iter().filter(|objection| objection.code == code).collect();
    nearest.into_iter().take(OBJECTIONS_GIVEN).reduce(|first, reason| first.with(Note::Otherwise { reason }))
}

/// By node, what is added to its score. One without an entry is closed.
struct NodeScores(Option<Vec<Option<i32>>>);

impl NodeScores {
    fn apply<'a>(&self, mut solver: Solver<'a>) -> Solver<'a> {
        if let Some(bonuses) = &self.0 {
            solver.bias(|node| *bonuses.get(node.slot())?);
        }
        solver
    }
}

/// The ways to admit the gang that its policy allows, or why there is none.
pub fn hero_assignments(
    state: &mut State,
    pending: &mut SchedulingQueue,
    request: &HeroRequest<'_>,
    gang: GangId,
) -> Result<Vec<FlavorAssignment>, Reason> {
    let assignments = pending.class_of(gang).map(|class| class.assignments.clone()).unwrap_or_default();
    let mut options = Vec::new();
    let mut objections = Vec::new();
    for assignment in assignments.whole() {
        match never_fits(state, pending, assignment).or_else(|| objection_to(state, pending, request, gang, assignment))
        {
            Some(objection) => objections.push(objection),
            None => options.push(assignment.clone()),
        }
    }
    let objection = join(objections).or_else(|| assignments.obstacle.clone());
    let unknown = || Why::TooManyHeroAssignments.into();
    if options.is_empty() { Err(objection.unwrap_or_else(unknown)) } else { Ok(options) }
}

/// Members that take the room of missing ones are no admission.
fn objection_to(
    state: &mut State,
    pending: &SchedulingQueue,
    request: &HeroRequest<'_>,
    gang: GangId,
    assignment: &FlavorAssignment,
) -> Option<Reason> {
    let pod_sets = &assignment.pod_sets;
    let urgency = pending.get(gang)?.request.rank.urgency;
    let node_use = state.hero_node_use(request.name);
    let reservation = state.heroes.get(request.name)?;
    let need = pod_sets.total();
    let present = sum(node_use.values().map(|node_use| &node_use.staying));
    let missing = reservation.size.saturating_sub(pods_in([&present])).max(state.holds(gang) as u32);
    if urgency == Urgency::Repair && need.get(PODS) <= missing.into() {
        return None;
    }
    let take = sum([&need, &present]);
    let taken = reservation.taken.clone();
    let why = unknown_name(state, request).or_else(|| above_ceiling(state, request, &need, &present)).or_else(|| {
        let donors = donors_for(state, request, &pod_sets.sets[0].shape.rules, &need);
        beyond_donors(state, request, &donors, &take).filter(|_| !taken.covers(&take))
    });
    why.map(Reason::from)
}

/// The policy's own reservations, and those of starving gangs and preemptors, which give way to it.
pub fn open_to_hero(state: &State, policy: &Name) -> Vec<Owner> {
    let owners = [Owner::Hero(policy.clone()), Owner::Spares(policy.clone())];
    state.reservations.of_waiting_gangs().cloned().chain(owners).collect()
}

/// Solves on the policy's own nodes, and then on all, with its own preferred and its spares next.
pub fn at_home_first(state: &mut State, policy: &Name, pod_sets: &PodSets) -> Option<Rooms> {
    biases_for(state, policy, &[]).iter().find_map(|bias| bias.apply(solver_for(state, pod_sets)).rooms())
}

/// Ahead of its time, a hero takes the nodes whose work is declared to end by then before those that are idle. That
/// leaves the idle ones to work that will still be running.
pub fn on_busy_nodes_first(
    state: &mut State,
    policy: &Name,
    pod_sets: &PodSets,
    busy: &HashSet<NodeId>,
) -> Option<Rooms> {
    let mut bonuses = vec![Some(0); state.cluster.slots()];
    let home = state.reservations.of_policy(policy).members.keys().map(|node| (node, 1));
    for (node, score) in home.chain(busy.iter().map(|node| (node, 2))) {
        bonuses[node.slot()] = Some(score * OWN_NODE);
    }
    NodeScores(Some(bonuses)).apply(solver_for(state, pod_sets)).rooms()
}

/// Best of all are the nodes `held` for the gang, since the policy may be clearing others for its next hero.
fn biases_for(state: &State, policy: &Name, held: &[NodeId]) -> Vec<NodeScores> {
    let PolicyRoom { members, spares } = state.reservations.of_policy(policy);
    if members.is_empty() && spares.is_empty() {
        return vec![NodeScores(None)];
    }
    let mut bonuses = vec![None; state.cluster.slots()];
    let scored = spares
        .keys()
        .zip(std::iter::repeat(1))
        .chain(members.keys().zip(std::iter::repeat(2)))
        .chain(held.iter().zip(std::iter::repeat(3)));
    for (node, score) in scored {
        bonuses[node.slot()] = Some(score * OWN_NODE);
    }
    let anywhere = bonuses.iter().map(|bonus| bonus.or(Some(0))).collect();
    vec![NodeScores(Some(bonuses)), NodeScores(Some(anywhere))]
}

/// Places the gang if it is allowed, and needs nobody to leave.
pub fn start_hero(engine: &mut Engine, request: &HeroRequest<'_>, gang: GangId) -> Option<Placement> {
    engine.pending.refresh_pod_sets(&mut engine.state, gang);
    let mut owners = open_to_hero(&engine.state, request.name);
    // Members above the minimum would use up the spares, and others would be evicted to refill them.
    let is_elastic = engine.pending.request_of(gang)?.rank.elastic;
    owners.retain(|owner| !is_elastic || !matches!(owner, Owner::Spares(_)));
    let held: Vec<NodeId> =
        engine.state.allocations.each(engine.state.reservations.slots(gang)).map(|slot| slot.node).collect();
    let mut tx = engine.state.begin_for(gang);
    let mut ways = Vec::new();
    for assignment in hero_assignments(&mut tx, &mut engine.pending, request, gang).ok()? {
        let pod_sets = &assignment.pod_sets;
        ways.push((donors_for(&mut tx, request, &pod_sets.sets[0].shape.rules, &pod_sets.total()).closed, assignment));
    }
    let proposal = biases_for(tx.open(&owners), request.name, &held).iter().find_map(|bias| {
        ways.iter().find_map(|(closed, assignment)| {
            let mut tx = tx.begin();
            let solver = bias.apply(solver_for(tx.set_aside(closed, 1), &assignment.pod_sets));
            run_solver(solver, assignment, &mut Effort::default()).ok()
        })
    })?;
    drop(tx);
    let nodes = proposal.nodes();
    engine.state.reservations.invalidate_on(|node| nodes.contains(&node));
    // The largest gang says what a spare must be like.
    let (group, pod_sets) = (engine.state.heroes.get(request.name)?, &proposal.assignment.pod_sets);
    if group.pattern.is_none() || 2 * pod_sets.pods() > group.size {
        engine.state.heroes.get_mut(request.name)?.pattern = Some(pattern_of(&mut engine.state, pod_sets));
    }
    match engine.commit_proposal(gang, proposal, false)? {
        Decision::Place(placement) => Some(placement),
        Decision::Preempt(_) | Decision::Confirm(..) => None,
    }
}

pub fn pattern_of(state: &mut State, pod_sets: &PodSets) -> NodePattern {
    let topology_request = fit_bound_of(state, pod_sets).bound.map(|(rule, _)| rule);
    NodePattern { rules: pod_sets.sets[0].shape.rules.clone(), topology_request }
}
