//! `tutti events`: what becomes of the pods that a selector picks, a line at a time.
//!
//! `feed` lists and watches, `observed` reads each object, and `journal` works out which lines have not been printed.

mod feed;
mod journal;
mod line;
mod observed;
mod selector;
#[cfg(test)]
mod tests;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use http::StatusCode;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::feed::Source;
use self::journal::Journal;
use self::line::{Line, Style};
use self::selector::Selection;
use crate::client::{Client, RequestError};
use crate::command::{Failure, block_on, look};
use crate::model::printable;

/// Updates that the watches may be ahead of a slow reader.
const BACKLOG: usize = 256;

#[derive(clap::Args)]
pub struct Options {
    /// The cluster to read [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Only the pods with these labels, as for kubectl, and the suspended Jobs that have them or will give them to
    /// their pods
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = Selection::parse)]
    selector: Option<Selection>,
    /// The namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,
    /// Every namespace, which needs rights in all of them
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print what is so now, and exit
    #[arg(long)]
    once: bool,
    /// How to print each line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
}

pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_name = (1..=63).contains(&text.len()) && text.chars().all(is_allowed);
    is_name.then(|| text.to_owned()).ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}

pub fn run(options: &Options) -> Result<(), Failure> {
    block_on(async {
        let client = Client::new(options.kubeconfig.as_deref()).await?;
        let namespace = options.namespace.as_deref().unwrap_or(client.default_namespace());
        let namespace = (!options.all_namespaces).then_some(namespace);
        let selection = options.selector.clone().unwrap_or_default();
        let mut journal = Journal::new(selection.selector);
        let mut lines = Vec::new();
        let mut feeds = Vec::new();
        for source in [Source::Pods, Source::Events, Source::Jobs] {
            let mut feed = source.follower(client.clone(), namespace, &selection.text);
            match feed.list().await {
                Ok(update) => lines.extend(journal.take(update, look::now())),
                Err(error) if source != Source::Pods && error.status() == Some(StatusCode::FORBIDDEN) => {
                    warn(&format!("without the right to list {source}, less is said of suspended Jobs: {error}"));
                    continue;
                }
                Err(error) => return Err(failure(&client, source, &error)),
            }
            feeds.push(feed);
        }
        lines.sort_by_key(|line| line.time);
        if !print(&lines, options)? || options.once {
            return Ok(());
        }
        let (sender, mut updates) = mpsc::channel(BACKLOG);
        let _followers: JoinSet<()> = feeds.into_iter().map(|feed| feed.follow(sender.clone())).collect();
        while let Some(update) = updates.recv().await
            && print(&journal.take(update, look::now()), options)?
        {}
        Ok(())
    })
}

fn failure(client: &Client, source: Source, error: &RequestError) -> Failure {
    let url = &client.url;
    Failure::Other(match error.status() {
        None => format!("can't reach the API server at {url}: {error}"),
        Some(StatusCode::FORBIDDEN) => {
            format!(
                "can't list {source} at {url}: {error}. This needs the right to list and watch pods, jobs and events."
            )
        }
        Some(_) => format!("can't list {source} at {url}: {error}"),
    })
}

/// Says whether anyone still reads.
fn print(lines: &[Line], options: &Options) -> Result<bool, Failure> {
    let text: String = lines.iter().map(|line| line.written(options.output, options.all_namespaces) + "\n").collect();
    match std::io::stdout().write_all(text.as_bytes()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::Other(format!("can't print: {error}"))),
    }
}

fn warn(problem: &str) {
    drop(writeln!(std::io::stderr(), "tutti: {}", printable(problem)));
}
