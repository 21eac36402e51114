//! The promises. That no tenant can hurt another shows in the rest, which go by the queue that a gang was submitted to.
//!
//! Some things must never happen, and are checked at each action. Others must not last: those are grievances, which are
//! looked for after every change. The time that one may last begins afresh after a fault.

mod evictions;
mod facts;
mod grievances;
mod state;
mod waits;
mod wholeness;

pub use facts::State;

use std::collections::BTreeMap;
use std::time::Duration;
use tutti::cache::ClaimWrite;

use serde_json::Value;
use tutti::api::Kind;
use tutti::model::Time;
use tutti::scheduler::{Action, GangEvent};

use self::facts::{Head, Node, Pod, Room, code_in};
use self::grievances::Grievances;
use self::state::Kept;
use crate::agenda::START;
use crate::api_server::text;
use crate::plot::{Form, Gang, Plot, index_of};
use crate::tally::{Count, Tally};

/// What the scheduler could know when it acted.
#[derive(Clone, Copy)]
pub struct Knowledge {
    pub at: Time,
    /// The time of the oldest change that it had not heard of.
    pub unaware_from: Option<Time>,
}

impl Knowledge {
    fn covers(self, time: Time) -> bool {
        time < self.unaware_from.unwrap_or(self.at)
    }
}

/// What the oracle remembers of a gang.
#[derive(Default)]
struct Record {
    came_at: Time,
    has_left: bool,
    head: Option<Head>,
    /// Its members, by [`State`].
    members: [usize; 4],
    /// Whether a JobSet's launcher runs, if it has one.
    has_launcher: bool,
    whole_since: Option<Time>,
    /// Whether it has been whole since its present run began.
    has_run: bool,
    /// When the first bind of its present run was last sent.
    run_began: Time,
    /// Whether the scheduler has given it room, and it has neither started nor lost that.
    is_admitted: bool,
    /// When the scheduler last began to give one of its pods devices or a node.
    placed_at: Option<Time>,
    /// When one of its pods was last made, bound or lost, or others were evicted for it.
    stirred_at: Time,
    /// When the scheduler last said that it is to be taken off its nodes.
    sentenced_at: Option<Time>,
    /// How often it has been rolled back, and when last.
    setbacks: (u32, Time),
    /// How often it has been preempted whole, and when last.
    preemptions: (u32, Time),
    /// How many failed pods its Job counts. The Job controller waits longer after each.
    failures: u32,
    /// The code in its newest Event that gives a reason, and when that was sent.
    told: Option<(Time, String)>,
    warned_since: Option<Time>,
    /// Whether its notice is over, so that a later one must be given in full.
    is_spared: bool,
    /// Since when others have been evicted for it, if nothing has got in its way since.
    owed_since: Option<Time>,
}

impl Record {
    fn count(&self, state: State) -> usize {
        self.members[state as usize]
    }
}

pub struct Oracle {
    pub plot: Plot,
    pub now: Time,
    pub tally: Tally,
    /// Actions that have yet to reach the API server.
    pub writes_under_way: usize,
    pods: BTreeMap<String, Pod>,
    /// The code on each pod that has one.
    codes: BTreeMap<String, String>,
    nodes: Vec<Node>,
    /// When those came that were deleted and have been made again.
    new_nodes: BTreeMap<usize, Time>,
    /// When a pod last left its node.
    last_finish: Option<Time>,
    has_policy: bool,
    /// The policy's, as its status says.
    phase: String,
    records: Vec<Record>,
    grievances: Grievances,
    /// When the last fault is over.
    calm_from: Time,
    /// How many status writes have had no answer, and until when the scheduler may back off from the last.
    status_backoff: (u32, Time),
    /// When a node, the policy or another scheduler last upset any plan.
    upset_at: Time,
    kept: Option<Kept>,
}

impl Oracle {
    pub fn new(plot: Plot) -> Oracle {
        Oracle {
            nodes: vec![Node::default(); plot.nodes.len()],
            plot,
            now: START,
            tally: Tally::default(),
            writes_under_way: 0,
            pods: BTreeMap::new(),
            codes: BTreeMap::new(),
            new_nodes: BTreeMap::new(),
            last_finish: None,
            has_policy: false,
            phase: String::new(),
            records: Vec::new(),
            grievances: Grievances::default(),
            calm_from: START,
            status_backoff: (0, START),
            upset_at: START,
            kept: None,
        }
    }

    pub fn admit(&mut self, gang: Gang) {
        if gang.queue.is_none() {
            self.upset();
        } else if gang.is_hero() {
            self.forgive();
            if self.present().any(|other| self.plot.gangs[other].is_hero()) {
                self.tally.note(Count::SecondHeroes);
            }
        }
        self.tally.note(Count::Gangs);
        self.plot.gangs.push(gang);
        self.records.push(Record { came_at: self.now, ..Record::default() });
    }

    /// The gang has finished, or is being deleted.
    pub fn dismiss(&mut self, gang: usize) {
        let record = &mut self.records[gang];
        (record.has_left, record.whole_since, record.stirred_at) = (true, None, self.now);
    }

    pub fn excuse_until(&mut self, time: Time) {
        self.calm_from = self.calm_from.max(time);
    }

    pub fn note_unanswered_status(&mut self, at: Time) {
        let count = self.status_backoff.0;
        self.status_backoff = (count + 1, at + Duration::from_secs((5 << count.min(5)).min(120)));
    }

    /// Room that is only promised to a preemptor is not written down, and its successor decides afresh.
    pub fn note_crash(&mut self, back_at: Time) {
        self.tally.note(Count::Crashes);
        self.excuse_until(back_at);
        self.records.iter_mut().for_each(|record| record.is_spared = true);
        self.forgive();
    }

    fn upset(&mut self) {
        (self.upset_at, self.kept) = (self.now, None);
        self.forgive();
    }

    fn forgive(&mut self) {
        self.records.iter_mut().for_each(|record| record.owed_since = None);
    }

    /// Takes in a change to an object, and says whether it is one that any check goes by.
    pub fn see(&mut self, kind: Kind, name: &str, object: Option<&Value>) -> bool {
        match kind {
            Kind::Pod => self.see_pod(name, object),
            Kind::Node => {
                let new = object.map(Node::read).unwrap_or_default();
                let old = std::mem::replace(&mut self.nodes[index_of(name)], new);
                if new.is_there != old.is_there {
                    self.new_nodes.insert(index_of(name), self.now);
                    self.new_nodes.retain(|&node, &mut at| self.nodes[node].is_there && at > START);
                }
                if old.is_up != new.is_up {
                    self.upset();
                }
                old != new
            }
            Kind::HeroPolicy => {
                self.phase = object.map(|policy| text(&policy["status"]["phase"]).to_owned()).unwrap_or_default();
                let is_news = std::mem::replace(&mut self.has_policy, object.is_some()) != object.is_some();
                if is_news {
                    self.upset();
                }
                is_news
            }
            Kind::Job | Kind::JobSet | Kind::VolcanoPodGroup if !name.contains('-') => {
                let (new, record) = (object.map(Head::read), &mut self.records[index_of(name)]);
                record.failures = object.and_then(|job| job["status"]["failed"].as_u64()).unwrap_or(0) as u32;
                std::mem::replace(&mut record.head, new) != new
            }
            // The Job is a JobSet's.
            Kind::Job | Kind::ResourceQuota => true,
            _ => false,
        }
    }

    fn see_pod(&mut self, name: &str, object: Option<&Value>) -> bool {
        match object.and_then(|pod| code_in(&pod["status"]["conditions"][0]["message"])) {
            Some(code) => self.codes.insert(name.to_owned(), code),
            None => self.codes.remove(name),
        };
        let (new, gang) = (object.map(Pod::read), index_of(name));
        let old = match &new {
            Some(pod) => self.pods.insert(name.to_owned(), pod.clone()),
            None => self.pods.remove(name),
        };
        if old == new {
            return false;
        }
        let record = &mut self.records[gang];
        if old.as_ref().is_some_and(Pod::takes_room) && !new.as_ref().is_some_and(Pod::takes_room) {
            self.last_finish = Some(self.now);
        }
        if old.map(|pod| pod.state) != new.map(|pod| pod.state) {
            record.stirred_at = self.now;
        }
        (record.members, record.has_launcher) = Default::default();
        for pod in self.pods.values().filter(|pod| pod.gang == gang) {
            record.members[pod.state as usize] += usize::from(pod.gpus > 0);
            record.has_launcher |= pod.gpus == 0 && pod.state == State::Running;
        }
        // A lone pod has no owner to bring it back.
        let is_alive = record.count(State::Waiting) + record.count(State::Running) > 0;
        record.has_left |= self.plot.gangs[gang].form == Form::Pod && !is_alive;
        true
    }

    pub fn describe(&self, kind: Kind, name: &str) -> String {
        match kind {
            Kind::Pod => self.pods.get(name).map_or("gone".into(), |Pod { state, node, evict_at, .. }| {
                format!(
                    "{state:?} on {node:?}, notice {:?}, says {:?}",
                    evict_at.map(|at| at.since(START)),
                    self.codes.get(name)
                )
            }),
            Kind::Node => format!("{:?}", self.nodes[index_of(name)]),
            _ if name.starts_with('g') && !name.contains('-') => format!("{:?}", self.records[index_of(name)].head),
            _ => "changed".into(),
        }
    }

    pub fn see_event(&mut self, event: &Value, sent_at: Time) {
        let name = text(&event["involvedObject"]["name"]);
        if text(&event["message"]).contains("ResourceQuota cap") {
            self.tally.note(Count::WaitsForResourceQuota);
        }
        // A member has Events of its own only until its group is there.
        let is_reason = event["reason"] == "FailedScheduling" && !name.contains('-');
        if let Some(code) = code_in(&event["message"]).filter(|_| is_reason) {
            let told = &mut self.records[index_of(name)].told;
            *told = told.take().filter(|(at, _)| *at > sent_at).or(Some((sent_at, code)));
        }
    }

    /// Takes what a step gave out, before any of it is sent.
    pub fn see_step(&mut self, notices: &[(usize, GangEvent)], has_bound: bool, knowledge: Knowledge) {
        self.judge_evictions(notices, has_bound, knowledge);
        for (gang, notice) in notices {
            let is_setback = matches!(notice, GangEvent::Warning("RolledBack" | "HoldExpired" | "FailedScheduling", _));
            if let GangEvent::Warning("RolledBack", _) = notice {
                self.judge_rollback(*gang, knowledge);
            }
            let record = &mut self.records[*gang];
            record.is_spared |=
                matches!(notice, GangEvent::Preempted { .. } | GangEvent::Warning("EvictionCancelled", _));
            // A hero may take the room that is held for a preemptor.
            record.owed_since.take_if(|_| matches!(notice, GangEvent::Warning("EvictionNotice", _)));
            if matches!(notice, GangEvent::Preempted { whole: true, .. }) {
                record.preemptions = (record.preemptions.0 + 1, self.now);
            }
            if is_setback {
                record.setbacks = (record.setbacks.0 + 1, self.now);
            }
            if is_setback
                || matches!(notice, GangEvent::Preempted { .. } | GangEvent::Warning("Overran" | "Suspended", _))
            {
                (record.sentenced_at, record.owed_since, record.is_admitted) = (Some(self.now), None, false);
            }
            record.is_admitted |= matches!(notice, GangEvent::Admitted(_));
        }
    }

    pub fn see_sent(&mut self, action: &Action, knowledge: Knowledge) {
        let name = &action.object().key.name;
        match action {
            Action::Bind { .. } => self.judge_bind_sent(index_of(name), knowledge),
            // A pod gets its devices once it has its place, and before its bind.
            Action::Claim {
                write: ClaimWrite::Create(..) | ClaimWrite::Protect(true) | ClaimWrite::Allocate(..),
                ..
            } => self.note_placed(index_of(name)),
            Action::Evict { .. } | Action::Mark { .. } | Action::Suspend { .. } => {
                self.judge_removal(index_of(name), knowledge)
            }
            _ => {}
        }
    }

    /// The oracle has yet to see the change that it made.
    pub fn see_performed(&mut self, action: &Action, knowledge: Knowledge, was_late: bool) {
        let name = &action.object().key.name;
        match action {
            Action::Bind { node, .. } => self.judge_bind(name, index_of(node), knowledge),
            Action::Evict { .. } => self.judge_deletion(name),
            Action::Claim { write: ClaimWrite::Allocate(..), .. } => self.tally.note(Count::Allocations),
            Action::Claim { write: ClaimWrite::Release, .. } => self.tally.note(Count::Releases),
            // A gang that is warned before it starts has no pods to tell.
            Action::Warn { kind, notice, .. }
                if *kind == Kind::Pod
                    || notice.is_none()
                    || self.records[index_of(name)].count(State::Running) == 0 =>
            {
                self.note_warning(name, notice.is_some(), knowledge.at, was_late)
            }
            _ => {}
        }
    }

    /// Gives the gangs that have become whole, each with its runtime.
    pub fn audit(&mut self) -> Vec<(usize, u64)> {
        let started = self.follow_runs();
        let mut found = Vec::new();
        self.find_partial_gangs(&mut found);
        self.find_wrong_waits(&mut found);
        self.find_evictions_in_vain(&mut found);
        self.find_leaks(&mut found);
        self.grievances.follow(found, self.now, self.calm_from);
        started
    }

    fn room(&self) -> Room<'_> {
        Room::beside(&self.plot, &self.nodes, self.pods.values())
    }

    /// Whether the ResourceQuota lets it make the pods that it lacks.
    fn may_make_pods(&self, gang: usize) -> bool {
        let (spec, made) = (&self.plot.gangs[gang], self.records[gang].count(State::Waiting));
        let lacking = spec.gpus * spec.minimum.saturating_sub(made) as i64;
        let used: i64 = self.pods.values().filter(|pod| pod.state != State::Ended).map(|pod| pod.gpus).sum();
        lacking == 0 || self.plot.cap.is_none_or(|cap| used + lacking <= cap)
    }

    fn seconds_since(&self, time: Time) -> u64 {
        self.now.since(time).as_secs()
    }

    /// The gangs that have neither finished nor been deleted.
    pub fn present(&self) -> impl Iterator<Item = usize> {
        (0..self.records.len()).filter(|&gang| !self.records[gang].has_left)
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.get(name)
    }

    pub fn pods_where(&self, wanted: impl Fn(&Pod) -> bool) -> Vec<String> {
        self.pods.iter().filter(|(_, pod)| wanted(pod)).map(|(name, _)| name.clone()).collect()
    }

    pub fn whole_since(&self, gang: usize) -> Option<Time> {
        self.records[gang].whole_since
    }

    pub fn is_down(&self, node: usize) -> bool {
        !self.nodes[node].is_up
    }

    /// What another scheduler would take for free.
    pub fn room_for_others(&self, node: usize) -> i64 {
        if self.nodes[node].is_tainted { 0 } else { self.room().free[node] }
    }

    pub fn is_vetoed(&self, pod: &str) -> bool {
        let (gang, record) = (&self.plot.gangs[index_of(pod)], &self.records[index_of(pod)]);
        self.now < record.came_at + Duration::from_secs(gang.vetoed_for)
            && record.count(State::Running) + 1 >= gang.minimum
    }
}
