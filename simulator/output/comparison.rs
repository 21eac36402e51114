//! Several cases' figures side by side, for the terminal and the report.

use std::io::{self, Write};
use std::time::Duration;

use crate::model::{Code, Name, natural_order};
use crate::simulator::results::{Group, Results};
use crate::terminal::columns;
use crate::units::{BLANK, amount, percent, rough};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Amount,
    Seconds,
    Share,
}

/// One figure, in each case that has it.
pub struct Line {
    pub label: String,
    /// Whether users would like it lower. Of the others, such as GPUs in use, that depends on who asks.
    pub is_cost: bool,
    unit: Unit,
    values: Vec<Option<f64>>,
}

impl Line {
    pub fn cases(&self) -> usize {
        self.values.len()
    }

    pub fn value(&self, case: usize) -> String {
        self.values[case].map_or(BLANK.into(), |value| self.written(value))
    }

    /// Against the first case, with its sign, if it is large enough to show.
    pub fn change(&self, case: usize) -> Option<String> {
        let change = self.values[case]? - self.values[0]?;
        let size = self.written(change.abs());
        let shows = self.value(case) != self.value(0) && size != self.written(0.0);
        shows.then(|| format!("{}{}", if change < 0.0 { '-' } else { '+' }, size.trim_end_matches('%')))
    }

    fn written(&self, value: f64) -> String {
        match self.unit {
            Unit::Amount => amount(value),
            Unit::Seconds => rough(Duration::try_from_secs_f64(value).unwrap_or(Duration::MAX)),
            Unit::Share => percent(value),
        }
    }

    fn says_something(&self) -> bool {
        self.values.iter().flatten().any(|value| *value > 0.0)
    }
}

pub fn overall(cases: &[&Results]) -> Vec<Line> {
    let line = |label: &str, is_cost, unit, value: fn(&Results) -> Option<f64>| Line {
        label: label.into(),
        is_cost,
        unit,
        values: cases.iter().map(|case| value(case)).collect(),
    };
    let mut lines = vec![
        line("Nodes", false, Unit::Amount, |case| Some(case.nodes as f64)),
        line("GPUs", false, Unit::Amount, |case| Some(case.summary.gpus)),
        line("GPU use", false, Unit::Share, |case| Some(case.summary.gpu_utilization)),
        line("Fragmentation", true, Unit::Share, |case| Some(case.fragmentation)),
        line("Last finish", true, Unit::Seconds, |case| Some(case.summary.makespan?.as_secs_f64())),
    ];
    let bill =
        [line("Node-hours", true, Unit::Amount, Results::node_hours), line("Cost", true, Unit::Amount, Results::cost)];
    lines.extend(bill.into_iter().filter(Line::says_something));
    lines.extend(of_groups(&cases.iter().map(|case| Some(&case.all)).collect::<Vec<_>>()));
    lines
}

/// The queues of all cases, in the order of their names.
pub fn queue_names<'a>(cases: &[&'a Results]) -> Vec<&'a Name> {
    let mut names: Vec<_> = cases.iter().flat_map(|case| &case.queues).map(|(name, _)| name).collect();
    names.sort_by(|a, b| natural_order(a, b));
    names.dedup();
    names
}

pub fn of_queue(cases: &[&Results], name: &str) -> Vec<Line> {
    of_groups(&cases.iter().map(|case| case.queue(name)).collect::<Vec<_>>())
}

fn of_groups(groups: &[Option<&Group>]) -> Vec<Line> {
    let line = |label: &str, is_cost, unit, value: &dyn Fn(&Group) -> Option<f64>| Line {
        label: label.into(),
        is_cost,
        unit,
        values: groups.iter().map(|group| value((*group)?)).collect(),
    };
    let wait = |label, percent| line(label, true, Unit::Seconds, &|group| Some(group.wait(percent)?.as_secs_f64()));
    let always = [
        line("Gangs", false, Unit::Amount, &|group| Some(group.gangs as f64)),
        line("GPU-hours", false, Unit::Amount, &|group| Some(group.gpu_hours)),
        wait("Median wait", 50),
        wait("95% start within", 95),
        wait("Longest wait", 100),
    ];
    let if_any = [
        line("Left pending", true, Unit::Amount, &|group| Some(group.pending as f64)),
        line("Preemptions", true, Unit::Amount, &|group| Some(group.preemptions as f64)),
        line("Lost GPU-hours", true, Unit::Amount, &|group| Some(group.lost_gpu_hours)),
        line("Time spent waiting", true, Unit::Seconds, &|group| Some(group.waited_for.total().as_secs_f64())),
    ];
    let reasons = Code::ALL.iter().map(|&code| {
        line(&format!("  {code}"), true, Unit::Seconds, &|group| {
            group.waited_for.is_explained().then(|| group.waited_for.get(code).as_secs_f64())
        })
    });
    always.into_iter().chain(if_any.into_iter().chain(reasons).filter(Line::says_something)).collect()
}

pub fn table(out: &mut impl Write, names: &[String], cases: &[&Results]) -> io::Result<()> {
    let block = |heading: String, lines: Vec<Line>| {
        let row = |line: Line| {
            let cell =
                |case| line.change(case).map_or(line.value(case), |change| format!("{} ({change})", line.value(case)));
            [line.label.clone()].into_iter().chain((0..cases.len()).map(cell)).collect::<Vec<_>>()
        };
        [[&[heading], names].concat()].into_iter().chain(lines.into_iter().map(row))
    };
    let mut rows: Vec<_> = block("ALL QUEUES".into(), overall(cases)).collect();
    let queues = queue_names(cases);
    for name in queues.iter().filter(|_| queues.len() > 1) {
        rows.push(Vec::new());
        rows.extend(block(format!("QUEUE {name}"), of_queue(cases, name)));
    }
    columns(out, &rows)
}
