//! What a cluster does to claims before a scheduler has a part in it.

use serde_json::{Value, json};

use super::{Manifest, Manifests};
use crate::api::json::set_field;
use crate::api::{Body, Kind, Object, ObjectKey, Storage, StorageClass, Volume, decode_manifest};
use crate::model::{HashMap, HashSet, Name};
use crate::simulator::input::Remarks;
use crate::simulator::scenario::{as_claim, claim_body, provisioned_volume};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

fn volumes_of<'m>(manifest: &'m mut Manifest<'_>) -> impl Iterator<Item = &'m mut Value> {
    let path = if manifest.object.kind() == Kind::Job { "/spec/template/spec/volumes" } else { "/spec/volumes" };
    manifest.value.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn apply_default_storage_class(manifests: &mut Manifests) {
    let is_default = |manifest: &&Manifest<'_>| {
        manifest.object.kind() == Kind::StorageClass
            && manifest.value["metadata"]["annotations"][DEFAULT_CLASS] == "true"
    };
    let Some(class) = manifests.fixtures.iter().rfind(is_default).map(|manifest| manifest.object.meta.key.name.clone())
    else {
        return;
    };
    for manifest in
        manifests.fixtures.iter_mut().filter(|manifest| manifest.value["spec"]["storageClassName"].is_null())
    {
        if let Some(mut claim) = as_claim(&manifest.object.body).filter(|claim| claim.wants.class.is_empty()).cloned() {
            claim.wants.class = class.clone();
            manifest.object.body = claim_body(claim);
        }
    }
    let volumes = manifests.workloads.iter_mut().flat_map(volumes_of);
    for spec in volumes.filter_map(|volume| volume.pointer_mut("/ephemeral/volumeClaimTemplate/spec")) {
        if spec["storageClassName"].is_null() {
            set_field(spec, &["storageClassName"], class.as_str());
        }
    }
}

/// The claims that pods mount and the input lacks. Few who try out a Job bring its storage along.
pub fn missing_claims(manifests: &mut Manifests, remarks: &mut Remarks) -> Vec<Object> {
    let claims = manifests.fixtures.iter().filter(|manifest| manifest.object.kind() == Kind::Claim);
    let mut known: HashSet<ObjectKey> = claims.map(|manifest| manifest.object.meta.key.clone()).collect();
    let mut missing = Vec::new();
    for manifest in manifests.workloads.iter_mut().filter(|manifest| !manifest.source.is_saved) {
        let name = |volume: &mut Value| volume["persistentVolumeClaim"]["claimName"].as_str().map(Name::from);
        for name in volumes_of(manifest).filter_map(name).collect::<Vec<_>>() {
            let key = manifest.object.meta.key.sibling(&name);
            if known.insert(key.clone()) {
                let problem = format!("the input has no PersistentVolumeClaim {name}, so every node can reach it");
                remarks.warn("missing claim", || manifest.error(problem));
                let claim = json!({"metadata": {"namespace": key.namespace, "name": name}});
                missing.extend(decode_manifest(Kind::Claim, &claim));
            }
        }
    }
    missing
}

/// Binds every claim that doesn't wait for its first pod: to its own volume, else to the smallest that suits it, else
/// to a new one.
pub fn with_claims_bound(mut fixtures: Vec<Object>) -> Vec<Object> {
    let mut classes = HashMap::<Name, StorageClass>::default();
    let mut volumes = Vec::<(usize, Volume)>::new();
    for (index, Object { meta, body }) in fixtures.iter().enumerate() {
        match if let Body::Storage(storage) = body { &**storage } else { continue } {
            Storage::Class(class) => drop(classes.insert(meta.key.name.clone(), class.clone())),
            Storage::Volume(volume) => volumes.push((index, volume.clone())),
            _ => {}
        }
    }
    volumes.sort_by_key(|(_, volume)| volume.traits.size);
    let by_name: HashMap<Name, usize> =
        volumes.iter().enumerate().map(|(at, (index, _))| (fixtures[*index].meta.key.name.clone(), at)).collect();
    let mut claims: Vec<_> = fixtures
        .iter()
        .enumerate()
        .filter_map(|(index, object)| Some((index, as_claim(&object.body)?.clone())))
        .collect();
    claims.sort_by_key(|(_, claim)| claim.volume.is_none());
    for (index, mut claim) in claims {
        let key = fixtures[index].meta.key.clone();
        let class = classes.get(&claim.wants.class);
        let waits = class.is_some_and(|class| class.waits_for_consumer) && claim.selected_node.is_none();
        let is_reserved = |volume: &Volume| volume.claim.as_ref().is_some_and(|(claim, _)| *claim == key);
        let suits = |volume: &Volume| {
            volume.available
                && volume.claim.is_none()
                && volume.traits.satisfies(&claim.wants)
                && claim.selector.matches(&volume.labels)
        };
        let find = |wanted: &dyn Fn(&Volume) -> bool| volumes.iter().position(|(_, volume)| wanted(volume));
        let found = match &claim.volume {
            Some(name) => by_name.get(name).copied(),
            None => find(&is_reserved).or_else(|| find(&suits).filter(|_| !waits)),
        };
        let volume = match found.map(|at| &mut volumes[at]) {
            Some((index, volume)) => {
                volume.claim.get_or_insert((key, Name::default()));
                fixtures[*index].body = Body::Storage(Box::new(Storage::Volume(volume.clone())));
                *index
            }
            None if claim.volume.is_none()
                && (waits || class.is_some_and(|storage_class| storage_class.provisioner.is_none())) =>
            {
                continue;
            }
            None => {
                fixtures.push(provisioned_volume(&key, class.and_then(|class| class.provisioner.as_ref())));
                fixtures.len() - 1
            }
        };
        claim.volume = Some(fixtures[volume].meta.key.name.clone());
        claim.bound = true;
        fixtures[index].body = claim_body(claim);
    }
    fixtures
}
