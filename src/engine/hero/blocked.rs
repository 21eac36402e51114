//! What is in a hero's way, and what would remove it.

use super::HeroRequest;
use super::candidates::{HeroVictimSearch, Pass};
use super::donors::Donors;
use super::nominal::Entitlement;
use super::start::need_of;
use crate::engine::Engine;
use crate::engine::explain::{When, explain};
use crate::engine::placement::Solver;
use crate::engine::placement::relations::Surroundings;
use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::allocations::AllocationId;
use crate::engine::state::amounts::{ResourceId, Room};
use crate::engine::state::quota::QueueId;
use crate::engine::state::reservations::ReservationOwner;
use crate::engine::state::trial::Trial;
use crate::model::{Amount, Code, GangId, IndexSet, Name, Reason, format_amount};

const NAMED: usize = 4;

fn listed(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<String> = items.collect();
    if items.len() > NAMED {
        let more = items.split_off(NAMED).len();
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

/// Reads like ` in flavor h100`, or is empty.
pub fn in_flavors<'a>(flavors: impl IntoIterator<Item = &'a Name>) -> String {
    let names: Vec<String> = flavors.into_iter().filter(|name| !name.is_empty()).map(Name::to_string).collect();
    match names.len() {
        0 => String::new(),
        1 => format!(" in flavor {}", names[0]),
        _ => format!(" in flavors {}", listed(names.into_iter())),
    }
}

/// No autoscaler can help against a policy's own limits.
fn of_policy(code: Code, detail: String) -> Reason {
    Reason { more_nodes_would_help: false, ..Reason::new(code, detail) }
}

impl Engine {
    fn amount(&self, resource: ResourceId, amount: Amount) -> String {
        let name = self.catalog.name(resource);
        format!("{} {name}", format_amount(name, amount))
    }

    /// A floor of a misspelt resource or flavor would protect nobody.
    pub(super) fn unknown_name(&self, request: &HeroRequest<'_>) -> Option<Reason> {
        self.unknown_resource(request).or_else(|| self.unknown_flavor(request))
    }

    fn unknown_flavor(&self, request: &HeroRequest<'_>) -> Option<Reason> {
        request.policy.floors.iter().find_map(|floor| {
            let flavor = floor.flavor.as_ref()?;
            let resource = self.catalog.find(&floor.resource)?;
            if self.named(&floor.queue).any(|queue| self.flavors_below(queue, resource).contains(flavor)) {
                return None;
            }
            let problem = format!("spec.floors of HeroPolicy {} names the flavor {flavor}", request.name);
            let detail = format!("{problem}, in which {} lists no {}. Correct the name.", floor.queue, floor.resource);
            Some(of_policy(Code::Invalid, detail))
        })
    }

    fn unknown_resource(&self, request: &HeroRequest<'_>) -> Option<Reason> {
        let quota = self.quotas.ids().flat_map(|queue| self.entitlements(queue, |_| false));
        let covered: IndexSet<ResourceId> = quota.map(|entitlement| entitlement.resource).collect();
        let is_known = |resource: ResourceId| self.cluster.capacity.get(resource) > 0 || covered.contains(&resource);
        let ceiling = request.policy.ceiling.keys().map(|name| ("ceiling", name));
        let floors = request.policy.floors.iter().map(|floor| ("floors", &floor.resource));
        let (field, name) = ceiling.chain(floors).find(|(_, name)| !self.catalog.find(name).is_some_and(is_known))?;
        let problem = format!("spec.{field} of HeroPolicy {} names the resource {name}", request.name);
        Some(of_policy(Code::Invalid, format!("{problem}, which no node and no queue has. Correct the name.")))
    }

    pub(super) fn above_ceiling(&self, request: &HeroRequest<'_>, need: &Room, present: &Room) -> Option<Reason> {
        let queue = self.quotas.find(&request.policy.queue)?;
        request.policy.ceiling.iter().find_map(|(name, ceiling)| {
            let resource = self.catalog.find(name)?;
            let asked = need.get(resource);
            let most = ceiling.of(self.cluster.capacity.get(resource));
            let used = present.get(resource) + self.quotas.used_of(queue, name);
            let (code, remedy) = if asked == 0 || asked + used <= most {
                return None;
            } else if asked > most {
                (Code::NeverFits, "or ask for less")
            } else {
                (Code::QuotaExceeded, "or wait for the queue's other gangs to end")
            };
            let [most, used, wanted] = [most, used, asked + used].map(|amount| format_amount(name, amount));
            let problem = format!(
                "the gang asks for {}, and the ceiling of HeroPolicy {} is {most}",
                self.amount(resource, asked),
                request.name
            );
            Some(of_policy(code, format!("{problem}, with {used} in use. Raise spec.ceiling to {wanted}, {remedy}.")))
        })
    }

    /// The flavors go without saying if there is only one.
    fn floors_in_words(&self, donors: &Donors, resource: ResourceId) -> String {
        let has_several = donors.flavors_with(resource).len() > 1;
        let mut kept = Vec::new();
        for donor in &donors.list {
            for floor in donor.floors.iter().filter(|floor| floor.resource == resource && donors.is_near(floor)) {
                let amount = format_amount(self.catalog.name(resource), floor.amount);
                let flavor = in_flavors(has_several.then_some(&floor.flavor));
                kept.push(format!("{} keeps {amount}{flavor}", self.quotas[donor.queue].key));
            }
        }
        listed(kept.into_iter())
    }

    fn queues_in_words(&self, queues: impl IntoIterator<Item = QueueId>) -> String {
        listed(queues.into_iter().map(|queue| self.quotas[queue].key.to_string()))
    }

    /// Why the donors' quota doesn't stretch to what the heroes would have in all.
    pub(super) fn beyond_donors(&self, request: &HeroRequest<'_>, donors: &Donors, take: &Room) -> Option<Reason> {
        let resources = [(donors.main, take.get(donors.main))].into_iter().chain(take.positive());
        let (resource, asked, (most, is_of_nodes)) = resources
            .map(|(resource, asked)| (resource, asked, donors.reach(resource)))
            .find(|(_, asked, limit)| *asked > limit.0)?;
        let mut causes = Vec::new();
        let mut remedies = Vec::new();
        let missing = asked - most;
        let [most, lack] = [most, missing].map(|amount| format_amount(self.catalog.name(resource), amount));
        let floors = self.floors_in_words(donors, resource);
        if !floors.is_empty() || is_of_nodes {
            causes.push(if floors.is_empty() { "other queues have guarantees".into() } else { floors });
            let kept: Amount = donors.list.iter().map(|donor| donor.nominal.get(resource) - donor.span(resource)).sum();
            let would_do = if is_of_nodes { donors.promised.get(resource) } else { kept } >= missing;
            remedies.extend(would_do.then(|| format!("lower floors or guarantees by {lack}")));
        }
        if !donors.bystanders.is_empty() && !is_of_nodes {
            causes.push(format!(
                "the quota of {} is not to be taken",
                self.queues_in_words(donors.bystanders.iter().copied())
            ));
            remedies.push("name more queues in spec.donors".into());
        }
        let takers = self
            .hero_reservations
            .iter()
            .filter(|(_, reservation)| reservation.taken.get(resource) > 0)
            .map(|(name, _)| name);
        let takers: Vec<_> = takers.filter(|&name| name != request.name || self.heroes(name).count() > 1).collect();
        if !takers.is_empty() {
            causes.push(format!("some is taken by {}", self.heroes_in_words(takers)));
            remedies.push("wait for that to end".into());
        }
        if missing < asked || remedies.is_empty() {
            remedies.push(format!("ask for {lack} less"));
        }
        let causes = if causes.is_empty() { "the nodes have no more".into() } else { causes.join("; ") };
        let needs = self.amount(resource, asked) + &in_flavors(donors.flavors_with(resource));
        let problem = format!("the hero needs {needs}, and can have at most {most}: {causes}");
        Some(of_policy(Code::QuotaExceeded, format!("{problem}. To unblock it, {}.", remedies.join(", or "))))
    }

    /// Why no plan was found. It takes away one kind of obstacle after another until the gang fits.
    pub(super) fn blockage(
        &mut self,
        request: &HeroRequest<'_>,
        gang: GangId,
        assignment: &FlavorAssignment,
    ) -> Reason {
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let donors = self.donors(request, &pod_sets.sets[0].shape.rules, &need_of(&pod_sets));
        let mut search = HeroVictimSearch::new(self, &donors, request);
        search.pass = Pass::Anyone;
        search.heeds_floors = false;
        let wholes: Vec<usize> =
            (0..search.units.len()).filter(|&unit| request.may_evict && search.units[unit].class.entire_gang).collect();
        search.take_all(&wholes, true);
        if !request.may_evict || !search.tx.has_place(assignment) {
            return search.tx.beyond_victims(request, gang, assignment, &donors);
        }
        let resources: IndexSet<ResourceId> = donors.promised.positive().map(|(resource, _)| resource).collect();
        let Some(resource) = resources.get(&donors.main).or(resources.first()).copied() else {
            let detail =
                "the search for the hero's victims stopped early. Make its pods more alike, or loosen its rules.";
            return Reason::new(Code::SearchLimit, detail);
        };
        search.take_all(&wholes, false);
        let fit_bound = search.tx.fit_bound(&pod_sets);
        search.search(&pod_sets, &fit_bound, &|engine| engine.solver(&pod_sets).rooms());
        let engine = &*search.tx;
        let name = search.tx.catalog.name(resource);
        let is_broken = |(floor, left): &(&Entitlement, Amount)| {
            floor.resource == resource && donors.is_near(floor) && *left < floor.amount
        };
        let mut lowered = Vec::new();
        for (index, donor) in donors.list.iter().enumerate() {
            for (floor, left) in search.floors_of(index).filter(is_broken) {
                let left = format_amount(name, left);
                let flavor = in_flavors([&floor.flavor]);
                lowered.push(format!("{} to {left}{flavor}", engine.quotas[donor.queue].key));
            }
        }
        let remedy = if lowered.is_empty() {
            "lower the floors".to_owned()
        } else {
            format!("lower the floor or guarantee of {}", listed(lowered.into_iter()))
        };
        let floors = engine.floors_in_words(&donors, resource);
        let flavors = in_flavors(donors.flavors_with(resource));
        let problem = format!(
            "the gangs in the hero's way can't be evicted whole without breaking a floor of {name}{flavors}: {floors}"
        );
        of_policy(Code::QuotaExceeded, format!("{problem}. To unblock it, {remedy}, or wait for them to end."))
    }

    /// All that the policy may evict is removed.
    fn beyond_victims(
        &mut self,
        request: &HeroRequest<'_>,
        gang: GangId,
        assignment: &FlavorAssignment,
        donors: &Donors,
    ) -> Reason {
        let mut queues = IndexSet::default();
        let mut of_others = Vec::<AllocationId>::new();
        let mut of_heroes = Vec::new();
        for (_, admitted_gang) in
            self.admitted_gangs.all.iter().filter(|(other, _)| request.may_evict && *other != gang)
        {
            let Some((queue, terms)) =
                admitted_gang.queue.zip(admitted_gang.terms.as_ref()).filter(|_| admitted_gang.staying > 0)
            else {
                continue;
            };
            if terms.hero.is_some() {
                of_heroes.extend(&admitted_gang.allocations);
            } else if !terms.immune
                && self.quotas[queue].key != request.policy.queue
                && admitted_gang.allocations.iter().all(|&allocation| self.allocations[allocation].removals == 0)
            {
                queues.insert(queue);
                of_others.extend(&admitted_gang.allocations);
            }
        }
        queues.retain(|queue| donors.list.iter().all(|donor| donor.queue != *queue));
        if !queues.is_empty() && self.begin().remove(&of_others).has_place(assignment) {
            let queues = self.queues_in_words(queues);
            let detail = format!(
                "gangs of queues that are no donors are in the hero's way: {queues}. To unblock it, name those in spec.donors, or wait for them to end."
            );
            return Reason::new(Code::NoFit, detail);
        }
        let rivals: Vec<_> = self.hero_reservations.keys().filter(|policy| *policy != request.name).cloned().collect();
        let owners: Vec<ReservationOwner> = rivals
            .iter()
            .flat_map(|policy| [ReservationOwner::Hero(policy.clone()), ReservationOwner::Spares(policy.clone())])
            .collect();
        if request.may_evict && self.begin().open(&owners).remove(&of_heroes).has_place(assignment) {
            let heroes = self.heroes_in_words(self.hero_reservations.keys());
            return Reason::new(
                Code::Held,
                format!(
                    "the gang doesn't fit beside {heroes}, and heroes don't preempt each other. It starts when that ends."
                ),
            );
        }
        let pod_sets = self.pod_sets_table.pod_sets(assignment.sets_id).clone();
        let around =
            Surroundings { allocations: Some(&self.allocations), namespaces: &self.namespaces, storage: &self.storage };
        let mut solver = Solver::new(Trial::new(&mut self.cluster), &pod_sets, around);
        let refusal = solver.solve().err().unwrap_or(crate::engine::placement::Refusal::SearchLimit);
        let mut reason = explain(&mut solver, &self.catalog, &refusal, When::Now);
        if request.may_evict {
            reason.detail += " That is with all donors' gangs evicted. Other schedulers' pods, system pods and pods that are stuck stay.";
        }
        reason
    }
}
