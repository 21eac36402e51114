//! Finds the version in which a cluster serves a kind, and lists a collection page by page.

use std::time::Duration;

use http::{Method, Response, StatusCode};
use kube::client::Body;

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::definition::may_be_converted;
use crate::api::Kind;
use crate::client::{Client, RequestError, json_of};
use crate::model::Name;

pub(super) const PAGE_SIZE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(75);
const TRIES_PER_PAGE: u32 = 5;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Where a list stands. The default is before its first page.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub resource_version: Name,
    pub remaining_item_count: u64,
    r#continue: String,
}

impl Position {
    pub fn is_end(&self) -> bool {
        self.r#continue.is_empty()
    }
}

/// What is wanted of each object.
#[derive(Clone, Copy, PartialEq)]
pub enum WantedFields {
    Whole,
    /// For pods: only the fields that a scheduler reads, which the API server can send as protobuf.
    Slim,
}

impl WantedFields {
    pub(super) async fn get(self, client: &Client, path: &str) -> Result<Response<Body>, RequestError> {
        match self {
            WantedFields::Whole => client.get(path).await,
            WantedFields::Slim => client.get_as_protobuf(path).await,
        }
    }
}

/// Reads up to `limit` objects from `position` on. A first page is of the present.
pub(super) async fn page(
    client: &Client,
    path: &str,
    position: &Position,
    limit: u32,
    fields: WantedFields,
    each: impl FnMut(&RawValue),
) -> Result<Position, RequestError> {
    let mut params = ListParams::default().limit(limit);
    params.continue_token = Some(position.r#continue.clone()).filter(|token| !token.is_empty());
    // To begin the list again would answer a plea for less load with more.
    read_list(client, path, &params, if position.is_end() { 1 } else { TRIES_PER_PAGE }, fields, each).await
}

/// How far the API server's cache of a collection has come. That is mostly the version of the last change to it, where
/// a page has the version of the last change to anything.
pub(super) async fn cached_version(client: &Client, path: &str) -> Result<Name, RequestError> {
    let no_object = ListParams::default().match_any().fields("metadata.name=-");
    Ok(read_list(client, path, &no_object, 1, WantedFields::Whole, |_| ()).await?.resource_version)
}

async fn read_list(
    client: &Client,
    path: &str,
    params: &ListParams,
    tries: u32,
    fields: WantedFields,
    each: impl FnMut(&RawValue),
) -> Result<Position, RequestError> {
    let request = kube::core::Request::new(path).list(params).map_err(RequestError::lost)?;
    let fetch = || async { json_of(fields.get(client, &request.uri().to_string()).await?).await };
    let mut tries_left = tries - 1;
    let body = loop {
        match timeout(PAGE_TIMEOUT, fetch()).await.map_err(RequestError::lost)? {
            Err(error) if tries_left > 0 && !error.pause().is_zero() => sleep(error.pause()).await,
            answer => break answer?,
        }
        tries_left -= 1;
    };
    let page: Page<'_> = serde_json::from_slice(&body).map_err(RequestError::lost)?;
    page.items.into_iter().flatten().for_each(each);
    Ok(page.metadata)
}

/// Tries `list` on each version of a collection. Gives the path that answered, or the first if none is served.
pub(super) async fn first_served<T, F: Future<Output = Result<T, RequestError>>>(
    client: &Client,
    paths: Vec<String>,
    list: impl Fn(String) -> F,
) -> (String, Result<T, RequestError>) {
    let has_versions = paths.len() > 1;
    let mut unconverted = None;
    let mut not_served = None;
    for path in paths {
        let mut listed = list(path.clone()).await;
        // Rights are checked before it is known whether a kind exists, but anyone may ask what does.
        if listed.as_ref().is_err_and(|error| error.status() == Some(StatusCode::FORBIDDEN))
            && !is_served(client, &path).await
        {
            let status = StatusCode::NOT_FOUND;
            listed = Err(RequestError::Answered { status, message: String::new(), retry_after: None });
        }
        match listed {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                not_served.get_or_insert((path, Err(error)));
            }
            // Without Kueue's webhook, its objects can be read only in the version in which they are stored.
            Err(error)
                if has_versions
                    && error.status().is_some_and(|status| status.is_server_error())
                    && may_be_converted(client, &path).await =>
            {
                unconverted.get_or_insert((path, Err(error)));
            }
            listed => return (path, listed),
        }
    }
    unconverted
        .or(not_served)
        .unwrap_or_else(|| (String::new(), Err(RequestError::Lost("the kind has no version".into()))))
}

/// Whether the cluster has a collection at this path. When in doubt, it has.
pub async fn is_served(client: &Client, path: &str) -> bool {
    let Some((group, plural)) = path.rsplit_once('/') else { return true };
    let group = group.split_once("/namespaces/").map_or(group, |(group, _)| group);
    match timeout(PAGE_TIMEOUT, client.exchange(Method::GET, group, &Value::Null)).await {
        Ok(Ok(list)) => {
            list["resources"].as_array().is_none_or(|all| all.iter().any(|resource| resource["name"] == plural))
        }
        Ok(Err(error)) => error.status() != Some(StatusCode::NOT_FOUND),
        Err(_) => true,
    }
}

pub(super) fn paths_of(kind: Kind, namespace: Option<&str>) -> Vec<String> {
    namespace.map_or_else(|| kind.collection_paths().collect(), |name| kind.collection_paths_in(name).collect())
}

/// Asks for one object, to see whether the caller may list the kind.
pub async fn try_listing(client: &Client, kind: Kind, namespace: Option<&str>) -> Result<(), RequestError> {
    sample(client, paths_of(kind, namespace)).await.1.map(drop)
}

async fn sample(client: &Client, paths: Vec<String>) -> (String, Result<Position, RequestError>) {
    first_served(client, paths, |path| async move {
        page(client, &path, &Position::default(), 1, WantedFields::Whole, |_| ()).await
    })
    .await
}

pub(super) fn is_absent(kind: Kind, error: &RequestError) -> bool {
    kind.is_optional() && error.status() == Some(StatusCode::NOT_FOUND)
}

/// Gives each object of a collection whole, in the first of its versions that is served. If none is, it has none.
pub async fn each_manifest(
    client: &Client,
    paths: Vec<String>,
    mut each: impl FnMut(Value),
) -> Result<(), RequestError> {
    let path = match sample(client, paths).await {
        (path, Ok(_)) => path,
        (_, Err(error)) if error.status() == Some(StatusCode::NOT_FOUND) => return Ok(()),
        (_, Err(error)) => return Err(error),
    };
    let mut position = Position::default();
    loop {
        let read = |item: &RawValue| serde_json::from_str(item.get()).into_iter().for_each(&mut each);
        position = page(client, &path, &position, PAGE_SIZE, WantedFields::Whole, read).await?;
        if position.is_end() {
            return Ok(());
        }
    }
}
