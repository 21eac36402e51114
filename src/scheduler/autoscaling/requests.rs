//! A gang's ProvisioningRequests: one for what it asks for now, those whose nodes it runs on, and for each choice of
//! flavors the last that failed, which counts the attempts. All others are deleted.

use std::sync::Arc;
use std::time::Duration;

use super::order::{Order, identity_of, source_of};
use super::{asking, look_again};
use crate::api::{Meta, ObjectKey, ProvisioningConfig, ProvisioningRequest, RequestRecord, RequestState, WorkloadKey};
use crate::cache::{Cache, Gang, PodEntry, is_paused, is_planned, provisioning_config};
use crate::engine::{charges_of, flavor_choices};
use crate::messages::Event;
use crate::model::{
    EvictionCause, GangId, GangRequest, Name, ProvisioningState, Requirement, ScaleUp, ScaleUpTerms, Time, WantedPods,
};
use crate::scheduler::Cause;
use crate::scheduler::context::Context;
use crate::scheduler::gang::release;
use crate::scheduler::writes::{DesiredState, WriteTarget};

/// A gang that has used up its attempts in some flavors, and is not paused for that, may start afresh after so long.
const FRESH_START_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
pub(super) struct OwnRequest<'a> {
    pub meta: &'a Meta,
    pub request: &'a ProvisioningRequest,
    pub record: &'a RequestRecord,
}

impl OwnRequest<'_> {
    pub fn since(&self) -> Time {
        Time(self.record.since.saturating_mul(1000))
    }

    pub fn is_for(&self, scale_up: &ScaleUp) -> bool {
        self.since() == scale_up.since.in_whole_seconds() && self.record.flavors == scale_up.flavors
    }

    fn has_delivered(&self) -> bool {
        matches!(self.request.state, RequestState::Provisioned(_) | RequestState::BookingExpired(_))
    }

    pub fn problem(&self) -> Name {
        match self.request.state {
            RequestState::BookingExpired(_) => "its booking expired before the gang could start".into(),
            _ if self.request.message.is_empty() => "the autoscaler gives no cause".into(),
            _ => self.request.message.clone(),
        }
    }
}

/// The oldest first.
pub(super) fn own_requests<'a>(cache: &'a Cache, gang: &'a Gang) -> Vec<OwnRequest<'a>> {
    let with_record = cache
        .requests_of(gang)
        .filter_map(|(meta, request)| Some(OwnRequest { meta, request, record: request.record.as_ref()? }));
    let mut own: Vec<_> =
        with_record.filter(|own| identity_of(cache, gang).as_ref() == Some(&own.record.gang)).collect();
    own.sort_by_key(|own| (own.meta.created, own.record.since, own.record.attempt));
    own
}

/// Without one, the gang asks by its pods.
pub(super) fn config_for<'a>(cache: &'a Cache, gang: &Gang, scale_up: &ScaleUp) -> Option<&'a Arc<ProvisioningConfig>> {
    let of_pods = |pods: &WantedPods| {
        let config = provisioning_config(cache, gang, &pods.flavors)?;
        (config.manages(&pods.shape.footprint.requests) && source_of(cache, gang, pods).is_some()).then_some(config)
    };
    scale_up.pods.iter().find_map(of_pods)
}

pub(super) struct Failure<'a> {
    pub own: OwnRequest<'a>,
    /// When the next attempt may be made.
    pub until: Time,
    pub was_last: bool,
}

fn has_room(cx: &Context, id: GangId, gang: &Gang) -> bool {
    gang.placed() > 0 || cx.engine.state.holds(id) > 0 || cx.lifecycles.get(id).is_some_and(|it| it.hold.is_on())
}

/// Room came free in other flavors before the request's nodes did.
fn runs_elsewhere(cx: &Context, id: GangId, own: &OwnRequest<'_>) -> bool {
    let charged: Vec<Name> = charges_of(&cx.engine.state, id).map(|(flavor, ..)| flavor).collect();
    !charged.is_empty() && !own.record.flavors.iter().all(|flavor| charged.contains(flavor))
}

fn runs_on_older_nodes(cache: &Cache, gang: &Gang, own: &OwnRequest<'_>) -> bool {
    let mut nodes = cache.members(gang).filter_map(|(_, entry)| entry.pod.occupies());
    gang.bound() > 0 && nodes.all(|node| cache.node_created(node).is_some_and(|created| created < own.since()))
}

/// Of a gang that still waits, the failed requests that no other for the same flavors has followed.
pub(super) fn failures<'a>(cx: &'a Context, id: GangId, gang: &'a Gang, own: &[OwnRequest<'a>]) -> Vec<Failure<'a>> {
    if own.is_empty() || is_paused(&cx.cache, gang) || gang.unbound() == 0 && !is_planned(&cx.cache, gang) {
        return Vec::new();
    }
    let scale_up = cx.engine.scale_ups.get(id).filter(|_| !cx.engine.scale_ups.is_unsettled(id));
    // After a preemption, the request on whose nodes it ran has not failed.
    let was_awaited = |own: &OwnRequest<'_>| {
        scale_up.is_some_and(|scale_up| own.is_for(scale_up))
            || !has_room(cx, id, gang)
                && !cx.writes.open.contains_key(&WriteTarget::Request(own.meta.key.clone()))
                && !cx.lifecycles[id].is_evicting()
                && cx.lifecycles[id].phase.ran_until().is_none_or(|end| end < own.meta.created)
    };
    let failure = |(index, &candidate): (usize, &OwnRequest<'a>)| {
        let at = match candidate.request.state {
            RequestState::Failed(at) => at,
            RequestState::BookingExpired(at) if was_awaited(&candidate) => at,
            _ => return None,
        };
        let flavors = &candidate.record.flavors;
        let is_latest = own[index + 1..].iter().all(|later| later.record.flavors != *flavors);
        let pause =
            provisioning_config(&cx.cache, gang, flavors).filter(|_| is_latest)?.pause_after(candidate.record.attempt);
        Some(Failure { own: candidate, until: at + pause.unwrap_or(FRESH_START_AFTER), was_last: pause.is_none() })
    };
    own.iter().enumerate().filter_map(failure).collect()
}

/// What is to be done about a gang's requests.
#[derive(Default)]
struct Verdict {
    terms: ScaleUpTerms,
    order: Option<Order>,
    unwanted: Vec<ObjectKey>,
    /// Why its workload is to be paused, which is what Kueue calls deactivating it.
    pause: Option<(WorkloadKey, Name)>,
    /// The request whose nodes are taken from a gang that can't be paused.
    revoked: Option<Name>,
}

fn judge(cx: &Context, id: GangId, gang: &Gang) -> Verdict {
    let own = own_requests(&cx.cache, gang);
    let failures = failures(cx, id, gang, &own);
    let has_failed = |own: &OwnRequest<'_>| failures.iter().any(|failure| failure.own.meta.key == own.meta.key);
    let mut verdict = Verdict::default();
    let mut kept: Vec<&ObjectKey> = failures.iter().map(|failure| &failure.own.meta.key).collect();
    kept.extend(
        own.iter()
            .filter(|own| own.has_delivered() && has_room(cx, id, gang) && !runs_elsewhere(cx, id, own))
            .map(|own| &own.meta.key),
    );
    verdict.terms.closed = failures.iter().map(|failure| (failure.own.record.flavors.clone(), failure.until)).collect();

    if let Some(scale_up) = cx.engine.scale_ups.get(id) {
        let earlier = failures.iter().find(|failure| failure.own.record.flavors == scale_up.flavors);
        let latest = own.iter().rfind(|own| own.is_for(scale_up) && !has_failed(own));
        let attempt =
            earlier.filter(|failure| !failure.was_last).map(|failure| failure.own.record.attempt.saturating_add(1));
        let attempt = attempt.or(latest.map(|own| own.record.attempt)).unwrap_or(1);
        let is_unsettled = cx.engine.scale_ups.is_unsettled(id);
        let config = config_for(&cx.cache, gang, scale_up);
        let order = config.and_then(|config| Order::new(&cx.cache, gang, scale_up, config, attempt));
        // A request can't be changed, and a new one goes to the end of the provider's line. So it stays while it is
        // enough to start with, and quota pays for it.
        let least =
            cx.engine.pending.request_of(id).map_or(0, |request| request.least.unwrap_or(request.missing.total));
        let serves = |own: &OwnRequest<'_>, Order { record, .. }: &Order| {
            record.pods == own.record.pods && (least.min(record.count)..=record.count).contains(&own.record.count)
        };
        let current = latest.filter(|own| {
            is_unsettled || own.has_delivered() || order.as_ref().is_some_and(|order| serves(own, order))
        });
        kept.extend(current.map(|own| &own.meta.key));
        verdict.terms.requested = current.map(|own| own.record.count);
        verdict.terms.request =
            (current.is_some() || config.is_some()).then(|| match current.map(|own| own.request.state) {
                Some(RequestState::Provisioned(at) | RequestState::BookingExpired(at)) => {
                    ProvisioningState::Provisioned(at)
                }
                Some(RequestState::Accepted) => ProvisioningState::Awaited,
                _ => ProvisioningState::Doubtful,
            });
        let may_order = current.is_none() && !is_unsettled && earlier.is_none_or(|failure| failure.until <= cx.now);
        verdict.order = order.filter(|_| may_order);
    }

    let workload = cx.cache.own_workload(gang).filter(|(_, job)| !job.managed && !job.finished && !job.terms.paused);
    let workload = workload.map(|(meta, job)| WorkloadKey::of(meta, job));
    let is_used_up =
        |flavors: &Vec<Name>| failures.iter().any(|failure| failure.was_last && failure.own.record.flavors == *flavors);
    if let Some(revoked) = own.iter().find(|own| {
        own.request.state == RequestState::CapacityRevoked
            && !runs_elsewhere(cx, id, own)
            && !runs_on_older_nodes(&cx.cache, gang, own)
    }) {
        let name = &revoked.meta.key.name;
        kept.retain(|key| key.name != *name);
        kept.extend(workload.as_ref().map(|_| &revoked.meta.key));
        verdict.revoked = Some(name.clone()).filter(|_| workload.is_none() && gang.bound() > 0 && gang.bare == 0);
        let cause = format!("the nodes of ProvisioningRequest {name} were taken away ({})", revoked.problem());
        verdict.pause = workload.map(|workload| (workload, cause.into()));
    } else if let Some(Failure { own: last, .. }) = failures.last().filter(|_| !has_room(cx, id, gang))
        && let choices = flavor_choices(&cx.engine, id)
        && !choices.is_empty()
        && choices.iter().all(is_used_up)
    {
        let cause =
            format!("its last ProvisioningRequest, attempt {}, failed ({})", last.record.attempt, last.problem());
        verdict.pause = workload.map(|workload| (workload, cause.into()));
    }
    let all = cx.cache.requests_of(gang).map(|(meta, _)| &meta.key);
    verdict.unwanted = all.filter(|key| !kept.contains(key)).cloned().collect();
    verdict
}

/// Gives what the engine has to know of them.
pub(super) fn follow_requests(cx: &mut Context, id: GangId) -> ScaleUpTerms {
    let Some(gang) = cx.cache.gang(id) else { return ScaleUpTerms::default() };
    let Verdict { terms, order, mut unwanted, pause, revoked } = judge(cx, id, gang);
    let is_being_deleted = |key: &ObjectKey| {
        cx.writes
            .open
            .get(&WriteTarget::Request(key.clone()))
            .is_some_and(|write| matches!(write.desired, DesiredState::Delete))
    };
    unwanted.retain(|key| !is_being_deleted(key));
    if let Some(request) = revoked.filter(|name| unwanted.iter().any(|key| key.name == *name)) {
        let event = Event::CapacityRevoked { request };
        cx.output.warn(id, &event);
        release(cx, id, &Cause::new(EvictionCause::Drained, &event));
    }
    for key in unwanted {
        cx.ensure(WriteTarget::Request(key), DesiredState::Delete);
    }
    if let Some((workload, cause)) = pause
        && let target = WriteTarget::Pause(workload)
        && !cx.writes.open.contains_key(&target)
    {
        cx.ensure(target, DesiredState::Pause(cause));
    }
    place_order(cx, id, order);
    if let Some(next) = terms.closed.iter().map(|(_, until)| *until).filter(|until| *until > cx.now).min() {
        look_again(cx, id, next);
    }
    terms
}

fn place_order(cx: &mut Context, id: GangId, order: Option<Order>) {
    let key = order.as_ref().map(Order::key);
    let before = std::mem::replace(&mut asking(cx, id).ordered, key.clone());
    if before != key {
        asking(cx, id).refusal = None;
        let abandoned = before.map(WriteTarget::Request);
        let is_order = |target: &WriteTarget| {
            cx.writes.open.get(target).is_some_and(|write| matches!(write.desired, DesiredState::Order(..)))
        };
        abandoned.filter(is_order).iter().for_each(|target| cx.finish(target));
    }
    if let Some((target, order)) = key.map(WriteTarget::Request).zip(order)
        && !cx.writes.open.contains_key(&target)
    {
        cx.ensure(target, DesiredState::Order(id, Arc::new(order)));
    }
}

fn delivered<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<(OwnRequest<'a>, &'a Arc<ProvisioningConfig>)> {
    cache.requests_of(gang).next()?;
    let own = own_requests(cache, gang).into_iter().rfind(OwnRequest::has_delivered)?;
    Some((own, provisioning_config(cache, gang, &own.record.flavors)?))
}

/// The name and the class of the request whose nodes the pod is to use.
pub fn consumed_request(cx: &Context, gang: GangId, entry: &PodEntry) -> Option<Box<(Name, Name)>> {
    let (own, config) = delivered(&cx.cache, cx.cache.gang(gang)?).filter(|(own, _)| !runs_elsewhere(cx, gang, own))?;
    config
        .manages(&entry.shape().footprint.requests)
        .then(|| Box::new((own.meta.key.name.clone(), own.request.class.clone())))
}

/// The labels by which `podSetUpdates` keep a gang to the nodes that have come for it.
#[derive(PartialEq)]
pub struct DeliveredNodes {
    labels: Vec<(Name, Name)>,
    config: Arc<ProvisioningConfig>,
}

impl DeliveredNodes {
    pub fn confine(&self, request: &mut GangRequest) {
        for member in request.members.iter_mut().filter(|member| self.config.manages(&member.shape.footprint.requests))
        {
            let required = self.labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
            Arc::make_mut(&mut member.shape.rules).selector.0.extend(required);
        }
    }
}

pub fn delivered_nodes(cx: &Context, id: GangId) -> Option<Box<DeliveredNodes>> {
    let scale_up = cx.engine.scale_ups.get(id)?;
    let (own, config) = delivered(&cx.cache, cx.cache.gang(id)?).filter(|(own, _)| own.is_for(scale_up))?;
    let labels = config.node_labels(&own.request.details);
    (!labels.is_empty()).then(|| Box::new(DeliveredNodes { labels, config: config.clone() }))
}
