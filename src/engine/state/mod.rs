//! What the cluster has, and who uses it.
//!
//! - `cluster` has the nodes and what is free on each. `free_index`, `filters`, `topology_index` and `domain_capacity`
//!   are its indexes.
//! - `allocations` has the room that each pod takes, `admitted` groups that by gang, and `allocate` changes both.
//! - `quota` has the queue tree and what each queue uses, and `reservations` what is saved up.
//! - `transaction` pretends changes to all of that, and `trial` is the solver's lighter form of it.

pub mod admitted;
pub mod allocate;
pub mod allocations;
pub mod amounts;
pub mod cluster;
pub mod domain_capacity;
pub mod filters;
pub mod free_index;

mod invariants;
pub mod memo;
pub mod quota;
pub mod reservations;
pub mod stranding;
pub mod topology_index;
pub mod transaction;
pub mod trial;
