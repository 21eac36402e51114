//! What the search has found, for people and for programs.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::target::{Score, Target};
use crate::model::{Code, printable};
use crate::simulator::output::figures::{FiguresJson, Seconds, rounded};
use crate::simulator::output::list;
use crate::simulator::output::waits::{main_reasons, wait};
use crate::simulator::results::{ByReason, Group, Results};
use crate::terminal::{columns, terminal_safe};
use crate::units::{amount, count, counted, percent};

pub struct Trial {
    pub is_met: bool,
    pub scores: Vec<Score>,
    pub results: Results,
}

pub struct Answer<'a> {
    pub target: &'a Target,
    pub given_nodes: usize,
    pub gpus_per_node: f64,
    /// What to do if quota keeps the target out of reach.
    pub quota_remedy: &'static str,
    /// This and the keys of the trials count the added nodes.
    pub fewest: Option<u64>,
    pub trials: BTreeMap<u64, Trial>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TrialJson<'a> {
    nodes: usize,
    added: u64,
    is_met: bool,
    shares: Vec<f64>,
    #[serde(flatten)]
    figures: FiguresJson<'a>,
}

impl Answer<'_> {
    pub fn json(&self, out: &mut impl Write) -> io::Result<()> {
        let target =
            json!({"within": Seconds(self.target.within), "share": self.target.share(), "queues": self.target.queue});
        let nodes = json!(self.fewest.map(|added| added + self.given_nodes as u64));
        let added = json!(self.fewest);
        writeln!(out, r#"{{"nodes":{nodes},"added":{added},"target":{},"#, terminal_safe(&target.to_string()))?;
        let trials = self.trials.iter().map(|(&added, trial)| TrialJson {
            nodes: trial.results.nodes,
            added,
            is_met: trial.is_met,
            shares: trial.scores.iter().map(|score| rounded(score.share())).collect(),
            figures: FiguresJson::new(&trial.results),
        });
        list(out, "tried", trials)?;
        out.write_all(b"}\n")
    }

    pub fn table(&self, out: &mut impl Write) -> io::Result<()> {
        let shares = match &self.target.queue[..] {
            [] | [_] => vec!["IN TIME".into()],
            several => several.iter().map(|queue| format!("{queue} IN TIME")).collect(),
        };
        let headings = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        let rest = headings(&["TARGET", "WAIT P95", "MAX", "GPU USE", "WAITED FOR"]);
        let rows = self.trials.iter().map(|(&added, trial)| self.row(added, trial));
        columns(
            out,
            &[[headings(&["NODES", "GPUS"]), shares, rest].concat()].into_iter().chain(rows).collect::<Vec<_>>(),
        )?;
        writeln!(out)?;
        self.conclusions().iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
    }

    fn row(&self, added: u64, trial: &Trial) -> Vec<String> {
        let Trial { is_met, scores, results } = trial;
        let verdict = match is_met {
            true if self.fewest == Some(added) => "met, fewest",
            true => "met",
            false => "missed",
        };
        // Rounding up would show a miss as the target.
        let shares = scores.iter().map(|score| {
            percent((score.in_time * 1000).checked_div(score.judged).map_or(1.0, |outcome| outcome as f64 / 1e3))
        });
        let worst = |rank| wait(self.groups(results).iter().copied(), rank);
        let rest = [
            verdict.into(),
            worst(95),
            worst(100),
            percent(results.summary.gpu_utilization),
            main_reasons(&self.waited_for(results), 2),
        ];
        [count(results.nodes), amount(results.summary.gpus)].into_iter().chain(shares).chain(rest).collect()
    }

    /// Those that the target is about.
    fn groups<'r>(&'r self, results: &'r Results) -> Vec<&'r Group> {
        match &self.target.queue[..] {
            [] => vec![&results.all],
            queues => queues.iter().flat_map(|queue| results.queues_named(queue)).collect(),
        }
    }

    fn waited_for(&self, results: &Results) -> ByReason {
        let mut sum = ByReason::default();
        for group in self.groups(results).iter() {
            sum.add_all(&group.waited_for);
        }
        sum
    }

    fn conclusions(&self) -> Vec<String> {
        let target = self.target.in_words();
        let given = counted(self.given_nodes, "node", "nodes");
        let Some(fewest) = self.fewest else { return self.why_not(&target) };
        let nodes = counted(fewest as usize, "node", "nodes");
        let each = amount(self.gpus_per_node) + if self.gpus_per_node == 1.0 { " GPU" } else { " GPUs" };
        let found = match (self.given_nodes, fewest) {
            (0, _) => format!("With {nodes} of {each}, {target}."),
            (_, 0) => format!("With the input's {given}, {target}. To see if fewer would do, leave some out."),
            _ => format!("With {nodes} of {each} added to the input's {given}, {target}."),
        };
        let missed = self.trials.range(fewest..).filter(|(_, trial)| !trial.is_met);
        let uneven =
            missed.map(|(_, trial)| count(trial.results.nodes)).reduce(|list, next| format!("{list} or {next}"));
        let uneven = uneven.map(|sizes| format!("Waits don't fall evenly: with {sizes} nodes, the target is missed."));
        [found].into_iter().chain(uneven).collect()
    }

    fn why_not(&self, target: &str) -> Vec<String> {
        const CLUE: &str =
            "`tutti-sim run` with that many nodes says why. If they need labels, copy a node with --like.";
        let Some(largest) = self.trials.values().next_back().map(|trial| &trial.results) else { return Vec::new() };
        let remedy = match self.waited_for(largest).ranked().first() {
            Some((Code::QuotaExceeded, ..)) => format!("Quota holds the gangs back. {}", self.quota_remedy),
            Some((code, ..)) => format!("Gangs still wait as {code}; {CLUE}"),
            None => format!("Some gangs never start; {CLUE}"),
        };
        vec![format!("Not even with {} do {target}.", counted(largest.nodes, "node", "nodes")), remedy]
    }
}
