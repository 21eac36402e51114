//! What the cluster is told of a [`Plot`].

use std::time::Duration;
use tutti_testbed::manifests::devices::*;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti::config::Config;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::sets::{job_set, role};
use tutti_testbed::manifests::*;

use crate::agenda::START;
use crate::plot::{COMPLETE_WITHIN, Form, GRACE, Gang, HOLD_ON_FAILURE, Plot, Policy};

pub const POLICY: &str = "frontier";
pub const CLASS: &str = "cards";
pub const ROLES: [&str; 2] = ["workers", "launcher"];

fn gpus(count: i64) -> Value {
    json!({GPU: count.to_string()})
}

fn seconds(count: u64) -> String {
    format!("{count}s")
}

impl Form {
    pub fn head(self) -> Kind {
        match self {
            Form::Pod => Kind::Pod,
            Form::Job { .. } => Kind::Job,
            Form::Group => Kind::VolcanoPodGroup,
            Form::JobSet { .. } => Kind::JobSet,
        }
    }
}

impl Plot {
    pub fn config(&self) -> Config {
        let settings = json!({
            "gangs": {"completeWithin": seconds(COMPLETE_WITHIN)},
            "queueing": {"holdAfter": seconds(self.hold_after)},
            "placement": {"strategy": if self.is_packed { "Pack" } else { "Spread" }},
        });
        Config::from_document(&settings).expect("a valid configuration")
    }

    /// All but the gangs.
    pub fn manifests(&self) -> Objects {
        let class =
            |value| object("scheduling.k8s.io/v1", "PriorityClass", &format!("p{value}")).with(json!({"value": value}));
        let topology = object(KUEUE, "Topology", "racks").spec(json!({"levels": [{"nodeLabel": "rack"}]}));
        let nodes = (0..self.nodes.len()).map(|node| self.node_manifest(node));
        let queues = (0..self.queues.len()).map(|queue| self.queue_manifest(queue));
        let policy = self.policy.as_ref().map(|policy| self.policy_manifest(policy));
        let cap = |gpus: i64| {
            object("v1", "ResourceQuota", "cap").spec(json!({"hard": {format!("requests.{GPU}"): gpus.to_string()}}))
        };
        let settings = (0..3).map(class).chain([topology, flavor(DEFAULT_FLAVOR)]).chain(self.cap.map(cap));
        let slices = self.nodes.iter().enumerate().map(|(index, node)| slice(&format!("n{index}"), node.gpus as usize));
        let templates = (1..=8).map(|count| claim_template(&format!("gpus-{count}"), CLASS, count));
        let class = device_class(CLASS).spec(json!({"extendedResourceName": GPU}));
        let devices = slices.chain(templates).chain([class]).filter(|_| self.has_devices);
        settings.chain(nodes).chain(devices).chain(queues).chain(policy).collect()
    }

    pub fn node_manifest(&self, index: usize) -> Objects {
        let other_node = &self.nodes[index];
        node(&format!("n{index}"))
            .gpus(if self.has_devices { 0 } else { other_node.gpus as u32 })
            .label("rack", &format!("r{}", other_node.rack))
    }

    fn queue_manifest(&self, index: usize) -> Objects {
        let (name, queue) = (format!("q{index}"), &self.queues[index]);
        if self.is_volcano {
            let spec = json!({"deserved": gpus(queue.nominal), "capability": gpus(queue.limit), "reclaimable": queue.reclaims});
            return volcano_queue(&name).spec(spec);
        }
        let reclaim = if queue.reclaims { "Any" } else { "Never" };
        let preemption = json!({"preemption": {"reclaimWithinCohort": reclaim, "withinClusterQueue": "LowerPriority"}});
        let objects = kueue_queue(&name, queue.nominal).borrowing_limit(queue.limit - queue.nominal);
        objects.in_cohort("all").spec_of("ClusterQueue", preemption)
    }

    fn policy_manifest(&self, policy: &Policy) -> Objects {
        let objects = hero_policy(POLICY).with(json!({"metadata": {"generation": 1}})).spec(json!({
            "queue": {"kind": if self.is_volcano { "Queue" } else { "ClusterQueue" }, "name": "q0"},
            "namespaceSelector": {},
            "floors": {"q1": gpus(policy.floor)},
            "notice": seconds(policy.notice),
            "spares": policy.spares,
            "holdOnFailure": seconds(HOLD_ON_FAILURE),
        }));
        let start = policy.opens_after.map(|after| format_time(START + Duration::from_secs(after)));
        start
            .into_iter()
            .fold(objects, |objects, start| objects.spec(json!({"window": {"start": start}, "drainAhead": "40s"})))
    }

    /// A PodGroup comes without its pods.
    pub fn gang_manifest(&self, index: usize) -> Objects {
        let (name, gang) = (format!("g{index}"), &self.gangs[index]);
        let mut head = match gang.form {
            Form::Pod => self.with_gpus(index, pod(&name)),
            Form::Job { is_suspended } => {
                self.with_gpus(index, job(&name, gang.size)).spec(json!({"suspend": is_suspended}))
            }
            Form::Group => {
                volcano_group(&name, gang.minimum).spec(json!({"priorityClassName": format!("p{}", gang.priority)}))
            }
            Form::JobSet { launcher_comes_last } => {
                let (workers, launcher) =
                    (self.with_gpus(index, role(ROLES[0], gang.size)), gang.shaped(role(ROLES[1], 1)).gpus(0));
                let launcher = if launcher_comes_last { launcher.after("Ready", &ROLES[..1]) } else { launcher };
                job_set(&name, [workers, launcher]).spec(json!({"suspend": true}))
            }
        };
        if gang.is_preemptible {
            head = head.annotation("scheduling.tutti.dev/preemptible", "true");
        }
        if gang.declares_runtime {
            head = head.annotation("scheduling.tutti.dev/max-runtime", &seconds(gang.runtime + 2));
        }
        match (gang.queue.map(|queue| format!("q{queue}")), self.is_volcano) {
            (None, _) => head.foreign(),
            (Some(queue), false) => head.in_local_queue(&queue),
            (Some(queue), true) if gang.form == Form::Group => head.in_volcano_queue(&queue),
            (Some(queue), true) => head.annotation("scheduling.volcano.sh/queue-name", &queue),
        }
    }

    fn with_gpus(&self, index: usize, pods: Objects) -> Objects {
        let gang = &self.gangs[index];
        match gang.shaped(pods) {
            pods if self.has_devices && gang.queue.is_none() => pods.sharing(&format!("g{index}-{}", gang.gpus)),
            pods if self.has_devices && index.is_multiple_of(2) => pods.claiming(&format!("gpus-{}", gang.gpus)),
            pods => pods,
        }
    }

    pub fn member_manifest(&self, gang: usize, serial: u64) -> Objects {
        let name = format!("g{gang}");
        self.with_gpus(gang, pod(&format!("{name}-{serial}"))).label(GANG_LABEL, &name).in_volcano_group(&name)
    }
}

impl Gang {
    fn shaped(&self, pods: Objects) -> Objects {
        let spec = json!({"priorityClassName": format!("p{}", self.priority), "terminationGracePeriodSeconds": GRACE});
        let (pods, rule) = (pods.gpus(self.gpus as u32).pod_spec(spec), "kueue.x-k8s.io/podset-required-topology");
        match self.form {
            _ if !self.in_one_rack => pods,
            Form::Group => pods.annotation(rule, "rack"),
            _ => pods.spec(json!({"template": {"metadata": {"annotations": {rule: "rack"}}}})),
        }
    }
}
