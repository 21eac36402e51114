//! What every part of the scheduler works with: the view of the cluster, the engine, and the ways to act.

use std::sync::Arc;

use slotmap::SecondaryMap;

use super::extender::ExtenderState;
use super::gang::Lifecycle;
use super::writes::{Pace, PendingWrites};
use super::{Alarm, Output, Timers};
use crate::cache::Cache;
use crate::config::Config;
use crate::engine::Engine;
use crate::model::{GangId, PreemptionDelays, Time};

pub struct Context {
    pub config: Arc<Config>,
    pub cache: Cache,
    pub engine: Engine,
    pub lifecycles: SecondaryMap<GangId, Lifecycle>,
    pub writes: PendingWrites,
    /// A bind goes out only when this lets it.
    pub extender: ExtenderState,
    pub pace: Pace,
    pub timers: Timers<Alarm>,
    pub output: Output,
    pub now: Time,
    pub stopping: bool,
    /// Whether it has recovered what an earlier scheduler left.
    pub has_decided: bool,
}

impl Context {
    pub fn new(config: Arc<Config>) -> Context {
        let (queueing, accelerators) = (&config.queueing, config.accelerators.clone());
        let mut engine =
            Engine::new(config.placement.strategy, queueing.default_order, queueing.hold_after, accelerators);
        let crate::config::Preemption { patience, min_runtime, notice, .. } = config.preemption;
        engine.state.set_delays(PreemptionDelays { patience, min_runtime, notice });
        engine.state.usage.half_life = config.fair_sharing.half_life;
        engine.scale_ups.set_limit(config.asks_for_nodes().then_some(config.autoscaling.max_node_provision_time));
        Context {
            engine,
            cache: Cache::new(config.clone()),
            config,
            lifecycles: SecondaryMap::new(),
            writes: PendingWrites::default(),
            extender: ExtenderState::default(),
            pace: Pace::default(),
            timers: Timers::default(),
            output: Output::default(),
            now: Time::default(),
            stopping: false,
            has_decided: false,
        }
    }
}
