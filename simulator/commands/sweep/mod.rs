//! `tutti-sim sweep`.

mod flags;
mod grid;
mod job;
mod shards;
mod sheet;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgMatches, ValueEnum};
use ring::digest::{Context, SHA256};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use self::grid::{Axis, Grid};
use self::job::{Job, JobFlags};
use self::shards::{Part, Shard};
use super::Failure;
use crate::files::InputError;
use crate::simulator::cluster::Depth;
use crate::simulator::input::Remarks;
use crate::simulator::output::Progress;
use crate::simulator::output::figures::FiguresJson;
use crate::simulator::results::Results;
use crate::simulator::study::{Setting, Setup, Study, Threads, portable};
use crate::terminal::terminal_safe;

#[derive(clap::Args)]
pub struct Sweep {
    #[command(flatten)]
    setup: Setup,
    /// A setting and its values, such as nodes=64x8,96x8 or the range nodes=64x8..128x8:16; may be repeated
    #[arg(long, value_name = "KEY=VALUE,...")]
    vary: Vec<Axis>,
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "csv", ignore_case = true)]
    output: Format,
    /// In CSV, give each queue of each point a row
    #[arg(long)]
    by_queue: bool,
    #[command(flatten)]
    threads: Threads,
    /// Play only this part, from 0/4 to 3/4 for four, and print it as one line for --merge
    #[arg(long, value_name = "INDEX/COUNT", conflicts_with_all = ["output", "by_queue"], help_heading = "On a cluster")]
    shard: Option<Part>,
    /// Take the files for the output of all shards, and print the whole sweep
    #[arg(long, conflicts_with_all = ["vary", "shard", "nodes", "config", "set", "until"], help_heading = "On a cluster")]
    merge: bool,
    #[command(flatten)]
    on_cluster: JobFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Json,
}

#[derive(Serialize)]
struct PointJson<'a> {
    #[serde(serialize_with = "as_map")]
    settings: &'a [Setting],
    #[serde(flatten)]
    figures: FiguresJson<'a>,
}

fn as_map<S: Serializer>(settings: &[Setting], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(settings.iter().map(|setting| (&setting.key, &setting.value)))
}

impl Sweep {
    pub fn carry_out(self, given: &ArgMatches, out: &mut impl Write) -> Result<(), Failure> {
        if self.merge {
            return Ok(self.print(out, &shards::merge(&self.setup.inputs.files)?)?);
        }
        let study = Study::new(self.setup.clone());
        let grid = Grid::new(self.vary.clone())?;
        // So a bad value is found before hours are spent, and every file has been read.
        let remarks = self.threads.map(&grid.samples(), |settings| study.case(settings).map(|case| case.remarks))?;
        Remarks::tell_all(&remarks);
        let flags = flags::portable_flags(given, &self.setup, &grid)?;
        let files = study.files();
        let fingerprint = fingerprint(&flags, &files);
        if let Some(shards) = self.on_cluster.job {
            let shards = grid.points.min(shards as usize);
            return self
                .on_cluster
                .write(out, &Job { fingerprint: &fingerprint, shards, flags: &flags, files: &files });
        }
        drop(files);

        let part = self.shard.unwrap_or(Part::ALL);
        let points = self.play(&study, &grid, part)?;
        let shard = Shard { tutti_sweep: fingerprint, shard: part, keys: grid.keys(), all_points: grid.points, points };
        Ok(match self.shard {
            Some(_) => writeln!(out, "{}", terminal_safe(&serde_json::to_string(&shard).map_err(io::Error::from)?)),
            None => self.print(out, &shard),
        }?)
    }

    fn play(&self, study: &Study, grid: &Grid, part: Part) -> Result<Vec<Box<RawValue>>, InputError> {
        let indexes: Vec<_> = part.points(grid.points).collect();
        let progress = Progress::new("Sweeping", indexes.len());
        self.threads.map(&indexes, |&index| {
            let settings = grid.point(index);
            let results = Results::of(&study.case(&settings)?.play(Depth::Reasons, &progress));
            let point = PointJson { settings: &settings, figures: FiguresJson::new(&results) };
            Ok(serde_json::value::to_raw_value(&point).expect("figures have only text for keys"))
        })
    }

    fn print(&self, out: &mut impl Write, sweep: &Shard) -> io::Result<()> {
        if let Format::Csv = self.output {
            return sheet::csv(out, sweep, self.by_queue);
        }
        let points: Vec<_> = sweep.points.iter().map(|point| terminal_safe(point.get())).collect();
        writeln!(out, "{{\"points\":[\n{}\n]}}", points.join(",\n"))
    }
}

fn fingerprint(flags: &[String], files: &[(PathBuf, String)]) -> String {
    let mut files: Vec<_> = files.iter().map(|(path, text)| (portable(path), text)).collect();
    files.sort();
    files.dedup();
    let mut digest = Context::new(&SHA256);
    let texts = flags.iter().chain(files.iter().flat_map(|(path, text)| [path, text])).map(String::as_str);
    for text in [env!("CARGO_PKG_VERSION")].into_iter().chain(texts) {
        digest.update(&(text.len() as u64).to_le_bytes());
        digest.update(text.as_bytes());
    }
    digest.finish().as_ref().iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}
