//! What other work may have of a starving gang's room and quota while the gang waits for its blockers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::blockers::ends_on;
use super::starving::Starvation;
use crate::engine::preemption::EvictionReach;
use crate::engine::queue::{SchedulingQueue, attempt_of};
use crate::engine::state::{
    Allocation, AllocationId, FlavorResourceId, MEDIAN, NodeId, Owner, Quantile, QueueId, ResourceId, Room, Rooms,
    Shortage, State, Sum, UNLIMITED,
};
use crate::model::{Amount, GangId};

/// Over so long a wait of the owner, a guess goes from the median of the past runs to the longest. From then on the
/// owner waits for its guests only once: they let no further ones in.
const STRICTEST_AFTER: Duration = Duration::from_hours(48);
/// With more sums than this to go through, only what is missing is counted on.
const MAX_SUMS: usize = 256;

pub struct BackfillOpening {
    /// What any work may have, since the blockers that the owner can't start without will free as much.
    pub spare_rooms: Rooms,
    pub spare_quota: (QueueId, Sum),
    /// Whom the owner may evict once those have gone.
    pub reach: EvictionReach,
    /// How much longer the owner is expected to wait.
    pub horizon: Duration,
    /// If that is a guess, it grows as the blockers outlast it. It is worth making again after so long.
    pub guess_again_in: Option<Duration>,
    /// Which of the past runs a new gang is taken to be like.
    pub quantile: Quantile,
}

/// What ends at once: a gang, or a pod that is in none or that its gang can spare.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blocker {
    Gang(GangId),
    Pod(AllocationId),
}

impl Blocker {
    fn of(state: &State, id: AllocationId) -> Blocker {
        let is_whole = |gang: &GangId| state.terms_of(*gang).is_some_and(|terms| terms.surplus == 0);
        state.allocations[id].gang.filter(is_whole).map_or(Blocker::Pod(id), Blocker::Gang)
    }

    fn allocations(self, state: &State) -> Vec<AllocationId> {
        match self {
            Blocker::Gang(gang) => state.allocation_ids(gang).copied().collect(),
            Blocker::Pod(id) => vec![id],
        }
    }
}

/// One thing that the owner has too little of, and the work that will free some.
struct Deficit {
    missing: Amount,
    /// Each with one of its allocations, and what it frees.
    blockers: BTreeMap<Blocker, (AllocationId, Amount)>,
}

impl Deficit {
    fn new(
        state: &State,
        missing: Amount,
        nodes: impl Iterator<Item = NodeId>,
        frees: impl Fn(&Allocation) -> Amount,
    ) -> Deficit {
        let mut blockers = BTreeMap::new();
        for (id, _) in nodes.flat_map(|node| ends_on(state, node, false)) {
            if let amount @ 1.. = frees(&state.allocations[id]) {
                blockers.entry(Blocker::of(state, id)).or_insert((id, 0)).1 += amount;
            }
        }
        Deficit { missing, blockers }
    }

    /// Those without whose end the others don't free enough.
    fn certain(&self) -> impl Iterator<Item = Blocker> {
        let all: Amount = self.blockers.values().map(|(_, amount)| amount).sum();
        self.blockers.iter().filter(move |(_, (_, amount))| all - amount < self.missing).map(|(ending, _)| *ending)
    }

    /// The least that has been freed once enough has, in whatever order the blockers end.
    fn least_freed(&self) -> Amount {
        let (mut too_little, mut least) = (BTreeSet::from([0]), None::<Amount>);
        for (_, amount) in self.blockers.values() {
            if least == Some(self.missing) || too_little.len() > MAX_SUMS {
                return self.missing;
            }
            let (short, enough): (Vec<_>, Vec<_>) =
                too_little.iter().map(|sum| sum + amount).partition(|sum| *sum < self.missing);
            least = least.into_iter().chain(enough).min();
            too_little.extend(short);
        }
        least.unwrap_or(0)
    }

    /// When enough is freed, if each blocker has so long left.
    fn over_in(&self, left: &mut impl FnMut(AllocationId) -> Duration) -> Duration {
        let mut ends: Vec<_> = self.blockers.values().map(|&(id, amount)| (left(id), amount)).collect();
        ends.sort_unstable();
        let mut freed = 0;
        let last = ends.into_iter().find(|(_, amount)| {
            freed += amount;
            freed >= self.missing
        });
        last.map_or(Duration::ZERO, |(left, _)| left)
    }
}

/// All that the owner lacks, with its own reservation open.
struct Deficits {
    of_room: BTreeMap<(NodeId, ResourceId), Deficit>,
    of_quota: BTreeMap<FlavorResourceId, (QueueId, Deficit)>,
}

impl Deficits {
    fn new(state: &State, rooms: &Rooms, queue: QueueId, total: &Sum) -> Deficits {
        let mut of_room = BTreeMap::new();
        for (&node, room) in rooms {
            for (resource, missing) in room.beyond(&state.cluster[node].free).positive() {
                let frees = |allocation: &Allocation| allocation.load.request.get(resource);
                of_room.insert((node, resource), Deficit::new(state, missing, [node].into_iter(), frees));
            }
        }
        let of_shortage = |Shortage { pair, asked, left, at, .. }| {
            let frees = |allocation: &Allocation| {
                let charge = allocation.charge.as_ref().filter(|charge| state.quotas.is_below(charge.queue, at));
                charge.map_or(0, |charge| charge.sum.get(pair))
            };
            (pair, (at, Deficit::new(state, asked - left, (0..state.cluster.slots() as u32).map(NodeId), frees)))
        };
        Deficits { of_room, of_quota: state.quotas.shortages(queue, total).map(of_shortage).collect() }
    }

    fn all(&self) -> impl Iterator<Item = &Deficit> {
        self.of_room.values().chain(self.of_quota.values().map(|(_, deficit)| deficit))
    }

    /// Of the pair, if blockers' amounts simply add up there: no reserve takes them, and no lower limit applies.
    fn least_quota_freed(&self, state: &State, queue: QueueId, pair: FlavorResourceId) -> Amount {
        let is_plain = |at: QueueId| {
            let mut below = state.quotas.path(queue).take_while(|&ancestor| ancestor != at);
            below.all(|ancestor| state.quotas[ancestor].cell(pair).ceiling >= UNLIMITED)
                && state.quotas.withheld_below(at, pair) == 0
        };
        self.of_quota.get(&pair).filter(|(at, _)| is_plain(*at)).map_or(0, |(_, deficit)| deficit.least_freed())
    }
}

impl Starvation {
    /// It adds the allocations that it has looked at to `looks`.
    pub fn opening_of(
        &self,
        state: &mut State,
        pending: &SchedulingQueue,
        gang: GangId,
        looks: &mut usize,
    ) -> Option<BackfillOpening> {
        let (starving, attempt) = self.starving.get(&gang).zip(attempt_of(state, pending, gang))?;
        let reservation = state.reservations.get(&Owner::Starving(gang))?.clone();
        let (queue, total) = reservation.quota?;
        let mut tx = state.begin();
        let deficits = Deficits::new(tx.open(&[Owner::Starving(gang)]), &reservation.rooms, queue, &total);
        *looks += reservation.rooms.len() + deficits.of_quota.len() * tx.allocations.len();

        let certain: BTreeSet<Blocker> = deficits.all().flat_map(Deficit::certain).collect();
        let certain: Vec<AllocationId> = certain.into_iter().flat_map(|ending| ending.allocations(&tx)).collect();
        let mut freed_rooms = Rooms::new();
        for allocation in tx.allocations.each(&certain) {
            freed_rooms.entry(allocation.node).or_default().add(&allocation.load.request, 1);
        }
        let spare_on = |(&node, room): (&NodeId, &Room)| {
            let spare = |(resource, held): (ResourceId, Amount)| {
                let by_any = deficits.of_room.get(&(node, resource)).map_or(0, Deficit::least_freed);
                (resource, held.min(by_any.max(freed_rooms.get(&node).map_or(0, |freed| freed.get(resource)))))
            };
            (node, room.positive().map(spare).collect::<Room>())
        };
        let spare_rooms = reservation.rooms.iter().map(spare_on).filter(|(_, room)| !room.is_empty()).collect();

        let left_now: Vec<Amount> = total.iter().map(|(pair, _)| tx.quotas.left(queue, pair)).collect();
        let mut later = tx.begin();
        later.refund(&certain);
        let spare = |((pair, held), left_now): ((_, Amount), Amount)| {
            let by_certain = later.quotas.left(queue, pair) - left_now;
            (pair, held.min(by_certain.max(deficits.least_quota_freed(&later, queue, pair))))
        };
        let spare_quota = (queue, total.iter().zip(left_now).map(spare).collect());
        let reach = EvictionReach::of(&later, &attempt, &total, later.quotas.is_entitled(queue, &total));
        drop(later);

        let waited = tx.now.since(attempt.rank.created).min(STRICTEST_AFTER);
        let mut youngest_guess = None::<Duration>;
        let mut left = |id: AllocationId| {
            let allocation = &tx.allocations[id];
            let is_guest = allocation.gang.is_some_and(|gang| starving.guests.contains(&gang));
            let is_lent =
                attempt.key.preempts && allocation.gang.is_some_and(|gang| tx.reservations.backfilled.contains(&gang));
            if !allocation.is_staying()
                || is_lent
                || is_guest && waited == STRICTEST_AFTER
                || reach.covers(&tx, allocation.gang)
            {
                return Duration::ZERO;
            }
            tx.declared_end(allocation).map(|end| end.since(tx.now)).unwrap_or_else(|| {
                let age = tx.now.since(allocation.since);
                youngest_guess = Some(youngest_guess.map_or(age, |other| other.min(age)));
                tx.guess_rest(allocation).unwrap_or(age)
            })
        };
        let horizon = deficits.all().map(|deficit| deficit.over_in(&mut left)).max().unwrap_or_default();
        let guess_again_in = youngest_guess.map(|age| (age.max(horizon) / 8).max(Duration::from_mins(5)));
        let quantile = MEDIAN + ((1000 - MEDIAN) as u64 * waited.as_secs() / STRICTEST_AFTER.as_secs()) as Quantile;
        Some(BackfillOpening { spare_rooms, spare_quota, reach, horizon, guess_again_in, quantile })
    }
}
