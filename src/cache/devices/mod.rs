//! The objects of Dynamic Resource Allocation, and what follows from them for nodes and pods.
//!
//! | Job | Modules |
//! |---|---|
//! | What there is | `classes`, `pools`; `inventory` joins pools to nodes |
//! | Which devices a request matches | `selections` |
//! | Who has which | `claims` |
//! | What a pod's claims mean to the engine | `shapes`, `requests`, `payers` |
//! | What Tutti owes a claim | `writes` |

mod claims;
mod classes;
mod inventory;
mod payers;
mod pools;
mod requests;
mod selections;
mod shapes;
mod writes;

pub use payers::{charge_shared_claims_once, check_consumers};
pub use writes::{
    ClaimProgress, ClaimWrite, NewAllocation, assume_devices, claim_progress, pod_progress, take_claim_write,
};

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::interner::Interner;
use super::pod_templates::rebuild_pod_templates;
use super::{Cache, Change, Stage};
use crate::api::{
    ClaimSpec, DeviceClassMapping, DeviceObject, IMPLICIT_RESOURCE, Kind, Meta, ObjectKey, ResourceClaim,
};
use crate::model::{DeviceUsage, Footprint, GangId, HashMap, Name, Node, NodeRules, PodId};

pub(super) use shapes::PodView;

#[derive(Default)]
pub struct Devices {
    classes: classes::Classes,
    inventory: inventory::Inventory,
    selections: selections::Selections,
    claims: claims::Claims,
    templates: BTreeMap<ObjectKey, Arc<ClaimSpec>>,
    /// By spec, and by whether several pods use the claim.
    compiled: HashMap<(Arc<ClaimSpec>, bool), Arc<requests::CompiledClaim>>,
    rules: Interner<NodeRules>,
    footprints: Interner<Footprint>,
    /// The pods that wait for a template, or for a selection to be worked out.
    awaiting: BTreeSet<PodId>,
    /// The claims that the templates of suspended workloads name.
    planned_claims: BTreeSet<ObjectKey>,
    unreadable: BTreeSet<Kind>,
    outdated: Outdated,
}

/// Which pods' claims may mean something else now.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Outdated {
    #[default]
    None,
    /// Those that wait, and those that are only planned.
    Awaiting,
    All,
}

/// A pool that has slices.
pub struct PoolCensus<'a> {
    pub driver: &'a Name,
    pub slices: Vec<&'a Name>,
    pub is_usable: bool,
    /// A field that Tutti doesn't honour.
    pub unsupported: Option<&'a Name>,
    pub devices: usize,
    /// Those that a claim has, or has a share of.
    pub allocated: usize,
}

impl Devices {
    pub fn census(&self) -> impl Iterator<Item = PoolCensus<'_>> {
        self.inventory.pools().iter().filter(|(_, pool)| !pool.slices.is_empty()).map(|(key, pool)| PoolCensus {
            driver: &key.driver,
            slices: pool.slices.keys().collect(),
            is_usable: pool.is_usable,
            unsupported: pool.unsupported.as_ref(),
            devices: pool.devices.len(),
            allocated: pool.devices.values().filter(|listed| self.claims.ledger.get(listed.device.users) > 0).count(),
        })
    }
    pub fn new(mappings: &[DeviceClassMapping]) -> Devices {
        Devices { classes: classes::Classes::new(mappings), ..Devices::default() }
    }

    pub fn claim(&self, key: &ObjectKey) -> Option<&(Meta, ResourceClaim)> {
        self.claims.get(key)?.object.as_ref()
    }

    pub fn template(&self, key: &ObjectKey) -> Option<&Arc<ClaimSpec>> {
        self.templates.get(key)
    }

    /// The extended resource by which a pod asks for the cards that nodes count under this name.
    pub fn extended_resource_for(&self, cards: &Name) -> Name {
        let is_its_class = |class: &&Name| self.classes.card_names(class).contains(&Some(cards.clone()));
        let class = self.classes.names().find(is_its_class).filter(|_| !self.classes.backers().contains_key(cards));
        class.map_or_else(|| cards.clone(), |class| format!("{IMPLICIT_RESOURCE}{class}").into())
    }

    pub(super) fn set(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, DeviceObject)>) {
        let (meta, object) = new.unzip();
        match (kind, object) {
            (_, Some(DeviceObject::Slice(slice))) => self.inventory.set_slice(&key.name, Some(slice)),
            (Kind::ResourceSlice, _) => self.inventory.set_slice(&key.name, None),
            (_, Some(DeviceObject::TaintRule(rule))) => self.inventory.set_rule(&key.name, Some(rule)),
            (Kind::DeviceTaintRule, _) => self.inventory.set_rule(&key.name, None),
            (Kind::DeviceClass, class) => {
                let class = if let Some(DeviceObject::Class(class)) = class { Some(class) } else { None };
                if self.classes.set(&key.name, meta.map(|meta| meta.created).zip(class)) {
                    self.inventory.outdate_all();
                    self.outdated = Outdated::All;
                }
            }
            (Kind::ResourceClaim, claim) => {
                let claim = if let Some(DeviceObject::Claim(claim)) = claim { Some(claim) } else { None };
                self.claims.set(key, meta.zip(claim));
            }
            (_, template) => {
                let template = if let Some(DeviceObject::Template(spec)) = template { Some(spec) } else { None };
                if super::put(&mut self.templates, key, template.clone()) != template {
                    self.outdated = self.outdated.max(Outdated::Awaiting);
                }
            }
        }
    }

    pub(super) fn keys(&self, kind: Kind) -> Vec<ObjectKey> {
        match kind {
            Kind::ResourceSlice => self.inventory.slice_names().map(ObjectKey::global).collect(),
            Kind::DeviceTaintRule => self.inventory.rule_names().map(ObjectKey::global).collect(),
            Kind::DeviceClass => self.classes.names().map(ObjectKey::global).collect(),
            Kind::ResourceClaim => self.claims.keys().cloned().collect(),
            _ => self.templates.keys().cloned().collect(),
        }
    }

    pub(super) fn set_unreadable(&mut self, kind: Kind, is_unreadable: bool) {
        if if is_unreadable { self.unreadable.insert(kind) } else { self.unreadable.remove(&kind) } {
            self.outdated = Outdated::All;
        }
    }

    /// While the claims are being listed again, another scheduler may have taken any device.
    pub fn set_claims_current(&mut self, are_current: bool) {
        self.claims.set_current(are_current);
    }

    /// The node with the devices that it reaches. `old` is what it was before.
    pub(super) fn join(&mut self, old: Option<&Node>, node: &Arc<Node>) -> Arc<Node> {
        if old.is_none_or(|old| old.allocatable != node.allocatable) {
            self.inventory.outdate_pools_of(&node.name);
        }
        self.inventory.with_devices(node, &self.classes)
    }

    /// Selectors are tried on devices a few milliseconds at a time. This allows the next stretch.
    pub fn begin_step(&mut self) {
        self.selections.refill();
    }

    pub fn has_claims(&self) -> bool {
        self.claims.len() > 0
    }

    pub fn has_selectors_to_try(&self) -> bool {
        self.selections.are_pending()
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.outdated != Outdated::None
            || self.inventory.is_outdated()
            || self.claims.is_outdated()
            || self.selections.are_due()
    }

    pub fn table_sizes(&self) -> [(&'static str, usize); 2] {
        [("resource claims", self.claims.len()), ("pods that await devices", self.awaiting.len())]
    }
}

impl Cache {
    /// The node as the engine sees it.
    pub fn node_with_devices(&self, name: &Name) -> Option<Arc<Node>> {
        Some(self.devices.inventory.with_devices(self.nodes.get(name)?, &self.devices.classes))
    }

    /// Those with a pod that is being bound, and names the claim.
    pub fn gangs_binding_with(&self, claim: &ObjectKey) -> BTreeSet<GangId> {
        let users = self.devices.claims.get(claim).into_iter().flat_map(|entry| &entry.users).map(|&id| &self.pods[id]);
        users.filter(|user| user.stage() == Stage::Binding).filter_map(|user| user.gang).collect()
    }

    /// Pools come first, then the selections of their devices, and then the claims and the pods.
    pub(super) fn catch_up_on_devices(&mut self) {
        while self.devices.is_outdated() {
            let Devices { inventory, classes, selections, claims, compiled, outdated, .. } = &mut self.devices;
            let (pools, nodes) = inventory.rebuild(classes, &self.nodes);
            for pool in &pools {
                selections.outdate(pool);
                claims.outdate_in(pool);
            }
            *outdated = selections.evaluate(inventory, classes, &mut self.changes).max(*outdated);
            if *outdated == Outdated::All || selections.is_crowded() {
                compiled.clear();
                selections.sweep(&mut self.changes);
            }
            for name in nodes {
                self.changes.extend(self.node_with_devices(&name).map(|node| Change::Node(name, Some(node))));
            }
            let (mut pods, has_named_claims) = self.refresh_claims();
            let outdated = std::mem::take(&mut self.devices.outdated);
            if outdated >= Outdated::Awaiting {
                pods.append(&mut self.devices.awaiting);
            }
            if outdated == Outdated::All {
                pods.extend(
                    self.pods
                        .iter()
                        .filter(|(_, entry)| entry.pod.template.resource_claims.is_some())
                        .map(|(id, _)| id),
                );
            }
            pods.into_iter().for_each(|id| self.rework_claims(id));
            if outdated != Outdated::None || has_named_claims {
                self.devices.planned_claims.clear();
                rebuild_pod_templates(self, |gang| gang.templates().any(|template| template.resource_claims.is_some()));
            }
        }
    }
}
