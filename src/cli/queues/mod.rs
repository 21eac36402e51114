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
use crate::model::{QueueKey, Time, natural_order};
use crate::scheduler::{LocalQueueReport, QueueReport, QueueReports};
use crate::status::{Donation, donations};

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

struct Branch {
    /// Its gangs are counted with its descendants', as its use is.
    report: QueueReport,
    depth: usize,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    let config = if options.extender { config.for_extender() } else { config };
    let now = look::now();
    if options.caller.namespace.is_some() {
        let line = block_on(async {
            let (client, name) = options.caller.connect().await?;
            let namespace = read_namespace(&client, &name, None, &config).await?;
            Ok(NamespaceQueues::of(name, &namespace, now))
        })?;
        return print_with(|out| match options.output {
            Format::Table => line.write_table(out),
            Format::Json => line.write_json(out),
        });
    }
    let mut scheduler =
        block_on(async { look::take(&options.caller.client().await?, config, now, Overlay::default()).await })?;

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
    let view = View { now, queues: tree(queues), donations, local_queues, waiting, waiting_count };
    print_with(|out| match options.output {
        Format::Table => table::write(out, &view),
        Format::Json => json::write(out, &view),
    })
}

fn tree(mut reports: Vec<QueueReport>) -> Vec<Branch> {
    reports.sort_by(|a, b| a.key.kind.cmp(&b.key.kind).then_with(|| natural_order(&a.key.name, &b.key.name)));
    let places: BTreeMap<&QueueKey, usize> =
        reports.iter().zip(0..).map(|(queue_report, place)| (&queue_report.key, place)).collect();
    let parents: Vec<Option<usize>> =
        reports.iter().map(|queue_report| places.get(queue_report.parent.as_ref()?).copied()).collect();
    let mut children = vec![Vec::new(); reports.len()];
    for (child, parent) in parents.iter().enumerate() {
        if let Some(parent) = *parent {
            children[parent].push(child);
        }
    }
    // The roots go first. What is left after them hangs in a cycle, which is cut where it is met.
    let roots = (0..reports.len()).filter(|&place| parents[place].is_none());
    let mut stack: Vec<_> = roots.chain(0..reports.len()).rev().map(|place| (place, 0, None)).collect();
    let mut left: Vec<_> = reports.into_iter().map(Some).collect();
    let mut branches = Vec::new();
    let mut above = Vec::new();
    while let Some((place, depth, parent)) = stack.pop() {
        let Some(report) = left[place].take() else { continue };
        stack.extend(children[place].iter().rev().map(|&child| (child, depth + 1, Some(branches.len()))));
        branches.push(Branch { report, depth });
        above.push(parent);
    }
    for (child, parent) in above.into_iter().enumerate().rev() {
        if let Some(parent) = parent {
            let gangs = branches[child].report.gangs;
            branches[parent].report.gangs.add(gangs);
        }
    }
    branches
}
