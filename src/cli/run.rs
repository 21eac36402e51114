//! `tutti run` and `tutti extender`: they read the configuration, connect, and run until a signal.

use std::path::PathBuf;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::time::{Instant, sleep, timeout};

use super::extender::{ExtenderOptions, raise_file_limit};
use super::identity::Identity;
use super::logs::LogFormat;
use super::webhook::WebhookOptions;
use crate::client::{Client, RequestError};
use crate::command::{Failure, block_on};
use crate::config::Config;
use crate::extender::{self, LeaderAddress, Routes};
use crate::live::Context;
use crate::model::ShareAmong;
use crate::server::{Health, Readiness, Server, Tls};
use crate::watch::Feed;
use crate::webhook::Webhook;
use crate::{failover, live, model};

/// At the start, an API server that stays out of reach is most likely a wrong address. Later, it is waited for.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const CONNECT_EVERY: Duration = Duration::from_secs(1);
/// A gang's binds connect in a burst, and one that finds the queue full waits a second.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct Options {
    /// The cluster to schedule for [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A SchedulerConfiguration, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve /healthz, /readyz and /metrics, and an extender's verbs
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:10270", value_parser = address)]
    listen: String,
    #[command(flatten)]
    identity: Identity,
    /// Schedule only while holding the Lease, and stand by otherwise
    #[arg(long)]
    leader_elect: bool,
    /// How to write the log. RUST_LOG sets its level.
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub(super) log_format: LogFormat,
    #[command(flatten)]
    webhook: WebhookOptions,
}

/// Takes `HOST:PORT`, or `:PORT` for every interface, as Go programs do.
pub(super) fn address(text: &str) -> Result<String, String> {
    match text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some(("", port)) => Ok(format!("0.0.0.0:{port}")),
        Some(_) => Ok(text.to_owned()),
        None => Err("expected HOST:PORT, such as 127.0.0.1:10270".into()),
    }
}

pub fn run(options: &Options, extender: Option<&ExtenderOptions>) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    let config = if extender.is_some() { config.for_extender() } else { config };
    options.log_format.start();
    options.log_format.exit_on_panic();
    block_on(schedule(options, extender, config))
}

async fn schedule(options: &Options, extender: Option<&ExtenderOptions>, config: Config) -> Result<(), Failure> {
    let mut stop =
        std::pin::pin!(stop_signal().map_err(|error| Failure::Other(format!("can't catch signals: {error}")))?);
    let trust = extender.map(ExtenderOptions::trust).transpose()?.flatten();
    let client = Client::new(options.kubeconfig.as_deref()).await?;
    let listener = listen(&options.listen, "--listen").await?;
    let webhook_settings = options.webhook.settings(&options.identity, &client, &config);
    let webhook = match options.webhook.webhook_listen.as_ref().zip(webhook_settings) {
        Some((address, settings)) => Some((listen(address, "--webhook-listen").await?, settings)),
        None => None,
    };
    if config.queueing.share_among == ShareAmong::User && webhook.is_none() {
        let problem =
            "queueing.shareAmong is User, which needs the webhook to tell who creates what. Turn the webhook on";
        return Err(Failure::Other(problem.into()));
    }
    let address = listener.local_addr().map_err(|error| Failure::Other(format!("can't listen: {error}")))?;
    let ready = Readiness::default();
    let webhook_ready = Readiness::new(webhook.is_none().into());
    let health = Health::new(ready.clone(), webhook_ready.clone(), client.metrics.clone());
    let (line, calls) = extender::line();
    let version = env!("CARGO_PKG_VERSION");
    let url = &client.url;
    let (server, whereabouts) = if let Some(extender) = extender {
        let whereabouts = extender.whereabouts(address, options.leader_elect)?;
        tracing::info!("tutti {version} extends kube-scheduler for {url}; its verbs and health are on {address}");
        extender.warn_if_open(address);
        raise_file_limit();
        let tls = trust.clone().map(|trust| Box::new(move || trust.config()) as Tls);
        (
            Server::start(listener, tls, Routes::new(health, trust, whereabouts.clone(), line, client.clone())),
            whereabouts,
        )
    } else {
        let names = config.scheduler_names.join(", ");
        tracing::info!("tutti {version} schedules for {url} as {}; health is on {address}", model::printable(&names));
        (Server::start(listener, None, health), LeaderAddress::default())
    };
    tokio::select! {
        reached = reach(&client) => reached?,
        () = &mut stop => return Ok(()),
    }
    let webhook = webhook.map(|(listener, settings)| Webhook::start(client.clone(), listener, settings, webhook_ready));
    let webhook = webhook.transpose().map_err(Failure::Other)?;
    let context = Context { client: client.clone(), config, ready, calls };
    let ended = if options.leader_elect {
        failover::run(context, options.identity.lease(&client), whereabouts, stop).await
    } else {
        let feed = Feed::start(&client, &context.config, None);
        live::run(context, feed, stop).await;
        Ok(())
    };
    if extender.is_some() {
        server.stop().await;
    }
    if let Some(webhook) = webhook {
        webhook.stop().await;
    }
    ended.map_err(Failure::Other)?;
    tracing::info!("stopped");
    Ok(())
}

pub(super) async fn listen(address: &str, flag: &str) -> Result<TcpListener, Failure> {
    let taken =
        |error| Failure::Other(format!("can't listen on {address}: {error}; choose another address with {flag}"));
    let mut sockets = lookup_host(address).await.map_err(taken)?.map(|address| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    });
    let first = sockets.next().unwrap_or_else(|| Err(std::io::ErrorKind::AddrNotAvailable.into()));
    first.or_else(|error| sockets.find_map(Result::ok).ok_or(error)).map_err(taken)
}

pub(super) async fn reach(client: &Client) -> Result<(), Failure> {
    let url = &client.url;
    let deadline = Instant::now() + CONNECT_WITHIN;
    let mut warned = false;
    loop {
        let error = match timeout(CONNECT_WITHIN, client.get("/version")).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => RequestError::Lost("it doesn't answer".into()),
        };
        let problem = match error.status().map(|status| status.as_u16()) {
            Some(401) => {
                return Err(Failure::Other(format!(
                    "the API server at {url} doesn't accept the kubeconfig's credentials: {error}"
                )));
            }
            // It is there. What Tutti may and may not do shows when it lists.
            Some(403 | 429) => return Ok(()),
            _ => format!("can't reach the API server at {url}: {error}"),
        };
        if Instant::now() >= deadline {
            return Err(Failure::Other(problem));
        }
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!("{problem}; trying again for {} s", CONNECT_WITHIN.as_secs());
        }
        sleep(CONNECT_EVERY).await;
    }
}

#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
