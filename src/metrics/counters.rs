//! What is counted as it happens, under labels that are fixed in the code. They begin at 0, so that `rate` sees the first.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::Metrics;
use super::sheet::Sheet;
use crate::scheduler::{Action, Loss, LossCause, Outcome};

const STEP_SECONDS: [f64; 12] = [0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];
const BIND_SECONDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const RESULTS: [&str; 5] = ["done", "stale", "refused", "unavailable", "unknown"];
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
const WRITES: [&str; 16] = [
    "pause",
    "flavor",
    "provisioning_request",
    "evict",
    "suspend",
    "resume",
    "fail",
    "fence",
    "wake",
    "volume",
    "resource_claim",
    "hero_status",
    "hero_hold",
    "hero_notice",
    "status",
    "event",
];
/// In the order of [`LossCause`].
const CAUSES: [&str; 10] = [
    "Preempted",
    "Hero",
    "BindFailed",
    "MemberLost",
    "PodsNotReady",
    "TimeUp",
    "Drained",
    "Overran",
    "OverQuota",
    "Paused",
];
const ROLLBACKS: [LossCause; 2] = [LossCause::BindFailed, LossCause::MemberLost];

pub type Seconds = Counter<f64, AtomicU64>;
type ByResult = [Counter; RESULTS.len()];

pub struct Counters {
    pub steps: Histogram,
    binds: ByResult,
    bind_times: Histogram,
    writes: [ByResult; WRITES.len()],
    requests: Family<[(&'static str, String); 2], Counter>,
    losses: [Losses; CAUSES.len()],
}

#[derive(Default)]
struct Losses {
    decisions: Counter,
    evictions: Counter,
    pods: Counter,
    work: Seconds,
}

impl Default for Counters {
    fn default() -> Self {
        let requests = Family::<_, Counter>::default();
        for method in &METHODS {
            requests.get_or_create(&request_labels(method, Some(StatusCode::TOO_MANY_REQUESTS))).inc_by(0);
        }
        Counters {
            steps: Histogram::new(STEP_SECONDS),
            binds: Default::default(),
            bind_times: Histogram::new(BIND_SECONDS),
            writes: Default::default(),
            requests,
            losses: Default::default(),
        }
    }
}

fn request_labels(method: &Method, status: Option<StatusCode>) -> [(&'static str, String); 2] {
    [("method", method.as_str().into()), ("code", status.as_ref().map_or("none", StatusCode::as_str).into())]
}

fn result_of(outcome: &Outcome) -> usize {
    match outcome {
        Outcome::Done => 0,
        Outcome::Stale => 1,
        Outcome::Refused(_) => 2,
        Outcome::Unavailable(_) => 3,
        Outcome::Unknown(_) => 4,
    }
}

pub fn gpu_seconds(loss: &Loss) -> f64 {
    loss.work as f64 / 1000.0
}

impl Metrics {
    /// Without a status, the connection failed.
    pub fn count_request(&self, method: &Method, status: Option<StatusCode>) {
        self.0.counters.requests.get_or_create(&request_labels(method, status)).inc();
    }

    /// One round of the loop, with all that it does between two waits.
    pub fn count_step(&self, took: Duration) {
        self.0.counters.steps.observe(took.as_secs_f64());
    }

    pub fn count_bind(&self, outcome: &Outcome, took: Duration) {
        self.0.counters.binds[result_of(outcome)].inc();
        self.0.counters.bind_times.observe(took.as_secs_f64());
    }

    pub fn count_action(&self, action: &Action, outcome: &Outcome, took: Duration) {
        let write = match action {
            Action::Bind { .. } => return self.count_bind(outcome, took),
            Action::Probe { .. } => return,
            Action::Mark { .. } | Action::Evict { .. } | Action::ForceDelete { .. } => "evict",
            Action::Suspend { .. } => "suspend",
            Action::Resume { .. } => "resume",
            Action::Pause { .. } => "pause",
            Action::SetNodeSelectors { .. } | Action::Tolerate { .. } => "flavor",
            Action::Order { .. } | Action::Cancel { .. } => "provisioning_request",
            Action::Fail { .. } => "fail",
            Action::BumpVersion { .. } => "fence",
            Action::Wake { .. } => "wake",
            Action::Reserve { .. } | Action::Provision { .. } => "volume",
            Action::Claim { .. } => "resource_claim",
            Action::Publish { .. } => "hero_status",
            Action::Hold { .. } => "hero_hold",
            Action::Warn { .. } => "hero_notice",
        };
        self.count_write(write, outcome);
    }

    pub fn count_report(&self, is_event: bool, outcome: &Outcome) {
        self.count_write(if is_event { "event" } else { "status" }, outcome);
    }

    fn count_write(&self, write: &str, outcome: &Outcome) {
        if let Some(at) = WRITES.iter().position(|known| *known == write) {
            self.0.counters.writes[at][result_of(outcome)].inc();
        }
    }
}

impl Counters {
    pub fn count_loss(&self, loss: &Loss) {
        let losses = &self.losses[loss.cause as usize];
        losses.decisions.inc();
        losses.evictions.inc_by((loss.pods > 0).into());
        losses.pods.inc_by(loss.pods.into());
        losses.work.inc_by(gpu_seconds(loss));
    }

    pub fn write(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        sheet.one(
            "tutti_step_duration_seconds",
            "Time for one round of the loop: changes, decisions and status.",
            &self.steps,
        )?;
        let binds = RESULTS.into_iter().zip(self.binds.clone()).map(|(result, count)| ([("result", result)], count));
        sheet.family("tutti_binds", "Tries to bind a pod.", binds)?;
        sheet.one("tutti_bind_duration_seconds", "Time for one try to bind a pod.", &self.bind_times)?;
        let writes = WRITES.into_iter().zip(&self.writes).flat_map(|(action, counts)| {
            let counts = RESULTS.into_iter().zip(counts.clone());
            counts.map(move |(result, count)| ([("action", action), ("result", result)], count))
        });
        sheet.family("tutti_writes", "The scheduler's writes other than binds.", writes)?;
        sheet.one("tutti_api_requests", "Requests to the API server, by its answer.", &self.requests)?;

        let losses = || CAUSES.into_iter().map(|cause| [("cause", cause)]).zip(&self.losses);
        let evictions = losses().map(|(labels, losses)| (labels, losses.evictions.clone()));
        sheet.family("tutti_evictions", "Times that pods were taken from a gang.", evictions)?;
        let pods = losses().map(|(labels, losses)| (labels, losses.pods.clone()));
        sheet.family("tutti_evicted_pods", "Pods that were taken off their nodes.", pods)?;
        let work = losses().map(|(labels, losses)| (labels, losses.work.clone()));
        sheet.family("tutti_lost_gpu_seconds", "Evicted pods' GPU time since their start or checkpoint.", work)?;
        let rollbacks = ROLLBACKS.map(|cause| cause as usize);
        let rollbacks = rollbacks.map(|at| ([("cause", CAUSES[at])], self.losses[at].decisions.clone()));
        sheet.family(
            "tutti_rollbacks",
            "Gangs that gave up their room because they could not be made whole.",
            rollbacks,
        )
    }
}
