//! The `quantity` type.

use super::values::opaque;
use crate::api::quantity::Signed;
use crate::model::Amount;

const NANO: Amount = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub nanos: Amount,
    /// Kubernetes goes by how a quantity is written: `1k` is an integer, but `1000m` and `1.5Gi` are not.
    is_plain: bool,
}
opaque!(Quantity, "kubernetes.Quantity");

impl PartialEq for Quantity {
    fn eq(&self, other: &Quantity) -> bool {
        self.nanos == other.nanos
    }
}

impl Quantity {
    pub fn from_milli(milli: Amount) -> Quantity {
        Quantity { nanos: milli.saturating_mul(NANO / 1000), is_plain: milli % 1000 == 0 }
    }

    pub fn from_int(number: i64) -> Quantity {
        Quantity { nanos: Amount::from(number) * NANO, is_plain: true }
    }

    pub fn parse(text: &str) -> Option<Quantity> {
        if text.is_empty() || text.trim() != text {
            return None;
        }
        let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = split_digits(rest.strip_prefix('.').unwrap_or(rest));
        let read = |number: String| Some(Signed::parse(&format!("{sign}0{number}{suffix}")).ok()?.0);

        // `Signed` keeps thousandths, so the point moves six places, unless the number is then too large for it.
        let mut nanos = Quantity::from_milli(read(format!("{whole}.{fraction}"))?).nanos;
        if nanos.abs() < Amount::pow(10, 27) {
            let padded = format!("{fraction:0<6}");
            nanos = read(format!("{whole}{}.{}", &padded[..6], &padded[6..]))?;
        }

        let digits = whole.trim_start_matches('0').len().max(1);
        let is_plain = if let Some(place) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|s| *s == suffix) {
            let most = Quantity::from_int(i64::MAX).nanos;
            nanos = nanos.clamp(-most, most);
            fraction.is_empty() && digits + 3 * place <= 11
        } else {
            let last_digit =
                Signed::parse(&format!("1{suffix}")).ok()?.0 / Amount::pow(10, fraction.len().min(30) as u32);
            digits + fraction.len() <= 18 && last_digit >= 1000
        };
        Some(Quantity { nanos, is_plain })
    }

    pub fn as_integer(self) -> Option<i64> {
        i64::try_from(self.nanos / NANO).ok().filter(|_| self.is_plain)
    }

    pub fn as_float(self) -> f64 {
        (self.nanos / NANO) as f64 + (self.nanos % NANO) as f64 / NANO as f64
    }

    /// Adds `other` times `sign`.
    pub fn plus(self, other: Quantity, sign: Amount) -> Quantity {
        let nanos = self.nanos.saturating_add(other.nanos.saturating_mul(sign));
        Quantity { nanos, is_plain: self.is_plain && other.is_plain }
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
