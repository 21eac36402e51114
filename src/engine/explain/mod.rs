//! Why a gang in line has not been placed. Nothing here runs unless someone asks.

mod held;
pub mod quota;
mod waiting;

pub use waiting::{ReasonDetail, never_starts, why_waiting, would_never_fit};
