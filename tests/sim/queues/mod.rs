//! Quota and preemption.

mod accounting;
mod admission;
mod defaults;
mod examples;
mod input;
mod kueue_preemption;
mod kueue_quota;
mod lost_work;
mod preemption;
mod volcano;
pub mod words;
