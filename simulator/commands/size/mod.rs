//! `tutti-sim size`.

mod answer;
mod demand;
mod search;
mod target;

use std::collections::BTreeMap;
use std::io::Write;

use self::answer::{Answer, Trial};
use self::demand::Demand;
use self::search::{Search, Verdict};
use self::target::Target;
use super::{Failure, Format, tell_of_unsubmitted};
use crate::files::InputError;
use crate::model::Name;
use crate::simulator::cluster::Depth;
use crate::simulator::input::{MAX_NODES, NodeModel};
use crate::simulator::output::Progress;
use crate::simulator::results::Results;
use crate::simulator::scenario::Scenario;
use crate::simulator::study::{Case, Setup, Study, Threads};

#[derive(clap::Args)]
pub struct Size {
    #[command(flatten)]
    setup: Setup,
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    sizing: Sizing,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sizing")]
struct Sizing {
    #[command(flatten)]
    target: Target,
    /// The GPUs of each node that is added to those of the input
    #[arg(long, value_name = "COUNT", default_value_t = 8, value_parser = clap::value_parser!(u32).range(0..=100_000))]
    gpus_per_node: u32,
    /// Add copies of this node of the input instead, with its labels and taints
    #[arg(long, value_name = "NODE", conflicts_with = "gpus_per_node")]
    like: Option<Name>,
    /// How many sizes to try on each side of the answer
    #[arg(long, value_name = "COUNT", default_value_t = 2, value_parser = clap::value_parser!(u64).range(0..=1_000))]
    neighbours: u64,
}

impl Size {
    pub fn carry_out(self, out: &mut impl Write) -> Result<(), Failure> {
        let study = Study::new(self.setup);
        let sizing = &self.sizing;
        let mut case = sizing.case(&study, 1)?;
        case.remarks.tell();
        let quota_remedy = quota_remedy(&mut case);
        let scenario = case.scenario;
        let search = sizing.search(&scenario);
        let given_nodes = scenario.nodes.len() - 1;
        let gpus_per_node = scenario.nodes.last().map_or(0.0, |node| node.gpus);
        drop(scenario);

        let mut trials = BTreeMap::new();
        let mut verdicts = BTreeMap::new();
        let progress = Progress::new("Searching", 0);
        while let sizes @ [_, ..] = &search.next(&verdicts)[..] {
            progress.expect_more_runs(search.runs_left(&verdicts).max(sizes.len()));
            for (&size, trial) in
                sizes.iter().zip(self.threads.map(sizes, |&size| sizing.try_with(&study, size, &progress))?)
            {
                let in_time = trial.scores.iter().map(|score| score.in_time).sum();
                verdicts.insert(size, Verdict { is_met: trial.is_met, in_time });
                trials.insert(size, trial);
            }
        }
        drop(progress);
        tell_of_unsubmitted(trials.values().map(|trial| &trial.results));
        let answer = Answer {
            target: &sizing.target,
            given_nodes,
            gpus_per_node,
            quota_remedy,
            fewest: search::fewest(&verdicts),
            trials,
        };
        Ok(match self.output {
            Format::Table => answer.table(out),
            Format::Json => answer.json(out),
        }?)
    }
}

/// It tries `--scale-quotas` on the case, so as not to propose what would be refused.
fn quota_remedy(case: &mut Case) -> &'static str {
    if case.has_scaled_quotas {
        "--scale-quotas grows only quotas of GPUs, and only in the flavors of the added nodes. Choose those with --like, \
         or raise a quota with --set."
    } else if case.scale_quotas().is_ok() {
        "To let it grow too, add --scale-quotas."
    } else {
        "Raise it with --set."
    }
}

impl Sizing {
    fn case(&self, study: &Study, added: u64) -> Result<Case, InputError> {
        let model = self.like.clone().map_or(NodeModel::Gpus(self.gpus_per_node), NodeModel::Like);
        study.case_with(&[], Some((model, added)))
    }

    fn try_with(&self, study: &Study, added: u64, progress: &Progress) -> Result<Trial, InputError> {
        let case = self.case(study, added)?;
        let history = case.play(Depth::Reasons, progress);
        let results = Results::of(&history);
        self.target.check(&results)?;
        let scores = self.target.scores(&history, study.setup.until.is_some());
        Ok(Trial { is_met: scores.iter().all(|score| self.target.is_met_by(score)), scores, results })
    }

    /// The scenario has one added node, as its last.
    fn search(&self, scenario: &Scenario) -> Search {
        let (added, given) = scenario.nodes.split_last().expect("one node was added");
        let given_gpus: f64 = given.iter().map(|node| node.gpus).sum();
        let request = Demand::of(scenario, self.target.share());
        let nodes_for = |gpus: f64| {
            if added.gpus > 0.0 { ((gpus - given_gpus) / added.gpus).ceil() as u64 } else { request.peak_pods }
        };
        let needs_one = given.is_empty() || given_gpus == 0.0 && request.wants_gpus;
        Search {
            allowed: u64::from(needs_one)..=MAX_NODES.saturating_sub(given.len() as u64).max(1),
            guesses: [request.median_gpus.midpoint(request.high_gpus), request.high_gpus].map(nodes_for),
            plenty: request.peak_pods,
            neighbours: self.neighbours,
        }
    }
}
