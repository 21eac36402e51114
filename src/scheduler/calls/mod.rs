//! Tutti as kube-scheduler's extender. The engine seats a gang as ever, but a bind waits until kube-scheduler asks for it.
//!
//! - `steering` sends each member to its seat, and moves a seat whose node kube-scheduler doesn't offer.
//! - `muster` wakes the members, parks their binds until the minimum has arrived, and lets them go.
//! - `vetoes` judges kube-scheduler's preemptions, and `clearing` makes those that it would make for a gang.

mod clearing;
mod messages;
mod muster;
mod steering;
mod vetoes;

pub use messages::{Answer, Call, CallId, Eviction, NodeList};

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotmap::SparseSecondaryMap;

use self::clearing::Clearing;
use self::muster::{Muster, Presence};
use super::Scheduler;
use super::errands::Goal;
use crate::api::{Meta, Pod};
use crate::cache::{Gang, Remit, Stage};
use crate::engine::Effort;
use crate::model::{GangId, HashMap, Name, PodId, Time};

const MAX_MISSING_JOBS: usize = 256;

/// kube-scheduler's open calls, and what it has been told so far.
#[derive(Default)]
pub struct Desk {
    /// The calls that have no answer yet, other than parked binds.
    open: BTreeMap<CallId, OpenCall>,
    parked: HashMap<CallId, PodId>,
    /// For the pods that have a seat, once they have been woken or heard from.
    presence: HashMap<PodId, (GangId, Presence)>,
    /// Parked binds whose errand has ended in this step, one way or the other.
    dismissed: Vec<(CallId, PodId, Name)>,
    musters: SparseSecondaryMap<GangId, Muster>,
    /// The gangs that have a seat moved just now, each with the nodes to prefer. They keep their other seats meanwhile.
    mending: BTreeMap<GangId, Vec<Name>>,
    /// The members that kube-scheduler may be evicting, and until when that is assumed.
    forfeited: BTreeMap<PodId, Time>,
    clearing: Clearing,
    /// The UIDs of the last Jobs that a call has waited for in vain. kube-scheduler stands still meanwhile, so once is enough.
    missing_jobs: VecDeque<Name>,
}

struct OpenCall {
    call: Call,
    /// Whether the pod's seat has been moved for it.
    has_moved: bool,
}

impl Desk {
    pub fn forget(&mut self, gang: GangId) {
        self.musters.remove(gang);
    }

    fn muster(&mut self, gang: GangId) -> Option<&mut Muster> {
        Some(self.musters.entry(gang)?.or_default())
    }
}

impl Scheduler {
    pub(super) fn receive(&mut self, id: CallId, call: Call) {
        if let Call::Filter { pod, .. } | Call::Preempt { pod, .. } = &call {
            self.cache.learn_profile(&pod.template.scheduler);
        }
        self.desk.open.insert(id, OpenCall { call, has_moved: false });
    }

    pub(super) fn hang_up(&mut self, id: CallId) {
        if let Some(OpenCall { call: Call::Filter { pod, .. } | Call::Preempt { pod, .. }, .. }) =
            self.desk.open.remove(&id)
        {
            self.desk.missing_jobs.truncate(MAX_MISSING_JOBS);
            pod.job.into_iter().for_each(|job| self.desk.missing_jobs.push_front(job.uid));
        }
        if let Some(pod) = self.desk.parked.get(&id).copied() {
            self.abandon(pod);
        }
    }

    /// A gang joins the line when kube-scheduler first tries one of its pods, so none holds room that nobody will ask for.
    pub(super) fn hear_calls(&mut self) {
        let gang_of = |open: &OpenCall| match &open.call {
            Call::Filter { meta, .. } | Call::Preempt { meta, .. } => {
                self.cache.find_pod(meta).filter(|(_, own)| own.ours)?.1.gang
            }
            _ => None,
        };
        for gang in self.desk.open.values().filter_map(gang_of).collect::<Vec<_>>() {
            if self.desk.muster(gang).is_some_and(|muster| !std::mem::replace(&mut muster.was_heard, true)) {
                self.cache.touch(gang);
            }
        }
    }

    /// Where no node passes its own filters, kube-scheduler makes no call, and only writes the pod's condition.
    pub(super) fn is_heard(&self, id: GangId) -> bool {
        let was_tried = |gang: &Gang| {
            gang.tally[Stage::Bound] > 0 || self.cache.unplaced(gang).any(|(_, entry)| entry.pod.was_refused)
        };
        !self.config.is_extender
            || self.desk.musters.get(id).is_some_and(|muster| muster.was_heard)
            || self.cache.gang(id).is_some_and(was_tried)
    }

    /// Call it when the engine has no more to decide. It says whether the engine may have more now.
    pub(super) fn answer_calls(&mut self, effort: &Effort) -> bool {
        if !self.desk.mending.is_empty() {
            if effort.is_spent() {
                return false;
            }
            // A gang that still lacks the seat now gives up the others.
            std::mem::take(&mut self.desk.mending).into_keys().for_each(|gang| self.cache.touch(gang));
            return true;
        }
        for (id, mut open) in std::mem::take(&mut self.desk.open) {
            match self.answer(id, &mut open) {
                Some(answer) => self.output.answers.push((id, answer)),
                None if self.desk.parked.contains_key(&id) => {}
                None => drop(self.desk.open.insert(id, open)),
            }
        }
        self.sweep_preemptors();
        self.cache.touched() > 0
    }

    /// `None` if it is parked, or has to wait for the watches or the engine.
    fn answer(&mut self, id: CallId, OpenCall { call, has_moved }: &mut OpenCall) -> Option<Answer> {
        match call {
            Call::Filter { meta, pod, offered } => match self.cache.remit(meta, pod, self.now) {
                Remit::Ours(pod, gang) => self.steer(pod, gang, offered, has_moved),
                Remit::Others => Some(Answer::Pass(self.keep_out(meta, pod))),
                Remit::Unknown => self.give_up_waiting(pod),
            },
            Call::Prioritize { meta } => Some(self.advice_for(meta)),
            Call::Bind { meta, node, was_passed } => {
                let Some((_, entry)) = self.cache.find_pod(meta) else {
                    return Some(if *was_passed { Answer::Pass(Vec::new()) } else { unplanned(node) });
                };
                match self.cache.remit(&entry.meta, &entry.pod, self.now) {
                    _ if entry.pod.node.as_ref() == Some(node) => Some(Answer::Node(node.clone())),
                    Remit::Ours(pod, gang) if self.planned_node(pod) == Some(node) => self.park(id, pod, gang),
                    Remit::Others if *was_passed => Some(Answer::Pass(Vec::new())),
                    Remit::Unknown if *was_passed => None,
                    _ => Some(unplanned(node)),
                }
            }
            Call::Preempt { meta, pod, choices } => match self.cache.remit(meta, pod, self.now) {
                Remit::Ours(_, gang) => Some(Answer::Allow(self.allow_for_gang(gang, choices))),
                Remit::Others => Some(Answer::Allow(self.allow_for_stranger(pod, choices))),
                Remit::Unknown => self.give_up_waiting(pod),
            },
        }
    }

    fn give_up_waiting(&self, pod: &Pod) -> Option<Answer> {
        let job = pod.job.as_ref().filter(|job| self.desk.missing_jobs.contains(&job.uid))?;
        Some(Answer::Retry(format!("Tutti has yet to see the pod, or its Job {}, which may name a queue", job.name)))
    }

    /// Without a view of the cluster, only a pod that can't be Tutti's is let through. Its bind waits for the view.
    pub(super) fn put_off_calls(&mut self) {
        self.desk.open.retain(|&id, open| {
            let answer = match &open.call {
                Call::Filter { pod, .. } if !pod.may_be_queued() => Answer::Pass(Vec::new()),
                Call::Prioritize { .. } => Answer::Pass(Vec::new()),
                Call::Bind { was_passed: true, .. } => return true,
                _ => Answer::Retry("Tutti is still reading the cluster".into()),
            };
            self.output.answers.push((id, answer));
            false
        });
    }

    fn planned_node(&self, pod: PodId) -> Option<&Name> {
        if let Goal::Bind(node) = self.errands.goal(pod)? { Some(node) } else { None }
    }

    /// Other pods should keep off the nodes where a gang has room that kube-scheduler doesn't know of.
    fn advice_for(&self, meta: &Meta) -> Answer {
        if let Some(node) = self.cache.find_pod(meta).and_then(|(pod, _)| self.planned_node(pod)) {
            return Answer::Node(node.clone());
        }
        let mustering = self.desk.musters.iter().filter(|(_, muster)| muster.is_under_way()).map(|(gang, _)| gang);
        let nodes = mustering.chain(self.engine.holders()).flat_map(|gang| self.engine.nodes_of(gang));
        Answer::Pass(nodes.collect::<BTreeSet<_>>().into_iter().cloned().collect())
    }
}

fn unplanned(node: &Name) -> Answer {
    Answer::Retry(format!("Tutti has not planned this pod for node {node}"))
}
