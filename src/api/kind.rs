//! The registry: the kinds that Tutti watches, where the API server keeps them, what reads them and what stores them.

use super::decode::{FieldError, read_as};
use super::devices::{DeviceClassWire, ResourceClaimWire, SliceWire, TaintRuleWire, TemplateWire};
use super::hero::HeroWire;
use super::limit_range::LimitRangeWire;
use super::network::{HyperNodeWire, TopologyWire};
use super::node::NodeWire;
use super::pod::PodWire;
use super::pod_group::{CoschedulingWire, NativeGroupWire, PodGroupWire};
use super::provisioning::RequestWire;
use super::queues::{BudgetWire, QueueWire};
use super::resource_quota::ResourceQuotaWire;
use super::runtime_class::RuntimeClassWire;
use super::small_kinds::{NamespaceWire, PriorityClassWire, WorkloadPriorityWire};
use super::storage::{
    AttachmentWire, CapacityWire, ClaimWire, CsiDriverWire, CsiNodeWire, StorageClassWire, VolumeWire,
};
use super::usage::UsageWire;
use super::workloads::{
    Adapter, RolesWire, app_wrapper, cron_job, job, job_set, kubeflow, native_workload, ray, services, spark,
    train_job, volcano_job,
};
use super::{Object, ObjectKey};
use crate::model::QueueKind;
use serde::Deserializer;

macro_rules! kinds {
    ($($variant:ident = $api_version:literal, $name:literal, $plural:literal, $scope:ident, $wire:ty, $store:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($variant),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$variant),*];

            pub fn store(self) -> Store {
                use Store::*;
                match self { $(Kind::$variant => $store),* }
            }

            pub(super) fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<Result<Object, FieldError>, D::Error> {
                match self { $(Kind::$variant => read_as::<$wire, D>(self, source)),* }
            }

            fn row(self) -> (&'static str, &'static str, &'static str, Scope) {
                match self { $(Kind::$variant => ($api_version, $name, $plural, Scope::$scope)),* }
            }
        }
    };
}

#[derive(PartialEq)]
enum Scope {
    Cluster,
    Namespaced,
}

/// The part of the cache that keeps a kind's objects.
#[derive(Clone, Copy)]
pub enum Store {
    Pods,
    Nodes,
    Namespaces,
    Workloads(&'static Adapter),
    PriorityClasses,
    PodGroups,
    HyperNodes,
    Topologies,
    Storage,
    Devices,
    Queueing,
    HeroPolicies,
}

kinds! {
    Pod = "v1", "Pod", "pods", Namespaced, PodWire, Pods;
    Node = "v1", "Node", "nodes", Cluster, NodeWire, Nodes;
    Namespace = "v1", "Namespace", "namespaces", Cluster, NamespaceWire, Namespaces;
    Job = "batch/v1", "Job", "jobs", Namespaced, job::JobWire, Workloads(&job::ADAPTER);
    JobSet = "jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets", Namespaced, job_set::JobSetWire, Workloads(&job_set::ADAPTER);
    TrainJob = "trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs", Namespaced, train_job::TrainJobWire, Workloads(&train_job::ADAPTER);
    CronJob = "batch/v1", "CronJob", "cronjobs", Namespaced, RolesWire, Workloads(&cron_job::ADAPTER);
    Deployment = "apps/v1", "Deployment", "deployments", Namespaced, RolesWire, Workloads(&services::DEPLOYMENT);
    StatefulSet = "apps/v1", "StatefulSet", "statefulsets", Namespaced, RolesWire, Workloads(&services::STATEFUL_SET);
    LeaderWorkerSet = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", Namespaced, RolesWire, Workloads(&services::LEADER_WORKER_SET);
    RayCluster = "ray.io/v1", "RayCluster", "rayclusters", Namespaced, RolesWire, Workloads(&ray::CLUSTER);
    RayJob = "ray.io/v1", "RayJob", "rayjobs", Namespaced, RolesWire, Workloads(&ray::JOB);
    PyTorchJob = "kubeflow.org/v1", "PyTorchJob", "pytorchjobs", Namespaced, RolesWire, Workloads(&kubeflow::PYTORCH);
    TfJob = "kubeflow.org/v1", "TFJob", "tfjobs", Namespaced, RolesWire, Workloads(&kubeflow::TENSORFLOW);
    XgboostJob = "kubeflow.org/v1", "XGBoostJob", "xgboostjobs", Namespaced, RolesWire, Workloads(&kubeflow::XGBOOST);
    PaddleJob = "kubeflow.org/v1", "PaddleJob", "paddlejobs", Namespaced, RolesWire, Workloads(&kubeflow::PADDLE);
    JaxJob = "kubeflow.org/v1", "JAXJob", "jaxjobs", Namespaced, RolesWire, Workloads(&kubeflow::JAX);
    MpiJob = "kubeflow.org/v2beta1", "MPIJob", "mpijobs", Namespaced, RolesWire, Workloads(&kubeflow::MPI);
    MpiJobV1 = "kubeflow.org/v1", "MPIJob", "mpijobs", Namespaced, RolesWire, Workloads(&kubeflow::MPI_V1);
    SparkApplication = "sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications", Namespaced, RolesWire, Workloads(&spark::ADAPTER);
    VolcanoJob = "batch.volcano.sh/v1alpha1", "Job", "jobs", Namespaced, RolesWire, Workloads(&volcano_job::ADAPTER);
    AppWrapper = "workload.codeflare.dev/v1beta2", "AppWrapper", "appwrappers", Namespaced, RolesWire, Workloads(&app_wrapper::ADAPTER);
    NativeWorkload = "scheduling.k8s.io/v1alpha1", "Workload", "workloads", Namespaced, RolesWire, Workloads(&native_workload::ADAPTER);
    NativePodGroup = "scheduling.k8s.io/v1beta1", "PodGroup", "podgroups", Namespaced, NativeGroupWire, PodGroups;
    PriorityClass = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", Cluster, PriorityClassWire, PriorityClasses;
    VolcanoPodGroup = "scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups", Namespaced, PodGroupWire, PodGroups;
    CoschedulingPodGroup = "scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", Namespaced, CoschedulingWire, PodGroups;
    HyperNode = "topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", Cluster, HyperNodeWire, HyperNodes;
    Topology = "kueue.x-k8s.io/v1beta2", "Topology", "topologies", Cluster, TopologyWire, Topologies;
    Claim = "v1", "PersistentVolumeClaim", "persistentvolumeclaims", Namespaced, ClaimWire, Storage;
    Volume = "v1", "PersistentVolume", "persistentvolumes", Cluster, VolumeWire, Storage;
    StorageClass = "storage.k8s.io/v1", "StorageClass", "storageclasses", Cluster, StorageClassWire, Storage;
    CsiNode = "storage.k8s.io/v1", "CSINode", "csinodes", Cluster, CsiNodeWire, Storage;
    CsiDriver = "storage.k8s.io/v1", "CSIDriver", "csidrivers", Cluster, CsiDriverWire, Storage;
    CsiStorageCapacity = "storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", Namespaced, CapacityWire, Storage;
    VolumeAttachment = "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", Cluster, AttachmentWire, Storage;
    ResourceSlice = "resource.k8s.io/v1", "ResourceSlice", "resourceslices", Cluster, SliceWire, Devices;
    DeviceClass = "resource.k8s.io/v1", "DeviceClass", "deviceclasses", Cluster, DeviceClassWire, Devices;
    DeviceTaintRule = "resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules", Cluster, TaintRuleWire, Devices;
    ResourceClaim = "resource.k8s.io/v1", "ResourceClaim", "resourceclaims", Namespaced, ResourceClaimWire, Devices;
    ResourceClaimTemplate = "resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", Namespaced, TemplateWire, Devices;
    ClusterQueue = "kueue.x-k8s.io/v1beta2", "ClusterQueue", "clusterqueues", Cluster, QueueWire, Queueing;
    LocalQueue = "kueue.x-k8s.io/v1beta2", "LocalQueue", "localqueues", Namespaced, QueueWire, Queueing;
    Cohort = "kueue.x-k8s.io/v1beta2", "Cohort", "cohorts", Cluster, QueueWire, Queueing;
    ResourceFlavor = "kueue.x-k8s.io/v1beta2", "ResourceFlavor", "resourceflavors", Cluster, QueueWire, Queueing;
    WorkloadPriorityClass = "kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "workloadpriorityclasses", Cluster, WorkloadPriorityWire, Queueing;
    AdmissionCheck = "kueue.x-k8s.io/v1beta2", "AdmissionCheck", "admissionchecks", Cluster, QueueWire, Queueing;
    ProvisioningRequestConfig = "kueue.x-k8s.io/v1beta2", "ProvisioningRequestConfig", "provisioningrequestconfigs", Cluster, QueueWire, Queueing;
    ProvisioningRequest = "autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests", Namespaced, RequestWire, Queueing;
    VolcanoQueue = "scheduling.volcano.sh/v1beta1", "Queue", "queues", Cluster, QueueWire, Queueing;
    LimitRange = "v1", "LimitRange", "limitranges", Namespaced, LimitRangeWire, Queueing;
    ResourceQuota = "v1", "ResourceQuota", "resourcequotas", Namespaced, ResourceQuotaWire, Queueing;
    RuntimeClass = "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", Cluster, RuntimeClassWire, Queueing;
    DisruptionBudget = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Namespaced, BudgetWire, Queueing;
    FairShareUsage = "scheduling.tutti.dev/v1alpha1", "FairShareUsage", "fairshareusages", Cluster, UsageWire, Queueing;
    HeroPolicy = "scheduling.tutti.dev/v1alpha1", "HeroPolicy", "heropolicies", Cluster, HeroWire, HeroPolicies;
}

impl Kind {
    /// The kind that a manifest's `apiVersion` and `kind` name, if Tutti reads it.
    pub fn of(api_version: &str, name: &str) -> Option<Kind> {
        Kind::ALL
            .iter()
            .copied()
            .find(|kind| kind.api_versions().any(|other| other == api_version) && kind.name() == name)
    }

    /// The kind of a queue's object. The built-in queue has none.
    pub fn of_queue(kind: QueueKind) -> Option<Kind> {
        match kind {
            QueueKind::BuiltIn => None,
            QueueKind::ClusterQueue => Some(Kind::ClusterQueue),
            QueueKind::Cohort => Some(Kind::Cohort),
            QueueKind::Volcano => Some(Kind::VolcanoQueue),
        }
    }

    /// Whether its objects are [`Queueing`](super::Queueing).
    pub fn is_queueing(self) -> bool {
        matches!(self.store(), Store::Queueing)
    }

    /// Whether it belongs to Dynamic Resource Allocation.
    pub fn is_of_devices(self) -> bool {
        matches!(self.store(), Store::Devices)
    }

    /// Whether only queues with an admission check need it.
    pub fn is_of_provisioning(self) -> bool {
        matches!(self, Kind::AdmissionCheck | Kind::ProvisioningRequestConfig | Kind::ProvisioningRequest)
    }

    /// Whether Tutti goes on without the kind if it may not list it.
    pub fn is_dispensable(self) -> bool {
        self.is_integration() || self.is_of_devices() || self.is_of_provisioning() || self == Kind::FairShareUsage
    }

    pub fn api_version(self) -> &'static str {
        self.row().0
    }

    /// The versions that are read, the best first. Those after the first are for clusters that don't serve it.
    pub fn api_versions(self) -> impl Iterator<Item = &'static str> {
        let older: &[&str] = match self {
            Kind::Topology | Kind::Cohort => &["kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"],
            Kind::ClusterQueue
            | Kind::LocalQueue
            | Kind::ResourceFlavor
            | Kind::WorkloadPriorityClass
            | Kind::AdmissionCheck
            | Kind::ProvisioningRequestConfig => &["kueue.x-k8s.io/v1beta1"],
            Kind::DeviceTaintRule => &["resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"],
            Kind::NativePodGroup => &["scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2"],
            _ => &[],
        };
        std::iter::once(self.api_version()).chain(older.iter().copied())
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    /// Its API group, which is empty for the core kinds, and its name in paths and roles.
    pub fn resource(self) -> (&'static str, &'static str) {
        (self.api_version().split_once('/').map_or("", |(group, _)| group), self.row().2)
    }

    pub fn is_namespaced(self) -> bool {
        self.row().3 == Scope::Namespaced
    }

    /// Whether a cluster may lack it. An API server can be told not to serve any group but the core one.
    pub fn is_optional(self) -> bool {
        !self.resource().0.is_empty()
    }

    /// Whether it comes from a CRD.
    pub fn is_custom(self) -> bool {
        let group = self.resource().0;
        group.contains('.') && !group.ends_with(".k8s.io") || self == Kind::SparkApplication
    }

    /// The path of all objects of the kind, in every namespace, for each version that is read.
    pub fn collection_paths(self) -> impl Iterator<Item = String> {
        self.api_versions().map(move |version| format!("{}/{}", Kind::root_of(version), self.row().2))
    }

    /// The same for one namespace.
    pub fn collection_paths_in(self, namespace: &str) -> impl Iterator<Item = String> {
        self.api_versions()
            .map(move |version| format!("{}/namespaces/{namespace}/{}", Kind::root_of(version), self.row().2))
    }

    pub fn object_path(self, key: &ObjectKey) -> String {
        self.object_path_in(self.api_version(), key)
    }

    /// The path in the version that the cluster serves.
    pub fn object_path_in(self, api_version: &str, key: &ObjectKey) -> String {
        let root = Kind::root_of(api_version);
        let plural = self.row().2;
        if self.is_namespaced() {
            format!("{root}/namespaces/{}/{plural}/{}", key.namespace, key.name)
        } else {
            format!("{root}/{plural}/{}", key.name)
        }
    }

    /// Where the API server has the kinds of this version.
    pub fn root_of(api_version: &str) -> String {
        format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
    }
}
