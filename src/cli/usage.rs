//! `tutti usage`: who used how much, from a record.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::format::write_json;
use crate::command::{Failure, look, print_with};
use crate::model::{Time, format_time, parse_duration};
use crate::record::{Account, Grouping, Sums, Usage};
use crate::simulator::parse_iso_date;
use crate::terminal::{as_text, columns, csv_writer};
use crate::units::{BLANK, count, hours, rough};

/// Each with its name in JSON and CSV.
const WAITS: [(&str, usize); 3] = [("p50", 50), ("p95", 95), ("max", 100)];

#[derive(clap::Args)]
pub struct Options {
    /// A record of `tutti record`, which may still be running
    #[arg(value_name = "FILE.db")]
    file: PathBuf,
    /// Count only from this time on: so long ago, such as 30d, or a date in UTC, such as 2027-01-01 [default: all]
    #[arg(long, value_name = "T", value_parser = since)]
    since: Option<Time>,
    /// What each row stands for
    #[arg(long, value_name = "WHAT", default_value = "queue", ignore_case = true)]
    by: Grouping,
    /// How to print them
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Style,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Style {
    Table,
    Json,
    Csv,
}

fn since(text: &str) -> Result<Time, &'static str> {
    let ago = parse_duration(text).map(|duration| look::now() - duration);
    ago.or_else(|_| parse_iso_date(text)).map_err(|_| "write how long ago, such as 30d, or a date, such as 2027-01-01")
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let usage = Usage::read(&options.file, options.by, options.since.unwrap_or_default(), None, |_| ())?;
    let notes = usage.notes(options.by, options.since);
    if let Style::Csv = options.output {
        notes.iter().for_each(|note| drop(writeln!(io::stderr(), "tutti: {note}")));
    }
    print_with(|out| match options.output {
        Style::Table => table(out, &usage, options, &notes),
        Style::Json => write_json(out, &to_json(&usage, options, &notes)),
        Style::Csv => csv(out, &usage, options.by),
    })
}

fn table(out: &mut impl Write, usage: &Usage, options: &Options, notes: &[String]) -> io::Result<()> {
    let has_flavors = usage.accounts.iter().flat_map(|account| &account.flavors).any(|(name, _)| !name.is_empty());
    let row = |name: &str, flavor: &str, sums: &Sums| {
        let counts = [sums.evictions as usize, sums.started(), sums.waiting as usize].map(count);
        let names = [Some(name), has_flavors.then_some(flavor)].into_iter().flatten().map(String::from);
        let figures = [sums.gpu_hours, sums.lost_gpu_hours].map(hours).into_iter().chain(counts);
        names.chain(figures).chain(WAITS.map(|(_, percent)| rough(sums.wait(percent)))).collect::<Vec<_>>()
    };
    let by = options.by.as_str().to_uppercase();
    let headings = ["GPU-HOURS", "LOST", "EVICTIONS", "STARTED", "WAITING", "MEDIAN WAIT", "95%", "LONGEST"];
    let names = [Some(by.as_str()), has_flavors.then_some("FLAVOR")].into_iter().flatten();
    let mut rows = vec![names.chain(headings).map(String::from).collect()];
    for account @ Account { sums, flavors, .. } in &usage.accounts {
        let shown = |flavor: &'_ str| if flavor.is_empty() { BLANK.to_owned() } else { flavor.to_owned() };
        // Work that waits has no flavor yet, and gets no row for that.
        match &Vec::from_iter(flavors.iter().filter(|(_, sums)| sums.gpu_hours > 0.0 || sums.started() > 0))[..] {
            [] => rows.push(row(account.label(), BLANK, sums)),
            [(flavor, _)] => rows.push(row(account.label(), &shown(flavor), sums)),
            several => {
                rows.push(row(account.label(), "(all)", sums));
                rows.extend(several.iter().map(|(flavor, sums)| row("", &shown(flavor), sums)));
            }
        }
    }
    if usage.accounts.len() != 1 {
        rows.push(row("(all)", "(all)", &usage.total));
    }
    columns(out, &rows)?;
    let (from, until) = (options.since.unwrap_or(usage.coverage.began), usage.coverage.last_seen);
    match from <= until {
        true => writeln!(out, "\nFrom {} to {}.", format_time(from), format_time(until))?,
        false => writeln!(out, "\nThe record ends at {}, which is before --since.", format_time(until))?,
    }
    notes.iter().try_for_each(|note| writeln!(out, "{note}"))
}

fn to_json(usage: &Usage, options: &Options, notes: &[String]) -> Value {
    let figures = |sums: &Sums, name: Option<&str>| {
        let waits: Value =
            WAITS.iter().map(|&(key, percent)| (key, sums.wait(percent).as_ref().map(Duration::as_secs_f64))).collect();
        let mut figures = json!({
            "gpuHours": sums.gpu_hours,
            "lostGpuHours": sums.lost_gpu_hours,
            "evictions": sums.evictions,
            "started": sums.started(),
            "waiting": sums.waiting,
            "wait": waits,
        });
        name.into_iter().for_each(|name| figures["name"] = json!(Some(name).filter(|name| !name.is_empty())));
        figures
    };
    let row = |Account { name, sums, flavors }: &Account| {
        let mut row = figures(sums, Some(name));
        row["flavors"] = flavors.iter().map(|(name, sums)| figures(sums, Some(name))).collect();
        row
    };
    let gaps = usage
        .gaps(options.since)
        .map(|gap| json!({"since": format_time(gap.since), "until": format_time(gap.until), "cause": gap.cause}));
    json!({
        "by": options.by.as_str(),
        "since": format_time(options.since.unwrap_or(usage.coverage.began)),
        "until": format_time(usage.coverage.last_seen),
        "rows": usage.accounts.iter().map(row).collect::<Value>(),
        "total": figures(&usage.total, None),
        "gaps": gaps.collect::<Value>(),
        "notes": notes,
    })
}

/// It has no rows of totals, so a spreadsheet's sums count nothing twice.
fn csv(out: &mut impl Write, usage: &Usage, by: Grouping) -> io::Result<()> {
    let mut sheet = csv_writer(out);
    let headings = [by.as_str(), "flavor", "gpu_hours", "lost_gpu_hours", "evictions", "started", "waiting"];
    sheet
        .write_record(headings.map(String::from).into_iter().chain(WAITS.map(|(name, _)| format!("wait_{name}_s"))))?;
    for Account { name, flavors, .. } in &usage.accounts {
        for (flavor, sums) in flavors {
            let hours = [sums.gpu_hours, sums.lost_gpu_hours].map(|hours| format!("{hours:.6}"));
            let counts = [sums.evictions, sums.started() as u64, sums.waiting].map(|count| count.to_string());
            let waits = WAITS
                .map(|(_, percent)| sums.wait(percent).map_or(String::new(), |wait| wait.as_secs_f64().to_string()));
            sheet.write_record(
                [name, flavor].map(|name| as_text(name)).iter().chain(&hours).chain(&counts).chain(&waits),
            )?;
        }
    }
    sheet.flush()
}
