//! What `/metrics` serves. `docs/operations.md` lists it, and its names are a public interface.
//!
//! A scrape never touches the scheduler. Events are counted as they happen, and the state of gangs, queues and nodes
//! comes from the last `census`, which the `recorder` takes in short slices between the loop's steps.

mod census;
mod counters;
mod gauges;
mod heartbeat;
mod process;
mod recorder;
mod sheet;
mod watches;

pub use heartbeat::Heartbeat;
pub use recorder::Recorder;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;

use self::census::Census;
use self::counters::Counters;
use self::process::Process;
use self::sheet::Sheet;
use self::watches::Watches;

#[derive(Clone, Default)]
pub struct Metrics(Arc<Shared>);

#[derive(Default)]
struct Shared {
    counters: Counters,
    watches: Watches,
    process: Process,
    heartbeat: Heartbeat,
    is_leader: AtomicBool,
    is_ready: AtomicBool,
    /// It is locked only to swap or copy the pointer.
    census: Mutex<Arc<Census>>,
}

impl Metrics {
    pub fn heartbeat(&self) -> Heartbeat {
        self.0.heartbeat.clone()
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.0.is_ready.store(is_ready, Ordering::Relaxed);
    }

    /// In Prometheus' text format.
    pub fn page(&self) -> String {
        let mut registry = Registry::default();
        let mut page = String::new();
        registry.register_collector(Box::new(self.clone()));
        if prometheus_text::encode(&mut page, &registry).is_err() {
            tracing::warn!("some metrics can't be written");
        }
        page
    }

    fn census(&self) -> MutexGuard<'_, Arc<Census>> {
        self.0.census.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let shared = &self.0;
        let sheet = &mut Sheet(encoder);
        let flag = |flag: &AtomicBool| f64::from(flag.load(Ordering::Relaxed));
        sheet.gauges("tutti_build_info", "Always 1.", [([("version", env!("CARGO_PKG_VERSION"))], 1.0)])?;
        sheet.gauge("tutti_leader", "1 if this replica schedules, and 0 if it stands by.", flag(&shared.is_leader))?;
        sheet.gauge("tutti_ready", "1 if /readyz passes.", flag(&shared.is_ready))?;
        sheet.gauge(
            "tutti_loop_age_seconds",
            "Time since the loop last came round.",
            shared.heartbeat.age().as_secs_f64(),
        )?;
        shared.counters.write(sheet)?;
        shared.watches.write(sheet)?;
        let census = self.census().clone();
        census.write(sheet)?;
        shared.process.write(sheet)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}
