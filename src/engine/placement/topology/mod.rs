//! Topology: each part of a gang goes to the tightest domain that takes it, and its children to domains within that.

mod arrange;
mod domain_order;
mod exhaust;
mod miss;
mod plan;
mod slices;

pub use miss::TopologyMiss;

use std::sync::Arc;

use self::domain_order::DomainOrder;
use self::plan::{Measure, Plan};
use super::choose::{choose, every_set};
use super::task::{Scope, Task};
use super::{Failure, Solver};
use crate::engine::state::cluster::NodeId;
use crate::engine::state::topology_index::{Level, Levels};
use crate::model::{HashMap, IndexMap, IndexSet, TopologyRequest};

/// What looking at a node and sorting it into domains is taken to cost.
const STEPS_PER_NODE: usize = 20;

impl Solver<'_> {
    pub(super) fn nest(&mut self) -> Result<(), Failure> {
        let pod_sets = self.pod_sets;
        let everyone: Vec<u32> = pod_sets.batches.iter().map(|batch| batch.count).collect();
        if pod_sets.pods() <= pod_sets.missing.total.max(1) {
            return self.follow(&everyone, false);
        }
        // Elastic members must stay near the rest, so a domain that takes them too is worth looking for first.
        if self.with_share(1, 4, |solver| solver.follow(&everyone, false)).is_ok() {
            return Ok(());
        }
        if pod_sets.layout.parts.len() == 1 {
            return self.follow(&everyone, true);
        }
        // The gang's own rule alone often settles it, however many ways there are to choose members.
        let relaxed = self.with_share(1, 4, |solver| solver.follow(&everyone, true));
        self.undo_to(0);
        if relaxed == Err(Failure::Impossible) {
            return relaxed;
        }
        let choices = choose(pod_sets);
        let Err(failure) = self.follow_any(&choices.sets) else { return Ok(()) };
        // Where order matters, a member that no need asks for may open a node to one that is needed.
        if choices.complete && !self.relations.is_ordered() {
            return Err(failure);
        }
        self.follow_any(&every_set(pod_sets).ok_or(Failure::Undecided)?)
    }

    fn follow_any(&mut self, sets: &[Vec<u32>]) -> Result<(), Failure> {
        let mut failure = Failure::Impossible;
        for counts in sets {
            self.budget.spend(STEPS_PER_NODE * self.cluster().slots())?;
            let Err(error) = self.follow(counts, false) else { return Ok(()) };
            failure = failure.max(error);
        }
        Err(failure)
    }

    /// Places so many members of each batch; or, with `minimum_only`, any of them that make up the minimum, under the
    /// gang's own rule alone.
    fn follow(&mut self, counts: &[u32], minimum_only: bool) -> Result<(), Failure> {
        let plan = Plan::new(self, counts, minimum_only);
        match self.settle(&plan, 0, &Scope::Everywhere) {
            Err(Failure::Undecided) if !minimum_only && self.pod_sets.layout.parts.len() > 1 => {
                let is_refuted = self
                    .slice_counts(&plan)
                    .iter()
                    .any(|slice_count| slice_count.room < slice_count.parts.len() as u32);
                if is_refuted { Err(Failure::Impossible) } else { self.exhaust(&plan) }
            }
            result => result,
        }
    }

    /// The nodes of a scope that some member could go to.
    fn usable(&self, scope: &Scope) -> Vec<NodeId> {
        let all = || (0..self.cluster().slots() as u32).map(NodeId);
        scope.nodes().map_or_else(|| self.usable_of(all()), <[_]>::to_vec)
    }

    fn usable_of(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        match self.capacity_of(0).filter(|_| self.pod_sets.sets.len() == 1) {
            Some(capacity) => nodes.filter(|&node| capacity.on(node) > 0).collect(),
            None => {
                nodes.filter(|&node| (0..self.pod_sets.sets.len()).any(|pod_set| self.suits(pod_set, node))).collect()
            }
        }
    }

    /// The domains of a level that keep a part with its placed members. At the last level that its rule allows, that
    /// is those with the most of them, since the network may have changed under a running gang.
    fn domains_for(
        &self,
        plan: &Plan,
        part: usize,
        level: &Level,
        nodes: &[NodeId],
        is_last: bool,
    ) -> IndexMap<u32, Vec<NodeId>> {
        let mut anchored = HashMap::<u32, usize>::default();
        plan.anchors[part]
            .iter()
            .flat_map(|&node| level.of(node))
            .for_each(|&domain| *anchored.entry(domain).or_default() += 1);
        let wanted = if is_last { anchored.values().copied().max().unwrap_or(0) } else { plan.anchors[part].len() };
        let mut domains = level.split(nodes);
        domains.retain(|domain, _| anchored.get(domain).copied().unwrap_or(0) == wanted);
        domains
    }

    /// Climbs the part's topology until a domain takes it.
    fn settle(&mut self, plan: &Plan, part: usize, scope: &Scope) -> Result<(), Failure> {
        let Some((rule, levels)) = &plan.rules[part] else { return self.inhabit(plan, part, scope, None) };
        let capacity = self.count_capacity(plan, part, scope);
        let rungs = levels_of(rule, levels);
        let mut failure = Failure::Impossible;
        let nodes = if capacity.is_some() { Vec::new() } else { self.usable(scope) };
        for level_index in rungs.clone() {
            let level = &levels.by_height[level_index];
            let is_last = rule.limit.is_some() && level_index + 1 == rungs.end;
            let lower = Some(rungs.start).filter(|_| rule.limit.is_none() && level_index > rungs.start);
            let mut domain_order = match &capacity {
                Some(capacity) => DomainOrder::counted(capacity, plan.measures[part], level_index, lower),
                None => DomainOrder::of(self.domains_for(plan, part, level, &nodes, is_last)),
            };
            while let Some(nodes) =
                self.next_best(&mut domain_order, plan, part, level, lower.map(|index| &levels.by_height[index]))
            {
                let inhabit = |solver: &mut Self| {
                    solver.inhabit(plan, part, &Scope::Among(nodes.into()), Some(&levels.by_height[..level_index]))
                };
                match if is_last { self.with_share(1, 2, inhabit) } else { self.with_share(1, 16, inhabit) } {
                    Ok(()) => return Ok(()),
                    Err(error) if is_last => failure = failure.max(error),
                    Err(_) => {}
                }
            }
        }
        if rule.limit.is_some() {
            return Err(failure);
        }
        let nodes = if capacity.is_some() { self.usable(scope) } else { nodes };
        let rungs = if rule.from == TopologyRequest::ANYWHERE { &[] } else { &levels.by_height[..] };
        self.inhabit(plan, part, &Scope::Among(nodes.into()), Some(rungs))
    }

    /// Places a part's children and its own members within a scope, using as few domains of `rungs` as it can.
    fn inhabit(&mut self, plan: &Plan, part: usize, scope: &Scope, rungs: Option<&[Level]>) -> Result<(), Failure> {
        let start = self.mark();
        let result =
            plan.runs[part].iter().try_for_each(|run| self.settle_run(plan, part, run, scope, start)).and_then(|()| {
                let Some(measure) = plan.own_measures[part] else { return Ok(()) };
                let scope = match rungs {
                    Some(rungs) => {
                        let enough = self.is_settled_by_counting(plan, part).then_some(measure.wanted);
                        Scope::Along(self.arrange(plan, measure, part, self.usable(scope), rungs, enough).into())
                    }
                    None => scope.clone(),
                };
                let task = if plan.minimum_only {
                    Task::minimum(self.pod_sets, &scope)
                } else {
                    Task::all_of(plan.items(self.pod_sets, part, &scope))
                };
                let is_first = self.mark() == 0;
                self.place(&task).map_err(|refusal| if is_first { refusal.into() } else { Failure::Undecided })?;
                if plan.minimum_only {
                    self.top_up(&task);
                }
                Ok(())
            });
        result.inspect_err(|_| self.undo_to(start))
    }

    /// Whether the part's own members fit wherever there are enough places for them.
    fn is_settled_by_counting(&self, plan: &Plan, part: usize) -> bool {
        let pod_set = |&(batch, _): &(usize, u32)| self.pod_sets.batches[batch].pod_set;
        let is_one_kind = plan.batches[part].windows(2).all(|pair| pod_set(&pair[0]) == pod_set(&pair[1]));
        is_one_kind && !plan.minimum_only && self.relations.is_empty()
    }

    /// Places children that are all alike, one domain after another. A failure is proof only if it is by counting, and
    /// nothing was placed before it that could have gone elsewhere.
    fn settle_run(
        &mut self,
        plan: &Plan,
        parent: usize,
        run: &[usize],
        scope: &Scope,
        start: usize,
    ) -> Result<(), Failure> {
        let (Some((rule, levels)), [first, _, ..]) = (&plan.rules[run[0]], run) else {
            return run.iter().try_for_each(|&child| {
                let is_first = self.mark() == 0 && !self.relations.is_ordered();
                self.settle(plan, child, scope).map_err(|failure| if is_first { failure } else { Failure::Undecided })
            });
        };
        let measure = Measure::copies(*first, run.len());
        let nodes = self.usable(scope);
        if self.room_for(plan, measure, &nodes) < measure.least {
            return Err(if self.mark() == 0 && start == 0 { Failure::Impossible } else { Failure::Undecided });
        }
        let rungs = levels_of(rule, levels);
        let widest = if rule.limit.is_some() { rungs.end.saturating_sub(1) } else { rungs.start };
        let order = self.arrange(plan, measure, parent, nodes, &levels.by_height[widest..], None);
        let mut marks = vec![self.mark()];
        for level in rungs {
            for nodes in levels.by_height[level].split(&order).into_values() {
                let domain = Scope::Among(nodes.into());
                while let Some(&child) = run.get(marks.len() - 1)
                    && self
                        .with_share(1, 16, |solver| {
                            solver.inhabit(plan, child, &domain, Some(&levels.by_height[..level]))
                        })
                        .is_ok()
                {
                    marks.push(self.mark());
                }
            }
        }
        for &child in &run[marks.len() - 1..] {
            if rule.limit.is_some() || self.settle(plan, child, scope).is_err() {
                return Err(Failure::Undecided);
            }
            marks.push(self.mark());
        }
        self.order_run(plan, run, &marks, levels);
        Ok(())
    }

    /// Swaps the places of alike children, so that their order is that of the network.
    fn order_run(&mut self, plan: &Plan, run: &[usize], marks: &[usize], levels: &Arc<Levels>) {
        let node_assignments = |child: usize| marks[child]..marks[child + 1];
        let mut order: Vec<usize> = (0..run.len()).collect();
        order.sort_by_cached_key(|&child| {
            node_assignments(child)
                .map(|node_assignment| levels.position(self.trial.node_assignments()[node_assignment].node))
                .min()
        });
        for (&heir, owner) in run.iter().zip(order) {
            let (old, new): (IndexSet<usize>, _) =
                (plan.all_batches(run[owner]).into_iter().collect(), plan.all_batches(heir));
            for node_assignment in node_assignments(owner) {
                if let Some(position) = old.get_index_of(&self.trial.node_assignments()[node_assignment].batch) {
                    self.trial.reassign(node_assignment, new[position]);
                }
            }
        }
    }
}

/// The levels that a rule tries.
fn levels_of(rule: &TopologyRequest, levels: &Levels) -> std::ops::Range<usize> {
    let below = |height: i64| levels.by_height.partition_point(|level| level.height < height);
    let end = rule.limit.map_or(levels.by_height.len(), |limit| below(limit.saturating_add(1)));
    below(rule.from).min(end)..end
}
