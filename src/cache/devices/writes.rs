//! What Tutti owes a ResourceClaim: the next write on the way to its pods' binds, or back from a placement that was
//! given up. Each write names the claim's version, and the next is worked out when the watch shows a new one.

use std::sync::Arc;

use super::claims::{ClaimEntry, ConsumerState, Standing, resolve};
use super::shapes::MAX_CONSUMERS;
use crate::api::{
    AllocationResult, ClaimSpec, Consumer, DeviceClass, ExtendedRequest, ExtendedStatus, Meta, ObjectKey,
    RequestMapping, RequestSpec, ResourceClaim,
};
use crate::cache::{Cache, Intent, PodEntry};
use crate::messages::BindProblem;
use crate::model::{ClaimAllocation, DeviceUsage, DeviceUse, HashMap, Name, PodId};

/// The devices that a claim is to have for pods that are being bound.
pub struct Assumed {
    pub result: Arc<AllocationResult>,
    /// That of the claim, if it existed.
    uid: Option<Name>,
    /// The claim didn't have them yet.
    is_new: bool,
    /// For extended resources: the claim that Tutti makes, and what its pod says of that.
    extended: Option<Box<(Arc<ClaimSpec>, ExtendedStatus)>>,
    availability: Availability,
}

#[derive(Clone, Copy, PartialEq)]
enum Availability {
    Free,
    /// Claims have them that are being released.
    Soon,
    Taken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClaimWrite {
    /// For the extended resources of this pod.
    Create(Meta, Arc<ClaimSpec>),
    Delete,
    /// Add the finalizer, or take it off. Taking it off also keeps an allocation that was sent from landing.
    Protect(bool),
    Allocate(Box<NewAllocation>, Vec<Consumer>),
    ReserveFor(Vec<Consumer>),
    Release,
    /// It is a write to the pod.
    NameInPod(Option<ExtendedStatus>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewAllocation {
    pub result: Arc<AllocationResult>,
    pub spec: Arc<ClaimSpec>,
    /// Those of its requests, by name.
    pub classes: Vec<(Name, Arc<DeviceClass>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimProgress {
    Settled,
    /// With the object that it goes to.
    Write(Meta, ClaimWrite),
    /// For another claim's release, or for a deletion.
    Waiting,
    /// For a driver to meet binding conditions.
    Attaching,
    Failed(BindProblem),
}

/// The pod has been placed on the node with these devices, one allocation for each of its claims.
pub fn assume_devices(cache: &mut Cache, id: PodId, node: &Name, devices: &[ClaimAllocation]) {
    let Some((entry, with_claims)) = cache.pods.get(id).and_then(|entry| Some((entry, entry.with_claims.as_ref()?)))
    else {
        return;
    };
    for (index, (key, ClaimAllocation { uses, .. })) in with_claims.resource_claims.iter().zip(devices).enumerate() {
        let is_extended = index >= with_claims.named;
        if is_extended && uses.is_empty() {
            continue;
        }
        let extended = is_extended
            .then(|| Box::new(extended_claim(cache.devices.extended_requests(&entry.pod.template), key, uses)));
        let claim = cache.devices.claims.change(key);
        let known = claim.allocation().cloned();
        let uid = claim.object.as_ref().filter(|_| !is_extended).map(|(meta, _)| meta.uid.clone());
        let (is_new, availability) = (known.is_none(), Availability::Soon);
        let result = known.unwrap_or_else(|| Arc::new(AllocationResult::of(uses, node)));
        claim.assumed.get_or_insert(Assumed { result, uid, is_new, extended, availability });
    }
}

/// Of the requests, it has those that got devices. A device plugin serves the others.
fn extended_claim(
    mut requests: Vec<(RequestSpec, ExtendedRequest)>,
    key: &ObjectKey,
    uses: &[DeviceUse],
) -> (Arc<ClaimSpec>, ExtendedStatus) {
    requests.retain(|(spec, _)| uses.iter().any(|used| used.request == spec.name));
    let mappings = requests.iter().flat_map(|(_, request)| {
        request.containers.iter().map(|container| RequestMapping {
            container_name: container.clone(),
            resource_name: request.resource.clone(),
            request_name: request.name.clone(),
        })
    });
    let status = ExtendedStatus { resource_claim_name: key.name.clone(), request_mappings: mappings.collect() };
    (
        Arc::new(ClaimSpec {
            requests: requests.into_iter().map(|(spec, _)| vec![spec]).collect(),
            ..ClaimSpec::default()
        }),
        status,
    )
}

/// That of the claim which is furthest from letting the pod be bound.
/// `known` saves working a claim out again for each pod that shares it.
pub fn pod_progress(cache: &Cache, entry: &PodEntry, known: &mut HashMap<ObjectKey, ClaimProgress>) -> ClaimProgress {
    let Some(with_claims) = entry.with_claims.as_ref().filter(|_| cache.allocates_for(entry)) else {
        return ClaimProgress::Settled;
    };
    let progress = |(index, key): (usize, &ObjectKey)| match cache.devices.claims.get(key) {
        Some(claim) if claim.assumed.is_some() && claim.is_shared => {
            known.entry(key.clone()).or_insert_with(|| claim_progress(cache, key)).clone()
        }
        Some(claim) if claim.assumed.is_some() || index >= with_claims.named => claim_progress(cache, key),
        _ => ClaimProgress::Failed(BindProblem::ClaimChanged { claim: key.name.clone() }),
    };
    let all = with_claims.resource_claims.iter().enumerate().map(progress);
    let furthest = all.max_by_key(|progress| match progress {
        ClaimProgress::Settled => 0,
        ClaimProgress::Attaching => 1,
        ClaimProgress::Write(..) | ClaimProgress::Waiting => 2,
        ClaimProgress::Failed(_) => 3,
    });
    furthest.unwrap_or(ClaimProgress::Settled)
}

pub fn claim_progress(cache: &Cache, key: &ObjectKey) -> ClaimProgress {
    let entry = cache.devices.claims.get(key).filter(|_| !cache.config.is_extender && cache.manages(&key.namespace));
    let Some(entry) = entry else { return ClaimProgress::Settled };
    let users = entry.users.iter().map(|&id| &cache.pods[id]);
    let binding: Vec<&PodEntry> =
        users.filter(|user| user.intent == Intent::Binding && cache.allocates_for(user)).collect();
    let claim = Claim { cache, key, entry, binding: &binding };
    match entry.assumed.as_ref().zip(binding.first()) {
        Some((assumed, first)) => claim.towards(assumed, first),
        None => {
            claim.tidy_up().map_or(ClaimProgress::Settled, |(meta, write)| ClaimProgress::Write(meta.clone(), write))
        }
    }
}

/// The write that is owed, for a caller that sends it now.
pub fn take_claim_write(cache: &mut Cache, key: &ObjectKey) -> Option<(Meta, ClaimWrite)> {
    // Other allocations may have been sent since the last look.
    cache.ask_for_release_of_blockers(key);
    let ClaimProgress::Write(meta, write) = claim_progress(cache, key) else {
        cache.devices.claims.change(key);
        return None;
    };
    cache.devices.claims.note_sent(key, &write, &mut cache.devices.inventory);
    Some((meta, write))
}

struct Claim<'a> {
    cache: &'a Cache,
    key: &'a ObjectKey,
    entry: &'a ClaimEntry,
    binding: &'a [&'a PodEntry],
}

fn status_of(pod: &PodEntry) -> Option<&ExtendedStatus> {
    pod.pod.claim_names.as_ref()?.extended.as_ref()
}

impl Claim<'_> {
    /// Those that it should be reserved for. The claim controller sees to pods that have ended.
    fn consumers(&self, claim: &ResourceClaim) -> Vec<Consumer> {
        let mut all = claim.consumers.clone();
        all.retain(|consumer| self.cache.state_of(self.key, self.entry, consumer) != ConsumerState::Idle);
        let new = self.binding.iter().filter(|pod| claim.consumers.iter().all(|consumer| consumer.uid != pod.meta.uid));
        all.extend(new.filter(|_| self.entry.assumed.is_some()).map(|pod| Consumer::pod(&pod.meta)));
        all
    }

    fn towards(&self, assumed: &Assumed, first: &PodEntry) -> ClaimProgress {
        let name = || self.key.name.clone();
        let Some((meta, claim)) = &self.entry.object else {
            let Some(extended) = &assumed.extended else {
                return ClaimProgress::Failed(BindProblem::ClaimChanged { claim: name() });
            };
            let meta = Meta { key: self.key.clone(), ..Meta::default() };
            return ClaimProgress::Write(meta, ClaimWrite::Create(first.meta.clone(), extended.0.clone()));
        };
        let is_another = match &assumed.extended {
            Some(_) => claim.owner.as_ref() != Some(&first.meta.uid),
            None => claim.deleting || assumed.uid.as_ref() != Some(&meta.uid),
        };
        let has_other_requests = assumed.extended.as_ref().is_some_and(|extended| extended.0 != claim.spec);
        let write = match &claim.allocation {
            _ if is_another => return ClaimProgress::Failed(BindProblem::ClaimChanged { claim: name() }),
            _ if claim.deleting => return ClaimProgress::Waiting,
            _ if self.binding.len() > MAX_CONSUMERS => {
                return ClaimProgress::Failed(BindProblem::ClaimFull { claim: name(), most: MAX_CONSUMERS });
            }
            // Landing after the bind, it would take the devices from a pod that runs.
            Some(_) if self.entry.sent == Some(ClaimWrite::Release) => ClaimWrite::Release,
            Some(real) if real.is_like(&assumed.result) => {
                return self.once_allocated(assumed, first, meta, claim, real);
            }
            Some(_) if self.entry.standing == Standing::Stale => ClaimWrite::Release,
            Some(_) => return ClaimProgress::Failed(BindProblem::ClaimChanged { claim: name() }),
            None if self.entry.sent_allocation().is_some_and(|sent| !sent.is_like(&assumed.result)) => {
                ClaimWrite::Protect(false)
            }
            None if has_other_requests => {
                if claim.is_protected {
                    ClaimWrite::Protect(false)
                } else {
                    ClaimWrite::Delete
                }
            }
            None if !claim.is_protected => ClaimWrite::Protect(true),
            // Devices that were sent for an earlier placement have been the claim's ever since.
            None => match if self.entry.sent.is_some() { Availability::Free } else { assumed.availability } {
                Availability::Free => {
                    ClaimWrite::Allocate(Box::new(self.new_allocation(assumed, claim)), self.consumers(claim))
                }
                Availability::Soon => return ClaimProgress::Waiting,
                Availability::Taken => return ClaimProgress::Failed(BindProblem::DevicesTaken { claim: name() }),
            },
        };
        ClaimProgress::Write(meta.clone(), write)
    }

    fn new_allocation(&self, assumed: &Assumed, claim: &ResourceClaim) -> NewAllocation {
        let names = claim.spec.requests.iter().flatten().map(|request| &request.class);
        let classes = names.filter_map(|name| Some((name.clone(), self.cache.devices.classes.get(name)?.clone())));
        NewAllocation { result: assumed.result.clone(), spec: claim.spec.clone(), classes: classes.collect() }
    }

    fn once_allocated(
        &self,
        assumed: &Assumed,
        first: &PodEntry,
        meta: &Meta,
        claim: &ResourceClaim,
        real: &AllocationResult,
    ) -> ClaimProgress {
        let name = || self.key.name.clone();
        let is_in_use = || {
            claim.consumers.iter().any(|one| self.cache.state_of(self.key, self.entry, one) == ConsumerState::Placed)
        };
        if assumed.is_new
            && self.entry.charged.iter().any(|used| self.cache.devices.claims.ledger.is_contested(used))
            && !is_in_use()
        {
            return ClaimProgress::Failed(BindProblem::DevicesTaken { claim: name() });
        }
        let consumers = self.consumers(claim);
        if consumers != claim.consumers {
            return ClaimProgress::Write(meta.clone(), ClaimWrite::ReserveFor(consumers));
        }
        // Likewise, it would take the pod off the claim. The claim's next version settles that.
        if let Some(write @ ClaimWrite::ReserveFor(_)) = &self.entry.sent {
            return ClaimProgress::Write(meta.clone(), write.clone());
        }
        if let Some(status) =
            assumed.extended.as_ref().map(|extended| &extended.1).filter(|status| status_of(first) != Some(status))
        {
            return ClaimProgress::Write(first.meta.clone(), ClaimWrite::NameInPod(Some(status.clone())));
        }
        let mut progress = ClaimProgress::Settled;
        for device in &real.devices {
            let holds = |name: &&Name| claim.conditions.iter().any(|condition| condition.is(device, name));
            if let Some(condition) = device.binding_failure_conditions.iter().find(holds) {
                return ClaimProgress::Failed(BindProblem::DeviceFailed {
                    claim: name(),
                    device: device.device.clone(),
                    condition: condition.clone(),
                });
            }
            if !device.binding_conditions.iter().all(|name| holds(&name)) {
                progress = ClaimProgress::Attaching;
            }
        }
        progress
    }

    fn tidy_up(&self) -> Option<(&Meta, ClaimWrite)> {
        // It goes to a node with a device plugin after all.
        let has_status = |pod: &&&PodEntry| status_of(pod).is_some() && pod.extended_claim() == Some(self.key);
        if let Some(pod) = self.binding.iter().find(has_status) {
            return Some((&pod.meta, ClaimWrite::NameInPod(None)));
        }
        let (meta, claim) = self.entry.object.as_ref()?;
        let has_only_ended =
            claim.consumers.iter().all(|one| self.cache.state_of(self.key, self.entry, one) == ConsumerState::Ended);
        let write = match self.entry.standing {
            Standing::Unallocated => self.entry.sent_allocation().map(|_| ClaimWrite::Protect(false))?,
            // The claim controller releases some seven claims a second, and a gang need not wait for that.
            Standing::Stale => (self.entry.is_wanted || !has_only_ended || claim.consumers.is_empty())
                .then_some(ClaimWrite::Release)?,
            _ => Some(self.consumers(claim)).filter(|all| *all != claim.consumers).map(ClaimWrite::ReserveFor)?,
        };
        Some((meta, write))
    }
}

fn overlap(one: &DeviceUse, other: &DeviceUse) -> bool {
    let (one, other) = (&one.device, &other.device);
    one.owners == other.owners
        || one.draws.iter().any(|draw| other.draws.iter().any(|theirs| theirs.counter == draw.counter))
}

impl Cache {
    /// Works out whether the devices that the claim is to get are free, as the API server has it.
    pub(super) fn ask_for_release_of_blockers(&mut self, key: &ObjectKey) {
        let super::Devices { claims, inventory, .. } = &mut self.devices;
        let entry = claims.get(key).filter(|entry| entry.real().is_none() && entry.sent.is_none());
        let Some(assumed) = entry.and_then(|entry| entry.assumed.as_ref()) else { return };
        let uses: Vec<DeviceUse> = assumed.result.devices.iter().map(|device| resolve(inventory, device).0).collect();
        uses.iter().for_each(|used| _ = claims.ledger.charge(used, 1));
        let contested: Vec<&DeviceUse> = uses.iter().filter(|used| claims.ledger.is_contested(used)).collect();
        uses.iter().for_each(|used| _ = claims.ledger.charge(used, -1));
        let is_leaving = |other: &ClaimEntry| {
            other.standing == Standing::Stale || other.sent_allocation().is_some_and(|sent| !other.assumes(sent))
        };
        let blockers = contested.iter().flat_map(|used| {
            let in_pool = claims.in_pool(&used.device.pool).filter_map(|other| Some((other, claims.get(other)?)));
            in_pool.filter(|(_, other)| is_leaving(other) && other.charged.iter().any(|theirs| overlap(used, theirs)))
        });
        let blockers: Vec<_> = blockers
            .map(|(other, entry)| (other.clone(), entry.standing == Standing::Stale && !entry.is_wanted))
            .collect();
        let availability = match contested.is_empty() {
            true if !claims.is_relisting => Availability::Free,
            false if blockers.is_empty() && !claims.is_relisting => Availability::Taken,
            _ => Availability::Soon,
        };
        blockers.iter().filter(|(_, is_new)| *is_new).for_each(|(other, _)| claims.change(other).is_wanted = true);
        if availability == Availability::Soon {
            claims.blocked.insert(key.clone())
        } else {
            claims.blocked.remove(key)
        };
        if let Some(assumed) = claims.assumed_mut(key) {
            assumed.availability = availability;
        }
    }
}
