//! Chooses victims node by node until there are enough places.
//!
//! It goes in rounds. Each sets a level below which no donor is taken, such that about half of what is missing can be
//! had above it, and takes the cheapest openings that keep to it. So donors sink together, and lose the least work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::candidates::{HeroSearch, NodeVictim};
use super::donors::FULL;
use crate::engine::state::NodeId;
use crate::model::{Amount, IndexSet};

const FEW_CELLS: usize = 256;

enum Cell {
    Changed,
    /// Its cheapest opening. Victims elsewhere may since have changed its cost, or brought a donor to its floor.
    Open(NodeOption),
    Shut,
}

impl Cell {
    fn node_option(&self) -> Option<&NodeOption> {
        if let Cell::Open(option) = self { Some(option) } else { None }
    }
}

/// Victims without whom one cell has more places.
#[derive(Default)]
struct NodeOption {
    units: SmallVec<[usize; 4]>,
    places: u32,
    /// Lost work, and the main resource, as far as they are these places' share of their gangs'.
    work: Amount,
    amount: Amount,
    /// It takes all that may go, so no level gives a better one.
    is_only_way: bool,
}

impl NodeOption {
    fn cost(&self) -> Amount {
        self.work / Amount::from(self.places.max(1))
    }
}

/// Takes units until no place is missing, or no more may go. It gives those that can't be spared.
pub fn gather(search: &mut HeroSearch<'_>) -> Vec<usize> {
    let mut taken = Vec::new();
    let mut haste = 1;
    let mut cells: Vec<Cell> = (0..search.slot_count.want.cells.len()).map(|_| Cell::Changed).collect();
    while search.slot_count.missing() > 0 {
        let is_fresh = look_again(search, &mut cells);
        let openings: Vec<(usize, &NodeOption)> =
            (0..).zip(&cells).filter_map(|(index, cell)| Some((index, cell.node_option()?))).collect();
        let Some(gentlest) = openings.iter().map(|(_, option)| level_after(search, option)).max() else {
            break;
        };
        let level = water_level(search, &openings, haste).min(gentlest);
        let missing = search.slot_count.missing();
        let heap: BinaryHeap<_> = openings.iter().map(|(cell, option)| Reverse((option.cost(), *cell))).collect();
        let all = heap.iter().map(|Reverse((_, cell))| Reverse((0, *cell))).collect();
        if take_round(search, heap, level, &mut cells, &mut taken) {
            haste =
                if (missing - search.slot_count.missing()) * 4 < missing { Amount::min(haste * 2, 1 << 20) } else { 1 };
        } else if is_fresh {
            // Another choice on the gentlest cell has crowded that one out.
            take_round(search, all, Amount::MIN, &mut cells, &mut taken);
            break;
        } else {
            for cell in cells.iter_mut().filter(|cell| cell.node_option().is_some()) {
                *cell = Cell::Changed;
            }
        }
    }
    let enough = search.slot_count.total.min(search.slot_count.want.count);
    spare_gently(search, taken, |search| search.slot_count.total >= enough)
}

/// It says whether all openings are up to date. Of many cells, only those that have changed are looked at.
fn look_again(search: &HeroSearch<'_>, cells: &mut [Cell]) -> bool {
    let are_few = cells.len() <= FEW_CELLS;
    let mut is_fresh = true;
    for (index, cell) in cells.iter_mut().enumerate() {
        match cell {
            Cell::Shut => {}
            Cell::Open(_) if !are_few => is_fresh = false,
            _ => *cell = cheapest_option(search, index, Amount::MIN).map_or(Cell::Shut, Cell::Open),
        }
    }
    is_fresh
}

/// Whether one of its allocations alone would cost places that are wanted. Trying it out costs far more than this.
fn is_plainly_needed(search: &HeroSearch<'_>, unit: usize) -> bool {
    search.allocations(unit).filter(|allocation| allocation.removals == 1).any(|allocation| {
        let mut room = search.tx.cluster[allocation.node].free.clone();
        room.add(&allocation.load.request, -1);
        let total = search.slot_count.total_with(allocation.node, &room);
        total < search.slot_count.total.min(search.slot_count.want.count)
    })
}

/// Gives back each unit if things are `still_fine` without it: the lowest donors' first, and of those the dearest.
pub fn spare_gently(
    search: &mut HeroSearch<'_>,
    mut taken: Vec<usize>,
    mut still_fine: impl FnMut(&mut HeroSearch<'_>) -> bool,
) -> Vec<usize> {
    taken.sort_by_cached_key(|&unit| (search.policy.level_of(unit), Reverse(search.units[unit].work)));
    taken.retain(|&unit| is_plainly_needed(search, unit) || !search.spare(&[unit], &mut still_fine));
    taken
}

/// Says whether it changed anything.
fn take_round(
    search: &mut HeroSearch<'_>,
    mut heap: BinaryHeap<Reverse<(Amount, usize)>>,
    level: Amount,
    cells: &mut [Cell],
    taken: &mut Vec<usize>,
) -> bool {
    let mut changed = false;
    while search.slot_count.missing() > 0
        && let Some(Reverse((cost, cell))) = heap.pop()
    {
        match &cells[cell] {
            Cell::Shut => continue,
            Cell::Open(known) if known.is_only_way && level_after(search, known) < level => continue,
            _ => {}
        }
        let option = cheapest_option(search, cell, level).filter(|option| level_after(search, option) >= level);
        let Some(option) = option else { continue };
        if option.cost() > cost {
            heap.push(Reverse((option.cost(), cell)));
            continue;
        }
        changed = true;
        let count = option.units.iter().take_while(|&&unit| search.try_take(unit)).count();
        if count < option.units.len() {
            search.take_all(&option.units[..count], false);
            cells[cell] = Cell::Shut;
            continue;
        }
        let allocations = option.units.iter().flat_map(|&unit| search.allocations(unit));
        let mut touched: SmallVec<[usize; 8]> =
            allocations.filter_map(|pod| search.slot_count.cell_of(pod.node)).collect();
        touched.sort_unstable();
        touched.dedup();
        touched.retain(|cell| !matches!(cells[*cell], Cell::Shut));
        for &cell in touched.iter() {
            cells[cell] = Cell::Changed;
        }
        heap.extend(
            touched.into_iter().filter_map(|cell| Some(Reverse((cheapest_option(search, cell, level)?.cost(), cell)))),
        );
        taken.extend(option.units);
    }
    changed
}

/// The highest level above which the donors of these openings have half of what the missing places need at least.
fn water_level(search: &HeroSearch<'_>, openings: &[(usize, &NodeOption)], haste: Amount) -> Amount {
    let per_place = |option: &NodeOption| option.amount / Amount::from(option.places.max(1));
    let mut amounts: Vec<Amount> = openings.iter().map(|(_, option)| per_place(option)).collect();
    amounts.sort_unstable();
    let wanted =
        amounts.iter().cycle().take(search.slot_count.missing() as usize).sum::<Amount>().saturating_mul(haste) / 2;
    let donors: IndexSet<usize> = openings
        .iter()
        .flat_map(|(_, option)| &option.units)
        .map(|&unit| search.policy.candidates[unit].donor)
        .collect();
    let mut enough = 0;
    let mut too_high = FULL + 1;
    while enough + 1 < too_high {
        let level = Amount::midpoint(enough, too_high);
        let above: Amount = donors.iter().map(|&donor| search.policy.above(donor, level)).sum();
        if above >= wanted { enough = level } else { too_high = level }
    }
    enough
}

/// That of the donor which it leaves lowest.
fn level_after(search: &HeroSearch<'_>, option: &NodeOption) -> Amount {
    let candidate = || option.units.iter().map(|&unit| &search.policy.candidates[unit]);
    let loss = |donor| candidate().filter(|candidate| candidate.donor == donor).map(|candidate| candidate.amount).sum();
    candidate()
        .filter(|candidate| candidate.amount > 0)
        .map(|candidate| search.policy.level(candidate.donor, loss(candidate.donor)))
        .min()
        .unwrap_or(FULL)
}

/// The cheapest way to the cell's next slice. Victims that keep their donors at the level are preferred.
fn cheapest_option(search: &HeroSearch<'_>, cell: usize, level: Amount) -> Option<NodeOption> {
    let nodes = &search.slot_count.want.cells[cell];
    let lacking = search.slot_count.lacking_in(cell);
    if let [node] = nodes[..] {
        return option_on(search, node, lacking, level).filter(|option| option.places >= lacking);
    }
    let mut openings: Vec<NodeOption> =
        nodes.iter().filter_map(|&node| option_on(search, node, lacking, level)).collect();
    openings.sort_by_cached_key(|option| (level_after(search, option) < level, option.cost()));
    let mut all = NodeOption::default();
    for option in openings {
        all.places += option.places;
        all.work += option.work;
        all.amount += option.amount;
        all.units.extend(option.units);
        if all.places >= lacking {
            all.units.sort_unstable();
            all.units.dedup();
            return Some(all);
        }
    }
    None
}

/// For up to `wanted` more places on the node.
fn option_on(search: &HeroSearch<'_>, node: NodeId, wanted: u32, level: Amount) -> Option<NodeOption> {
    let want = &search.slot_count.want;
    let before = search.slot_count.places_on(node);
    let request = |victim: &NodeVictim| &search.tx.allocations[victim.allocation].load.request;
    let mut node_victims = open_node_victims(search, node, level);
    let all = node_victims.len();
    let mut room = search.tx.cluster[node].free.clone();
    let enough = node_victims.iter().position(|(victim, _)| {
        room.add(request(victim), 1);
        want.places(&room) >= before + wanted
    });
    node_victims.truncate(enough.map_or(node_victims.len(), |last| last + 1));
    let places = want.places(&room).checked_sub(before).filter(|places| *places > 0)?;
    let mut option = NodeOption { places, is_only_way: node_victims.len() == all, ..NodeOption::default() };
    // A gang's other nodes are worth something only while places are missing.
    let useful = want.request.get(search.policy.donors.main).saturating_mul(search.slot_count.missing().max(1).into());
    for (node_victim, unit) in node_victims.iter().rev() {
        room.add(request(node_victim), -1);
        if want.places(&room) >= before + places {
            option.is_only_way = false;
            continue;
        }
        room.add(request(node_victim), 1);
        let here = request(node_victim).get(search.policy.donors.main);
        let all = search.policy.candidates[*unit].amount;
        let work = search.units[*unit].work;
        option.work += if here > 0 { work.saturating_mul(here) / all.min(useful).max(here) } else { work };
        option.amount += here;
        if !option.units.contains(unit) {
            option.units.push(*unit);
        }
    }
    // Members come before their whole gang, which they could not follow.
    option.units.sort_unstable();
    Some(option)
}

/// The node's allocations that may go, each with the unit that takes it.
fn open_node_victims(search: &HeroSearch<'_>, node: NodeId, level: Amount) -> SmallVec<[(NodeVictim, usize); 8]> {
    let mut node_victims = SmallVec::<[(NodeVictim, usize); 8]>::new();
    for &node_victim in search.policy.node_victims[node.slot()]
        .iter()
        .filter(|victim| search.tx.allocations[victim.allocation].removals == 0)
    {
        let NodeVictim { whole, single, .. } = node_victim;
        let siblings = || node_victims.iter().filter(|(other, unit)| other.whole == whole && *unit != whole).count();
        let unit = single.filter(|&single| search.surplus_of(single) as usize > siblings()).unwrap_or(whole);
        if !search.is_taken[unit] && search.policy.admits(unit) && search.policy.is_above_floor(unit) {
            node_victims.push((node_victim, unit));
        }
    }
    if node_victims.len() > 1 && level > Amount::MIN {
        node_victims.sort_by_key(|&(_, unit)| search.policy.level_without(unit) < level);
    }

    node_victims
}
