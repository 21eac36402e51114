//! Proves that a watch has seen every write up to now, as a new leader must before it decides.

use super::listing::{PAGE_SIZE, Position, page};
use super::{Observation, Watcher};
use crate::client::RequestError;
use crate::model::Name;
use crate::scheduler::Input;

/// The API server sends a bookmark two seconds before it ends a watch, give or take one.
const SHORT_WATCH_SECONDS: u32 = 3;

impl<T: Observation> Watcher<T> {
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
    /// watch reaches the version of such a read. A quiet kind's watch takes seconds for that, or with an old etcd for
    /// ever, so a list runs beside it and the first to finish counts.
    pub(super) async fn catch_up(&mut self, version: &mut Name) -> Result<(), RequestError> {
        let present = page(&self.client, &self.path, &Position::default(), 1, |_| ()).await?;
        let goal = present.resource_version.parse().ok().filter(|_| present.remaining_item_count >= PAGE_SIZE.into());
        let by_watch = async {
            if goal.is_some() && !has_reached(version, goal) {
                drop(self.watch(version, SHORT_WATCH_SECONDS, goal).await);
            }
            has_reached(version, goal)
        };
        tokio::select! {
            biased;
            true = by_watch => {}
            listed = self.read_all() => {
                let (inputs, listed_at) = listed?;
                self.send(inputs).await;
                *version = listed_at;
            }
        }
        self.roll_call = None;
        Ok(())
    }

    /// A list of which nothing is passed on, so that it can be given up.
    async fn read_all(&self) -> Result<(Vec<T>, Name), RequestError> {
        let mut position = Position::default();
        let mut inputs = vec![Input::Relisting(self.kind).into()];
        loop {
            position =
                page(&self.client, &self.path, &position, PAGE_SIZE, |item| inputs.push(self.read(&self.path, item).0))
                    .await?;
            if position.is_end() {
                inputs.push(Input::Listed(self.kind).into());
                return Ok((inputs, position.resource_version));
            }
        }
    }
}

/// The versions of one kind are growing numbers. Any that are not prove nothing.
pub(super) fn has_reached(version: &str, goal: Option<u64>) -> bool {
    goal.is_some_and(|goal| version.parse::<u64>().is_ok_and(|version| version >= goal))
}
