//! A record's nodes and queues, and how they changed.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Replay;
use crate::api::json::{set_field, text};
use crate::api::{Body, Kind, Meta, Object, ObjectKey, decode};
use crate::files::InputError;
use crate::model::{Accelerators, IndexMap, Node, natural_order};
use crate::record::ObjectVersion;
use crate::simulator::input::Remarks;
use crate::simulator::input::manifests::Manifests;
use crate::simulator::scenario::{NodePlan, Outage};

/// Kubernetes evicts the pods of a node that has been down for so long.
const TOLERATED: Duration = Duration::from_mins(5);

impl<'a> Replay<'a> {
    /// The versions of each object, the oldest first.
    fn versions(&self) -> IndexMap<(Kind, ObjectKey), Vec<&ObjectVersion>> {
        let mut versions = IndexMap::<_, Vec<_>>::default();
        for version in &self.contents.objects {
            let kind = Kind::of(text(&version.manifest["apiVersion"]), &version.kind);
            kind.into_iter().for_each(|kind| versions.entry((kind, version.key.clone())).or_default().push(version));
        }
        versions.sort_by(|(_, a), _, (_, b), _| natural_order(&a.name, &b.name));
        versions
    }

    /// Each as it was last. A node is taken with the most GPUs that it ever had in working order.
    pub(super) fn add_objects(
        &self,
        accelerators: &Accelerators,
        manifests: &mut Manifests<'a>,
        remarks: &mut Remarks,
    ) -> Result<(), InputError> {
        for ((kind, key), versions) in self.versions() {
            let gpus = |version: &&&ObjectVersion| match object_of(kind, &version.manifest).map(|object| object.body) {
                Some(Body::Node(node)) => accelerators.count(&node.allocatable),
                _ => 0,
            };
            if let Some(version) = versions.iter().max_by_key(gpus) {
                manifests.add_saved(self.source, &key.to_string(), kind, version.manifest.clone(), remarks)?;
            }
        }
        Ok(())
    }

    /// Gives the scenario's versions, and adds the nodes' outages. What the user has changed stays as it was made.
    pub fn follow_objects(&self, manifests: &Manifests<'_>, nodes: &mut [NodePlan]) -> Vec<(Duration, Object)> {
        let untouched = manifests.untouched_in(self.source.path);
        let recorded = self.versions();
        let mut timed = Vec::new();
        for (key @ (kind, _), versions) in &recorded {
            let states = self.states(versions);
            if *kind == Kind::Node || !untouched.contains(key) || matches!(states[..], [(_, Some(_))]) {
                continue;
            }
            let mut nearest = versions[0];
            for (at, version) in states {
                nearest = version.unwrap_or(nearest);
                let manifest =
                    if version.is_some() { nearest.manifest.clone() } else { lending_nothing(*kind, nearest) };
                timed.extend(object_of(*kind, &manifest).map(|object| (at, object)));
            }
        }
        for plan in nodes {
            let key = (Kind::Node, plan.meta.key.clone());
            if let Some(versions) = recorded.get(&key) {
                timed.extend(self.follow_node(plan, versions, untouched.contains(&key)));
            }
        }
        timed
    }

    /// Which version held from each time on, if any did.
    fn states<'v>(&self, versions: &[&'v ObjectVersion]) -> Vec<(Duration, Option<&'v ObjectVersion>)> {
        let mut states = vec![(Duration::ZERO, None)];
        for &version in versions {
            let since = version.since.since(self.began());
            states.pop_if(|(at, _)| *at >= since);
            states.push((since, Some(version)));
            states.extend(version.until.map(|until| (until.since(self.began()), None)));
        }
        states
    }

    /// A node that was removed lets its pods finish, since it would not have been removed with these on it.
    fn follow_node(
        &self,
        plan: &mut NodePlan,
        versions: &[&ObjectVersion],
        is_untouched: bool,
    ) -> Vec<(Duration, Object)> {
        let absent = Arc::new(Node { cordoned: true, ..Node::clone(&plan.node) });
        let node = |version: &ObjectVersion| match object_of(Kind::Node, &version.manifest).map(|object| object.body) {
            Some(Body::Node(node)) if is_untouched => node,
            _ => plan.node.clone(),
        };
        let states = Vec::from_iter(self.states(versions).into_iter().map(|(at, version)| (at, version.map(node))));

        let is_up = |state: &(_, Option<Arc<Node>>)| state.1.as_ref().map(|node| node.is_up());
        let spells: Vec<_> =
            states.chunk_by(|a, b| is_up(a) == is_up(b)).map(|spell| (spell[0].0, is_up(&spell[0]))).collect();
        let ends = spells.iter().skip(1).map(|(at, _)| Some(*at)).chain([None]);
        for (&(from, is_up), until) in spells.iter().zip(ends).filter(|((_, is_up), _)| *is_up != Some(true)) {
            plan.outages.push(Outage { from, until, is_drained: true });
            let from = from.saturating_add(TOLERATED);
            if is_up.is_some() && until.unwrap_or(self.length()) > from {
                plan.outages.push(Outage { from, until, is_drained: false });
            }
        }
        plan.outages.sort_by_key(|outage| outage.from);

        let is_constant = matches!(&states[..], [(_, Some(_))]);
        let object = |(at, node): (_, Option<_>)| {
            (at, Object { meta: Meta::default(), body: Body::Node(node.unwrap_or_else(|| absent.clone())) })
        };
        states.into_iter().filter(|_| !is_constant).map(object).collect()
    }
}

/// An object for the times when it didn't exist. It can't just go, since a replay may still have work that names it.
fn lending_nothing(kind: Kind, version: &ObjectVersion) -> Value {
    let mut manifest = version.manifest.clone();
    let has_cohort = ["cohortName", "cohort"].iter().any(|field| !text(&manifest["spec"][field]).is_empty());
    match (kind, manifest.pointer_mut("/spec/resourceGroups")) {
        (Kind::Cohort, Some(groups)) => *groups = json!([]),
        (Kind::ClusterQueue, Some(groups)) if has_cohort => {
            let flavors = groups.as_array_mut().into_iter().flatten().flat_map(|group| list_mut(group, "flavors"));
            for resource in flavors.flat_map(|flavor| list_mut(flavor, "resources")) {
                set_field(resource, &["lendingLimit"], "0");
            }
        }
        _ => {}
    }
    manifest
}

fn list_mut<'v>(value: &'v mut Value, field: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    value.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

/// As the scheduler would have seen it.
fn object_of(kind: Kind, manifest: &Value) -> Option<Object> {
    match decode(kind, &manifest.to_string()) {
        Ok(object) => Some(object),
        Err(fault) => Some(Object { meta: fault.meta, body: fault.body? }),
    }
}
