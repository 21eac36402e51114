//! Going from one certificate to the next with no gap: the new one is trusted first, then served, and only then is
//! the old one dropped. Each replica times that by itself, so their clocks need not agree.

use std::time::Duration;

use super::certificate::{Certificate, Der};
use crate::model::Time;

/// For every API server to see the new bundle.
pub const SERVE_AFTER: Duration = Duration::from_secs(5);
/// For every replica to see the new certificate.
pub const OVERLAP: Duration = Duration::from_secs(600);
/// Against a tool that empties the Secret again and again.
pub const MAX_EARLIER: usize = 8;

pub struct Rotation {
    serving: Certificate,
    newest: Certificate,
    /// Since when `newest` is known to be in the bundle.
    trusted_since: Option<Time>,
}

impl Rotation {
    pub fn new(first: Certificate) -> Self {
        Rotation { serving: first.clone(), newest: first, trusted_since: None }
    }

    pub fn serving(&self) -> &Certificate {
        &self.serving
    }

    /// Takes the certificate that the Secret has now.
    pub fn follow(&mut self, stored: Certificate) {
        if stored.der != self.newest.der {
            self.newest = stored;
            self.trusted_since = None;
        }
    }

    /// What the API server should trust. Of what it does trust, other replicas may still serve some.
    pub fn bundle(&self, now: Time, registered: &[Der]) -> Vec<Der> {
        let is_over = self.trusted_since.is_some_and(|since| now >= since + OVERLAP);
        let needed = [&self.serving.der, &self.newest.der];
        let mut bundle = if is_over { Vec::new() } else { registered.to_vec() };
        if !needed.iter().all(|der| bundle.contains(der)) {
            bundle.drain(..bundle.len().saturating_sub(MAX_EARLIER));
        }
        for der in needed {
            if !bundle.contains(der) {
                bundle.push(der.clone());
            }
        }
        bundle
    }

    /// The configuration has the [`bundle`](Self::bundle). Says whether another certificate is to be served now.
    pub fn registered(&mut self, now: Time) -> bool {
        let is_known = now >= *self.trusted_since.get_or_insert(now) + SERVE_AFTER;
        let switches = is_known && self.serving.der != self.newest.der;
        if switches {
            self.serving = self.newest.clone();
        }
        switches
    }
}
