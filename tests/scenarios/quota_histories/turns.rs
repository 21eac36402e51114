//! Who goes first in a queue whose users take turns. It knows only bounds on what they have used.

use std::cmp::Ordering;

use super::cluster::Cluster;
use super::spec::Gang;

/// What runs counts as if it went on for a fourteenth of the default half-life.
const LOOKAHEAD_SECONDS: f64 = 12.0 * 3600.0;
/// For the decay within that time.
const LEAST_KEPT: f64 = 0.9;

fn size_of_pod(gang: &Gang) -> f64 {
    gang.ask[0] as f64 + gang.ask[1] as f64 / 1000.0
}

impl Cluster<'_> {
    /// The least and the most that the gang's user may count for in its queue, in GPU-seconds.
    fn usage_behind(&self, index: usize) -> (f64, f64) {
        let is_theirs = |gang: &&Gang| (gang.queue, gang.user) == (self.gang(index).queue, self.gang(index).user);
        let running = self.seats.iter().map(|seat| self.gang(seat.gang)).filter(is_theirs).map(size_of_pod);
        let staying = self.seats.iter().filter(|seat| !seat.is_leaving).map(|seat| self.gang(seat.gang));
        let least = staying.filter(is_theirs).map(size_of_pod).sum::<f64>() * LOOKAHEAD_SECONDS * LEAST_KEPT;
        // A pod that is shutting down may have a replacement beside it.
        let at_most =
            |gang: &Gang| 2.0 * gang.size as f64 * size_of_pod(gang) * self.now.since(gang.created).as_secs_f64();
        let past: f64 = self.setup.gangs.iter().filter(is_theirs).map(at_most).sum();
        (least, past + running.sum::<f64>() * LOOKAHEAD_SECONDS)
    }

    /// Of two gangs of one queue and priority, the lesser goes first. `None` if the bounds don't tell.
    pub fn order_of(&self, gang: usize, other: usize) -> Option<Ordering> {
        if self.gang(gang).user == self.gang(other).user {
            return Some(gang.cmp(&other));
        }
        let ((least, most), (their_least, their_most)) = (self.usage_behind(gang), self.usage_behind(other));
        (most < their_least).then_some(Ordering::Less).or((their_most < least).then_some(Ordering::Greater))
    }

    /// The other gangs of its queue and priority that wait.
    pub fn peers_of(&self, gang: usize) -> impl Iterator<Item = usize> {
        let line = |gang| (self.gang(gang).queue, self.gang(gang).priority);
        (0..self.waiting.len())
            .filter(move |&other| other != gang && self.waiting[other] > 0 && line(other) == line(gang))
    }

    pub fn has_passed_an_older_gang(&self, gang: usize) -> bool {
        self.peers_of(gang).any(|other| other < gang && self.order_of(gang, other) == Some(Ordering::Less))
    }
}
