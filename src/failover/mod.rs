//! One active scheduler among several replicas.
//!
//! - `candidate` has the rules of the election, and `elector` plays them on a Lease.
//! - `standby` keeps the cluster's objects without deciding, and gives them to a new scheduler when the Lease is won.
//!
//! A [`Fence`](crate::fence::Fence) stops the writes of a leader whose time is up.

mod candidate;
mod elector;
mod standby;
#[cfg(test)]
mod tests;

use std::pin::pin;

use tokio::sync::oneshot;

use self::elector::Elector;
use self::standby::Standby;
use crate::api::ObjectKey;
use crate::extender::LeaderAddress;
use crate::live::{self, Context, Ending};

/// Stands by, and schedules once it has the Lease, until `stop` completes. An error says how it lost the Lease.
pub async fn run(
    context: Context,
    lease: ObjectKey,
    whereabouts: LeaderAddress,
    stop: impl Future<Output = ()>,
) -> Result<(), String> {
    let elector = Elector::new(context.client.clone(), lease, context.ready.clone(), whereabouts);
    let fence = elector.fence();
    let bell = elector.bell();
    let (win, won) = oneshot::channel();
    let (resign, resigned) = oneshot::channel();
    // On a thread of the runtime, so that a long step of the scheduler delays no renewal.
    let mut election = tokio::spawn(elector.run(win, resigned));
    let work = async {
        let mut stop = pin!(stop);
        let feed = tokio::select! {
            feed = Standby::new(&context.client, &context.config).take_over(won, &context.ready, &bell) => feed,
            () = &mut stop => return Ending::Settled,
        };
        tracing::info!("the watches have caught up; scheduling");
        live::run(Context { client: context.client.fenced(fence), ..context }, feed, stop).await
    };
    let ended = tokio::select! {
        ended = &mut election => ended,
        ending = work => {
            // It fails only if the election has just ended, which then says why.
            let _ = resign.send(ending);
            election.await
        }
    };
    ended.unwrap_or_else(|error| Err(format!("the election failed: {error}")))
}
