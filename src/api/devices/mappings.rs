//! Kueue's `deviceClassMappings`, as the configuration has them.

use serde::Deserialize;

use super::{CelSelector, DeviceSelector, SelectorError};
use crate::api::FieldError;
use crate::model::{CPU, MEMORY, Name, PODS};

/// The name under which the devices of some classes are charged.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeviceClassMapping {
    pub name: Name,
    pub device_class_names: Vec<Name>,
    /// Without any, each device counts as one.
    #[serde(default)]
    pub sources: Vec<QuotaSource>,
}

/// What is charged for a device instead: so much of a counter, or of a capacity. It has one of the two.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuotaSource {
    counter: Option<Measure>,
    capacity: Option<Measure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Measure {
    name: Name,
    driver: Name,
    device_selector: DeviceSelector,
}

impl QuotaSource {
    pub fn is_counter(&self) -> bool {
        self.counter.is_some()
    }

    /// The name of the counter or capacity, the driver, and the selector of the devices that it is for.
    pub fn measure(&self) -> Option<(&Name, &Name, &Name)> {
        let Measure { name, driver, device_selector } = self.counter.as_ref().xor(self.capacity.as_ref())?;
        Some((name, driver, &device_selector.cel.expression))
    }
}

impl DeviceClassMapping {
    /// The error's field is within the list.
    pub fn check(all: &[DeviceClassMapping]) -> Result<(), FieldError> {
        for (index, mapping) in all.iter().enumerate() {
            let refuse = |field: &str, problem: String| Err(FieldError::at(format!("[{index}].{field}"))(problem));
            if ["", CPU, MEMORY, PODS].contains(&mapping.name.as_str())
                || mapping.name.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c))
            {
                return refuse("name", "needs a name of its own, such as example.com/gpu".into());
            }
            if mapping.device_class_names.is_empty() {
                return refuse("deviceClassNames", "needs at least one class".into());
            }
            let is_mapped = |class: &&Name| {
                let mut earlier = all[..index].iter().filter(|other| other.device_class_names.contains(class));
                earlier.any(|other| other.sources.is_empty() || mapping.sources.is_empty())
            };
            if let Some(class) = mapping.device_class_names.iter().find(is_mapped) {
                return refuse(
                    "deviceClassNames",
                    format!("{class:?} is mapped already; only mappings with sources may share a class"),
                );
            }
            for (number, source) in mapping.sources.iter().enumerate() {
                let problem = match source.measure().map(|(.., selector)| CelSelector::compile(selector)) {
                    None => "needs either counter or capacity".into(),
                    Some(Err(error)) => format!("its deviceSelector fails: {}", error.in_words()),
                    Some(Ok(_)) => continue,
                };
                return refuse(&format!("sources[{number}]"), problem);
            }
        }
        Ok(())
    }
}

impl SelectorError {
    pub fn in_words(&self) -> String {
        match self {
            SelectorError::Unsupported(what) => format!("Tutti can't honour {what}"),
            SelectorError::Failed(problem) => problem.clone(),
            SelectorError::TooCostly => "it passes its cost limit".into(),
        }
    }
}
