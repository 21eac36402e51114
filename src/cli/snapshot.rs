//! One look at a cluster, through the scheduler's own eyes.

use std::time::Duration;

use http::StatusCode;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Failure;
use crate::api::Kind;
use crate::client::{Client, RequestError};
use crate::config::Config;
use crate::model::Time;
use crate::scheduler::Scheduler;
use crate::watch::Watcher;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Lists everything once. The scheduler that it gives places nothing, and nobody carries out its actions.
pub async fn take(client: &Client, config: Config, now: Time) -> Result<Scheduler, Failure> {
    let url = &client.url;
    let silent = || RequestError::Lost("it doesn't answer".into());
    if let Err(error) = timeout(ANSWER_WITHIN, client.get("/version")).await.unwrap_or_else(|_| Err(silent()))
        && error.status().is_none()
    {
        return Err(Failure::Other(format!("can't reach the API server at {url}: {error}")));
    }
    let (sender, mut listed) = mpsc::channel(Kind::ALL.len());
    let list = |&kind: &Kind| Watcher::new(client.clone(), kind, sender.clone()).list_once();
    let lists: JoinSet<_> = Kind::ALL.iter().map(list).collect();
    drop(sender);
    let mut scheduler = Scheduler::new(config);
    scheduler.stop();
    let mut wake_at = None;
    while let Some(inputs) = listed.recv().await {
        wake_at = scheduler.step(now, inputs).wake_at;
    }
    let failures = lists.join_all().await.into_iter().filter_map(Result::err);
    if let Some((path, error)) = failures.min_by(|a, b| a.0.cmp(&b.0)) {
        return Err(Failure::Other(match error.status() {
            Some(StatusCode::UNAUTHORIZED) => {
                format!("the API server at {url} doesn't accept the kubeconfig's credentials: {error}")
            }
            Some(StatusCode::FORBIDDEN) => {
                format!("can't list {path} at {url}: {error}. This needs the right to list all that `tutti run` does.")
            }
            _ => format!("can't list {path} at {url}: {error}"),
        }));
    }
    // A long backlog may take several steps. The bound is for a write that is always due, since none is answered.
    for _ in 0..1000 {
        if wake_at.is_none_or(|time| time > now) {
            break;
        }
        wake_at = scheduler.step(now, []).wake_at;
    }
    Ok(scheduler)
}
