//! Reads a request's body within limits of size and time, and makes replies.

use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Only a few bodies above this size are read at once, which bounds memory and delays no ordinary request.
const LARGE_BODY: u64 = 128 << 10;
/// The API server waits no longer for a webhook.
const ARRIVES_WITHIN: Duration = Duration::from_secs(10);

pub type Reply = Response<Full<Bytes>>;

#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn bad(problem: impl Into<String>) -> Self {
        Refusal(StatusCode::BAD_REQUEST, problem.into())
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(status, problem): Refusal) -> Reply {
        text_reply(status, &problem)
    }
}

pub(super) fn text_reply(status: StatusCode, line: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n").into())
}

pub fn json_reply(json: Vec<u8>) -> Reply {
    reply(StatusCode::OK, "application/json", json.into())
}

pub fn reply(status: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// Most clients read no reply before they have sent all, and would see a broken connection in place of a refusal.
pub fn discard(mut body: Incoming) {
    tokio::spawn(timeout(ARRIVES_WITHIN, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

pub struct Bodies {
    max_bytes: usize,
    large: Semaphore,
    pub(super) arrive_within: Duration,
}

impl Bodies {
    pub fn new(max_bytes: usize, large_at_once: usize) -> Self {
        Bodies { max_bytes, large: Semaphore::new(large_at_once), arrive_within: ARRIVES_WITHIN }
    }

    /// A large body comes with its turn, which lasts until that is dropped.
    pub async fn read(&self, mut body: Incoming) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
        let late = |_| {
            Refusal(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body must arrive within {} s", self.arrive_within.as_secs()),
            )
        };
        let read = timeout(self.arrive_within, self.collect(&mut body)).await.map_err(late)?;
        if read.is_err() {
            discard(body);
        }
        read
    }

    async fn collect(&self, body: &mut Incoming) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
        let too_large =
            || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MiB", self.max_bytes >> 20));
        let announced = body.size_hint().exact().unwrap_or(0);
        if announced > self.max_bytes as u64 {
            return Err(too_large());
        }
        let mut bytes = Vec::with_capacity(announced.min(LARGE_BODY) as usize);
        let mut turn = None;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Refusal::bad(format!("the body can't be read: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > self.max_bytes {
                return Err(too_large());
            }
            if turn.is_none() && (bytes.len() + data.len()) as u64 > LARGE_BODY {
                turn = self.large.acquire().await.ok();
                bytes.reserve_exact((announced as usize).saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, turn))
    }
}
