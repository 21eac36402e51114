//! Proves that a watch has caught up: for a new leader before it decides, and after a break.

use std::time::Duration;

use http::StatusCode;
use tokio::time::sleep;

use super::listing::{PAGE_SIZE, Position, cached_version, page};
use super::{Observation, Watcher};
use crate::client::RequestError;
use crate::model::Name;
use crate::scheduler::Input;

/// The API server sends a bookmark two seconds before it ends a watch, give or take one.
const SHORT_WATCH_SECONDS: u32 = 3;

/// After a longer break, another API server may answer, whose cache may be behind.
const SHORT_BREAK: Duration = Duration::from_secs(5);
/// Most resumed watches catch up within this time, and then cost no list.
const HEAD_START: Duration = Duration::from_millis(250);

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

    /// A read without a version is of the present. A few objects are simply read again.
    pub(super) async fn answer_roll_call(&mut self, version: &mut Name) -> Result<(), RequestError> {
        let present = self.present().await?;
        let goal = present.resource_version.parse().ok().filter(|_| present.remaining_item_count >= PAGE_SIZE.into());
        self.catch_up(version, goal, Duration::ZERO).await?;
        self.roll_call = None;
        Ok(())
    }

    /// A watch that never broke is no further than the API server's cache, so that is far enough after a short break.
    pub(super) async fn resume(&self, version: &mut Name, break_so_far: Duration) -> Result<(), RequestError> {
        // A read of the present moves the cache on, so it comes second.
        let cached = cached_version(&self.client, &self.path).await?;
        let present = self.present().await?.resource_version;
        // After etcd is restored from a backup, a watch from the lost future would stay silent.
        if !has_reached(&present, version.parse().ok()) {
            let message = "the cluster is at an older version than before".into();
            return Err(RequestError::Answered { status: StatusCode::GONE, message, retry_after: None });
        }
        let goal = if break_so_far < SHORT_BREAK { cached } else { present };
        self.catch_up(version, goal.parse().ok(), HEAD_START).await
    }

    async fn present(&self) -> Result<Position, RequestError> {
        page(&self.client, &self.path, &Position::default(), 1, self.fields(), |_| ()).await
    }

    /// The watch of a quiet kind can take seconds to reach `goal`, or with an old etcd for ever. So a list runs beside
    /// it, and the first to finish counts.
    async fn catch_up(&self, version: &mut Name, goal: Option<u64>, head_start: Duration) -> Result<(), RequestError> {
        let by_list = async {
            sleep(head_start).await;
            self.read_all().await
        };
        let by_watch = async {
            while goal.is_some() && !has_reached(version, goal) {
                let before = version.clone();
                match self.watch(version, SHORT_WATCH_SECONDS, goal).await {
                    Err(refusal) if refusal.status().is_some() => return Some(Err(refusal)),
                    _ if *version == before => break,
                    _ => {}
                }
            }
            has_reached(version, goal).then_some(Ok(()))
        };
        tokio::select! {
            biased;
            Some(watched) = by_watch => watched,
            listed = by_list => {
                let (inputs, listed_at) = listed?;
                self.send(inputs).await;
                *version = listed_at;
                Ok(())
            }
        }
    }

    /// A list of which nothing is passed on, so that it can be given up.
    async fn read_all(&self) -> Result<(Vec<T>, Name), RequestError> {
        let mut position = Position::default();
        let mut inputs = vec![Input::Relisting(self.kind).into()];
        loop {
            position = self.read_page(&self.path, &position, &mut inputs).await?;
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
