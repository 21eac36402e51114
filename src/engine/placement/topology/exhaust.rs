//! The exact search for a gang of several parts: every way to give each part a domain.

use super::plan::Plan;
use super::{domains_for, levels_of, usable};
use crate::engine::placement::task::{Item, Scope, Task};
use crate::engine::placement::{Failure, Solver};

/// Each part is a level of recursion. No budget would be enough for more.
const MAX_PARTS: usize = 256;

struct Step {
    part: usize,
    /// The step of its parent.
    parent: Option<usize>,
    /// The step of the alike part before it. Swapping their domains changes nothing, so only one order is tried.
    twin: Option<usize>,
}

/// The domain of each step so far, and its nodes.
type Chosen = Vec<(u32, Scope)>;

fn list_steps(plan: &Plan, step: Step, steps: &mut Vec<Step>) {
    let part = step.part;
    let position = steps.len();
    steps.push(step);
    for run in &plan.runs[part] {
        let mut twin = None;
        for &child in run {
            list_steps(plan, Step { part: child, parent: Some(position), twin: twin.replace(steps.len()) }, steps);
        }
    }
}

pub fn exhaust(solver: &mut Solver<'_>, plan: &Plan) -> Result<(), Failure> {
    let mut steps = Vec::new();
    list_steps(plan, Step { part: 0, parent: None, twin: None }, &mut steps);
    if steps.len() > MAX_PARTS { Err(Failure::Undecided) } else { assign(solver, plan, &steps, &mut Vec::new()) }
}

fn assign(solver: &mut Solver<'_>, plan: &Plan, steps: &[Step], chosen: &mut Chosen) -> Result<(), Failure> {
    let items: Vec<Item> = steps
        .iter()
        .zip(&*chosen)
        .flat_map(|(step, (_, scope))| plan.items(solver.pod_sets, step.part, scope))
        .collect();
    solver.budget.spend(
        items.iter().map(|item| 200 + 20 * item.scope.nodes().map_or(solver.cluster().slots(), <[_]>::len)).sum(),
    )?;
    let Some(step) = steps.get(chosen.len()) else {
        return Ok(solver.with_share(1, 2, |solver| solver.place(&Task::all_of(items)))?);
    };
    // Where order matters, the parts so far may only fit once later ones are there.
    if !items.is_empty() && !solver.relations.is_ordered() {
        let start = solver.mark();
        let so_far = solver.with_share(1, 4, |solver| solver.place(&Task::all_of(items)).map_err(Failure::from));
        solver.undo_to(start);
        if so_far == Err(Failure::Impossible) {
            return so_far;
        }
    }
    let around = step.parent.map_or(Scope::Everywhere, |parent| chosen[parent].1.clone());
    let mut options: Chosen = match plan.rules[step.part].as_ref().filter(|(rule, _)| rule.limit.is_some()) {
        None => vec![(0, around)],
        Some((rule, levels)) => {
            let nodes = usable(solver, &around);
            solver.budget.spend(10 * nodes.len())?;
            let domains = levels_of(rule, levels)
                .last()
                .map(|level| domains_for(plan, step.part, &levels.by_height[level], &nodes, true));
            domains.into_iter().flatten().map(|(domain, nodes)| (domain, Scope::Among(nodes.into()))).collect()
        }
    };
    options.retain(|(domain, _)| step.twin.is_none_or(|twin| *domain >= chosen[twin].0));
    options.sort_by_key(|(domain, _)| *domain);
    let mut failure = Failure::Impossible;
    for option in options {
        chosen.push(option);
        let Err(error) = assign(solver, plan, steps, chosen) else { return Ok(()) };
        chosen.pop();
        failure = failure.max(error);
        solver.budget.spend(1)?;
    }
    Err(failure)
}
