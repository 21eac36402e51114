//! Finds victims by counting places, and has the solver prove that the hero fits without them.

use std::sync::Arc;

use super::raid::{Raid, Score};
use super::tally::{Tally, Want};
use crate::engine::Engine;
use crate::engine::ask::Ask;
use crate::engine::cluster::NodeId;
use crate::engine::reserve::Rooms;
use crate::model::{Closeness, IndexMap};

/// Further sizes of pod are left to the solver.
const MAX_SIZES: usize = 8;
/// So many domains' victims are put to the solver.
const MAX_PROOFS: usize = 8;
/// Where counting doesn't tell, the solver is asked about single victims only for a gang of up to so many pods.
const SMALL_HERO: u32 = 64;

/// An ask as far as it can be counted.
pub struct Outline {
    /// By size of pod, the largest first.
    pub wants: Vec<Want>,
    /// The rule that keeps all pods of the first size in one domain, and the nodes of those that are placed.
    pub bound: Option<(Closeness, Vec<NodeId>)>,
    /// Whether the gang fits just if the count says so.
    is_exact: bool,
}

impl Engine {
    /// The nodes by domain of the widest level that the rule allows. With anchors, only the domain of most of them.
    pub(super) fn domains_under(&mut self, rule: &Closeness, anchors: &[NodeId], nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
        let levels = self.cluster.levels(&rule.ladder);
        let Some(level) = levels.rungs.iter().rfind(|level| Some(level.height) <= rule.limit) else {
            return Vec::new();
        };
        let mut domains = level.split(nodes);
        if let Some((home, _)) = level.split(anchors).into_iter().max_by_key(|(_, anchors)| anchors.len()) {
            domains.retain(|domain, _| *domain == home);
        }
        domains.into_values().collect()
    }

    pub(super) fn outline(&mut self, ask: &Ask) -> Outline {
        let mut sizes = IndexMap::<_, Vec<usize>>::default();
        for (index, kind) in ask.batches.iter().map(|batch| &ask.kinds[batch.kind]).enumerate() {
            sizes.entry((&kind.shape.footprint.requests, &kind.shape.rules.selector)).or_default().push(index);
        }
        sizes.sort_by_cached_key(|_, batches| ask.batches[batches[0]].kind);
        let parts = &ask.layout.parts;
        let path = |batch: usize| std::iter::successors(Some(ask.batches[batch].part), |&part| parts.get(part)?.parent);
        let limit = |part: usize| parts.get(part)?.closeness.as_ref().filter(|rule| rule.limit.is_some());
        let (mut wants, mut bound, mut has_slices) = (Vec::new(), None, false);
        for batches in sizes.values().take(MAX_SIZES) {
            let pods_in = |part| {
                batches.iter().filter(|&&own| path(own).any(|own| own == part)).map(|&own| ask.batches[own].count).sum()
            };
            let (index, count) =
                (ask.batches[batches[0]].kind, batches.iter().map(|&own| ask.batches[own].count).sum::<u32>());
            let nodes: Vec<NodeId> = self.cluster.filter(&ask.kinds[index].shape.rules).nodes().collect();
            let limited = path(batches[0]).filter_map(|part| Some((part, limit(part)?, pods_in(part))));
            let (wide, narrow): (Vec<(usize, &Closeness, u32)>, Vec<_>) =
                limited.partition(|(.., pods)| *pods == count);
            if let Some((part, rule, _)) = wide.first().filter(|_| wants.is_empty()) {
                let anchors = parts[*part].anchors.iter().filter_map(|name| self.cluster.find(name));
                bound = Some((Closeness::clone(rule), anchors.collect()));
            }
            let (slice, cells) = match narrow.first() {
                Some((_, rule, pods)) => (*pods, self.domains_under(rule, &[], &nodes)),
                None => (1, nodes.iter().map(|&node| vec![node]).collect()),
            };
            has_slices |= !narrow.is_empty();
            let is_solitary = ask.has_relations
                && nodes.first().is_some_and(|&node| self.solver(ask).relations.is_solitary(index, node));
            let (request, most_per_node) =
                (ask.kinds[index].load.request.iter().collect(), if is_solitary { 1 } else { count });
            let count = if sizes.len() == 1 { count.min(ask.missing.total.max(1)) } else { count };
            wants.push(Want { request, count, most_per_node, slice: slice.max(1), cells });
        }
        Outline {
            wants,
            bound,
            is_exact: ask.kinds.len() == 1 && !ask.has_relations && !has_slices && parts.len() <= 1,
        }
    }
}

impl Want {
    fn within(&self, domain: &[NodeId]) -> Want {
        let cells = match self.slice {
            1 => domain.iter().map(|&node| vec![node]).collect(),
            _ => self
                .cells
                .iter()
                .filter(|cell| cell.iter().all(|node| domain.binary_search(node).is_ok()))
                .cloned()
                .collect(),
        };
        Want { request: self.request.clone(), cells, ..*self }
    }
}

impl Raid<'_> {
    /// The victims that the present pass allows, and the gang's place without them. They stay taken.
    pub fn search(
        &mut self,
        ask: &Arc<Ask>,
        outline: &Outline,
        place: &impl Fn(&mut Engine) -> Option<Rooms>,
    ) -> Option<(Vec<usize>, Rooms)> {
        let first = outline.wants.first()?;
        let firsts: Vec<Want> = match &outline.bound {
            None => vec![first.clone()],
            Some((rule, anchors)) => {
                let mut nodes: Vec<NodeId> = first.nodes().collect();
                nodes.sort_unstable();
                self.engine.domains_under(rule, anchors, &nodes).iter().map(|domain| first.within(domain)).collect()
            }
        };
        let is_small = ask.pods() <= SMALL_HERO;
        let mut fits =
            |raid: &mut Self| raid.tally.missing() == 0 && (outline.is_exact || raid.engine.solver(ask).probe());
        let donors: Vec<usize> = (0..self.donors.list.len()).filter(|_| firsts.len() > 1).collect();
        let mut sets: Vec<(bool, Score, Vec<usize>, &Want)> = Vec::new();
        for want in &firsts {
            let (mut set, mut is_enough) = self.count_out(want, &outline.wants[1..], 0);
            if firsts.len() <= MAX_PROOFS && (outline.is_exact || is_small) {
                is_enough &= fits(self);
                (is_enough, set) = self
                    .refine(set, is_enough, outline.is_exact, &mut fits)
                    .map_or((false, Vec::new()), |set| (true, set));
            }
            sets.push((!is_enough, self.score(&set, &donors), set.clone(), want));
            self.take_all(&set, false);
        }
        sets.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        for (_, _, set, want) in sets.iter().take(MAX_PROOFS).filter(|(is_short, ..)| !is_short) {
            self.tally = Tally::new(Want::clone(want), &self.engine.cluster);
            self.take_all(set, true);
            let is_unrefined = firsts.len() > MAX_PROOFS && outline.is_exact;
            let set = if is_unrefined { self.refine(set.clone(), true, true, &mut fits)? } else { set.clone() };
            if let Some(found) = self.prove(set, ask, outline, place) {
                return Some(found);
            }
        }
        if outline.is_exact {
            return None;
        }
        // The count has missed a rule. So ever more places are opened, and in the end all.
        let want = sets.first().filter(|(is_short, ..)| !is_short).map_or(first, |(.., want)| want);
        for extra in std::iter::successors(Some(want.slice), |extra| extra.checked_mul(4)) {
            let (set, is_enough) = self.count_out(want, &outline.wants[1..], extra);
            match self.prove(set, ask, outline, place) {
                None if is_enough => {}
                None => break,
                found => return found,
            }
        }
        let mut units: Vec<usize> = (0..self.units.len()).filter(|&unit| self.units[unit].class.whole).collect();
        units.sort_by_key(|&unit| self.units[unit].work);
        units.retain(|&unit| self.try_take(unit));
        self.prove(units, ask, outline, place)
    }

    /// Takes victims for one size after another, and says whether they are enough. It leaves the first size's tally.
    fn count_out(&mut self, first: &Want, rest: &[Want], extra: u32) -> (Vec<usize>, bool) {
        let (mut taken, mut is_enough, mut filled) = (Vec::new(), true, Vec::new());
        for (index, want) in [first].into_iter().chain(rest).enumerate() {
            self.tally =
                Tally::new(Want { count: want.count.saturating_add(extra), ..want.clone() }, &self.engine.cluster);
            taken.extend(self.gather());
            is_enough &= self.tally.missing() == 0;
            let mut left = if index < rest.len() { want.count } else { 0 };
            for node in want.nodes() {
                let count = self.tally.places_on(node).min(left);
                left -= count;
                filled.extend((count > 0).then_some((node, &want.request, i64::from(count))));
                self.engine.cluster.set_aside(node, &want.request, count.into());
            }
        }
        filled.into_iter().for_each(|(node, request, count)| self.engine.cluster.set_aside(node, request, -count));
        if !rest.is_empty() {
            self.tally = Tally::new(first.clone(), &self.engine.cluster);
        }
        (taken, is_enough)
    }

    /// The set is taken. If the gang has no place, it is given back; otherwise all is that the gang can do without.
    fn prove(
        &mut self,
        set: Vec<usize>,
        ask: &Arc<Ask>,
        outline: &Outline,
        place: &impl Fn(&mut Engine) -> Option<Rooms>,
    ) -> Option<(Vec<usize>, Rooms)> {
        let Some(rooms) = place(self.engine) else {
            self.take_all(&set, false);
            return None;
        };
        if outline.is_exact {
            return Some((set, rooms));
        }
        let is_in_the_way = |raid: &Self, unit: usize| {
            let nodes = raid.units[unit].seats.iter().map(|&seat| raid.engine.residents[seat].seat.node);
            nodes.into_iter().any(|node| rooms.contains_key(&node))
        };
        let (near, far): (Vec<usize>, Vec<usize>) = set.iter().partition(|&&unit| is_in_the_way(self, unit));
        self.take_all(&far, false);
        let needed = if far.is_empty() || !ask.has_relations || place(self.engine).is_some() {
            near.clone()
        } else {
            self.take_all(&far, true);
            set.clone()
        };
        let needed = match () {
            () if ask.pods() <= SMALL_HERO => self.give_back(needed, |raid| place(raid.engine).is_some()),
            () if ask.has_relations => needed,
            () => self.spare_beside(needed, &rooms),
        };
        let rooms = place(self.engine).unwrap_or(rooms);
        Some((needed, rooms))
    }

    /// Gives back the units that leave the gang these rooms.
    fn spare_beside(&mut self, mut taken: Vec<usize>, rooms: &Rooms) -> Vec<usize> {
        taken.sort_by_key(|&unit| std::cmp::Reverse(self.units[unit].work));
        taken.retain(|&unit| {
            self.take(unit, false);
            let nodes = self.units[unit].seats.iter().map(|&seat| self.engine.residents[seat].seat.node);
            let is_needed = nodes
                .into_iter()
                .any(|node| rooms.get(&node).is_some_and(|room| !self.engine.cluster[node].free.covers(room)));
            if is_needed {
                self.take(unit, true);
            }
            is_needed
        });
        taken
    }
}
