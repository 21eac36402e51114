//! The bodies that go back to kube-scheduler.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::requests::Offer;
use crate::scheduler::{Answer, Eviction};

/// kube-scheduler takes a node that is left out as refused, and needs the reason only once to show it.
const MAX_LISTED_NODES: usize = 100;
const FULL_SCORE: u8 = 10;
const KEPT_FOR_A_GANG: &str = "Held: pods were evicted there for a gang that is about to start";

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct FilterResult<'a> {
    node_names: Option<Vec<&'a str>>,
    nodes: Option<Nodes<'a>>,
    /// It stays empty, or kube-scheduler would look for victims there.
    failed_nodes: BTreeMap<&'a str, &'a str>,
    failed_and_unresolvable_nodes: BTreeMap<&'a str, &'a str>,
    error: &'a str,
}

#[derive(Serialize)]
struct Nodes<'a> {
    items: Vec<&'a RawValue>,
}

/// Whether the answer leaves the pod this node.
pub fn allows(answer: &Answer, node: &str) -> bool {
    match answer {
        Answer::Pass(except) => except.binary_search_by(|name| name.as_str().cmp(node)).is_err(),
        Answer::Node(planned) => planned == node,
        _ => false,
    }
}

pub fn filter(Offer { names, nodes, .. }: &Offer<'_>, answer: &Answer) -> Vec<u8> {
    let mut result = FilterResult::default();
    match nodes {
        None => result.node_names = Some(names.iter().filter(|name| allows(answer, name)).collect()),
        Some(nodes) => {
            let items = names.iter().zip(nodes).filter(|(name, _)| allows(answer, name));
            result.nodes = Some(Nodes { items: items.map(|(_, node)| *node).collect() });
        }
    }
    let reason = match answer {
        // kube-scheduler goes on after it, with a comma or a full stop.
        Answer::Refuse(reason) => Some(reason.trim_end_matches('.')),
        Answer::Pass(except) if !except.is_empty() => Some(KEPT_FOR_A_GANG),
        _ => None,
    };
    if let Some(reason) = reason {
        let refused = names.iter().filter(|name| !allows(answer, name)).take(MAX_LISTED_NODES);
        result.failed_and_unresolvable_nodes = refused.map(|name| (name, reason)).collect();
    }
    if let Answer::Retry(problem) = answer {
        result.error = problem;
    }
    encode(&result)
}

pub fn prioritize(offer: &Offer<'_>, answer: &Answer) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct HostPriority<'a> {
        host: &'a str,
        score: u8,
    }

    let score = |host| HostPriority { host, score: if allows(answer, host) { FULL_SCORE } else { 0 } };
    let mut scores: Vec<_> = offer.names.iter().map(score).collect();
    // Equal scores change nothing, and thousands of them take kube-scheduler long to read.
    if scores.len() > MAX_LISTED_NODES && scores.iter().all(|host_priority| host_priority.score == scores[0].score) {
        scores.clear();
    }
    encode(&scores)
}

pub fn bind(result: Result<(), String>) -> Vec<u8> {
    encode(&json!({"Error": result.err().unwrap_or_default()}))
}

/// With no node in it, it is a veto.
pub fn preempt(allowed: &[Eviction]) -> Vec<u8> {
    let entry = |Eviction { node, victims, broken_budgets }: &Eviction| {
        let pods: Value = victims.iter().map(|uid| json!({"UID": uid})).collect();
        (node.to_string(), json!({"Pods": pods, "NumPDBViolations": broken_budgets}))
    };
    encode(&json!({"NodeNameToMetaVictims": allowed.iter().map(entry).collect::<BTreeMap<_, _>>()}))
}

fn encode(reply: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(reply).unwrap_or_default()
}
