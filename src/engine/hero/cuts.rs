//! The quota that each donor does without, in the flavors of the nodes that the hero has.

use std::collections::BTreeMap;

use super::donors::{Donors, donors_of_nodes};
use super::nominal::{Entitlement, amount_in};
use super::reservation::sum;
use super::{DonorShare, HeroRequest};
use crate::engine::state::{NodeId, QueueId, ResourceId, Room, Rooms, State};
use crate::model::{Amount, Cut, IndexMap, Name, QueueKey};

/// What the hero has on nodes of the same flavors.
#[derive(Default)]
struct Usage {
    members: Room,
    spares: Room,
}

/// What one queue gives of one resource.
#[derive(Clone, Copy)]
struct Part {
    resource: ResourceId,
    amount: Amount,
    lent: Amount,
}

#[derive(Default)]
pub struct Cuts {
    /// By queue, flavor and resource.
    cuts: IndexMap<(QueueId, Name, ResourceId), Cut>,
    /// By queue and flavor.
    shares: IndexMap<(QueueId, Name), DonorShare>,
}

impl Cuts {
    pub fn taken_from(&self, queue: QueueId, quota: &Entitlement) -> Amount {
        self.cuts.get(&(queue, quota.flavor.clone(), quota.resource)).map_or(0, |cut| cut.amount)
    }

    pub fn into_parts(self) -> (Vec<Cut>, Vec<DonorShare>) {
        (self.cuts.into_values().collect(), self.shares.into_values().collect())
    }
}

/// `take` is the `member_rooms`, and what is kept for members that have no node.
pub fn cuts_for(
    state: &State,
    request: &HeroRequest<'_>,
    donors: &Donors,
    member_rooms: &Rooms,
    spares: &Rooms,
    take: &Room,
) -> Cuts {
    let flavors_of = |node: NodeId| state.quotas.flavors_of(state.cluster[node].node.as_deref().into_iter());
    let mut by_flavors = BTreeMap::<Vec<Name>, Usage>::new();
    for (&node, room) in member_rooms {
        by_flavors.entry(flavors_of(node)).or_default().members.add_room(room, 1);
    }
    for (&node, room) in spares {
        by_flavors.entry(flavors_of(node)).or_default().spares.add_room(room, 1);
    }
    let mut cuts = Cuts::default();
    if by_flavors.keys().all(|flavors| *flavors == donors.flavors) {
        let usage = Usage { members: take.clone(), spares: sum(spares.values()) };
        add_cuts(state, &mut cuts, request.name, donors, &usage);
        return cuts;
    }

    // It could have used other flavors than it does, or it uses several.
    if let Some(largest) = by_flavors.values_mut().max_by_key(|usage| usage.members.get(donors.main)) {
        largest.members.add_room(&take.beyond(&sum(member_rooms.values())), 1);
    }
    for (flavors, usage) in &by_flavors {
        let alike = state.empty.nodes().filter(|(_, node)| state.quotas.flavors_of([*node].into_iter()) == *flavors);
        let nodes: Vec<NodeId> = alike.map(|(id, _)| id).collect();
        let donors = donors_of_nodes(state, request, nodes, take, Some(&cuts));
        add_cuts(state, &mut cuts, request.name, &donors, usage);
    }
    cuts
}

/// Spares, and nodes that are down, are cut too, or the donors' shares would add up to more than there is room for.
fn add_cuts(state: &State, cuts: &mut Cuts, policy: &Name, donors: &Donors, usage: &Usage) {
    for (resource, in_use) in sum([&usage.members, &usage.spares]).positive() {
        let firm = usage.members.get(resource);
        let (queue, quota) = &donors.hero;
        cut_queue(state, cuts, policy, *queue, quota, &[], Part { resource, amount: firm, lent: 0 });

        let amounts = donors.divide(resource, in_use + donors.out_of_service.get(resource));
        let part = |(amount, firm): (Amount, Amount)| Part { resource, amount, lent: (amount - firm).max(0) };
        let mut parts = amounts.into_iter().zip(donors.divide(resource, firm)).map(part);
        for ((queue, quota), part) in donors.cohorts.iter().zip(parts.by_ref()) {
            cut_queue(state, cuts, policy, *queue, quota, &[], part);
        }
        for (donor, part) in donors.list.iter().zip(parts) {
            let shares = cut_queue(state, cuts, policy, donor.queue, &donor.entitlements, &donor.floors, part);
            if resource != donors.main {
                continue;
            }
            let without_quota = shares.is_empty().then(|| DonorShare {
                floor: donor.floor.get(resource),
                ..DonorShare::of_nothing(&state.quotas[donor.queue].key, state.catalog.name(resource))
            });
            for share in shares.into_iter().chain(without_quota) {
                let given = share.before - share.after;
                let entry = cuts.shares.entry((donor.queue, share.flavor.clone()));
                entry.and_modify(|earlier| earlier.after = (earlier.after - given).max(0)).or_insert(share);
            }
        }
    }
}

/// Takes the part from one flavor after another, each down to its floor, and says what is left of each.
fn cut_queue(
    state: &State,
    cuts: &mut Cuts,
    policy: &Name,
    queue: QueueId,
    quotas: &[Entitlement],
    floors: &[Entitlement],
    mut left: Part,
) -> Vec<DonorShare> {
    let queue_node = &state.quotas[queue];
    let resource = left.resource;
    let name = state.catalog.name(resource);
    let mut shares = Vec::new();
    for Entitlement { flavor, amount: before, .. } in quotas.iter().filter(|quota| quota.resource == resource) {
        let floor = amount_in(floors, flavor, resource);
        let amount = (before - floor).clamp(0, left.amount);
        let lent = left.lent.min(amount);
        left.amount -= amount;
        left.lent -= lent;
        if amount > 0 || floor > 0 {
            let cut = cuts.cuts.entry((queue, flavor.clone(), resource)).or_insert_with(|| Cut {
                policy: policy.clone(),
                queue: queue_node.key.clone(),
                flavor: flavor.clone(),
                resource: name.clone(),
                floor,
                ..Cut::default()
            });
            cut.amount += amount;
            cut.lent += lent;
        }
        // A queue that stands alone lends to itself.
        let after = before - amount + if queue_node.parent.is_none() { lent } else { 0 };
        let nothing = DonorShare::of_nothing(&queue_node.key, name);
        shares.push(DonorShare { flavor: flavor.clone(), before: *before, after, floor, ..nothing });
    }
    shares
}

impl DonorShare {
    fn of_nothing(queue: &QueueKey, resource: &Name) -> DonorShare {
        let flavor = Name::default();
        DonorShare { queue: queue.clone(), flavor, resource: resource.clone(), before: 0, after: 0, floor: 0 }
    }
}
