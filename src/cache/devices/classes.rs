//! The DeviceClasses: which devices are in each, under which name they are counted, and what they cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::pools::Listed;
use crate::api::{CelSelector, DeviceClass, DeviceClassMapping, DeviceView, SelectorError, qualified};
use crate::model::{Amount, DEVICE_CLASS_KEY, DeviceCost, DeviceShare, Name, Time};

/// What compiling one byte of a selector is taken to cost, in the units of its evaluation.
const COST_PER_BYTE: u64 = 5;

/// The class of the claim through which a pod joins one of NVIDIA's ComputeDomains.
pub const CHANNEL_CLASS: &str = "compute-domain-default-channel.nvidia.com";

/// A selector, and what went wrong with it.
pub type Failure = (Name, SelectorError);

/// Selectors that must all hold. Each is compiled when it is first needed.
#[derive(Default)]
pub struct Selectors(Vec<(Name, Option<Result<CelSelector, SelectorError>>)>);

impl Selectors {
    pub fn new(expressions: &[Name]) -> Selectors {
        Selectors(expressions.iter().map(|expression| (expression.clone(), None)).collect())
    }

    pub fn matches(&mut self, device: &DeviceView<'_>, spent: &mut u64) -> Result<bool, Failure> {
        for (expression, compiled) in &mut self.0 {
            let compiled = compiled.get_or_insert_with(|| {
                *spent += COST_PER_BYTE * expression.len() as u64;
                CelSelector::compile(expression)
            });
            let result = compiled.as_mut().map_err(|error| error.clone()).and_then(|one| one.matches(device, spent));
            // It would cost as much again for every other device.
            if result == Err(SelectorError::TooCostly) {
                *compiled = Err(SelectorError::TooCostly);
            }
            if !result.map_err(|error| (expression.clone(), error))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Class {
    created: Time,
    spec: Arc<DeviceClass>,
    selectors: Selectors,
}

/// A mapping, and one of its sources.
pub type SourceIndex = (usize, usize);

#[derive(Default)]
pub struct Classes {
    all: BTreeMap<Name, Class>,
    /// By extended resource, the class that backs it.
    backers: BTreeMap<Name, Name>,
    mappings: Vec<DeviceClassMapping>,
    /// Each with its driver.
    sources: Vec<(SourceIndex, Name, Selectors)>,
}

fn own_key(class: &Name) -> Name {
    smol_str::format_smolstr!("{DEVICE_CLASS_KEY}{class}")
}

fn whole_units(thousandths: Amount) -> Amount {
    (thousandths + 999) / 1000
}

impl Classes {
    pub fn new(mappings: &[DeviceClassMapping]) -> Classes {
        let mut sources = Vec::new();
        for (index, mapping) in mappings.iter().enumerate() {
            for (number, (_, driver, selector)) in
                (0..).zip(mapping.sources.iter().filter_map(|source| source.measure()))
            {
                sources.push(((index, number), driver.clone(), Selectors::new(std::slice::from_ref(selector))));
            }
        }
        Classes { mappings: mappings.to_vec(), sources, ..Classes::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.all.keys()
    }

    pub fn get(&self, name: &Name) -> Option<&Arc<DeviceClass>> {
        self.all.get(name).map(|class| &class.spec)
    }

    /// Says whether anything has changed.
    pub fn set(&mut self, name: &Name, new: Option<(Time, Arc<DeviceClass>)>) -> bool {
        if self.all.get(name).map(|class| (class.created, class.spec.clone())) == new {
            return false;
        }
        let new = new.map(|(created, spec)| Class { created, selectors: Selectors::new(&spec.selectors), spec });
        crate::cache::put(&mut self.all, name, new);
        // The newest class wins, and then the first by name.
        let mut by_age: Vec<_> = self.all.iter().collect();
        by_age.sort_by_key(|(name, class)| (class.created, Reverse(*name)));
        let backers =
            by_age.into_iter().filter_map(|(name, class)| Some((class.spec.extended_resource.clone()?, name.clone())));
        self.backers = backers.collect();
        true
    }

    pub fn backers(&self) -> &BTreeMap<Name, Name> {
        &self.backers
    }

    /// Whether some node may have the resource only because of its devices.
    pub fn may_provide(&self, resource: &Name) -> bool {
        self.backers.contains_key(resource)
            || resource.starts_with(DEVICE_CLASS_KEY)
            || self.mappings.iter().any(|mapping| mapping.name == *resource)
    }

    /// The classes that have the device, and those whose selectors fail on it.
    pub fn of_device(&mut self, device: &DeviceView<'_>) -> Vec<(Name, Option<Failure>)> {
        let verdict = |(name, class): (&Name, &mut Class)| match class.selectors.matches(device, &mut 0) {
            Ok(matches) => matches.then(|| (name.clone(), None)),
            Err(failure) => Some((name.clone(), Some(failure))),
        };
        self.all.iter_mut().filter_map(verdict).collect()
    }

    /// The mappings' sources that are for the device.
    pub fn sources_for(&mut self, device: &DeviceView<'_>) -> Vec<SourceIndex> {
        let of_driver = self.sources.iter_mut().filter(|(_, driver, _)| driver == device.driver);
        of_driver
            .filter_map(|(index, _, selectors)| (selectors.matches(device, &mut 0) == Ok(true)).then_some(*index))
            .collect()
    }

    fn extended_name(&self, class: &Name) -> Option<&Name> {
        self.get(class)?.extended_resource.as_ref().filter(|resource| self.backers.get(*resource) == Some(class))
    }

    fn mappings_of(&self, class: &Name) -> impl Iterator<Item = (usize, &DeviceClassMapping)> {
        self.mappings.iter().enumerate().filter(move |(_, mapping)| mapping.device_class_names.contains(class))
    }

    fn mapped_name(&self, class: &Name) -> Option<Name> {
        self.mappings_of(class).find(|(_, mapping)| mapping.sources.is_empty()).map(|(_, mapping)| mapping.name.clone())
    }

    /// The names that nodes may count the class's cards under, the best first. A hero's floors need it to be the quota's.
    pub fn card_names(&self, class: &Name) -> [Option<Name>; 3] {
        [self.mapped_name(class), self.extended_name(class).cloned(), Some(own_key(class))]
    }

    /// For a request of the class. The device may be unknown.
    pub fn cost_of(&self, class: &Name, device: Option<(&Listed, &DeviceShare)>) -> DeviceCost {
        let taken = device.into_iter().flat_map(|(listed, share)| {
            let capacities = listed.device.spec.capacities.iter().enumerate();
            capacities.map(|(index, capacity)| (&capacity.name, *share.amounts().get(index).unwrap_or(&capacity.value)))
        });
        let taken: Vec<(&Name, Amount)> = taken.collect();
        let by_capacity =
            taken.iter().map(|(name, amount)| (format!("{name}.{}", own_key(class)).into(), whole_units(*amount)));
        let keys = by_capacity.chain([(own_key(class), 1)]).collect();
        let mut measured = Vec::new();
        for (index, mapping) in self.mappings_of(class) {
            let Some((listed, _)) = device else { break };
            let sources =
                listed.sources.iter().filter(|(of, _)| *of == index).map(|(_, number)| &mapping.sources[*number]);
            for (source, (name, driver, _)) in sources.filter_map(|source| Some((source, source.measure()?))) {
                let counters = listed
                    .device
                    .spec
                    .consumes
                    .iter()
                    .filter(|(_, counter, _)| counter == name)
                    .map(|(.., amount)| *amount);
                let capacities = taken.iter().filter(|(other, _)| qualified(driver, other) == qualified(driver, name));
                let amount =
                    if source.is_counter() { counters.max() } else { capacities.map(|(_, amount)| *amount).max() };
                measured.extend(amount.map(|amount| (mapping.name.clone(), whole_units(amount))));
            }
        }
        let is_measured = self.mappings_of(class).any(|(_, mapping)| !mapping.sources.is_empty());
        // A device that no source is for must not be free of charge.
        if measured.is_empty() && (device.is_some() || !is_measured) {
            let name = self.mapped_name(class).or_else(|| self.extended_name(class).cloned());
            let own = || (class != CHANNEL_CLASS).then(|| own_key(class));
            measured.extend(name.or_else(own).map(|name| (name, 1)));
        }
        DeviceCost { quota: measured.into_iter().collect(), keys }
    }
}
