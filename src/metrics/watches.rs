//! Whether the view of each kind can be trusted.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::metrics::counter::Counter;

use super::sheet::Sheet;
use super::{Heartbeat, Metrics};
use crate::api::Kind;

/// In the order of [`Kind::ALL`].
pub struct Watches(Vec<Watch>);

#[derive(Default)]
struct Watch {
    is_off: AtomicBool,
    is_synced: AtomicBool,
    heard: Heartbeat,
    failures: Counter,
}

impl Default for Watches {
    fn default() -> Self {
        Watches(Kind::ALL.iter().map(|_| Watch::default()).collect())
    }
}

impl Metrics {
    /// The API server has just given a list or an event, begun a watch, or said that it doesn't serve the kind.
    pub fn watch_is_current(&self, kind: Kind) {
        let watch = &self.0.watches.0[kind as usize];
        watch.is_synced.store(true, Ordering::Relaxed);
        watch.heard.beat();
    }

    /// A kind that is switched off has no series.
    pub fn watch_is_off(&self, kind: Kind) {
        self.0.watches.0[kind as usize].is_off.store(true, Ordering::Relaxed);
    }

    pub fn watch_broke(&self, kind: Kind) {
        let watch = &self.0.watches.0[kind as usize];
        watch.is_synced.store(false, Ordering::Relaxed);
        watch.failures.inc();
    }
}

impl Watches {
    pub fn write(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let labels = |kind: &Kind| {
            [("group", kind.resource().0), ("kind", if *kind == Kind::MpiJobV1 { "MPIJob.v1" } else { kind.name() })]
        };
        let all =
            || Kind::ALL.iter().map(labels).zip(&self.0).filter(|(_, watch)| !watch.is_off.load(Ordering::Relaxed));
        let synced = all().map(|(labels, watch)| (labels, watch.is_synced.load(Ordering::Relaxed).into()));
        sheet.gauges("tutti_watch_synced", "1 if the kind is listed and being watched, or has no CRD.", synced)?;
        let ages = all().map(|(labels, watch)| (labels, watch.heard.age().as_secs_f64()));
        sheet.gauges("tutti_watch_age_seconds", "Time since the API server last answered for the kind.", ages)?;
        let failures = all().map(|(labels, watch)| (labels, watch.failures.clone()));
        sheet.family("tutti_watch_failures", "Watches that broke, and lists that failed.", failures)
    }
}
