//! A Job's pod template, from which its pods are planned before they exist.

use std::sync::Arc;

use super::decode::FieldError;
use super::devices::PodClaims;
use super::meta::Metadata;
use super::pod_spec::PodSpec;
use super::requests::{Resize, Sizes};
use super::{ClaimSource, LimitRange, PodUsage, RuntimeClass, Template};
use crate::messages::Reason;
use crate::model::{Identity, Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodTemplate {
    pub identity: Arc<Identity>,
    pub runtime_class: Option<Name>,
    /// Whether its pods will have scheduling gates.
    pub gated: bool,
    /// Whether its pods will have `activeDeadlineSeconds`.
    has_deadline: bool,
    template: Arc<Template>,
    sizes: Sizes,
}

impl PodTemplate {
    pub(super) fn new(
        job: &Metadata,
        mut metadata: Metadata,
        spec: PodSpec,
        labelled: bool,
    ) -> Result<Self, FieldError> {
        metadata.namespace = job.namespace.clone();
        if labelled {
            // The API server adds these to a stored template, but a manifest lacks them.
            let added = [
                ("job-name", &job.name),
                ("batch.kubernetes.io/job-name", &job.name),
                ("controller-uid", &job.uid),
                ("batch.kubernetes.io/controller-uid", &job.uid),
            ];
            let stated = metadata.labels.iter().map(|(key, value)| (key.as_str(), value));
            metadata.labels = stated.chain(added).map(|(key, value)| (key, value.clone())).collect();
        }
        let template = Template::new(&metadata, &spec, &Resize::default())?;
        Ok(PodTemplate {
            identity: Arc::new(Identity { namespace: metadata.namespace, labels: metadata.labels, terminating: false }),
            runtime_class: Some(spec.runtime_class_name.clone()).filter(|name| !name.is_empty()),
            gated: !spec.scheduling_gates.is_empty(),
            has_deadline: spec.active_deadline_seconds.is_some(),
            template: Arc::new(template),
            sizes: spec.into_sizes(),
        })
    }

    /// As it is written, but for requests that default to limits.
    pub fn template(&self) -> &Arc<Template> {
        &self.template
    }

    /// The pod as the API server would make it, given the namespace's LimitRanges and the class that it names.
    pub fn defaulted(&self, ranges: &[&LimitRange], class: Option<&RuntimeClass>) -> Result<Template, Reason> {
        self.admit(ranges, class).map_err(|problem| {
            let remedy = "Correct that, or the pod template.";
            Reason::invalid(format!("the API server would refuse its pods: {problem}. {remedy}"))
        })
    }

    /// The same, with only the cause if the pod would be refused.
    pub fn admit(&self, ranges: &[&LimitRange], class: Option<&RuntimeClass>) -> Result<Template, String> {
        self.admit_with_sizes(ranges, class).map(|(template, _)| template)
    }

    /// What one such pod counts for in a ResourceQuota. `default_class` is the cluster's default PriorityClass.
    pub fn usage(
        &self,
        ranges: &[&LimitRange],
        class: Option<&RuntimeClass>,
        default_class: &Name,
    ) -> Option<PodUsage> {
        let (template, sizes) = self.admit_with_sizes(ranges, class).ok()?;
        let named = Some(&template.priority_class).filter(|name| !name.is_empty());
        Some(PodUsage::new(&sizes, named.unwrap_or(default_class).clone(), self.has_deadline))
    }

    pub fn claim_sources(&self) -> impl Iterator<Item = &ClaimSource> {
        self.template.resource_claims.iter().flat_map(|claims| &claims.sources).map(|(_, source)| source)
    }

    fn admit_with_sizes(
        &self,
        ranges: &[&LimitRange],
        class: Option<&RuntimeClass>,
    ) -> Result<(Template, Sizes), String> {
        let mut template = Template::clone(&self.template);
        let mut sizes = self.sizes.clone();
        sizes.default_requests();
        ranges.iter().try_for_each(|range| range.fill(&mut sizes))?;
        ranges.iter().try_for_each(|range| range.check(&sizes))?;

        let mut overhead = Default::default();
        if let Some(name) = &self.runtime_class {
            let class = class.ok_or_else(|| format!("RuntimeClass {name} doesn't exist"))?;
            let conflict = |label| format!("the nodeSelector disagrees with RuntimeClass {name} on {label}");
            class.constrain(Arc::make_mut(&mut template.shape.rules)).map_err(conflict)?;
            overhead = class.overhead.clone();
        }
        if !sizes.overhead.is_empty() && sizes.overhead.rounded() != overhead.rounded() {
            return Err("spec.overhead is not that of their RuntimeClass".into());
        }
        sizes.overhead = overhead;
        let sources = template.resource_claims.iter().flat_map(|claims| claims.sources.clone()).collect();
        template.resource_claims = PodClaims::with_containers(sources, &sizes.init_containers, &sizes.containers);
        Arc::make_mut(&mut template.shape.footprint).requests = sizes.parts().requests(&Resize::default());
        Ok((template, sizes))
    }
}
