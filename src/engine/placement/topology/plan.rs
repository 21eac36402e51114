//! A gang's parts with the members that are to be placed, and what is worked out about them once.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::placement::Solver;
use crate::engine::placement::pod_sets::PodSets;
use crate::engine::placement::task::{Item, Scope};
use crate::engine::state::{Levels, NodeId};
use crate::model::{IndexMap, IndexSet, Name, TopologyRequest};

/// The unit in which a domain's room is counted.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Members of this pod set.
    Pods(usize),
    /// Copies of this part, each within its rule.
    Copies(usize),
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub unit: Unit,
    /// With less room than this, a domain is sure not to do.
    pub least: u32,
    pub wanted: u32,
}

impl Measure {
    pub fn copies(part: usize, count: usize) -> Measure {
        Measure { unit: Unit::Copies(part), least: count as u32, wanted: count as u32 }
    }
}

/// Each field is by part. A part with no members to place is in no run.
pub struct Plan {
    pub minimum_only: bool,
    pub rules: Vec<Option<(TopologyRequest, Arc<Levels>)>>,
    pub anchors: Vec<Vec<NodeId>>,
    /// Its own batches, with their counts.
    pub batches: Vec<Vec<(usize, u32)>>,
    /// Its children, with those that are alike together.
    pub runs: Vec<Vec<Vec<usize>>>,
    /// The pod sets in it and below it, with their counts.
    pub contents: Vec<Vec<(usize, u32)>>,
    pub measures: Vec<Measure>,
    /// For its own members alone, if it has any.
    pub own_measures: Vec<Option<Measure>>,
}

impl Plan {
    pub fn new(solver: &mut Solver<'_>, counts: &[u32], minimum_only: bool) -> Plan {
        let pod_sets = solver.pod_sets;
        let cluster = &mut *solver.trial.cluster;
        let parts = &pod_sets.layout.parts;
        let rules = parts
            .iter()
            .map(|part| {
                part.topology_request
                    .clone()
                    .filter(|_| solver.heeds_topology)
                    .map(|rule| (rule.clone(), cluster.levels(&rule.topology)))
            })
            .collect();
        let known =
            |name: &Name| cluster.find(name).filter(|&node| cluster[node].node.is_some() && !solver.is_empty_cluster);
        let anchors: Vec<Vec<NodeId>> =
            parts.iter().map(|part| part.anchors.iter().filter_map(known).collect()).collect();
        let mut batches = vec![Vec::new(); parts.len()];
        for (index, (batch, &count)) in
            pod_sets.batches.iter().zip(counts).enumerate().filter(|(_, (_, count))| **count > 0)
        {
            batches[if minimum_only { 0 } else { batch.part }].push((index, count));
        }

        let by_kind = |batches: &[(usize, u32)]| {
            batches.iter().map(|&(batch, count)| (pod_sets.batches[batch].pod_set, count)).collect::<Vec<_>>()
        };
        let mut runs = vec![Vec::new(); parts.len()];
        let mut contents = vec![Vec::new(); parts.len()];
        let mut children = vec![Vec::<(usize, usize)>::new(); parts.len()];
        let mut forms = IndexSet::default();
        for part in (0..parts.len()).rev() {
            let mut alike: IndexMap<usize, Vec<usize>> = IndexMap::default();
            for &(child, form) in children[part].iter().rev() {
                alike.entry(form).or_default().push(child);
            }
            // Those that are tied to a domain have the least choice, so they go first.
            alike.sort_by_cached_key(|_, run| anchors[run[0]].is_empty());
            let mut total = BTreeMap::new();
            for (pod_set, count) in by_kind(&batches[part])
                .into_iter()
                .chain(alike.values().flatten().flat_map(|&child| Vec::clone(&contents[child])))
            {
                *total.entry(pod_set).or_default() += count;
            }
            contents[part] = total.into_iter().collect();
            let shape_of_runs: Vec<_> = alike.iter().map(|(&form, run)| (form, run.len())).collect();
            let (form, _) = forms.insert_full((
                &parts[part].topology_request,
                by_kind(&batches[part]),
                shape_of_runs,
                anchors[part].clone(),
                anchors[part].first().map(|_| part),
            ));
            runs[part] = alike.into_values().collect();
            if let Some(parent) = parts[part].parent.filter(|_| !contents[part].is_empty()) {
                children[parent].push((part, form));
            }
        }

        let own_measures = batches.iter().map(|batch| pods_measure(pod_sets, &by_kind(batch), minimum_only)).collect();
        let measure = |part: usize| match runs[part].iter().filter(|run| run.len() > 1).max_by_key(|run| run.len()) {
            Some(run) => Measure::copies(run[0], run.len()),
            None => pods_measure(pod_sets, &contents[part], minimum_only).unwrap_or(Measure {
                unit: Unit::Pods(0),
                least: 0,
                wanted: 0,
            }),
        };
        Plan {
            minimum_only,
            rules,
            anchors,
            measures: (0..parts.len()).map(measure).collect(),
            own_measures,
            batches,
            runs,
            contents,
        }
    }

    pub fn main_pod_set(&self, part: usize) -> usize {
        match self.measures[part].unit {
            Unit::Pods(pod_set) => pod_set,
            Unit::Copies(child) => self.main_pod_set(child),
        }
    }

    pub fn items(&self, pod_sets: &PodSets, part: usize, scope: &Scope) -> Vec<Item> {
        let item = |&(batch, count): &(usize, u32)| Item {
            batch,
            pod_set: pod_sets.batches[batch].pod_set,
            count,
            scope: scope.clone(),
        };
        self.batches[part].iter().map(item).collect()
    }

    /// The batches in a part and below it. For parts that are alike, the lists correspond.
    pub fn all_batches(&self, part: usize) -> Vec<usize> {
        let below = self.runs[part].iter().flatten().flat_map(|&child| self.all_batches(child));
        self.batches[part].iter().map(|&(batch, _)| batch).chain(below).collect()
    }
}

/// Room is counted in the pod set that takes the most accelerators, or has the most pods. Pods that only differ in,
/// say, their volumes are wanted together.
fn pods_measure(pod_sets: &PodSets, contents: &[(usize, u32)], minimum_only: bool) -> Option<Measure> {
    let request = |pod_set: usize| &pod_sets.sets[pod_set].load.request;
    let weight = |&&(pod_set, count): &&(usize, u32)| {
        (request(pod_set).accelerators().saturating_mul(count.into()), count, std::cmp::Reverse(pod_set))
    };
    let &(pod_set, count) = contents.iter().max_by_key(weight)?;
    let alike: u32 =
        contents.iter().filter(|(other, _)| request(*other) == request(pod_set)).map(|(_, count)| count).sum();
    let spare = if minimum_only { pod_sets.pods().saturating_sub(pod_sets.missing.total.max(1)) } else { 0 };
    Some(Measure {
        unit: Unit::Pods(pod_set),
        least: count.saturating_sub(spare),
        wanted: alike.saturating_sub(spare).max(1),
    })
}
