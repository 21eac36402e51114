//! What the cluster is told of a [`Setup`].

use serde_json::{Map, Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::draw::PRIORITIES;
use super::spec::{Dialect, Form, Gang, Node, Queue, RESOURCES, Setup};
use crate::placement::objects::{REQUIRED, hard, in_rack, network};

pub const RESOURCE_NAMES: [&str; 2] = [GPU, "cpu"];

pub fn flavor_name(flavor: usize) -> String {
    format!("f{flavor}")
}

fn resource_list(amounts: [Option<i64>; 2]) -> Map<String, Value> {
    let entry = |index: usize| Some((RESOURCE_NAMES[index].to_owned(), amounts[index]?.to_string().into()));
    RESOURCES.into_iter().filter_map(entry).collect()
}

impl Node {
    pub fn manifest(&self) -> Objects {
        let sized = node(&self.name).gpus(self.room[0] as u32).cpus(self.room[1] as u32);
        in_rack(sized, self.rack).label("pool", &flavor_name(self.flavor))
    }
}

impl Queue {
    pub fn resource_groups(&self) -> Value {
        let flavors = self.limits.iter().enumerate().map(|(flavor, limits)| {
            let resources = RESOURCES.map(|index| {
                let mut entry =
                    json!({"name": RESOURCE_NAMES[index], "nominalQuota": limits[index].nominal.to_string()});
                limits[index].borrowing.iter().for_each(|limit| entry["borrowingLimit"] = limit.to_string().into());
                limits[index].lending.iter().for_each(|limit| entry["lendingLimit"] = limit.to_string().into());
                entry
            });
            json!({"name": flavor_name(flavor), "resources": resources})
        });
        json!([{"coveredResources": RESOURCE_NAMES, "flavors": flavors.collect::<Vec<_>>()}])
    }

    fn cluster_queue(&self) -> Objects {
        let [within, reclaim] = [self.within, self.reclaim].map(|policy| format!("{policy:?}"));
        let mut preemption = json!({"withinClusterQueue": within, "reclaimWithinCohort": reclaim});
        if let Some(highest) = self.while_borrowing {
            preemption["borrowWithinCohort"] = json!({"policy": "LowerPriority", "maxPriorityThreshold": highest});
        }
        let [borrow, preempt] = self.tries_next.map(|next| if next { "TryNextFlavor" } else { "MayStopSearch" });
        cluster_queue(&self.name, 0).spec(json!({
            "queueingStrategy": if self.is_strict { "StrictFIFO" } else { "BestEffortFIFO" },
            "flavorFungibility": {"whenCanBorrow": borrow, "whenCanPreempt": preempt},
            "preemption": preemption,
        }))
    }

    fn manifest(&self, parent: Option<&str>) -> Option<Objects> {
        match self.dialect {
            Dialect::BuiltIn => None,
            Dialect::Kueue => {
                let objects = if self.is_leaf { self.cluster_queue() } else { cohort(&self.name) };
                let weight = self.weight.to_string();
                let objects =
                    objects.spec(json!({"resourceGroups": self.resource_groups(), "fairSharing": {"weight": weight}}));
                let objects = parent.into_iter().fold(objects, Objects::in_cohort);
                Some(if self.is_leaf { objects.and(local_queue(&self.name, &self.name)) } else { objects })
            }
            Dialect::Volcano => Some(volcano_queue(&self.name).spec(json!({
                "parent": parent?,
                "weight": self.weight,
                "priority": self.priority,
                "reclaimable": !self.is_unreclaimable,
                "dequeueStrategy": if self.is_strict { "fifo" } else { "traverse" },
                "deserved": resource_list(self.deserved),
                "capability": resource_list(self.capability),
                "guarantee": {"resource": resource_list(self.guarantee.map(|guarantee| (guarantee > 0).then_some(guarantee)))},
            }))),
        }
    }
}

impl Setup {
    pub fn settings(&self) -> Value {
        let mut settings = json!({});
        if !self.holds_for_starving {
            settings["queueing"] = json!({"holdAfter": "never"});
        }
        if self.has_turns {
            settings["queueing"]["shareAmong"] = "User".into();
        }
        if !self.fair_rules.is_empty() {
            let rules: Vec<String> = self.fair_rules.iter().map(|rule| format!("{rule:?}")).collect();
            settings["fairSharing"] = json!({"enable": true, "preemptionStrategies": rules});
        }
        settings
    }

    /// All but the gangs.
    pub fn manifests(&self) -> Objects {
        let class =
            |value| object("scheduling.k8s.io/v1", "PriorityClass", &format!("p{value}")).with(json!({"value": value}));
        let flavors =
            (0..self.flavors).map(flavor_name).map(|name| flavor(&name).spec(json!({"nodeLabels": {"pool": name}})));
        let queues = self
            .queues
            .iter()
            .filter_map(|queue| queue.manifest(queue.parent.map(|parent| &*self.queues[parent].name)));
        let nodes = self.nodes.iter().map(Node::manifest);
        (0..PRIORITIES).map(class).chain(flavors).chain(queues).chain(nodes).chain([network()]).collect()
    }

    /// A PodGroup comes without its pods.
    pub fn gang_manifest(&self, gang: &Gang) -> Objects {
        let queue = &self.queues[gang.queue];
        let head = match gang.form {
            Form::Pod => gang.shaped(pod(&gang.name)),
            Form::Job => {
                let annotations = if gang.in_one_rack { json!({REQUIRED: "rack"}) } else { json!({}) };
                let spec = json!({"suspend": queue.dialect != Dialect::BuiltIn, "template": {"metadata": {"annotations": annotations}}});
                gang.shaped(job(&gang.name, gang.size)).spec(spec)
            }
            Form::Group => {
                let group = volcano_group(&gang.name, gang.minimum)
                    .spec(json!({"priorityClassName": format!("p{}", gang.priority)}));
                if gang.in_one_rack { group.spec(json!({"networkTopology": hard(1)})) } else { group }
            }
        };
        match (queue.dialect, gang.form) {
            (Dialect::BuiltIn, _) => head,
            (Dialect::Kueue, _) => head.in_local_queue(&queue.name),
            (Dialect::Volcano, Form::Group) => head.in_volcano_queue(&queue.name),
            (Dialect::Volcano, _) => head.annotation("scheduling.volcano.sh/queue-name", &queue.name),
        }
    }
}

impl Gang {
    pub fn member(&self, serial: usize) -> Objects {
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Run", "name": self.name, "uid": self.name, "controller": true});
        let pod = self.shaped(pod(&format!("{}-{serial}", self.name))).label(GANG_LABEL, &self.name);
        pod.in_volcano_group(&self.name).with(json!({"metadata": {"ownerReferences": [owner]}}))
    }

    fn shaped(&self, pods: Objects) -> Objects {
        let requests = resource_list(self.ask.map(|ask| (ask > 0).then_some(ask)));
        let of_user = |pods: Objects, user| pods.annotation("scheduling.tutti.dev/user", &format!("u{user}"));
        self.user.into_iter().fold(pods, of_user).pod_spec(json!({
            "priorityClassName": format!("p{}", self.priority),
            "terminationGracePeriodSeconds": 3600,
            "containers": [{"name": "main", "image": "trainer", "resources": {"requests": requests}}],
        }))
    }
}
