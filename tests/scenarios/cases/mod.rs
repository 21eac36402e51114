//! Faults that users of other batch schedulers have reported. Each test has the name of one, and plays its exact input
//! in every [`Way`] that can say it: with each kind of gang and of queue, and with a restart in the middle or without.
//!
//! "Stale standby" needs two replicas and a Lease, and is `stale_standby` in `tests/e2e/failover.rs`. The memory of
//! "Growth under churn" is measured by a benchmark; here, no table grows.

mod accounting;
mod gangs;
mod load;
mod losses;
mod preemption;
mod waiting;
pub mod ways;

use serde_json::{Value, json};
use tutti::api::Kind;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use self::ways::*;
use crate::api_server::text;
use crate::queues::assert_mentions;
use crate::world::World;
