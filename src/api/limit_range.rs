//! LimitRanges: the defaults that they give a new pod, and the pods that they refuse.

use serde::Deserialize;

use super::decode::{FieldError, Wire};
use super::meta::Metadata;
use super::quantity::{Quantity, ResourceList};
use super::requests::{Requirements, Sizes};
use super::{Body, Kind, Queueing};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRange {
    name: Name,
    /// For a container that states none.
    defaults: Requirements,
    items: Vec<Item>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    r#type: Name,
    min: ResourceList,
    max: ResourceList,
    default: ResourceList,
    default_request: ResourceList,
    max_limit_request_ratio: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LimitRangeWire {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    limits: Vec<Item>,
}

impl Wire for LimitRangeWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let items = self.spec.limits;
        let mut defaults = Requirements::default();
        for item in items.iter().rev().filter(|item| item.r#type == "Container") {
            // The API server fills in a stored range this way, but a manifest lacks it.
            for list in [&item.default, &item.max] {
                defaults.limits.fill_from(list);
            }
            for list in [&item.default_request, &item.default, &item.max, &item.min] {
                defaults.requests.fill_from(list);
            }
        }
        Ok(Body::Queueing(Box::new(Queueing::LimitRange(LimitRange { name: self.metadata.name, defaults, items }))))
    }
}

impl LimitRange {
    /// Fills in what the pod's containers lack, or says why the pod would then be refused.
    pub(super) fn fill(&self, sizes: &mut Sizes) -> Result<(), String> {
        for container in sizes.containers.iter_mut().chain(&mut sizes.init_containers) {
            let Requirements { requests, limits } = &mut container.resources;
            requests.fill_from(&self.defaults.requests);
            let too_low = self.defaults.limits.iter().find(|(name, limit)| {
                limits.get(name).is_none() && requests.get(name).is_some_and(|request| request > *limit)
            });
            if let Some((name, limit)) = too_low {
                return Err(format!(
                    "container {} requests more {name} than the default limit of {} in LimitRange {}",
                    container.name,
                    limit.written(name),
                    self.name
                ));
            }
            limits.fill_from(&self.defaults.limits);
        }
        Ok(())
    }

    pub(super) fn check(&self, sizes: &Sizes) -> Result<(), String> {
        let refuse = |who: &str, rule: String| format!("{who} breaks the {rule} in LimitRange {}", self.name);
        for item in &self.items {
            if item.r#type == "Pod" {
                item.check(&sizes.totals()).map_err(|rule| refuse("the pod", rule))?;
            } else if item.r#type == "Container" {
                for container in sizes.containers.iter().chain(&sizes.init_containers) {
                    item.check(&container.resources)
                        .map_err(|rule| refuse(&format!("container {}", container.name), rule))?;
                }
            }
        }
        Ok(())
    }
}

impl Item {
    /// Gives the rule that is broken.
    fn check(&self, Requirements { requests, limits }: &Requirements) -> Result<(), String> {
        for (name, least) in self.min.iter() {
            if requests.get(name).is_none_or(|quantity| quantity < least)
                || limits.get(name).is_some_and(|quantity| quantity < least)
            {
                return Err(format!("minimum of {} {name}", least.written(name)));
            }
        }
        for (name, most) in self.max.iter() {
            if limits.get(name).is_none_or(|quantity| quantity > most)
                || requests.get(name).is_some_and(|quantity| quantity > most)
            {
                return Err(format!("maximum of {} {name}", most.written(name)));
            }
        }
        for (name, Quantity(ratio)) in self.max_limit_request_ratio.iter() {
            let [request, limit] = [requests, limits].map(|list| list.get(name).unwrap_or_default().0);
            if request == 0 || limit == 0 || limit * 1000 > request.saturating_mul(ratio) {
                return Err(format!("maxLimitRequestRatio for {name}"));
            }
        }
        Ok(())
    }
}
