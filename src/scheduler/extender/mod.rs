//! Tutti as kube-scheduler's extender. The engine places a gang as ever, but a bind waits until kube-scheduler asks for
//! it.
//!
//! - `steering` sends each member to its node, and moves an allocation whose node kube-scheduler doesn't offer.
//! - `permit` wakes the members, parks their binds until the minimum has arrived, and lets them go.
//! - `vetoes` judges kube-scheduler's preemptions, and `unmanaged` makes those that it would make for a gang.

mod messages;
mod permit;
mod steering;
mod unmanaged;
mod vetoes;

pub use messages::{Answer, Eviction, ExtenderRequest, NodeList, RequestId};

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotmap::SparseSecondaryMap;

use self::permit::{PermitWait, WaitingPod};
use self::unmanaged::UnmanagedPreemption;
use super::Scheduler;
use super::writes::DesiredState;
use crate::api::{Meta, Pod};
use crate::cache::{Gang, Ownership, Stage};
use crate::engine::Effort;
use crate::model::{GangId, HashMap, Name, PodId, Time};

const MAX_MISSING_JOBS: usize = 256;

/// kube-scheduler's open calls, and what it has been told so far.
#[derive(Default)]
pub struct ExtenderState {
    /// The calls that have no answer yet, other than parked binds.
    open: BTreeMap<RequestId, OpenRequest>,
    parked: HashMap<RequestId, PodId>,
    /// For the pods that have an allocation, once they have been woken or heard from.
    presence: HashMap<PodId, (GangId, WaitingPod)>,
    /// Parked binds whose pending write has ended in this step, one way or the other.
    dismissed: Vec<(RequestId, PodId, Name)>,
    permit_waits: SparseSecondaryMap<GangId, PermitWait>,
    /// The gangs that have an allocation moved just now, each with the nodes to prefer. They keep their other
    /// allocations meanwhile.
    mending: BTreeMap<GangId, Vec<Name>>,
    /// The members that kube-scheduler may be evicting, and until when that is assumed.
    forfeited: BTreeMap<PodId, Time>,
    preemption: UnmanagedPreemption,
    /// The UIDs of the last Jobs that a call has waited for in vain. kube-scheduler stands still meanwhile, so once is
    /// enough.
    missing_jobs: VecDeque<Name>,
}

struct OpenRequest {
    call: ExtenderRequest,
    /// Whether the pod's allocation has been moved for it.
    has_moved: bool,
}

impl ExtenderState {
    pub fn forget(&mut self, gang: GangId) {
        self.permit_waits.remove(gang);
    }

    fn permit_wait(&mut self, gang: GangId) -> Option<&mut PermitWait> {
        Some(self.permit_waits.entry(gang)?.or_default())
    }
}

impl Scheduler {
    pub(super) fn receive(&mut self, id: RequestId, call: ExtenderRequest) {
        if let ExtenderRequest::Filter { pod, .. } | ExtenderRequest::Preempt { pod, .. } = &call {
            self.cache.learn_profile(&pod.template.scheduler);
        }
        self.extender.open.insert(id, OpenRequest { call, has_moved: false });
    }

    pub(super) fn hang_up(&mut self, id: RequestId) {
        if let Some(OpenRequest {
            call: ExtenderRequest::Filter { pod, .. } | ExtenderRequest::Preempt { pod, .. },
            ..
        }) = self.extender.open.remove(&id)
        {
            self.extender.missing_jobs.truncate(MAX_MISSING_JOBS);
            if let Some(job) = pod.job {
                self.extender.missing_jobs.push_front(job.uid);
            }
        }
        if let Some(pod) = self.extender.parked.get(&id).copied() {
            self.abandon(pod);
        }
    }

    /// A gang joins the line when kube-scheduler first tries one of its pods, so none holds room that nobody will ask
    /// for.
    pub(super) fn hear_calls(&mut self) {
        let gang_of = |open: &OpenRequest| match &open.call {
            ExtenderRequest::Filter { meta, .. } | ExtenderRequest::Preempt { meta, .. } => {
                self.cache.find_pod(meta).filter(|(_, entry)| entry.ours)?.1.gang
            }
            _ => None,
        };
        for gang in self.extender.open.values().filter_map(gang_of).collect::<Vec<_>>() {
            if self
                .extender
                .permit_wait(gang)
                .is_some_and(|permit_wait| !std::mem::replace(&mut permit_wait.was_heard, true))
            {
                self.cache.mark_dirty(gang);
            }
        }
    }

    /// Where no node passes its own filters, kube-scheduler makes no call, and only writes the pod's condition.
    pub(super) fn is_heard(&self, id: GangId) -> bool {
        let was_tried = |gang: &Gang| {
            gang.tally[Stage::Bound] > 0 || self.cache.unplaced(gang).any(|(_, entry)| entry.pod.was_refused)
        };
        !self.config.is_extender
            || self.extender.permit_waits.get(id).is_some_and(|permit_wait| permit_wait.was_heard)
            || self.cache.gang(id).is_some_and(was_tried)
    }

    /// Call it when the engine has no more to decide. It says whether the engine may have more now.
    pub(super) fn answer_calls(&mut self, effort: &Effort) -> bool {
        if !self.extender.mending.is_empty() {
            if effort.is_spent() {
                return false;
            }
            // A gang that still lacks the allocation now gives up the others.
            for gang in std::mem::take(&mut self.extender.mending).into_keys() {
                self.cache.mark_dirty(gang);
            }
            return true;
        }
        for (id, mut open) in std::mem::take(&mut self.extender.open) {
            match self.answer(id, &mut open) {
                Some(answer) => self.output.answers.push((id, answer)),
                None if self.extender.parked.contains_key(&id) => {}
                None => drop(self.extender.open.insert(id, open)),
            }
        }
        self.sweep_preemptors();
        self.cache.dirty() > 0
    }

    /// `None` if it is parked, or has to wait for the watches or the engine.
    fn answer(&mut self, id: RequestId, OpenRequest { call, has_moved }: &mut OpenRequest) -> Option<Answer> {
        match call {
            ExtenderRequest::Filter { meta, pod, offered } => match self.cache.ownership(meta, pod, self.now) {
                Ownership::Ours(pod, gang) => self.steer(pod, gang, offered, has_moved),
                Ownership::Others => Some(Answer::Pass(self.keep_out(meta, pod))),
                Ownership::Unknown => self.give_up_waiting(pod),
            },
            ExtenderRequest::Prioritize { meta } => Some(self.advice_for(meta)),
            ExtenderRequest::Bind { meta, node, was_passed } => {
                let Some((_, entry)) = self.cache.find_pod(meta) else {
                    return Some(if *was_passed { Answer::Pass(Vec::new()) } else { unplanned(node) });
                };
                match self.cache.ownership(&entry.meta, &entry.pod, self.now) {
                    _ if entry.pod.node.as_ref() == Some(node) => Some(Answer::Node(node.clone())),
                    Ownership::Ours(pod, gang) if self.planned_node(pod) == Some(node) => self.park(id, pod, gang),
                    Ownership::Others if *was_passed => Some(Answer::Pass(Vec::new())),
                    Ownership::Unknown if *was_passed => None,
                    _ => Some(unplanned(node)),
                }
            }
            ExtenderRequest::Preempt { meta, pod, choices } => match self.cache.ownership(meta, pod, self.now) {
                Ownership::Ours(_, gang) => Some(Answer::Allow(self.allow_for_gang(gang, choices))),
                Ownership::Others => Some(Answer::Allow(self.allow_for_unmanaged_pod(pod, choices))),
                Ownership::Unknown => self.give_up_waiting(pod),
            },
        }
    }

    fn give_up_waiting(&self, pod: &Pod) -> Option<Answer> {
        let job = pod.job.as_ref().filter(|job| self.extender.missing_jobs.contains(&job.uid))?;
        Some(Answer::Retry(format!("Tutti has yet to see the pod, or its Job {}, which may name a queue", job.name)))
    }

    /// Without a view of the cluster, only a pod that can't be Tutti's is let through. Its bind waits for the view.
    pub(super) fn put_off_calls(&mut self) {
        self.extender.open.retain(|&id, open| {
            let answer = match &open.call {
                ExtenderRequest::Filter { pod, .. } if !pod.may_be_queued() => Answer::Pass(Vec::new()),
                ExtenderRequest::Prioritize { .. } => Answer::Pass(Vec::new()),
                ExtenderRequest::Bind { was_passed: true, .. } => return true,
                _ => Answer::Retry("Tutti is still reading the cluster".into()),
            };
            self.output.answers.push((id, answer));
            false
        });
    }

    fn planned_node(&self, pod: PodId) -> Option<&Name> {
        if let DesiredState::Bind(node) = self.writes.desired(pod)? { Some(node) } else { None }
    }

    /// Other pods should keep off the nodes where a gang has room that kube-scheduler doesn't know of.
    fn advice_for(&self, meta: &Meta) -> Answer {
        if let Some(node) = self.cache.find_pod(meta).and_then(|(pod, _)| self.planned_node(pod)) {
            return Answer::Node(node.clone());
        }
        let waiting_for_permit = self
            .extender
            .permit_waits
            .iter()
            .filter(|(_, permit_wait)| permit_wait.is_under_way())
            .map(|(gang, _)| gang);
        let nodes = waiting_for_permit.chain(self.engine.holders()).flat_map(|gang| self.engine.nodes_of(gang));
        Answer::Pass(nodes.collect::<BTreeSet<_>>().into_iter().cloned().collect())
    }
}

fn unplanned(node: &Name) -> Answer {
    Answer::Retry(format!("Tutti has not planned this pod for node {node}"))
}
