//! One look at a cluster, for a command that reads it once: its objects, or a scheduler that has taken them in.

use std::time::{Duration, SystemTime};

use http::{Method, StatusCode};
use kube::api::ListParams;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Failure, Overlay};
use crate::api::{Kind, Object};
use crate::client::{Client, RequestError};
use crate::config::Config;
use crate::model::Time;
use crate::scheduler::{Input, Scheduler};
use crate::watch::{Watcher, try_listing};

pub const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Lists everything once. The scheduler that it gives places nothing, and nobody carries out its actions.
/// `needed` is as for [`list`].
pub async fn take(
    client: &Client,
    config: Config,
    now: Time,
    mut overlay: Overlay,
    needed: &str,
) -> Result<Scheduler, Failure> {
    let mut scheduler = Scheduler::new(config.clone());
    scheduler.stop();
    let observe = |object| drop(scheduler.step(now, overlay.cover(object).map(Input::Applied)));
    list(client, &config.kinds(), needed, observe).await?;
    settle(&mut scheduler, now, overlay.into_objects());
    Ok(scheduler)
}

/// Gives a stopped scheduler the last of its objects, and lets it look at them all.
pub fn settle(scheduler: &mut Scheduler, now: Time, rest: impl Iterator<Item = Object>) {
    let rest = rest.map(Input::Applied).chain(Kind::ALL.iter().copied().map(Input::Listed));
    scheduler.rehearse(now, rest);
}

/// Fails soon if the API server is out of reach, or doesn't know the caller.
pub async fn reach(client: &Client) -> Result<(), Failure> {
    let url = &client.url;
    let silent = || RequestError::Lost("it doesn't answer".into());
    match timeout(ANSWER_WITHIN, client.get("/version")).await.unwrap_or_else(|_| Err(silent())) {
        Err(error) if error.status().is_none() => {
            Err(Failure::Other(format!("can't reach the API server at {url}: {error}")))
        }
        Err(error) if error.status() == Some(StatusCode::UNAUTHORIZED) => Err(unknown_caller(url, &error)),
        _ => Ok(()),
    }
}

fn unknown_caller(url: &str, error: &RequestError) -> Failure {
    Failure::Other(format!("the API server at {url} doesn't accept the kubeconfig's credentials: {error}"))
}

/// Lists the kinds side by side. `needed` says in words what the command must be allowed to list.
pub async fn list(client: &Client, kinds: &[Kind], needed: &str, each: impl FnMut(Object)) -> Result<(), Failure> {
    reach(client).await?;
    try_list(client, kinds, each).await.map_err(|(path, error)| unlisted(client, &path, &error, needed))
}

/// An error comes with its path.
pub async fn try_list(
    client: &Client,
    kinds: &[Kind],
    mut each: impl FnMut(Object),
) -> Result<(), (String, RequestError)> {
    let (sender, mut listed) = mpsc::channel(Kind::ALL.len());
    let list = |&kind: &Kind| Watcher::new(client.clone(), kind, sender.clone()).list_once();
    let lists: JoinSet<_> = kinds.iter().map(list).collect();
    drop(sender);
    while let Some(inputs) = listed.recv().await {
        for input in inputs {
            if let Input::Applied(object) = input {
                each(object);
            }
        }
    }
    let failures = lists.join_all().await.into_iter().filter_map(Result::err);
    failures.min_by(|a, b| a.0.cmp(&b.0)).map_or(Ok(()), Err)
}

/// Those of the kinds that can't be listed, each with the answer. One that the cluster doesn't serve has a 404.
pub async fn refused_kinds(client: &Client, kinds: &[Kind], namespace: Option<&str>) -> Vec<(Kind, RequestError)> {
    let refusal = |&kind: &Kind| {
        let (client, namespace) = (client.clone(), namespace.map(String::from));
        async move { Some((kind, try_listing(&client, kind, namespace.as_deref()).await.err()?)) }
    };
    let mut refused: Vec<_> =
        kinds.iter().map(refusal).collect::<JoinSet<_>>().join_all().await.into_iter().flatten().collect();
    refused.sort_by_key(|(kind, _)| *kind);
    refused
}

/// The Events about the objects of that name, from that source. What is not given doesn't narrow them.
pub async fn events_about(
    client: &Client,
    namespace: &str,
    object: Option<&str>,
    source: Option<&str>,
) -> Result<Value, RequestError> {
    // A pod may name its group with any text.
    let object = object.map(|name| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="));
    let about = object.map(|name| format!("involvedObject.name={name}"));
    let fields: Vec<String> = about.into_iter().chain(source.map(|name| format!("source={name}"))).collect();
    let params = ListParams::default().fields(&fields.join(","));
    let request = kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/events")).list(&params);
    get(client, &request.map_err(RequestError::lost)?.uri().to_string()).await
}

pub async fn get(client: &Client, path: &str) -> Result<Value, RequestError> {
    timeout(ANSWER_WITHIN, client.exchange(Method::GET, path, &Value::Null)).await.map_err(RequestError::lost)?
}

pub fn unlisted(client: &Client, path: &str, error: &RequestError, needed: &str) -> Failure {
    let url = &client.url;
    Failure::Other(match error.status() {
        Some(StatusCode::UNAUTHORIZED) => return unknown_caller(url, error),
        Some(StatusCode::FORBIDDEN) => {
            format!("can't list {path} at {url}: {error}. This needs the right to list {needed}.")
        }
        _ => format!("can't list {path} at {url}: {error}"),
    })
}
