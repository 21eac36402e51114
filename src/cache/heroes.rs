//! HeroPolicies: what is wrong with them, and which gangs they make heroes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::resolved_queue::{charged_queue, queue_object, resolved_queue};
use super::terms::is_in_charge_of;
use super::{Cache, Change, Gang, PodEntry, Stage, put};
use crate::api::{EvictAt, HeroObject, Kind, LocalQueue, Meta, Queueing};
use crate::model::{Cut, HeroPolicy, HeroRole, Labels, Name, NodeHold, QueueKey, QueueKind, Selector, Time};

#[derive(Default)]
pub struct Heroes {
    pub policies: BTreeMap<Name, (Meta, HeroObject)>,
    /// By node, as the nodes say.
    pub holds: BTreeMap<Name, NodeHold>,
    /// The nodes that Tutti has protected from scale-down, and whether all their marks are still there.
    pub protected: BTreeMap<Name, bool>,
    scopes: Vec<PolicyScope>,
    /// By policy.
    cuts: BTreeMap<Name, Vec<Cut>>,
}

/// What a policy makes of the gangs of its queue at present.
#[derive(Clone, PartialEq, Eq)]
pub struct PolicyScope {
    pub policy: Arc<HeroPolicy>,
    pub hero_role: HeroRole,
}

impl Heroes {
    pub fn cuts(&self) -> impl Iterator<Item = &Cut> {
        self.cuts.values().flatten()
    }
}

impl Cache {
    pub fn has_node(&self, name: &Name) -> bool {
        self.nodes.contains_key(name)
    }
}

pub fn set_hero_policy(cache: &mut Cache, name: &Name, new: Option<(Meta, HeroObject)>) {
    let settings = |(meta, hero_object): &(Meta, HeroObject)| {
        (meta.uid.clone(), hero_object.generation, hero_object.policy.clone())
    };
    let now = new.as_ref().map(settings);
    if put(&mut cache.heroes.policies, name, new).as_ref().map(settings) != now {
        cache.changes.push(Change::HeroPolicies);
    } else {
        cache.changes.push(Change::HeroStatus(name.clone()));
    }
}

pub fn set_node_hold(cache: &mut Cache, node: &Name, hold: Option<NodeHold>, protection: Option<bool>) {
    let has_other_protection = put(&mut cache.heroes.protected, node, protection) != protection;
    if put(&mut cache.heroes.holds, node, hold.clone()) != hold || has_other_protection {
        cache.changes.push(Change::NodeHold(node.clone()));
    }
}

/// Of those that apply to a gang, the first counts. It says whether they have changed.
pub fn set_policy_scopes(cache: &mut Cache, scopes: Vec<PolicyScope>) -> bool {
    let changed = cache.heroes.scopes != scopes;
    if changed {
        let old = std::mem::replace(&mut cache.heroes.scopes, scopes);
        let queues: Vec<QueueKey> =
            old.iter().chain(&cache.heroes.scopes).map(|scope| scope.policy.queue.clone()).collect();
        let is_affected = |gang: &Gang| charged_queue(cache, gang).is_some_and(|queue| queues.contains(&queue));
        for id in cache.gangs().filter(|(_, gang)| is_affected(gang)).map(|(id, _)| id).collect::<Vec<_>>() {
            cache.gangs[id].revision += 1;
            cache.dirty.insert(id);
        }
    }
    changed
}

/// It says whether they have changed.
pub fn set_cuts(cache: &mut Cache, policy: &Name, cuts: Vec<Cut>) -> bool {
    let cuts = Some(cuts).filter(|cuts| !cuts.is_empty());
    let changed = put(&mut cache.heroes.cuts, policy, cuts.clone()) != cuts;
    cache.queues.outdated.tree |= changed;
    changed
}

/// A pod that is created with a node passes no admission, and its user can write any label or annotation. So the
/// queue's own rule about namespaces is checked here too.
pub fn hero_role_of(cache: &Cache, gang: &Gang) -> HeroRole {
    let find = || {
        cache.heroes.scopes.first()?;
        // `kubectl delete` removes the owner, which names the queue, before the pods.
        let named = cache.owner(gang).and_then(|_| resolved_queue(cache, gang).ok()).map(|resolved| resolved.queue);
        let queue =
            named.or_else(|| charged_queue(cache, gang).filter(|queue| could_have_entered(cache, gang, queue)))?;
        let none = Labels::default();
        let namespace = cache.namespaces.get(gang.namespace());
        let admits = |selector: &Selector| selector.matches(namespace.unwrap_or(&none));
        let mut scopes = cache.heroes.scopes.iter().filter(|scope| scope.policy.queue == queue);
        let scope = scopes.find(|scope| admits(&scope.policy.namespaces))?;
        let is_permitted = queue_object(cache, &queue)?.namespaces.as_ref().is_some_and(admits);
        (is_permitted && is_in_charge_of(cache, gang) && charged_queue(cache, gang)? == queue)
            .then(|| scope.hero_role.clone())
    };
    find().unwrap_or_default()
}

/// A ClusterQueue may admit all namespaces, and be kept to some by who has a LocalQueue for it.
fn could_have_entered(cache: &Cache, gang: &Gang, queue: &QueueKey) -> bool {
    let leads_there = |object: &Queueing| matches!(object, Queueing::LocalQueue(LocalQueue { cluster_queue, .. }) if *cluster_queue == queue.name);
    queue.kind != QueueKind::ClusterQueue
        || gang.bound() == 0
        || cache.queueing_beside(Kind::LocalQueue, &gang.key.key).any(leads_there)
}

/// The notices on its PodGroup or top owner, and on the pods that have not begun to go.
pub fn notices_on<'a>(cache: &'a Cache, gang: &'a Gang) -> impl Iterator<Item = (Kind, &'a Meta, &'a EvictAt)> {
    let group = gang.group.as_deref().map(|(meta, group)| (gang.key.kind, meta, &group.terms));
    let job = cache.owners(gang).next().map(|(meta, job)| (job.kind, meta, &job.terms));
    let any_pod_has_one = gang.templates().any(|template| template.terms.evict_at.is_some());
    let stays = |(_, entry): &(_, &PodEntry)| matches!(entry.stage(), Stage::Waiting | Stage::Binding | Stage::Bound);
    let pods = cache.members(gang).take_while(move |_| any_pod_has_one).filter(stays);
    let pods = pods.map(|(_, entry)| (Kind::Pod, &entry.meta, &entry.pod.template.terms));
    group
        .into_iter()
        .chain(job)
        .chain(pods)
        .filter_map(|(kind, meta, terms)| Some((kind, meta, terms.evict_at.as_deref()?)))
}

pub fn has_staying_pod(cache: &Cache, meta: &Meta) -> bool {
    cache.find_pod(meta).is_some_and(|(_, entry)| !entry.pod.terminating && !entry.pod.has_ended())
}

/// Why the policy can't be followed: a condition's reason, and its message.
pub fn hero_fault(cache: &Cache, name: &Name, now: Time) -> Option<(&'static str, String)> {
    let policy = match &cache.heroes.policies.get(name)?.1.policy {
        Ok(policy) => policy,
        Err(problem) => return Some(("Invalid", format!("{problem}. Correct it."))),
    };
    if cache.config.is_extender {
        return Some(("Unsupported", "Tutti runs as an extender here, and heroes need `tutti run`.".into()));
    }
    if policy.start.zip(policy.end).is_some_and(|(start, end)| end <= start) {
        return Some(("InvalidWindow", "spec.window ends before it starts. Make its end later than its start.".into()));
    }
    if !cache.queues.health.contains_key(&policy.queue) {
        let message =
            format!("spec.queue names {}, which doesn't exist. Create it, or correct the name.", policy.queue);
        return Some(("QueueNotFound", message));
    }
    let donors = policy.donors.iter().flatten().map(|name| ("donors", name));
    let mut named = donors.chain(policy.floors.iter().map(|floor| ("floors", &floor.queue)));
    if let Some((field, name)) = named.find(|(_, name)| !cache.queues.health.keys().any(|key| key.name == **name)) {
        let message =
            format!("spec.{field} names the queue {name}, which doesn't exist. Create it, or correct the name.");
        return Some(("QueueNotFound", message));
    }
    let competes = |other: &HeroPolicy| !policy.dry_run && !other.dry_run && policy.competes_with(other, now);
    let mut others = cache.heroes.policies.iter().filter(|(other, _)| *other != name);
    let (rival, _) = others.find(|(_, (_, other))| other.policy.as_deref().is_ok_and(competes))?;
    let remedy = "Delete one of them, or give them windows that don't overlap.";
    Some(("Conflict", format!("HeroPolicy {rival} competes for {} at the same time. {remedy}", policy.queue)))
}
