//! The `resourceGroups` of a ClusterQueue or a Cohort.

use serde::Deserialize;

use crate::api::decode::FieldError;
use crate::api::quantity::Signed;
use crate::model::{HashSet, Limits, Name, ResourceGroup};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct GroupWire {
    covered_resources: Vec<Name>,
    flavors: Vec<FlavorQuotas>,
}

#[derive(Deserialize)]
struct FlavorQuotas {
    name: Name,
    #[serde(default)]
    resources: Vec<ResourceQuota>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceQuota {
    name: Name,
    nominal_quota: Signed,
    borrowing_limit: Option<Signed>,
    lending_limit: Option<Signed>,
}

/// Whose quota it is.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    /// A cohort lends its children's quota too, so its lending limit may be above its own.
    pub is_cohort: bool,
    pub has_parent: bool,
}

pub(super) fn resource_groups(groups: &[GroupWire], owner: Owner) -> Result<Vec<ResourceGroup>, FieldError> {
    let mut resources = HashSet::default();
    let mut flavors = HashSet::default();
    let mut result = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let at = |field: &str| FieldError::at(format!("spec.resourceGroups[{index}].{field}"));
        let covered = &group.covered_resources;
        if covered.is_empty() || covered.iter().any(Name::is_empty) {
            return Err(at("coveredResources")("must name at least one resource, and no empty one".into()));
        }
        if let Some(twice) = covered.iter().find(|name| !resources.insert(*name)) {
            return Err(at("coveredResources")(format!("{twice} is covered more than once")));
        }
        if group.flavors.is_empty() {
            return Err(at("flavors")("must name at least one flavor".into()));
        }
        let mut resource_group = ResourceGroup { resources: covered.clone(), flavors: Vec::new() };
        for (place, flavor) in group.flavors.iter().enumerate() {
            let at = |field: &str| at(&format!("flavors[{place}].{field}"));
            if flavor.name.is_empty() {
                return Err(at("name")("is empty".into()));
            }
            if !flavors.insert(&flavor.name) {
                return Err(at("name")(format!("flavor {} is listed more than once", flavor.name)));
            }
            if !flavor.resources.iter().map(|quota| &quota.name).eq(covered) {
                return Err(at("resources")(format!(
                    "must be {}, in the order of coveredResources",
                    covered.join(", ")
                )));
            }
            let limits = flavor.resources.iter().enumerate().map(|(line, quota)| {
                quota.limits(owner).map_err(|(field, problem)| at(&format!("resources[{line}].{field}"))(problem))
            });
            resource_group.flavors.push((flavor.name.clone(), limits.collect::<Result<_, _>>()?));
        }
        result.push(resource_group);
    }
    Ok(result)
}

impl ResourceQuota {
    fn limits(&self, owner: Owner) -> Result<Limits, (&'static str, String)> {
        let name = &self.name;
        let amount = |field, stated: Signed| {
            stated.amount_of(name).ok_or_else(|| (field, format!("the amount of {name} is negative")))
        };
        let limit = |field, stated: Option<Signed>| match stated {
            Some(_) if !owner.has_parent => {
                let parent = if owner.is_cohort { "parentName" } else { "a cohort" };
                Err((field, format!("a limit on {name} needs {parent}")))
            }
            _ => stated.map(|stated| amount(field, stated)).transpose(),
        };
        let limits = Limits {
            nominal: amount("nominalQuota", self.nominal_quota)?,
            borrowing: limit("borrowingLimit", self.borrowing_limit)?,
            lending: limit("lendingLimit", self.lending_limit)?,
        };
        if !owner.is_cohort && limits.lending > Some(limits.nominal) {
            return Err(("lendingLimit", format!("the limit on {name} is above its nominalQuota")));
        }
        Ok(limits)
    }
}
