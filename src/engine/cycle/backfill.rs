//! Lets work use reserved room if it can't delay the owner, may be evicted, or is declared or likely to end in time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::evaluate::{Proposal, evaluate};
use crate::engine::queue::{
    Attempt, EquivalenceClass, EquivalenceClassId, attempt_of, bypassable_reservations, has_place,
};
use crate::engine::reservation::BackfillOpening;
use crate::engine::state::{MEDIAN, Owner, Quantile, Reservation};
use crate::engine::{Decision, Effort, Engine};
use crate::model::{Amount, BackfillTerms, GangId, HashMap, Time, Urgency};

/// What looking at an equivalence class or an allocation is taken to cost, in the solver's steps.
const STEPS_PER_LOOK: u64 = 30;
/// After a scan of more than so many, the next one waits for a time that grows with their number.
const LOOKS_WITHOUT_PAUSE: usize = 256;
const PAUSE_PER_LOOK: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// So many of a class's first gangs are looked at, besides its shortest and its youngest.
const GANGS_PER_CLASS: usize = 16;
/// How long a gang is taken to run, beside a starving one, while its queue has finished too little to tell.
const FIRST_GUESS: Duration = Duration::from_hours(6);

/// When the waiting gangs were last looked through in vain, and when that is worth doing again.
#[derive(Clone, Default)]
pub struct BackfillScan {
    revision: u64,
    paused_until: Time,
    guess_again_at: Option<Time>,
}

/// Why a gang may use all of a reservation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BackfillGround {
    /// The owner could evict it.
    Evictable,
    /// Work like it has ended in such time.
    Guessed,
    /// It has said that it ends in time, or may be evicted, and is held to that.
    Promised,
}

/// What a gang may use of the reservations that it can't pass.
#[derive(Default, PartialEq)]
struct BackfillAccess {
    whole: Vec<(Owner, BackfillGround)>,
    /// The starving gangs of whose reservations it may use the spare part.
    spare: Vec<GangId>,
    passes_any: bool,
}

pub(super) struct BackfillAdmission {
    proposal: Proposal,
    grounds: Vec<(Owner, BackfillGround)>,
}

/// The openings of starving gangs, each worked out when it is first needed.
#[derive(Default)]
struct BackfillOpenings {
    by_gang: BTreeMap<GangId, Option<BackfillOpening>>,
    looks: usize,
}

impl Engine {
    /// When a scan is due though nothing has happened.
    pub(in crate::engine) fn next_backfill(&self) -> Option<Time> {
        let BackfillScan { revision, paused_until, guess_again_at } = self.backfill_scan;
        self.state.reservations.gathering().next()?;
        let due = if revision == self.state.revision { guess_again_at?.max(paused_until) } else { paused_until };
        Some(due).filter(|due| *due > self.state.now)
    }

    /// It is for when no gang can start in the ordinary way.
    pub(super) fn backfill(&mut self, effort: &mut Effort) -> Option<Decision> {
        let (now, BackfillScan { revision, paused_until, guess_again_at }) = (self.state.now, &self.backfill_scan);
        let has_news = *revision != self.state.revision || guess_again_at.is_some_and(|at| at <= now);
        if !has_news || now < *paused_until || self.state.reservations.gathering().next().is_none() {
            return None;
        }
        let mut openings = BackfillOpenings { looks: self.pending.classes.len(), ..BackfillOpenings::default() };
        let candidates = self.backfill_candidates(&mut openings);
        effort.spend(STEPS_PER_LOOK * openings.looks as u64);
        for gang in candidates {
            self.pending.refresh_pod_sets(&mut self.state, gang);
            if let Some(admission) = self.try_backfill(gang, &mut openings, effort) {
                return self.commit_backfill(gang, admission);
            }
        }
        let pause = PAUSE_PER_LOOK.saturating_mul(openings.looks.saturating_sub(LOOKS_WITHOUT_PAUSE) as u32);
        let guess_again_in = openings.by_gang.values().flatten().filter_map(|opening| opening.guess_again_in).min();
        self.backfill_scan = BackfillScan {
            revision: self.state.revision,
            paused_until: now + pause.min(LONGEST_PAUSE),
            guess_again_at: guess_again_in.map(|span| now + span),
        };
        None
    }

    /// For a gang that would otherwise evict.
    pub(super) fn backfill_instead(&mut self, gang: GangId, effort: &mut Effort) -> Option<BackfillAdmission> {
        self.state.reservations.gathering().next()?;
        self.classes_that_would_fit([self.pending.get(gang)?.class].into_iter()).first()?;
        self.try_backfill(gang, &mut BackfillOpenings::default(), effort)
    }

    pub(super) fn commit_backfill(&mut self, gang: GangId, admission: BackfillAdmission) -> Option<Decision> {
        for (owner, _) in &admission.grounds {
            match owner {
                Owner::Preemptor(preemptor) => {
                    self.warnings.get_mut(preemptor).into_iter().for_each(|warning| _ = warning.guests.insert(gang))
                }
                _ => self.starvation.note_guest(&self.state, owner, gang),
            }
        }
        let has_promised = admission.grounds.iter().any(|(_, ground)| *ground == BackfillGround::Promised);
        self.commit_proposal(gang, admission.proposal, has_promised)
    }

    /// It takes no more liberty than it needs, since a guest is watched, and a promise is enforced.
    fn try_backfill(
        &mut self,
        gang: GangId,
        openings: &mut BackfillOpenings,
        effort: &mut Effort,
    ) -> Option<BackfillAdmission> {
        let attempt = attempt_of(&self.state, &self.pending, gang)?;
        let attempt = Attempt { may_preempt: false, bypasses_reservations: true, ..attempt };
        let BackfillAccess { whole, spare, .. } = self.access_of(gang, openings);
        let bypassable = bypassable_reservations(&self.state, &self.pending, gang);
        let mut limits: Vec<BackfillGround> =
            whole.iter().map(|(_, ground)| *ground).chain([BackfillGround::Evictable]).collect();
        limits.sort_unstable();
        limits.dedup();
        limits.into_iter().find_map(|limit| {
            let grounds: Vec<_> = whole.iter().filter(|(_, ground)| *ground <= limit).cloned().collect();
            let open: Vec<Owner> = grounds.iter().map(|(owner, _)| owner.clone()).collect();
            let mut tx = self.state.begin_for(gang);
            tx.open(&bypassable).open(&open);
            for starving in spare.iter().filter(|&&starving| !open.contains(&Owner::Starving(starving))) {
                let BackfillOpening { spare_rooms, spare_quota: (queue, sum), .. } =
                    openings.by_gang[starving].as_ref()?;
                tx.set_aside(spare_rooms, -1).open_quota(*queue, sum);
            }
            let proposal = evaluate(&mut tx, &mut self.pending, &attempt, effort).ok()?;
            let is_early = self.scale_ups.is_premature(&tx, gang, &proposal.nodes(), proposal.count());
            (!is_early).then_some(BackfillAdmission { proposal, grounds })
        })
    }

    fn access_of(&mut self, gang: GangId, openings: &mut BackfillOpenings) -> BackfillAccess {
        let Some(root) = self.pending.class_of(gang).map(|class| class.root) else { return BackfillAccess::default() };
        let bypassable = bypassable_reservations(&self.state, &self.pending, gang);
        let binding = self.state.reservations.binding(root).map(|(owner, _)| owner);
        let owners: Vec<Owner> = binding.filter(|owner| !bypassable.contains(owner)).cloned().collect();
        let mut access = BackfillAccess { passes_any: !bypassable.is_empty(), ..BackfillAccess::default() };
        for owner in owners {
            let mut opening = None;
            if let Owner::Starving(starving) = owner {
                let BackfillOpenings { by_gang, looks } = openings;
                let work_out = || self.starvation.opening_of(&mut self.state, &self.pending, starving, looks);
                opening = by_gang.entry(starving).or_insert_with(work_out).as_ref();
                let has_spare =
                    |opening: &BackfillOpening| !opening.spare_rooms.is_empty() || !opening.spare_quota.1.is_empty();
                access.spare.extend(opening.is_some_and(has_spare).then_some(starving));
            }
            let ground = self.state.reservations.get(&owner).and_then(|held| self.ground_for(gang, held, opening));
            access.whole.extend(ground.map(|ground| (owner, ground)));
        }
        access
    }

    /// Only a starving gang's reservation has an opening.
    fn ground_for(
        &self,
        gang: GangId,
        reservation: &Reservation,
        opening: Option<&BackfillOpening>,
    ) -> Option<BackfillGround> {
        let (class, request) = self.pending.class_of(gang).zip(self.pending.request_of(gang))?;
        let is_evictable = |opening: &BackfillOpening| {
            class.assignments.least().all(|assignment| opening.reach.would_cover(&self.state, gang, &assignment.total))
        };
        if opening.is_some_and(is_evictable) {
            return Some(BackfillGround::Evictable);
        }
        // A gang that runs already can't be held to a promise for its further members alone.
        let BackfillTerms { runtime, preemptible, has_overrun, is_long_running, later_rounds, .. } =
            match class.key.is_initial_admission {
                true => request.backfill,
                false => BackfillTerms { runtime: None, preemptible: false, ..request.backfill },
            };
        let left = reservation.until.map(|until| until.since(self.state.now));
        if preemptible && reservation.lends {
            Some(BackfillGround::Promised)
        } else if let Some(runtime) = runtime {
            let ends_in_time = left >= Some(runtime) || opening.is_some_and(|opening| runtime < opening.horizon);
            ends_in_time.then_some(BackfillGround::Promised)
        } else {
            // A sweep keeps its room from task to task.
            let in_all = |task: Duration| task.saturating_mul(later_rounds.saturating_add(1));
            let is_likely = match opening {
                Some(opening) => {
                    in_all(self.guess_runtime(class, opening.quantile).unwrap_or(FIRST_GUESS)) < opening.horizon
                }
                // A hero evicts what it has misjudged, so it takes guests for as long as it lends its room.
                None => {
                    reservation.lends && self.guess_runtime(class, MEDIAN).is_some_and(|task| left > Some(in_all(task)))
                }
            };
            (is_likely && !has_overrun && !is_long_running).then_some(BackfillGround::Guessed)
        }
    }

    fn guess_runtime(&self, class: &EquivalenceClass, quantile: Quantile) -> Option<Duration> {
        let pod_sets = self.pending.pod_sets.pod_sets(class.key.sets_id);
        let is_divisible = pod_sets.has_surplus() || pod_sets.is_elastic();
        let sizes = pod_sets.batches.iter().map(|batch| {
            pod_sets.sets[batch.pod_set].load.request.accelerators()
                * Amount::from(if is_divisible { 1 } else { batch.count })
        });
        self.state.runtimes.guess(&self.state.quotas[class.key.queue].key, sizes.sum(), quantile)
    }

    /// With every reservation open. That rules out most, and those with equal pod sets share the look at the nodes.
    fn classes_that_would_fit(&mut self, classes: impl Iterator<Item = EquivalenceClassId>) -> Vec<EquivalenceClassId> {
        let mut tx = self.state.begin();
        tx.open_gathering();
        let mut places = HashMap::default();
        let would_fit = |class: &EquivalenceClassId| {
            let EquivalenceClass { key, assignments, .. } = &self.pending.classes[*class];
            key.urgency == Urgency::Normal
                && key.hero_role.policy().is_none()
                && assignments.least().any(|assignment| {
                    tx.quotas.can_pay(key.queue, &assignment.total)
                        && *places.entry(assignment.sets_id).or_insert_with(|| has_place(&mut tx, assignment))
                })
        };
        classes.filter(would_fit).collect()
    }

    /// In the order of their turns. Of the gangs of an equivalence class that may use the same room, only the first.
    fn backfill_candidates(&mut self, openings: &mut BackfillOpenings) -> Vec<GangId> {
        let classes: Vec<_> = self.pending.classes.keys().collect();
        let mut candidates = Vec::new();
        for id in self.classes_that_would_fit(classes.into_iter()) {
            let class = &self.pending.classes[id];
            let queue_rank = class.queue_rank.clone();
            let gangs = class.tickets().take(GANGS_PER_CLASS).map(|(_, gang)| gang).chain(class.youngest());
            let mut gangs: Vec<GangId> = gangs.chain(class.shortest()).collect();
            gangs.retain(|&gang| {
                self.pending.blocker_of(gang).is_none()
                    && self.returning.victim_due_back(&self.state, &self.pending, gang).is_none()
            });
            // Priority and a declared runtime are all that sets them apart.
            gangs.dedup_by_key(|gang| {
                self.pending.request_of(*gang).map(|request| (request.rank.priority, request.backfill))
            });
            let mut seen = vec![BackfillAccess::default()];
            for gang in gangs {
                let access = self.access_of(gang, openings);
                openings.looks += 1;
                if !seen.contains(&access) {
                    seen.push(access);
                    candidates
                        .extend(self.pending.request_of(gang).map(|request| (queue_rank.clone(), request.rank, gang)));
                }
            }
        }
        candidates.sort_unstable();
        let mut gangs: Vec<GangId> = candidates.into_iter().map(|(.., gang)| gang).collect();
        self.pending.order_within_queues(&mut gangs);
        gangs
    }
}
