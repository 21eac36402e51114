//! Exact amounts of named resources.

use std::fmt;

use super::Name;
use super::accelerators::names_an_accelerator;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";

/// Millicores for CPU, whole units for the rest. It is wide enough that no cluster's sum can wrap.
pub type Amount = i128;

/// Positive amounts, sorted by name. An absent resource is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources(Vec<(Name, Amount)>);

impl Resources {
    pub fn get(&self, name: &str) -> Amount {
        self.iter().find(|(other, _)| *other == name).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, Amount)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// With so many times the other, which may be negative.
    pub fn plus(&self, other: &Resources, times: Amount) -> Resources {
        let new = other.iter().filter(|(name, _)| self.get(name) == 0).map(|(name, _)| (name, 0));
        let sum = |(name, amount): (&Name, Amount)| {
            (name.clone(), amount.saturating_add(other.get(name).saturating_mul(times)))
        };
        self.iter().chain(new).map(sum).collect()
    }

    /// Of each resource.
    pub fn larger(&self, other: &Resources) -> Resources {
        self.plus(&other.plus(self, -1), 1)
    }
}

/// Adds up amounts that have the same name.
impl<N: Into<Name>> FromIterator<(N, Amount)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, Amount)>>(entries: I) -> Self {
        let mut entries: Vec<(Name, Amount)> =
            entries.into_iter().filter(|(_, amount)| *amount > 0).map(|(name, amount)| (name.into(), amount)).collect();
        entries.sort();
        entries.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(later.1);
            }
            same
        });
        entries.shrink_to_fit();
        Resources(entries)
    }
}

/// Reads like `8 nvidia.com/gpu, 4 cpu and 16Gi memory`. The slot that every pod takes goes without saying.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<_> = self.iter().filter(|(name, _)| *name != PODS).collect();
        entries.sort_by_key(|(name, _)| (!names_an_accelerator(name), !is_extended_resource(name)));
        if entries.is_empty() {
            return f.write_str("room for a pod");
        }
        for (index, (name, amount)) in entries.iter().enumerate() {
            let separator = match index {
                0 => "",
                _ if index + 1 == entries.len() => " and ",
                _ => ", ",
            };
            write!(f, "{separator}{} {name}", format_amount(name, *amount))?;
        }
        Ok(())
    }
}

/// Whether it is none of Kubernetes' own, as a device plugin's is.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/')
}

/// Writes an amount exactly, as a Kubernetes quantity.
pub fn format_amount(name: &str, amount: Amount) -> String {
    if name == CPU {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let in_bytes = name == MEMORY || name.ends_with("storage") || name.starts_with("hugepages-");
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((1..=6).map(|power| Amount::pow(1024, power)));
    let decimal = ["k", "M", "G", "T", "P", "E"].into_iter().zip((1..=6).map(|power| Amount::pow(1000, power)));
    let unit = binary.chain(decimal).filter(|(_, unit)| in_bytes && amount != 0 && amount % unit == 0);
    match unit.max_by_key(|(_, unit)| *unit) {
        Some((suffix, unit)) => format!("{}{suffix}", amount / unit),
        None => amount.to_string(),
    }
}

/// The same for thousandths of a device's capacity, whose unit is not known.
pub fn format_thousandths(amount: Amount) -> String {
    match amount % 1000 {
        0 if amount % (1000 << 10) == 0 => format_amount(MEMORY, amount / 1000),
        _ => format_amount(CPU, amount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_read_as_people_write_them() {
        let asked = Resources::from_iter([(CPU, 500), (CPU, 1000), (MEMORY, 16 << 30), ("amd.com/gpu", 8), (PODS, 1)]);
        assert_eq!(asked.to_string(), "8 amd.com/gpu, 1500m cpu and 16Gi memory");
        assert_eq!(format_amount(MEMORY, 2_000_000_000), "2G");
    }
}
