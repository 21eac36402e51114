//! A whole plan: the waiting gang's place, the room of missing members, and the spares.

use super::candidates::{HeroVictimSearch, Pass};
use super::cuts::Cuts;
use super::donors::Donors;
use super::reservation::{NodePattern, pods_in, sum};
use super::start::need_of;
use super::{HeroPlan, HeroRequest, HeroVictim};
use crate::engine::Engine;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::amounts::Room;
use crate::engine::state::cluster::NodeId;
use crate::engine::state::reservations::Rooms;
use crate::engine::state::transaction::Transaction;
use crate::model::{Code, GangId, Name, Reason};

pub const PASSES: [Pass; 4] = [Pass::Backfilled, Pass::Chosen, Pass::Polite, Pass::Anyone];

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

impl Draft<'_> {
    pub fn give(&mut self, tx: &mut Transaction<'_>, rooms: Rooms) {
        tx.set_aside(&rooms, 1);
        for (node, room) in rooms {
            self.given.entry(node).or_default().add_room(&room, 1);
        }
    }

    pub fn member_rooms(&self) -> Rooms {
        let mut member_rooms = self.allocated.clone();
        for (&node, room) in self.given.iter() {
            member_rooms.entry(node).or_default().add_room(room, 1);
        }
        member_rooms
    }

    pub fn pods(&self) -> u32 {
        pods_in(self.allocated.values().chain(self.given.values()))
    }
}

impl Engine {
    /// A plan that places the whole gang, or what is in the way. It changes nothing.
    pub fn plan_for_hero(&mut self, request: &HeroRequest<'_>, gang: GangId) -> Result<HeroPlan, Reason> {
        let mut tx = self.begin_for(gang);
        let assignments = tx.hero_assignments(request, gang)?;
        if tx.scheduling_queue.get(gang).is_some_and(|waiting| waiting.request.rank.elastic) {
            let detail = "a hero's members above its minimum get only idle room. Raise the minimum to evict for them.";
            return Err(Reason::new(Code::NoFit, detail));
        }
        let mut tx = tx.begin_plan(request.name);
        let plans = assignments.iter().filter_map(|assignment| tx.plan_assignment(request, assignment));
        let plan = plans
            .min_by_key(|plan| (!plan.victims.is_empty(), plan.victims.iter().map(|victim| victim.lost).sum::<i128>()));
        plan.map(|plan| HeroPlan { gang: Some(gang), ..plan })
            .ok_or_else(|| tx.blockage(request, gang, &assignments[0]))
    }

    /// The plan for what has started, while no gang waits that could be placed.
    pub fn plan_upkeep(&mut self, request: &HeroRequest<'_>) -> HeroPlan {
        let Some(reservation) = self.hero_reservations.get(request.name).filter(|reservation| reservation.size > 0)
        else {
            return HeroPlan::default();
        };
        // A hero that was gone before this scheduler came has left only its nodes to go by.
        let pattern = reservation.pattern.clone().unwrap_or_else(NodePattern::any_node);
        let need = sum(reservation
            .member_rooms
            .values()
            .chain(self.hero_node_use(request.name).values().map(|node_use| &node_use.staying)));
        let donors = self.donors(request, &pattern.rules, &need);
        let mut plan = {
            let mut tx = self.begin_plan(request.name);
            let draft = tx.draft(request, pattern);
            tx.set_aside(&donors.closed, 1);
            complete(draft, &mut HeroVictimSearch::new(&mut tx, &donors, request), &donors)
        };
        if plan.victims.is_empty() && request.may_evict {
            plan.victims = self.plan_reclaims(request, &donors);
        }
        plan
    }

    /// With the reservations open that the policy may use, and without the pods that are shutting down in time. The
    /// room of a member that is to be replaced is not coming.
    fn begin_plan(&mut self, policy: &Name) -> Transaction<'_> {
        self.cluster.update_index();
        let is_coming = |allocation: &AllocationId| {
            let terms =
                self.allocations[*allocation].gang.and_then(|gang| self.admitted_gangs.get(gang)?.terms.as_ref());
            terms.is_none_or(|terms| terms.hero.as_ref().map_or(!terms.keeps_room, |hero| hero == policy))
        };
        let leaving: Vec<AllocationId> =
            self.leaving.iter().map(|&(_, allocation)| allocation).filter(is_coming).collect();
        let owners = self.open_to_hero(policy);
        let mut tx = self.begin();
        tx.open(&owners).remove(&leaving);
        tx
    }

    /// What is only held for an ordinary gang doesn't count: it may be room that another scheduler has taken since.
    fn could_keep(&self, node: NodeId, room: &Room) -> bool {
        let node_info = &self.cluster[node];
        let allocations = self.allocations.allocations_on(node).iter().map(|&allocation| &self.allocations[allocation]);
        let mut free = node_info.free.clone();
        for hold in allocations.filter(|allocation| {
            allocation.pod.is_none() && allocation.removals == 0 && self.hero_of(allocation.gang).is_none()
        }) {
            free.add(&hold.load.request, 1);
        }
        free.covers(room) && node_info.node.as_ref().is_some_and(|node| node.is_in_service())
    }

    fn draft<'a>(&self, request: &'a HeroRequest<'a>, pattern: NodePattern) -> Draft<'a> {
        let allocated = self.hero_node_use(request.name).into_iter().map(|(node, node_use)| (node, node_use.staying));
        let allocated = allocated.filter(|(_, room)| !room.is_empty()).collect();
        let (given, spares, victims) = Default::default();
        Draft { request, pattern, allocated, given, spares, victims }
    }

    fn plan_assignment(&mut self, request: &HeroRequest<'_>, assignment: &FlavorAssignment) -> Option<HeroPlan> {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let known = self
            .hero_reservations
            .get(request.name)
            .filter(|reservation| 2 * pod_sets.pods() <= reservation.size)
            .and_then(|reservation| reservation.pattern.clone());
        let pattern = known.unwrap_or_else(|| self.pattern_of(&pod_sets));
        let mut draft = self.draft(request, pattern);
        let need = sum(draft.allocated.values().chain([&need_of(&pod_sets)]));
        let donors = self.donors(request, &draft.pattern.rules, &need);
        let fit_bound = self.fit_bound(&pod_sets);
        let place = |engine: &mut Engine| {
            engine.at_home_first(request.name, &[], |engine, prepare| {
                let mut solver = engine.solver(&pod_sets);
                prepare(&mut solver);
                solver.rooms()
            })
        };
        let mut tx = self.begin();
        tx.set_aside(&donors.closed, 1);
        let mut search = HeroVictimSearch::new(&mut tx, &donors, request);
        let (units, rooms) = place(&mut search.tx).map(|rooms| (Vec::new(), rooms)).or_else(|| {
            search.in_passes(request, |search| search.search_without_backfilled(&pod_sets, &fit_bound, &place))
        })?;
        draft.victims = search.victims(&units);
        draft.give(&mut search.tx, rooms);
        Some(complete(draft, &mut search, &donors))
    }
}

impl HeroVictimSearch<'_> {
    /// Leaves out the passes that add nobody.
    pub fn in_passes<T>(
        &mut self,
        request: &HeroRequest<'_>,
        mut search: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<T> {
        PASSES.into_iter().filter(|_| request.may_evict).find_map(|pass| {
            self.pass = pass;
            let adds_some = self.candidates.iter().any(|candidate| candidate.pass == pass)
                || pass == Pass::Anyone && self.has_budgets();
            adds_some.then(|| search(self))?
        })
    }
}

fn complete(mut draft: Draft<'_>, search: &mut HeroVictimSearch<'_>, donors: &Donors) -> HeroPlan {
    draft.keep_for_missing(search);
    draft.fill_vacancies(search);
    draft.find_spares(search, donors);
    // What the donors keep is worked out from the room that is free without the plan.
    let engine = search.tx.set_aside(&draft.given, -1).set_aside(&draft.spares, -1);
    let request = draft.request;

    let member_rooms = draft.member_rooms();
    let take = draft.with_vacancies(sum(member_rooms.values()), engine);
    let is_alone =
        engine.hero_reservations.iter().all(|(name, reservation)| name <= request.name || reservation.taken.is_empty());
    let for_cuts = (!is_alone).then(|| {
        let usable = engine.empty.filter(&draft.pattern.rules).nodes().collect();
        engine.donors_of_nodes(request, usable, &take, Some(&Cuts::default()))
    });
    let (cuts, mut shares) =
        engine.cuts(request, for_cuts.as_ref().unwrap_or(donors), &member_rooms, &draft.spares, &take).into_parts();
    let with_victims: crate::model::HashSet<_> = draft.victims.iter().map(|victim| &victim.queue).collect();
    shares.retain(|donor_share| {
        donor_share.before > 0 || donor_share.floor > 0 || with_victims.contains(&donor_share.queue)
    });
    HeroPlan { gang: None, victims: draft.victims, donors: shares, cuts, member_rooms, spares: draft.spares, take }
}

impl Draft<'_> {
    /// The room of pods that are gone stays the policy's, up to its size.
    fn keep_for_missing(&mut self, search: &mut HeroVictimSearch<'_>) {
        let Some(reservation) = search.tx.hero_reservations.get(self.request.name) else { return };
        let member_rooms = self.member_rooms();
        let mut missing = reservation.size.saturating_sub(self.pods());
        let mut kept = Rooms::new();
        let mut firsts = Vec::new();
        let mut others = Vec::new();
        for (&node, old) in &reservation.member_rooms {
            let idle = member_rooms.get(&node).map_or(old.clone(), |new| old.beyond(new));
            if search.tx.could_keep(node, &idle) {
                if reservation.homes.contains(&node) { &mut firsts } else { &mut others }.push((node, idle));
            }
        }
        for (node, idle) in firsts.into_iter().chain(others) {
            let pods = pods_in([&idle]);
            if missing > 0 && pods > 0 {
                let part = |(resource, amount): (_, i128)| {
                    (resource, amount * i128::from(pods.min(missing)) / i128::from(pods))
                };
                kept.insert(node, idle.positive().map(part).collect());
                missing = missing.saturating_sub(pods);
            }
        }
        self.give(&mut search.tx, kept);
    }

    /// Quota doesn't go back to the donors for the moment in which a member has no node.
    fn with_vacancies(&self, take: Room, engine: &Engine) -> Room {
        let reservation = engine
            .hero_reservations
            .get(self.request.name)
            .filter(|reservation| reservation.size > self.pods() && reservation.taken.covers(&take));
        reservation
            .filter(|reservation| pods_in([&reservation.taken]) <= reservation.size)
            .map_or(take, |reservation| reservation.taken.clone())
    }
}
