//! What is in a hero's way, and what would remove it.

use super::HeroRequest;
use super::candidates::{CandidateScope, DonorPolicy, Pass};
use super::donors::{Donors, donors_for, queues_named};
use super::floors::flavors_below;
use super::nominal::{Entitlement, entitlements_of};
use super::search::find_hero_victims;
use crate::engine::placement::{Refusal, fit_bound_of, solver_for};
use crate::engine::queue::{FlavorAssignment, has_place};
use crate::engine::state::{AllocationId, Owner, QueueId, ResourceId, Room, State};
use crate::messages::{DonorLimit, DonorRemedy, InFlavors, Note, Quantity, QueueFloor, Reason, Why};
use crate::model::{Amount, Floor, GangId, HeroPolicy, IndexSet};

/// A floor of a misspelt resource or flavor would protect nobody.
pub fn unknown_name(state: &State, request: &HeroRequest<'_>) -> Option<Why> {
    let (policy, HeroPolicy { ceiling, floors, .. }) = (request.name.clone(), request.policy);
    let quotas = state.quotas.ids().flat_map(|queue| entitlements_of(state, queue, |_| false));
    let covered: IndexSet<ResourceId> = quotas.map(|quota| quota.resource).collect();
    let is_known = |resource| state.cluster.capacity.get(resource) > 0 || covered.contains(&resource);
    let mut named =
        ceiling.keys().map(|name| ("ceiling", name)).chain(floors.iter().map(|floor| ("floors", &floor.resource)));
    if let Some((field, name)) = named.find(|(_, name)| !state.catalog.find(name).is_some_and(is_known)) {
        return Some(Why::UnknownPolicyResource { policy, field, resource: name.clone() });
    }
    floors.iter().cloned().find_map(|Floor { queue, flavor, resource, .. }| {
        let (flavor, id) = (flavor?, state.catalog.find(&resource)?);
        let is_listed = queues_named(state, &queue).any(|queue| flavors_below(state, queue, id).contains(&flavor));
        (!is_listed).then(|| Why::UnknownFloorFlavor { policy: policy.clone(), flavor, queue, resource })
    })
}

pub fn above_ceiling(state: &State, request: &HeroRequest<'_>, need: &Room, present: &Room) -> Option<Why> {
    let queue = state.quotas.find(&request.policy.queue)?;
    request.policy.ceiling.iter().find_map(|(name, ceiling)| {
        let resource = state.catalog.find(name)?;
        let asked = Quantity::of(need.get(resource), name);
        let most = ceiling.of(state.cluster.capacity.get(resource));
        let used = present.get(resource) + state.quotas.used_of(queue, name);
        let is_above = asked.amount > 0 && asked.amount + used > most;
        is_above.then(|| Why::AboveCeiling { policy: request.name.clone(), asked, most, used })
    })
}

/// The flavors go without saying if there is only one.
fn floors_in(state: &State, donors: &Donors, resource: ResourceId) -> Vec<QueueFloor> {
    let has_several = donors.flavors_with(resource).len() > 1;
    let floors = donors.list.iter().flat_map(|donor| donor.floors.iter().map(|floor| (donor.queue, floor)));
    let near = floors.filter(|(_, floor)| floor.resource == resource && donors.is_near(floor));
    near.map(|(queue, floor)| queue_floor(state, queue, floor, floor.amount, has_several)).collect()
}

fn queue_floor(state: &State, queue: QueueId, floor: &Entitlement, amount: Amount, names_flavor: bool) -> QueueFloor {
    let (queue, resource) = (state.quotas[queue].key.clone(), state.catalog.name(floor.resource).clone());
    QueueFloor { queue, resource, amount, flavor: InFlavors::of(names_flavor.then_some(&floor.flavor)) }
}

/// Why the donors' quota doesn't stretch to what the heroes would have in all.
pub fn beyond_donors(state: &State, request: &HeroRequest<'_>, donors: &Donors, take: &Room) -> Option<Why> {
    let mut resources = [donors.main].into_iter().chain(take.positive().map(|(resource, _)| resource));
    let resource = resources.find(|&resource| take.get(resource) > donors.reach(resource).0)?;
    let (most, is_of_nodes) = donors.reach(resource);
    let asked = Quantity::of(take.get(resource), state.catalog.name(resource));
    let missing = Quantity { amount: asked.amount - most, ..asked.clone() };
    let (mut limits, mut remedies) = (Vec::new(), Vec::new());
    let floors = floors_in(state, donors, resource);
    if !floors.is_empty() || is_of_nodes {
        limits.push(if floors.is_empty() { DonorLimit::Guarantees } else { DonorLimit::Floors { floors } });
        let kept = donors.list.iter().map(|donor| donor.nominal.get(resource) - donor.span(resource)).sum();
        let would_do = if is_of_nodes { donors.promised.get(resource) } else { kept } >= missing.amount;
        remedies.extend(would_do.then(|| DonorRemedy::LowerFloors { by: missing.clone() }));
    }
    if !donors.bystanders.is_empty() && !is_of_nodes {
        let queues = donors.bystanders.iter().map(|&queue| state.quotas[queue].key.clone()).collect();
        limits.push(DonorLimit::Bystanders { queues });
        remedies.push(DonorRemedy::NameDonors);
    }
    let takers = state.heroes.iter().filter(|(_, group)| group.taken.get(resource) > 0).map(|(name, _)| name);
    let takers: Vec<_> = takers.filter(|&name| name != request.name || state.heroes_of(name).count() > 1).collect();
    if !takers.is_empty() {
        limits.push(DonorLimit::Taken { heroes: state.hero_names(takers) });
        remedies.push(DonorRemedy::Wait);
    }
    if most > 0 || remedies.is_empty() {
        remedies.push(DonorRemedy::AskForLess { by: missing });
    }
    Some(Why::BeyondDonors { asked, flavors: InFlavors::of(donors.flavors_with(resource)), most, limits, remedies })
}

/// Why no plan was found. It takes away one kind of obstacle after another until the gang fits.
pub fn blockage(state: &mut State, request: &HeroRequest<'_>, gang: GangId, assignment: &FlavorAssignment) -> Reason {
    let pod_sets = &assignment.pod_sets;
    let donors = donors_for(state, request, &pod_sets.sets[0].shape.rules, &pod_sets.total());
    let mut search = DonorPolicy::search(state, &donors, request, &CandidateScope::All);
    search.policy.pass = Pass::Anyone;
    search.policy.heeds_floors = false;
    let wholes = if request.may_evict { search.wholes() } else { Vec::new() };
    search.take_all(&wholes, true);
    if !request.may_evict || !has_place(&mut search.tx, assignment) {
        return beyond_victims(&mut search.tx, request, gang, assignment, &donors);
    }
    let promised: IndexSet<ResourceId> = donors.promised.positive().map(|(resource, _)| resource).collect();
    let Some(&resource) = promised.get(&donors.main).or(promised.first()) else {
        return Why::HeroSearchStopped.into();
    };
    search.take_all(&wholes, false);
    let fit_bound = fit_bound_of(&mut search.tx, pod_sets);
    find_hero_victims(&mut search, pod_sets, &fit_bound, &|state| solver_for(state, pod_sets).rooms());
    let mut lowered = Vec::new();
    for (index, donor) in donors.list.iter().enumerate() {
        for (floor, left) in search.policy.floors_of(index) {
            if floor.resource == resource && donors.is_near(floor) && left < floor.amount {
                lowered.push(queue_floor(&search.tx, donor.queue, floor, left, true));
            }
        }
    }
    let (floors, flavors) = (floors_in(&search.tx, &donors, resource), InFlavors::of(donors.flavors_with(resource)));
    Why::VictimsAtFloor { resource: search.tx.catalog.name(resource).clone(), flavors, floors, lowered }.into()
}

/// All that the policy may evict is removed.
fn beyond_victims(
    state: &mut State,
    request: &HeroRequest<'_>,
    gang: GangId,
    assignment: &FlavorAssignment,
    donors: &Donors,
) -> Reason {
    let mut queues = IndexSet::default();
    let (mut of_others, mut of_heroes) = (Vec::<AllocationId>::new(), Vec::new());
    for (other, admitted) in state.admitted.all.iter().filter(|(other, _)| request.may_evict && *other != gang) {
        let Some((queue, terms)) = admitted.queue.zip(admitted.terms.as_ref()).filter(|_| admitted.staying > 0) else {
            continue;
        };
        let is_untouched = || state.allocations_of(other).all(|allocation| allocation.removals == 0);
        if terms.hero.is_some() {
            of_heroes.extend(&admitted.allocations);
        } else if !terms.immune && state.quotas[queue].key != request.policy.queue && is_untouched() {
            queues.insert(queue);
            of_others.extend(&admitted.allocations);
        }
    }
    queues.retain(|queue| donors.list.iter().all(|donor| donor.queue != *queue));
    if !queues.is_empty() && has_place(state.begin().remove(&of_others), assignment) {
        return Why::BystandersInTheWay { queues: queues.iter().map(|&id| state.quotas[id].key.clone()).collect() }
            .into();
    }
    let rivals = state.heroes.keys().filter(|policy| *policy != request.name);
    let owners: Vec<_> =
        rivals.flat_map(|policy| [Owner::Hero(policy.clone()), Owner::Spares(policy.clone())]).collect();
    if request.may_evict && has_place(state.begin().open(&owners).remove(&of_heroes), assignment) {
        return Why::HeroInTheWay { heroes: state.hero_names(state.heroes.keys()) }.into();
    }
    let mut solver = solver_for(state, &assignment.pod_sets);
    let reason = solver.solve().err().unwrap_or(Refusal::SearchLimit).reason(&mut solver);
    if request.may_evict { reason.with(Note::DonorsEvicted) } else { reason }
}
