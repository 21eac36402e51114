//! A whole plan: the waiting gang's place, the room of missing members, and the spares.

use super::blocked::blockage;
use super::candidates::{CandidateScope, DonorPolicy, HeroSearch, Pass, victims_of};
use super::cuts::{Cuts, cuts_for};
use super::donors::{Donors, donors_for, donors_of_nodes};
use super::reclaim::plan_reclaims;
use super::reservation::{pods_in, sum};
use super::search::search_without_backfilled;
use super::start::{at_home_first, hero_assignments, on_busy_nodes_first, open_to_hero, pattern_of};
use super::{HeroPlan, HeroRequest, HeroVictim};
use crate::engine::Engine;
use crate::engine::placement::{PodSets, fit_bound_of};
use crate::engine::queue::FlavorAssignment;
use crate::engine::state::{
    Allocation, AllocationId, NodeId, NodePattern, PolicyHeroes, Room, Rooms, State, Transaction,
};
use crate::messages::{Reason, Why};
use crate::model::{Amount, GangId, HashSet, Name};

pub const PASSES: [Pass; 4] = [Pass::Backfilled, Pass::Chosen, Pass::WithinBudgets, Pass::Anyone];

/// A plan in the making.
pub struct Draft<'a> {
    pub request: &'a HeroRequest<'a>,
    pub pattern: NodePattern,
    /// What the heroes' pods have, and what they are given on top. The latter is set aside on the nodes meanwhile.
    pub allocated: Rooms,
    pub given: Rooms,
    pub spares: Rooms,
    pub victims: Vec<HeroVictim>,
}

fn add_to(sum: &mut Room, room: &Room) {
    sum.add_room(room, 1);
    sum.add_devices(room.devices());
}

impl Draft<'_> {
    pub fn give(&mut self, tx: &mut Transaction<'_>, rooms: Rooms) {
        tx.set_aside(&rooms, 1);
        for (node, room) in rooms {
            add_to(self.given.entry(node).or_default(), &room);
        }
    }

    pub fn member_rooms(&self) -> Rooms {
        let mut member_rooms = self.allocated.clone();
        for (&node, room) in self.given.iter() {
            add_to(member_rooms.entry(node).or_default(), room);
        }
        member_rooms
    }

    /// Names free devices for the pods that the rooms are kept for, where not any would do.
    pub fn with_devices(&self, state: &mut State, mut rooms: Rooms) -> Rooms {
        let Some(needs) = &self.pattern.rules.devices else {
            // A hero from before a restart has left only counts, so any of those cards may be the one that it needs.
            rooms.iter_mut().for_each(|(&node, room)| room.add_devices(&state.cluster.free_cards_beside(node, room)));
            return rooms;
        };
        // Nodes may reach the same devices.
        let mut tx = state.begin();
        for (&node, room) in &mut rooms {
            if !tx.cluster.are_interchangeable(node, needs) {
                let devices = tx.cluster.devices_for(node, needs, pods_in([&*room])).unwrap_or_default();
                room.add_devices(devices.iter().flat_map(|claims| claims.iter()));
                tx.set_aside_on(node, room, 1);
            }
        }
        rooms
    }

    pub fn pods(&self) -> u32 {
        pods_in(self.allocated.values().chain(self.given.values()))
    }
}

/// A plan that places the whole gang, or what is in the way. It changes nothing.
pub fn plan_for_hero(engine: &mut Engine, request: &HeroRequest<'_>, gang: GangId) -> Result<HeroPlan, Reason> {
    let mut tx = engine.state.begin_for(gang);
    let assignments = hero_assignments(&mut tx, &mut engine.pending, request, gang)?;
    if engine.pending.request_of(gang).is_some_and(|request| request.rank.elastic) {
        return Err(Why::ElasticHeroMembers.into());
    }
    let mut tx = begin_plan(&mut tx, request.name);
    let plans = assignments.iter().filter_map(|assignment| plan_assignment(&mut tx, request, assignment));
    let lost = |plan: &HeroPlan| plan.victims.iter().map(|victim| victim.lost).sum::<Amount>();
    let plan = plans.min_by_key(|plan| (!plan.victims.is_empty(), lost(plan)));
    let plan = plan.ok_or_else(|| blockage(&mut tx, request, gang, &assignments[0]))?;
    Ok(HeroPlan { gang: Some(gang), ..plan })
}

/// The plan for what has started, while no gang waits that could be placed.
pub fn plan_upkeep(engine: &mut Engine, request: &HeroRequest<'_>) -> HeroPlan {
    let Some(reservation) = engine.state.heroes.get(request.name).filter(|reservation| reservation.size > 0) else {
        return HeroPlan::default();
    };
    // A hero that was gone before this scheduler came has left only its nodes to go by.
    let pattern = reservation.pattern.clone().unwrap_or_else(NodePattern::any_node);
    let reserved = engine.state.reservations.of_policy(request.name).members.values();
    let need = sum(reserved.chain(engine.state.hero_node_use(request.name).values().map(|node_use| &node_use.staying)));
    let donors = donors_for(&mut engine.state, request, &pattern.rules, &need);
    let mut plan = {
        let mut tx = begin_plan(&mut engine.state, request.name);
        let draft = new_draft(&tx, request, pattern);
        tx.set_aside(&donors.closed, 1);
        complete_without_victims(draft, &mut tx, &donors)
    };
    if plan.victims.is_empty() && request.may_evict {
        plan.victims = plan_reclaims(&mut engine.state, &mut engine.pending, request, &donors);
    }
    plan
}

/// With the reservations open that the policy may use, and without the pods that are shutting down in time. The
/// room of a member that is to be replaced is not coming.
fn begin_plan<'a>(state: &'a mut State, policy: &Name) -> Transaction<'a> {
    state.cluster.update_index();
    let is_coming = |allocation: &AllocationId| {
        let terms = state.allocations[*allocation].gang.and_then(|gang| state.terms_of(gang));
        terms.is_none_or(|terms| terms.hero.as_ref().map_or(!terms.keeps_room, |hero| hero == policy))
    };
    let leaving: Vec<AllocationId> =
        state.leaving.iter().map(|&(_, allocation)| allocation).filter(is_coming).collect();
    let owners = open_to_hero(state, policy);
    let mut tx = state.begin();
    tx.open(&owners).remove(&leaving);
    tx
}

/// What is only held for an ordinary gang doesn't count: it may be room that another scheduler has taken since. Nor
/// does a hero's pod that is slow to leave.
fn could_keep(state: &State, heroes: &PolicyHeroes, node: NodeId, room: &Room) -> bool {
    let node_info = &state.cluster[node];
    let present = || state.allocations.on(node).filter(|other| other.removals == 0);
    let mut free = node_info.free.clone();
    // Until they are released, the claims of pods that went unseen look like anybody's. So only pods count.
    if heroes.has_unseen_losses {
        free = node_info.allocatable.iter().collect();
        free.add_room(&node_info.reserved, -1);
        present().for_each(|other| free.add(&other.load.request, -1));
    }
    let gives_way = |other: &&Allocation| match state.hero_of(other.gang) {
        Some(_) => !other.is_staying(),
        None => other.pod.is_none(),
    };
    for other in present().filter(gives_way) {
        free.add(&other.load.request, 1);
    }
    free.covers(room) && node_info.node.as_ref().is_some_and(|node| node.is_in_service())
}

fn new_draft<'a>(state: &State, request: &'a HeroRequest<'a>, pattern: NodePattern) -> Draft<'a> {
    let allocated = state.hero_node_use(request.name).into_iter().map(|(node, node_use)| (node, node_use.staying));
    let allocated = allocated.filter(|(_, room)| !room.is_empty()).collect();
    let (given, spares, victims) = Default::default();
    Draft { request, pattern, allocated, given, spares, victims }
}

fn plan_assignment(state: &mut State, request: &HeroRequest<'_>, assignment: &FlavorAssignment) -> Option<HeroPlan> {
    let pod_sets = &assignment.pod_sets;
    let group = state.heroes.get(request.name).filter(|group| 2 * pod_sets.pods() <= group.size);
    let known = group.and_then(|group| group.pattern.clone());
    let pattern = known.unwrap_or_else(|| pattern_of(state, pod_sets));
    let mut draft = new_draft(state, request, pattern);
    let need = sum(draft.allocated.values().chain([&pod_sets.total()]));
    let donors = donors_for(state, request, &draft.pattern.rules, &need);
    let fit_bound = fit_bound_of(state, pod_sets);
    let is_early = request.at > state.now + request.policy.notice && draft.allocated.is_empty();
    let ends_in_time = |allocation: &&Allocation| state.declared_end(allocation).is_some_and(|end| end <= request.at);
    let allocations = state.allocations.iter().take_while(|_| is_early).map(|(_, allocation)| allocation);
    let busy: HashSet<NodeId> = allocations.filter(ends_in_time).map(|allocation| allocation.node).collect();
    let place = |state: &mut State| match busy.is_empty() {
        true => at_home_first(state, request.name, pod_sets),
        false => on_busy_nodes_first(state, request.name, pod_sets, &busy),
    };
    let mut tx = state.begin();
    tx.set_aside(&donors.closed, 1);
    // Only a later start can count on gangs that end in time, which takes a search to know.
    let is_later = request.at > tx.now;
    if !is_later && let Some(rooms) = in_kept_room(&mut tx, &draft, pod_sets).or_else(|| place(&mut tx)) {
        draft.give(&mut tx, rooms);
        return Some(complete_without_victims(draft, &mut tx, &donors));
    }
    let scope = if draft.allocated.is_empty() {
        CandidateScope::for_places(&tx, &donors, &fit_bound)
    } else {
        CandidateScope::All
    };
    let mut search = DonorPolicy::search(&mut tx, &donors, request, &scope);
    let unopposed = is_later.then(|| place(&mut search.tx)).flatten();
    let (units, rooms) = unopposed.map(|rooms| (Vec::new(), rooms)).or_else(|| {
        in_passes(&mut search, request, |search| search_without_backfilled(search, pod_sets, &fit_bound, &place))
    })?;
    draft.victims = victims_of(&search, &units);
    draft.give(&mut search.tx, rooms);
    Some(complete(draft, &mut search, &donors))
}

/// Pods that come back don't trade the room that was kept for them for room that others have yet to leave.
fn in_kept_room(state: &mut State, draft: &Draft<'_>, pod_sets: &PodSets) -> Option<Rooms> {
    let policy = draft.request.name;
    state.heroes.get(policy).filter(|reservation| reservation.size > draft.pods())?;
    let surplus = |(&node, kept): (&NodeId, &Room)| {
        let idle = draft.allocated.get(&node).map_or(kept.clone(), |used| kept.beyond(used));
        (node, state.cluster[node].free.beyond(&idle).positive().collect())
    };
    let surplus: Rooms = state.reservations.of_policy(policy).members.iter().map(surplus).collect();
    let rooms = at_home_first(state.begin().set_aside(&surplus, 1), policy, pod_sets)?;
    rooms.keys().all(|node| surplus.contains_key(node)).then_some(rooms)
}

/// Leaves out the passes that add nobody.
pub fn in_passes<T>(
    search: &mut HeroSearch<'_>,
    request: &HeroRequest<'_>,
    mut find: impl FnMut(&mut HeroSearch<'_>) -> Option<T>,
) -> Option<T> {
    PASSES.into_iter().filter(|_| request.may_evict).find_map(|pass| {
        search.policy.pass = pass;
        let adds_some = search.policy.candidates.iter().any(|candidate| candidate.pass == pass)
            || pass == Pass::Anyone && !search.budgets.is_empty();
        adds_some.then(|| find(search))?
    })
}

/// For a draft whose members have their room. Spares and vacancies may still need victims.
fn complete_without_victims(draft: Draft<'_>, state: &mut State, donors: &Donors) -> HeroPlan {
    let request = draft.request;
    let has_vacancy = state.heroes.get(request.name).is_some_and(|group| group.size > draft.pods());
    let is_done = !has_vacancy && request.policy.spares == 0 && request.at <= state.now;
    let scope = if is_done { CandidateScope::Nobody } else { CandidateScope::All };
    complete(draft, &mut DonorPolicy::search(state, donors, request, &scope), donors)
}

fn complete(mut draft: Draft<'_>, search: &mut HeroSearch<'_>, donors: &Donors) -> HeroPlan {
    draft.keep_for_missing(search);
    draft.fill_vacancies(search);
    draft.find_spares(search, donors);
    // What the donors keep is worked out from the room that is free without the plan.
    let state = search.tx.set_aside(&draft.given, -1).set_aside(&draft.spares, -1);
    let request = draft.request;

    let member_rooms = draft.member_rooms();
    let take = draft.with_vacancies(sum(member_rooms.values()), state);
    let is_alone = state.heroes.iter().all(|(name, reservation)| name <= request.name || reservation.taken.is_empty());
    let for_cuts = (!is_alone).then(|| {
        let usable = state.empty.filter(&draft.pattern.rules).nodes().collect();
        donors_of_nodes(state, request, usable, &take, Some(&Cuts::default()))
    });
    let (cuts, mut shares) =
        cuts_for(state, request, for_cuts.as_ref().unwrap_or(donors), &member_rooms, &draft.spares, &take).into_parts();
    let with_victims: HashSet<_> = draft.victims.iter().map(|victim| &victim.queue).collect();
    shares.retain(|share| share.before > 0 || share.floor > 0 || with_victims.contains(&share.queue));
    HeroPlan { gang: None, victims: draft.victims, donors: shares, cuts, member_rooms, spares: draft.spares, take }
}

impl Draft<'_> {
    /// The room of pods that are gone stays the policy's, up to its size.
    fn keep_for_missing(&mut self, search: &mut HeroSearch<'_>) {
        let Some(reservation) = search.tx.heroes.get(self.request.name) else { return };
        let member_rooms = self.member_rooms();
        let mut missing = reservation.size.saturating_sub(self.pods());
        if missing > 0 && reservation.has_unseen_losses {
            missing = u32::MAX;
        }
        let part = |idle: &Room, count: u32| -> Room {
            let share = |amount: i128| amount * i128::from(count) / i128::from(pods_in([idle]));
            idle.positive().map(|(resource, amount)| (resource, share(amount))).collect()
        };
        // First what it has had on each node, then the rest on those, and then on others.
        let mut kept = Rooms::new();
        for round in 0..if missing > 0 { 3 } else { 0 } {
            for (&node, old) in search.tx.reservations.of_policy(self.request.name).members {
                let home = reservation.homes.get(&node).filter(|_| !reservation.has_unseen_losses);
                let wanted = match (round, home) {
                    (0, Some(had)) => old.beyond(&old.beyond(had).positive().collect()),
                    (1, Some(_)) | (2, None) => old.clone(),
                    _ => continue,
                };
                let idle = wanted.beyond(&sum(member_rooms.get(&node).into_iter().chain(kept.get(&node))));
                let with = |count| (count, sum([&part(&idle, count)].into_iter().chain(kept.get(&node))));
                let mut choices = (1..=pods_in([&idle]).min(missing)).rev().map(with);
                if let Some((count, room)) = choices.find(|(_, room)| could_keep(&search.tx, reservation, node, room)) {
                    missing -= count;
                    kept.insert(node, room);
                }
            }
        }
        let kept = self.with_devices(&mut search.tx, kept);
        self.give(&mut search.tx, kept);
    }

    /// Quota doesn't go back to the donors for the moment in which a member has no node.
    fn with_vacancies(&self, take: Room, state: &State) -> Room {
        let group =
            state.heroes.get(self.request.name).filter(|group| group.size > self.pods() && group.taken.covers(&take));
        group.filter(|group| pods_in([&group.taken]) <= group.size).map_or(take, |group| group.taken.clone())
    }
}
