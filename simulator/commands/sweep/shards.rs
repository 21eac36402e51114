//! A sweep's results as they travel, and putting them together. A sweep on one machine is one shard of one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::grid::MAX_POINTS;
use crate::files::{self, InputError};
use crate::simulator::commands::bad_flag;

const FILE_BYTES: u64 = 2 << 30;
/// A shard's line begins so. All other lines are the rest of a pod's log.
const OPENING: &str = r#"{"tuttiSweep":"#;
/// So many missing shards are named.
const NAMED: usize = 10;

/// The value of `--shard`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub index: usize,
    pub of: usize,
}

impl Part {
    pub const ALL: Part = Part { index: 0, of: 1 };

    /// Neighbours cost about the same, so they are dealt out in turn.
    pub fn points(self, all: usize) -> impl Iterator<Item = usize> {
        (self.index..all).step_by(self.of)
    }

    fn is_valid(self) -> bool {
        self.index < self.of && self.of <= MAX_POINTS
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Part, String> {
        let part = text
            .split_once('/')
            .and_then(|(index, of)| Some(Part { index: index.parse().ok()?, of: of.parse().ok()? }));
        part.filter(|part| part.is_valid())
            .ok_or_else(|| format!("write INDEX/COUNT, from 0/4 to 3/4 for four shards; the limit is {MAX_POINTS}"))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shard {
    /// The same only for shards of one version of the program, with one input and one grid.
    pub tutti_sweep: String,
    pub shard: Part,
    pub keys: Vec<String>,
    pub all_points: usize,
    /// They stay text, so that no number is rounded twice.
    pub points: Vec<Box<RawValue>>,
}

/// The whole sweep, from files that each hold one or more shards. A shard may come twice, as after a pod's retry.
pub fn merge(paths: &[PathBuf]) -> Result<Shard, InputError> {
    let mut shards: BTreeMap<usize, (&Path, Shard)> = BTreeMap::new();
    for path in paths {
        for shard in read(path)? {
            let sweep_of =
                |shard: &Shard| (shard.tutti_sweep.clone(), shard.shard.of, shard.all_points, shard.keys.clone());
            if let Some((other, _)) = shards.values().next().filter(|(_, other)| sweep_of(other) != sweep_of(&shard)) {
                let problem = format!(
                    "has a shard of another sweep than {}; the files, flags, count of shards and version must be the same",
                    other.display()
                );
                return Err(InputError::new(path, problem));
            }
            shards.insert(shard.shard.index, (path, shard));
        }
    }
    let mut shards: Vec<Shard> = shards.into_values().map(|(_, shard)| shard).collect();
    let Some(first) = shards.first() else { return Err(bad_flag("--merge", "name the files with the shards")) };
    let count = first.shard.of;
    let missing = (0..count).filter(|index| shards.binary_search_by_key(index, |shard| shard.shard.index).is_err());
    let missing: Vec<_> = missing.take(NAMED).map(|index| format!("{index}/{count}")).collect();
    if !missing.is_empty() {
        let problem = format!("{} of {count} shards are here; run {}", shards.len(), missing.join(", "));
        return Err(bad_flag("--merge", problem));
    }
    let mut dealt: Vec<_> = shards.iter_mut().map(|shard| std::mem::take(&mut shard.points).into_iter()).collect();
    let points = (0..).map_while(|index| dealt[index % count].next()).collect();
    Ok(Shard { shard: Part::ALL, points, ..shards.swap_remove(0) })
}

fn read(path: &Path) -> Result<Vec<Shard>, InputError> {
    let text = files::read_text(path, FILE_BYTES)?;
    // `kubectl logs` can put a pod's name or a time before a line.
    let lines = text.lines().zip(1..).filter_map(|(line, number)| Some((&line[line.find(OPENING)?..], number)));
    let shards = lines.map(|(line, number)| {
        let is_whole = |shard: &Shard| {
            shard.shard.is_valid()
                && shard.all_points <= MAX_POINTS
                && shard.shard.points(shard.all_points).count() == shard.points.len()
        };
        let shard = serde_json::from_str(line).ok().filter(is_whole);
        shard.ok_or_else(|| {
            InputError::new(path, format!("line {number}: the shard is cut short or damaged; run it again"))
        })
    });
    match shards.collect::<Result<Vec<_>, _>>()? {
        none if none.is_empty() => Err(InputError::new(path, "has no shard; `tutti-sim sweep --shard` prints one")),
        shards => Ok(shards),
    }
}
