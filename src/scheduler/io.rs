//! What goes into a step, and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::autoscaling::{NodeSelectors, Order};
use super::extender::{Answer, ExtenderRequest, RequestId};
use super::reports::Loss;
use crate::api::{Admission, BindAttempt, Charge, EvictAt, FailureTracker, HeroStatus, Kind, Meta, Object, ObjectKey};
use crate::cache::{ClaimWrite, GangKey};
use crate::messages::{Event, Reason};
use crate::model::{EvictionCause, GangId, Name, NodeHold, Time, Toleration};

#[derive(Clone, Debug)]
pub enum Input {
    /// An object was created, changed or listed.
    Applied(Object),
    Deleted(Kind, Meta),
    /// The kind's watch broke. What is known of the kind may be stale until [`Input::Resumed`] or [`Input::Listed`].
    Interrupted(Kind),
    /// The watch has gone on from where it broke, and has caught up.
    Resumed(Kind),
    /// A list begins. All its objects follow, and then [`Input::Listed`].
    Relisting(Kind),
    /// The list is complete: objects of the kind that were not in it are gone.
    Listed(Kind),
    /// A kind of queue object can't be listed for now. These queues are known not to exist.
    Unreadable(Kind, BTreeSet<ObjectKey>),
    /// Every action is answered exactly once.
    Done(ActionId, Outcome),
    /// kube-scheduler asks its extender. Every call is answered once, unless it is hung up first.
    Call(RequestId, Box<ExtenderRequest>),
    HungUp(RequestId),
}

#[derive(Debug, Default)]
pub struct Output {
    pub actions: Vec<(ActionId, Action)>,
    /// When to step again if no input comes first. It is the step's own time if there is more to decide.
    pub wake_at: Option<Time>,
    /// The gangs whose status may be out of date, or that are gone.
    pub changed: Vec<GangId>,
    pub events: Vec<(GangId, GangEvent)>,
    pub losses: Vec<Loss>,
    pub answers: Vec<(RequestId, Answer)>,
}

/// Something that happened to a gang, and that its owner should hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GangEvent {
    /// Its minimum is bound. These are the nodes that its members have, with repeats.
    Started(Vec<Name>),
    /// It has its allocations, and so many of its claims have no volume yet.
    AwaitingVolumes(u32),
    /// The same, and drivers have yet to attach the devices of so many members.
    AwaitingDevices(u32),
    /// Room and quota are held for a suspended Job, which is being resumed. It says where, and with how many pods.
    Admitted(String),
    /// It loses so many pods, or the room that was held for it, to another gang.
    Preempted { by: GangKey, pods: u32, whole: bool, message: String },
    /// It has reached one of the limits on a run.
    RunEnded(Cause),
    /// An Event's reason, and its message.
    Warning(&'static str, String),
}

slotmap::new_key_type! {
    pub struct ActionId;
}

/// A write to the cluster. Each is for the object with that UID, and never for a namesake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Bind the pod, if it still has this version. It may use the nodes of the `request` of that name and class.
    Bind {
        pod: Meta,
        node: Name,
        attempt: BindAttempt,
        charge: Option<Arc<Charge>>,
        request: Option<Box<(Name, Name)>>,
    },
    /// Write the reason on the unbound pod. That gives it a new version, so that no earlier bind can land any more.
    BumpVersion { pod: Meta, reason: Reason },
    /// Change an annotation of the pod, so that kube-scheduler tries it again. That is an extender's fence too.
    Wake { pod: Meta },
    /// Fail the unbound pod, with the reason on this container, if it still has this version.
    Fail { pod: Meta, container: Name, reason: Arc<Reason> },
    /// Annotate the pod to say that its whole gang is being evicted, or take that back.
    Mark { pod: Meta, cause: Option<EvictionCause> },
    /// Mark the pod as disrupted, and delete it gracefully. Its `tracker` is told first, so that the eviction
    /// counts neither as a failure nor as a success.
    Evict { pod: Meta, cause: Cause, tracker: Option<FailureTracker> },
    /// Suspend the workload and mark it, in one write, if it still has this version.
    Suspend { kind: Kind, job: Meta, cause: EvictionCause, change: JobChange },
    /// Resume it and remove the mark, in one write, if it still has this version.
    Resume { kind: Kind, job: Meta, change: JobChange },
    /// Pause the workload, and say why on it.
    Pause { kind: Kind, job: Meta, cause: Name },
    /// Add these to the suspended workload's pod templates, in place of what Tutti has added before.
    SetNodeSelectors { kind: Kind, job: Meta, selectors: NodeSelectors },
    /// Add those that the pod lacks.
    Tolerate { pod: Meta, tolerations: Vec<Toleration> },
    /// Create the ProvisioningRequest of that name, and its PodTemplates.
    Order { request: Meta, order: Arc<Order> },
    /// Delete it, and them.
    Cancel { request: Meta, templates: Vec<Name> },
    /// Reserve the volume for the claim, if the volume still has this version. The volume controller does the rest.
    Reserve { volume: Meta, claim: Meta },
    /// Ask for the claim's volume to be made for the node, if the claim still has this version.
    Provision { claim: Meta, node: Name },
    /// Take a ResourceClaim one step further, if the object still has this version.
    Claim { object: Meta, write: ClaimWrite },
    /// Write the HeroPolicy's status.
    Publish { policy: Meta, status: Arc<HeroStatus> },
    /// Give the node of that name this annotation and taint, or take them off. The same for the marks that keep
    /// autoscalers from removing it.
    Hold { node: Meta, hold: Option<NodeHold>, is_protected: bool },
    /// Give a victim's pod, Job or PodGroup its notice, or take that back.
    Warn { kind: Kind, object: Meta, notice: Option<EvictAt> },
    /// Delete a pod on a failed node without waiting for its kubelet, if it still has this version, and fail what
    /// stays.
    ForceDelete { pod: Meta },
    /// Read the namespace from storage, to see whether storage answers. It is the one action that writes nothing.
    Probe { namespace: Meta },
}

/// Why pods are taken off their nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub kind: EvictionCause,
    pub message: String,
}

impl Cause {
    pub fn new(kind: EvictionCause, message: &impl ToString) -> Cause {
        Cause { kind, message: message.to_string() }
    }

    /// For an eviction that an earlier scheduler began.
    pub fn interrupted(cause: EvictionCause) -> Cause {
        Cause::new(cause, &Event::Interrupted { cause })
    }
}

impl Output {
    pub(super) fn warn(&mut self, gang: GangId, event: &Event) {
        self.events.push((gang, GangEvent::Warning(event.code(), event.to_string())));
    }
}

/// What is written on a Job along with `suspend`. A field that is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobChange {
    pub admission: Option<Admission>,
    pub parallelism: Option<u32>,
    pub completions: Option<u32>,
}

impl Action {
    pub fn object(&self) -> &Meta {
        match self {
            Action::Bind { pod, .. }
            | Action::BumpVersion { pod, .. }
            | Action::Wake { pod }
            | Action::Fail { pod, .. }
            | Action::Mark { pod, .. }
            | Action::ForceDelete { pod }
            | Action::Tolerate { pod, .. }
            | Action::Evict { pod, .. } => pod,
            Action::Order { request, .. } | Action::Cancel { request, .. } => request,
            Action::Pause { job, .. }
            | Action::SetNodeSelectors { job, .. }
            | Action::Suspend { job, .. }
            | Action::Resume { job, .. } => job,
            Action::Reserve { volume, .. } => volume,
            Action::Provision { claim, .. } => claim,
            Action::Publish { policy, .. } => policy,
            Action::Hold { node, .. } => node,
            Action::Warn { object, .. } | Action::Claim { object, .. } => object,
            Action::Probe { namespace } => namespace,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The object has changed or is gone. The watch will tell how.
    Stale,
    /// The API server said no, and changed nothing.
    Refused(String),
    /// The API server is too busy or can't be reached, and changed nothing. It asks for this long a pause.
    Unavailable(Duration),
    /// The write may have happened, or may yet.
    Unknown(String),
}
