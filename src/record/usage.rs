//! Adds a record up: GPU-hours used and lost, evictions and waits, for each queue, namespace or user.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rusqlite::Row;

use super::{Coverage, Gap, Record};
use crate::files::InputError;
use crate::model::{HashMap, IndexSet, Name, Time, format_time, natural_order};
use crate::units::{counted, percentile, rough};

const MILLIS_PER_HOUR: f64 = 3_600_000.0;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    #[default]
    Queue,
    Namespace,
    User,
}

impl Grouping {
    pub const ALL: [Grouping; 3] = [Grouping::Queue, Grouping::Namespace, Grouping::User];

    /// It is also the name of the column.
    pub fn as_str(self) -> &'static str {
        match self {
            Grouping::Queue => "queue",
            Grouping::Namespace => "namespace",
            Grouping::User => "user",
        }
    }
}

pub struct Usage {
    pub coverage: Coverage,
    /// Those that used most come first.
    pub accounts: Vec<Account>,
    pub total: Sums,
    /// When the first run that is counted began.
    pub earliest: Option<Time>,
}

/// A queue, a namespace or a user.
pub struct Account {
    /// It is empty for the workloads whose user is not known.
    pub name: Name,
    pub sums: Sums,
    /// The name is empty for work without a flavor, and for work that has not started.
    pub flavors: Vec<(Name, Sums)>,
}

#[derive(Clone, Default)]
pub struct Sums {
    /// With those that were lost.
    pub gpu_hours: f64,
    pub lost_gpu_hours: f64,
    pub evictions: u64,
    /// Workloads that had not started when the record ends.
    pub waiting: u64,
    /// In milliseconds and in order, for each workload that started.
    waits: Vec<u64>,
}

/// So many GPUs for a time, and whose they were.
pub struct UsedGpus<'a> {
    pub account: &'a Name,
    pub gpus: f64,
    pub from: Time,
    pub until: Time,
}

impl Account {
    pub fn label(&self) -> &str {
        if self.name.is_empty() { "(unknown)" } else { &self.name }
    }
}

impl Sums {
    pub fn started(&self) -> usize {
        self.waits.len()
    }

    /// The least wait that so many percent of the workloads didn't pass.
    pub fn wait(&self, percent: usize) -> Option<Duration> {
        percentile(&self.waits, percent)
    }

    fn of<'a>(parts: impl Iterator<Item = &'a Sums>) -> Sums {
        let mut sums = Sums::default();
        for part in parts {
            sums.gpu_hours += part.gpu_hours;
            sums.lost_gpu_hours += part.lost_gpu_hours;
            sums.evictions += part.evictions;
            sums.waiting += part.waiting;
            sums.waits.extend(&part.waits);
        }
        sums.waits.sort();
        sums
    }
}

/// What is needed of a workload until its runs have been read.
struct Workload {
    account: usize,
    /// That of its first run with GPUs.
    flavor: Option<usize>,
    wait: Option<Duration>,
    is_waiting: bool,
}

#[derive(Default)]
struct Tally {
    /// Of accounts and flavors. The first is empty.
    names: IndexSet<Name>,
    workloads: HashMap<i64, Workload>,
    /// By account and flavor.
    sums: HashMap<(usize, usize), Sums>,
    earliest: Option<Time>,
}

impl Usage {
    /// What happened from `since` on, in one namespace or in all. `each` hears of every run that is counted.
    pub fn read(
        path: &Path,
        by: Grouping,
        since: Time,
        namespace: Option<&str>,
        mut each: impl FnMut(UsedGpus<'_>),
    ) -> Result<Usage, InputError> {
        let record = Record::open(path)?;
        // The check takes about as long as the sums do.
        std::thread::scope(|threads| {
            let check = threads.spawn(|| Record::open(path)?.check());
            let usage = record.read(|coverage| {
                let mut tally = Tally::default();
                tally.names.insert(Name::default());
                tally.read_workloads(&record, by, since, namespace)?;
                tally.read_runs(&record, by, since, &coverage, &mut each)?;
                tally.read_evictions(&record, since)?;
                Ok(tally.into_usage(coverage))
            });
            check.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(usage)
        })
    }

    pub fn gaps(&self, since: Option<Time>) -> impl Iterator<Item = &Gap> {
        self.coverage.gaps.iter().filter(move |gap| Some(gap.until) > since)
    }

    /// What its figures lack, in sentences.
    pub fn notes(&self, by: Grouping, since: Option<Time>) -> Vec<String> {
        let began = self.coverage.began;
        let reaches_back = since.or(self.earliest).is_some_and(|from| from < began);
        let early = reaches_back.then(|| {
            format!("Before {}, the record has only the work that was still in the cluster then.", format_time(began))
        });
        let unseen: Duration =
            self.gaps(since).map(|gap| gap.until.since(gap.since.max(since.unwrap_or_default()))).sum();
        let gaps = Some(self.gaps(since).count()).filter(|gaps| *gaps > 0).map(|gaps| {
            let gaps = counted(gaps, "gap", "gaps");
            format!(
                "The record has {gaps}, of {} in all. Work that was deleted then is missing, or ends early.",
                rough(unseen)
            )
        });
        let lacks_users = by == Grouping::User && self.accounts.iter().any(|account| account.name.is_empty());
        let users = lacks_users.then(|| "A user is known only for work that has passed Tutti's webhook.".to_owned());
        [early, gaps, users].into_iter().flatten().collect()
    }
}

impl Tally {
    fn number_of(&mut self, row: &Row<'_>, column: usize) -> rusqlite::Result<usize> {
        let name = row.get_ref(column)?.as_str_or_null()?.unwrap_or_default();
        Ok(self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0))
    }

    fn read_workloads(
        &mut self,
        record: &Record,
        by: Grouping,
        since: Time,
        namespace: Option<&str>,
    ) -> rusqlite::Result<()> {
        let sql = format!(
            "SELECT id, {}, submitted, started, ended FROM workloads
             WHERE NOT is_background AND (ended IS NULL OR ended >= ?1) AND (?2 IS NULL OR namespace = ?2)",
            by.as_str()
        );
        let read = |row: &Row<'_>| {
            let (submitted, started, ended): (Time, Option<Time>, Option<Time>) =
                (row.get(2)?, row.get(3)?, row.get(4)?);
            let wait = started.filter(|started| *started >= since).map(|started| started.since(submitted));
            let is_waiting = started.is_none() && ended.is_none();
            let workload = Workload { account: self.number_of(row, 1)?, flavor: None, wait, is_waiting };
            self.workloads.insert(row.get(0)?, workload);
            Ok(())
        };
        record.rows(&sql, rusqlite::params![since, namespace], read).map(drop)
    }

    fn read_runs(
        &mut self,
        record: &Record,
        by: Grouping,
        since: Time,
        coverage: &Coverage,
        each: &mut impl FnMut(UsedGpus<'_>),
    ) -> rusqlite::Result<()> {
        let sql = "SELECT workload, queue, flavor, gpus, started, ended, lost_since FROM runs WHERE ended IS NULL OR ended >= ?";
        let read = |row: &Row<'_>| {
            let queue = (by == Grouping::Queue).then(|| self.number_of(row, 1)).transpose()?;
            let flavor = self.number_of(row, 2)?;
            let Some(workload) = self.workloads.get_mut(&row.get(0)?) else { return Ok(()) };
            let (gpus, from): (f64, Time) = (row.get(3)?, since.max(row.get(4)?));
            let until = row.get::<_, Option<Time>>(5)?.unwrap_or(coverage.last_seen);
            let hours_from = |from: Time| gpus * until.since(from).as_millis() as f64 / MILLIS_PER_HOUR;
            if gpus > 0.0 {
                let account = queue.unwrap_or(workload.account);
                workload.flavor.get_or_insert(flavor);
                self.earliest = Some(self.earliest.map_or(from, |earliest| earliest.min(from)));
                let sums = self.sums.entry((account, flavor)).or_default();
                sums.gpu_hours += hours_from(from);
                sums.lost_gpu_hours += row.get::<_, Option<Time>>(6)?.map_or(0.0, |lost| hours_from(lost.max(from)));
                each(UsedGpus { account: &self.names[account], gpus, from, until });
            }
            Ok(())
        };
        record.rows(sql, [since], read).map(drop)
    }

    fn read_evictions(&mut self, record: &Record, since: Time) -> rusqlite::Result<()> {
        let read = |row: &Row<'_>| {
            if let Some(Workload { account, flavor, .. }) = self.workloads.get(&row.get(0)?) {
                self.sums.entry((*account, flavor.unwrap_or(0))).or_default().evictions += 1;
            }
            Ok(())
        };
        record.rows("SELECT workload FROM evictions WHERE time >= ?", [since], read).map(drop)
    }

    fn into_usage(mut self, coverage: Coverage) -> Usage {
        for workload in self.workloads.into_values().filter(|workload| workload.is_waiting || workload.wait.is_some()) {
            let sums = self.sums.entry((workload.account, workload.flavor.unwrap_or(0))).or_default();
            sums.waiting += u64::from(workload.is_waiting);
            sums.waits.extend(workload.wait.map(|wait| wait.as_millis() as u64));
        }
        let mut by_account = BTreeMap::<usize, Vec<(Name, Sums)>>::new();
        for ((account, flavor), mut sums) in self.sums {
            sums.waits.sort_unstable();
            by_account.entry(account).or_default().push((self.names[flavor].clone(), sums));
        }
        let account = |(account, mut flavors): (usize, Vec<(Name, Sums)>)| {
            flavors.sort_by(|(a, _), (b, _)| a.is_empty().cmp(&b.is_empty()).then_with(|| natural_order(a, b)));
            Account { name: self.names[account].clone(), sums: Sums::of(flavors.iter().map(|(_, sums)| sums)), flavors }
        };
        let mut accounts: Vec<Account> = by_account.into_iter().map(account).collect();
        accounts.sort_by(|a, b| {
            b.sums.gpu_hours.total_cmp(&a.sums.gpu_hours).then_with(|| natural_order(&a.name, &b.name))
        });
        Usage {
            coverage,
            earliest: self.earliest,
            total: Sums::of(accounts.iter().map(|account| &account.sums)),
            accounts,
        }
    }
}
