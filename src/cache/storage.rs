//! The storage objects, and what a pod's claims mean for where it may go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::{Claim, ClaimUse, CsiDriver, Kind, Meta, ObjectKey, Storage, StorageClass, Traits, Volume};
use crate::model::{
    Attachable, HashMap, Name, NodeStorage, NodeTerm, OpenClaim, Operator, PodId, Reach, Selector, Shape, Source,
    Supply,
};

const MAX_SUPPLIES: usize = 4096;

#[derive(Default)]
pub struct Volumes {
    objects: BTreeMap<(Kind, ObjectKey), (Meta, Storage)>,
    users: HashMap<ObjectKey, BTreeSet<PodId>>,
    /// The claims that name each volume, and the volumes that name each claim.
    claim_of: BTreeSet<(Name, ObjectKey)>,
    volume_of: BTreeSet<(ObjectKey, Name)>,
    unbound: BTreeSet<ObjectKey>,
    /// Choices that are being written.
    assumed: BTreeMap<ObjectKey, Source>,
    /// Each with the generation at which it was last checked.
    supplies: HashMap<(Traits, Selector), (u64, Supply)>,
    generation: u64,
    supplies_made: u64,
    /// The generation that the pods with unbound claims have been told of.
    announced: u64,
    outdated_claims: BTreeSet<ObjectKey>,
    outdated_nodes: BTreeSet<Name>,
    /// As node and volume, and as volume and node.
    attachments: BTreeSet<(Name, Name)>,
    attached_to: BTreeSet<(Name, Name)>,
}

/// The way on which an unbound claim is getting its volume.
pub enum Choice<'a> {
    Volume(&'a Volume),
    Node(&'a Name),
}

fn paired_with<'a, K: Ord + Clone, V: Ord + Default>(
    pairs: &'a BTreeSet<(K, V)>,
    key: &K,
) -> impl Iterator<Item = &'a V> {
    pairs.range((key.clone(), V::default())..).take_while(move |(other, _)| other == key).map(|(_, value)| value)
}

macro_rules! find {
    ($volumes:expr, $kind:ident, $variant:ident, $key:expr) => {
        match $volumes.objects.get(&(Kind::$kind, $key)) {
            Some((meta, Storage::$variant(object))) => Some((meta, object)),
            _ => None,
        }
    };
}

impl Volumes {
    pub fn claim(&self, key: &ObjectKey) -> Option<(&Meta, &Claim)> {
        find!(self, Claim, Claim, key.clone())
    }

    pub fn volume(&self, name: &Name) -> Option<(&Meta, &Volume)> {
        find!(self, Volume, Volume, ObjectKey::global(name))
    }

    fn class(&self, name: &Name) -> Option<&StorageClass> {
        Some(find!(self, StorageClass, Class, ObjectKey::global(name))?.1)
    }

    fn driver(&self, name: &Name) -> CsiDriver {
        find!(self, CsiDriver, Driver, ObjectKey::global(name)).map(|(_, driver)| *driver).unwrap_or_default()
    }

    /// The driver that would make the claim's volume.
    pub fn provisioner(&self, claim: &ObjectKey) -> Option<&Name> {
        self.class(&self.claim(claim)?.1.wants.class)?.provisioner.as_ref()
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &(Meta, Storage)> {
        self.objects
            .range((kind, ObjectKey::default())..)
            .take_while(move |((other, _), _)| *other == kind)
            .map(|(_, object)| object)
    }

    pub(super) fn set(&mut self, kind: Kind, key: &ObjectKey, new: Option<(Meta, Storage)>) {
        let old = self.objects.remove(&(kind, key.clone()));
        if old.as_ref().map(|(meta, old)| (&meta.uid, old)) != new.as_ref().map(|(meta, new)| (&meta.uid, new)) {
            if let Some((_, old)) = &old {
                self.note(key, old, false);
            }
            if let Some((_, new)) = &new {
                self.note(key, new, true);
            }
        }
        self.objects.extend(new.map(|new| ((kind, key.clone()), new)));
    }

    /// Files an object in the indexes or takes it out, and notes what that makes out of date.
    fn note(&mut self, key: &ObjectKey, object: &Storage, present: bool) {
        fn file<T: Ord>(set: &mut BTreeSet<T>, value: Option<T>, present: bool) {
            if let Some(value) = value {
                if present {
                    set.insert(value)
                } else {
                    set.remove(&value)
                };
            }
        }
        match object {
            Storage::Claim(claim) => {
                file(&mut self.claim_of, claim.volume.clone().map(|volume| (volume, key.clone())), present);
                file(&mut self.unbound, (!claim.bound).then(|| key.clone()), present);
                self.outdated_claims.insert(key.clone());
            }
            Storage::Volume(volume) => {
                let reserved_for = volume.claim.as_ref().map(|(claim, _)| claim.clone());
                file(&mut self.volume_of, reserved_for.clone().map(|claim| (claim, key.name.clone())), present);
                self.outdated_claims.extend(paired_with(&self.claim_of, &key.name).cloned().chain(reserved_for));
                self.outdated_nodes.extend(paired_with(&self.attached_to, &key.name).cloned());
                self.generation += u64::from(volume.claim.is_none());
            }
            Storage::Driver(driver) if driver.prevent_pod_scheduling_if_missing => {
                let nodes: Vec<Name> = self.all(Kind::CsiNode).map(|(meta, _)| meta.key.name.clone()).collect();
                self.outdated_nodes.extend(nodes);
                self.outdated_claims.extend(self.users.keys().cloned());
                self.generation += 1;
            }
            Storage::Class(_) | Storage::Driver(_) | Storage::Capacity(_) => self.generation += 1,
            Storage::NodeDrivers(_) => self.outdated_nodes.extend([key.name.clone()]),
            Storage::Attachment(attachment) => {
                file(&mut self.attachments, Some((attachment.node.clone(), attachment.volume.clone())), present);
                file(&mut self.attached_to, Some((attachment.volume.clone(), attachment.node.clone())), present);
                self.outdated_nodes.insert(attachment.node.clone());
            }
        }
    }

    /// Treats a choice as made before the watch shows it, so that no other gang takes the same volume.
    pub fn assume(&mut self, claim: &ObjectKey, source: Option<Source>) {
        let old = super::put(&mut self.assumed, claim, source);
        self.generation += u64::from(
            [old.as_ref(), self.assumed.get(claim)].iter().any(|source| matches!(source, Some(Source::Volume(_)))),
        );
        self.outdated_claims.insert(claim.clone());
    }

    pub(super) fn index_object(&mut self, pod: PodId, claims: impl Iterator<Item = ObjectKey>, present: bool) {
        for claim in claims {
            let users = self.users.entry(claim.clone()).or_default();
            if present {
                users.insert(pod)
            } else {
                users.remove(&pod)
            };
            if users.is_empty() {
                self.users.remove(&claim);
            }
        }
    }

    /// The claims that may mean something else than at the last call, and the pods that use them.
    pub(super) fn is_outdated(&self) -> bool {
        !self.outdated_nodes.is_empty() || !self.outdated_claims.is_empty() || self.announced != self.generation
    }

    pub(super) fn take_outdated_claims(&mut self) -> (BTreeSet<ObjectKey>, BTreeSet<PodId>) {
        let mut claims = std::mem::take(&mut self.outdated_claims);
        if std::mem::replace(&mut self.announced, self.generation) != self.generation {
            claims.extend(self.unbound.iter().cloned());
        }
        let pods = claims.iter().filter_map(|claim| self.users.get(claim)).flatten().copied().collect();
        (claims, pods)
    }

    pub(super) fn take_outdated_nodes(&mut self) -> Vec<(Name, NodeStorage)> {
        let storage = |node: Name| {
            let installed = find!(self, CsiNode, NodeDrivers, ObjectKey::global(&node));
            let installed = || installed.into_iter().flat_map(|(_, drivers)| drivers);
            let limits = installed().filter_map(|(driver, limit)| Some((driver.clone(), (*limit)?))).collect();
            let drivers = installed().map(|(driver, _)| driver.clone());
            let drivers = drivers.filter(|driver| self.driver(driver).prevent_pod_scheduling_if_missing).collect();
            let attached = paired_with(&self.attachments, &node)
                .filter_map(|volume| self.volume(volume)?.1.attachable.clone())
                .collect();
            (node, NodeStorage { limits, drivers, attached })
        };
        let nodes = self.outdated_nodes.iter().cloned().map(storage).collect();
        self.outdated_nodes.clear();
        nodes
    }

    /// What has been written, or is being written, to get an unbound claim its volume.
    pub fn choice(&self, key: &ObjectKey) -> Option<Choice<'_>> {
        let (meta, claim) = self.claim(key)?;
        let is_for_it = |volume: &&Volume| {
            volume.claim.as_ref().is_some_and(|(_, uid)| uid.is_empty() || *uid == meta.uid)
                && volume.traits.size >= claim.wants.size
                && volume.traits.block == claim.wants.block
        };
        let reserved = paired_with(&self.volume_of, key).filter_map(|name| Some(self.volume(name)?.1)).find(is_for_it);
        reserved.map(Choice::Volume).or(claim.selected_node.as_ref().map(Choice::Node)).or_else(|| {
            match self.assumed.get(key)? {
                Source::Volume(name) => Some(Choice::Volume(self.volume(name)?.1)),
                Source::Provision(node) => Some(Choice::Node(node)),
            }
        })
    }

    /// The pod's shape with its claims worked in.
    pub(super) fn shape_with(&mut self, pod: &Meta, shape: &Shape, claims: &[ClaimUse], is_bound: bool) -> Shape {
        let mut footprint = (*shape.footprint).clone();
        let mut rules = (*shape.rules).clone();
        let mut open = Vec::new();
        let keys: BTreeMap<ObjectKey, bool> =
            claims.iter().map(|claim_use| (claim_use.key(pod), matches!(claim_use, ClaimUse::Ephemeral(_)))).collect();
        for (key, is_ephemeral) in keys {
            let name = Name::from(key.to_string());
            footprint.volumes.extend(self.attachable(&key, &name));
            if self.claim(&key).is_some_and(|(_, claim)| claim.wants.has_mode("ReadWriteOncePod")) {
                footprint.sole_claims.push(name.clone());
            }
            match if is_bound { continue } else { self.reach(&key, is_ephemeral.then_some(&pod.uid)) } {
                Ok(Some(reach)) => rules.volumes.0.extend(reach.0),
                Ok(None) => open.extend(self.open_claim(&key, name)),
                Err(problem) => {
                    rules.unusable_claim.get_or_insert_with(|| format!("claim {} {problem}", key.name).into());
                }
            }
        }
        footprint.volumes.sort();
        footprint.volumes.dedup();
        open.sort();
        let claims = (!open.is_empty()).then(|| open.into_iter().map(|(_, claim)| claim).collect());
        Shape { footprint: Arc::new(footprint), rules: Arc::new(rules), peers: shape.peers.clone(), claims }
    }

    fn attachable(&self, key: &ObjectKey, name: &Name) -> Option<Attachable> {
        let (_, claim) = self.claim(key)?;
        let volume = match claim.volume.as_ref().and_then(|volume| self.volume(volume)) {
            Some((_, volume)) => volume.attachable.clone()?,
            None => Attachable::new(self.provisioner(key)?.clone(), name.clone()),
        };
        Some(Attachable { needs_driver: self.driver(&volume.driver).prevent_pod_scheduling_if_missing, ..volume })
    }

    /// Where the claim can be used; `None` if that is still open.
    fn reach(&self, key: &ObjectKey, owner: Option<&Name>) -> Result<Option<Reach>, String> {
        let Some((_, claim)) = self.claim(key) else {
            return Err("doesn't exist. Create it, or correct its name.".into());
        };
        let waits = self.class(&claim.wants.class).is_some_and(|class| class.waits_for_consumer);
        match &claim.volume {
            _ if claim.deleting => Err("is being deleted. Create it again once it is gone.".into()),
            _ if owner.is_some() && claim.owner.as_ref() != owner => {
                Err("was not made for this pod. Delete it.".into())
            }
            Some(name) if claim.bound => match self.volume(name).filter(|_| !claim.lost) {
                Some((_, volume)) => Ok(Some(volume.reach.clone())),
                None => Err(format!("has lost its volume {name}. Restore the volume, or create the claim again.")),
            },
            None if waits => Ok(self.choice(key).map(|choice| match choice {
                Choice::Volume(volume) => volume.reach.clone(),
                Choice::Node(node) => {
                    Reach(vec![vec![NodeTerm { name: vec![Operator::In(vec![node.clone()])], ..NodeTerm::default() }]])
                }
            })),
            _ => Err("is not bound to a volume yet. If that lasts, see the claim's Events.".into()),
        }
    }

    /// With its size, since smaller claims choose first.
    fn open_claim(&mut self, key: &ObjectKey, name: Name) -> Option<(i128, OpenClaim)> {
        let (_, claim) = self.claim(key)?;
        let single_node = !claim.wants.has_mode("ReadWriteMany") && !claim.wants.has_mode("ReadOnlyMany");
        let wish = (claim.wants.clone(), claim.selector.clone());
        let size = wish.0.size;
        Some((size, OpenClaim { name, supply: self.supply(wish), single_node }))
    }

    fn supply(&mut self, wish: (Traits, Selector)) -> Supply {
        let known = self.supplies.get(&wish);
        if let Some((_, supply)) = known.filter(|(checked_at, _)| *checked_at == self.generation) {
            return supply.clone();
        }
        let offers = self.offers(&wish.0, &wish.1);
        let provision = self.provision(&wish.0).map(Arc::new);
        // A supply that is the same keeps its number, so that the gangs that wait for it sleep on.
        let supply = known
            .map(|(_, old)| old.clone())
            .filter(|old| old.offers == offers && old.provision == provision)
            .unwrap_or_else(|| {
                self.supplies_made += 1;
                Supply { number: self.supplies_made, offers, provision }
            });
        if self.supplies.len() >= MAX_SUPPLIES {
            self.supplies.clear();
        }
        self.supplies.insert(wish, (self.generation, supply.clone()));
        supply
    }

    fn offers(&self, wants: &Traits, selector: &Selector) -> Arc<[(Name, Reach)]> {
        let assumed: BTreeSet<&Name> = self
            .assumed
            .values()
            .filter_map(|source| if let Source::Volume(name) = source { Some(name) } else { None })
            .collect();
        let free = self.all(Kind::Volume).filter_map(|(meta, object)| match object {
            Storage::Volume(volume)
                if volume.available && volume.claim.is_none() && !assumed.contains(&meta.key.name) =>
            {
                Some((&meta.key.name, volume))
            }
            _ => None,
        });
        let mut offers: Vec<_> =
            free.filter(|(_, volume)| volume.traits.satisfies(wants) && selector.matches(&volume.labels)).collect();
        offers.sort_by_key(|(_, volume)| volume.traits.size);
        offers.into_iter().map(|(name, volume)| (name.clone(), volume.reach.clone())).collect()
    }

    fn provision(&self, wants: &Traits) -> Option<Reach> {
        let class = self.class(&wants.class)?;
        let driver = self.driver(class.provisioner.as_ref()?);
        let mut reach = Reach(Vec::from_iter(Some(class.allowed.clone()).filter(|terms| !terms.is_empty())));
        if driver.storage_capacity {
            let roomy: Vec<&Selector> = (self.all(Kind::CsiStorageCapacity))
                .filter_map(|(_, object)| match object {
                    Storage::Capacity(capacity)
                        if capacity.class == wants.class && capacity.largest_volume >= wants.size =>
                    {
                        capacity.nodes.as_ref()
                    }
                    _ => None,
                })
                .collect();
            // An empty selector matches every node, where an empty term would match none.
            if roomy.iter().all(|selector| !selector.0.is_empty()) {
                reach.0.push(
                    roomy.into_iter().map(|labels| NodeTerm { labels: labels.clone(), name: Vec::new() }).collect(),
                );
            }
        }
        Some(reach)
    }
}
