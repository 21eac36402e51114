//! The forecast behind the estimates that gangs are told, and how often it is worth making.

use std::time::Duration;

use super::{Reporter, SETTLE};
use crate::engine::{Forecast, has_pending_gangs};
use crate::model::{Outlook, Time};
use crate::scheduler::{Scheduler, forecast_starts};

/// With these gaps, forecasts take a small and steady part of the loop's time on a cluster of any size.
const GAP_PER_ITEM: Duration = Duration::from_micros(200);
const GAP_PER_THOUSAND_STEPS: Duration = Duration::from_millis(4);

#[derive(Default)]
pub struct Forecaster {
    pub forecast: Forecast,
    revision: u64,
    not_before: Time,
}

impl Reporter {
    pub(super) fn next_forecast(&self, scheduler: &Scheduler) -> Option<Time> {
        let is_outdated = self.forecaster.revision != scheduler.revision();
        (is_outdated && !self.waiting.is_empty()).then_some(self.forecaster.not_before)
    }

    /// Gangs whose estimates it changes are reviewed.
    pub(super) fn forecast_if_due(&mut self, now: Time, scheduler: &Scheduler) {
        let forecaster = &mut self.forecaster;
        if forecaster.revision == scheduler.revision() || now < forecaster.not_before {
            return;
        }
        let old = std::mem::replace(&mut forecaster.forecast, forecast_starts(scheduler));
        let items = forecaster.forecast.bulk as u32;
        let thousands = (forecaster.forecast.steps / 1000) as u32;
        let gap = GAP_PER_ITEM.saturating_mul(items) + GAP_PER_THOUSAND_STEPS.saturating_mul(thousands);
        // With nobody in line it has cost nothing, and the first to come should not be told from it.
        let gap = if has_pending_gangs(&scheduler.engine().pending) { gap.max(SETTLE) } else { Duration::ZERO };
        forecaster.revision = scheduler.revision();
        forecaster.not_before = now + gap;
        if old.is_as_blank_as(&forecaster.forecast) {
            return;
        }
        for &gang in &self.waiting {
            let told = self.records.get(gang).and_then(|record| record.last_reported.as_ref()?.outlook.as_ref());
            if told.is_some_and(|outlook| outlook.place.is_some())
                && !old.start_of(gang).is_about(forecaster.forecast.start_of(gang), now)
            {
                self.reviews.set_no_later_than(gang, now + SETTLE);
            }
        }
    }
}

/// Remedies follow from the numbers of the reason, and are no news by themselves.
pub fn is_news(old: Option<&Outlook>, new: Option<&Outlook>, now: Time) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => {
            (&old.queue, old.place) != (&new.queue, new.place) || !old.start.is_about(new.start, now)
        }
        (old, new) => old.is_some() != new.is_some(),
    }
}
