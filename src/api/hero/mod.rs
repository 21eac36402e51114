//! HeroPolicies, and what Tutti writes for them on nodes and victims.
//!
//! The CRD's schema is generated from the types of the spec and the status. Their doc comments are its descriptions.

mod marks;
mod policy;
mod status;

pub(super) use marks::read_hold;
pub use marks::{EVICT_AT, EvictAt, HOLD, HOLD_TAINT, PLAN, PROTECTED, SCALE_DOWN_MARKS, hold_text, is_hold_taint};
pub(super) use policy::{HeroWire, stand_in};
pub use status::{DonorStatus, HeroCondition, HeroPhase, HeroStatus, PlanStatus, VictimStatus};

use std::sync::Arc;

use crate::model::HeroPolicy;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeroObject {
    /// The error names the field.
    pub policy: Result<Arc<HeroPolicy>, String>,
    pub generation: i64,
    pub status: HeroStatus,
}

impl HeroObject {
    pub fn holds_nodes(&self) -> bool {
        self.status.plan.as_ref().is_some_and(|plan| !plan.id.is_empty())
    }
}
