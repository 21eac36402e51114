//! Answers the page's requests, and keeps the overview fresh for them.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::uri::Authority;
use http::{HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{Instant, sleep, timeout};

use super::Rights;
use super::overview::{Overview, notices};
use super::pages::{self, Page, Query};
use super::view::View;
use crate::api::ObjectKey;
use crate::client::Client;
use crate::command::look;
use crate::config::Config;
use crate::explain::{Entry, Target};
use crate::model::is_dns_label;
use crate::record::Story;
use crate::server::{Handler, Peer, Refusal, Reply, reply};

/// A request for the next overview is answered after this time, even if there is none.
const WAITS_FOR_NEWS: Duration = Duration::from_secs(20);
const WAITS_FOR_FIRST: Duration = Duration::from_secs(5);
/// Waits grow and holds begin without any change to an object.
const REFRESH_EVERY: Duration = Duration::from_secs(15);
const LEAST_REST: Duration = Duration::from_millis(100);
/// While nobody looks, it rests for so many times as long as an overview takes.
const UNWATCHED_REST: u32 = 20;

pub struct Site {
    /// The host of `--listen`.
    host: String,
    /// Or why there is none.
    cluster: Result<Arc<Cluster>, String>,
    record: Option<PathBuf>,
    /// A story or a sum of usage can take a core for seconds.
    slow_pages: Semaphore,
}

pub struct Cluster {
    client: Client,
    view: Arc<View>,
    /// With its number.
    overview: watch::Sender<Option<(u64, Arc<Overview>)>>,
    is_asked_for: Notify,
}

impl Cluster {
    /// It follows the cluster from now on.
    pub fn follow(client: Client, config: Config, rights: Rights) -> Arc<Cluster> {
        let view = Arc::new(View::new(config, rights));
        tokio::spawn(view.clone().follow_objects(client.clone()));
        tokio::spawn(view.clone().follow_events(client.clone()));
        let cluster =
            Arc::new(Cluster { client, view, overview: watch::Sender::default(), is_asked_for: Notify::new() });
        tokio::spawn(cluster.clone().keep_overview());
        cluster
    }

    async fn keep_overview(self: Arc<Self>) {
        let mut changes = self.view.state.subscribe();
        // A page that was open before a restart has a number too.
        for number in look::now().0.unsigned_abs().. {
            drop(changes.wait_for(|state| state.has_synced).await);
            let (view, began) = (self.view.clone(), Instant::now());
            let Ok(overview) = spawn_blocking(move || Overview::of(&view, look::now())).await else { return };
            let old = self.overview.send_replace(Some((number, Arc::new(overview))));
            let took = began.elapsed();
            spawn_blocking(|| drop(old));
            sleep(LEAST_REST).await;
            drop(timeout(took * UNWATCHED_REST, self.is_asked_for.notified()).await);
            drop(timeout(REFRESH_EVERY, changes.changed()).await);
        }
    }

    /// It waits for a while if the present one is that which the page has.
    async fn overview(&self, shown: Option<u64>) -> Option<(u64, Arc<Overview>)> {
        self.is_asked_for.notify_one();
        let mut overviews = self.overview.subscribe();
        let next = overviews.wait_for(|overview| overview.as_ref().is_some_and(|(number, _)| Some(*number) != shown));
        drop(timeout(if shown.is_some() { WAITS_FOR_NEWS } else { WAITS_FOR_FIRST }, next).await);
        self.overview.borrow().clone()
    }

    /// What `tutti explain` would say.
    fn entry(&self, namespace: &str, target: &Target) -> Option<Entry> {
        let mut entry = self.view.namespaces(Some(namespace)).get(namespace)?.entry(target, look::now())?;
        match (&self.view.rights.namespace, entry.answer.wants_cluster()) {
            (Some(_), _) => {}
            (None, true) => entry.answer.add_cluster(self.view.objects(), &self.view.config),
            (None, false) => entry.answer.add_nodes(&self.view.objects()),
        }
        Some(entry)
    }
}

impl Handler for Site {
    const MAX_CONNECTIONS: usize = 64;

    async fn respond(&self, request: Request<Incoming>, _: &Peer) -> Reply {
        let mut reply = self.route(&request).await.unwrap_or_else(Reply::from);
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ] {
            reply.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        reply
    }
}

impl Site {
    pub fn new(host: &str, cluster: Result<Arc<Cluster>, String>, record: Option<PathBuf>) -> Site {
        Site { host: host.into(), cluster, record, slow_pages: Semaphore::new(1) }
    }

    async fn route(&self, request: &Request<Incoming>) -> Result<Reply, Refusal> {
        if !self.is_addressed(request) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "open this page by the address that `tutti ui` has printed".into(),
            ));
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, "this page changes nothing; use GET".into()));
        }
        let query = Query::parse(request.uri().query().unwrap_or_default());
        let page = match (request.uri().path(), &self.cluster) {
            ("/live.js", _) => {
                return Ok(reply(StatusCode::OK, "text/javascript; charset=utf-8", pages::SCRIPT.into()));
            }
            ("/", Ok(cluster)) => match cluster.overview(query.after).await {
                Some((number, overview)) => {
                    block_in_place(|| pages::overview(&overview, number, &query, &cluster.view.config))
                }
                None => pages::not_yet(),
            },
            ("/" | "/usage", _) => self.usage(&query).await,
            ("/workload", _) => self.story(&query).await?,
            _ => return Err(Refusal(StatusCode::NOT_FOUND, "there is no such page".into())),
        };
        let status = if page.is_missing { StatusCode::NOT_FOUND } else { StatusCode::OK };
        let source = self.cluster.as_ref().ok().map(|cluster| cluster.client.url.as_str());
        Ok(reply(status, "text/html; charset=utf-8", page.into_document(source, self.record.is_some(), &query).into()))
    }

    /// Another site can point a name of its own at this machine, and then read the page in the user's browser. The
    /// port is not compared, since a tunnel changes it.
    fn is_addressed(&self, request: &Request<Incoming>) -> bool {
        let address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        let is_own = |host: &str| {
            let has_any_address = address(&self.host).is_some_and(|own| own.is_unspecified());
            ["localhost", &self.host].iter().any(|own| own.eq_ignore_ascii_case(host))
                || address(host).is_some_and(|address| address.is_loopback() || has_any_address)
        };
        let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        host.is_some_and(|host| !host.as_str().contains('@') && is_own(host.host()))
            && request.uri().host().is_none_or(is_own)
    }

    fn only_namespace(&self) -> Option<&str> {
        self.cluster.as_ref().ok()?.view.rights.namespace.as_deref()
    }

    fn notices(&self) -> Vec<String> {
        self.cluster
            .as_ref()
            .map_or_else(|why| vec![format!("This shows only the record: {why}")], |cluster| notices(&cluster.view))
    }

    async fn usage(&self, query: &Query) -> Page {
        let _turn = self.slow_pages.acquire().await;
        block_in_place(|| pages::usage(self.record.as_deref(), self.only_namespace(), query)).with(self.notices())
    }

    async fn story(&self, query: &Query) -> Result<Page, Refusal> {
        let target = Target::parse(&query.kind, Some(&query.name)).map_err(Refusal::bad)?;
        let namespace = query.namespace.as_str();
        if !is_dns_label(namespace) {
            return Err(Refusal::bad("name a namespace, as in namespace=default"));
        }
        if self.only_namespace().is_some_and(|only| only != namespace) {
            return Ok(pages::no_such_workload(query).with(self.notices()));
        }
        let cluster = self.cluster.as_ref().ok();
        let mut events = None;
        if let Some(cluster) = cluster {
            cluster.overview(None).await;
            events = look::events_about(&cluster.client, namespace, Some(&target.name), None).await.ok();
        }
        let _turn = self.slow_pages.acquire().await;
        let page = block_in_place(|| {
            let entry = cluster.and_then(|cluster| cluster.entry(namespace, &target));
            let key = ObjectKey { namespace: namespace.into(), name: target.name.clone() };
            let kind = entry.as_ref().map(|entry| entry.answer.kind).or(target.kinds.first().copied());
            let uid = entry.as_ref().and_then(|entry| entry.uid.as_deref());
            let story = self.record.as_ref().zip(kind).map(|(path, kind)| Story::read(path, kind.name(), &key, uid));
            let (story, fault) =
                story.transpose().map_or_else(|fault| (None, Some(fault)), |story| (story.flatten(), None));
            pages::story(query, entry.as_ref(), story.as_ref(), events.as_ref())
                .with(fault.map(|fault| fault.to_string()))
        });
        Ok(page.with(self.notices()))
    }
}
