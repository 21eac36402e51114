//! Chooses victims node by node until there are enough places.
//!
//! It goes in rounds. Each sets a level below which no donor is taken, such that about half of what is missing can be
//! had above it, and takes the cheapest openings that keep to it. So donors sink together, and lose the least work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::candidates::{HeroVictimSearch, NodeVictim};
use super::donors::FULL;
use crate::engine::state::cluster::NodeId;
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

impl HeroVictimSearch<'_> {
    /// Takes units until no place is missing, or no more may go. It gives those that can't be spared.
    pub fn gather(&mut self) -> Vec<usize> {
        let mut taken = Vec::new();
        let mut haste = 1;
        let mut cells: Vec<Cell> = (0..self.slot_count.want.cells.len()).map(|_| Cell::Changed).collect();
        while self.slot_count.missing() > 0 {
            let is_fresh = self.look_again(&mut cells);
            let openings: Vec<(usize, &NodeOption)> =
                (0..).zip(&cells).filter_map(|(index, cell)| Some((index, cell.node_option()?))).collect();
            let Some(gentlest) = openings.iter().map(|(_, node_option)| self.level_after(node_option)).max() else {
                break;
            };
            let level = self.water_level(&openings, haste).min(gentlest);
            let missing = self.slot_count.missing();
            let heap: BinaryHeap<_> =
                openings.iter().map(|(cell, node_option)| Reverse((node_option.cost(), *cell))).collect();
            let all = heap.iter().map(|Reverse((_, cell))| Reverse((0, *cell))).collect();
            if self.take_round(heap, level, &mut cells, &mut taken) {
                haste = if (missing - self.slot_count.missing()) * 4 < missing {
                    Amount::min(haste * 2, 1 << 20)
                } else {
                    1
                };
            } else if is_fresh {
                // Another choice on the gentlest cell has crowded that one out.
                self.take_round(all, Amount::MIN, &mut cells, &mut taken);
                break;
            } else {
                for cell in cells.iter_mut().filter(|cell| cell.node_option().is_some()) {
                    *cell = Cell::Changed;
                }
            }
        }
        let enough = self.slot_count.total.min(self.slot_count.want.count);
        self.give_back(taken, |search| search.slot_count.total >= enough)
    }

    /// It says whether all openings are up to date. Of many cells, only those that have changed are looked at.
    fn look_again(&self, cells: &mut [Cell]) -> bool {
        let are_few = cells.len() <= FEW_CELLS;
        let mut is_fresh = true;
        for (index, cell) in cells.iter_mut().enumerate() {
            match cell {
                Cell::Shut => {}
                Cell::Open(_) if !are_few => is_fresh = false,
                _ => *cell = self.node_option(index, Amount::MIN).map_or(Cell::Shut, Cell::Open),
            }
        }
        is_fresh
    }

    /// Whether one of its allocations alone would cost places that are wanted. Trying it out costs far more than this.
    fn is_plainly_needed(&self, unit: usize) -> bool {
        let allocations = self.units[unit].allocations.iter().map(|&allocation| &self.tx.allocations[allocation]);
        allocations.filter(|allocation| allocation.removals == 1).any(|allocation| {
            let mut room = self.tx.cluster[allocation.node].free.clone();
            room.add(&allocation.load.request, -1);
            let total = self.slot_count.total_with(allocation.node, &room);
            total < self.slot_count.total.min(self.slot_count.want.count)
        })
    }

    /// Gives back each unit if things are `still_fine` without it: the lowest donors' first, and of those the dearest.
    pub fn give_back(&mut self, mut taken: Vec<usize>, mut still_fine: impl FnMut(&mut Self) -> bool) -> Vec<usize> {
        taken.sort_by_cached_key(|&unit| (self.level(self.candidates[unit].donor, 0), Reverse(self.units[unit].work)));
        taken.retain(|&unit| {
            if self.is_plainly_needed(unit) {
                return true;
            }
            self.take(unit, false);
            let is_needed = !still_fine(self);
            if is_needed {
                self.take(unit, true);
            }
            is_needed
        });
        taken
    }

    /// Says whether it changed anything.
    fn take_round(
        &mut self,
        mut heap: BinaryHeap<Reverse<(Amount, usize)>>,
        level: Amount,
        cells: &mut [Cell],
        taken: &mut Vec<usize>,
    ) -> bool {
        let mut changed = false;
        while self.slot_count.missing() > 0
            && let Some(Reverse((cost, cell))) = heap.pop()
        {
            match &cells[cell] {
                Cell::Shut => continue,
                Cell::Open(known) if known.is_only_way && self.level_after(known) < level => continue,
                _ => {}
            }
            let option = self.node_option(cell, level).filter(|node_option| self.level_after(node_option) >= level);
            let Some(option) = option else { continue };
            if option.cost() > cost {
                heap.push(Reverse((option.cost(), cell)));
                continue;
            }
            changed = true;
            let count = option.units.iter().take_while(|&&unit| self.try_take(unit)).count();
            if count < option.units.len() {
                self.take_all(&option.units[..count], false);
                cells[cell] = Cell::Shut;
                continue;
            }
            let allocations = option.units.iter().flat_map(|&unit| &self.units[unit].allocations);
            let mut touched: SmallVec<[usize; 8]> = allocations
                .filter_map(|&allocation| self.slot_count.cell_of(self.tx.allocations[allocation].node))
                .collect();
            touched.sort_unstable();
            touched.dedup();
            touched.retain(|cell| !matches!(cells[*cell], Cell::Shut));
            for &cell in touched.iter() {
                cells[cell] = Cell::Changed;
            }
            heap.extend(
                touched.into_iter().filter_map(|cell| Some(Reverse((self.node_option(cell, level)?.cost(), cell)))),
            );
            taken.extend(option.units);
        }
        changed
    }

    /// The highest level above which the donors of these openings have half of what the missing places need at least.
    fn water_level(&self, openings: &[(usize, &NodeOption)], haste: Amount) -> Amount {
        let per_place = |node_option: &NodeOption| node_option.amount / Amount::from(node_option.places.max(1));
        let mut amounts: Vec<Amount> = openings.iter().map(|(_, node_option)| per_place(node_option)).collect();
        amounts.sort_unstable();
        let wanted =
            amounts.iter().cycle().take(self.slot_count.missing() as usize).sum::<Amount>().saturating_mul(haste) / 2;
        let donors: IndexSet<usize> = openings
            .iter()
            .flat_map(|(_, node_option)| &node_option.units)
            .map(|&unit| self.candidates[unit].donor)
            .collect();
        let mut enough = 0;
        let mut too_high = FULL + 1;
        while enough + 1 < too_high {
            let level = Amount::midpoint(enough, too_high);
            let above: Amount = donors.iter().map(|&donor| self.above(donor, level)).sum();
            if above >= wanted { enough = level } else { too_high = level }
        }
        enough
    }

    /// That of the donor which it leaves lowest.
    fn level_after(&self, option: &NodeOption) -> Amount {
        let candidate = || option.units.iter().map(|&unit| &self.candidates[unit]);
        let loss =
            |donor| candidate().filter(|candidate| candidate.donor == donor).map(|candidate| candidate.amount).sum();
        candidate()
            .filter(|candidate| candidate.amount > 0)
            .map(|candidate| self.level(candidate.donor, loss(candidate.donor)))
            .min()
            .unwrap_or(FULL)
    }

    /// The cheapest way to the cell's next slice. Victims that keep their donors at the level are preferred.
    fn node_option(&self, cell: usize, level: Amount) -> Option<NodeOption> {
        let nodes = &self.slot_count.want.cells[cell];
        let lacking = self.slot_count.lacking_in(cell);
        if let [node] = nodes[..] {
            return self.option_on(node, lacking, level).filter(|node_option| node_option.places >= lacking);
        }
        let mut openings: Vec<NodeOption> =
            nodes.iter().filter_map(|&node| self.option_on(node, lacking, level)).collect();
        openings.sort_by_cached_key(|node_option| (self.level_after(node_option) < level, node_option.cost()));
        let mut all = NodeOption::default();
        for node_option in openings {
            (all.places, all.work, all.amount) =
                (all.places + node_option.places, all.work + node_option.work, all.amount + node_option.amount);
            all.units.extend(node_option.units);
            if all.places >= lacking {
                all.units.sort_unstable();
                all.units.dedup();
                return Some(all);
            }
        }
        None
    }

    /// For up to `wanted` more places on the node.
    fn option_on(&self, node: NodeId, wanted: u32, level: Amount) -> Option<NodeOption> {
        let want = &self.slot_count.want;
        let before = self.slot_count.places_on(node);
        let request = |victim: &NodeVictim| &self.tx.allocations[victim.allocation].load.request;
        let mut node_victims = self.open_node_victims(node, level);
        let all = node_victims.len();
        let mut room = self.tx.cluster[node].free.clone();
        let enough = node_victims.iter().position(|(victim, _)| {
            room.add(request(victim), 1);
            want.places(&room) >= before + wanted
        });
        node_victims.truncate(enough.map_or(node_victims.len(), |last| last + 1));
        let places = want.places(&room).checked_sub(before).filter(|places| *places > 0)?;
        let mut option = NodeOption { places, is_only_way: node_victims.len() == all, ..NodeOption::default() };
        // A gang's other nodes are worth something only while places are missing.
        let useful = want.request.get(self.donors.main).saturating_mul(self.slot_count.missing().max(1).into());
        for (node_victim, unit) in node_victims.iter().rev() {
            room.add(request(node_victim), -1);
            if want.places(&room) >= before + places {
                option.is_only_way = false;
                continue;
            }
            room.add(request(node_victim), 1);
            let here = request(node_victim).get(self.donors.main);
            let all = self.candidates[*unit].amount;
            let work = self.units[*unit].work;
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
    fn open_node_victims(&self, node: NodeId, level: Amount) -> SmallVec<[(NodeVictim, usize); 8]> {
        let mut node_victims = SmallVec::<[(NodeVictim, usize); 8]>::new();
        for &node_victim in
            self.node_victims[node.slot()].iter().filter(|victim| self.tx.allocations[victim.allocation].removals == 0)
        {
            let siblings = || {
                node_victims
                    .iter()
                    .filter(|(victim, unit)| victim.whole == node_victim.whole && *unit != victim.whole)
                    .count()
            };
            let unit = node_victim
                .single
                .filter(|&single| self.surplus_of(single) as usize > siblings())
                .unwrap_or(node_victim.whole);
            if self.is_open(unit) && self.is_above_floor(unit) {
                node_victims.push((node_victim, unit));
            }
        }
        if node_victims.len() > 1 && level > Amount::MIN {
            node_victims.sort_by_key(|&(_, unit)| {
                self.level(self.candidates[unit].donor, self.candidates[unit].amount) < level
            });
        }

        node_victims
    }
}
