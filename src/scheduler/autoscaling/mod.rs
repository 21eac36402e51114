//! Lets an autoscaler see what the engine has chosen to ask for.
//!
//! | Job | Modules |
//! |---|---|
//! | Asking by pods that are `Unschedulable` | `pods`; `workloads` resumes a workload for that, and `resuming` sees to its templates |
//! | Asking by ProvisioningRequest | `requests`; `order` says what goes into one |
//! | What a gang is told meanwhile | `reasons` |

mod order;
mod pods;
mod reasons;
mod requests;
mod resuming;
mod workloads;

pub use order::{Order, OrderedPods, PodSource};
pub use pods::unschedulable_pods;
pub use reasons::with_scale_up;
pub use requests::{DeliveredNodes, consumed_request, delivered_nodes};
pub use resuming::{NodeSelectors, keep_fitting_selectors, next_to_resume, note_step_answered};
pub use workloads::is_asking_write;

use std::time::Duration;

use self::resuming::Resuming;
use super::Alarm;
use super::context::Context;
use super::writes::WriteTarget;
use crate::api::{ObjectKey, RequestState, ScaleUpRecord};
use crate::cache::{Gang, checks_of, is_planned};
use crate::engine::flavor_choices;
use crate::messages::InFlavors;
use crate::model::{GangId, Name, ScaleUp, ScaleUpTerms, Time};

/// The queue's admission checks may have changed by then.
const BARRED_FOR: Duration = Duration::from_hours(24);

/// What is known of a gang that asks, or has asked, beyond its objects.
#[derive(Default)]
pub struct ScaleUpProgress {
    resuming: Resuming,
    /// A suspension that was refused is not tried again before.
    may_stop_at: Time,
    /// Whether the API server doesn't let its pods get their flavor's tolerations.
    pub lacks_tolerations: bool,
    /// The flavors in which it could ask only by its pods, for which it must not be resumed.
    barred_in: Vec<(Vec<Name>, Time)>,
    /// The request that is being made.
    ordered: Option<ObjectKey>,
    /// Why the API server refuses that.
    pub refusal: Option<Name>,
}

fn asking(cx: &mut Context, id: GangId) -> &mut ScaleUpProgress {
    cx.lifecycles[id].asking.get_or_insert_default()
}

/// Call it once the gang is in line, or out of it. Says whether a workload is now being resumed or suspended.
pub fn follow_scale_up(cx: &mut Context, id: GangId) -> bool {
    if !std::mem::replace(&mut cx.lifecycles[id].has_recovered_scale_up, true) && !cx.has_decided {
        recover(cx, id);
    }
    let Some(gang) = cx.cache.gang(id).filter(|gang| !cx.stopping && is_concerned(cx, id, gang)) else { return false };
    let stays_suspended = workloads::bar_to_resuming(cx, id).is_some();
    let is_barred = stays_suspended && checks_of(&cx.cache, gang).is_empty();
    asking(cx, id);
    resuming::follow_steps(cx, id);
    let mut terms = ScaleUpTerms { is_barred, ..requests::follow_requests(cx, id) };
    let by_pods = cx.engine.scale_ups.get(id).filter(|_| terms.request.is_none()).cloned();
    if stays_suspended {
        bar_flavors(cx, id, by_pods.as_ref().filter(|_| !is_barred));
    } else {
        asking(cx, id).barred_in.clear();
    }
    terms.closed.extend(asking(cx, id).barred_in.iter().cloned());
    let is_settled = is_choice_settled(cx, id, &terms);
    cx.engine.set_scale_up_terms(id, terms);
    is_settled && ask_by_pods(cx, id, by_pods.as_ref().filter(|_| !stays_suspended))
}

/// For a gang that must not ask by pods: bars the flavors in which it has been chosen to.
fn bar_flavors(cx: &mut Context, id: GangId, by_pods: Option<&ScaleUp>) {
    let barred = by_pods.filter(|_| !cx.engine.scale_ups.is_unsettled(id)).map(|scale_up| &scale_up.flavors);
    let (now, barred_in) = (cx.now, &mut asking(cx, id).barred_in);
    barred_in.retain(|(flavors, until)| *until > now && Some(flavors) != barred);
    barred_in.extend(barred.map(|flavors| (flavors.clone(), now + BARRED_FOR)));
}

/// Whether the engine will stand by what it has chosen, once it has these terms.
fn is_choice_settled(cx: &Context, id: GangId, terms: &ScaleUpTerms) -> bool {
    let chosen = cx.engine.scale_ups.get(id).map(|scale_up| &scale_up.flavors);
    let is_closed = terms.closed.iter().any(|(flavors, until)| *until > cx.now && Some(flavors) == chosen);
    !is_closed && !cx.engine.scale_ups.is_unsettled(id)
}

/// With `None`, it stops asking that way. Says whether a workload is now being resumed or suspended.
fn ask_by_pods(cx: &mut Context, id: GangId, scale_up: Option<&ScaleUp>) -> bool {
    let has_acted = workloads::follow_workload(cx, id, scale_up);
    scale_up.into_iter().for_each(|scale_up| pods::add_tolerations(cx, id, scale_up));
    has_acted
}

/// Most gangs have nothing to do with any of this.
fn is_concerned(cx: &Context, id: GangId, gang: &Gang) -> bool {
    cx.lifecycles[id].asking.is_some()
        || cx.engine.scale_ups.get(id).is_some()
        || cx.cache.requests_of(gang).next().is_some()
        || cx.cache.own_workload(gang).is_some_and(|(_, job)| {
            job.asked().is_some() || job.suspended && workloads::bar_to_resuming(cx, id).is_some()
        })
}

/// Says whether the engine has chosen anew since the last call, for any gang.
pub fn take_choice(cx: &mut Context) -> bool {
    let changed = cx.engine.scale_ups.take_changes().unwrap_or_default();
    changed.iter().for_each(|&gang| cx.cache.mark_dirty(gang));
    !changed.is_empty()
}

pub fn forget_asking(cx: &mut Context, id: GangId) {
    let ordered = cx.lifecycles.get_mut(id).and_then(|lifecycle| lifecycle.asking.take()?.ordered);
    ordered.into_iter().for_each(|key| cx.finish(&WriteTarget::Request(key)));
}

fn look_again(cx: &mut Context, id: GangId, at: Time) {
    cx.timers.set_no_later_than(Alarm::Reconcile(id), at);
}

/// Carries on with what an earlier scheduler asked for: by its request, the workload's record, or the pods' reason.
fn recover(cx: &mut Context, id: GangId) {
    let Some(gang) = cx.cache.gang(id).filter(|_| cx.engine.scale_ups.is_on()) else { return };
    if cx.engine.pending.request_of(id).is_none() {
        return;
    }
    let choice = |is_it: &dyn Fn(&[Name]) -> bool| flavor_choices(&cx.engine, id).into_iter().find(|it| is_it(it));
    let by_request = || {
        let is_open = |state| match state {
            RequestState::Doubtful | RequestState::Accepted => true,
            RequestState::Provisioned(_) => gang.bound() == 0,
            _ => false,
        };
        let open = requests::own_requests(&cx.cache, gang).into_iter().rfind(|own| is_open(own.request.state))?;
        Some((open.record.flavors.clone(), open.since()))
    };
    let by_record = || {
        let ScaleUpRecord { since, flavors, .. } =
            cx.cache.own_workload(gang)?.1.asked().filter(|_| is_planned(&cx.cache, gang))?;
        Some((choice(&|names| ScaleUpRecord::hash(names) == flavors)?, since))
    };
    let by_pods = || {
        let (words, since) = cx.cache.unplaced(gang).find_map(|(_, entry)| entry.pod.rare.reported_ask.as_deref())?;
        Some((choice(&|names| InFlavors::of(names).to_string() == **words)?, *since))
    };
    if let Some((flavors, since)) = by_request().or_else(by_record).or_else(by_pods) {
        cx.engine.scale_ups.recover(id, flavors, since.min(cx.now));
    }
}
