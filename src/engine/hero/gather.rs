//! Chooses victims node by node until there are enough places.
//!
//! It goes in rounds. Each sets a level below which no donor is taken, such that about half of what is missing can be
//! had above it, and takes the cheapest openings that keep to it. So donors sink together, and lose the least work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::donors::FULL;
use super::raid::{Lodger, Raid};
use crate::engine::cluster::NodeId;
use crate::model::{Amount, IndexSet};

const FEW_CELLS: usize = 256;

enum Cell {
    Changed,
    /// Its cheapest opening. Victims elsewhere may since have changed its cost, or brought a donor to its floor.
    Open(Opening),
    Shut,
}

impl Cell {
    fn opening(&self) -> Option<&Opening> {
        if let Cell::Open(opening) = self { Some(opening) } else { None }
    }
}

/// Victims without whom one cell has more places.
#[derive(Default)]
struct Opening {
    units: SmallVec<[usize; 4]>,
    places: u32,
    /// Lost work, and the main resource, as far as they are these places' share of their gangs'.
    work: Amount,
    amount: Amount,
    /// It takes all that may go, so no level gives a better one.
    is_only_way: bool,
}

impl Opening {
    fn cost(&self) -> Amount {
        self.work / Amount::from(self.places.max(1))
    }
}

impl Raid<'_> {
    /// Takes units until the tally lacks nothing, or no more may go. It gives those that can't be spared.
    pub fn gather(&mut self) -> Vec<usize> {
        let (mut taken, mut haste) = (Vec::new(), 1);
        let mut cells: Vec<Cell> = (0..self.tally.want.cells.len()).map(|_| Cell::Changed).collect();
        while self.tally.missing() > 0 {
            let is_fresh = self.look_again(&mut cells);
            let openings: Vec<(usize, &Opening)> =
                (0..).zip(&cells).filter_map(|(index, cell)| Some((index, cell.opening()?))).collect();
            let Some(gentlest) = openings.iter().map(|(_, own)| self.level_after(own)).max() else { break };
            let (level, missing) = (self.water_level(&openings, haste).min(gentlest), self.tally.missing());
            let heap: BinaryHeap<_> = openings.iter().map(|(cell, own)| Reverse((own.cost(), *cell))).collect();
            let all = heap.iter().map(|Reverse((_, cell))| Reverse((0, *cell))).collect();
            if self.take_round(heap, level, &mut cells, &mut taken) {
                haste =
                    if (missing - self.tally.missing()) * 4 < missing { Amount::min(haste * 2, 1 << 20) } else { 1 };
            } else if is_fresh {
                // Another choice on the gentlest cell has crowded that one out.
                self.take_round(all, Amount::MIN, &mut cells, &mut taken);
                break;
            } else {
                cells.iter_mut().filter(|cell| cell.opening().is_some()).for_each(|cell| *cell = Cell::Changed);
            }
        }
        let enough = self.tally.total.min(self.tally.want.count);
        self.give_back(taken, |raid| raid.tally.total >= enough)
    }

    /// It says whether all openings are up to date. Of many cells, only those that have changed are looked at.
    fn look_again(&self, cells: &mut [Cell]) -> bool {
        let (are_few, mut is_fresh) = (cells.len() <= FEW_CELLS, true);
        for (index, cell) in cells.iter_mut().enumerate() {
            match cell {
                Cell::Shut => {}
                Cell::Open(_) if !are_few => is_fresh = false,
                _ => *cell = self.opening(index, Amount::MIN).map_or(Cell::Shut, Cell::Open),
            }
        }
        is_fresh
    }

    /// Whether one of its seats alone would cost places that are wanted. Trying it out costs far more than this.
    fn is_plainly_needed(&self, unit: usize) -> bool {
        let residents = self.units[unit].seats.iter().map(|&seat| &self.engine.residents[seat]);
        residents.filter(|own| own.lifts == 1).any(|own| {
            let mut room = self.engine.cluster[own.seat.node].free.clone();
            room.add(&own.seat.load.request, -1);
            let total = self.tally.total_with(own.seat.node, &room);
            total < self.tally.total.min(self.tally.want.count)
        })
    }

    /// Gives back each unit if things are `still_fine` without it: the lowest donors' first, and of those the dearest.
    pub fn give_back(&mut self, mut taken: Vec<usize>, mut still_fine: impl FnMut(&mut Self) -> bool) -> Vec<usize> {
        taken.sort_by_cached_key(|&unit| (self.level(self.prey[unit].donor, 0), Reverse(self.units[unit].work)));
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
        while self.tally.missing() > 0
            && let Some(Reverse((cost, cell))) = heap.pop()
        {
            match &cells[cell] {
                Cell::Shut => continue,
                Cell::Open(known) if known.is_only_way && self.level_after(known) < level => continue,
                _ => {}
            }
            let opening = self.opening(cell, level).filter(|own| self.level_after(own) >= level);
            let Some(opening) = opening else { continue };
            if opening.cost() > cost {
                heap.push(Reverse((opening.cost(), cell)));
                continue;
            }
            changed = true;
            let count = opening.units.iter().take_while(|&&unit| self.try_take(unit)).count();
            if count < opening.units.len() {
                self.take_all(&opening.units[..count], false);
                cells[cell] = Cell::Shut;
                continue;
            }
            let seats = opening.units.iter().flat_map(|&unit| &self.units[unit].seats);
            let mut touched: SmallVec<[usize; 8]> =
                seats.filter_map(|&seat| self.tally.cell_of(self.engine.residents[seat].seat.node)).collect();
            touched.sort_unstable();
            touched.dedup();
            touched.retain(|cell| !matches!(cells[*cell], Cell::Shut));
            touched.iter().for_each(|&cell| cells[cell] = Cell::Changed);
            heap.extend(
                touched.into_iter().filter_map(|cell| Some(Reverse((self.opening(cell, level)?.cost(), cell)))),
            );
            taken.extend(opening.units);
        }
        changed
    }

    /// The highest level above which the donors of these openings have half of what the missing places need at least.
    fn water_level(&self, openings: &[(usize, &Opening)], haste: Amount) -> Amount {
        let per_place = |own: &Opening| own.amount / Amount::from(own.places.max(1));
        let mut amounts: Vec<Amount> = openings.iter().map(|(_, own)| per_place(own)).collect();
        amounts.sort_unstable();
        let wanted =
            amounts.iter().cycle().take(self.tally.missing() as usize).sum::<Amount>().saturating_mul(haste) / 2;
        let donors: IndexSet<usize> =
            openings.iter().flat_map(|(_, own)| &own.units).map(|&unit| self.prey[unit].donor).collect();
        let (mut enough, mut too_high) = (0, FULL + 1);
        while enough + 1 < too_high {
            let level = Amount::midpoint(enough, too_high);
            let above: Amount = donors.iter().map(|&donor| self.above(donor, level)).sum();
            if above >= wanted { enough = level } else { too_high = level }
        }
        enough
    }

    /// That of the donor which it leaves lowest.
    fn level_after(&self, opening: &Opening) -> Amount {
        let prey = || opening.units.iter().map(|&unit| &self.prey[unit]);
        let loss = |donor| prey().filter(|own| own.donor == donor).map(|own| own.amount).sum();
        prey().filter(|own| own.amount > 0).map(|own| self.level(own.donor, loss(own.donor))).min().unwrap_or(FULL)
    }

    /// The cheapest way to the cell's next slice. Victims that keep their donors at the level are preferred.
    fn opening(&self, cell: usize, level: Amount) -> Option<Opening> {
        let (nodes, lacking) = (&self.tally.want.cells[cell], self.tally.lacking_in(cell));
        if let [node] = nodes[..] {
            return self.opening_on(node, lacking, level).filter(|own| own.places >= lacking);
        }
        let mut openings: Vec<Opening> =
            nodes.iter().filter_map(|&node| self.opening_on(node, lacking, level)).collect();
        openings.sort_by_cached_key(|own| (self.level_after(own) < level, own.cost()));
        let mut all = Opening::default();
        for own in openings {
            (all.places, all.work, all.amount) =
                (all.places + own.places, all.work + own.work, all.amount + own.amount);
            all.units.extend(own.units);
            if all.places >= lacking {
                all.units.sort_unstable();
                all.units.dedup();
                return Some(all);
            }
        }
        None
    }

    /// For up to `wanted` more places on the node.
    fn opening_on(&self, node: NodeId, wanted: u32, level: Amount) -> Option<Opening> {
        let (want, before) = (&self.tally.want, self.tally.places_on(node));
        let request = |own: &Lodger| &self.engine.residents[own.seat].seat.load.request;
        let mut lodgers = self.open_lodgers(node, level);
        let all = lodgers.len();
        let mut room = self.engine.cluster[node].free.clone();
        let enough = lodgers.iter().position(|(own, _)| {
            room.add(request(own), 1);
            want.places(&room) >= before + wanted
        });
        lodgers.truncate(enough.map_or(lodgers.len(), |last| last + 1));
        let places = want.places(&room).checked_sub(before).filter(|places| *places > 0)?;
        let mut opening = Opening { places, is_only_way: lodgers.len() == all, ..Opening::default() };
        // A gang's other nodes are worth something only while places are missing.
        let useful = want.request.get(self.donors.main).saturating_mul(self.tally.missing().max(1).into());
        for (lodger, unit) in lodgers.iter().rev() {
            room.add(request(lodger), -1);
            if want.places(&room) >= before + places {
                opening.is_only_way = false;
                continue;
            }
            room.add(request(lodger), 1);
            let (here, all, work) =
                (request(lodger).get(self.donors.main), self.prey[*unit].amount, self.units[*unit].work);
            opening.work += if here > 0 { work.saturating_mul(here) / all.min(useful).max(here) } else { work };
            opening.amount += here;
            if !opening.units.contains(unit) {
                opening.units.push(*unit);
            }
        }
        // Members come before their whole gang, which they could not follow.
        opening.units.sort_unstable();
        Some(opening)
    }

    /// The node's seats that may go, each with the unit that takes it.
    fn open_lodgers(&self, node: NodeId, level: Amount) -> SmallVec<[(Lodger, usize); 8]> {
        let mut lodgers = SmallVec::<[(Lodger, usize); 8]>::new();
        for &lodger in self.lodgers[node.slot()].iter().filter(|own| self.engine.residents[own.seat].lifts == 0) {
            let siblings =
                || lodgers.iter().filter(|(own, unit)| own.whole == lodger.whole && *unit != own.whole).count();
            let unit =
                lodger.single.filter(|&single| self.surplus_of(single) as usize > siblings()).unwrap_or(lodger.whole);
            if self.is_open(unit) && self.is_above_floor(unit) {
                lodgers.push((lodger, unit));
            }
        }
        if lodgers.len() > 1 && level > Amount::MIN {
            lodgers.sort_by_key(|&(_, unit)| self.level(self.prey[unit].donor, self.prey[unit].amount) < level);
        }

        lodgers
    }
}
