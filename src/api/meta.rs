//! Object metadata, and the annotations that Tutti writes.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};

use super::annotations::Annotations;
use super::{Kind, WorkloadKey};
use crate::model::{Labels, Name, Time};

/// On a pod, from its Binding. See [`BindAttempt`].
pub const ATTEMPT: &str = "scheduling.tutti.dev/attempt";
/// On a Job that Tutti suspended and will resume. The value is the reason's code.
pub const SUSPENDED: &str = "scheduling.tutti.dev/suspended";
/// On a suspended Job that waits for Tutti. The value is its reason, which no decision depends on.
pub const WAITING: &str = "scheduling.tutti.dev/waiting";

/// On one pod of a gang that is being taken off its nodes. That pod goes last. The value is the reason's code.
pub const EVICTING: &str = "scheduling.tutti.dev/evicting";
/// Ends the value of [`EVICTING`] on a pod that goes without its gang.
pub const ALONE: &str = ",alone";
/// The Job controller counts a pod's end only while the pod has this finalizer.
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// With the value `true`, it keeps a workload out of its queue.
pub const PAUSED: &str = "scheduling.tutti.dev/paused";
/// Beside [`PAUSED`], if Tutti has paused the workload. The value says why.
pub const PAUSED_FOR: &str = "scheduling.tutti.dev/paused-for";
/// On a pod template. It lists the keys that Tutti has added to its `nodeSelector`, with commas between them.
pub const NODE_SELECTOR: &str = "scheduling.tutti.dev/node-selector";
/// On a pod that kube-scheduler should try again. The value only has to change.
pub const WOKEN: &str = "scheduling.tutti.dev/woken";

/// The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: Name,
    pub name: Name,
}

impl ObjectKey {
    /// The key of a cluster-scoped object.
    pub fn global(name: &Name) -> ObjectKey {
        ObjectKey { namespace: Name::default(), name: name.clone() }
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: &Name) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: name.clone() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// Which object this is, and which version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub key: ObjectKey,
    pub uid: Name,
    /// The `resourceVersion`: only ever compared for equality.
    pub version: Name,
    pub created: Time,
}

impl Meta {
    /// An object from a file may have none, and is then never known to be unchanged.
    pub fn is_same_version(&self, other: &Meta) -> bool {
        !self.version.is_empty() && self.version == other.version
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    resource_version: Name,
    pub generation: i64,
    creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "labels")]
    pub labels: Labels,
    pub annotations: Annotations,
    owner_references: Vec<Owner>,
    pub finalizers: Vec<Name>,
}

impl Metadata {
    pub fn meta(&self) -> Meta {
        Meta {
            key: ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() },
            uid: self.uid.clone(),
            version: self.resource_version.clone(),
            created: self.creation_timestamp.map_or(Time(0), |timestamp| timestamp.0),
        }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn controller_of(&self, kind: Kind) -> Option<&Owner> {
        self.controller().filter(|owner| owner.kind == kind.name() && owner.api_version == kind.api_version())
    }

    /// Its controller, if that is of a kind of workload.
    pub fn controlling_workload(&self) -> Option<WorkloadKey> {
        let owner = self.controller()?;
        let kind = Kind::of(&owner.api_version, &owner.kind).filter(|kind| kind.is_workload())?;
        Some(WorkloadKey { kind, key: ObjectKey { namespace: self.namespace.clone(), name: owner.name.clone() } })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
    pub controller: bool,
}

/// What each Binding records about its gang, so that a new scheduler can tell a half-bound gang from one that lost a
/// member. It is written as `number=1,size=8,cutoff=1798188000,owner=811c9dc5`; fields that a reader doesn't know are
/// ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BindAttempt {
    /// When the newest member that took part was created. A pod that is newer is a replacement.
    pub cutoff: Time,
    /// One more than the attempts that failed before it.
    pub number: u32,
    /// The gang's minimum at the time.
    pub size: u32,
    /// Tells the gang's PodGroup or Job from an earlier one of the same name.
    pub owner: u32,
    /// Whether it got room that was being saved up for another gang. Only then is `backfill=true` written.
    pub backfill: bool,
    /// The seconds that it promised to run for, to get that room. Its user can edit the promise.
    pub runtime: Option<u32>,
    /// The value of the priority class that the gang names, which may be deleted while it runs.
    pub priority: Option<i32>,
}

/// The 32-bit FNV-1a hash of a UID. It is stored in the cluster, so it must never change.
pub fn hash_of(uid: &str) -> u32 {
    uid.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl BindAttempt {
    pub fn owner_of(owner: &Meta) -> u32 {
        hash_of(&owner.uid)
    }

    pub(super) fn parse(text: &str) -> Option<BindAttempt> {
        let field = |name| field(text, name);
        Some(BindAttempt {
            number: field("number")?.parse().ok()?,
            size: field("size")?.parse().ok()?,
            backfill: field("backfill") == Some("true"),
            runtime: field("runtime").and_then(|value| value.parse().ok()),
            priority: field("priority").and_then(|value| value.parse().ok()),
            owner: u32::from_str_radix(field("owner")?, 16).ok()?,
            cutoff: Time(field("cutoff")?.parse::<i64>().ok()?.checked_mul(1000)?),
        })
    }
}

/// A value in a list such as `a=1,b=2`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

impl fmt::Display for BindAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "number={},size={},cutoff={},owner={:08x}",
            self.number,
            self.size,
            self.cutoff.seconds(),
            self.owner
        )?;
        if self.backfill {
            f.write_str(",backfill=true")?;
        }
        if let Some(runtime) = self.runtime {
            write!(f, ",runtime={runtime}")?;
        }
        self.priority.map_or(Ok(()), |priority| write!(f, ",priority={priority}"))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timestamp(pub Time);

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_time(&Name::deserialize(deserializer)?).map(Timestamp).map_err(D::Error::custom)
    }
}

/// Reads an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<Time, String> {
    let timestamp: jiff::Timestamp =
        text.parse().map_err(|_| format!("{text:?} is not a time; write it like 2027-01-10T08:00:00Z"))?;
    Ok(Time(timestamp.as_millisecond()))
}

pub(super) fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    Ok(pairs::<D, Name>(deserializer)?.into_iter().collect())
}

/// Reads a map as a list, which is cheaper to build than a tree.
pub(super) fn pairs<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<(Name, V)>, D::Error> {
    struct Pairs<V>(Vec<(Name, V)>);

    impl<'de, V: Deserialize<'de>> Visitor<'de> for Pairs<V> {
        type Value = Vec<(Name, V)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(pair) = map.next_entry()? {
                self.0.push(pair);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_map(Pairs(Vec::new()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_attempt_annotation_keeps_its_format() {
        let attempt = BindAttempt {
            number: 2,
            size: 8,
            backfill: false,
            runtime: None,
            priority: None,
            cutoff: Time(1_798_188_000_000),
            owner: BindAttempt::owner_of(&Meta { uid: "a".into(), ..Meta::default() }),
        };
        assert_eq!(attempt.to_string(), "number=2,size=8,cutoff=1798188000,owner=e40c292c");
        assert_eq!(BindAttempt::parse("number=2,size=8,cutoff=1798188000,owner=e40c292c,later=x"), Some(attempt));
        let backfilled = BindAttempt { backfill: true, runtime: Some(60), priority: Some(-5), ..attempt };
        assert_eq!(
            backfilled.to_string(),
            "number=2,size=8,cutoff=1798188000,owner=e40c292c,backfill=true,runtime=60,priority=-5"
        );
        assert_eq!(BindAttempt::parse(&backfilled.to_string()), Some(backfilled));
        assert_eq!(BindAttempt::parse("number=2,size=-8,cutoff=0,owner=0"), None);
    }
}
