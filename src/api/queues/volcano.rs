//! Volcano's Queue.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::manifest::{Faults, QueueWire, named};
use super::{QueueObject, ROOT_QUEUE, StopPolicy};
use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::quantity::Signed;
use crate::model::{
    Amount, CPU, Flavor, MEMORY, Name, NodeTerm, Operator, PreemptionPolicy, Queue, QueueKey, QueueKind, QueueOrder,
    Quota, Requirement, Selector, Share, Victims,
};

const NODE_GROUP: Name = Name::new_static("volcano.sh/nodegroup-name");

type Amounts = BTreeMap<Name, Signed>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    weight: Option<i32>,
    deserved: Amounts,
    capability: Amounts,
    guarantee: Guarantee,
    reclaimable: Option<bool>,
    priority: i32,
    parent: Name,
    dequeue_strategy: Option<Dequeue>,
    affinity: Affinity,
    // These two are read only to tell whether they ask for anything.
    extend_clusters: Vec<Value>,
    r#type: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Guarantee {
    resource: Amounts,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Dequeue {
    Fifo,
    Traverse,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_group_affinity: NodeGroups,
    node_group_anti_affinity: NodeGroups,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeGroups {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Name>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Name>,
}

impl Affinity {
    fn flavor(&self) -> Flavor {
        let liked = &self.node_group_affinity;
        let shunned = &self.node_group_anti_affinity;
        let rule = |operator: fn(Vec<Name>) -> Operator, groups: &[Name]| {
            (!groups.is_empty()).then(|| Requirement { key: NODE_GROUP, operator: operator(groups.to_vec()) })
        };
        let allowed = [&liked.required[..], &liked.preferred, &shunned.preferred].concat();
        let nodes = [rule(Operator::In, &allowed), rule(Operator::NotIn, &shunned.required)];
        let preferred = [rule(Operator::In, &liked.preferred), rule(Operator::NotIn, &shunned.preferred)];
        let term = |rule| (1, NodeTerm { labels: Selector(vec![rule]), name: Vec::new() });
        Flavor {
            nodes: Selector(nodes.into_iter().flatten().collect()),
            preferred: preferred.into_iter().flatten().map(term).collect(),
            ..Flavor::default()
        }
    }
}

impl Spec {
    fn share(&self, faults: &mut Faults) -> Share {
        let mut read = |field: &str, stated: &Amounts| -> BTreeMap<Name, Amount> {
            let amounts = stated.iter().filter_map(|(name, stated)| {
                let amount = stated.amount_of(name);
                if amount.is_none() {
                    faults.invalid(format!("spec.{field}[{name}]"), "is negative");
                }
                Some((name.clone(), amount?))
            });
            amounts.collect()
        };
        let guarantee = read("guarantee.resource", &self.guarantee.resource);
        let deserved = read("deserved", &self.deserved);
        let mut capability = read("capability", &self.capability);
        capability.retain(|name, amount| *amount > 0 || (name != CPU && name != MEMORY));
        for (field, less, bound, more) in [
            ("guarantee.resource", &guarantee, "deserved", &deserved),
            ("guarantee.resource", &guarantee, "capability", &capability),
            ("deserved", &deserved, "capability", &capability),
        ] {
            if let Some((name, _)) =
                less.iter().find(|(name, amount)| more.get(*name).is_some_and(|most| *amount > most))
            {
                faults.invalid(format!("spec.{field}[{name}]"), format!("is above spec.{bound}"));
            }
        }
        Share { deserved, guarantee, capability, affinity: self.affinity.flavor() }
    }
}

pub(super) fn parent(name: &str, stated: Option<Name>) -> Option<QueueKey> {
    (name != ROOT_QUEUE).then(|| QueueKind::Volcano.named(stated.unwrap_or(Name::new_static(ROOT_QUEUE))))
}

pub(super) fn queue(wire: &QueueWire) -> Result<QueueObject, FieldError> {
    let (spec, mut faults) = wire.read::<Spec>(&[])?;
    let name = &wire.metadata.name;
    let weight = spec.weight.unwrap_or(1);
    for (is_wrong, field, problem) in [
        (!(1..=65535).contains(&weight), "spec.weight", "must be from 1 to 65535"),
        (spec.priority < 0, "spec.priority", "is negative"),
        (name == ROOT_QUEUE && !spec.parent.is_empty(), "spec.parent", "must be empty on the root"),
    ] {
        if is_wrong {
            faults.invalid(field, problem);
        }
    }
    if !spec.extend_clusters.is_empty() {
        faults.refuse("spec.extendClusters");
    }
    if !matches!(spec.r#type.as_str(), "" | "kube") {
        faults.refuse("spec.type");
    }
    let share = spec.share(&mut faults);
    let validation_error = faults.into_validation_error(Kind::VolcanoQueue, &wire.metadata);
    let queue = Queue {
        parent: parent(name, named(&spec.parent)),
        // A guarantee that may be a slip of the pen must not be withheld from the other queues.
        quota: Quota::Shared(Box::new(if validation_error.is_some() {
            Share { guarantee: BTreeMap::new(), ..share }
        } else {
            share
        })),
        order: (spec.dequeue_strategy == Some(Dequeue::Fifo)).then_some(QueueOrder::Strict),
        priority: spec.priority.max(0),
        weight: Amount::from(weight.clamp(1, 65535)) * 1000,
        preemption: PreemptionPolicy { within: Victims::LowerPriority, reclaim: Victims::Any, while_borrowing: None },
        reclaimable: spec.reclaimable.unwrap_or(true),
        ..Queue::default()
    };
    let is_open = matches!(wire.status["state"].as_str(), None | Some("" | "Open"));
    let stop = if is_open { StopPolicy::None } else { StopPolicy::Hold };
    Ok(QueueObject { stop, ..wire.queue(QueueKind::Volcano, queue, validation_error) })
}
