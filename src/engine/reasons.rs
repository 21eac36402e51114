//! Why a gang in line has not been placed. Nothing here runs unless someone asks.

use super::Engine;
use super::admit::Suit;
use super::classes::ClassId;
use super::explain::{When, code_of, explain, quota};
use super::offer::{Offer, Variant};
use super::quota::QueueId;
use super::relations::Surroundings;
use super::solve::{Refusal, Solver};
use super::trial::Trial;
use crate::model::{Code, Demand, GangId, Reason, count_of};

/// Those for the fewest members that the gang can start with.
pub(super) fn least_variants(offer: &Offer) -> impl Iterator<Item = &Variant> {
    let variants = if offer.smallest.is_empty() { &offer.variants } else { &offer.smallest };
    variants.iter().filter(|variant| !variant.is_generous)
}

impl Engine {
    pub fn explain(&mut self, gang: GangId) -> Option<Reason> {
        let (suit, offer) = (self.suit(gang)?, self.line.lane_of(gang)?.offer.clone());
        if let Some(reason) = self.never_starts(suit.plea.queue, &offer) {
            return Some(reason);
        }
        if suit.is_pledged {
            let pods = count_of(self.awaited_by(gang).count() as u64, "pod has", "pods have");
            let detail = format!("room and quota are held for the gang, and it starts when {pods} shut down.");
            return Some(Reason::new(Code::AwaitingPreemption, detail));
        }
        self.as_seen_by(gang, |engine| engine.waits_among_holds(&suit, &offer))
    }

    /// The `NeverFits` reason of a gang that is not in line, if it has one.
    pub fn would_never_fit(&mut self, gang: GangId, demand: &Demand) -> Option<Reason> {
        let (plea, _) = self.plead(gang, demand)?;
        let offer = self.make_offer(&plea);
        let reason = self.never_starts(plea.queue, &offer);
        self.retract(&offer);
        self.classes.release(plea.class);
        reason
    }

    pub(super) fn never_starts(&mut self, queue: QueueId, offer: &Offer) -> Option<Reason> {
        let reasons: Option<Vec<(Reason, &Variant)>> =
            least_variants(offer).map(|variant| Some((self.rules_out(queue, variant)?, variant))).collect();
        // Where one flavor lacks quota and another lacks nodes, nodes would help.
        match reasons?.into_iter().min_by_key(|(reason, _)| !reason.more_nodes_would_help) {
            Some((reason, variant)) if !offer.is_partial => Some(self.with_other_flavors(reason, variant, offer)),
            _ => offer.obstacle.clone(),
        }
    }

    pub(super) fn rules_out(&mut self, queue: QueueId, variant: &Variant) -> Option<Reason> {
        match self.quotas.beyond_reach(queue, &variant.total) {
            Some((pair, asked)) => Some(quota::beyond_reach(&self.quotas, queue, pair, asked)),
            None => Some(quota::in_flavors(self.never_fits(variant.class)?, variant)),
        }
    }

    pub(super) fn waits_for(&mut self, suit: &Suit, offer: &Offer) -> Option<Reason> {
        let queue = suit.plea.queue;
        let possible: Vec<&Variant> =
            least_variants(offer).filter(|own| self.rules_out(queue, own).is_none()).collect();
        let with_quota = possible.iter().find(|variant| self.shortage(suit, &variant.total).is_none());
        if with_quota.is_none() && !possible.is_empty() {
            let shortages: Vec<_> = possible.iter().filter_map(|variant| self.shortage(suit, &variant.total)).collect();
            return Some(quota::exceeded(&self.quotas, queue, &shortages));
        }
        if let Some(head) = self.line.blocker_of(suit.gang) {
            return self.behind(head);
        }
        self.lacks_place(with_quota.copied(), offer)
    }

    pub(super) fn lacks_place(&mut self, with_quota: Option<&Variant>, offer: &Offer) -> Option<Reason> {
        match with_quota {
            Some(variant) if !offer.is_partial || offer.variants.iter().any(|own| own.is_generous) => {
                let reason = quota::in_flavors(self.does_not_fit(variant.class)?, variant);
                Some(self.with_other_flavors(reason, variant, offer))
            }
            _ => Some(Reason::new(
                Code::SearchLimit,
                "there are too many ways to choose its members and flavors, and none of those tried fits. \
                 Name a flavor in the pods' nodeSelector, or make the pods more alike.",
            )),
        }
    }

    pub(super) fn behind(&mut self, head: GangId) -> Option<Reason> {
        let (demand, lane) = (&self.line.get(head)?.demand, self.line.lane_of(head)?);
        let (pods, priority) = (count_of(demand.missing.total, "pod", "pods"), demand.rank.priority.0);
        let (state, remedy) = match self.never_starts(lane.plea.queue, &lane.offer.clone()) {
            Some(_) => ("can never fit", "that gang is deleted or nodes are added"),
            None => ("is waiting for room", "the gangs ahead have started"),
        };
        let detail = format!(
            "the queue is StrictFIFO, and its first gang ({pods}, priority {priority}) {state}. \
             This one gets its turn when {remedy}, or sooner with a higher priority."
        );
        Some(Reason::new(Code::BehindInQueue, detail))
    }

    /// Why it doesn't fit the empty cluster.
    pub(super) fn never_fits(&mut self, class: ClassId) -> Option<Reason> {
        let (class, epoch) = (&mut self.classes.all[class], self.empty.epoch());
        // A claim that is missing or not bound yet says nothing about the cluster.
        if class.ask.kinds.iter().any(|kind| kind.shape.rules.unusable_claim.is_some()) {
            return None;
        }
        if class.never_fits.as_ref().is_none_or(|(judged_at, _)| *judged_at != epoch) {
            let around = Surroundings { residents: None, namespaces: &self.namespaces, storage: &self.storage };
            let mut solver = Solver::new(Trial::new(&mut self.empty), &class.ask, around);
            let proof = solver.check().err().filter(|refusal| *refusal != Refusal::SearchLimit);
            class.never_fits =
                Some((epoch, proof.map(|proof| explain(&mut solver, &self.catalog, &proof, When::Ever))));
        }
        class.never_fits.as_ref()?.1.clone()
    }

    pub(super) fn does_not_fit(&mut self, class: ClassId) -> Option<Reason> {
        let class = &mut self.classes.all[class];
        if class.explained.as_ref().is_none_or(|(explained_at, _)| *explained_at != self.revision) {
            let around =
                Surroundings { residents: Some(&self.residents), namespaces: &self.namespaces, storage: &self.storage };
            let mut solver = Solver::new(Trial::new(&mut self.cluster), &class.ask, around);
            let refusal = solver.refresh(class.refusal.as_ref())?;
            if self.is_brief {
                return Some(Reason::new(code_of(&refusal), ""));
            }
            class.explained = Some((self.revision, explain(&mut solver, &self.catalog, &refusal, When::Now)));
        }
        Some(class.explained.as_ref()?.1.clone())
    }
}
