//! The objects that stand for a row of a trace.

use std::sync::Arc;
use std::time::Duration;

use super::{ON_SUBMISSION, PartObject, PodPlan, Work};
use crate::api::{GroupName, Meta, ObjectKey, Pod, PodGroup};
use crate::model::Minimum;

/// A lone pod, or a PodGroup that needs all its pods. Equal jobs share their prototypes.
pub struct TraceJob {
    pub group: Arc<PodGroup>,
    pub pods: u32,
    /// Every pod but the last.
    pub full: Arc<Pod>,
    pub last: Arc<Pod>,
    pub declares_runtime: bool,
}

impl TraceJob {
    pub(super) fn parts(&self, key: &ObjectKey, work: Work) -> impl Iterator<Item = PartObject> {
        let runtime =
            work.duration.filter(|_| self.declares_runtime).map(|duration| duration.max(Duration::from_millis(1)));
        let meta = |name| Meta {
            key: ObjectKey { namespace: key.namespace.clone(), name },
            created: ON_SUBMISSION,
            ..Meta::default()
        };
        let group =
            (self.pods > 1).then(|| PodGroup { minimum: Minimum::of(self.pods), ..PodGroup::clone(&self.group) });
        let member = |prototype: &Pod| {
            let mut pod = prototype.clone();
            if group.is_some() || runtime.is_some() {
                let template = Arc::make_mut(&mut pod.template);
                template.group =
                    group.as_ref().map(|pod_group| GroupName { dialect: pod_group.dialect, name: key.name.clone() });
                template.terms.runtime = runtime;
            }
            pod
        };
        let pods = std::iter::repeat_n(member(&self.full), self.pods as usize - 1).chain([member(&self.last)]);
        let group = group.map(|group| PartObject::Group(meta(key.name.clone()), Box::new(group)));
        group.into_iter().chain(pods.enumerate().map(move |(index, fresh)| {
            let meta = meta(smol_str::format_smolstr!("{}-{index}", key.name));
            PartObject::Pod(Box::new(PodPlan { meta, fresh, found: None, grace: Duration::ZERO, claims: Vec::new() }))
        }))
    }
}
