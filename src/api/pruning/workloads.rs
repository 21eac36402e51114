//! The fields that are kept of services, and of operators' workloads.

use serde_json::{Map, Value};

use super::Keep::{self, Object, Only};
use super::{CONDITIONS, CONTAINER, POD_TEMPLATE, RESOURCES, whole};
use crate::api::Kind;
use crate::api::json::text;

const TEMPLATE: (&str, Keep) = ("template", POD_TEMPLATE);

const REPLICA: Keep = Only("size", &[("leaderTemplate", POD_TEMPLATE), ("workerTemplate", POD_TEMPLATE)]);
pub const SERVICE: Keep = Object(
    "",
    &[("spec", Only("replicas podManagementPolicy startupPolicy", &[TEMPLATE, ("leaderWorkerTemplate", REPLICA)]))],
);

const RAY_GROUP: Keep = Only("groupName replicas minReplicas maxReplicas numOfHosts suspend", &[TEMPLATE]);
const RAY_SPEC: Keep = Only(
    "suspend managedBy enableInTreeAutoscaling",
    &[("autoscalerOptions", Only("", &[RESOURCES])), ("headGroupSpec", RAY_GROUP), ("workerGroupSpecs", RAY_GROUP)],
);
pub const RAY_CLUSTER: Keep = Object("", &[("spec", RAY_SPEC), ("status", whole("stateTransitionTimes"))]);
const RAY_JOB_SPEC: Keep = Only(
    "suspend managedBy activeDeadlineSeconds submissionMode shutdownAfterJobFinishes clusterSelector",
    &[("rayClusterSpec", RAY_SPEC), ("submitterPodTemplate", POD_TEMPLATE)],
);
pub const RAY_JOB: Keep = Object("", &[("spec", RAY_JOB_SPEC), ("status", whole("jobDeploymentStatus startTime"))]);

const REPLICA_SPECS: Keep = Keep::Each(&Only("replicas restartPolicy", &[TEMPLATE]));
const KUBEFLOW_SPEC: Keep = Only(
    "launcherCreationPolicy",
    &[
        ("runPolicy", Only("suspend managedBy activeDeadlineSeconds", &[("schedulingPolicy", whole("priorityClass"))])),
        ("pytorchReplicaSpecs", REPLICA_SPECS),
        ("tfReplicaSpecs", REPLICA_SPECS),
        ("xgbReplicaSpecs", REPLICA_SPECS),
        ("paddleReplicaSpecs", REPLICA_SPECS),
        ("jaxReplicaSpecs", REPLICA_SPECS),
        ("mpiReplicaSpecs", REPLICA_SPECS),
    ],
);
pub const KUBEFLOW: Keep = Object("", &[("spec", KUBEFLOW_SPEC), ("status", Only("", &[CONDITIONS]))]);

const SPARK_PODS: Keep = Only(
    "instances cores coreRequest coreLimit memory memoryOverhead gpu labels nodeSelector tolerations affinity \
     schedulerName priorityClassName hostNetwork terminationGracePeriodSeconds",
    &[
        TEMPLATE,
        ("annotations", Keep::Annotations),
        ("initContainers", CONTAINER),
        ("sidecars", CONTAINER),
        ("volumeMounts", whole("name")),
    ],
);
const SPARK_CONF: Keep = whole(
    "spark.executor.instances spark.dynamicAllocation.enabled spark.dynamicAllocation.minExecutors \
     spark.dynamicAllocation.initialExecutors spark.kubernetes.memoryOverheadFactor spark.executor.pyspark.memory \
     spark.memory.offHeap.enabled spark.memory.offHeap.size \
     spark.driver.cores spark.driver.memory spark.driver.memoryOverhead spark.driver.memoryOverheadFactor \
     spark.kubernetes.driver.request.cores spark.kubernetes.driver.limit.cores \
     spark.executor.cores spark.executor.memory spark.executor.memoryOverhead spark.executor.memoryOverheadFactor \
     spark.kubernetes.executor.request.cores spark.kubernetes.executor.limit.cores spark.kubernetes.scheduler.name \
     spark.driver.resource.gpu.amount spark.driver.resource.gpu.vendor \
     spark.executor.resource.gpu.amount spark.executor.resource.gpu.vendor",
);
const SPARK_SPEC: Keep = Only(
    "suspend type mode batchScheduler memoryOverheadFactor nodeSelector dynamicAllocation",
    &[("sparkConf", SPARK_CONF), ("volumes", Keep::Volumes), ("driver", SPARK_PODS), ("executor", SPARK_PODS)],
);
pub const SPARK: Keep = Object(
    "",
    &[("spec", SPARK_SPEC), ("status", Only("submissionAttempts", &[("applicationState", whole("state"))]))],
);

const TASK: Keep = Only("name replicas minAvailable dependsOn partitionPolicy", &[TEMPLATE]);
pub const VOLCANO_JOB: Keep = Object(
    "",
    &[
        ("spec", Only("schedulerName priorityClassName queue minAvailable networkTopology", &[("tasks", TASK)])),
        ("status", Only("", &[("state", whole("phase"))])),
    ],
);

const COMPONENT: Keep = Only("", &[("podSets", whole("path replicas")), ("template", Keep::By(component))]);
pub const APP_WRAPPER: Keep =
    Object("", &[("spec", Only("suspend managedBy", &[("components", COMPONENT)])), ("status", whole("phase"))]);

/// It can be any object, a Secret too.
fn component(manifest: Value) -> Value {
    let (version, name) = (text(&manifest["apiVersion"]).to_owned(), text(&manifest["kind"]).to_owned());
    let kind = Kind::of(&version, &name).filter(|kind| !kind.template_paths().is_empty());
    let kept = match kind {
        Some(kind) => super::of(kind).prune(manifest),
        None => pod_templates(manifest),
    };
    let mut fields = if let Value::Object(fields) = kept { fields } else { Map::new() };
    fields.extend([("apiVersion".into(), version.into()), ("kind".into(), name.into())]);
    fields.into()
}

/// Nothing but its pod templates, each at its place.
fn pod_templates(value: Value) -> Value {
    match value {
        _ if value["spec"]["containers"].is_array() => POD_TEMPLATE.prune(value),
        Value::Array(items) => {
            let items: Vec<Value> = items.into_iter().map(pod_templates).collect();
            if items.iter().all(Value::is_null) { Value::Null } else { items.into() }
        }
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, pod_templates(value)));
            let fields: Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
            if fields.is_empty() { Value::Null } else { fields.into() }
        }
        _ => Value::Null,
    }
}
