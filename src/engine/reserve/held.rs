//! The reason of a gang that could start but for a hero or a starving gang.

use super::Holder;
use crate::engine::Engine;
use crate::engine::admit::Suit;
use crate::engine::explain::quota;
use crate::engine::offer::{Offer, Variant};
use crate::engine::reasons::least_variants;
use crate::model::{Code, Reason, count_of, format_duration};

impl Engine {
    /// Quota is judged as it would be without heroes and starving gangs, and so is a place that isn't there anyway.
    pub(in crate::engine) fn waits_among_holds(&mut self, suit: &Suit, offer: &Offer) -> Option<Reason> {
        let (lane, root) = (self.line.get(suit.gang)?.lane, self.quotas[suit.plea.queue].root);
        let holders: Vec<Holder> = self.reserves.binding(root).map(|(holder, _)| holder.clone()).collect();
        if holders.is_empty() && self.estates.is_empty() {
            return self.waits_for(suit, offer);
        }
        if self.reserves.explained.0 != self.revision {
            self.reserves.explained = (self.revision, Default::default());
        }
        let head = self.line.blocker_of(suit.gang);
        let known = self.reserves.explained.1.get(&lane).cloned();
        let reason = known.unwrap_or_else(|| {
            let rights = self.rights(suit.gang);
            let in_the_way: Vec<Holder> = holders.iter().filter(|own| !rights.contains(own)).cloned().collect();
            let reason = self.with_opened(&holders, |engine| engine.reason_without_holds(suit, offer, &in_the_way));
            if !self.is_brief {
                self.reserves.explained.1.insert(lane, reason.clone());
            }
            reason
        });
        let is_behind = reason.as_ref().is_none_or(|own| own.code > Code::BehindInQueue);
        match head.filter(|_| is_behind) {
            Some(head) => self.behind(head),
            None => reason.map(|reason| self.with_word_of_own_hold(suit, reason)),
        }
    }

    fn with_word_of_own_hold(&self, suit: &Suit, mut reason: Reason) -> Reason {
        if self.is_starving(suit.gang) {
            reason.detail += " What comes free is being held for it.";
        }
        reason
    }

    fn reason_without_holds(&mut self, suit: &Suit, offer: &Offer, in_the_way: &[Holder]) -> Option<Reason> {
        let queue = suit.plea.queue;
        let possible: Vec<&Variant> =
            least_variants(offer).filter(|own| self.rules_out(queue, own).is_none()).collect();
        let (payable, short): (Vec<&Variant>, Vec<&Variant>) =
            possible.iter().partition(|own| self.shortage(suit, &own.total).is_none());
        if payable.iter().any(|own| self.has_place(own)) {
            return self.held_by(suit, payable.first()?, in_the_way);
        }
        let is_cut = |own: &&Variant| self.quotas.shortages_before_cuts(queue, &own.total).next().is_none();
        if let Some(variant) = short.iter().copied().find(is_cut) {
            let shortage = self.shortage(suit, &variant.total)?;
            let heroes = self.heroes_in_words(self.quotas.cutters(queue));
            return Some(quota::cut(&self.quotas, queue, &shortage, &heroes));
        }
        if payable.is_empty() && !short.is_empty() {
            let shortages = short.iter().filter_map(|own| self.quotas.shortages_before_cuts(queue, &own.total).next());
            return Some(quota::exceeded(&self.quotas, queue, &shortages.collect::<Vec<_>>()));
        }
        let rooms = self.rooms_in_heroes_use();
        if !rooms.is_empty()
            && self.with_set_aside(&rooms, -1, |engine| payable.iter().any(|own| engine.has_place(own)))
        {
            let (nodes, heroes) =
                (count_of(rooms.len() as u64, "node", "nodes"), self.heroes_in_words(self.estates.keys()));
            let detail = format!(
                "the gang doesn't fit beside {heroes}, which has {nodes}. It starts when other gangs make room, or the hero ends."
            );
            return Some(Reason::new(Code::Held, detail));
        }
        self.lacks_place(payable.first().copied(), offer)
    }

    fn held_by(&mut self, suit: &Suit, variant: &Variant, in_the_way: &[Holder]) -> Option<Reason> {
        let stops_it = |engine: &mut Engine, holder: &Holder| {
            engine.charge_reservation(holder, 1);
            let is_stopped = engine.shortage(suit, &variant.total).is_some() || !engine.has_place(variant);
            engine.charge_reservation(holder, -1);
            is_stopped
        };
        let holder = in_the_way.iter().find(|holder| stops_it(self, holder)).or(in_the_way.first())?;
        let own = self.reserves.get(holder)?;
        let what = match own.rooms.len() {
            0 => "its quota is".to_owned(),
            count => format!("room on {} is", count_of(count as u64, "node", "nodes")),
        };
        let whom = match holder {
            Holder::Hero(policy) => self.heroes_in_words([policy]),
            Holder::Spares(policy) => format!("the spares of {}", self.heroes_in_words([policy])),
            Holder::Starving(_) => {
                let demand = &self.line.get(self.starver_of(holder)?)?.demand;
                let (pods, after) = (count_of(demand.missing.total, "pod", "pods"), self.starvation.hold_after?);
                format!("a gang of {pods} in {} that has waited for {} or more", demand.queue, format_duration(after))
            }
        };
        let left = own.until.map(|until| until.since(self.now).as_secs() / 60).filter(|minutes| *minutes > 0);
        let short = left.map(|own| {
            format!(
                "scheduling.tutti.dev/max-runtime: {} or less",
                format_duration(std::time::Duration::from_secs(own * 60))
            )
        });
        let ways: Vec<String> =
            short.into_iter().chain(own.lends.then(|| "scheduling.tutti.dev/preemptible: \"true\"".into())).collect();
        let remedy = match ways.is_empty() {
            true => "It starts when other room comes free".to_owned(),
            false => {
                format!("It could use that with the annotation {}", ways.join(", or "))
            }
        };
        Some(Reason::new(Code::Held, format!("the gang would fit, but {what} held for {whom}. {remedy}.")))
    }
}
