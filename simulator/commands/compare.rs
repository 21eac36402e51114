//! `tutti-sim compare`.

use std::io::{self, Write};

use serde::Serialize;

use super::{Failure, Format, Outputs, bad_flag, tell_of_unsubmitted};
use crate::files::InputError;
use crate::simulator::input::Remarks;
use crate::simulator::output::figures::FiguresJson;
use crate::simulator::output::report::Played;
use crate::simulator::output::{Progress, comparison, list, say};
use crate::simulator::study::{Settings, Setup, Study, Threads};

/// More don't fit side by side.
const MAX_CASES: usize = 12;
const FIRST_NAME: &str = "base";
const FIRST_NAME_BESIDE_RECORDED: &str = "tutti";

#[derive(clap::Args)]
pub struct Compare {
    #[command(flatten)]
    setup: Setup,
    /// A further case: the input with these settings, such as nodes=128x8 or hero.yaml, and name=NAME. Or `recorded` for what a record says really happened; may be repeated
    #[arg(long, value_name = "SETTING,...")]
    vs: Vec<Settings>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    threads: Threads,
}

#[derive(Serialize)]
struct CaseJson<'a> {
    name: &'a str,
    settings: Vec<String>,
    #[serde(flatten)]
    figures: FiguresJson<'a>,
}

impl Compare {
    pub fn carry_out(self, out: &mut impl Write) -> Result<(), Failure> {
        let names = self.names()?;
        let settings: Vec<_> = [Settings::default()].into_iter().chain(self.vs).collect();
        let study = Study::new(self.setup);
        let cases = self.threads.map(&settings, |settings| {
            if settings.is_recorded() { study.recorded_case() } else { study.case(&settings.0) }
        })?;
        Remarks::tell_all(cases.iter().map(|case| &case.remarks));

        let (named, progress): (Vec<_>, _) =
            (names.iter().zip(&cases).collect(), Progress::new("Playing", names.len()));
        let played = self.threads.map(&named, |&(name, case)| {
            Ok::<_, InputError>(Played::new(name.clone(), case, self.outputs.depth(), &progress))
        })?;
        drop(progress);
        let results: Vec<_> = played.iter().map(|played| &played.results).collect();
        tell_of_unsubmitted(results.iter().copied());
        for (name, _) in names.iter().zip(&results).filter(|(_, results)| results.all.is_wait_open(100)) {
            say(
                "warning",
                &format!("some gangs of the case {name} never started, so its waits look shorter than they are"),
            );
        }
        self.outputs.write_report(&study.setup.inputs.files, &played)?;
        Ok(match self.outputs.output {
            Format::Table => comparison::table(out, &names, &results),
            Format::Json => json(out, &played, &settings),
        }?)
    }

    fn names(&self) -> Result<Vec<String>, InputError> {
        if self.vs.is_empty() {
            return Err(bad_flag("--vs", "is missing; say what to compare the input with, such as --vs nodes=128x8"));
        }
        if self.vs.len() >= MAX_CASES {
            return Err(bad_flag("--vs", format!("the limit is {MAX_CASES} cases; for more, use tutti-sim sweep")));
        }
        let first = self.setup.set.iter().rev().find_map(Settings::given_name);
        let default = if self.vs.iter().any(Settings::is_recorded) { FIRST_NAME_BESIDE_RECORDED } else { FIRST_NAME };
        let mut names = vec![first.unwrap_or(default.into())];
        for settings in &self.vs {
            let candidates = [settings.name(), Some(settings.texts().join(","))].into_iter().flatten();
            let mut free = candidates.take(if settings.given_name().is_some() { 1 } else { 2 });
            let name = free.find(|name| !names.contains(name)).ok_or_else(|| {
                let name = settings.name().unwrap_or_default();
                bad_flag("--vs", format!("two cases are called {name}; give one another name with name=NAME"))
            })?;
            names.push(name);
        }
        Ok(names)
    }
}

fn json(out: &mut impl Write, played: &[Played<'_>], settings: &[Settings]) -> io::Result<()> {
    let cases = played.iter().zip(settings).map(|(played, settings)| CaseJson {
        name: &played.name,
        settings: settings.texts(),
        figures: FiguresJson::new(&played.results),
    });
    out.write_all(b"{")?;
    list(out, "cases", cases)?;
    out.write_all(b"}\n")
}
