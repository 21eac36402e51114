//! ResourceQuotas count every pod that has not ended, and refuse a Job's next one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Cluster;
use super::api_server::ApiServer;
use super::gangs::GangId;
use super::pods::{Owner, PodId};
use crate::api::{Body, Meta, Object, PodUsage, Queueing, ResourceQuota};
use crate::model::{HashMap, Name};
use crate::simulator::scenario::{Defaults, JobPlan};

#[derive(Default)]
pub struct ResourceQuotas {
    namespaces: HashMap<Name, Namespace>,
    defaults: Defaults,
    counted: HashMap<PodId, Arc<PodUsage>>,
}

#[derive(Default)]
struct Namespace {
    quotas: Vec<(Meta, ResourceQuota)>,
    /// The Jobs that try again when a pod has ended.
    refused: BTreeSet<(GangId, usize)>,
}

impl Namespace {
    fn charge(&mut self, usage: &PodUsage, count: i64, api: &mut ApiServer) {
        for (meta, quota) in &mut self.quotas {
            quota.charge(usage, count);
            api.write(meta, Body::Queueing(Box::new(Queueing::ResourceQuota(quota.clone()))));
        }
    }
}

impl ResourceQuotas {
    /// What a saved quota says is used is counted anew, from the input's pods.
    pub fn new(fixtures: &[Object], api: &mut ApiServer) -> ResourceQuotas {
        let mut namespaces = HashMap::<Name, Namespace>::default();
        for Object { meta, body } in fixtures {
            if let Body::Queueing(queueing) = body
                && let Queueing::ResourceQuota(quota) = &**queueing
            {
                let mut meta = meta.clone();
                let quota = quota.unused();
                api.write(&mut meta, Body::Queueing(Box::new(Queueing::ResourceQuota(quota.clone()))));
                namespaces.entry(meta.key.namespace.clone()).or_default().quotas.push((meta, quota));
            }
        }
        let defaults = if namespaces.is_empty() { Defaults::default() } else { Defaults::new(fixtures.iter()) };
        ResourceQuotas { namespaces, defaults, counted: HashMap::default() }
    }

    /// Of each of the Job's pods, if its namespace has a quota.
    pub fn usage(&self, job: &JobPlan) -> Option<Arc<PodUsage>> {
        let (namespace, _) = self.namespaces.get_key_value(&job.meta.key.namespace)?;
        self.defaults.usage(namespace, job.job.pods().pod_template.as_ref()?).map(Arc::new)
    }
}

pub fn may_make_pod(cluster: &mut Cluster<'_>, gang: GangId, job: usize) -> bool {
    let controller = &cluster.gangs[&gang].jobs[job];
    let Some(usage) = &controller.usage else { return true };
    let Some(namespace) = cluster.resource_quotas.namespaces.get_mut(&controller.plan.meta.key.namespace) else {
        return true;
    };
    let is_admitted = namespace.quotas.iter().all(|(_, quota)| quota.room_for(usage) > 0);
    namespace.refused.extend((!is_admitted).then_some((gang, job)));
    is_admitted
}

pub fn count_pod_in(cluster: &mut Cluster<'_>, id: PodId) {
    let live = &cluster.pods[id];
    let namespace = cluster.resource_quotas.namespaces.get_mut(&live.meta.key.namespace);
    let Some(namespace) = namespace.filter(|_| !live.pod.has_ended()) else { return };
    let of_job = match live.owner {
        Owner::Job { job, .. } => cluster.gangs[&live.gang].jobs[job].usage.clone(),
        Owner::Nobody => None,
    };
    let usage = of_job.unwrap_or_else(|| Arc::new(PodUsage::of_requests(&live.pod.template)));
    namespace.charge(&usage, 1, &mut cluster.api);
    cluster.resource_quotas.counted.insert(id, usage);
}

pub fn count_pod_out(cluster: &mut Cluster<'_>, id: PodId) {
    let Some(usage) = cluster.resource_quotas.counted.remove(&id) else { return };
    if let Some(namespace) = cluster.resource_quotas.namespaces.get_mut(&cluster.pods[id].meta.key.namespace) {
        namespace.charge(&usage, -1, &mut cluster.api);
        cluster.changed_jobs.append(&mut namespace.refused);
    }
}
