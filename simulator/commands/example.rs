//! `tutti-sim example`: the files of `examples/capacity`, built in.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches, ValueHint};

use super::{Failure, Format, Outputs};
use crate::files::InputError;
use crate::model::printable;
use crate::simulator::output::report::Played;
use crate::simulator::output::{self, Progress};
use crate::simulator::study::{Setup, Study};

const FILES: [(&str, &str); 3] = [
    ("jobs.csv", include_str!("../../examples/capacity/jobs.csv")),
    ("queues.yaml", include_str!("../../examples/capacity/queues.yaml")),
    ("hero.yaml", include_str!("../../examples/capacity/hero.yaml")),
];
const NODES: &str = "--nodes=24x8";
const INTRODUCTION: &str = "Three teams share 24 nodes for two weeks, and a hero takes half of them for three days.";
const QUESTIONS: &str = "  tutti-sim size jobs.csv queues.yaml --scale-quotas --within 1h
  tutti-sim compare jobs.csv queues.yaml --nodes 24x8 --vs hero.yaml --report hero.html
  tutti-sim sweep jobs.csv queues.yaml --nodes 24x8 --vary quota.research=64..128:16";

#[derive(Args)]
pub struct Example {
    #[command(flatten)]
    outputs: Outputs,
    /// Write the example's files into this folder, and don't play it
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath, conflicts_with_all = ["output", "report"])]
    save: Option<PathBuf>,
}

impl Example {
    pub fn carry_out(self, out: &mut impl Write) -> Result<(), Failure> {
        if let Some(folder) = &self.save {
            save(folder)?;
            return Ok(writeln!(out, "In {}, try:\n{QUESTIONS}", printable(&folder.to_string_lossy()))?);
        }
        // No folder of the user's has such a name, so none is read in place of the built-in text.
        let paths = FILES.map(|(name, _)| format!("the example's {name}"));
        let arguments = ["example", NODES].into_iter().chain(paths.iter().map(String::as_str));
        let setup =
            Setup::from_arg_matches(&Setup::augment_args(clap::Command::new("example")).get_matches_from(arguments));
        let study = Study::new(setup.expect("these flags are valid"));
        for (path, (_, text)) in paths.iter().zip(FILES) {
            study.texts.insert(Path::new(path), text);
        }
        let case = study.into_case()?;

        let played = Played::new(String::new(), &case, self.outputs.depth(), &Progress::new("Playing", 1));
        self.outputs.write_report(&FILES.map(|(name, _)| name.into()), std::slice::from_ref(&played))?;
        if let Format::Json = self.outputs.output {
            return Ok(output::json(out, &played.history, &played.results)?);
        }
        writeln!(out, "{INTRODUCTION}\n")?;
        output::overview(out, &played.results)?;
        Ok(writeln!(out, "\nFor charts, add --report example.html. For its files, use --save FOLDER.")?)
    }
}

/// It replaces nothing, since the user may have edited the files.
fn save(folder: &Path) -> Result<(), Failure> {
    let paths = FILES.map(|(name, text)| (folder.join(name), text));
    let missing: Vec<_> =
        paths.iter().filter(|(path, text)| !fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())).collect();
    if let Some((path, _)) = missing.iter().find(|(path, _)| path.exists()) {
        return Err(InputError::new(path, "exists and differs from the example's; choose another folder").into());
    }
    fs::create_dir_all(folder).map_err(|error| Failure::File(folder.into(), error))?;
    missing.into_iter().try_for_each(|(path, text)| {
        let written: io::Result<()> = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Failure::File(path.clone(), error))
    })
}
