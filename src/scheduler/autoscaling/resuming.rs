//! Resuming a workload with the right `nodeSelector`. A template can change only while its workload is suspended and
//! has no pods, so that may take several writes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::asking;
use super::workloads::deadline_of;
use crate::api::{Kind, Meta, ObjectKey, PodSet, Queueing, Workload, WorkloadKey};
use crate::cache::{Cache, Gang};
use crate::model::{EvictionCause, GangId, Labels, Name, ScaleUp, Time, WantedPods};
use crate::scheduler::context::Context;
use crate::scheduler::gang::own_target;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Action, JobChange};

/// Some kinds, and some admission policies, let no template change. The workload is then resumed as it is.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);

/// What Tutti adds to each pod set's, by its name. None is empty.
pub type NodeSelectors = BTreeMap<Name, Labels>;

#[derive(Default)]
pub(super) struct Resuming {
    selectors: NodeSelectors,
    last_step: Option<Step>,
    /// When the API server first took or refused a change to this template. An outage is no reason to give up.
    selecting_since: Option<Time>,
}

#[derive(Clone, PartialEq)]
enum Step {
    Suspend,
    AwaitPods,
    SetSelectors,
    /// Of this Job. Its JobSet will add the new labels to its template, but takes none away.
    ClearSelector(ObjectKey),
    Resume,
}

fn pod_sets<'a>(cache: &'a Cache, gang: &'a Gang) -> &'a [PodSet] {
    let top = cache.own_workload(gang).map(|(meta, job)| WorkloadKey::of(meta, job));
    top.and_then(|top| cache.workload(&top.runs_as())).map_or(&[], |(_, job)| &job.pod_sets)
}

/// The pod set that makes such pods.
pub(super) fn pod_set_of<'a>(cache: &'a Cache, gang: &'a Gang, pods: &WantedPods) -> Option<&'a PodSet> {
    pod_sets(cache, gang).iter().find(|pod_set| !gang.is_set() || *pod_set.pod_role() == pods.role)
}

pub(super) fn selectors_for(cache: &Cache, gang: &Gang, scale_up: &ScaleUp) -> NodeSelectors {
    let mut selectors = NodeSelectors::new();
    for (pod_set, pods) in scale_up.pods.iter().filter_map(|pods| Some((pod_set_of(cache, gang, pods)?, pods))) {
        let labels: Labels = pods.node_labels().map(|(key, value)| (key.clone(), value.clone())).collect();
        // Pod sets that share a name can't be told apart.
        let shared = selectors.entry(pod_set.name.clone()).or_insert_with(|| labels.clone());
        if *shared != labels {
            *shared = Labels::default();
        }
    }
    selectors.retain(|_, labels| *labels != Labels::default());
    selectors
}

fn present_selectors(cache: &Cache, gang: &Gang) -> NodeSelectors {
    let added = pod_sets(cache, gang).iter().filter(|pod_set| pod_set.added_selector != Labels::default());
    added.map(|pod_set| (pod_set.name.clone(), pod_set.added_selector.clone())).collect()
}

/// For the workload's next resumption.
pub(super) fn aim_at(cx: &mut Context, id: GangId, selectors: NodeSelectors) {
    asking(cx, id).resuming = Resuming { selectors, ..Resuming::default() };
}

/// The workload is about to be resumed for room in these flavors. If it has asked in the same, its pods can stay.
pub fn keep_fitting_selectors(cx: &mut Context, id: GangId, flavors: &[Name]) {
    let Some(gang) = cx.cache.gang(id) else { return };
    let present = present_selectors(&cx.cache, gang);
    if present.is_empty() && cx.lifecycles[id].asking.is_none() {
        return;
    }
    let is_of_flavor = |label: (&Name, &Name)| {
        let objects =
            flavors.iter().filter_map(|name| cx.cache.queueing(Kind::ResourceFlavor, &ObjectKey::global(name)));
        let mut objects = objects.map(|(_, object)| object);
        objects.any(
            |object| matches!(object, Queueing::Flavor(it) if it.flavor.nodes.equalities().any(|own| own == label)),
        )
    };
    // With several of both, it would matter which pod set has which flavor.
    let is_plain = flavors.len() == 1 || pod_sets(&cx.cache, gang).len() == 1;
    let fit = is_plain && present.values().flat_map(Labels::iter).all(is_of_flavor);
    aim_at(cx, id, if fit { present } else { NodeSelectors::new() });
}

fn step_for(cx: &Context, id: GangId, change: &JobChange) -> Option<Step> {
    let gang = cx.cache.gang(id)?;
    let (_, job) = cx.cache.own_workload(gang)?;
    let (unaimed, asking) = (Resuming::default(), cx.lifecycles.get(id)?.asking.as_ref());
    let Resuming { selectors, selecting_since, .. } = asking.map_or(&unaimed, |asking| &asking.resuming);
    let has_given_up = selecting_since.is_some_and(|since| since + GIVE_UP_AFTER <= cx.now);
    let differs = !has_given_up && present_selectors(&cx.cache, gang) != *selectors;
    let has_asked = job.asked().is_some() && gang.bound() == 0;
    let is_outdated = |job: &Workload| {
        let wanted = job.member.as_ref().and_then(|member| selectors.get(&member.0.role));
        job.pods().added_selector.iter().any(|(key, _)| wanted.is_none_or(|wanted| wanted.get(key).is_none()))
    };
    let mut children = cx.cache.jobs_of(gang).take_while(|_| gang.is_set() && job.suspended && !has_given_up);
    let outdated = children.find(|(_, child)| !child.finished && is_outdated(child));
    let needs_new_pods = || differs || change.parallelism.is_some() || deadline_of(&cx.cache, gang).is_some();
    let is_stopping = || {
        cx.cache.members(gang).any(|(_, entry)| cx.cache.lingers(gang, entry))
            || cx.cache.jobs_of(gang).any(|(_, job)| {
                !job.finished && (job.is_stopping || !job.suspended && !cx.cache.is_trainer_behind(gang))
            })
    };
    Some(match job.suspended {
        false if has_asked && needs_new_pods() => Step::Suspend,
        true if has_asked && is_stopping() => Step::AwaitPods,
        true if differs => Step::SetSelectors,
        true if let Some((child, _)) = outdated => Step::ClearSelector(child.key.clone()),
        _ => Step::Resume,
    })
}

/// `None` while there is nothing to do but wait.
pub fn next_to_resume(cx: &mut Context, key: &WorkloadKey, change: JobChange) -> Option<Action> {
    let (kind, job) = (key.kind, cx.cache.workload(key)?.0.clone());
    let is_own = |&id: &GangId| {
        cx.cache.gang(id).and_then(|gang| cx.cache.own_workload(gang)).is_some_and(|(own, _)| own.uid == job.uid)
    };
    let id = cx.cache.gang_of_workload(key).filter(is_own);
    let step = id.and_then(|id| Some((id, step_for(cx, id, &change)?)));
    let Some((id, step)) = step.filter(|(id, step)| *step != Step::Resume || cx.lifecycles[*id].asking.is_some())
    else {
        return Some(Action::Resume { kind, job, change });
    };
    let resuming = &mut asking(cx, id).resuming;
    if resuming.last_step.replace(step.clone()).as_ref() != Some(&step) && matches!(step, Step::ClearSelector(_)) {
        resuming.selecting_since = None;
    }
    match step {
        Step::Suspend => {
            Some(Action::Suspend { kind, job, cause: EvictionCause::Queued, change: JobChange::default() })
        }
        Step::AwaitPods => None,
        Step::SetSelectors => Some(Action::SetNodeSelectors { kind, job, selectors: resuming.selectors.clone() }),
        Step::ClearSelector(child) => {
            // The write goes by its workload's version, and this action names none.
            let job = Meta { version: job.version, ..cx.cache.job(&child)?.0.clone() };
            Some(Action::SetNodeSelectors { kind: Kind::Job, job, selectors: NodeSelectors::new() })
        }
        Step::Resume => Some(Action::Resume { kind, job, change }),
    }
}

pub fn note_step_answered(cx: &mut Context, job: &WorkloadKey) {
    let lifecycle = cx.cache.gang_of_workload(job).and_then(|id| cx.lifecycles.get_mut(id));
    if let Some(resuming) = lifecycle.and_then(|lifecycle| Some(&mut lifecycle.asking.as_mut()?.resuming))
        && matches!(resuming.last_step, Some(Step::SetSelectors | Step::ClearSelector(_)))
    {
        resuming.selecting_since.get_or_insert(cx.now);
    }
}

/// A step may end by a change to the pods, or to a TrainJob's JobSet, which no write of Tutti's waits for.
pub(super) fn follow_steps(cx: &mut Context, id: GangId) {
    let Some(last) = asking(cx, id).resuming.last_step.clone() else { return };
    let Some(target) = cx.cache.gang(id).and_then(|gang| own_target(&cx.cache, gang)) else { return };
    match cx.writes.open.get(&target).map(|write| &write.desired) {
        Some(DesiredState::Resume(change)) if step_for(cx, id, change) != Some(last) => cx.enqueue(target),
        Some(DesiredState::Resume(_)) => {}
        _ => aim_at(cx, id, NodeSelectors::new()),
    }
}

pub(super) fn maker_of(cache: &Cache, gang: &Gang) -> Option<WorkloadKey> {
    match own_target(cache, gang)? {
        WriteTarget::Job(top) => Some(top.runs_as()),
        _ => None,
    }
}
