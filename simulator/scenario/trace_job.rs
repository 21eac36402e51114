//! The objects that stand for a row of a trace.

use std::sync::Arc;
use std::time::Duration;

use super::{ON_SUBMISSION, PartObject, PodPlan};
use crate::api::{GroupName, Meta, ObjectKey, Pod, PodGroup, Template};
use crate::model::Minimum;

/// A lone pod, or a PodGroup that needs all its pods. Equal jobs share their prototypes.
pub struct TraceJob {
    pub group: Arc<PodGroup>,
    pub pods: u32,
    /// Every pod but the last fills a node.
    pub full: Arc<Pod>,
    pub last: Arc<Pod>,
}

impl TraceJob {
    pub(super) fn parts(&self, key: &ObjectKey) -> impl Iterator<Item = PartObject> {
        let meta = |name| Meta {
            key: ObjectKey { namespace: key.namespace.clone(), name },
            created: ON_SUBMISSION,
            ..Meta::default()
        };
        let group =
            (self.pods > 1).then(|| PodGroup { minimum: Minimum::of(self.pods), ..PodGroup::clone(&self.group) });
        let member = |prototype: &Pod| match &group {
            Some(group) => {
                let group = Some(GroupName { dialect: group.dialect, name: key.name.clone() });
                Pod {
                    template: Arc::new(Template { group, ..Template::clone(&prototype.template) }),
                    ..prototype.clone()
                }
            }
            None => prototype.clone(),
        };
        let pods = std::iter::repeat_n(member(&self.full), self.pods as usize - 1).chain([member(&self.last)]);
        let group = group.map(|group| PartObject::Group(meta(key.name.clone()), group));
        group.into_iter().chain(pods.enumerate().map(move |(index, fresh)| {
            let meta = meta(smol_str::format_smolstr!("{}-{index}", key.name));
            PartObject::Pod(PodPlan { meta, fresh, found: None, grace: Duration::ZERO, claims: Vec::new() })
        }))
    }
}
