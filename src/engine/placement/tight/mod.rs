//! Exact multi-dimensional packing of a few sorts of pods into unequal nodes.
//!
//! It goes node by node through each node's loads. Only loads to which nothing can be added need be tried. A branch is
//! cut when the room that is left can't take the pods that are left, and dead ends are remembered, which also makes
//! equal nodes cost no more than one. The search restarts often, with new prices that favour the sorts that were left
//! over; what it has proven is kept.

mod loads;
mod prices;

use self::loads::Loads;
use self::prices::Prices;
use super::{Budget, Failure};
use crate::model::{Amount, HashMap};

const FIRST_ROUND_STEPS: u64 = 20_000;

pub struct Problem {
    pub sorts: Vec<Sort>,
    /// How many pods each need asks for.
    pub needs: Vec<u32>,
    pub bins: Vec<Bin>,
}

pub struct Sort {
    /// By resource.
    pub request: Vec<Amount>,
    pub count: u32,
    /// By need.
    pub serves: Vec<bool>,
}

pub struct Bin {
    /// By resource.
    pub room: Vec<Amount>,
    /// By sort.
    pub most: Vec<u32>,
}

/// A bin in small units, with no more room than the pods could use.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    size: i64,
    room: Vec<i64>,
    most: Vec<u32>,
    bin: usize,
}

struct Search<'p> {
    problem: &'p Problem,
    /// By sort, then by resource.
    requests: Vec<Vec<i64>>,
    /// Smallest first: they have the fewest loads to choose from.
    nodes: Vec<Node>,
    /// For each depth, the sums over the nodes from there on.
    room_from: Vec<Vec<i64>>,
    most_from: Vec<Vec<u32>>,
    /// By resource: the sorts, the one that asks least first.
    cheapest: Vec<Vec<usize>>,
    left: Vec<u32>,
    /// The least depth from which these pods are proven not to fit.
    dead_ends: HashMap<Vec<u32>, usize>,
    prices: Prices,
}

/// Gives a sort and a bin for each pod of a least set that meets the needs.
pub fn search(problem: &Problem, budget: &mut Budget) -> Result<Vec<(usize, usize)>, Failure> {
    let mut search = Search::new(problem).ok_or(Failure::Undecided)?;
    let mut round = FIRST_ROUND_STEPS;
    loop {
        let allowed = round.min(budget.0);
        let mut share = Budget(allowed);
        let result = search.dive(&mut share);
        budget.0 -= allowed - share.0;
        match result {
            Ok(loads) => return Ok(search.trim(loads)),
            Err(Failure::Undecided) if budget.0 > 0 => {}
            Err(failure) => return Err(failure),
        }
        search.reprice(budget, round)?;
        round += round / 4;
    }
}

fn gcd(a: Amount, b: Amount) -> Amount {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl<'p> Search<'p> {
    /// `None` if the amounts are too large to be added up safely.
    fn new(problem: &'p Problem) -> Option<Search<'p>> {
        let Problem { sorts, bins, .. } = problem;
        let resources = 0..sorts.first()?.request.len();
        let units: Vec<Amount> =
            resources.clone().map(|at| sorts.iter().map(|sort| sort.request[at]).fold(0, gcd).max(1)).collect();
        let usable = |at: usize, counts: &dyn Fn(usize) -> u32| {
            (0..sorts.len())
                .map(|sort| (sorts[sort].request[at] / units[at]).saturating_mul(counts(sort).into()))
                .fold(0, Amount::saturating_add)
        };
        let demand: Vec<Amount> = resources.clone().map(|at| usable(at, &|sort| sorts[sort].count).max(1)).collect();
        if demand.iter().any(|total| total.saturating_mul(bins.len() as Amount + 1) >= 1 << 62) {
            return None;
        }
        let node = |(index, bin): (usize, &Bin)| {
            let most: Vec<u32> = bin.most.iter().zip(sorts).map(|(&most, sort)| most.min(sort.count)).collect();
            let room: Vec<i64> = resources
                .clone()
                .map(|at| (bin.room[at].max(0) / units[at]).min(usable(at, &|sort| most[sort])) as i64)
                .collect();
            let size =
                room.iter().zip(&demand).map(|(&room, demand)| (Amount::from(room) << 20) / demand).sum::<Amount>()
                    as i64;
            Node { size, room, most, bin: index }
        };
        let mut nodes: Vec<Node> = bins.iter().enumerate().map(node).collect();
        nodes.sort_unstable();

        let mut room_from = vec![vec![0; resources.len()]];
        let mut most_from = vec![vec![0_u32; sorts.len()]];
        for node in nodes.iter().rev() {
            room_from.push(room_from.last()?.iter().zip(&node.room).map(|(sum, amount)| sum + amount).collect());
            most_from
                .push(most_from.last()?.iter().zip(&node.most).map(|(sum, most)| sum.saturating_add(*most)).collect());
        }
        room_from.reverse();
        most_from.reverse();
        let requests: Vec<Vec<i64>> = sorts
            .iter()
            .map(|sort| resources.clone().map(|at| (sort.request[at] / units[at]) as i64).collect())
            .collect();
        let by_request = |at: usize| {
            let mut order: Vec<usize> = (0..sorts.len()).collect();
            order.sort_by_key(|&sort| requests[sort][at]);
            order
        };
        let (cheapest, left): (_, Vec<u32>) =
            (resources.map(by_request).collect(), sorts.iter().map(|sort| sort.count).collect());
        let prices = Prices::new(&requests, &room_from[0]);
        Some(Search {
            problem,
            requests,
            nodes,
            room_from,
            most_from,
            cheapest,
            left,
            dead_ends: HashMap::default(),
            prices,
        })
    }

    fn deficit(&self, need: usize) -> u32 {
        let placed = self
            .problem
            .sorts
            .iter()
            .zip(&self.left)
            .filter(|(sort, _)| sort.serves[need])
            .map(|(sort, left)| sort.count - left);
        self.problem.needs[need].saturating_sub(placed.sum())
    }

    fn is_met(&self) -> bool {
        (0..self.problem.needs.len()).all(|need| self.deficit(need) == 0)
    }

    /// How much of each resource the nodes from `depth` on may waste. `None` if they can't meet the needs.
    fn slack(&self, depth: usize) -> Option<Vec<i64>> {
        let mut slack = self.room_from[depth].clone();
        for need in 0..self.problem.needs.len() {
            let deficit = self.deficit(need);
            for (at, cheapest) in self.cheapest.iter().enumerate() {
                let mut wanted = deficit;
                let mut cost = 0;
                for &sort in cheapest.iter().filter(|&&sort| self.problem.sorts[sort].serves[need]) {
                    let count = wanted.min(self.left[sort]).min(self.most_from[depth][sort]);
                    (wanted, cost) = (wanted - count, cost + i64::from(count) * self.requests[sort][at]);
                }
                slack[at] = slack[at].min(self.room_from[depth][at] - cost);
                if wanted > 0 || slack[at] < 0 {
                    return None;
                }
            }
        }
        Some(slack)
    }

    /// A depth-first search from the top. It gives the load of each node that it used.
    fn dive(&mut self, budget: &mut Budget) -> Result<Vec<Vec<u32>>, Failure> {
        self.left = self.problem.sorts.iter().map(|sort| sort.count).collect();
        let mut path: Vec<Loads> = Vec::new();
        loop {
            if self.is_met() {
                return Ok(path.iter().map(|loads| loads.current().to_vec()).collect());
            }
            let depth = path.len();
            budget.spend(8 + self.left.len() * self.problem.needs.len())?;
            if self.dead_ends.get(&self.left).is_none_or(|&dead_from| dead_from > depth)
                && self.prices.allow(depth, &self.left)
                && let Some(slack) = self.slack(depth)
            {
                budget.spend(48)?;
                path.push(Loads::new(self, depth, &slack));
            }
            // Take the next load of the deepest node that has one.
            loop {
                let depth = path.len().checked_sub(1).ok_or(Failure::Impossible)?;
                let loads = &mut path[depth];
                for (left, count) in self.left.iter_mut().zip(loads.current()) {
                    *left += count;
                }
                if loads.advance(self, budget)? {
                    for (left, count) in self.left.iter_mut().zip(loads.current()) {
                        *left -= count;
                    }
                    break;
                }
                self.dead_ends.insert(self.left.clone(), depth);
                path.pop();
            }
        }
    }

    /// Full loads can hold more pods than the needs ask for. Those on the last nodes are dropped.
    fn trim(&mut self, loads: Vec<Vec<u32>>) -> Vec<(usize, usize)> {
        let mut pods = Vec::new();
        for (depth, load) in loads.iter().enumerate().rev() {
            for sort in (0..load.len()).flat_map(|sort| std::iter::repeat_n(sort, load[sort] as usize)) {
                self.left[sort] += 1;
                if !self.is_met() {
                    self.left[sort] -= 1;
                    pods.push((sort, self.nodes[depth].bin));
                }
            }
        }
        pods
    }
}
