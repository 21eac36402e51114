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
pub use permit::{
    absent_members, activate, answer_dismissed, awaits_call, check_permit_wait, end_permit_wait, has_enough_waiting,
};
pub use unmanaged::{end_clearance, note_clearance};

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotmap::SparseSecondaryMap;

use self::permit::{PermitWait, WaitingPod, abandon, park};
use self::steering::steer;
use self::unmanaged::{UnmanagedPreemption, keep_out, sweep_preemptors};
use self::vetoes::{allow_for_gang, allow_for_unmanaged_pod};
use super::context::Context;
use super::gang::Admissions;
use super::hero::Heroes;
use super::writes::{DesiredState, PendingWrites};
use crate::api::{Meta, Pod};
use crate::cache::{Gang, Ownership, learn_profile, ownership_of};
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

pub fn receive(cx: &mut Context, id: RequestId, call: ExtenderRequest) {
    if let ExtenderRequest::Filter { pod, .. } | ExtenderRequest::Preempt { pod, .. } = &call {
        learn_profile(&mut cx.cache, &pod.template.scheduler);
    }
    cx.extender.open.insert(id, OpenRequest { call, has_moved: false });
}

pub fn hang_up(cx: &mut Context, id: RequestId) {
    if let Some(OpenRequest {
        call: ExtenderRequest::Filter { pod, .. } | ExtenderRequest::Preempt { pod, .. }, ..
    }) = cx.extender.open.remove(&id)
    {
        cx.extender.missing_jobs.truncate(MAX_MISSING_JOBS);
        if let Some(job) = pod.job {
            cx.extender.missing_jobs.push_front(job.uid.clone());
        }
    }
    if let Some(pod) = cx.extender.parked.get(&id).copied() {
        abandon(cx, pod);
    }
}

/// A gang joins the line when kube-scheduler first tries one of its pods, so none holds room that nobody will ask
/// for.
pub fn handle_calls(cx: &mut Context) {
    let gang_of = |open: &OpenRequest| match &open.call {
        ExtenderRequest::Filter { meta, .. } | ExtenderRequest::Preempt { meta, .. } => {
            cx.cache.find_pod(meta).filter(|(_, entry)| entry.ours)?.1.gang
        }
        _ => None,
    };
    for gang in cx.extender.open.values().filter_map(gang_of).collect::<Vec<_>>() {
        if cx.extender.permit_wait(gang).is_some_and(|permit_wait| !std::mem::replace(&mut permit_wait.was_heard, true))
        {
            cx.cache.mark_dirty(gang);
        }
    }
}

/// Where no node passes its own filters, kube-scheduler makes no call, and only writes the pod's condition.
pub fn is_heard(cx: &Context, id: GangId) -> bool {
    let was_tried = |gang: &Gang| gang.bound() > 0 || cx.cache.unplaced(gang).any(|(_, entry)| entry.pod.was_refused);
    !cx.config.is_extender
        || cx.extender.permit_waits.get(id).is_some_and(|permit_wait| permit_wait.was_heard)
        || cx.cache.gang(id).is_some_and(was_tried)
}

/// Call it when the engine has no more to decide. It says whether the engine may have more now.
pub fn answer_calls(cx: &mut Context, admissions: &mut Admissions, heroes: &Heroes, effort: &Effort) -> bool {
    if !cx.extender.mending.is_empty() {
        if effort.is_spent() {
            return false;
        }
        // A gang that still lacks the allocation now gives up the others.
        for gang in std::mem::take(&mut cx.extender.mending).into_keys() {
            cx.cache.mark_dirty(gang);
        }
        return true;
    }
    for (id, mut open) in std::mem::take(&mut cx.extender.open) {
        match answer_call(cx, admissions, heroes, id, &mut open) {
            Some(answer) => cx.output.answers.push((id, answer)),
            None if cx.extender.parked.contains_key(&id) => {}
            None => drop(cx.extender.open.insert(id, open)),
        }
    }
    sweep_preemptors(cx, admissions, heroes);
    cx.cache.dirty() > 0
}

/// `None` if it is parked, or has to wait for the watches or the engine.
fn answer_call(
    cx: &mut Context,
    admissions: &mut Admissions,
    heroes: &Heroes,
    id: RequestId,
    OpenRequest { call, has_moved }: &mut OpenRequest,
) -> Option<Answer> {
    match call {
        ExtenderRequest::Filter { meta, pod, offered } => match ownership_of(&cx.cache, meta, pod, cx.now) {
            Ownership::Ours(pod, gang) => steer(cx, &admissions.resource_quotas, heroes, pod, gang, offered, has_moved),
            Ownership::Others => Some(Answer::Pass(keep_out(cx, meta, pod))),
            Ownership::Unknown => give_up_waiting(&cx.extender, pod),
        },
        ExtenderRequest::Prioritize { meta } => Some(advice_for(cx, meta)),
        ExtenderRequest::Bind { meta, node, was_passed } => {
            let Some((_, entry)) = cx.cache.find_pod(meta) else {
                return Some(if *was_passed { Answer::Pass(Vec::new()) } else { unplanned(node) });
            };
            match ownership_of(&cx.cache, &entry.meta, &entry.pod, cx.now) {
                _ if entry.pod.node.as_ref() == Some(node) => Some(Answer::Node(node.clone())),
                Ownership::Ours(pod, gang) if planned_node(&cx.writes, pod) == Some(node) => park(cx, id, pod, gang),
                Ownership::Others if *was_passed => Some(Answer::Pass(Vec::new())),
                Ownership::Unknown if *was_passed => None,
                _ => Some(unplanned(node)),
            }
        }
        ExtenderRequest::Preempt { meta, pod, choices } => match ownership_of(&cx.cache, meta, pod, cx.now) {
            Ownership::Ours(_, gang) => Some(Answer::Allow(allow_for_gang(cx, admissions, heroes, gang, choices))),
            Ownership::Others => Some(Answer::Allow(allow_for_unmanaged_pod(cx, pod, choices))),
            Ownership::Unknown => give_up_waiting(&cx.extender, pod),
        },
    }
}

fn give_up_waiting(extender: &ExtenderState, pod: &Pod) -> Option<Answer> {
    let job = pod.job.as_ref().filter(|job| extender.missing_jobs.contains(&job.uid))?;
    Some(Answer::Retry(format!("Tutti has yet to see the pod, or its Job {}, which may name a queue", job.name)))
}

/// Without a view of the cluster, only a pod that can't be Tutti's is let through. Its bind waits for the view.
pub fn put_off_calls(cx: &mut Context) {
    cx.extender.open.retain(|&id, open| {
        let answer = match &open.call {
            ExtenderRequest::Filter { pod, .. } if !pod.may_be_queued() => Answer::Pass(Vec::new()),
            ExtenderRequest::Prioritize { .. } => Answer::Pass(Vec::new()),
            ExtenderRequest::Bind { was_passed: true, .. } => return true,
            _ => Answer::Retry("Tutti is still reading the cluster".into()),
        };
        cx.output.answers.push((id, answer));
        false
    });
}

fn planned_node(writes: &PendingWrites, pod: PodId) -> Option<&Name> {
    if let DesiredState::Bind(node) = writes.desired(pod)? { Some(node) } else { None }
}

/// Other pods should keep off the nodes where a gang has room that kube-scheduler doesn't know of.
fn advice_for(cx: &Context, meta: &Meta) -> Answer {
    if let Some(node) = cx.cache.find_pod(meta).and_then(|(pod, _)| planned_node(&cx.writes, pod)) {
        return Answer::Node(node.clone());
    }
    let waiting_for_permit =
        cx.extender.permit_waits.iter().filter(|(_, permit_wait)| permit_wait.is_under_way()).map(|(gang, _)| gang);
    let nodes = waiting_for_permit.chain(cx.engine.state.holders()).flat_map(|gang| cx.engine.state.nodes_of(gang));
    Answer::Pass(nodes.collect::<BTreeSet<_>>().into_iter().cloned().collect())
}

fn unplanned(node: &Name) -> Answer {
    Answer::Retry(format!("Tutti has not planned this pod for node {node}"))
}
