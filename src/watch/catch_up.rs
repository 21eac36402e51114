//! Proves that a watch has seen every write up to now, as a new leader must before it decides.

use std::time::Duration;

use tokio::time::timeout;

use super::Watcher;
use super::listing::{PAGE_SIZE, Position, page};
use crate::client::RequestError;
use crate::model::Name;

/// The API server sends a bookmark two seconds before it ends a watch, give or take one.
const SHORT_WATCH_SECONDS: u32 = 3;
const CATCH_UP_WITHIN: Duration = Duration::from_secs(5);

impl Watcher {
    pub(super) fn is_called(&self) -> bool {
        self.roll_call.as_ref().is_some_and(|call| *call.borrow())
    }

    /// Completes when there is a roll call that it has not answered.
    pub(super) async fn called(&self) {
        if let Some(mut call) = self.roll_call.clone()
            && call.wait_for(|&is_called| is_called).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    /// A read without a version is of the present. A few objects are simply read again. For many, it is enough that the
    /// watch reaches the version of such a read.
    pub(super) async fn catch_up(&mut self, version: &mut Name) -> Result<(), RequestError> {
        let present = page(&self.client, &self.path, &Position::default(), 1, |_| ()).await?;
        let goal = present.resource_version.parse().ok().filter(|_| present.remaining_item_count >= PAGE_SIZE.into());
        if goal.is_some() && !has_reached(version, goal) {
            drop(timeout(CATCH_UP_WITHIN, self.watch(version, SHORT_WATCH_SECONDS, goal)).await);
        }
        if !has_reached(version, goal) {
            *version = self.list(self.path.clone()).await?;
        }
        self.roll_call = None;
        Ok(())
    }
}

/// The versions of one kind are growing numbers. Any that are not prove nothing.
pub(super) fn has_reached(version: &str, goal: Option<u64>) -> bool {
    goal.is_some_and(|goal| version.parse::<u64>().is_ok_and(|version| version >= goal))
}
