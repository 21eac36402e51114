//! `tutti ui`: the cluster on a page. It only reads.
//!
//! `rights` finds out what the caller may see, and the watches keep that in the `view`. Whenever the view changes, an
//! `overview` is made of it. `routes` answers requests, from those two and from a record, and `pages` draws the answers.

mod overview;
mod pages;
mod rights;
mod routes;
mod view;

pub use rights::Rights;
pub use routes::{Cluster, Site};
