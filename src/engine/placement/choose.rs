//! Which members make up the minimum, for a gang that has more members than it needs.

use std::ops::Range;

use super::pod_sets::PodSets;
use crate::model::{IndexMap, Part};

const MAX_CHOICES: usize = 64;
/// Each class is a level of recursion.
const MAX_CLASSES: usize = 512;
const MAX_STEPS: u32 = 20_000;
const MAX_SUBSETS: usize = 4096;

/// The least sets of members that meet the needs, as counts by batch. Those with smaller pods come first.
pub struct Choices {
    pub sets: Vec<Vec<u32>>,
    /// Whether the sets stand for every possible one.
    pub complete: bool,
}

/// Members that are taken together.
struct Unit {
    members: Vec<(usize, u32)>,
    family: Option<usize>,
}

/// Units, of which any number can be taken from the front.
struct Class {
    units: Vec<Unit>,
}

struct Chooser<'a> {
    pod_sets: &'a PodSets,
    classes: Vec<Class>,
    taken: Vec<u32>,
    /// What is still missing: in all, of each role, and of each family.
    deficits: Vec<i64>,
    choices: Choices,
    steps: u32,
}

/// The range of batches of each part.
pub fn batches_by_part(pod_sets: &PodSets) -> Vec<Range<usize>> {
    let start = |part| pod_sets.batches.partition_point(|batch| batch.part < part);
    (0..pod_sets.layout.parts.len()).map(|part| start(part)..start(part + 1)).collect()
}

pub fn choose(pod_sets: &PodSets) -> Choices {
    // Equal pods leave no choice, however many there are.
    if let ([batch], [] | [Part { at_once: 0, .. }], []) =
        (&pod_sets.batches[..], &pod_sets.layout.parts[..], &pod_sets.layout.families[..])
    {
        let needed = pod_sets.missing.total.max(1);
        let is_enough = needed <= batch.count
            && pod_sets.missing.roles.iter().all(|(role, count)| *role == batch.role || *count == 0);
        return Choices { sets: is_enough.then(|| vec![needed]).into_iter().collect(), complete: true };
    }
    if pod_sets.layout.parts.is_empty() {
        let mut with_root = pod_sets.clone();
        with_root.layout.parts.push(Part::default());
        return choose(&with_root);
    }
    let (classes, complete) = classes(pod_sets);
    if classes.len() > MAX_CLASSES {
        return Choices { sets: Vec::new(), complete: false };
    }
    let needs = [pod_sets.missing.total.max(1)]
        .into_iter()
        .chain(pod_sets.missing.roles.values().copied())
        .chain(pod_sets.layout.families.iter().copied());
    let taken = vec![0; pod_sets.batches.len()];
    let choices = Choices { sets: Vec::new(), complete };
    let mut chooser = Chooser { pod_sets, classes, taken, deficits: needs.map(i64::from).collect(), choices, steps: 0 };
    chooser.descend(0);
    chooser.choices
}

/// Every set of members that could run, the smallest first, unless there are too many to try.
pub fn every_set(pod_sets: &PodSets) -> Option<Vec<Vec<u32>>> {
    let mut sets = vec![Vec::new()];
    for batch in &pod_sets.batches {
        if sets.len().saturating_mul(batch.count as usize + 1) > MAX_SUBSETS {
            return None;
        }
        sets = sets.iter().flat_map(|set| (0..=batch.count).map(move |count| [&set[..], &[count]].concat())).collect();
    }
    let by_part = batches_by_part(pod_sets);
    sets.retain(|set| {
        let of_role = |role: &_| {
            pod_sets.batches.iter().zip(set).filter(|(batch, _)| batch.role == *role).map(|(_, count)| count).sum()
        };
        let parts = pod_sets
            .layout
            .parts
            .iter()
            .zip(&by_part)
            .map(|(part, range)| (part, set[range.clone()].iter().sum::<u32>()));
        let started = parts.filter(|(_, count)| *count > 0);
        let of_family = |family| started.clone().filter(|(part, _)| part.family == Some(family)).count() as u32;
        let total = set.iter().sum();
        total > 0
            && pod_sets.missing.less(total, of_role).is_met()
            && started.clone().all(|(part, count)| count >= part.at_once)
            && pod_sets.layout.families.iter().enumerate().all(|(family, &needed)| of_family(family) >= needed)
    });
    sets.sort_by_key(|set| set.iter().sum::<u32>());
    Some(sets)
}

/// Smallest pods first. It also says whether taking from the front loses no possibility.
fn classes(pod_sets: &PodSets) -> (Vec<Class>, bool) {
    let mut classes = IndexMap::<_, Class>::default();
    let mut complete = true;
    let single = |batch: usize| Unit { members: vec![(batch, 1)], family: None };
    for (index, (part, batches)) in pod_sets.layout.parts.iter().zip(batches_by_part(pod_sets)).enumerate() {
        let contents = |batch: usize| {
            (
                std::cmp::Reverse(pod_sets.batches[batch].pod_set),
                &pod_sets.batches[batch].role,
                pod_sets.batches[batch].count,
            )
        };
        let each = |batch: usize| std::iter::repeat_n(batch, pod_sets.batches[batch].count as usize);
        if part.at_once == 0 {
            for batch in batches {
                classes.insert(
                    (vec![contents(batch)], Some(index), None),
                    Class { units: each(batch).map(single).collect() },
                );
            }
            continue;
        }
        let members: Vec<usize> = batches.clone().rev().flat_map(each).collect();
        let (together, extra) = members.split_at(members.len().min(part.at_once as usize));
        let bundle = Unit {
            members: together.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect(),
            family: part.family,
        };
        let is_unique = !extra.is_empty() || !part.anchors.is_empty();
        complete &= extra.is_empty() || batches.len() == 1;
        let key = (
            batches.map(contents).collect(),
            is_unique.then_some(index),
            Some((part.parent, part.family, &part.topology_request)),
        );
        let units = &mut classes.entry(key).or_insert(Class { units: Vec::new() }).units;
        units.extend([bundle].into_iter().chain(extra.iter().copied().map(single)));
    }
    classes.sort_by(|a, _, b, _| a.0.first().map(|first| first.0).cmp(&b.0.first().map(|first| first.0)));
    (classes.into_values().collect(), complete)
}

impl Chooser<'_> {
    fn is_met(&self) -> bool {
        self.deficits.iter().all(|&deficit| deficit <= 0)
    }

    /// Takes a unit (`1`) or puts it back (`-1`), and says whether it touched a need that was open.
    fn take(&mut self, class: usize, unit: usize, sign: i32) -> bool {
        let Unit { members, family } = &self.classes[class].units[unit];
        let roles = &self.pod_sets.missing.roles;
        let mut helped = false;
        let mut credit = |need: usize, count: u32| {
            helped |= self.deficits[need] > 0;
            self.deficits[need] -= i64::from(sign) * i64::from(count);
        };
        for &(batch, count) in members {
            self.taken[batch] = self.taken[batch].saturating_add_signed(sign * count as i32);
            credit(0, count);
            if let Some(role) = roles.keys().position(|role| *role == self.pod_sets.batches[batch].role) {
                credit(1 + role, count);
            }
        }
        if let Some(family) = &family {
            credit(1 + roles.len() + family, 1);
        }
        helped
    }

    /// Says whether any set was found with what has been taken so far.
    fn descend(&mut self, class: usize) -> bool {
        self.steps += 1;
        if self.choices.sets.len() >= MAX_CHOICES || self.steps > MAX_STEPS {
            self.choices.complete = false;
            return false;
        }
        if self.is_met() {
            self.choices.sets.push(self.taken.clone());
            return true;
        }
        let Some(size) = self.classes.get(class).map(|class| class.units.len()) else { return false };
        let mut count = 0;
        while count < size && !self.is_met() {
            self.take(class, count, 1);
            count += 1;
        }
        let mut found = false;
        let mut hopeful = true;
        loop {
            // If a count of these leaves the needs out of reach, so does any smaller one.
            let is_useful = count == 0 || {
                self.take(class, count - 1, -1);
                self.take(class, count - 1, 1)
            };
            if hopeful && is_useful {
                hopeful = self.descend(class + 1);
                found |= hopeful;
            }
            let Some(fewer) = count.checked_sub(1) else { return found };
            count = fewer;
            self.take(class, count, -1);
        }
    }
}
