//! What the cluster is told of a [`Setup`].

use serde_json::{Map, Value, json};
use tutti::api::Kind;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use super::spec::{Gang, Setup};
use crate::placement::objects::{REQUIRED, hard, in_rack, network};

fn gpus(count: i64) -> Value {
    json!({GPU: count.to_string()})
}

fn seconds(count: u64) -> String {
    format!("{count}s")
}

impl Setup {
    /// All but the gangs.
    pub fn manifests(&self) -> Objects {
        let nodes = self.nodes.iter().enumerate();
        let nodes = nodes.map(|(index, other_node)| {
            in_rack(node(&format!("n{index}")).gpus(other_node.gpus as u32), other_node.rack)
        });
        let queues = (0..self.queues.len()).map(|queue| self.queue_manifest(queue));
        let policies = (0..self.policies.len()).map(|policy| self.policy_manifest(policy));
        nodes.chain([network(), flavor(DEFAULT_FLAVOR)]).chain(queues).chain(policies).collect()
    }

    fn queue_manifest(&self, index: usize) -> Objects {
        let (name, queue) = (format!("q{index}"), &self.queues[index]);
        if self.is_volcano {
            let guarantee = json!({"resource": gpus(queue.guarantee)});
            let spec = json!({"deserved": gpus(queue.nominal), "guarantee": guarantee, "reclaimable": queue.reclaims});
            return volcano_queue(&name).spec(spec);
        }
        let preemption = json!({"preemption": {"reclaimWithinCohort": if queue.reclaims { "Any" } else { "Never" }}});
        kueue_queue(&name, queue.nominal).in_cohort("all").spec_of("ClusterQueue", preemption)
    }

    pub fn policy_manifest(&self, index: usize) -> Objects {
        let policy = &self.policies[index];
        let floors = policy.floors.iter().enumerate().filter(|(_, floor)| **floor > 0);
        let mut floors: Map<_, _> = floors.map(|(queue, &floor)| (format!("q{queue}"), gpus(floor))).collect();
        floors.extend(policy.is_faulty.then(|| ("missing".into(), gpus(1))));
        let window = policy.window.as_ref();
        let mut spec = json!({
                    "queue": {"kind": if self.is_volcano { "Queue" } else { "ClusterQueue" }, "name": format!("q{index}")},
                    "namespaceSelector": {},
                    "donors": policy.donors.as_ref().map(|donors| Vec::from_iter(donors.iter().map(|donor| format!("q{donor}")))),
                    "floors": floors,
                    "notice": seconds(policy.notice),
                    "spares": policy.spares,
                    "holdOnFailure": seconds(policy.hold_on_failure),
                    "window": window.map(|window| json!({"start": format_time(window.start), "end": format_time(window.end)})),
                    "drainAhead": window.map(|_| seconds(policy.drain_ahead)),
                    "dryRun": policy.is_dry_run,
        });
        spec.as_object_mut().unwrap().retain(|_, field| !field.is_null());
        hero_policy(&format!("p{index}")).spec(spec)
    }

    /// A PodGroup comes without its pods.
    pub fn gang_manifest(&self, index: usize, queue: usize) -> Objects {
        let (name, queue, gang) = (format!("g{index}"), format!("q{queue}"), &self.gangs[index]);
        let mut head = if gang.is_job {
            let annotations = if gang.in_one_rack { json!({REQUIRED: "rack"}) } else { json!({}) };
            let spec = json!({"suspend": true, "template": {"metadata": {"annotations": annotations}}});
            gang.shaped(job(&name, gang.size)).spec(spec)
        } else {
            volcano_group(&name, gang.minimum).spec(json!({"networkTopology": gang.in_one_rack.then(|| hard(1))}))
        };
        if gang.is_preemptible {
            head = head.annotation("scheduling.tutti.dev/preemptible", "true");
        }
        if let Some(runtime) = gang.runtime {
            head = head.annotation("scheduling.tutti.dev/max-runtime", &seconds(runtime));
        }
        match (self.is_volcano, gang.is_job) {
            (false, _) => head.in_local_queue(&queue),
            (true, false) => head.in_volcano_queue(&queue),
            (true, true) => head.annotation("scheduling.volcano.sh/queue-name", &queue),
        }
    }

    pub fn member_manifest(&self, gang: usize, serial: usize) -> Objects {
        let name = format!("g{gang}");
        let pod = self.gangs[gang].shaped(pod(&format!("{name}-{serial}"))).label(GANG_LABEL, &name);
        if self.gangs[gang].queue.is_some() { pod.in_volcano_group(&name) } else { pod.foreign() }
    }
}

impl Gang {
    pub fn head(&self) -> Kind {
        if self.is_job { Kind::Job } else { Kind::VolcanoPodGroup }
    }

    fn shaped(&self, pods: Objects) -> Objects {
        pods.gpus(self.gpus as u32).pod_spec(json!({"terminationGracePeriodSeconds": 3600}))
    }
}
