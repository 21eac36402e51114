//! The Indexed Job that runs a sweep's shards, and the ConfigMap that takes the input to them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;

use super::grid::MAX_POINTS;
use crate::files::InputError;
use crate::record::is_record;
use crate::simulator::commands::{Failure, bad_flag};
use crate::simulator::study::portable;
use crate::terminal::terminal_safe;

/// Kubernetes' limit.
const CONFIG_MAP_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "On a cluster")]
pub struct JobFlags {
    /// Play nothing, and print an Indexed Job that runs the sweep in so many shards
    #[arg(long, value_name = "SHARDS", requires = "image", conflicts_with_all = ["shard", "merge", "output", "by_queue"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_POINTS as i64))]
    pub job: Option<u32>,
    /// The Job's image, built from Tutti's Dockerfile
    #[arg(long, value_name = "IMAGE", requires = "job")]
    image: Option<String>,
    /// A PersistentVolumeClaim that has the input files [default: they go in a ConfigMap, up to 1 MiB]
    #[arg(long, value_name = "NAME", requires = "job")]
    claim: Option<String>,
}

pub struct Job<'a> {
    pub fingerprint: &'a str,
    pub shards: usize,
    pub flags: &'a [String],
    pub files: &'a [(PathBuf, String)],
}

impl JobFlags {
    pub fn write(&self, out: &mut impl Write, job: &Job<'_>) -> Result<(), Failure> {
        let files = by_portable_path(job.files)?;
        if let Some((path, _)) = job.files.iter().find(|(path, _)| self.claim.is_none() && is_record(path)) {
            return Err(InputError::new(
                path,
                "can't go in a ConfigMap; put the files on a volume, and name it with --claim",
            )
            .into());
        }
        let bytes: usize = files.values().map(|text| text.len()).sum();
        if self.claim.is_none() && bytes > CONFIG_MAP_BYTES {
            let problem = format!(
                "the input has {} KiB, and a ConfigMap holds 1 MiB; put the files on a volume, and name it with --claim",
                bytes >> 10
            );
            return Err(bad_flag("--job", problem).into());
        }
        Ok(self.manifests(out, job, &files)?)
    }

    fn manifests(&self, out: &mut impl Write, job: &Job<'_>, files: &BTreeMap<String, &str>) -> io::Result<()> {
        let name = format!("tutti-sweep-{}", &job.fingerprint[..10]);
        let shards = job.shards;
        let image = quoted(self.image.as_deref().unwrap_or_default());
        // Kubernetes fills in $(NAME), and reads $$ as $.
        let flags: String =
            job.flags.iter().map(|flag| format!("\n            - {}", quoted(&flag.replace('$', "$$")))).collect();
        let volume = match &self.claim {
            Some(claim) => {
                let paths: Vec<_> = files.keys().map(|path| quoted(path)).collect();
                format!(
                    "# It must have {}.\n          persistentVolumeClaim: {{claimName: {}, readOnly: true}}",
                    paths.join(", "),
                    quoted(claim)
                )
            }
            None => {
                let item = |(index, path): (usize, &String)| {
                    format!("\n              - {{key: file-{index}, path: {}}}", quoted(path))
                };
                format!(
                    "configMap:\n            name: {name}\n            items:{}",
                    files.keys().enumerate().map(item).collect::<String>()
                )
            }
        };
        write!(
            out,
            include_str!("job.yaml"),
            name = name,
            shards = shards,
            image = image,
            flags = flags,
            volume = volume
        )?;
        if self.claim.is_none() {
            let labels = format!("{{app.kubernetes.io/instance: {name}}}");
            writeln!(out, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  labels: {labels}")?;
            writeln!(out, "immutable: true\ndata:")?;
            files
                .values()
                .enumerate()
                .try_for_each(|(index, text)| writeln!(out, "  file-{index}: {}", quoted(text)))?;
        }
        Ok(())
    }
}

fn by_portable_path(files: &[(PathBuf, String)]) -> Result<BTreeMap<String, &str>, InputError> {
    let mut texts = BTreeMap::new();
    for (path, text) in files {
        if texts.insert(portable(path), text.as_str()).is_some_and(|other| other != text) {
            let problem = format!("would be {} in the Job, and so would another file; rename one", portable(path));
            return Err(InputError::new(path, problem));
        }
    }
    Ok(texts)
}

/// A string of JSON is one of YAML, which doesn't allow these two characters as they are.
fn quoted(text: &str) -> String {
    terminal_safe(&json!(text).to_string()).replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff")
}
