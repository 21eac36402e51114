//! One input, played in several ways. A case is the input with some settings.

mod quotas;
mod setting;
mod threads;

pub use setting::{Effect, RECORDED, SETTINGS_HELP, Setting, Settings, portable, split_list};
pub use threads::Threads;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;

use super::cluster::{self, Depth};
use super::history::History;
use super::input::{self, Changes, Inputs, NodeModel, RecordFile, Remarks, Texts, recorded_history, set_at};
use super::output::Progress;
use super::scenario::Scenario;
use crate::api::Kind;
use crate::config::Config;
use crate::files::InputError;
use crate::model::{IndexMap, parse_duration};
use crate::record::{Contents, is_record};

/// What every command is told about the input.
#[derive(Clone, clap::Args)]
pub struct Setup {
    #[command(flatten)]
    pub inputs: Inputs,
    /// A SchedulerConfiguration, as for `tutti run`
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Stop at this time, such as 90s or 7d [default: when nothing more can happen]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub until: Option<Duration>,
    /// Change the input, such as with quota.research=64; may be repeated
    #[arg(long, value_name = "SETTING,...")]
    pub set: Vec<Settings>,
    /// Scale the ClusterQueues' GPU quotas, in proportion, to the GPUs that each flavor's nodes have
    #[arg(long)]
    pub scale_quotas: bool,
}

pub struct Study {
    pub setup: Setup,
    pub texts: Texts,
    /// The configuration files that have been read.
    configs: Mutex<IndexMap<PathBuf, Value>>,
}

/// Ready to be played.
pub struct Case {
    pub scenario: Scenario,
    pub remarks: Remarks,
    pub has_scaled_quotas: bool,
    config: Config,
    until: Option<Duration>,
    /// Set if it is not to be played, but shown as it really happened.
    recorded: Option<Arc<Contents>>,
}

impl Study {
    pub fn new(setup: Setup) -> Study {
        Study { setup, texts: Texts::default(), configs: Mutex::default() }
    }

    pub fn case(&self, settings: &[Setting]) -> Result<Case, InputError> {
        self.case_with(settings, None)
    }

    pub fn case_with(&self, settings: &[Setting], more_nodes: Option<(NodeModel, u64)>) -> Result<Case, InputError> {
        let Setup { mut inputs, config: mut config_file, until, set, mut scale_quotas } = self.setup.clone();
        let mut changes = Changes { texts: self.texts.clone(), more_nodes, ..Changes::default() };
        let mut fields = Vec::new();
        for setting in set.iter().flat_map(|set| &set.0).chain(settings) {
            match setting.effect.clone() {
                Effect::Nothing | Effect::Name => {}
                Effect::Recorded => {
                    let problem = "is a case of its own; write `tutti-sim compare FILE.db --vs recorded`";
                    return Err(InputError::new(Path::new(RECORDED), problem));
                }
                Effect::Nodes(nodes) => inputs.nodes = nodes,
                Effect::File(path) => changes.added.push(path),
                Effect::WithoutFile(path) => changes.left_out.push(path),
                Effect::Config(path) => config_file = path,
                Effect::ConfigField(path, value) => fields.push((setting, path, value)),
                Effect::Edit(edit) => changes.edits.push((setting.to_string(), edit)),
                Effect::DeclareRuntimes(is_on) => inputs.declare_runtimes = is_on,
                Effect::ScaleQuotas(is_on) => scale_quotas = is_on,
            }
        }

        let (mut document, mut config) = self.configuration(config_file.as_deref())?;
        for (setting, path, value) in fields {
            let refuse = |problem| InputError::new(Path::new(&setting.to_string()), problem);
            set_at(&mut document, &path, value).map_err(refuse)?;
            config = Config::from_document(&document).map_err(|error| refuse(error.to_string()))?;
        }
        let config_file = self.setup.config.as_deref().or(config_file.as_deref());
        (changes.accelerators, changes.resources) = (config.accelerators.clone(), config.resources.clone());
        let (scenario, remarks) = input::load(&inputs, config_file, &changes)?;
        let mut case = Case { scenario, remarks, has_scaled_quotas: false, config, until, recorded: None };
        if scale_quotas {
            case.scale_quotas()?;
        }
        Ok(case)
    }

    /// What really happened. Of the flags and the other files, only the configuration's `accelerators` bear on that.
    pub fn recorded_case(&self) -> Result<Case, InputError> {
        let refuse = |problem| InputError::new(Path::new("--vs recorded"), problem);
        let Setup { inputs, config, until, .. } = &self.setup;
        let path = inputs.files.iter().find(|path| is_record(path));
        let path =
            path.ok_or_else(|| refuse("needs a record among the files; make one with `tutti record FILE.db`"))?;
        if until.is_some() {
            return Err(refuse("shows the whole record; leave out --until"));
        }
        let (_, config) = self.configuration(config.as_deref())?;
        let changes =
            Changes { texts: self.texts.clone(), accelerators: config.accelerators.clone(), ..Changes::default() };
        let inputs = Inputs { files: vec![path.clone()], nodes: Vec::new(), columns: Vec::new(), ..inputs.clone() };
        let (scenario, remarks) = input::load(&inputs, None, &changes)?;
        let recorded = Some(self.texts.read_record(path)?.contents);
        Ok(Case { scenario, remarks, has_scaled_quotas: false, config, until: None, recorded })
    }

    /// For a study of one case, which then needs the memory of the files' text no longer.
    pub fn into_case(self) -> Result<Case, InputError> {
        self.case(&[])
    }

    /// Every file that the cases so far have read, with its text. A record has a line that tells it from others.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let configs = self.configs.lock().unwrap_or_else(PoisonError::into_inner);
        let configs = configs.iter().map(|(path, document)| (path.clone(), document.to_string()));
        let record = self.texts.record().map(|RecordFile { path, contents }| {
            (path, format!("{} to {}", contents.coverage.began.0, contents.coverage.last_seen.0))
        });
        self.texts
            .all()
            .into_iter()
            .map(|(path, text)| (path, String::clone(&text)))
            .chain(configs)
            .chain(record)
            .collect()
    }

    fn configuration(&self, path: Option<&Path>) -> Result<(Value, Config), InputError> {
        let Some(path) = path else { return Ok((serde_json::json!({}), Config::default())) };
        let mut configs = self.configs.lock().unwrap_or_else(PoisonError::into_inner);
        if !configs.contains_key(path) {
            configs.insert(path.into(), Config::read_document(path)?);
        }
        Ok((configs[path].clone(), Config::of_file(path, &configs[path])?))
    }
}

impl Case {
    pub fn scale_quotas(&mut self) -> Result<(), InputError> {
        quotas::scale(&mut self.scenario).map_err(|problem| InputError::new(Path::new("--scale-quotas"), problem))?;
        self.has_scaled_quotas = true;
        // They would put the recorded quotas back.
        self.scenario.versions.retain(|(_, object)| !matches!(object.kind(), Kind::ClusterQueue | Kind::Cohort));
        Ok(())
    }

    pub fn play(&self, depth: Depth, progress: &Progress) -> History<'_> {
        let mut run = progress.begin_run();
        if let Some(contents) = &self.recorded {
            return recorded_history(&self.scenario, contents);
        }
        cluster::play(&self.scenario, self.config.clone(), self.until, depth, &mut |done| run.advance_to(done))
    }
}
