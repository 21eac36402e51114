//! `tutti-sim run`.

use std::io::Write;

use super::{Failure, Format, Outputs, tell_of_unsubmitted};
use crate::simulator::output::report::Played;
use crate::simulator::output::{self, Progress};
use crate::simulator::study::{Setup, Study};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    outputs: Outputs,
}

impl Run {
    pub fn carry_out(self, out: &mut impl Write) -> Result<(), Failure> {
        let files = self.setup.inputs.files.clone();
        let case = Study::new(self.setup).into_case()?;
        case.remarks.tell();
        let played = Played::new(String::new(), &case, self.outputs.depth(), &Progress::new("Playing", 1));
        tell_of_unsubmitted([&played.results]);
        self.outputs.write_report(&files, std::slice::from_ref(&played))?;
        Ok(match self.outputs.output {
            Format::Table => output::table(out, &played.history, &played.results),
            Format::Json => output::json(out, &played.history, &played.results),
        }?)
    }
}
