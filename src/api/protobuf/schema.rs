//! The numbers of the fields that Tutti reads, as in `generated.proto` of `k8s.io/api` and `k8s.io/apimachinery`.

use self::Type::*;

/// Its number, its name in JSON, and its type.
pub struct Field(pub u32, pub &'static str, pub Type);

pub enum Type {
    Text,
    Number,
    Flag,
    Time,
    Quantity,
    Message(&'static [Field]),
    /// In JSON, its fields are its parent's.
    Inline(&'static [Field]),
    List(&'static Type),
    Map(&'static Type),
}

/// Only its presence is read.
const ANYTHING: Type = Message(&[]);
const TEXTS: Type = List(&Text);
const AMOUNTS: Type = Map(&Quantity);

pub const STATUS: &[Field] = &[Field(3, "message", Text), Field(6, "code", Number)];

pub const POD_LIST: &[Field] = &[
    Field(
        1,
        "metadata",
        Message(&[
            Field(2, "resourceVersion", Text),
            Field(3, "continue", Text),
            Field(4, "remainingItemCount", Number),
        ]),
    ),
    Field(2, "items", List(&Message(POD))),
];

pub const POD: &[Field] = &[
    Field(1, "metadata", Message(METADATA)),
    Field(2, "spec", Message(SPEC)),
    Field(3, "status", Message(POD_STATUS)),
];

const METADATA: &[Field] = &[
    Field(1, "name", Text),
    Field(3, "namespace", Text),
    Field(5, "uid", Text),
    Field(6, "resourceVersion", Text),
    Field(7, "generation", Number),
    Field(8, "creationTimestamp", Time),
    Field(9, "deletionTimestamp", Time),
    Field(11, "labels", Map(&Text)),
    Field(12, "annotations", Map(&Text)),
    Field(13, "ownerReferences", List(&Message(OWNER))),
    Field(14, "finalizers", TEXTS),
];

const OWNER: &[Field] = &[
    Field(1, "kind", Text),
    Field(3, "name", Text),
    Field(4, "uid", Text),
    Field(5, "apiVersion", Text),
    Field(6, "controller", Flag),
];

const SPEC: &[Field] = &[
    Field(1, "volumes", List(&Message(&[Field(1, "name", Text), Field(2, "", Inline(VOLUME_SOURCE))]))),
    Field(2, "containers", List(&Message(CONTAINER))),
    Field(3, "restartPolicy", Text),
    Field(5, "activeDeadlineSeconds", Number),
    Field(7, "nodeSelector", Map(&Text)),
    Field(10, "nodeName", Text),
    Field(11, "hostNetwork", Flag),
    Field(18, "affinity", Message(AFFINITY)),
    Field(19, "schedulerName", Text),
    Field(20, "initContainers", List(&Message(CONTAINER))),
    Field(22, "tolerations", List(&Message(TOLERATION))),
    Field(24, "priorityClassName", Text),
    Field(25, "priority", Number),
    Field(29, "runtimeClassName", Text),
    Field(31, "preemptionPolicy", Text),
    Field(32, "overhead", AMOUNTS),
    Field(33, "topologySpreadConstraints", List(&Message(SPREAD))),
    Field(37, "hostUsers", Flag),
    Field(38, "schedulingGates", List(&ANYTHING)),
    Field(39, "resourceClaims", List(&Message(CLAIM))),
    Field(40, "resources", REQUIREMENTS),
    Field(42, "workloadRef", Message(WORKLOAD)),
    Field(43, "schedulingGroup", Message(&[Field(1, "podGroupName", Text)])),
];

const WORKLOAD: &[Field] = &[Field(1, "name", Text), Field(2, "podGroup", Text), Field(3, "podGroupReplicaKey", Text)];

const CLAIM: &[Field] =
    &[Field(1, "name", Text), Field(3, "resourceClaimName", Text), Field(4, "resourceClaimTemplateName", Text)];

const VOLUME_SOURCE: &[Field] = &[
    Field(3, "gcePersistentDisk", ANYTHING),
    Field(4, "awsElasticBlockStore", ANYTHING),
    Field(8, "iscsi", ANYTHING),
    Field(10, "persistentVolumeClaim", Message(&[Field(1, "claimName", Text)])),
    Field(11, "rbd", ANYTHING),
    Field(13, "cinder", ANYTHING),
    Field(20, "vsphereVolume", ANYTHING),
    Field(22, "azureDisk", ANYTHING),
    Field(24, "portworxVolume", ANYTHING),
    Field(29, "ephemeral", ANYTHING),
];

const CONTAINER: &[Field] = &[
    Field(1, "name", Text),
    Field(6, "ports", List(&Message(PORT))),
    Field(8, "resources", REQUIREMENTS),
    Field(9, "volumeMounts", List(&Message(&[Field(8, "bindMountOptions", TEXTS)]))),
    Field(24, "restartPolicy", Text),
    Field(25, "restartPolicyRules", List(&Message(&[Field(1, "action", Text)]))),
];

const PORT: &[Field] = &[
    Field(2, "hostPort", Number),
    Field(3, "containerPort", Number),
    Field(4, "protocol", Text),
    Field(5, "hostIP", Text),
];

const REQUIREMENTS: Type = Message(&[Field(1, "limits", AMOUNTS), Field(2, "requests", AMOUNTS)]);

const TOLERATION: &[Field] = &[
    Field(1, "key", Text),
    Field(2, "operator", Text),
    Field(3, "value", Text),
    Field(4, "effect", Text),
    Field(5, "tolerationSeconds", Number),
];

const SPREAD: &[Field] = &[
    Field(1, "maxSkew", Number),
    Field(2, "topologyKey", Text),
    Field(3, "whenUnsatisfiable", Text),
    Field(4, "labelSelector", SELECTOR),
    Field(5, "minDomains", Number),
    Field(6, "nodeAffinityPolicy", Text),
    Field(7, "nodeTaintsPolicy", Text),
    Field(8, "matchLabelKeys", TEXTS),
];

const EXPRESSIONS: Type =
    List(&Message(&[Field(1, "key", Text), Field(2, "operator", Text), Field(3, "values", TEXTS)]));
const SELECTOR: Type = Message(&[Field(1, "matchLabels", Map(&Text)), Field(2, "matchExpressions", EXPRESSIONS)]);
const NODE_TERM: Type = Message(&[Field(1, "matchExpressions", EXPRESSIONS), Field(2, "matchFields", EXPRESSIONS)]);
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

const AFFINITY: &[Field] = &[
    Field(1, "nodeAffinity", Message(NODE_AFFINITY)),
    Field(2, "podAffinity", Message(POD_AFFINITY)),
    Field(3, "podAntiAffinity", Message(POD_AFFINITY)),
];

const NODE_AFFINITY: &[Field] = &[
    Field(1, REQUIRED, Message(&[Field(1, "nodeSelectorTerms", List(&NODE_TERM))])),
    Field(2, PREFERRED, List(&Message(&[Field(1, "weight", Number), Field(2, "preference", NODE_TERM)]))),
];

const POD_AFFINITY: &[Field] = &[
    Field(1, REQUIRED, List(&POD_TERM)),
    Field(2, PREFERRED, List(&Message(&[Field(1, "weight", Number), Field(2, "podAffinityTerm", POD_TERM)]))),
];

const POD_TERM: Type = Message(&[
    Field(1, "labelSelector", SELECTOR),
    Field(2, "namespaces", TEXTS),
    Field(3, "topologyKey", Text),
    Field(4, "namespaceSelector", SELECTOR),
    Field(5, "matchLabelKeys", TEXTS),
    Field(6, "mismatchLabelKeys", TEXTS),
]);

const POD_STATUS: &[Field] = &[
    Field(1, "phase", Text),
    Field(2, "conditions", List(&Message(CONDITION))),
    Field(3, "message", Text),
    Field(4, "reason", Text),
    Field(7, "startTime", Time),
    Field(8, "containerStatuses", List(&Message(CONTAINER_STATUS))),
    Field(10, "initContainerStatuses", List(&Message(CONTAINER_STATUS))),
    Field(11, "nominatedNodeName", Text),
    Field(15, "resourceClaimStatuses", List(&Message(&[Field(1, "name", Text), Field(2, "resourceClaimName", Text)]))),
    Field(18, "extendedResourceClaimStatus", Message(EXTENDED_CLAIM)),
    Field(19, "allocatedResources", AMOUNTS),
    Field(20, "resources", REQUIREMENTS),
];

const CONDITION: &[Field] = &[
    Field(1, "type", Text),
    Field(2, "status", Text),
    Field(3, "lastProbeTime", Time),
    Field(4, "lastTransitionTime", Time),
    Field(5, "reason", Text),
    Field(6, "message", Text),
];

const CONTAINER_STATUS: &[Field] = &[
    Field(1, "name", Text),
    Field(
        2,
        "state",
        Message(&[Field(1, "waiting", Message(&[Field(1, "reason", Text)])), Field(2, "running", ANYTHING)]),
    ),
    Field(10, "allocatedResources", AMOUNTS),
    Field(11, "resources", REQUIREMENTS),
];

const EXTENDED_CLAIM: &[Field] =
    &[Field(1, "requestMappings", List(&Message(MAPPING))), Field(2, "resourceClaimName", Text)];
const MAPPING: &[Field] =
    &[Field(1, "containerName", Text), Field(2, "resourceName", Text), Field(3, "requestName", Text)];
