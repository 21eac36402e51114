//! `/extender/{filter,prioritize,bind,preempt}`, beside the health routes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};

use super::filtered_nodes::FilteredNodes;
use super::leader_address::LeaderAddress;
use super::line::Line;
use super::{TlsConfig, replies, requests};
use crate::api::Meta;
use crate::binder::binding;
use crate::client::Client;
use crate::model::Name;
use crate::scheduler::{Answer, ExtenderRequest, Outcome};
use crate::server::{Bodies, Handler, Health, Peer, Refusal, Reply, discard, json_reply};

/// 5,000 whole Nodes of 50 KiB each.
const MAX_BODY: usize = 256 << 20;
const LARGE_BODIES: usize = 2;
/// Reading more than this would hold up the watches that share its thread.
const SLOW_BODY: usize = 1 << 20;
/// kube-scheduler does nothing else meanwhile.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);
const PREEMPT_WITHIN: Duration = Duration::from_secs(4);
/// For a pod that passes straight through. A gang's bind has the gang's deadline.
const PASS_WITHIN: Duration = Duration::from_secs(30);
const BINDS_AT_ONCE: usize = 32;

pub struct Routes {
    health: Health,
    trust: Option<Arc<TlsConfig>>,
    leader: LeaderAddress,
    line: Line,
    client: Client,
    bodies: Bodies,
    filtered_nodes: Mutex<FilteredNodes>,
    binds: Semaphore,
}

impl Handler for Routes {
    /// Each parked bind has one.
    const MAX_CONNECTIONS: usize = 32_768;

    async fn respond(&self, request: Request<Incoming>, peer: &Peer) -> Reply {
        let Some(verb) = request.uri().path().strip_prefix("/extender/").map(Name::from) else {
            return self.health.respond(request, peer).await;
        };
        if let Some(reply) = self.turn_away(&verb, request.method(), peer) {
            discard(request.into_body());
            return reply;
        }
        self.serve(&verb, request.into_body()).await.map_or_else(Reply::from, json_reply)
    }
}

impl Routes {
    pub fn new(
        health: Health,
        trust: Option<Arc<TlsConfig>>,
        leader: LeaderAddress,
        line: Line,
        client: Client,
    ) -> Self {
        let bodies = Bodies::new(MAX_BODY, LARGE_BODIES);
        let binds = Semaphore::new(BINDS_AT_ONCE);
        Routes { health, trust, leader, line, client, bodies, binds, filtered_nodes: Mutex::default() }
    }

    fn turn_away(&self, verb: &str, method: &Method, peer: &Peer) -> Option<Reply> {
        let refuse = |status, problem: &str| Some(Refusal(status, problem.into()).into());
        if let Some(problem) = self.trust.as_ref().and_then(|trust| trust.objection(peer)) {
            return refuse(StatusCode::FORBIDDEN, problem);
        }
        if !["filter", "prioritize", "bind", "preempt"].contains(&verb) {
            return refuse(StatusCode::NOT_FOUND, "the verbs are filter, prioritize, bind and preempt");
        }
        if method != Method::POST {
            return refuse(StatusCode::METHOD_NOT_ALLOWED, "use POST");
        }
        let scheme = if self.trust.is_some() { "https" } else { "http" };
        let location =
            HeaderValue::try_from(format!("{scheme}://{}/extender/{verb}", self.leader.of_another()?)).ok()?;
        let mut reply: Reply = refuse(StatusCode::TEMPORARY_REDIRECT, "another replica leads")?;
        // The caller's next connection through the Service may be to the leader itself.
        reply
            .headers_mut()
            .extend([(header::LOCATION, location), (header::CONNECTION, HeaderValue::from_static("close"))]);
        Some(reply)
    }

    async fn serve(&self, verb: &str, body: Incoming) -> Result<Vec<u8>, Refusal> {
        let (body, turn) = self.bodies.read(body).await?;
        match verb {
            "filter" => self.filter(&body).await,
            "prioritize" => {
                let offer = read(&body, requests::offer)?;
                Ok(replies::prioritize(
                    &offer,
                    &self.ask(ExtenderRequest::Prioritize { meta: offer.meta.clone() }, ANSWER_WITHIN).await,
                ))
            }
            "preempt" => {
                let (meta, pod, choices) = read(&body, requests::preemption)?;
                let answer = self.ask(ExtenderRequest::Preempt { meta, pod, choices }, PREEMPT_WITHIN).await;
                Ok(replies::preempt(if let Answer::Allow(allowed) = &answer { allowed } else { &[] }))
            }
            _ => {
                let (meta, node) = read(&body, requests::binding)?;
                drop((body, turn));
                Ok(replies::bind(self.bind(meta, node).await))
            }
        }
    }

    async fn ask(&self, call: ExtenderRequest, within: Duration) -> Answer {
        let late = || Answer::Retry("Tutti has yet to see the pod or its owner".into());
        timeout(within, self.line.ask(call)).await.unwrap_or_else(|_| late())
    }

    async fn filter(&self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let offer = read(body, requests::offer)?;
        let call =
            ExtenderRequest::Filter { meta: offer.meta.clone(), pod: offer.pod.clone(), offered: offer.names.clone() };
        let answer = self.ask(call, ANSWER_WITHIN).await;
        match &answer {
            Answer::Pass(except) if except.is_empty() => self.filtered_nodes().grant(&offer.meta, offer.names.clone()),
            Answer::Pass(_) => {
                let left = offer.names.iter().filter(|name| replies::allows(&answer, name)).collect();
                self.filtered_nodes().grant(&offer.meta, Arc::new(left));
            }
            _ => drop(self.filtered_nodes().take(&offer.meta)),
        }
        Ok(replies::filter(&offer, &answer))
    }

    async fn bind(&self, meta: Meta, node: Name) -> Result<(), String> {
        let was_passed = self.filtered_nodes().take(&meta).is_some_and(|nodes| nodes.contains(&node));
        let work = async {
            match self.line.ask(ExtenderRequest::Bind { meta: meta.clone(), node: node.clone(), was_passed }).await {
                Answer::Node(_) => Ok(()),
                Answer::Pass(_) => self.bind_stranger(&meta, &node).await,
                Answer::Refuse(problem) | Answer::Retry(problem) => Err(problem),
                Answer::Allow(_) => Err("the pod was not bound".into()),
            }
        };
        let late = |_| Err(format!("the pod was not bound within {} s", PASS_WITHIN.as_secs()));
        if was_passed { timeout(PASS_WITHIN, work).await.unwrap_or_else(late) } else { work.await }
    }

    /// As kube-scheduler would have.
    async fn bind_stranger(&self, pod: &Meta, node: &Name) -> Result<(), String> {
        let _turn = self.binds.acquire().await;
        let write = binding(pod, node, json!({}));
        loop {
            let began = Instant::now();
            let outcome = self.client.write(&write).await;
            self.client.metrics.count_bind(&outcome, began.elapsed());
            match outcome {
                Outcome::Done => return Ok(()),
                Outcome::Unavailable(pause) => sleep(pause).await,
                Outcome::Stale => return Err("the pod is gone, or is bound already".into()),
                Outcome::Refused(problem) | Outcome::Unknown(problem) => return Err(problem),
            }
        }
    }

    fn filtered_nodes(&self) -> MutexGuard<'_, FilteredNodes> {
        self.filtered_nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read<'a, T>(body: &'a [u8], parse: fn(&'a [u8]) -> T) -> T {
    if body.len() > SLOW_BODY { block_in_place(|| parse(body)) } else { parse(body) }
}
