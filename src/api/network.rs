//! The objects that describe the network: Volcano's HyperNode and Kueue's Topology.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::selector::LabelSelector;
use super::{Body, Kind};
use crate::model::{Name, Selector};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HyperNode {
    pub tier: i64,
    pub tier_name: Name,
    pub members: Vec<HyperMember>,
    /// What is wrong with it. It is not an error here, since it is the gangs that use it that must say so.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HyperMember {
    HyperNode(Name),
    Node(Name),
    NodePattern(String),
    NodeLabels(Selector),
}

#[derive(Deserialize)]
pub(super) struct HyperNodeWire {
    metadata: Metadata,
    spec: HyperNodeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HyperNodeSpec {
    tier: i64,
    #[serde(default)]
    tier_name: Name,
    #[serde(default)]
    members: Vec<Member>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    r#type: Name,
    selector: MemberSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MemberSelector {
    exact_match: Option<ExactMatch>,
    regex_match: Option<RegexMatch>,
    label_match: Option<LabelSelector>,
}

#[derive(Deserialize)]
struct ExactMatch {
    name: Name,
}

#[derive(Deserialize)]
struct RegexMatch {
    pattern: String,
}

impl Member {
    fn translate(self) -> Result<Option<HyperMember>, &'static str> {
        let MemberSelector { exact_match, regex_match, label_match } = self.selector;
        match (self.r#type.as_str(), exact_match, regex_match, label_match) {
            ("HyperNode", Some(exact), None, None) => Ok(Some(HyperMember::HyperNode(exact.name))),
            ("HyperNode", ..) => Err("a member of type HyperNode needs exactMatch, and no other selector"),
            ("Node", Some(exact), None, None) => Ok(Some(HyperMember::Node(exact.name))),
            ("Node", None, Some(regex), None) => Ok(Some(HyperMember::NodePattern(regex.pattern))),
            // As in Volcano, an empty labelMatch matches no node.
            ("Node", None, None, Some(labels)) => {
                Ok((!labels.0.0.is_empty()).then_some(HyperMember::NodeLabels(labels.0)))
            }
            ("Node", ..) => Err("a member needs exactly one of exactMatch, regexMatch and labelMatch"),
            _ => Err("the type must be Node or HyperNode"),
        }
    }
}

impl Wire for HyperNodeWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let HyperNodeSpec { tier, tier_name, members } = self.spec;
        let mut hyper_node = HyperNode { tier, tier_name, ..HyperNode::default() };
        for (index, member) in members.into_iter().enumerate() {
            match member.translate() {
                Ok(member) => hyper_node.members.extend(member),
                Err(problem) => hyper_node.fault = Some(format!("spec.members[{index}]: {problem}")),
            }
        }
        Ok(Body::HyperNode(hyper_node))
    }
}

#[derive(Deserialize)]
pub(super) struct TopologyWire {
    metadata: Metadata,
    spec: TopologySpec,
}

#[derive(Deserialize)]
struct TopologySpec {
    #[serde(default)]
    levels: Vec<Level>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Level {
    node_label: Name,
}

impl Wire for TopologyWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        Ok(Body::Topology(self.spec.levels.into_iter().rev().map(|level| level.node_label).collect()))
    }
}
