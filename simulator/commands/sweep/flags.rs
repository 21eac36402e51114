//! A sweep's own command line, in a form that is the same on every machine.

use std::path::Path;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};

use super::grid::Grid;
use crate::files::InputError;
use crate::simulator::cli::Cli;
use crate::simulator::input::files_of;
use crate::simulator::study::{Setup, portable};

/// They make no difference to the results.
const OF_THIS_MACHINE: [&str; 8] = ["output", "by_queue", "threads", "shard", "merge", "job", "image", "claim"];

/// All that the results depend on, with [`portable`] paths. It is read from clap, so that no flag can be forgotten.
pub fn portable_flags(given: &ArgMatches, setup: &Setup, grid: &Grid) -> Result<Vec<String>, InputError> {
    let command = Cli::command();
    let mut flags = Vec::new();
    let (name, given) = given.subcommand().expect("a sweep is a subcommand");
    for argument in command.find_subcommand(name).into_iter().flat_map(|command| command.get_arguments()) {
        let (id, Some(long)) = (argument.get_id().as_str(), argument.get_long()) else { continue };
        if OF_THIS_MACHINE.contains(&id) || given.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let raw = given.get_raw(id).into_iter().flatten();
        let values: Vec<String> = match id {
            "config" => raw.map(|path| portable(Path::new(path))).collect(),
            "set" => setup.set.iter().flat_map(|settings| settings.texts()).collect(),
            "vary" => raw.zip(&grid.axes).map(|(text, axis)| axis.portable(&text.to_string_lossy())).collect(),
            _ => raw.map(|value| value.to_string_lossy().into()).collect(),
        };
        let takes_value = argument.get_action().takes_values();
        flags.extend(
            values.iter().map(|value| if takes_value { format!("--{long}={value}") } else { format!("--{long}") }),
        );
    }
    flags.push("--".into());
    flags.extend(files_of(&setup.inputs, setup.config.as_deref())?.iter().map(|path| portable(path)));
    Ok(flags)
}
