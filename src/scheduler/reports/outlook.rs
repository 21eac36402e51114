//! What lies ahead of a waiting gang, for its status and for `tutti explain`.

use crate::engine::{Forecast, Obstruction};
use crate::model::{Code, GangId, NoEstimate, Outlook, Remedy, Start};
use crate::scheduler::Scheduler;

/// Finding a remedy may place the gang some thirty times.
const MOST_PODS_FOR_QUICK_REMEDIES: u32 = 5_000;

impl Scheduler {
    /// It may copy the engine, up to [`Forecast::MAX_BULK`].
    pub fn forecast(&self) -> Forecast {
        self.engine.forecast_all(&self.hero_holds())
    }

    /// Without remedies, and at a cost that doesn't grow with the cluster. A gang that is not in line has none.
    pub fn outlook(&self, id: GangId, code: Code, forecast: &Forecast) -> Option<Outlook> {
        let (queue, ahead) = self.engine.place_of(id, Outlook::PLACES)?;
        let place = (ahead < Outlook::PLACES).then_some(ahead as u32 + 1);
        let start =
            self.start_given(id, code, || place.map_or(Start::Unknown(NoEstimate::TooFar), |_| forecast.start_of(id)));
        Some(Outlook { queue: queue.to_string(), place, start, remedies: Vec::new() })
    }

    /// From a forecast of its own, which looks much further ahead.
    pub fn start_of(&self, id: GangId, code: Code) -> Start {
        match self.engine.place_of(id, 0) {
            Some(_) => self.start_given(id, code, || self.engine.forecast_one(id, &self.hero_holds())),
            None => Start::Unknown(NoEstimate::NotInLine),
        }
    }

    fn start_given(&self, id: GangId, code: Code, forecast: impl FnOnce() -> Start) -> Start {
        self.start_as_hero(id).unwrap_or_else(|| match code {
            Code::NeverFits => Start::Unknown(NoEstimate::NeverFits),
            Code::AwaitingPreemption => Start::Soon,
            _ => forecast(),
        })
    }

    /// Those that are cheap enough to try between two decisions.
    pub fn quick_remedies(&mut self, id: GangId) -> Vec<Remedy> {
        let is_small = self.engine.request_of(id).is_some_and(|request| request.pods() <= MOST_PODS_FOR_QUICK_REMEDIES);
        if is_small { self.engine.smaller_requests(id) } else { Vec::new() }
    }

    /// What its user can do comes before what takes an administrator.
    pub fn all_remedies(&mut self, id: GangId) -> Vec<Remedy> {
        [self.engine.smaller_requests(id), self.engine.better_terms(id), self.engine.grants(id)].concat()
    }

    /// For a scheduler that only looks: gives the gang the place that the running one has published, if only the order
    /// in which gangs were first seen stands between the two.
    pub fn break_tie(&mut self, id: GangId, place: u32) {
        self.engine.move_among_equals(id, place.saturating_sub(1) as usize);
    }

    pub fn obstructions(&mut self, id: GangId) -> Vec<Obstruction> {
        self.engine.obstructions(id)
    }
}
