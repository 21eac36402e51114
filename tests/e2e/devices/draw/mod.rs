//! Random pairs. They keep clear of what depends on the order of kube-scheduler's search, and of its old faults.

mod extended;
mod hardware;
mod pools;
mod requests;

use fastrand::Rng;
use serde_json::json;

use self::Feature::*;
use super::pair::{MOST_DEVICES, Pair, Pool};
use super::selectors::{ATTRIBUTES, GUARDS, QUANTITIES, VERSIONS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    SeveralPools,
    IncompletePool,
    PoolNodeSelector,
    PerDeviceNodes,
    Template,
    SharedClaim,
    TwoClaims,
    FirstAvailable,
    MatchAttribute,
    DistinctAttribute,
    All,
    AttributeSelector,
    QuantitySelector,
    VersionSelector,
    GuardedSelector,
    SelectorError,
    Configuration,
    AdminAccess,
    ExtendedResource,
    ImplicitName,
    InitContainers,
    DevicePlugin,
    Taints,
    TaintRule,
    Partitions,
    Capacity,
    BindingConditions,
    StaleGeneration,
    Taken,
}

/// A feature, the first minor version on which it is drawn, and how to add it.
type Recipe = (Feature, u32, fn(&mut Pair, &mut Rng));

/// They are applied in this order: later ones change what earlier ones have made.
const RECIPES: &[Recipe] = &[
    (SeveralPools, 34, pools::several),
    (IncompletePool, 35, pools::incomplete),
    (PoolNodeSelector, 34, pools::node_selector),
    (PerDeviceNodes, 34, pools::per_device),
    (Template, 34, |_, _| ()),
    (SharedClaim, 34, |_, _| ()),
    (TwoClaims, 34, requests::second_claim),
    (FirstAvailable, 34, requests::first_available),
    (MatchAttribute, 34, requests::match_attribute),
    (DistinctAttribute, 34, requests::distinct_attribute),
    (All, 34, requests::all),
    (AttributeSelector, 34, |pair, dice| requests::select(pair, dice, ATTRIBUTES)),
    (QuantitySelector, 34, |pair, dice| requests::select(pair, dice, QUANTITIES)),
    (VersionSelector, 34, |pair, dice| requests::select(pair, dice, VERSIONS)),
    (GuardedSelector, 34, |pair, dice| requests::select(pair, dice, GUARDS)),
    (SelectorError, 34, requests::selector_error),
    (Configuration, 34, requests::configuration),
    (AdminAccess, 34, requests::admin_access),
    (ExtendedResource, 34, extended::explicit),
    // 1.34 binds such a pod without any devices.
    (ImplicitName, 37, extended::implicit),
    (InitContainers, 34, extended::init_containers),
    (DevicePlugin, 34, extended::device_plugin),
    (Taints, 34, hardware::taints),
    (TaintRule, 37, hardware::taint_rule),
    (Partitions, 34, hardware::partitions),
    (Capacity, 34, hardware::capacity),
    (BindingConditions, 34, hardware::binding_conditions),
    (StaleGeneration, 34, pools::stale),
    (Taken, 34, hardware::taken),
];

const OF_CLAIMS: &[Feature] = &[
    Template,
    SharedClaim,
    TwoClaims,
    FirstAvailable,
    MatchAttribute,
    DistinctAttribute,
    All,
    AttributeSelector,
    QuantitySelector,
    VersionSelector,
    GuardedSelector,
    SelectorError,
    Configuration,
    AdminAccess,
];
const EXTENDED: &[Feature] = &[ExtendedResource, ImplicitName, InitContainers, DevicePlugin];

/// No pair has a feature together with one of those beside it.
const CLASHES: &[(Feature, &[Feature])] = &[
    (PoolNodeSelector, &[PerDeviceNodes]),
    (ExtendedResource, EXTENDED),
    (ImplicitName, EXTENDED),
    (InitContainers, EXTENDED),
    // The two pods would compete.
    (SharedClaim, EXTENDED),
    (SharedClaim, &[Template]),
    // Within one pod, kube-scheduler lets admin access use up devices, counters and capacity.
    (AdminAccess, EXTENDED),
    (AdminAccess, &[FirstAvailable, Partitions, Capacity]),
    (All, &[Capacity]),
    // Whether kube-scheduler meets the error would depend on where it looks first.
    (SelectorError, &[Taken, AdminAccess]),
];

/// The same, for faults of 1.34.
const OLD_CLASHES: &[(Feature, &[Feature])] = &[
    // It doesn't give back the counters of a device that it passes over, and draws them for each share.
    (Partitions, &[Taints, MatchAttribute, DistinctAttribute, Capacity]),
    // It doesn't compare values, so it can't be trusted to keep two shares apart.
    (DistinctAttribute, &[Capacity]),
    // If it allocates anything for a pod, it also allocates what the plugin serves.
    (DevicePlugin, OF_CLAIMS),
];

pub fn features(minor: u32) -> Vec<Feature> {
    RECIPES.iter().filter(|(_, since, _)| minor >= *since).map(|&(feature, ..)| feature).collect()
}

/// The features take turns. In every third turn each stands alone.
pub fn draw(number: usize, minor: u32, dice: &mut Rng) -> Pair {
    let mut others = features(minor);
    let (turn, first) = (number / others.len(), number % others.len());
    let mut pair = Pair { name: format!("p{number}"), minor, features: vec![others.remove(first)], ..Pair::default() };
    dice.shuffle(&mut others);
    for other in others.into_iter().take(turn % 3 * 3 / 2) {
        let mut clashes = CLASHES.iter().chain(OLD_CLASHES.iter().filter(|_| pair.is_old()));
        let clash = |(one, rest): &(Feature, &[Feature])| {
            (*one == other && rest.iter().any(|&it| pair.has(it))) || (pair.has(*one) && rest.contains(&other))
        };
        if !clashes.any(clash) {
            pair.features.push(other);
        }
    }

    let devices = (0..dice.usize(3..=MOST_DEVICES)).map(|index| hardware::device(index, dice)).collect();
    let reach = json!({"nodeName": pair.name});
    pair.pools.push(Pool { name: pair.name.clone(), reach, devices, is_split: dice.u8(..4) == 0, ..Pool::default() });
    let has_any = |features: &[Feature]| features.iter().any(|&feature| pair.has(feature));
    if has_any(OF_CLAIMS) || !has_any(EXTENDED) {
        requests::first_claim(&mut pair, dice);
    }
    for (feature, _, add) in RECIPES {
        if pair.has(*feature) {
            add(&mut pair, dice);
        }
    }
    pair
}
