//! The ResourceClaim controller and the devices' drivers, which take no time.

use std::sync::Arc;

use super::api_server::ApiServer;
use crate::api::{
    AllocatedDevice, Body, ClaimNames, ClaimSource, ClaimSpec, Consumer, DeviceCondition, DeviceObject, Kind, Meta,
    Object, ObjectKey, Pod, ResourceClaim,
};
use crate::cache::ClaimWrite;
use crate::model::{HashMap, IndexMap, Name};

#[derive(Default)]
pub struct ResourceClaims {
    claims: IndexMap<ObjectKey, (Meta, ResourceClaim)>,
    templates: HashMap<ObjectKey, Arc<ClaimSpec>>,
    has_swept: bool,
}

/// Those that it names, and those that were made for it.
fn claims_of(pod: &Pod) -> impl Iterator<Item = &Name> {
    let sources = pod.template.resource_claims.iter().flat_map(|claims| &claims.sources);
    let named = sources.filter_map(|(_, source)| if let ClaimSource::Claim(name) = source { Some(name) } else { None });
    named.chain(pod.claim_names.iter().flat_map(|names| &names.generated).filter_map(|(_, claim)| claim.as_ref()))
}

fn extended_claim_of(pod: &Pod) -> Option<&Name> {
    Some(&pod.claim_names.as_ref()?.extended.as_ref()?.resource_claim_name)
}

fn release(claim: &mut ResourceClaim) {
    (claim.allocation, claim.consumers, claim.conditions) = Default::default();
}

impl ResourceClaims {
    /// For an object that is about to be written at second 0.
    pub fn adopt(&mut self, Object { meta, body }: &mut Object) {
        match if let Body::Devices(object) = body { &mut **object } else { return } {
            DeviceObject::Template(spec) => _ = self.templates.insert(meta.key.clone(), spec.clone()),
            DeviceObject::Claim(claim) => {
                // A snapshot has no finalizers.
                claim.is_protected |= !claim.consumers.is_empty();
                self.claims.insert(meta.key.clone(), (meta.clone(), claim.clone()));
            }
            _ => {}
        }
    }

    fn change(&mut self, api: &mut ApiServer, key: &ObjectKey, change: impl FnOnce(&mut ResourceClaim)) -> Option<()> {
        let (meta, claim) = self.claims.get_mut(key)?;
        change(claim);
        api.write(meta, DeviceObject::Claim(claim.clone()).into_body());
        Some(())
    }

    fn create(&mut self, api: &mut ApiServer, key: ObjectKey, claim: ResourceClaim) {
        let mut meta = Meta { key: key.clone(), created: api.date(), ..Meta::default() };
        api.admit(&mut meta);
        api.write(&mut meta, DeviceObject::Claim(claim.clone()).into_body());
        self.claims.insert(key, (meta, claim));
    }

    fn delete(&mut self, api: &mut ApiServer, key: &ObjectKey) -> Option<()> {
        self.claims.swap_remove(key).map(|(meta, _)| api.delete(Kind::ResourceClaim, meta))
    }

    /// Makes a new pod's claims from their templates. A pod of the input keeps those that the input has for it.
    pub fn pod_created(&mut self, api: &mut ApiServer, meta: &Meta, pod: &mut Pod) {
        let Some(wanted) = pod.template.resource_claims.clone() else { return };
        let mut names = pod.claim_names.take().map_or_else(ClaimNames::default, |names| *names);
        let exists = |claim: &Name| self.claims.contains_key(&meta.key.sibling(claim));
        names.generated.retain(|(_, claim)| claim.as_ref().is_none_or(exists));
        names.extended.take_if(|status| !exists(&status.resource_claim_name));
        for (name, source) in wanted.sources.iter().filter(|_| !pod.has_ended()) {
            if let ClaimSource::Template(template) = source
                && let Some(spec) = self.templates.get(&meta.key.sibling(template)).cloned()
                && names.generated.iter().all(|(other, _)| other != name)
            {
                let mut key = meta.key.sibling(&smol_str::format_smolstr!("{}-{name}", meta.key.name));
                while self.claims.contains_key(&key) {
                    key.name = smol_str::format_smolstr!("{}x", key.name);
                }
                names.generated.push((name.clone(), Some(key.name.clone())));
                self.create(
                    api,
                    key,
                    ResourceClaim { spec, owner: Some(meta.uid.clone()), ..ResourceClaim::default() },
                );
            }
        }
        pod.claim_names = (names != ClaimNames::default()).then(|| Box::new(names));
        for name in claims_of(pod).chain(extended_claim_of(pod)).filter(|_| !self.has_swept).collect::<Vec<_>>() {
            let is_named = wanted.sources.iter().any(|(_, source)| *source == ClaimSource::Claim(name.clone()));
            // The pod may have got another UID than the input has for it.
            self.change(api, &meta.key.sibling(name), |claim| {
                claim.owner = if is_named { claim.owner.take() } else { Some(meta.uid.clone()) };
                for consumer in claim.consumers.iter_mut().filter(|consumer| consumer.name == meta.key.name) {
                    consumer.uid = meta.uid.clone();
                }
            });
        }
    }

    pub fn pod_ended(&mut self, api: &mut ApiServer, meta: &Meta, pod: &Pod) {
        for key in claims_of(pod).chain(extended_claim_of(pod)).map(|name| meta.key.sibling(name)) {
            if self.claims.get(&key).is_some_and(|(_, claim)| claim.owner.as_ref() == Some(&meta.uid)) {
                self.delete(api, &key);
            } else {
                self.drop_consumers(api, &key, |consumer| consumer.uid == meta.uid);
            }
        }
    }

    fn drop_consumers(&mut self, api: &mut ApiServer, key: &ObjectKey, is_gone: impl Fn(&Consumer) -> bool) {
        if self.claims.get(key).is_some_and(|(_, claim)| claim.consumers.iter().any(&is_gone)) {
            self.change(api, key, |claim| {
                claim.consumers.retain(|consumer| !is_gone(consumer));
                if claim.consumers.is_empty() {
                    release(claim);
                }
            });
        }
    }

    /// Once, when the input's first pods are there: frees what the input's claims keep for pods that it lacks.
    pub fn sweep(&mut self, api: &mut ApiServer, is_running: impl Fn(&ObjectKey) -> bool) {
        if !std::mem::replace(&mut self.has_swept, true) {
            for key in self.claims.keys().cloned().collect::<Vec<_>>() {
                self.drop_consumers(api, &key, |one| one.resource == "pods" && !is_running(&key.sibling(&one.name)));
            }
        }
    }

    /// Any write but one to a pod. A driver meets its binding conditions at once.
    pub fn carry_out(&mut self, api: &mut ApiServer, claim: &Meta, write: ClaimWrite) -> Option<()> {
        let known = self.claims.get(&claim.key).map(|(meta, _)| &meta.version);
        match write {
            ClaimWrite::Create(pod, spec) if known.is_none() => {
                let new = ResourceClaim { spec, owner: Some(pod.uid), is_protected: true, ..ResourceClaim::default() };
                self.create(api, claim.key.clone(), new);
                Some(())
            }
            _ if known != Some(&claim.version) => None,
            ClaimWrite::Create(..) | ClaimWrite::NameInPod(_) => None,
            ClaimWrite::Delete => self.delete(api, &claim.key),
            ClaimWrite::Protect(is_protected) => {
                self.change(api, &claim.key, |claim| claim.is_protected = is_protected)
            }
            ClaimWrite::ReserveFor(consumers) => self.change(api, &claim.key, |claim| claim.consumers = consumers),
            ClaimWrite::Release => self.change(api, &claim.key, release),
            ClaimWrite::Allocate(new, consumers) => self.change(api, &claim.key, |claim| {
                for device in &new.result.devices {
                    let met = device.binding_conditions.iter().map(|name| DeviceCondition::new(device, name.clone()));
                    claim.conditions.extend(met);
                }
                (claim.allocation, claim.consumers) = (Some(new.result), consumers);
            }),
        }
    }

    /// Each with the number of pods that share it. Extended resources are in the pod's requests.
    pub fn devices_of<'a>(
        &'a self,
        meta: &'a Meta,
        pod: &'a Pod,
    ) -> impl Iterator<Item = (&'a AllocatedDevice, usize)> {
        let claims = claims_of(pod).filter_map(|name| self.claims.get(&meta.key.sibling(name)));
        claims.flat_map(|(_, claim)| {
            let devices = claim.allocation.iter().flat_map(|allocation| &allocation.devices);
            devices.map(|device| (device, claim.consumers.len().max(1)))
        })
    }
}
