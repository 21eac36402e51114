//! Three nodes with 8 GPUs and 2 CPUs each, on which the chart is installed.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use tutti_testbed::manifests::queues::{DEFAULT_FLAVOR, flavor, kueue_queue};
use tutti_testbed::manifests::{GPU, node, object};
use tutti_testbed::{Cluster, Condition, DEPLOY, Helm, Pod, Process, keep_logs, wait_for, wait_longer_until};

use crate::stage::{HOME, Stage};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nodes");
pub const NODES: usize = 3;
pub const TUTTI_IMAGE: &str = "localhost/tutti:test";
/// A PriorityClass.
pub const URGENT: &str = "urgent";
const DRA_KINDS: &str = "resourceclaims,resourceclaimtemplates,resourceslices,deviceclasses";

pub struct Site {
    machines: BTreeMap<String, Process>,
    _kube_scheduler: Process,
    helm: Helm,
    /// Every program of a story has this folder at `/shared`.
    pub shared: PathBuf,
    stage: Stage,
}

impl Site {
    pub fn start(drivers: &Path) -> Self {
        let stage = Stage::from(Cluster::start_for_real_nodes().unwrap());
        let sandbox = stage.sandbox();
        let images = sandbox.new_path("images");
        fs::create_dir(&images).unwrap();
        let programs = [env!("CARGO_BIN_EXE_tutti"), env!("CARGO_BIN_EXE_tutti-sim")];
        sandbox.output(Command::new(format!("{FOLDER}/scripts/images.sh")).arg(&images).args(programs)).unwrap();

        let mut machines = BTreeMap::new();
        for number in 1..=NODES {
            let name = format!("node-{number}");
            let mut command = Command::new(format!("{FOLDER}/scripts/node.sh"));
            command.arg(number.to_string()).args([sandbox.folder(), &images, stage.kubeconfig(), drivers]);
            let machine = sandbox.spawn(&name, &mut command).unwrap();
            machines.insert(name, machine);
        }
        let site = Self {
            machines,
            _kube_scheduler: stage.start_kube_scheduler(json!({})),
            helm: Helm::on(&stage).unwrap(),
            shared: sandbox.new_path("shared"),
            stage,
        };
        wait_longer_until("every node has its GPUs", Duration::from_mins(1), || {
            site.machines.keys().all(|name| site.gpus_of(name).as_deref() == Some("8"))
        });
        site.install_chart(&[]);
        let queues = kueue_queue("team", 24).and(kueue_queue("hero", 0)).in_cohort("lab");
        let queues = queues.spec_of("ClusterQueue", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
        let urgent = object("scheduling.k8s.io/v1", "PriorityClass", URGENT).with(json!({"value": 100}));
        site.create(&flavor(DEFAULT_FLAVOR).and(queues).and(urgent));
        site
    }

    /// Installs or upgrades it, and returns when its replicas are ready. Only `failNeverFits` is no default, since
    /// with it a restarting kubelet can do harm.
    pub fn install_chart(&self, flags: &[&str]) {
        let chart = format!("{DEPLOY}/chart");
        let release = ["upgrade", "--install", "tutti", &chart, "--namespace", HOME, "--create-namespace", "--wait"];
        let values = ["--set=image.repository=localhost/tutti,image.tag=test,config.feedback.failNeverFits=true"];
        self.helm.run(&[&release[..], &values, flags].concat()).unwrap();
    }

    /// Removes what the last story made.
    pub fn clear(&self) {
        for kinds in ["heropolicies,jobs,podgroups.scheduling.volcano.sh,pods", DRA_KINDS] {
            self.kubectl(&["delete", "--all", "--timeout=2m", kinds]);
        }
        if self.shared.exists() {
            fs::remove_dir_all(&self.shared).unwrap();
        }
        fs::create_dir(&self.shared).unwrap();
    }

    pub fn keep_logs(&self, story: &str) -> PathBuf {
        let kinds = format!("nodes,heropolicies,jobs,pods,events,{DRA_KINDS}");
        let objects = self.kubectl(&["get", &kinds, "--all-namespaces", "--output=yaml"]);
        self.sandbox().write("objects.log", objects).unwrap();
        for replica in self.replicas().iter().filter(|replica| is_ready(replica)) {
            let log = self.kubectl(&["logs", "--namespace", HOME, replica.name()]);
            self.sandbox().write(&format!("{}.log", replica.name()), log).unwrap();
        }
        keep_logs(self.sandbox().folder(), &story.replace("::", ".")).unwrap()
    }

    pub fn replicas(&self) -> Vec<Pod> {
        self.api().list(&format!("/api/v1/namespaces/{HOME}/pods")).unwrap().into_iter().map(Pod).collect()
    }

    pub fn gpus_of(&self, node_name: &str) -> Option<String> {
        let node = self.api().get(&self.api().path_of(node(node_name).first()).unwrap()).ok()?;
        node["status"]["allocatable"][GPU].as_str().map(String::from)
    }

    pub fn restart_kubelet(&self, node_name: &str) {
        fs::write(self.sandbox().folder().join(format!("{node_name}-restart")), "\n").unwrap();
    }

    /// Ends all its processes at once, as a loss of power does.
    pub fn kill_node(&mut self, node_name: &str) {
        self.machines.remove(node_name).unwrap();
    }

    /// Waits until exactly `size` pods of the gang are placed, and their programs have begun.
    #[track_caller]
    pub fn works(&self, gang: &str, size: usize) -> Vec<Pod> {
        wait_for(&format!("{size} programs of {gang} run"), || {
            let has_begun = |pod: &Pod| is_ready(pod) && self.shared.join(format!("{}.begun", pod.name())).exists();
            Some(self.placed(gang)).filter(|pods| pods.len() == size && pods.iter().all(has_begun))
        })
    }

    /// Makes the gang's programs exit with this code, by themselves.
    pub fn let_exit(&self, gang: &str, code: u8) {
        fs::write(self.shared.join(format!("{gang}.exit")), code.to_string()).unwrap();
    }

    /// What the pod's program has written to the file with this ending.
    pub fn note_of(&self, pod: &Pod, ending: &str) -> Option<String> {
        let note = fs::read_to_string(self.shared.join(format!("{}.{ending}", pod.name()))).ok()?;
        Some(note.trim().to_owned()).filter(|note| !note.is_empty())
    }
}

fn is_ready(pod: &Pod) -> bool {
    Condition::of(&pod.0, "Ready").is_some_and(|ready| ready.holds)
}

pub fn uids(pods: &[Pod]) -> Vec<&str> {
    pods.iter().map(Pod::uid).collect()
}

impl Deref for Site {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}
