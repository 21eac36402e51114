//! The admission checks of queues, and the ProvisioningRequests of gangs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::resolved_queue::{charged_queue, queue_object};
use super::{Cache, Change, Gang, GangKey, Health};
use crate::api::{
    CheckRule, Kind, Meta, ObjectKey, ProvisioningConfig, ProvisioningRequest, QueueObject, Queueing, RequestedGang,
};
use crate::model::{Name, QueueKey, Quota};

/// This scheduler's requests.
#[derive(Default)]
pub(super) struct Requests(BTreeMap<GangKey, BTreeSet<Name>>);

fn gang_of(cache: &Cache, (meta, object): &(Meta, Queueing)) -> Option<GangKey> {
    let Queueing::ProvisioningRequest(ProvisioningRequest { record: Some(record), .. }) = object else { return None };
    let RequestedGang { api_version, kind, name, uid } = &record.gang;
    let owner = Meta { key: meta.key.sibling(name), uid: uid.clone(), ..Meta::default() };
    cache.config.answers_to(&record.scheduler).then_some(GangKey::of(Kind::of(api_version, kind)?, &owner))
}

/// Call it before the request is stored.
pub(super) fn index_request(cache: &mut Cache, key: &ObjectKey, new: Option<&(Meta, Queueing)>) {
    let old = cache.queueing(Kind::ProvisioningRequest, key).and_then(|old| gang_of(cache, old));
    let new = new.and_then(|new| gang_of(cache, new));
    if let Some(gang) = &old
        && let Some(names) = cache.requests.0.get_mut(gang)
        && names.remove(&key.name)
        && names.is_empty()
    {
        cache.requests.0.remove(gang);
    }
    // A request keeps its gang known, so that one which is left over is deleted like any other.
    for gang in old.into_iter().chain(new.clone()) {
        let id = cache.gang_for(gang);
        cache.dirty.insert(id);
    }
    if let Some(gang) = new {
        cache.requests.0.entry(gang).or_default().insert(key.name.clone());
    }
    cache.changes.push(Change::ProvisioningRequest(key.clone()));
}

impl Cache {
    pub fn request(&self, key: &ObjectKey) -> Option<(&Meta, &ProvisioningRequest)> {
        match self.queueing(Kind::ProvisioningRequest, key)? {
            (meta, Queueing::ProvisioningRequest(request)) => Some((meta, request)),
            _ => None,
        }
    }

    /// Also those of an earlier gang of its name.
    pub fn requests_of<'a>(&'a self, gang: &'a Gang) -> impl Iterator<Item = (&'a Meta, &'a ProvisioningRequest)> {
        let names = self.requests.0.get(&gang.key).into_iter().flatten();
        names.filter_map(|name| self.request(&gang.key.key.sibling(name)))
    }
}

fn config_of<'a>(cache: &'a Cache, rule: &CheckRule) -> Result<&'a Arc<ProvisioningConfig>, String> {
    let find = |kind: Kind, name: &Name| match cache.queueing(kind, &ObjectKey::global(name)) {
        Some((_, object)) => Ok(object),
        None if cache.unreadable_kinds().any(|other| other == kind) => {
            Err(format!("Tutti may not list {}. Give it that right.", kind.resource().1))
        }
        None => Err(format!("{} {name} doesn't exist. Create it.", kind.name())),
    };
    let Queueing::AdmissionCheck(check) = find(Kind::AdmissionCheck, &rule.name)? else { return Err(String::new()) };
    check.validation_error.as_ref().map_or(Ok(()), |error| Err(format!("{error:#}")))?;
    let Queueing::ProvisioningConfig(config) = find(Kind::ProvisioningRequestConfig, &check.config)? else {
        return Err(String::new());
    };
    config.validation_error.as_ref().map_or(Ok(config), |error| Err(format!("{error:#}")))
}

/// Why a queue's admission checks can't be carried out. The reasons are Kueue's, where it has one.
pub(super) fn check_fault(cache: &Cache, key: &QueueKey, queue: &QueueObject) -> Option<Health> {
    let first = queue.checks.first()?;
    let fault = |reason, rule: &CheckRule, problem: &str| {
        Some(Health::inactive(reason, format!("{key} can't use its admission check {}: {problem}", rule.name)))
    };
    for rule in &queue.checks {
        let Err(problem) = config_of(cache, rule) else { continue };
        let reason = match cache.queueing(Kind::AdmissionCheck, &ObjectKey::global(&rule.name)) {
            Some((_, Queueing::AdmissionCheck(check))) => {
                check.validation_error.as_ref().map_or("AdmissionCheckInactive", |error| error.code.as_str())
            }
            _ => "AdmissionCheckNotFound",
        };
        return fault(reason, rule, &problem);
    }
    let Quota::Flavored(groups) = &queue.spec.quota else { return None };
    for (flavor, _) in groups.iter().flat_map(|group| &group.flavors) {
        if let Some(second) = queue.checks.iter().filter(|rule| rule.covers(flavor)).nth(1) {
            return fault(
                "Unsupported",
                second,
                &format!("flavor {flavor} has a check already. Give each flavor one."),
            );
        }
    }
    let problem = match () {
        () if cache.config.is_extender => "Tutti runs as an extender here, and such checks need `tutti run`.",
        () if !cache.config.autoscaling.enable => "autoscaling.enable is false. Set it to true, or remove the check.",
        () if cache.unreadable_kinds().any(|kind| kind == Kind::ProvisioningRequest) => {
            "Tutti may not list provisioningrequests. Give it that right."
        }
        () => return None,
    };
    fault("AdmissionCheckInactive", first, problem)
}

/// The admission checks of the gang's queue.
pub fn checks_of<'a>(cache: &'a Cache, gang: &Gang) -> &'a [CheckRule] {
    let has_any = cache.all_queueing(Kind::AdmissionCheck).next().is_some();
    let queue = has_any.then(|| queue_object(cache, &charged_queue(cache, gang)?)).flatten();
    queue.map_or(&[], |queue| &queue.checks)
}

/// The terms on which the gang asks for nodes of these flavors, if it does so by ProvisioningRequest.
pub fn provisioning_config<'a>(cache: &'a Cache, gang: &Gang, flavors: &[Name]) -> Option<&'a Arc<ProvisioningConfig>> {
    let rule = checks_of(cache, gang).iter().find(|rule| flavors.iter().any(|flavor| rule.covers(flavor)))?;
    config_of(cache, rule).ok()
}
