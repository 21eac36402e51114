//! What happened in a run. Times count from second 0.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::results::ByReason;
use super::scenario::{GangPlan, Scenario};
use crate::api::{HeroPhase, HeroStatus, PlanStatus};
use crate::engine::HeldFor;
use crate::messages::Reason;
use crate::model::{Code, Name};

pub struct History<'a> {
    pub scenario: &'a Scenario,
    /// One for each of the scenario's gangs.
    pub records: Vec<Record>,
    /// By the name of the HeroPolicy.
    pub heroes: BTreeMap<Name, HeroRecord>,
    /// In the order in which their nodes were ordered.
    pub rentals: Vec<Rental>,
    pub end: Duration,
    /// Whether there were too many kinds of waiting gangs to ask for their reasons in every instant.
    pub reasons_are_sampled: bool,
    pub chronicle: Chronicle,
}

/// It is empty unless the run is to be drawn. A node is its place in the scenario's nodes.
#[derive(Default)]
pub struct Chronicle {
    /// For each code, how many gangs waited with it from each time on.
    pub backlog: [Vec<(Duration, u32)>; Code::ALL.len()],
    /// From when until when gangs waited for a reason that is not known.
    pub unexplained: Vec<(Duration, Duration)>,
    pub holds: Vec<Hold>,
    /// One for each pod that was taken off a node.
    pub evictions: Vec<(Duration, usize)>,
}

/// A time for which a node of a pool was paid.
pub struct Rental {
    pub node: usize,
    pub ordered: Duration,
    pub ready: Duration,
    pub until: Option<Duration>,
}

pub struct Hold {
    pub node: usize,
    pub held_for: HeldFor,
    pub from: Duration,
    pub until: Option<Duration>,
}

#[derive(Default)]
pub struct Record {
    /// `None` if the run ended before it was submitted.
    pub state: Option<State>,
    pub queue: Option<Name>,
    /// How often it lost work and had to start again.
    pub restarts: u32,
    /// The work that those restarts threw away.
    pub lost_gpu_hours: f64,
    /// How often it lost members to another gang.
    pub preemptions: u32,
    /// Set if it was stopped at its maximum execution time.
    pub timed_out: Option<Box<Reason>>,
    /// Set if `feedback` failed its pods.
    pub failed: Option<Arc<Reason>>,
    /// All the time in which it was pending, also after an eviction.
    pub waited_for: ByReason,
    /// When its minimum had started, if another scheduler let its first pods run before that.
    pub whole_at: Option<Box<Duration>>,
    /// In order of their start.
    pub stays: Vec<Stay>,
    /// So many of the first stays had ended by the last restart, and can't be part of a later loss.
    settled: usize,
}

/// What a HeroPolicy's status has said.
#[derive(Default)]
pub struct HeroRecord {
    pub phases: Vec<PhaseChange>,
    /// The last that it had.
    pub plan: Option<PlanStatus>,
}

pub struct PhaseChange {
    pub at: Duration,
    pub phase: HeroPhase,
    /// As it was when the phase began.
    pub message: String,
}

pub enum State {
    Pending(Box<Reason>),
    Running,
    Finished(Duration),
}

/// A pod's time on a node, from its start until it is gone.
pub struct Stay {
    pub pod: Name,
    pub role: Name,
    /// Its place in the scenario's nodes.
    pub node: u32,
    pub gpus: f32,
    pub start: Duration,
    pub end: Option<Duration>,
}

/// A time in which a gang's members didn't change.
pub struct Run<'a> {
    pub start: Duration,
    pub end: Option<Duration>,
    pub members: Vec<&'a Stay>,
}

#[derive(Clone, Copy)]
pub struct Gang<'a> {
    pub plan: &'a GangPlan,
    pub record: &'a Record,
    pub state: &'a State,
}

impl Record {
    /// The work since `saved_at` is lost: that of the whole gang, or of the one task whose stay is given.
    pub fn restart(&mut self, saved_at: Duration, now: Duration, task: Option<usize>) {
        let stays = task.map_or(&self.stays[self.settled..], |stay| &self.stays[stay..=stay]);
        let lost = |stay: &Stay| stay.end.unwrap_or(now).saturating_sub(stay.start.max(saved_at)).as_secs_f64();
        self.lost_gpu_hours += stays.iter().map(|stay| f64::from(stay.gpus) * lost(stay)).sum::<f64>() / 3600.0;
        self.restarts += 1;
        self.settled += self.stays[self.settled..].iter().take_while(|stay| stay.end.is_some()).count();
    }
}

impl Stay {
    pub fn gpu_seconds(&self, end_of_run: Duration) -> f64 {
        f64::from(self.gpus) * self.end.unwrap_or(end_of_run).min(end_of_run).saturating_sub(self.start).as_secs_f64()
    }
}

impl HeroRecord {
    pub fn note(&mut self, now: Duration, status: &HeroStatus) {
        if let Some(phase) = status.phase.filter(|phase| self.phases.last().is_none_or(|last| last.phase != *phase)) {
            self.phases.push(PhaseChange { at: now, phase, message: status.message.clone() });
        }
        if status.plan.is_some() {
            self.plan.clone_from(&status.plan);
        }
    }
}

impl State {
    pub fn name(&self) -> &'static str {
        match self {
            State::Pending(_) => "Pending",
            State::Running => "Running",
            State::Finished(_) => "Finished",
        }
    }
}

impl<'a> Gang<'a> {
    pub fn started_at(&self) -> Option<Duration> {
        self.record.whole_at.as_deref().copied().or(self.record.stays.first().map(|stay| stay.start))
    }

    pub fn finished_at(&self) -> Option<Duration> {
        if let State::Finished(at) = self.state { Some(*at) } else { None }
    }

    pub fn reason(&self) -> Option<&'a Reason> {
        if let State::Pending(reason) = self.state { Some(reason) } else { None }
    }

    /// Why it finished before its work was done.
    pub fn timed_out(&self) -> Option<&'a Reason> {
        self.finished_at().and(self.record.timed_out.as_deref())
    }

    /// Why it was not left to wait any longer.
    pub fn failed(&self) -> Option<&'a Reason> {
        self.finished_at().and(self.record.failed.as_deref())
    }

    pub fn wait(&self) -> Option<Duration> {
        Some(self.started_at()? - self.plan.submit_at)
    }

    /// Until its first start or its failure, or so far.
    pub fn waited(&self, end_of_run: Duration) -> Option<Duration> {
        let end = self.reason().map(|_| end_of_run).or(self.failed().and(self.finished_at()));
        self.wait().or(end.map(|end| end.saturating_sub(self.plan.submit_at)))
    }

    /// With its namespace, unless that is `default`.
    pub fn name(&self) -> String {
        let key = &self.plan.key;
        if key.namespace == "default" { key.name.to_string() } else { key.to_string() }
    }

    /// The members of the last run. If the gang's pods ended one by one, it is the last run that had them all.
    pub fn last_members(&self) -> Vec<&'a Stay> {
        let end = |stay: &Stay| stay.end.unwrap_or(Duration::MAX);
        let last = self.record.stays.iter().map(end).max();
        let last_start = self.record.stays.last().map(|stay| stay.start).filter(|_| self.plan.ends_one_by_one());
        let is_member = |stay: &&Stay| Some(end(stay)) == last || last_start.is_some_and(|start| end(stay) > start);
        self.record.stays.iter().filter(is_member).collect()
    }

    /// They are made one by one, since together they can be far larger than the stays.
    pub fn runs(&self) -> impl Iterator<Item = Run<'a>> + use<'a> {
        let stays = &self.record.stays;
        let changes: BTreeSet<_> = stays.iter().flat_map(|stay| [Some(stay.start), stay.end]).flatten().collect();
        let ends: Vec<_> = changes.iter().skip(1).copied().map(Some).chain([None]).collect();
        let mut to_come = stays.iter().peekable();
        let mut members: Vec<&Stay> = Vec::new();
        changes.into_iter().zip(ends).flat_map(move |(start, end)| {
            members.retain(|stay| stay.end != Some(start));
            members.extend(std::iter::from_fn(|| to_come.next_if(|stay| stay.start == start)));
            // Work that takes no time has a run too.
            let instant = members.iter().any(|stay| stay.end == Some(start));
            let is_part = |stay: &&Stay| stay.start < start || stay.end == Some(start);
            let instant = instant.then(|| Run {
                start,
                end: Some(start),
                members: members.iter().copied().filter(is_part).collect(),
            });
            members.retain(|stay| stay.end != Some(start));
            instant.into_iter().chain((!members.is_empty()).then(|| Run { start, end, members: members.clone() }))
        })
    }
}

impl History<'_> {
    /// The gangs that were submitted, in input order.
    pub fn gangs(&self) -> impl Iterator<Item = Gang<'_>> {
        let gangs = self.scenario.gangs.iter().zip(&self.records);
        gangs.filter_map(|(plan, record)| Some(Gang { plan, record, state: record.state.as_ref()? }))
    }

    pub fn queue_of(&self, gang: &Gang<'_>) -> Name {
        self.scenario.queue_names.of(gang.plan, gang.record.queue.as_ref())
    }

    /// A run that takes no time is judged by how it leaves the cluster.
    pub fn judged_until(&self) -> Duration {
        self.end.max(Duration::from_millis(1))
    }

    /// A replay plays its work to the end, but no new work comes after the record's, which would dilute the GPUs' use.
    pub fn use_measured_until(&self) -> Duration {
        self.judged_until().min(self.scenario.recorded_for.unwrap_or(Duration::MAX))
    }

    pub fn available_gpu_seconds(&self) -> f64 {
        let seconds = |(node, from, until): (usize, Duration, Duration)| {
            self.scenario.nodes[node].gpus * until.saturating_sub(from).as_secs_f64()
        };
        self.times_in_service(self.use_measured_until()).map(seconds).sum()
    }

    /// For each time before `end` in which a node could run pods: the node, and from when until when.
    pub fn times_in_service(&self, end: Duration) -> impl Iterator<Item = (usize, Duration, Duration)> {
        let fixed = self.scenario.nodes.iter().enumerate().filter(|(_, plan)| plan.rent.is_none());
        let fixed = fixed.flat_map(|(node, plan)| {
            let mut since = Duration::ZERO;
            let outages = plan.outages.iter().map(|outage| (Some(outage.from), outage.until)).chain([(None, None)]);
            outages.map(move |(from, until)| {
                let next = since.max(until.unwrap_or(Duration::MAX));
                (node, std::mem::replace(&mut since, next), from)
            })
        });
        let all = fixed.chain(self.rentals.iter().map(|rental| (rental.node, rental.ready, rental.until)));
        all.map(move |(node, from, until)| (node, from, until.unwrap_or(end).min(end)))
            .filter(|(_, from, until)| from < until)
    }
}
