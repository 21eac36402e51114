//! The objects that stand for a row of a trace, or a workload of a record.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{ON_SUBMISSION, PartObject, PodPlan, Work};
use crate::api::{Body, GroupName, Kind, Meta, ObjectKey, Pod, PodGroup, decode_manifest};
use crate::model::Minimum;

/// A lone pod, or a PodGroup that needs all its pods. Equal jobs share their prototypes.
pub struct TraceJob {
    pub group: Arc<PodGroup>,
    /// Each with how many there are of it.
    pub pods: SmallVec<[(Arc<Pod>, u32); 1]>,
    /// For each pod, how long before the last one it is done. It is empty if they end together.
    pub leads: Box<[Duration]>,
    pub declares_runtime: bool,
}

impl TraceJob {
    pub fn blank_group() -> Arc<PodGroup> {
        match decode_manifest(Kind::CoschedulingPodGroup, &serde_json::json!({})).map(|object| object.body) {
            Ok(Body::PodGroup(group)) => Arc::new(*group),
            _ => unreachable!("every field of a PodGroup has a default"),
        }
    }

    pub(super) fn parts(&self, key: &ObjectKey, work: Work) -> impl Iterator<Item = PartObject> {
        let runtime =
            work.duration.filter(|_| self.declares_runtime).map(|duration| duration.max(Duration::from_millis(1)));
        let meta = |name| Meta {
            key: ObjectKey { namespace: key.namespace.clone(), name },
            created: ON_SUBMISSION,
            ..Meta::default()
        };
        let size: u32 = self.pods.iter().map(|(_, count)| count).sum();
        let group = (size > 1).then(|| PodGroup { minimum: Minimum::of(size), ..PodGroup::clone(&self.group) });
        let member = |prototype: &Pod| {
            let mut pod = prototype.clone();
            if group.is_some() || runtime.is_some() {
                let template = Arc::make_mut(&mut pod.template);
                template.group =
                    group.as_ref().map(|pod_group| GroupName { dialect: pod_group.dialect, name: key.name.clone() });
                template.terms.runtime = runtime.or(template.terms.runtime);
            }
            pod
        };
        let pods: SmallVec<[_; 2]> = self.pods.iter().map(|(pod, count)| (member(pod), *count as usize)).collect();
        let pods = pods.into_iter().flat_map(|(pod, count)| std::iter::repeat_n(pod, count));
        let group = group.map(|group| PartObject::Group(meta(key.name.clone()), Box::new(group)));
        group.into_iter().chain(pods.enumerate().map(move |(index, fresh)| {
            let meta = meta(smol_str::format_smolstr!("{}-{index}", key.name));
            let lead = self.leads.get(index).copied().unwrap_or_default();
            PartObject::Pod(Box::new(PodPlan {
                meta,
                fresh,
                found: None,
                grace: Duration::ZERO,
                lead,
                claims: Vec::new(),
            }))
        }))
    }
}
