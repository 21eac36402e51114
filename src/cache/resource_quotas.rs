//! The pods that a gang has yet to make, as its namespace's ResourceQuotas will count them.

use super::pod_templates::defaults_for;
use super::{Cache, Gang, Readiness, Stage};
use crate::api::{ClaimSource, Kind, ObjectKey, PodTemplate, PodUsage, Queueing, ResourceQuota};
use crate::model::Name;

pub fn resource_quotas_in(cache: &Cache, namespace: &Name) -> Vec<ResourceQuota> {
    let key = ObjectKey { namespace: namespace.clone(), name: Name::default() };
    let quotas = cache.queueing_beside(Kind::ResourceQuota, &key).filter_map(|object| match object {
        Queueing::ResourceQuota(quota) => Some(quota.clone()),
        _ => None,
    });
    quotas.collect()
}

/// Those that it can't start without, by template.
pub fn pods_to_make(cache: &Cache, gang: &Gang, readiness: &Readiness) -> Vec<(PodUsage, u32)> {
    let mut pods: Vec<(&PodTemplate, u32)> = Vec::new();
    if let Some(active_roles) = &gang.active_roles {
        for (role, spec) in active_roles.running() {
            let present = gang.roles.get(&role.name).map_or(0, |tally| tally.sum(&Stage::LIVE));
            pods.extend(spec.pod_template.as_deref().zip(Some(role.pods_due().saturating_sub(present))));
        }
    } else {
        let mut absent = readiness.absent.total.saturating_sub(gang.tally.sum(&[Stage::Gated, Stage::Invalid]));
        for (_, job) in cache.jobs_of(gang) {
            let count = absent.min(job.pods_due(job.pods().succeeded));
            absent -= count;
            let count = job.pods().min_parallelism.filter(|_| job.suspended).map_or(count, |least| least.min(count));
            pods.extend(job.pods().pod_template.as_deref().zip(Some(count)));
        }
    }
    let defaults = cache.priority_classes.iter().filter(|(_, class)| class.global_default);
    let default_class = defaults.min_by_key(|(_, class)| class.value).map(|(name, _)| name.clone()).unwrap_or_default();
    let usage = |(pod_template, count): (&PodTemplate, u32)| {
        let (ranges, class) = defaults_for(cache, &gang.key.key, pod_template);
        let mut usage = pod_template.usage(&ranges, class, &default_class)?;
        for source in pod_template.claim_sources() {
            if let ClaimSource::Template(name) = source
                && let Some(claim) = cache.devices.template(&gang.key.key.sibling(name))
            {
                usage.add_claim(claim);
            }
        }
        Some((usage, count))
    };
    pods.into_iter().filter_map(usage).collect()
}
