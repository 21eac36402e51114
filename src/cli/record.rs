//! `tutti record`: watches a cluster until a signal, and commits what it sees.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep};

use super::logs::LogFormat;
use super::run::{reach, stop_signal};
use crate::api::Kind;
use crate::client::Client;
use crate::command::{Failure, block_on, look, print};
use crate::config::Config;
use crate::files::InputError;
use crate::record::{Record, Recorder, WatchedChange};
use crate::scheduler::Input;
use crate::watch::{BACKLOG, Feed, is_withheld};

const COMMIT_EVERY: Duration = Duration::from_millis(500);
/// With nothing new, only the time is written.
const IDLE_COMMIT_EVERY: Duration = Duration::from_secs(2);
const WARN_OF_READER_AFTER: Duration = Duration::from_secs(30);
/// A wait that takes so long means that the machine has slept, or the process was stopped.
const ASLEEP_AFTER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// The record. It is made if it doesn't exist, and else continued.
    #[arg(value_name = "FILE.db")]
    file: PathBuf,
    /// The cluster to read [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A SchedulerConfiguration, for the kinds of workload to read and the resources that count as GPUs
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Record nothing, and write a copy of the file to standard output. A recorder may be running.
    #[arg(long, conflicts_with_all = ["kubeconfig", "config"])]
    export: bool,
    /// How to write the log. RUST_LOG sets its level.
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub(super) log_format: LogFormat,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    if options.export {
        return export(&options.file);
    }
    let config = Config::load(options.config.as_deref())?;
    options.log_format.start();
    options.log_format.exit_on_panic();
    block_on(record(options, config))
}

fn export(file: &Path) -> Result<(), Failure> {
    if std::io::stdout().is_terminal() {
        let problem = "prints a database; add `> copy.db`, and leave -t out of `kubectl exec`";
        return Err(InputError::new(Path::new("--export"), problem).into());
    }
    print(&Record::open(file)?.copy()?)
}

async fn record(options: &Options, config: Config) -> Result<(), Failure> {
    let mut stop =
        std::pin::pin!(stop_signal().map_err(|error| Failure::Other(format!("can't catch signals: {error}")))?);
    // A file that would be refused is refused first, but none is made for a cluster that can't be read.
    let early = options.file.exists().then(|| Recorder::open(&options.file, config.clone())).transpose()?;
    let client = Client::new(options.kubeconfig.as_deref()).await?;
    let kinds = tokio::select! {
        kinds = readable_kinds(&client, &config) => kinds?,
        () = &mut stop => return Ok(()),
    };
    let mut recorder = early.map_or_else(|| Recorder::open(&options.file, config.clone()), Ok)?;
    let mut feed = Feed::<WatchedChange>::of_kinds(&client, &kinds, None);
    let (mut tried, mut committed) = (Instant::now(), Instant::now());
    let (mut was_recording, mut has_warned) = (false, false);
    let mut batches = Vec::new();
    loop {
        // Tokio's clock stands still while a machine sleeps.
        let awake = look::now();
        let is_stopped = tokio::select! {
            _ = feed.batches.recv_many(&mut batches, BACKLOG) => false,
            () = sleep(COMMIT_EVERY) => false,
            () = &mut stop => true,
        };
        if look::now().since(awake) > ASLEEP_AFTER {
            // What the old watches still bring would be dated now.
            batches.clear();
            feed = Feed::of_kinds(&client, &kinds, None);
            recorder.observe(awake, kinds.iter().map(|kind| Input::Relisting(*kind).into()))?;
        }
        recorder.observe(look::now(), batches.drain(..).flatten())?;
        if is_stopped {
            break;
        }
        let is_due = recorder.has_news() || committed.elapsed() >= IDLE_COMMIT_EVERY;
        if !is_due || tried.elapsed() < COMMIT_EVERY {
            continue;
        }
        tried = Instant::now();
        if recorder.commit(look::now())? {
            (committed, has_warned) = (tried, false);
        } else if committed.elapsed() > WARN_OF_READER_AFTER && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("another program keeps {} locked, so nothing is committed", options.file.display());
        }
        if std::mem::replace(&mut was_recording, recorder.is_recording()) != recorder.is_recording() {
            match was_recording {
                true => tracing::info!("recording {} in {}", client.url, options.file.display()),
                false => tracing::warn!("the record has a gap until the watches sync again"),
            }
        }
    }
    recorder.finish(look::now())?;
    tracing::info!("stopped");
    Ok(())
}

/// Without a kind that it needs, it would wait for ever and record nothing.
async fn readable_kinds(client: &Client, config: &Config) -> Result<Vec<Kind>, Failure> {
    reach(client).await?;
    let kinds = Recorder::kinds(config);
    let mut refused = look::refused_kinds(client, &kinds, None).await.into_iter();
    match refused.find(|(kind, error)| error.status() == Some(StatusCode::FORBIDDEN) && !is_withheld(*kind, error)) {
        Some((kind, error)) => {
            Err(look::unlisted(client, kind.resource().1, &error, "and watch it in the whole cluster"))
        }
        None => Ok(kinds),
    }
}
