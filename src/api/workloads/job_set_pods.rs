//! The pods of one Job of a JobSet, as the JobSet's controller and its webhook will make them.

use std::sync::Arc;

use super::PodSet;
use super::job_set::{JOB_INDEX, JOB_KEY, PER_JOB, SET_NAME};
use crate::api::Template;
use crate::model::{Identity, Name, Operator, PodSelector, PodTerm, Requirement, Selector, TaintEffect, Toleration};

/// The webhook labels every pod with its priority, so that a Job can preempt its way into a domain that is taken.
const PRIORITY: &str = "jobset.sigs.k8s.io/priority";
const PINNED_TO: &str = "alpha.jobset.sigs.k8s.io/namespaced-job";
const PINNED_TAINT: &str = "alpha.jobset.sigs.k8s.io/no-schedule";

pub struct JobPods {
    pub identity: Arc<Identity>,
    /// That of the pod with index 0.
    pub leader: Arc<Template>,
    pub others: Arc<Template>,
}

impl PodSet {
    /// `template` and `identity` are the role's. The values that only the cluster knows are taken from a `sibling`,
    /// which is a pod of the same Job. Without one, any that tell the Job from others will do.
    pub fn pods_of(
        &self,
        index: u32,
        template: &Arc<Template>,
        identity: &Identity,
        priority: i32,
        sibling: Option<&Identity>,
    ) -> JobPods {
        let job = format!("{}-{}-{index}", identity.labels.get(SET_NAME).map_or("", Name::as_str), self.name);
        let value_of = |key: &str| match sibling.and_then(|identity| identity.labels.get(key)) {
            Some(value) => value.clone(),
            None if key == JOB_INDEX => index.to_string().into(),
            None if key.ends_with("job-name") => job.as_str().into(),
            None => format!("{}_{job}", identity.namespace).into(),
        };
        let priority = Name::from(priority.to_string());
        let labels = identity
            .labels
            .iter()
            .map(|(key, old)| (key.clone(), if *old == PER_JOB { value_of(key) } else { old.clone() }));
        let labels = labels.chain((!self.is_pinned).then(|| (PRIORITY.into(), priority.clone()))).collect();

        let mut others = template.clone();
        if template.shape.has_relations() {
            let shape = &mut Arc::make_mut(&mut others).shape;
            let peers = shape.peers.iter_mut().map(Arc::make_mut).flat_map(|peers| {
                let spread = peers.spread.iter_mut().map(|spread| &mut spread.term);
                peers.affinity.iter_mut().chain(spread).chain(peers.preferred.iter_mut().map(|(_, term)| term))
            });
            let terms = peers.chain(&mut Arc::make_mut(&mut shape.footprint).anti_affinity);
            for Requirement { key, operator } in
                terms.flat_map(|term| &mut term.pods.labels).flat_map(|selector| &mut selector.0)
            {
                if let Operator::In(values) | Operator::NotIn(values) = operator {
                    for item in values.iter_mut().filter(|item| **item == PER_JOB) {
                        *item = value_of(key);
                    }
                }
            }
        }
        if self.is_pinned {
            let rules = Arc::make_mut(&mut Arc::make_mut(&mut others).shape.rules);
            rules
                .selector
                .0
                .push(Requirement::equals(PINNED_TO.into(), format!("{}_{job}", identity.namespace).into()));
            let key = Some(PINNED_TAINT.into());
            let effect = Some(TaintEffect::NoSchedule);
            rules.tolerations.push(Toleration { key, value: None, effect });
        }
        let mut leader = others.clone();
        if let Some(domain) = &self.exclusive {
            let footprint = Arc::make_mut(&mut Arc::make_mut(&mut leader).shape.footprint);
            footprint.anti_affinity.push(other_jobs_in(domain, value_of(JOB_KEY), priority));
        }
        JobPods { identity: Arc::new(Identity { labels, ..identity.clone() }), leader, others }
    }
}

/// What the leader of an exclusive Job keeps away.
fn other_jobs_in(domain: &Name, own_key: Name, priority: Name) -> PodTerm {
    let labels = Selector(vec![
        Requirement { key: JOB_KEY.into(), operator: Operator::Exists },
        Requirement { key: JOB_KEY.into(), operator: Operator::NotIn(vec![own_key]) },
        Requirement::equals(PRIORITY.into(), priority),
    ]);
    let pods =
        PodSelector { labels: Some(labels), namespaces: Vec::new(), namespace_labels: Some(Selector::default()) };
    PodTerm { pods, key: domain.clone() }
}
