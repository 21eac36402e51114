//! The loop that keeps everything going while the faults wait: watches, checks, users, restarts and healing.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use tutti_testbed::{Change, Cluster, Pod, Process, follow};

use crate::audit::Audit;
use crate::audit::view::{self, annotation, name};
use crate::faults::Sequel;
use crate::layout;
use crate::replicas::{Replicas, program};
use crate::sightings::Sightings;
use crate::users::Users;

const TICK: Duration = Duration::from_millis(100);
/// A tick that takes longer has waited for the API server, and so has Tutti.
const LONGEST_TICK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum Watched {
    Pods,
    Jobs,
    Nodes,
    Events,
    Policies,
}

const WATCHES: [(Watched, &str); 5] = [
    (Watched::Pods, "/api/v1/pods"),
    (Watched::Jobs, "/apis/batch/v1/jobs"),
    (Watched::Nodes, "/api/v1/nodes"),
    (Watched::Events, "/api/v1/events"),
    (Watched::Policies, "/apis/scheduling.tutti.dev/v1alpha1/heropolicies"),
];

/// What was found. The run ends at the first tick with a finding.
pub type Verdict<T = ()> = Result<T, Vec<String>>;

pub struct Run {
    pub rng: Rng,
    pub audit: Audit,
    pub users: Users,
    pub sightings: Sightings,
    pub replicas: Replicas,
    pub leader: Option<usize>,
    pub terms: usize,
    pub sequels: Vec<(Instant, Sequel)>,
    pub lost_nodes: Vec<String>,
    pub started: Instant,
    /// The time in which Tutti could work, on which deadlines ran.
    pub undisturbed: Duration,
    last_leader: String,
    last_tick: Instant,
    changes: Receiver<(Watched, Timestamp, Change)>,
    history: File,
    _kube_scheduler: Process,
    pub cluster: Cluster,
}

impl Run {
    pub fn start(cluster: Cluster, mut rng: Rng) -> Self {
        cluster.install_crds(&cluster.sandbox().output(program().arg("crds")).unwrap());
        cluster.create(&layout::objects());
        let (sender, changes) = mpsc::channel();
        for (kind, path) in WATCHES {
            let (api, sender) = (cluster.api().clone(), sender.clone());
            let pass_on = move |change| drop(sender.send((kind, Timestamp::now(), change)));
            thread::spawn(move || follow(&api, path, &AtomicBool::new(false), pass_on));
        }
        Run {
            users: Users::new(&mut rng),
            rng,
            audit: Audit::new(layout::rules()),
            sightings: Sightings::default(),
            replicas: Replicas::start(&cluster),
            leader: None,
            terms: 0,
            sequels: Vec::new(),
            lost_nodes: Vec::new(),
            started: Instant::now(),
            undisturbed: Duration::ZERO,
            last_leader: String::new(),
            last_tick: Instant::now(),
            changes,
            history: File::create(cluster.sandbox().new_path("history.log")).unwrap(),
            _kube_scheduler: cluster.start_kube_scheduler(json!({})),
            cluster,
        }
    }

    /// Goes on until `holds` or for that long, and says whether it holds.
    pub fn until(&mut self, longest: Duration, mut holds: impl FnMut(&Self) -> bool) -> Verdict<bool> {
        let end = Instant::now() + longest;
        loop {
            self.tick()?;
            let has_come = holds(self);
            if has_come || Instant::now() >= end {
                return Ok(has_come);
            }
            sleep(TICK);
        }
    }

    pub fn go_on_for(&mut self, time: Duration) -> Verdict {
        self.until(time, |_| false).map(drop)
    }

    pub fn say(&self, line: &str) {
        println!("{:>4} s  {line}", self.started.elapsed().as_secs());
        self.record(Timestamp::now(), line);
    }

    fn tick(&mut self) -> Verdict {
        let elapsed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed().min(LONGEST_TICK);
        self.play_sequels();
        self.audit.findings.extend(self.replicas.restart_those_that_exited(&self.cluster));
        self.leader = self.replicas.leader(&self.cluster);
        if let Some(host) = self.leader.map(|index| &self.replicas.all[index].host)
            && *host != self.last_leader
        {
            (self.last_leader, self.terms) = (host.clone(), self.terms + 1);
            self.audit.leader_changed();
            self.record(Timestamp::now(), &format!("{} leads", self.last_leader));
        }
        while let Ok((kind, time, change)) = self.changes.try_recv() {
            self.take_in(kind, time, change);
        }
        let can_work = self.leader.is_some() && !self.sequels.iter().any(|(_, sequel)| sequel.frees_tutti());
        let working_time = if can_work { elapsed } else { Duration::ZERO };
        self.undisturbed += working_time;
        self.audit.tick(working_time);
        self.sightings.look_at(&self.audit.view);
        if !self.audit.findings.is_empty() {
            return Err(self.audit.findings.iter().cloned().collect());
        }
        self.users.tick(&self.cluster, &mut self.audit, &self.lost_nodes, elapsed);
        Ok(())
    }

    fn take_in(&mut self, kind: Watched, time: Timestamp, change: Change) {
        if let Some(line) = describe(kind, &change) {
            self.record(time, &line);
        }
        match kind {
            Watched::Pods => self.audit.pod_changed(change),
            Watched::Jobs => view::apply(&mut self.audit.view.jobs, change, |job| job),
            Watched::Nodes => view::apply(&mut self.audit.view.nodes, change, |node| node),
            Watched::Events => self.sightings.event_changed(&change),
            Watched::Policies => self.sightings.policy_changed(&change),
        }
    }

    fn record(&self, time: Timestamp, line: &str) {
        (&self.history).write_all(format!("{time:.3} {line}\n").as_bytes()).expect("the sandbox can be written to");
    }
}

/// A line of the history, which is what a finding is traced by.
fn describe(kind: Watched, change: &Change) -> Option<String> {
    let (Change::Applied(object) | Change::Deleted(object)) = change else { return None };
    let (spec, status) = (&object["spec"], &object["status"]);
    let state = match kind {
        _ if matches!(change, Change::Deleted(_)) => "is gone".to_owned(),
        Watched::Pods => {
            let pod = Pod(object.clone());
            let (node, phase, queue) = (&spec["nodeName"], pod.phase(), view::label(object, view::QUEUE_LABEL));
            let (gpus, is_terminating, reason) = (view::gpus(&pod), pod.is_terminating(), &status["reason"]);
            format!("{phase} node={node} gpus={gpus} queue={queue} terminating={is_terminating} reason={reason}")
        }
        Watched::Jobs => {
            format!(
                "suspend={} mark={:?} failed={}",
                spec["suspend"],
                annotation(object, "suspended"),
                status["failed"]
            )
        }
        Watched::Nodes => format!("taints={} hold={:?}", spec["taints"], annotation(object, "hold")),
        Watched::Events => format!("{} {}", object["reason"], object["message"]),
        Watched::Policies => format!("{} {}", status["phase"], status["message"]),
    };
    Some(format!("{} {} {state}", tutti_testbed::text(&object["kind"]), name(object)))
}
