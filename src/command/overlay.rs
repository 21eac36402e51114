//! Objects from files, laid over those of a live cluster.

use crate::api::{Body, Kind, Object, ObjectKey};
use crate::model::IndexMap;

#[derive(Default)]
pub struct Overlay(IndexMap<(Kind, ObjectKey), Object>);

impl Overlay {
    /// Gives the live object back, unless the files replace it. A Job that is replaced takes its pods with it.
    pub fn cover(&mut self, live: Object) -> Option<Object> {
        if let Body::Pod(pod) = &live.body
            && pod.job.as_ref().is_some_and(|job| self.0.contains_key(&(Kind::Job, live.meta.key.sibling(&job.name))))
        {
            return None;
        }
        let Some(object) = self.0.get_mut(&(live.kind(), live.meta.key.clone())) else { return Some(live) };
        // These two change as if they were applied: a running hero keeps its plan, and a PodGroup its pods.
        match (&mut object.body, live.body) {
            (Body::HeroPolicy(new), Body::HeroPolicy(old)) => {
                object.meta = live.meta;
                new.generation = old.generation.saturating_add(1);
                new.status = old.status;
            }
            (Body::PodGroup(new), Body::PodGroup(old)) => (object.meta, new.status) = (live.meta, old.status),
            _ => {}
        }
        None
    }

    pub fn into_objects(self) -> impl Iterator<Item = Object> {
        self.0.into_values()
    }
}

impl FromIterator<Object> for Overlay {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        Overlay(objects.into_iter().map(|object| ((object.kind(), object.meta.key.clone()), object)).collect())
    }
}
