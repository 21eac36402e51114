//! Tables of medians with their ranges, and Tutti's figures beside its targets.

use std::collections::BTreeSet;

use tutti_testbed::{Cluster, text};

use crate::backlog::Backlog;
use crate::{Case, Contestant, Options, usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    Rate,
    FirstBind,
    LastBind,
    FirstMember,
    WholeGang,
    StatusLag,
    Cpu,
    Memory,
    ControlPlaneCpu,
}

impl Figure {
    fn title_and_decimals(self) -> (&'static str, usize) {
        match self {
            Figure::Rate => ("Pods/s, from the first bind to the last", 0),
            Figure::FirstBind => ("Start to first bind, s", 1),
            Figure::LastBind => ("Start to last bind, s", 1),
            Figure::FirstMember => ("Last member to first bind, ms", 1),
            Figure::WholeGang => ("Last member to last bind, ms", 1),
            Figure::StatusLag => ("Last bind to complete status, s", 1),
            Figure::Cpu => ("CPU time, s", 1),
            Figure::Memory => ("Peak memory, MiB", 0),
            Figure::ControlPlaneCpu => ("The control plane's CPU time to the last bind, s", 1),
        }
    }
}

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// With a peer, the bound is on Tutti's median over the peer's.
const TARGETS: [(Case, Figure, Option<Contestant>, Bound); 7] = [
    (Case::Pods, Figure::Rate, Some(Contestant::KubeScheduler), Bound::AtLeast(4.0)),
    (Case::Pods, Figure::Rate, Some(Contestant::Bare), Bound::AtLeast(0.85)),
    (Case::Pods, Figure::Cpu, Some(Contestant::KubeScheduler), Bound::AtMost(0.1)),
    (Case::Pods, Figure::Memory, Some(Contestant::KubeScheduler), Bound::AtMost(0.25)),
    (Case::Realistic, Figure::Memory, Some(Contestant::KubeScheduler), Bound::AtMost(0.25)),
    (Case::Jobs, Figure::LastBind, Some(Contestant::Bare), Bound::AtMost(1.2)),
    (Case::Latency, Figure::FirstMember, None, Bound::AtMost(10.0)),
];

struct Sample {
    case: Case,
    contestant: Contestant,
    figure: Figure,
    value: f64,
}

#[derive(Default)]
pub struct Results(Vec<Sample>);

impl Results {
    pub fn add(&mut self, case: Case, contestant: Contestant, figures: Vec<(Figure, f64)>) {
        self.0.extend(figures.into_iter().map(|(figure, value)| Sample { case, contestant, figure, value }));
    }

    /// One for each run, or `None` if it was not measured.
    fn values(&self, case: Case, contestant: Contestant, figure: Figure) -> Option<Vec<f64>> {
        let samples = self
            .0
            .iter()
            .filter(|sample| (sample.case, sample.contestant, sample.figure) == (case, contestant, figure));
        Some(samples.map(|sample| sample.value).collect::<Vec<_>>()).filter(|values| !values.is_empty())
    }

    pub fn print_case(&self, case: Case) {
        let names: String = case.contestants().iter().map(|contestant| format!(" {contestant:?} |")).collect();
        println!("| {case:?}: median (range) |{names}\n|---|{}", "---|".repeat(case.contestants().len()));
        for figure in
            self.0.iter().filter(|sample| sample.case == case).map(|sample| sample.figure).collect::<BTreeSet<_>>()
        {
            let (title, decimals) = figure.title_and_decimals();
            let cell = |&contestant| self.values(case, contestant, figure).map(|values| spread(values, decimals));
            let cells: Vec<_> = case.contestants().iter().map(cell).map(Option::unwrap_or_default).collect();
            println!("| {title} | {} |", cells.join(" | "));
        }
        println!();
    }

    /// Says whether all that were measured are met.
    pub fn print_targets(&self) -> bool {
        println!("| Case | Figure | Tutti's | Target | |\n|---|---|---|---|---|");
        let mut all_are_met = true;
        for (case, figure, peer, bound) in TARGETS {
            let median_of = |contestant| self.values(case, contestant, figure).map(median);
            let Some((number, unit)) = median_of(Contestant::Tutti).zip(peer.map_or(Some(1.0), median_of)) else {
                continue;
            };
            let value = number / unit;
            let (is_met, target) = match bound {
                Bound::AtLeast(least) => (value >= least, format!("at least {least}")),
                Bound::AtMost(most) => (value <= most, format!("at most {most}")),
            };
            let of_peer = peer.map(|peer| format!(" times {peer:?}'s")).unwrap_or_default();
            let (title, verdict) = (figure.title_and_decimals().0, if is_met { "met" } else { "MISSED" });
            println!("| {case:?} | {title} | {value:.3}{of_peer} | {target} | {verdict} |");
            all_are_met &= is_met;
        }
        all_are_met
    }
}

pub fn print_setting(cluster: &Cluster, Options { runs, .. }: &Options) {
    let version = cluster.api().get("/version").unwrap();
    println!("Kubernetes {} and all contestants on {}.", text(&version["gitVersion"]), usage::hardware());
    println!("Runs of each: {runs}.\n");
}

pub fn print_backlog(backlog @ Backlog { case, nodes, gang_size, .. }: &Backlog) {
    println!("{case:?}: {nodes} nodes, and {} pods in gangs of {gang_size}.\n", backlog.pod_count());
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn spread(mut values: Vec<f64>, decimals: usize) -> String {
    values.sort_by(f64::total_cmp);
    let (least, most) = (values[0], values[values.len() - 1]);
    format!("{:.decimals$} ({least:.decimals$}–{most:.decimals$})", median(values))
}
