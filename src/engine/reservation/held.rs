//! The reason of a gang that could start but for a hero or a starving gang.

use crate::engine::Engine;
use crate::engine::explain::quota;
use crate::engine::queue::attempt::AttemptContext;
use crate::engine::queue::flavors::{FlavorAssignment, FlavorAssignments};
use crate::engine::state::reservations::ReservationOwner;
use crate::model::{Code, Reason, count_of, format_duration};

impl Engine {
    /// Quota is judged as it would be without heroes and starving gangs, and so is a place that isn't there anyway.
    pub(in crate::engine) fn waits_among_holds(
        &mut self,
        attempt: &AttemptContext,
        assignments: &FlavorAssignments,
    ) -> Option<Reason> {
        let class = self.scheduling_queue.get(attempt.gang)?.class;
        let root = self.quotas[attempt.key.queue].root;
        let owners: Vec<ReservationOwner> = self.reservations.binding(root).map(|(owner, _)| owner.clone()).collect();
        if owners.is_empty() && self.hero_reservations.is_empty() {
            return self.waits_for(attempt, assignments);
        }
        if self.starvation.explained.0 != self.revision {
            self.starvation.explained = (self.revision, Default::default());
        }
        let head = self.scheduling_queue.blocker_of(attempt.gang);
        let known = self.starvation.explained.1.get(&class).cloned();
        let reason = known.unwrap_or_else(|| {
            let bypassable = self.bypassable_reservations(attempt.gang);
            let in_the_way: Vec<ReservationOwner> =
                owners.iter().filter(|owner| !bypassable.contains(owner)).cloned().collect();
            let reason = self.begin().open(&owners).reason_without_holds(attempt, assignments, &in_the_way);
            if !self.is_brief {
                self.starvation.explained.1.insert(class, reason.clone());
            }
            reason
        });
        let is_behind = reason.as_ref().is_none_or(|reason| reason.code > Code::BehindInQueue);
        match head.filter(|_| is_behind) {
            Some(head) => self.behind(head),
            None => reason.map(|reason| self.with_word_of_own_hold(attempt, reason)),
        }
    }

    fn with_word_of_own_hold(&self, attempt: &AttemptContext, mut reason: Reason) -> Reason {
        if self.is_starving(attempt.gang) {
            reason.detail += " What comes free is being held for it.";
        }
        reason
    }

    fn reason_without_holds(
        &mut self,
        attempt: &AttemptContext,
        assignments: &FlavorAssignments,
        in_the_way: &[ReservationOwner],
    ) -> Option<Reason> {
        let queue = attempt.key.queue;
        let possible: Vec<&FlavorAssignment> =
            assignments.least().filter(|assignment| self.rules_out(queue, assignment).is_none()).collect();
        let (payable, short): (Vec<&FlavorAssignment>, Vec<&FlavorAssignment>) =
            possible.iter().partition(|assignment| self.shortage(attempt, &assignment.total).is_none());
        if payable.iter().any(|assignment| self.has_place(assignment)) {
            return self.held_by(attempt, payable.first()?, in_the_way);
        }
        let is_cut = |assignment: &&FlavorAssignment| {
            self.quotas.shortages_before_cuts(queue, &assignment.total).next().is_none()
        };
        if let Some(assignment) = short.iter().copied().find(is_cut) {
            let shortage = self.shortage(attempt, &assignment.total)?;
            let heroes = self.heroes_in_words(self.quotas.cutters(queue));
            return Some(quota::cut(&self.quotas, queue, &shortage, &heroes));
        }
        if payable.is_empty() && !short.is_empty() {
            let shortages = short
                .iter()
                .filter_map(|assignment| self.quotas.shortages_before_cuts(queue, &assignment.total).next());
            return Some(quota::exceeded(&self.quotas, queue, &shortages.collect::<Vec<_>>()));
        }
        let rooms = self.rooms_in_heroes_use();
        let fits_without_heroes =
            |assignment: &&FlavorAssignment| self.begin().set_aside(&rooms, -1).has_place(assignment);
        if !rooms.is_empty() && payable.iter().any(fits_without_heroes) {
            let nodes = count_of(rooms.len() as u64, "node", "nodes");
            let heroes = self.heroes_in_words(self.hero_reservations.keys());
            let detail = format!(
                "the gang doesn't fit beside {heroes}, which has {nodes}. It starts when other gangs make room, or the hero ends."
            );
            return Some(Reason::new(Code::Held, detail));
        }
        self.lacks_place(payable.first().copied(), assignments)
    }

    fn held_by(
        &mut self,
        attempt: &AttemptContext,
        assignment: &FlavorAssignment,
        in_the_way: &[ReservationOwner],
    ) -> Option<Reason> {
        let stops_it = |engine: &mut Engine, owner: &ReservationOwner| {
            let mut tx = engine.begin();
            tx.close(owner).shortage(attempt, &assignment.total).is_some() || !tx.has_place(assignment)
        };
        let owner = in_the_way.iter().find(|owner| stops_it(self, owner)).or(in_the_way.first())?;
        let reservation = self.reservations.get(owner)?;
        let what = match reservation.rooms.len() {
            0 => "its quota is".to_owned(),
            count => format!("room on {} is", count_of(count as u64, "node", "nodes")),
        };
        let whom = match owner {
            ReservationOwner::Hero(policy) => self.heroes_in_words([policy]),
            ReservationOwner::Spares(policy) => format!("the spares of {}", self.heroes_in_words([policy])),
            ReservationOwner::Starving(_) => {
                let request = &self.scheduling_queue.get(self.starving_gang_of(owner)?)?.request;
                let pods = count_of(request.missing.total, "pod", "pods");
                let after = self.starvation.hold_after?;
                format!("a gang of {pods} in {} that has waited for {} or more", request.queue, format_duration(after))
            }
        };
        let left = reservation.until.map(|until| until.since(self.now).as_secs() / 60).filter(|minutes| *minutes > 0);
        let short = left.map(|amount| {
            format!(
                "scheduling.tutti.dev/max-runtime: {} or less",
                format_duration(std::time::Duration::from_secs(amount * 60))
            )
        });
        let ways: Vec<String> = short
            .into_iter()
            .chain(reservation.lends.then(|| "scheduling.tutti.dev/preemptible: \"true\"".into()))
            .collect();
        let remedy = if ways.is_empty() {
            "It starts when other room comes free".to_owned()
        } else {
            format!("It could use that with the annotation {}", ways.join(", or "))
        };
        Some(Reason::new(Code::Held, format!("the gang would fit, but {what} held for {whom}. {remedy}.")))
    }
}
