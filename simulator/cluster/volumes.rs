//! The volume controller and the provisioners, which take no time.

use super::Cluster;
use crate::api::{Body, Claim, Kind, Meta, Object, ObjectKey, Storage, StorageClass, Volume};
use crate::model::{HashMap, Name};
use crate::simulator::scenario::{EphemeralClaim, as_claim, claim_body, provisioned_volume};

pub fn storage_classes(fixtures: &[Object]) -> HashMap<&Name, &StorageClass> {
    let classes = fixtures.iter().filter_map(|Object { meta, body }| {
        let Body::Storage(storage) = body else { return None };
        if let Storage::Class(class) = &**storage { Some((&meta.key.name, class)) } else { None }
    });
    classes.collect()
}

pub fn owned_claims(fixtures: &[Object]) -> HashMap<&ObjectKey, &Object> {
    let owned = fixtures.iter().filter(|object| as_claim(&object.body).is_some_and(|claim| claim.owner.is_some()));
    owned.map(|object| (&object.meta.key, object)).collect()
}

fn ephemeral_key(pod: &Meta, claim: &EphemeralClaim) -> ObjectKey {
    pod.key.sibling(&smol_str::format_smolstr!("{}-{}", pod.key.name, claim.volume))
}

pub fn reserve_volume(cluster: &mut Cluster<'_>, volume: &Meta, claim: &Meta) -> Option<()> {
    let (meta, volume) = cluster.scheduler.cache().volumes.volume(&volume.key.name)?;
    let mut meta = meta.clone();
    let mut volume = volume.clone();
    volume.claim = Some((claim.key.clone(), claim.uid.clone()));
    cluster.api.write(&mut meta, Body::Storage(Box::new(Storage::Volume(volume))));
    bind_claim(cluster, &claim.key, meta.key.name)
}

pub fn provision_volume(cluster: &mut Cluster<'_>, claim: &Meta) -> Option<()> {
    let driver = cluster.scheduler.cache().volumes.provisioner(&claim.key).cloned();
    let volume = create_volume(cluster, &claim.key, driver.as_ref());
    bind_claim(cluster, &claim.key, volume)
}

fn create_volume(cluster: &mut Cluster<'_>, claim: &ObjectKey, driver: Option<&Name>) -> Name {
    let Object { mut meta, body } = provisioned_volume(claim, driver);
    cluster.api.admit(&mut meta);
    cluster.api.write(&mut meta, body);
    meta.key.name
}

pub fn create_ephemeral_claims(cluster: &mut Cluster<'_>, pod: &Meta, claims: &[EphemeralClaim], has_node: bool) {
    for ephemeral_claim in claims {
        if let Some(Object { meta, body }) = cluster.owned_claims.remove(&ephemeral_key(pod, ephemeral_claim))
            && let Some(claim) = as_claim(body)
        {
            cluster.api.write(&mut meta.clone(), claim_body(Claim { owner: Some(pod.uid.clone()), ..claim.clone() }));
            continue;
        }
        let mut meta = Meta { key: ephemeral_key(pod, ephemeral_claim), created: pod.created, ..Meta::default() };
        let mut claim = Claim { owner: Some(pod.uid.clone()), ..ephemeral_claim.claim.clone() };
        let class = cluster.storage_classes.get(&claim.wants.class).copied();
        if has_node || !class.is_some_and(|class| class.waits_for_consumer) {
            let volume = create_volume(cluster, &meta.key, class.and_then(|class| class.provisioner.as_ref()));
            claim.volume = Some(volume);
            claim.bound = true;
        }
        cluster.api.admit(&mut meta);
        cluster.api.write(&mut meta, claim_body(claim));
    }
}

/// A volume from the input is free again afterwards, as a local provisioner would make it.
pub fn delete_ephemeral_claims(cluster: &mut Cluster<'_>, pod: &Meta, claims: &[EphemeralClaim]) {
    for key in claims.iter().map(|claim| ephemeral_key(pod, claim)) {
        let volumes = &cluster.scheduler.cache().volumes;
        let Some((meta, claim)) = volumes.claim(&key) else { continue };
        cluster.api.delete(Kind::Claim, meta.clone());
        let Some((meta, volume)) = claim.volume.as_ref().and_then(|name| volumes.volume(name)) else { continue };
        if meta.key == provisioned_volume(&key, None).meta.key {
            cluster.api.delete(Kind::Volume, meta.clone());
        } else {
            let freed = Volume { claim: None, available: true, ..volume.clone() };
            cluster.api.write(&mut meta.clone(), Body::Storage(Box::new(Storage::Volume(freed))));
        }
    }
}

fn bind_claim(cluster: &mut Cluster<'_>, key: &ObjectKey, volume: Name) -> Option<()> {
    let (meta, claim) = cluster.scheduler.cache().volumes.claim(key)?;
    let mut meta = meta.clone();
    let mut claim = claim.clone();
    claim.volume = Some(volume);
    claim.bound = true;
    cluster.api.write(&mut meta, claim_body(claim));
    Some(())
}
