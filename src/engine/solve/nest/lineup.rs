//! The order in which a part tries the domains of one level.

use std::cmp::Reverse;
use std::sync::Arc;

use super::plan::{Measure, Plan, Unit};
use crate::engine::atlas::Level;
use crate::engine::cluster::NodeId;
use crate::engine::solve::Solver;
use crate::engine::solve::task::Scope;
use crate::engine::vacancies::Vacancies;
use crate::model::IndexMap;

/// The least is the best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    /// It has too little room on the nodes that the members prefer.
    is_shunned: bool,
    score: Reverse<Option<i64>>,
    /// Pods that use no accelerator would keep others from them.
    strands: bool,
    /// For a part that wanted one domain of a lower level, how many of those it needs here.
    pieces: Option<usize>,
}

pub struct Lineup<'v> {
    /// Domains that have room and haven't been looked at, the tightest first.
    counted: Box<dyn Iterator<Item = u32> + 'v>,
    /// One of those that has this merit is better than all after it.
    ideal: Merit,
    unranked: IndexMap<u32, Vec<NodeId>>,
    /// The best last.
    ranked: Vec<Vec<NodeId>>,
}

impl<'v> Lineup<'v> {
    pub fn of(domains: IndexMap<u32, Vec<NodeId>>) -> Self {
        Lineup { counted: Box::new(std::iter::empty()), ideal: Merit::default(), unranked: domains, ranked: Vec::new() }
    }

    pub fn counted(vacancies: &'v Vacancies, measure: Measure, rung: usize, lower: Option<usize>) -> Self {
        let pieces = lower.map(|lower| vacancies.fewest_domains(lower, measure.wanted).unwrap_or(usize::MAX));
        Lineup {
            counted: Box::new(vacancies.domains_with(rung, measure.least)),
            ideal: Merit { pieces, ..Merit::default() },
            ..Lineup::of(IndexMap::default())
        }
    }
}

impl Solver<'_> {
    /// The cluster's counts of places, if they are the part's room.
    pub(super) fn count_vacancies(&mut self, plan: &Plan, part: usize, scope: &Scope) -> Option<Arc<Vacancies>> {
        let (Measure { unit: Unit::Pods(kind), least: 1.., .. }, Scope::Everywhere) = (plan.measures[part], scope)
        else {
            return None;
        };
        let (own, cluster) = (&self.ask.kinds[kind], &mut *self.trial.cluster);
        let is_biased = !Arc::ptr_eq(&self.filters[kind], &cluster.filter(&own.shape.rules));
        if is_biased || plan.minimum_only || !plan.anchors[part].is_empty() || !self.relations.is_empty() {
            return None;
        }
        // While they are shared, bringing them up to date would copy them.
        self.counted = None;
        let vacancies = cluster.vacancies(&plan.rules[part].as_ref()?.0.ladder, &own.shape.rules, &own.load);
        self.counted = Some((kind, vacancies.clone()));
        Some(vacancies)
    }

    /// The last counts, while nothing has been placed since.
    pub(super) fn vacancies_of(&self, kind: usize) -> Option<&Vacancies> {
        let (own, vacancies) = self.counted.as_ref()?;
        (*own == kind && self.cluster().is_current(vacancies)).then_some(vacancies)
    }

    /// The nodes of the next domain that may have room: by merit, and then the tightest.
    pub(super) fn next_best(
        &self,
        lineup: &mut Lineup<'_>,
        plan: &Plan,
        part: usize,
        level: &Level,
        lower: Option<&Level>,
    ) -> Option<Vec<NodeId>> {
        for domain in &mut lineup.counted {
            let nodes = self.usable_of(level.nodes_in(domain).iter().copied());
            if self.merit(plan, part, &nodes, lower) <= lineup.ideal {
                return Some(nodes);
            }
            lineup.unranked.insert(domain, nodes);
        }
        let measure = plan.measures[part];
        let rank = |(domain, nodes): (u32, Vec<NodeId>)| {
            let room = Some(self.room_for(plan, measure, &nodes)).filter(|room| *room >= measure.least)?;
            // A gang that can't start all its members goes where the most of them can follow.
            let slack = if plan.minimum_only { u32::MAX - room } else { room };
            Some(((self.merit(plan, part, &nodes, lower), slack, domain), nodes))
        };
        let mut ranked: Vec<_> = std::mem::take(&mut lineup.unranked).into_iter().filter_map(rank).collect();
        ranked.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        lineup.ranked.extend(ranked.into_iter().map(|(_, nodes)| nodes));
        lineup.ranked.pop()
    }

    fn merit(&self, plan: &Plan, part: usize, nodes: &[NodeId], lower: Option<&Level>) -> Merit {
        let (measure, kind) = (plan.measures[part], plan.main_kind(part));
        let needs_more_than = |some: &dyn Fn(NodeId) -> bool| {
            let some: Vec<NodeId> = nodes.iter().copied().filter(|&node| some(node)).collect();
            self.room_for(plan, measure, &some) < measure.least
        };
        let (filter, uses_accelerators) = (&self.filters[kind], !self.request(kind).accelerator_ids().is_empty());
        let score = |&node: &NodeId| self.relations.score(kind, node, true) + self.relations.score(kind, node, false);
        Merit {
            is_shunned: filter.has_favourites() && needs_more_than(&|node| filter.favours(node)),
            score: Reverse(if self.relations.is_indifferent(kind) { None } else { nodes.iter().map(score).max() }),
            strands: !uses_accelerators && needs_more_than(&|node| self.harm(kind, node) <= 0),
            pieces: lower.map(|level| self.fewest_domains(plan, measure, level, nodes)),
        }
    }
}
