//! `tutti queues`: the queue tree, and the gangs that wait.

mod json;
mod namespace;
mod table;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::namespace::NamespaceQueues;
use self::waiting::{Waiter, waiters};
use super::caller::KubectlOptions;
use super::explain::read_namespace;
use super::format::Format;
use crate::command::{Failure, Overlay, block_on, look, print_with};
use crate::config::Config;
use crate::model::{QueueKey, Time};
use crate::scheduler::{Branch, LocalQueueReport, QueueReports, queue_tree};
use crate::status::{Donation, donations};
use http::StatusCode;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Show only this namespace, which needs rights only there")))]
pub struct Options {
    #[command(flatten)]
    caller: KubectlOptions,
    /// The SchedulerConfiguration that Tutti runs with, which says whose pods it schedules
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Tutti runs as an extender, so its gangs are those of the default scheduler
    #[arg(long)]
    extender: bool,
    /// How to print them
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

struct View {
    now: Time,
    /// Each before its children.
    queues: Vec<Branch>,
    donations: BTreeMap<QueueKey, Vec<Donation>>,
    local_queues: Vec<LocalQueueReport>,
    /// The first of those that wait, or all.
    waiting: Vec<Waiter>,
    waiting_count: usize,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    let config = if options.extender { config.for_extender() } else { config };
    let now = look::now();
    if options.caller.namespace.is_some() {
        let line = block_on(async {
            let (client, name) = options.caller.connect().await?;
            let found = look::get(&client, &format!("/api/v1/namespaces/{name}")).await;
            if found.is_err_and(|error| error.status() == Some(StatusCode::NOT_FOUND)) {
                return Err(Failure::Other(format!("there is no namespace {name}")));
            }
            let namespace = read_namespace(&client, &name, None, &config).await?;
            Ok(NamespaceQueues::of(name, &namespace, now))
        })?;
        return print_with(|out| match options.output {
            Format::Table => line.write_table(out),
            Format::Json => line.write_json(out),
        });
    }
    let needed = "all that `tutti run` does. For one namespace's queues, add -n NAMESPACE";
    let mut scheduler =
        block_on(async { look::take(&options.caller.client().await?, config, now, Overlay::default(), needed).await })?;

    let QueueReports { queues, local_queues } = scheduler.queue_reports();
    let mut waiting = waiters(&scheduler);
    let waiting_count = waiting.len();
    if options.output == Format::Table {
        waiting.truncate(table::GANGS_SHOWN);
    }
    for waiter in &mut waiting {
        waiter.reason = scheduler.reason(&waiter.gang.key);
    }
    let donations = donations(scheduler.cache());
    let view = View { now, queues: queue_tree(queues), donations, local_queues, waiting, waiting_count };
    print_with(|out| match options.output {
        Format::Table => table::write(out, &view),
        Format::Json => json::write(out, &view),
    })
}
