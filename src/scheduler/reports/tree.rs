//! The queues' reports in the order of their tree.

use std::collections::BTreeMap;

use super::QueueReport;
use crate::model::{QueueKey, natural_order};

pub struct Branch {
    /// Its gangs are counted with its descendants', as its use is.
    pub report: QueueReport,
    pub depth: usize,
}

/// Each comes before its children.
pub fn queue_tree(mut reports: Vec<QueueReport>) -> Vec<Branch> {
    reports.sort_by(|a, b| a.key.kind.cmp(&b.key.kind).then_with(|| natural_order(&a.key.name, &b.key.name)));
    let places: BTreeMap<&QueueKey, usize> =
        reports.iter().zip(0..).map(|(queue_report, place)| (&queue_report.key, place)).collect();
    let parents: Vec<Option<usize>> =
        reports.iter().map(|queue_report| places.get(queue_report.parent.as_ref()?).copied()).collect();
    let mut children = vec![Vec::new(); reports.len()];
    for (child, parent) in parents.iter().enumerate() {
        if let Some(parent) = *parent {
            children[parent].push(child);
        }
    }
    // The roots go first. What is left after them hangs in a cycle, which is cut where it is met.
    let roots = (0..reports.len()).filter(|&place| parents[place].is_none());
    let mut stack: Vec<_> = roots.chain(0..reports.len()).rev().map(|place| (place, 0, None)).collect();
    let mut left: Vec<_> = reports.into_iter().map(Some).collect();
    let mut branches = Vec::new();
    let mut above = Vec::new();
    while let Some((place, depth, parent)) = stack.pop() {
        let Some(report) = left[place].take() else { continue };
        stack.extend(children[place].iter().rev().map(|&child| (child, depth + 1, Some(branches.len()))));
        branches.push(Branch { report, depth });
        above.push(parent);
    }
    for (child, parent) in above.into_iter().enumerate().rev() {
        if let Some(parent) = parent {
            let gangs = branches[child].report.gangs;
            branches[parent].report.gangs.add(gangs);
        }
    }
    branches
}
