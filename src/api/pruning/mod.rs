//! The fields that snapshots and records keep. They are named one by one, so that no field of a later Kubernetes slips in.

mod workloads;

use std::hash::{DefaultHasher, Hasher};

use serde_json::{Map, Value};

use self::Keep::{Object, Only};
use super::{COMPLETION_INDEX, Kind, annotation_keys};

pub enum Keep {
    /// Of a map, or of each map in a list: the fields that are kept whole, and those of which a part is.
    Only(&'static str, &'static [(&'static str, Keep)]),
    /// Those that the scheduler or a controller goes by.
    Annotations,
    /// Only whether it equals another.
    Digest,
    /// Those that matter for a pod's place. The names of the others would tell which Secrets there are.
    Volumes,
    /// Those with options that a node must support.
    Mounts,
    /// Of each value of a map.
    Each(&'static Keep),
    /// What the function leaves of it.
    By(fn(Value) -> Value),
    /// An object's [`METADATA`], and these.
    Object(&'static str, &'static [(&'static str, Keep)]),
}

pub const fn whole(fields: &'static str) -> Keep {
    Only(fields, &[])
}

/// Only that it is there.
const PRESENCE: Keep = whole("");
pub const CONDITIONS: (&str, Keep) = ("conditions", whole("type status"));
pub const RESOURCES: (&str, Keep) = ("resources", whole("requests limits"));

const METADATA: Keep = Only(
    "name namespace uid generation creationTimestamp deletionTimestamp labels",
    &[("annotations", Keep::Annotations), ("ownerReferences", whole("apiVersion kind name uid controller"))],
);
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

const CLAIM_SPEC: Keep =
    Only("storageClassName accessModes volumeMode volumeAttributesClassName selector volumeName", &[RESOURCES]);
const VOLUME: Keep = Only(
    "name",
    &[
        ("persistentVolumeClaim", whole("claimName")),
        ("ephemeral", Only("", &[("volumeClaimTemplate", Only("", &[("spec", CLAIM_SPEC)]))])),
        ("awsElasticBlockStore", PRESENCE),
        ("gcePersistentDisk", PRESENCE),
        ("azureDisk", PRESENCE),
        ("cinder", PRESENCE),
        ("portworxVolume", PRESENCE),
        ("vsphereVolume", PRESENCE),
        ("rbd", PRESENCE),
        ("iscsi", PRESENCE),
    ],
);
const VOLUME_SPEC: Keep = Only(
    "storageClassName capacity accessModes volumeMode volumeAttributesClassName nodeAffinity",
    &[
        ("claimRef", whole("namespace name uid")),
        ("csi", Only("driver", &[("volumeHandle", Keep::Digest)])),
        ("awsElasticBlockStore", PRESENCE),
        ("gcePersistentDisk", PRESENCE),
        ("azureDisk", PRESENCE),
        ("cinder", PRESENCE),
        ("portworxVolume", PRESENCE),
    ],
);

pub const CONTAINER: Keep = Only(
    "name restartPolicy",
    &[
        RESOURCES,
        ("ports", whole("hostPort containerPort protocol hostIP")),
        ("restartPolicyRules", whole("action")),
        ("volumeMounts", Keep::Mounts),
    ],
);
const POD_SPEC: Keep = Only(
    "schedulerName nodeName priority priorityClassName preemptionPolicy runtimeClassName restartPolicy \
     activeDeadlineSeconds terminationGracePeriodSeconds overhead nodeSelector affinity tolerations \
     topologySpreadConstraints hostNetwork hostUsers",
    &[
        ("containers", CONTAINER),
        ("initContainers", CONTAINER),
        RESOURCES,
        ("volumes", Keep::Volumes),
        ("schedulingGates", whole("name")),
        ("resourceClaims", whole("name resourceClaimName resourceClaimTemplateName")),
        ("workloadRef", whole("name podGroup podGroupReplicaKey")),
        ("schedulingGroup", whole("podGroupName")),
    ],
);
const CONTAINER_STATUS: Keep = Only("name allocatedResources", &[RESOURCES]);
const POD_STATUS: Keep = Only(
    "phase startTime allocatedResources resourceClaimStatuses extendedResourceClaimStatus",
    &[
        RESOURCES,
        ("conditions", whole("type status reason lastTransitionTime")),
        ("containerStatuses", CONTAINER_STATUS),
        ("initContainerStatuses", CONTAINER_STATUS),
    ],
);

pub const POD_TEMPLATE: Keep = Object("", &[("spec", POD_SPEC)]);
const SCHEDULING: Keep = Only(
    "schedulingPolicy schedulingConstraints disruptionMode priorityClassName parentCompositePodGroupName",
    &[("resourceClaims", whole("name"))],
);
const JOB_SPEC: Keep = Only(
    "parallelism completions completionMode suspend manualSelector managedBy activeDeadlineSeconds backoffLimitPerIndex podFailurePolicy \
     podReplacementPolicy",
    &[("template", POD_TEMPLATE), ("scheduling", SCHEDULING)],
);
const JOB_STATUS: Keep =
    Only("startTime active terminating succeeded failed completedIndexes failedIndexes", &[CONDITIONS]);
const ROLE: Keep = Only("name replicas dependsOn", &[("template", Object("", &[("spec", JOB_SPEC)]))]);
const JOB_SET: Keep = Object(
    "",
    &[
        ("spec", Only("startupPolicy suspend managedBy", &[("replicatedJobs", ROLE)])),
        ("status", Only("restarts", &[CONDITIONS, ("replicatedJobsStatus", whole("name succeeded"))])),
    ],
);
const TRAIN_SPEC: Keep = Only(
    "suspend managedBy activeDeadlineSeconds",
    &[
        ("runtimeRef", whole("name kind")),
        ("trainer", Only("numNodes", &[("resourcesPerNode", whole("requests limits"))])),
        ("runtimePatches", Only("", &[("trainingRuntimeSpec", Only("", &[("template", JOB_SET)]))])),
    ],
);
const RUNTIME_SPEC: Keep = Only(
    "",
    &[
        ("mlPolicy", Only("numNodes", &[("mpi", whole("runLauncherAsNode"))])),
        ("podGroupPolicy", Only("", &[("volcano", whole("networkTopology")), ("coscheduling", PRESENCE)])),
        ("template", JOB_SET),
    ],
);
pub const RUNTIME: Keep = Object("", &[("spec", RUNTIME_SPEC)]);

/// Without `config`: a driver's parameters can be anything.
const DEVICE_CLAIM: Keep = Only("", &[("devices", whole("requests constraints"))]);
const DEVICE_CLAIM_STATUS: Keep =
    Only("reservedFor", &[("allocation", Only("nodeSelector", &[("devices", whole("results"))]))]);
/// Without `parameters`, which can be anything.
const PROVISIONING_FIELDS: &str =
    "provisioningClassName managedResources retryStrategy podSetUpdates podSetMergePolicy";
const GROUP_SPEC: Keep =
    whole("minMember minTaskMember minResources queue priorityClassName networkTopology subGroupPolicy");

/// A spec that is kept whole has a schema with no free text, and Tutti refuses what it doesn't know in it.
pub fn of(kind: Kind) -> Keep {
    match kind {
        Kind::Pod => Object("", &[("spec", POD_SPEC), ("status", POD_STATUS)]),
        Kind::Node => Object(
            "",
            &[
                ("spec", Only("unschedulable taints", &[])),
                ("status", Only("capacity allocatable declaredFeatures", &[])),
            ],
        ),
        Kind::Namespace => Object("", &[]),
        Kind::Job => Object("", &[("spec", JOB_SPEC), ("status", JOB_STATUS)]),
        Kind::JobSet => JOB_SET,
        Kind::TrainJob => Object("", &[("spec", TRAIN_SPEC), ("status", Only("", &[CONDITIONS]))]),
        Kind::CronJob => Object("", &[("spec", Only("suspend", &[]))]),
        Kind::Deployment | Kind::StatefulSet | Kind::LeaderWorkerSet => workloads::SERVICE,
        Kind::RayCluster => workloads::RAY_CLUSTER,
        Kind::RayJob => workloads::RAY_JOB,
        Kind::PyTorchJob
        | Kind::TfJob
        | Kind::XgboostJob
        | Kind::PaddleJob
        | Kind::JaxJob
        | Kind::MpiJob
        | Kind::MpiJobV1 => workloads::KUBEFLOW,
        Kind::SparkApplication => workloads::SPARK,
        Kind::VolcanoJob => workloads::VOLCANO_JOB,
        Kind::AppWrapper => workloads::APP_WRAPPER,
        Kind::NativeWorkload => Object("", &[("spec", Only("", &[("podGroups", Only("name policy", &[]))]))]),
        Kind::NativePodGroup => Object("", &[("spec", SCHEDULING), ("status", Only("", &[CONDITIONS]))]),
        Kind::PriorityClass | Kind::WorkloadPriorityClass => Object("value globalDefault preemptionPolicy", &[]),
        Kind::VolcanoPodGroup | Kind::CoschedulingPodGroup => {
            Object("", &[("spec", GROUP_SPEC), ("status", Only("phase running succeeded failed", &[]))])
        }
        Kind::HyperNode => Object("", &[("spec", Only("tier tierName members", &[]))]),
        Kind::Topology => Object("", &[("spec", Only("levels", &[]))]),
        Kind::Claim => Object("", &[("spec", CLAIM_SPEC), ("status", Only("phase", &[]))]),
        Kind::Volume => Object("", &[("spec", VOLUME_SPEC), ("status", Only("phase", &[]))]),
        Kind::StorageClass => Object("provisioner volumeBindingMode allowedTopologies", &[]),
        Kind::CsiNode => Object("", &[("spec", Only("", &[("drivers", Only("name allocatable", &[]))]))]),
        Kind::CsiDriver => Object("", &[("spec", Only("storageCapacity preventPodSchedulingIfMissing", &[]))]),
        Kind::CsiStorageCapacity => Object("storageClassName nodeTopology capacity maximumVolumeSize", &[]),
        Kind::VolumeAttachment => {
            Object("", &[("spec", Only("nodeName", &[("source", Only("persistentVolumeName", &[]))]))])
        }
        Kind::ResourceSlice | Kind::DeviceTaintRule => Object("spec", &[]),
        Kind::DeviceClass => Object("", &[("spec", Only("selectors extendedResourceName", &[]))]),
        Kind::ResourceClaim => Object("", &[("spec", DEVICE_CLAIM), ("status", DEVICE_CLAIM_STATUS)]),
        Kind::ResourceClaimTemplate => Object("", &[("spec", Only("", &[("spec", DEVICE_CLAIM)]))]),
        Kind::ClusterQueue | Kind::LocalQueue | Kind::Cohort | Kind::ResourceFlavor | Kind::VolcanoQueue => {
            Object("spec", &[("status", Only("state", &[("effectiveQuotas", PRESENCE)]))])
        }
        Kind::AdmissionCheck => Object("", &[("spec", Only("controllerName parameters", &[]))]),
        Kind::ProvisioningRequestConfig => Object("", &[("spec", Only(PROVISIONING_FIELDS, &[]))]),
        Kind::ProvisioningRequest => Object("", &[("spec", Only("provisioningClassName", &[]))]),
        Kind::ResourceQuota => {
            Object("", &[("spec", Only("hard scopes scopeSelector", &[])), ("status", Only("used", &[]))])
        }
        Kind::LimitRange => Object("", &[("spec", Only("limits", &[]))]),
        Kind::FairShareUsage => Object("", &[("spec", Only("shareAmong lastUpdate accounts", &[]))]),
        Kind::RuntimeClass => Object("overhead scheduling", &[]),
        Kind::DisruptionBudget => Object(
            "",
            &[
                ("spec", Only("selector minAvailable maxUnavailable", &[])),
                ("status", Only("observedGeneration disruptionsAllowed", &[])),
            ],
        ),
        Kind::HeroPolicy => {
            Object("spec", &[("status", Only("phase observedGeneration plan failedRuns backoffUntil", &[]))])
        }
    }
}

impl Keep {
    /// What is kept of an object, with its type, which the items of a built-in kind's list don't state.
    pub fn manifest(&self, object: Value, api_version: &str, kind: &str) -> Value {
        let served = object["apiVersion"].as_str().unwrap_or(api_version).to_owned();
        let mut kept = self.prune(object);
        if let Some(fields) = kept.as_object_mut() {
            fields.extend([("apiVersion".into(), served.into()), ("kind".into(), kind.into())]);
        }
        kept
    }

    pub fn prune(&self, value: Value) -> Value {
        match (self, value) {
            (Keep::Digest, Value::String(text)) => {
                let mut hasher = DefaultHasher::new();
                hasher.write(text.as_bytes());
                format!("{:016x}", hasher.finish()).into()
            }
            (Keep::Annotations, Value::Object(mut fields)) => {
                let keys = annotation_keys().iter().chain(&[COMPLETION_INDEX, DEFAULT_CLASS]);
                fields.retain(|key, _| keys.clone().any(|known| known == key));
                if fields.is_empty() { Value::Null } else { fields.into() }
            }
            (Keep::Volumes, Value::Array(volumes)) => {
                let volumes = volumes.into_iter().map(|volume| VOLUME.prune(volume));
                volumes.filter(|volume| volume.as_object().is_some_and(|fields| fields.len() > 1)).collect()
            }
            (Keep::Mounts, Value::Array(mounts)) => {
                let mounts = mounts.into_iter().map(|mount| whole("bindMountOptions").prune(mount));
                let mounts: Vec<Value> = mounts.filter(|mount| mount.get("bindMountOptions").is_some()).collect();
                if mounts.is_empty() { Value::Null } else { mounts.into() }
            }
            (Keep::Each(keep), Value::Object(fields)) => {
                fields.into_iter().map(|(key, value)| (key, keep.prune(value))).collect()
            }
            (Keep::By(prune), value) => prune(value),
            (Only(..), Value::Array(items)) => items.into_iter().map(|item| self.prune(item)).collect(),
            (Only(whole, parts) | Object(whole, parts), Value::Object(fields)) => {
                let keep = |(key, value): (String, Value)| {
                    let value = match parts.iter().find(|(name, _)| *name == key) {
                        Some((_, keep)) => keep.prune(value),
                        None if key == "metadata" && matches!(self, Object(..)) => METADATA.prune(value),
                        None => whole.split_whitespace().any(|name| name == key).then_some(value)?,
                    };
                    (!value.is_null()).then_some((key, value))
                };
                fields.into_iter().filter_map(keep).collect::<Map<_, _>>().into()
            }
            _ => Value::Null,
        }
    }
}
