//! The fields that Tutti accepts and honours in its own way. `docs/compatibility.md` gives the reasons.

use serde_json::Value;

use super::finding::{Finding, Severity};
use super::manifest::carries;
use crate::api::Kind;
use crate::api::json::{elements, text};

struct Difference {
    kinds: &'static [Kind],
    applies: fn(&Value) -> bool,
    severity: Severity,
    problem: &'static str,
    remedy: &'static str,
}

pub fn differences(kind: Kind, manifest: &Value) -> impl Iterator<Item = Finding> {
    let found =
        DIFFERENCES.iter().filter(move |difference| difference.kinds.contains(&kind) && (difference.applies)(manifest));
    found.map(|difference| Finding::new(difference.severity, "Different", difference.problem, difference.remedy))
}

fn is_filled(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
}

const DIFFERENCES: &[Difference] = &[
    Difference {
        kinds: &[Kind::ClusterQueue],
        applies: |object| {
            let spec = &object["spec"];
            spec["queueingStrategy"] == "StrictFIFO"
                && ["cohortName", "cohort"].iter().any(|field| spec[field].is_string())
        },
        severity: Severity::Note,
        problem: "spec.queueingStrategy: while a StrictFIFO queue's first gang waits, others may borrow its idle quota.",
        remedy: "Set spec.preemption.reclaimWithinCohort to get it back, or a lendingLimit.",
    },
    Difference {
        kinds: &[Kind::ClusterQueue],
        applies: |object| {
            let policy = |field| text(&object["spec"]["preemption"][field]);
            ["withinClusterQueue", "reclaimWithinCohort"]
                .into_iter()
                .any(|field| !matches!(policy(field), "" | "Never"))
        },
        severity: Severity::Note,
        problem: "spec.preemption: among equal victims Tutti takes those that lose the least work, and not the latest \
                  admitted. It also evicts for room on nodes.",
        remedy: "Give work that must not be evicted a higher priority, or set preemption.enable: false.",
    },
    Difference {
        kinds: &[Kind::LocalQueue],
        applies: |object| object["metadata"]["name"] == "default",
        severity: Severity::Warning,
        problem: "Kueue puts a Job without a queue label into the LocalQueue default. Tutti does so only if the Job \
                  names it as its scheduler, so the others would use no quota.",
        remedy: "Give those Jobs the label kueue.x-k8s.io/queue-name, or Tutti's schedulerName.",
    },
    Difference {
        kinds: &[Kind::ResourceFlavor],
        applies: |object| {
            elements(&object["spec"]["tolerations"])
                .iter()
                .any(|toleration| matches!(text(&toleration["effect"]), "" | "NoExecute"))
        },
        severity: Severity::Warning,
        problem: "spec.tolerations: only pods that ask for new nodes get them, so they don't open NoExecute taints.",
        remedy: "If its nodes have such a taint, put the toleration on the pods.",
    },
    Difference {
        kinds: &[Kind::ResourceFlavor],
        applies: |object| is_filled(&object["spec"]["nodeLabels"]),
        severity: Severity::Note,
        problem: "spec.nodeLabels: Tutti binds pods to such nodes itself, and adds them to the nodeSelector only of \
                  suspended workloads that ask for new nodes.",
        remedy: "If an autoscaler must see which nodes a plain pod needs, put a nodeSelector on the pod.",
    },
    Difference {
        kinds: &[Kind::Pod],
        applies: |object| carries(&object["metadata"], "kueue.x-k8s.io/retriable-in-group"),
        severity: Severity::Note,
        problem: "kueue.x-k8s.io/retriable-in-group has no effect: a group's quota is free as soon as its pods stop.",
        remedy: "Remove it, or leave it.",
    },
    Difference {
        kinds: &[Kind::Pod],
        applies: |object| carries(&object["metadata"], "kueue.x-k8s.io/podset-group-name"),
        severity: Severity::Note,
        problem: "kueue.x-k8s.io/podset-group-name: the pod sets share their domain, but need not share a flavor.",
        remedy: "If they must, give them the same nodeSelector.",
    },
    Difference {
        kinds: &[Kind::VolcanoQueue],
        applies: |object| object["metadata"]["name"] != "root" && !is_filled(&object["spec"]["capability"]),
        severity: Severity::Note,
        problem: "spec.weight and spec.deserved give a share that is no cap. Idle capacity is lent, and is taken back \
                  by evicting whole gangs.",
        remedy: "Set spec.capability for a cap, or spec.reclaimable: false to protect what a queue has borrowed.",
    },
    Difference {
        kinds: &[Kind::VolcanoQueue],
        applies: |object| object["spec"]["dequeueStrategy"] == "fifo",
        severity: Severity::Note,
        problem: "spec.dequeueStrategy: Tutti honours fifo, so a gang that waits blocks those behind it.",
        remedy: "Set it to traverse for what Volcano's scheduler does.",
    },
    Difference {
        kinds: &[Kind::VolcanoQueue],
        applies: |object| is_filled(&object["spec"]["affinity"]),
        severity: Severity::Note,
        problem: "spec.affinity: a queue without nodeGroupAffinity may use every node group, these queues' too.",
        remedy: "To keep a group for one queue, give the other queues an affinity or an anti-affinity.",
    },
    Difference {
        kinds: &[Kind::CoschedulingPodGroup],
        applies: |object| object["spec"]["scheduleTimeoutSeconds"].is_number(),
        severity: Severity::Note,
        problem: "spec.scheduleTimeoutSeconds has no effect: no pod is bound or parked while its gang waits.",
        remedy: "Remove it, or leave it.",
    },
    Difference {
        kinds: &[Kind::VolcanoPodGroup, Kind::Pod],
        applies: |object| {
            ["volcano.sh/sla-waiting-time", "sla-waiting-time", "volcano.sh/task-priority"]
                .iter()
                .any(|key| carries(&object["metadata"], key))
        },
        severity: Severity::Note,
        problem: "volcano.sh/sla-waiting-time and volcano.sh/task-priority are not read. Gangs go by priority and age.",
        remedy: "Use a PriorityClass, and queueing.holdAfter to keep a gang from starving.",
    },
    Difference {
        kinds: &[Kind::VolcanoPodGroup],
        applies: |object| {
            let owner = text(&object["metadata"]["ownerReferences"][0]["uid"]);
            text(&object["metadata"]["name"]).strip_prefix("podgroup-") == Some(owner)
                && object["spec"]["minMember"] != 1
        },
        severity: Severity::Warning,
        problem: "Volcano's controller made these from scheduling.volcano.sh/group-min-member. Tutti makes no PodGroups.",
        remedy: "Keep Volcano's controller, or write the PodGroups into the manifests. A Job is a gang without one.",
    },
];
