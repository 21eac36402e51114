//! Why a gang may wait though it could start or preempt. It goes by what has happened on the API server.

use std::time::Duration;

use super::cluster::{Claim, Cluster};
use super::history::History;
use super::policy::{Victim, outranks, seats_of};

const SETTLE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(300);

impl History {
    /// A victim is on its way back into line, or the gang has lost its room to other queues twice, and not long ago.
    pub fn may_pause(&self, cluster: &Cluster, claim: &Claim) -> bool {
        let is_returning = self.losses.iter().any(|&(victim, _, at)| {
            cluster.now.since(at) < SETTLE && cluster.waiting[victim] == 0 && outranks(&self.setup, victim, claim.gang)
        });
        let to_others =
            |&&(victim, by, _): &&(usize, usize, _)| victim == claim.gang && cluster.gang(by).queue != claim.queue;
        let last = self.losses.iter().filter(to_others).enumerate().skip(1).last();
        is_returning
            || last.is_some_and(|(earlier, (.., at))| cluster.now.since(*at) <= PATIENCE * (1 << (earlier - 1).min(8)))
    }

    /// Whether the gang may leave these victims alone for now.
    pub fn may_put_off(&self, cluster: &Cluster, claim: &Claim, plan: &[Victim]) -> bool {
        let is_fresh = |time| cluster.now.since(time) < SETTLE;
        let is_unsettled = self.losses.iter().any(|&(victim, _, at)| victim == claim.gang && is_fresh(at))
            || cluster.seats.iter().any(|seat| is_fresh(seat.since) && cluster.gang(claim.gang).created < seat.since);
        // Each step ends with a change, which may be what gave the gang its victims.
        let has_evidence = self.setup.gangs.iter().filter(|gang| gang.has_left).count() >= 3;
        let is_patient = has_evidence
            && cluster.now.since(self.changed_at) < PATIENCE
            && self.says(claim.gang, "preemption.patience");
        let mut others =
            (0..cluster.waiting.len()).filter(|&other| other != claim.gang).flat_map(|other| cluster.claims(other));
        let has_rival = others.any(|other| {
            !other.is_elastic && outranks(&self.setup, other.gang, claim.gang) && cluster.fits(&other, seats_of(plan))
        });
        is_unsettled || is_patient || has_rival
    }

    fn says(&self, gang: usize, words: &str) -> bool {
        self.reasons.get(&gang).is_some_and(|reason| reason.contains(words))
    }
}
