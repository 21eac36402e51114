//! The bodies that kube-scheduler posts. Their keys are Go's field names, and a field that isn't used is `null`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::api::{Body, Kind, Meta, Object, ObjectKey, Pod, decode};
use crate::model::{Name, printable};
use crate::scheduler::{Eviction, NodeList};
use crate::server::Refusal;

pub const MAX_ELEMENTS: usize = 200_000;
/// The API server takes 3 MiB for an object.
const MAX_POD_BYTES: usize = 4 << 20;
const MAX_PROBLEM_CHARS: usize = 300;

/// For `filter` and `prioritize`.
pub struct Offer<'a> {
    pub meta: Meta,
    pub pod: Pod,
    pub names: Arc<NodeList>,
    /// Without `nodeCacheCapable`, whole Nodes come, and must go back. They are in the order of the names.
    pub nodes: Option<Vec<&'a RawValue>>,
}

pub fn offer(body: &[u8]) -> Result<Offer<'_>, Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Args<'a> {
        #[serde(borrow)]
        pod: &'a RawValue,
        node_names: Option<List<Text<'a>>>,
        nodes: Option<Nodes<'a>>,
    }
    #[derive(Deserialize)]
    struct Nodes<'a> {
        #[serde(borrow)]
        items: Option<List<&'a RawValue>>,
    }
    #[derive(Deserialize)]
    struct Named {
        name: Name,
    }

    let args: Args<'_> = parse(body)?;
    let (meta, pod) = pod(args.pod)?;
    let (names, nodes) = match (args.node_names, args.nodes) {
        (Some(names), _) => (names.0.iter().map(|name| &name.0).collect(), None),
        (None, Some(Nodes { items })) => {
            let items = items.map(|items| items.0).unwrap_or_default();
            let name = |node: &&RawValue| {
                parse::<Described<Named>>(node.get().as_bytes()).map(|described| described.metadata.name)
            };
            (items.iter().map(name).collect::<Result<_, _>>()?, Some(items))
        }
        (None, None) => return Err(Refusal::bad("the request has neither NodeNames nor Nodes")),
    };
    Ok(Offer { meta, pod, names: Arc::new(names), nodes })
}

/// The pod, and its node.
pub fn binding(body: &[u8]) -> Result<(Meta, Name), Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Args {
        pod_name: Name,
        pod_namespace: Name,
        #[serde(rename = "PodUID")]
        pod_uid: Name,
        node: Name,
    }

    let Args { pod_name: name, pod_namespace: namespace, pod_uid: uid, node } = parse(body)?;
    Ok((Meta { key: ObjectKey { namespace, name }, uid, ..Meta::default() }, node))
}

pub fn preemption(body: &[u8]) -> Result<(Meta, Pod, Vec<Eviction>), Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Args<'a> {
        #[serde(borrow)]
        pod: &'a RawValue,
        node_name_to_victims: Option<BTreeMap<Name, Victims<Described<Identified>>>>,
        node_name_to_meta_victims: Option<BTreeMap<Name, Victims<Identified>>>,
    }
    #[derive(Deserialize)]
    struct Victims<P> {
        #[serde(rename = "Pods")]
        pods: Option<List<P>>,
        #[serde(rename = "NumPDBViolations", default)]
        broken_budgets: i64,
    }
    #[derive(Deserialize)]
    struct Identified {
        #[serde(alias = "UID")]
        uid: Name,
    }
    fn evictions<P>(all: Option<BTreeMap<Name, Victims<P>>>, uid: fn(P) -> Name) -> impl Iterator<Item = Eviction> {
        all.into_iter().flatten().map(move |(node, Victims { pods, broken_budgets })| Eviction {
            node,
            victims: pods.into_iter().flat_map(|pods| pods.0).map(uid).collect(),
            broken_budgets,
        })
    }

    let args: Args<'_> = parse(body)?;
    let (meta, pod) = pod(args.pod)?;
    let whole = evictions(args.node_name_to_victims, |described| described.metadata.uid);
    Ok((meta, pod, whole.chain(evictions(args.node_name_to_meta_victims, |identified| identified.uid)).collect()))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Refusal> {
    if json.trim_ascii_start().first() != Some(&b'{') {
        return Err(Refusal::bad("expected a JSON object"));
    }
    serde_json::from_slice(json).map_err(|error| refusal("the request can't be understood", error))
}

fn refusal(what: &str, error: impl fmt::Display) -> Refusal {
    let problem: String = error.to_string().chars().take(MAX_PROBLEM_CHARS).collect();
    Refusal::bad(format!("{what}: {}", printable(&problem)))
}

/// A pod that Tutti can't fully read may still be none of its business.
fn pod(json: &RawValue) -> Result<(Meta, Pod), Refusal> {
    if !json.get().starts_with('{') || json.get().len() > MAX_POD_BYTES {
        return Err(Refusal::bad(format!("Pod must be an object of at most {} MiB", MAX_POD_BYTES >> 20)));
    }
    match decode(Kind::Pod, json.get()).map_err(|bad| (bad.meta, bad.body, bad.error)) {
        Ok(Object { meta, body: Body::Pod(pod) }) | Err((meta, Some(Body::Pod(pod)), _)) => Ok((meta, pod)),
        Err((.., error)) => Err(refusal("Pod", error)),
        Ok(_) => Err(Refusal::bad("Pod is not a pod")),
    }
}

#[derive(Deserialize)]
struct Described<M> {
    metadata: M,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A list that is refused as soon as it is too long.
struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<List<T>, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = source.next_element()? {
            if elements.len() == MAX_ELEMENTS {
                return Err(A::Error::custom(format!("a list has more than {MAX_ELEMENTS} elements")));
            }
            elements.push(element);
        }
        Ok(List(elements))
    }
}
