//! The checks. They see only what the API server shows, share no code with Tutti, and do no I/O.
//!
//! Room and quota are checked at every change of a pod. What is wrong only if it lasts is timed on a clock that runs
//! while Tutti has a leader and an API server.

mod lasting;
pub mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use tutti_testbed::{Change, Pod};

use self::view::{QUEUE_LABEL, View, gpus, is_tuttis, label};

pub const GPUS_PER_NODE: u32 = 8;
/// What watches, writes and a grace period of a second may take on a crowded machine.
pub const SLACK: Duration = Duration::from_secs(5);

pub struct Rules {
    pub quotas: Vec<Quota>,
    pub complete_within: Duration,
    pub hero_queue: &'static str,
    /// The policy's `holdOnFailure` and `notice`.
    pub hero_patience: Duration,
}

/// The most that these queues may use together.
pub struct Quota {
    pub queues: Vec<&'static str>,
    pub gpus: u32,
}

pub struct Audit {
    pub view: View,
    pub findings: BTreeSet<String>,
    pub longest_partial: Duration,
    rules: Rules,
    now: Duration,
    /// A new leader may start Tutti's timers afresh.
    led_since: Duration,
    /// By pod, its stage and when it came to that.
    stages: HashMap<String, (Stage, Duration)>,
    /// By gang, when one of its pods last came to a new stage.
    progress: HashMap<String, Duration>,
    /// By gang, the pods that failed by no decision of Tutti's.
    excused: HashMap<String, BTreeSet<String>>,
    /// What is amiss, and since when.
    concerns: BTreeMap<String, Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Placed,
    Terminating,
    Ended,
}

fn stage(pod: &Pod) -> Stage {
    match () {
        () if pod.has_ended() => Stage::Ended,
        () if pod.is_terminating() => Stage::Terminating,
        () if pod.is_placed() => Stage::Placed,
        () => Stage::Waiting,
    }
}

impl Audit {
    pub fn new(rules: Rules) -> Self {
        Audit {
            view: View::default(),
            findings: BTreeSet::new(),
            longest_partial: Duration::ZERO,
            rules,
            now: Duration::ZERO,
            led_since: Duration::ZERO,
            stages: HashMap::new(),
            progress: HashMap::new(),
            excused: HashMap::new(),
            concerns: BTreeMap::new(),
        }
    }

    pub fn pod_changed(&mut self, change: Change) {
        view::apply(&mut self.view.pods, change, Pod);
        self.stages.retain(|name, _| self.view.pods.contains_key(name));
        let has_moved = |pod: &&Pod| self.stages.get(pod.name()).is_none_or(|(before, _)| *before != stage(pod));
        for pod in self.view.pods.values().filter(has_moved).cloned().collect::<Vec<_>>() {
            self.stages.insert(pod.name().to_owned(), (stage(&pod), self.now));
            self.progress.insert(pod.gang().to_owned(), self.now);
            if pod.was_rejected() {
                self.excuse(&pod);
            }
            if is_tuttis(&pod) && pod.is_placed() {
                self.check_room(&pod);
                self.check_quota(&pod);
            }
        }
    }

    /// Its Job may be charged a failure for it.
    pub fn excuse(&mut self, pod: &Pod) {
        self.excused.entry(pod.gang().to_owned()).or_default().insert(pod.name().to_owned());
    }

    pub fn leader_changed(&mut self) {
        self.led_since = self.now;
    }

    /// Another scheduler's pod counts once Tutti must have seen it. Before that, it is a race.
    fn check_room(&mut self, newcomer: &Pod) {
        let is_settled = |pod: &Pod| self.stages.get(pod.name()).is_some_and(|(_, since)| self.now - *since > SLACK);
        let known = self.view.occupants().filter(|pod| is_tuttis(pod) || is_settled(pod));
        let used: u32 = known.filter(|pod| pod.node() == newcomer.node()).map(gpus).sum();
        if used > GPUS_PER_NODE {
            let (pod, node) = (newcomer.name(), newcomer.node().unwrap_or_default());
            self.findings.insert(format!("{node} is overcommitted: with {pod}, it has {used} GPUs in use"));
        }
    }

    fn check_quota(&mut self, newcomer: &Pod) {
        for quota in &self.rules.quotas {
            let pays = |pod: &&Pod| quota.queues.contains(&label(&pod.0, QUEUE_LABEL));
            let used: u32 = self.view.occupants().filter(pays).map(gpus).sum();
            if pays(&newcomer) && used > quota.gpus {
                let (queues, pod, most) = (quota.queues.join(" and "), newcomer.name(), quota.gpus);
                self.findings.insert(format!("the quota of {queues} is exceeded: with {pod}, {used} of {most} GPUs"));
            }
        }
    }
}
