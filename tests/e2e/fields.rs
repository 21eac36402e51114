//! No field of the API server's own schema goes unjudged: Tutti reads it, or it is listed here as having no bearing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tutti::api::{Kind, decode_manifest};
use tutti_testbed::Cluster;

/// By type, as of Kubernetes 1.37. kube-scheduler's filters read none of these.
const NO_BEARING: &[(&str, &str)] = &[
    (
        "PodSpec",
        "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks evictionResponders hostAliases hostIPC \
         hostPID hostname hostnameOverride imagePullSecrets os readinessGates securityContext serviceAccount \
         serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds",
    ),
    // They are added to a pod that exists, and have neither requests nor ports.
    ("PodSpec", "ephemeralContainers"),
    (
        "Container",
        "args command env envFrom image imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy \
         securityContext startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices \
         workingDir",
    ),
    ("ContainerPort", "name"),
    ("ContainerRestartRule", "exitCodes"),
    // They refer to the pod's resourceClaims, which are read.
    ("ResourceRequirements", "claims"),
    ("VolumeMount", "mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr"),
    (
        "Volume",
        "azureFile cephfs configMap csi downwardAPI emptyDir fc flexVolume flocker gitRepo glusterfs hostPath image nfs \
         photonPersistentDisk projected quobyte scaleIO secret storageos",
    ),
    ("PersistentVolumeClaimVolumeSource", "readOnly"),
    // The API server merges them into the labelSelector.
    ("PodAffinityTerm", "matchLabelKeys mismatchLabelKeys"),
    (
        "JobSpec",
        "backoffLimit maxFailedIndexes podFailurePolicy podReplacementPolicy selector successPolicy \
         ttlSecondsAfterFinished",
    ),
    // It allows what Tutti never does: to cut a gang.
    ("WorkloadPodGroupDisruptionMode", "single"),
    // It is refused only with pods above the minimum, which the probe doesn't have. See tests/scenarios/native_gangs.rs.
    ("WorkloadPodGroupDisruptionMode", "all"),
    ("NodeSpec", "configSource externalID podCIDR podCIDRs podPreemptionPolicy providerID"),
    ("Taint", "timeAdded"),
    (
        "NodeStatus",
        "addresses conditions config daemonEndpoints features images nodeInfo phase runtimeHandlers volumesAttached \
         volumesInUse",
    ),
    (
        "CSIDriverSpec",
        "attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds podInfoOnMount requiresRepublish seLinuxMount \
         serviceAccountTokenInSecrets tokenRequests volumeLifecycleModes",
    ),
];

/// Tutti asks only whether these lists have an item, and a pod's template is judged as a pod.
const NOT_ENTERED: [&str; 5] =
    ["PodResourceClaim", "PodSchedulingGate", "WorkloadPodGroupResourceClaim", "TopologyConstraint", "PodTemplateSpec"];

struct Survey<'a> {
    kind: Kind,
    schemas: &'a Value,
    read: BTreeSet<String>,
    unjudged: BTreeSet<String>,
}

/// The full name of the type that a field, or each item of it, has.
fn type_of(field: &Value) -> Option<&str> {
    let field = field.get("items").unwrap_or(field);
    field.pointer("/allOf/0").unwrap_or(field)["$ref"].as_str()?.rsplit('/').next()
}

impl Survey<'_> {
    /// `wrap` puts a value of the type in its place in an object.
    fn enter(&mut self, full_name: &str, wrap: &dyn Fn(Value) -> Value) {
        let (schemas, kind) = (self.schemas, self.kind);
        let name = full_name.rsplit('.').next().unwrap();
        let decoded = |value| decode_manifest(kind, &wrap(value)).map(|object| format!("{object:?}"));
        for (field, schema) in schemas[full_name]["properties"].as_object().into_iter().flatten() {
            let is_listed = |(of, fields): &(&str, &str)| *of == name && fields.split(' ').any(|other| other == field);
            // No field that has parts takes a fraction, so a reader either refuses it or only notes that it is there.
            let probed = decoded(json!({field: 0.5}));
            if probed == decoded(json!({})) {
                self.unjudged.extend((!NO_BEARING.iter().any(is_listed)).then(|| format!("{name}.{field}")));
                continue;
            }
            self.read.insert(format!("{name}.{field}"));
            let is_entered = |inner: &&str| !NOT_ENTERED.iter().any(|other| inner.ends_with(&format!(".{other}")));
            if let Some(inner) = type_of(schema).filter(is_entered).filter(|_| probed.is_err()) {
                let is_list = schema["type"] == "array";
                self.enter(inner, &|value| wrap(json!({field: if is_list { json!([value]) } else { value }})));
            }
        }
    }
}

#[test]
fn every_field_that_kubernetes_has_is_read_or_has_no_bearing() {
    let cluster = Cluster::start_still().unwrap();
    for (kind, group, part, root, deepest) in [
        (Kind::Pod, "api/v1", "spec", "core.v1.PodSpec", "NodeSelectorRequirement.operator"),
        (Kind::Node, "api/v1", "spec", "core.v1.NodeSpec", "Taint.effect"),
        (Kind::Node, "api/v1", "status", "core.v1.NodeStatus", "NodeStatus.allocatable"),
        (Kind::Job, "apis/batch/v1", "spec", "batch.v1.JobSpec", "JobSpec.parallelism"),
        (
            Kind::CsiDriver,
            "apis/storage.k8s.io/v1",
            "spec",
            "storage.v1.CSIDriverSpec",
            "CSIDriverSpec.storageCapacity",
        ),
    ] {
        let document = cluster.api().get(&format!("/openapi/v3/{group}")).unwrap();
        let schemas = &document["components"]["schemas"];
        let mut survey = Survey { kind, schemas, read: BTreeSet::new(), unjudged: BTreeSet::new() };
        survey.enter(&format!("io.k8s.api.{root}"), &|value| json!({part: value}));
        assert!(survey.read.contains(deepest), "{root} was not gone through: {:?}", survey.read);
        assert!(survey.unjudged.is_empty(), "honour these, refuse them or list them: {:?}", survey.unjudged);
    }
}
