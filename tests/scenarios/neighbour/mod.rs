//! How little is asked of the API server, and how that changes when it is busy.

mod backlog;
pub mod crowd;
mod pace;
mod quiet;
