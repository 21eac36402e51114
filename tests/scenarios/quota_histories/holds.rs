//! Who may have room that no bound pod shows. It goes by the API server and the actions under way. Of the scheduler,
//! it believes only since when a gang asks for nodes.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::time::Duration;

use tutti::api::{ADMISSION, Kind, SUSPENDED};
use tutti::scheduler::Action;

use super::cluster::Cluster;
use super::history::History;
use super::spec::index_of;
use crate::api_server::text;
use tutti::messages::asked_since;

/// The default of `queueing.holdAfter`, less the second to which creation times are rounded.
const STARVES_AFTER: Duration = Duration::from_secs(15 * 60 - 1);

impl History {
    pub fn count_under_way(&self, gang: usize, wanted: fn(&Action) -> bool) -> usize {
        let actions = self.world.in_flight.iter().map(|(_, action)| action);
        actions.filter(|action| wanted(action) && index_of(&action.object().key.name) == gang).count()
    }

    /// For how many pods its queue is charged, beside those that are bound.
    pub fn pods_held_for(&self, cluster: &Cluster, index: usize) -> RangeInclusive<usize> {
        let gang = cluster.gang(index);
        let job = self.world.api.get(Kind::Job, &gang.name);
        let asks = |action: &Action| matches!(action, Action::Resume { change, .. } if change.admission.is_some_and(|record| record.asked.is_some()));
        if self.count_under_way(index, asks) > 0 {
            return 0..=0;
        }
        // These steps come before a Job is resumed, be it to ask for nodes or to start.
        let is_being_remade = self.count_under_way(index, |action| matches!(action, Action::SetNodeSelectors { .. }))
            > 0
            || job.is_some_and(|job| {
                text(&job["metadata"]["annotations"][ADMISSION]).contains("asked=")
                    && (job["spec"]["suspend"] == true
                        || self.count_under_way(index, |action| matches!(action, Action::Suspend { .. })) > 0)
            });
        if is_being_remade {
            return 0..=gang.size;
        }
        if self.count_under_way(index, |action| matches!(action, Action::Resume { .. })) > 0 {
            let mark = job.and_then(|job| job["metadata"]["annotations"][SUSPENDED].as_str());
            // After a rollback it may be resumed just to try again.
            return if mark.is_none_or(|mark| mark == "Preempted") { gang.size } else { 0 }..=gang.size;
        }
        let binds = self.count_under_way(index, |action| matches!(action, Action::Bind { .. }));
        // A member that is lost leaves its room to the one that replaces it.
        let is_stopping = cluster.seats_where(|seat| seat.gang == index && seat.is_leaving) != 0;
        let missing = gang.minimum.saturating_sub(cluster.running(index).count_ones() as usize);
        let is_recovering = cluster.is_partial(index) || is_stopping && !gang.has_left;
        binds..=if is_recovering { binds.max(missing) } else { binds }
    }

    /// Call it before each step. A gang can be promised room that is coming free, and tell nobody.
    pub fn note_nominees(&mut self) {
        let cluster = self.cluster();
        let leaving = cluster.leaving();
        if leaving == 0 {
            return self.nominees.clear();
        }
        let claims: Vec<_> = (0..cluster.waiting.len()).flat_map(|gang| cluster.claims(gang)).collect();
        let fit_later: Vec<_> = claims.iter().filter(|claim| cluster.fits(claim, leaving)).collect();
        // What is free now may be promised to another.
        let is_contested = fit_later.len() > 1 || !self.holders(&cluster).is_empty();
        let nominees = fit_later.iter().filter(|claim| is_contested || !cluster.fits(claim, 0));
        let gangs: Vec<usize> = nominees.map(|claim| claim.gang).collect();
        self.nominees.extend(gangs);
    }

    /// Whether a node has come since a gang began to ask for some, and may be kept for it.
    pub fn is_any_node_kept(&self, cluster: &Cluster) -> bool {
        let newest = self.world.api.all(Kind::Node).map(|node| text(&node["metadata"]["creationTimestamp"])).max();
        let reasons = self.reasons.iter().filter(|(gang, _)| cluster.waiting[**gang] > 0);
        reasons.filter_map(|(_, reason)| asked_since(reason)).any(|(_, since)| newest >= Some(since))
    }

    /// With all at rest there are none, so room that the scheduler then keeps shows as a gang that waits in vain.
    pub fn holders(&self, cluster: &Cluster) -> Vec<usize> {
        let is_promised = |gang: usize| {
            let is_coming = cluster.leaving() != 0 || !self.world.in_flight.is_empty();
            is_coming && cluster.waiting[gang] > 0 && (self.owed.contains(&gang) || self.nominees.contains(&gang))
        };
        let holds = |gang: usize| is_promised(gang) || *self.pods_held_for(cluster, gang).end() > 0;
        (0..cluster.waiting.len()).filter(|&gang| holds(gang)).collect()
    }

    pub fn is_starving(&self, cluster: &Cluster, index: usize) -> bool {
        let gang = cluster.gang(index);
        let lacks_minimum = cluster.waiting[index] > 0 && (cluster.running(index).count_ones() as usize) < gang.minimum;
        self.setup.holds_for_starving && lacks_minimum && cluster.now.since(gang.created) >= STARVES_AFTER
    }

    /// A higher priority passes a starving gang's hold, and so does the minimum of an earlier gang of its queue.
    pub fn may_be_held_back(&self, cluster: &Cluster, index: usize, is_elastic: bool) -> bool {
        let gang = cluster.gang(index);
        (0..cluster.waiting.len()).filter(|&other| other != index && self.is_starving(cluster, other)).any(|other| {
            let starving = cluster.gang(other);
            let is_earlier = gang.queue == starving.queue
                && gang.priority == starving.priority
                && cluster.order_of(index, other) == Some(Ordering::Less);
            is_elastic || !(gang.priority > starving.priority || is_earlier)
        })
    }
}
