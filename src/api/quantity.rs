//! Kubernetes quantities, read exactly.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};

use super::meta::pairs;
use crate::model::{Amount, CPU, Name, Resources, format_amount};

/// Larger quantities count as this much. It is far above `1E`, and billions of them add up without wrapping.
const CEILING: Amount = 1 << 90;

/// Thousandths of a unit, rounded up, as the API server stores them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quantity(pub Amount);

impl Quantity {
    pub fn parse(text: &str) -> Result<Quantity, String> {
        Some(Signed::parse(text)?.0)
            .filter(|milli| *milli >= 0)
            .map(Quantity)
            .ok_or_else(|| format!("{text:?} is negative"))
    }

    /// Rounds up to millicores or whole units.
    pub fn amount_of(self, resource: &str) -> Amount {
        if resource == CPU { self.0 } else { (self.0 + 999) / 1000 }
    }

    pub fn written(self, resource: &str) -> String {
        format_amount(resource, self.amount_of(resource))
    }
}

/// A [`Quantity`] where a negative one is a fault to report, and leaves the rest of the object readable.
#[derive(Clone, Copy)]
pub(super) struct Signed(pub Amount);

impl Signed {
    /// `None` if it is negative.
    pub fn amount_of(self, resource: &str) -> Option<Amount> {
        (self.0 >= 0).then(|| Quantity(self.0).amount_of(resource))
    }

    pub fn parse(text: &str) -> Result<Signed, String> {
        let invalid = || format!("{text:?} is not a quantity; write it like 2, 500m, 1.5 or 64Gi");
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(invalid());
        }
        let (tens, twos) = scale(suffix).ok_or_else(invalid)?;

        // Long multiplication on the decimal digits stays exact however many there are.
        let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        let mut carry = 0_u128;
        for digit in &mut digits {
            carry += u128::from(*digit) << twos;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }

        let shift = tens.saturating_add(3).saturating_sub(fraction.len() as i64);
        let (dropped, kept) = digits.split_at(digits.len().min(shift.min(0).unsigned_abs() as usize));
        let appended = std::iter::repeat_n(&0, shift.clamp(0, 40) as usize);
        let truncated =
            kept.iter().rev().chain(appended).fold(0, |sum, &digit| CEILING.min(sum * 10 + Amount::from(digit)));
        let milli = CEILING.min(truncated + Amount::from(dropped.iter().any(|&digit| digit != 0)));
        Ok(Signed(if trimmed.starts_with('-') { -milli } else { milli }))
    }
}

/// The powers of ten and of two that a suffix stands for.
fn scale(suffix: &str) -> Option<(i64, u32)> {
    let place = |suffixes: &[&str]| suffixes.iter().position(|other| *other == suffix);
    if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((3 * place as i64 - 9, 0));
    }
    if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((0, 10 * place as u32 + 10));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 0))
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber(Quantity::parse))
    }
}

impl<'de> Deserialize<'de> for Signed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber(Signed::parse))
    }
}

struct StringOrNumber<T>(fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for StringOrNumber<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity, such as 2, 500m or 64Gi")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Quantities by resource, not yet rounded. An explicit zero differs from an absent entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) struct ResourceList(#[serde(deserialize_with = "pairs")] Vec<(Name, Quantity)>);

impl ResourceList {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, quantity)| *quantity)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, Quantity)> {
        self.0.iter().map(|(name, quantity)| (name, *quantity))
    }

    pub fn set(&mut self, name: &Name, quantity: Quantity) {
        self.combine(name, quantity, |_, new| new);
    }

    pub fn add(&mut self, other: &ResourceList) {
        for (name, quantity) in other.iter() {
            self.combine(name, quantity, |old, new| CEILING.min(old + new));
        }
    }

    pub fn raise_to(&mut self, other: &ResourceList) {
        for (name, quantity) in other.iter() {
            self.combine(name, quantity, Amount::max);
        }
    }

    /// Takes from `other` the resources that have no entry here.
    pub fn fill_from(&mut self, other: &ResourceList) {
        for (name, quantity) in other.iter() {
            self.combine(name, quantity, |old, _| old);
        }
    }

    fn combine(&mut self, name: &Name, quantity: Quantity, merge: impl Fn(Amount, Amount) -> Amount) {
        match self.0.iter_mut().find(|(other, _)| other == name) {
            Some((_, existing)) => existing.0 = merge(existing.0, quantity.0),
            None => self.0.push((name.clone(), quantity)),
        }
    }

    /// Rounds up to millicores and whole units.
    pub fn rounded(&self) -> Resources {
        self.iter().map(|(name, milli)| (name.clone(), milli.amount_of(name))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_exactly() {
        let exa = Amount::pow(10, 21);
        for (text, milli) in [
            ("1", 1000),
            ("+1.", 1000),
            (".5", 500),
            ("500m", 500),
            ("1n", 1),
            ("1500u", 2),
            ("0.0001", 1),
            ("-0", 0),
            ("1E3", 1_000_000),
            ("1e-3", 1),
            ("1E", exa),
            ("1.5Gi", 1000 * (3 << 29)),
            ("0.1Ki", 102_400),
            ("4Ei", 1000 << 62),
            ("1.000000000000000000000000000000000000000000000001", 1001),
            ("1e-9223372036854775808", 1),
            ("0e999", 0),
            ("1e9223372036854775807", CEILING),
        ] {
            assert_eq!(Quantity::parse(text), Ok(Quantity(milli)), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_quantity_is_refused() {
        for text in ["", ".", "Gi", "1GB", "1K", "1.2.3", "1 Gi", "1e", "1e1.5", "-1", "1,5", "１"] {
            assert!(Quantity::parse(text).is_err(), "{text}");
        }
    }
}
