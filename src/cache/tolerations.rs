//! Whether the API server lets pods tolerate the taints of the extended resources that they ask for.
//!
//! GKE, EKS and AKS have the admission plugin `ExtendedResourceToleration`. It changes pods and not templates, and only
//! pods can show whether it is on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ownership::job_of;
use super::{Cache, Gang, PodEntry};
use crate::api::Template;
use crate::model::{GangId, Name, Node, Taint, TaintEffect, Toleration, is_extended_resource};

#[derive(Default)]
pub(super) struct ResourceTolerations {
    /// By key and value, how many nodes have a taint that is named like an extended resource.
    taints: BTreeMap<(Name, Name), u32>,
    /// How many pods the plugin would have changed. While there is one, it is off.
    unchanged_pods: u32,
    /// Whether a pod has been seen with a toleration that its Job's template lacks.
    is_confirmed: bool,
}

impl ResourceTolerations {
    /// Counts a node in (`1`) or out (`-1`), and says whether that may change a planned pod.
    pub fn count_node(&mut self, node: &Node, sign: i32) -> bool {
        let before = self.taints.len();
        for taint in node.taints.iter().filter(|taint| {
            is_extended_resource(&taint.key)
                && !taint.key.contains("kubernetes.io/")
                && taint.effect == TaintEffect::NoSchedule
        }) {
            let count = self.taints.entry((taint.key.clone(), taint.value.clone())).or_default();
            *count = count.saturating_add_signed(sign);
        }
        self.taints.retain(|_, count| *count > 0);
        self.taints.len() != before && self.unchanged_pods == 0
    }

    /// The same for a pod.
    pub fn count_pod(&mut self, entry: &PodEntry, sign: i32) -> bool {
        if !entry.pod.template.lacks_resource_toleration {
            return false;
        }
        let was_off = self.unchanged_pods > 0;
        self.unchanged_pods = self.unchanged_pods.saturating_add_signed(sign);
        was_off != (self.unchanged_pods > 0) && !self.taints.is_empty()
    }

    /// The tolerations that a pod from this template is taken to get, as far as they matter.
    fn added_to<'a>(&'a self, template: &'a Template) -> impl Iterator<Item = &'a Name> {
        let needs_help = |(key, value): &&(Name, Name)| {
            let taint = Taint { key: key.clone(), value: value.clone(), effect: TaintEffect::NoSchedule };
            template.shape.footprint.requests.get(key) > 0 && !template.shape.rules.tolerates(&taint)
        };
        self.taints.keys().take_while(|_| self.unchanged_pods == 0).filter(needs_help).map(|(key, _)| key)
    }

    pub fn add_to(&self, template: &mut Template) {
        let tolerate =
            |name: &Name| Toleration { key: Some(name.clone()), value: None, effect: Some(TaintEffect::NoSchedule) };
        let mut added: Vec<Toleration> = self.added_to(template).map(tolerate).collect();
        added.dedup();
        if !added.is_empty() {
            Arc::make_mut(&mut template.shape.rules).tolerations.extend(added);
        }
    }

    pub fn is_guessing(&self, template: &Template) -> bool {
        !self.is_confirmed && self.added_to(template).next().is_some()
    }
}

/// Compares the gang's pods with their Job's template.
pub fn learn_tolerations(cache: &mut Cache, id: GangId) {
    let known = &cache.resource_tolerations;
    let Some(gang) = cache.gangs.get(id).filter(|_| !known.is_confirmed && !known.taints.is_empty()) else { return };
    let Some((_, entry)) = cache.members(gang).next() else { return };
    let job = job_of(cache, &entry.meta, &entry.pod).and_then(|(_, job)| job.pods().pod_template.as_ref());
    let template = &entry.pod.template;
    let asks_for = |name: &Name| template.shape.footprint.requests.get(name) > 0;
    let lacked_it = |planned: &Template| planned.lacks_resource_toleration && known.added_to(planned).any(asks_for);
    if !template.lacks_resource_toleration && job.is_some_and(|pod_template| lacked_it(pod_template.template())) {
        cache.resource_tolerations.is_confirmed = true;
        cache.revise(|gang: &Gang| !gang.paused_jobs.is_empty());
    }
}
