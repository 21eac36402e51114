//! Why the flavors that a reason is not about don't help either.

use super::quota::{exceeded, flavors_of};
use crate::engine::Engine;
use crate::engine::offer::{Offer, Variant};
use crate::engine::quota::QueueId;
use crate::engine::reasons::least_variants;
use crate::model::{IndexMap, Reason};

const FLAVORS_NAMED: usize = 3;

/// Without its remedy.
fn problem_of(reason: &Reason) -> &str {
    let ends = ["; ", ". "].into_iter().filter_map(|separator| reason.detail.find(separator));
    &reason.detail[..ends.min().unwrap_or(reason.detail.len())]
}

impl Engine {
    /// `reason` is about the variant `told`.
    pub(in crate::engine) fn with_other_flavors(
        &mut self,
        mut reason: Reason,
        told: &Variant,
        offer: &Offer,
    ) -> Reason {
        let flavored = told.bills.iter().find(|bill| !bill.flavors.is_empty());
        let Some(queue) = flavored.filter(|_| !self.is_brief).map(|bill| bill.queue) else { return reason };
        let mut others = IndexMap::default();
        for variant in least_variants(offer) {
            others.entry(flavors_of(variant)).or_insert(variant);
        }
        others.shift_remove(&flavors_of(told));
        let mut sentences = Vec::new();
        for (flavors, variant) in others.into_iter().take(FLAVORS_NAMED) {
            let other = self.stops(queue, variant);
            sentences.extend(other.map(|other| format!(" With flavor {flavors}, {}.", problem_of(&other))));
        }
        for kind in &self.classes.ask(told.class).kinds {
            let groups = self.quotas.groups_for(queue, &kind.load, &self.catalog);
            for (name, _) in groups.into_iter().flat_map(|group| &group.flavors) {
                let sentence =
                    self.quotas.objection(name, &kind.shape.rules).map(|why| format!(" Flavor {name} {why}."));
                let sentence = sentence.filter(|new| sentences.len() < FLAVORS_NAMED && !sentences.contains(new));
                sentences.extend(sentence);
            }
        }
        reason.detail += &sentences.concat();
        reason
    }

    fn stops(&mut self, queue: QueueId, variant: &Variant) -> Option<Reason> {
        if let Some(reason) = self.rules_out(queue, variant) {
            return Some(reason);
        }
        let shortage = self.quotas.shortages(queue, &variant.total).next();
        match shortage {
            Some(shortage) => Some(exceeded(&self.quotas, queue, &[shortage])),
            None => self.does_not_fit(variant.class),
        }
    }
}
