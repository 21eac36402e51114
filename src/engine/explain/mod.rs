//! Why a gang in line has not been placed. Nothing here runs unless someone asks.

mod held;
mod overpromise;
pub mod quota;
mod waiting;

pub use overpromise::overpromises;
pub use waiting::{ReasonDetail, never_starts, why_waiting, would_borrow, would_never_fit};
