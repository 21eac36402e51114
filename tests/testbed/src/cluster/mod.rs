//! A cluster, and what a test does to it.

mod account;
mod control_plane;
mod devices;
mod import;
mod operators;
mod snapshot;

pub use devices::AllocatedDevice;
pub use operators::{Installation, Operator};
pub use snapshot::Snapshot;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::control_plane::{ControlPlane, Nodes, flag};
use crate::api::{JSON, MERGE_PATCH};
use crate::locks::Seat;
use crate::manifests::{GANG_LABEL, Objects};
use crate::{Api, Binaries, Condition, Kubelets, Pod, Process, Proxy, Sandbox, elements, text, wait_for, wait_until};

const CONTROLLERS: &str = "job,garbagecollector,disruption,persistentvolume-binder";
const WORKLOAD_CONTROLLERS: &str = "cronjob,deployment,replicaset,serviceaccount,statefulset";

/// Flags that lift the controllers' limit of 20 requests a second. That hides faults, so say why where you use them.
pub const LIFTED_RATE: &[&str] = &["--kube-api-qps=1000", "--kube-api-burst=1000"];

/// A control plane with imitation kubelets. Dropping it ends everything, and panics if a node was ever overcommitted,
/// or if Tutti's account lacked a right.
pub struct Cluster {
    // Fields are dropped from the top.
    kubelets: Option<Kubelets>,
    controllers: Option<Process>,
    control_plane: ControlPlane,
    sandbox: Sandbox,
    _seat: Seat,
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

impl Cluster {
    /// With Tutti's account and rights, and its empty Lease, Secret and webhook configuration, from `deploy/tutti.yaml`.
    pub fn start() -> Result<Self> {
        Self::start_bare()?.with_tuttis_account()
    }

    fn with_tuttis_account(mut self) -> Result<Self> {
        account::install(self.api())?;
        self.run_tutti_as(account::NAMESPACE, account::NAME);
        Ok(self)
    }

    /// With nothing of Tutti's, for tests that install it.
    pub fn start_bare() -> Result<Self> {
        let mut cluster = Self::start_still()?;
        cluster.restart_controllers(&[]);
        cluster.kubelets = Some(Kubelets::start(cluster.api()));
        Ok(cluster)
    }

    /// Only etcd and the API server, so that nothing else writes or takes CPU time: for benchmarks.
    pub fn start_still() -> Result<Self> {
        Self::start_still_with(&[])
    }

    /// The same, with further flags for the API server. Its `--feature-gates` go to the other programs too.
    pub fn start_still_with(flags: &[&str]) -> Result<Self> {
        Self::start_control_plane(Nodes::Imitated, flags)
    }

    /// With every default controller, and no kubelets. The caller must be in a network namespace that has 10.96.0.1.
    pub fn start_for_real_nodes() -> Result<Self> {
        let mut cluster = Self::start_control_plane(Nodes::Real, &[])?;
        cluster.controllers = Some(cluster.control_plane.start_controllers(&cluster.sandbox, "*", &[])?);
        Ok(cluster)
    }

    fn start_control_plane(nodes: Nodes, flags: &[&str]) -> Result<Self> {
        let binaries = Binaries::obtain()?;
        let seat = Seat::take()?;
        let sandbox = Sandbox::new()?;
        let control_plane = ControlPlane::start(binaries, &sandbox, nodes, flags)?;
        Ok(Self { kubelets: None, controllers: None, control_plane, sandbox, _seat: seat })
    }

    /// Makes this service account the one that Tutti runs as, in kubeconfigs and proxies from now on.
    #[track_caller]
    pub fn run_tutti_as(&mut self, namespace: &str, name: &str) {
        self.control_plane.credentials.tuttis_token = Some(or_panic(account::token(self.api(), namespace, name)));
        self.control_plane.kubeconfig = self.kubeconfig_for(&self.api().server);
    }

    /// What Tutti's account has been refused since the last call, and still may not do. For tests that expect it.
    pub fn take_missing_rights(&mut self) -> Vec<String> {
        self.control_plane.audit.take_missing_rights(&self.control_plane.api)
    }

    pub fn api(&self) -> &Api {
        &self.control_plane.api
    }

    pub fn binaries(&self) -> &Binaries {
        &self.control_plane.binaries
    }

    /// The administrator's. A [`Tutti`](crate::Tutti) that is given it switches to its own account.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    pub fn kubelets(&self) -> &Kubelets {
        self.kubelets.as_ref().expect("this cluster has no imitation kubelets")
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The process ids of etcd, the API server and the controllers.
    pub fn process_ids(&self) -> Vec<u32> {
        let ControlPlane { etcd, api_server, .. } = &self.control_plane;
        [etcd, api_server].into_iter().chain(&self.controllers).map(Process::id).collect()
    }

    /// A kubeconfig with this cluster's credentials and another address.
    #[track_caller]
    pub fn kubeconfig_for(&self, server: &str) -> PathBuf {
        or_panic(self.control_plane.credentials.write_kubeconfig(&self.sandbox, server))
    }

    /// Starts a new proxy in front of the API server.
    #[track_caller]
    pub fn proxy(&self) -> Proxy {
        or_panic(Proxy::start(self))
    }

    pub fn kill_api_server(&mut self) {
        self.control_plane.api_server.kill();
    }

    /// Starts it again on the same port and data, and returns when it is ready.
    #[track_caller]
    pub fn restart_api_server(&mut self) {
        or_panic(self.control_plane.restart_api_server(&self.sandbox));
    }

    pub fn kill_controllers(&mut self) {
        self.controllers = None;
    }

    /// Starts kube-controller-manager anew, with these further flags.
    #[track_caller]
    pub fn restart_controllers(&mut self, flags: &[&str]) {
        self.kill_controllers();
        self.controllers = Some(or_panic(self.control_plane.start_controllers(&self.sandbox, CONTROLLERS, flags)));
    }

    /// Starts it anew with the controllers of Deployments, StatefulSets and CronJobs too. Do so once the CRDs are
    /// installed: the garbage collector looks for new kinds only every 30 seconds.
    #[track_caller]
    pub fn run_workload_controllers(&mut self) {
        self.restart_controllers(&[&format!("--controllers={WORKLOAD_CONTROLLERS}")]);
    }

    /// Stops etcd where it is. The API server stays up, and whatever needs storage hangs.
    pub fn stall_etcd(&mut self) {
        self.control_plane.etcd.signal(Signal::STOP);
    }

    pub fn resume_etcd(&mut self) {
        self.control_plane.etcd.signal(Signal::CONT);
    }

    /// Starts the real kube-scheduler, with `settings` merged into its `KubeSchedulerConfiguration`.
    #[track_caller]
    pub fn start_kube_scheduler(&self, settings: Value) -> Process {
        or_panic(self.control_plane.start_kube_scheduler(&self.sandbox, &settings))
    }

    /// For a still cluster, which has none.
    #[track_caller]
    pub fn start_job_controller(&self, flags: &[&str]) -> Process {
        or_panic(self.control_plane.start_controllers(&self.sandbox, "job", flags))
    }

    /// Runs kubectl and returns what it prints.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(&self.binaries().kubectl);
        command.arg(flag("kubeconfig", self.kubeconfig()));
        command.arg(flag("cache-dir", self.sandbox.folder().join("kubectl-cache")));
        or_panic(self.sandbox.output(command.args(arguments)))
    }

    /// Applies CRDs given as YAML, and returns when they are served.
    #[track_caller]
    pub fn install_crds(&self, yaml: &str) {
        let file = or_panic(self.sandbox.write("crds.yaml", yaml));
        self.kubectl(&["apply", "--server-side", "--filename", &file.to_string_lossy()]);
        let is_served = |crd: &Value| {
            let (spec, group) = (&crd["spec"], text(&crd["spec"]["group"]));
            let mut versions = elements(&spec["versions"]).iter().filter(|version| version["served"] == true);
            versions.all(|version| {
                let version = format!("{group}/{}", text(&version["name"]));
                self.api().collection_of(&json!({"apiVersion": version, "kind": spec["names"]["kind"]})).is_ok()
            })
        };
        let crds = or_panic(self.api().list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"));
        wait_until("the CRDs are served", || crds.iter().all(is_served));
    }

    /// Creates the objects one after another.
    #[track_caller]
    pub fn create(&self, objects: &Objects) {
        for object in objects.iter() {
            or_panic(self.api().collection_of(object).and_then(|path| self.api().post(&path, object)));
        }
    }

    /// The first of the objects, as it is now.
    #[track_caller]
    pub fn get(&self, objects: &Objects) -> Value {
        or_panic(self.api().path_of(objects.first()).and_then(|path| self.api().get(&path)))
    }

    /// Applies a JSON merge patch to each of the objects.
    #[track_caller]
    pub fn patch(&self, objects: &Objects, patch: Value) {
        self.send_to_each(objects, "PATCH", MERGE_PATCH, &patch);
    }

    /// Asks for the objects to be deleted, with what they own. Pods take a moment to go.
    #[track_caller]
    pub fn delete(&self, objects: &Objects) {
        self.send_to_each(objects, "DELETE", JSON, &json!({"propagationPolicy": "Background"}));
    }

    #[track_caller]
    fn send_to_each(&self, objects: &Objects, method: &str, content_type: &str, body: &Value) {
        for object in objects.iter() {
            or_panic(self.api().path_of(object).and_then(|path| self.api().send(method, &path, content_type, body)));
        }
    }

    /// The pods that were built for `gang`, read afresh.
    #[track_caller]
    pub fn pods(&self, gang: &str) -> Vec<Pod> {
        let pods = self.api().list(&format!("/api/v1/pods?labelSelector={GANG_LABEL}%3D{gang}"));
        or_panic(pods).into_iter().map(Pod).collect()
    }

    /// Those of the gang's pods that [are placed](Pod::is_placed).
    #[track_caller]
    pub fn placed(&self, gang: &str) -> Vec<Pod> {
        self.pods(gang).into_iter().filter(Pod::is_placed).collect()
    }

    /// The condition of one unbound pod of the gang, if they all give this reason code.
    #[track_caller]
    pub fn reason(&self, gang: &str, code: &str) -> Option<Condition> {
        let prefix = format!("{code}: ");
        let unbound = self.pods(gang).into_iter().filter(|pod| pod.node().is_none());
        let with_code = unbound.map(|pod| pod.why_it_waits().filter(|why| why.message.starts_with(&prefix)));
        with_code.collect::<Option<Vec<_>>>()?.pop()
    }

    /// The Events about the object of this kind and name.
    #[track_caller]
    pub fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        let about = format!("involvedObject.kind%3D{kind},involvedObject.name%3D{name}");
        or_panic(self.api().list(&format!("/api/v1/events?fieldSelector={about}")))
    }

    /// Lets the gang's placed pods succeed.
    #[track_caller]
    pub fn finish(&self, gang: &str) {
        self.end(gang, "Succeeded");
    }

    /// Lets the gang's placed pods fail.
    #[track_caller]
    pub fn crash(&self, gang: &str) {
        self.end(gang, "Failed");
    }

    #[track_caller]
    fn end(&self, gang: &str, phase: &str) {
        let running = wait_for(&format!("{gang} is running"), || {
            Some(self.placed(gang)).filter(|pods| !pods.is_empty() && pods.iter().all(|pod| pod.phase() == "Running"))
        });
        for pod in &running {
            self.kubelets().end(pod, phase);
        }
        wait_until(&format!("{gang} has ended"), || {
            self.placed(gang).iter().all(|pod| running.iter().all(|ended| ended.uid() != pod.uid()))
        });
    }

    /// Kept with the logs, since the cluster will be gone when somebody reads them.
    fn record_objects(&self) {
        for kind in ["pods", "events"] {
            if let Ok(list) = self.api().get(&format!("/api/v1/{kind}")) {
                let _ = self.sandbox.write(&format!("{kind}.log"), format!("{list:#}"));
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let missing = self.take_missing_rights();
        if thread::panicking() {
            missing.iter().for_each(|right| eprintln!("the chart doesn't let Tutti {right}"));
            return self.record_objects();
        }
        let overcommits = self.kubelets.as_ref().map(Kubelets::take_overcommits).unwrap_or_default();
        if !overcommits.is_empty() {
            self.record_objects();
            panic!("nodes were overcommitted: {overcommits:#?}");
        }
        assert!(missing.is_empty(), "the chart doesn't let Tutti {missing:#?}");
    }
}
