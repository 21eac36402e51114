//! `--report`: one page with no script and nothing to load. Its charts are SVG, and all its text is HTML.
//!
//! A run is a comparison of one case. Every chart is drawn once for each case, on shared scales and in shared colours.

mod areas;
mod gangs;
mod node_map;
mod palette;
mod side_by_side;
mod waits;

use std::path::PathBuf;

use maud::{Markup, html};

use super::Progress;
use crate::drawing::{self, Columns, Palette, document, name, section};
use crate::model::{IndexSet, format_time, printable};
use crate::simulator::cluster::Depth;
use crate::simulator::history::History;
use crate::simulator::input::Remarks;
use crate::simulator::output::waits::wait;
use crate::simulator::results::Results;
use crate::simulator::study::Case;
use crate::units::{amount, count, counted, percent, rough};

/// Whatever a name holds, nothing can run or load.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const NAMED_FILES: usize = 4;
const SAMPLED: &str = "So many kinds of gangs waited that their reasons were sampled, and not read in every instant.";

/// A case and what came of it.
pub struct Played<'a> {
    pub name: String,
    pub history: History<'a>,
    pub results: Results,
    remarks: &'a Remarks,
}

impl<'a> Played<'a> {
    pub fn new(name: String, case: &'a Case, depth: Depth, progress: &Progress) -> Self {
        let history = case.play(depth, progress);
        Played { name, results: Results::of(&history), history, remarks: &case.remarks }
    }
}

struct Report<'a> {
    cases: &'a [Played<'a>],
    palette: Palette,
    columns: Columns,
}

/// There is at least one case.
pub fn page(files: &[PathBuf], cases: &[Played<'_>]) -> String {
    let end = cases.iter().map(|case| case.history.judged_until()).max().unwrap_or_default();
    let columns = Columns::new(end, if cases.len() == 1 { 360 } else { 240 });
    let report = Report { cases, palette: palette::of(cases), columns };
    let title = title(files);
    let body = html! {
            main style={ "--labels:" (report.label_width()) "ch" } {
                header { h1 { (title) } p { (report.subtitle()) } }
                @if let [case] = cases { (tiles(&case.results)) } @else { (side_by_side::figures(&report)) }
                (areas::gpus(&report))
                (areas::backlog(&report))
                (node_map::nodes(&report))
                div .pair[cases.len() == 1] { (waits::distribution(&report)) (waits::reasons(&report)) }
                (waits::by_queue(&report))
                (waits::by_size(&report))
                (gangs::longest_waits(&report))
                (gangs::hero_phases(&report))
                (report.notes())
                footer { "Simulated by tutti-sim " (env!("CARGO_PKG_VERSION")) ", with the scheduler's own decisions." }
            }
    };
    document(&format!("{title} · tutti-sim"), POLICY, html! {}, body)
}

fn title(files: &[PathBuf]) -> String {
    let names =
        files.iter().take(NAMED_FILES).map(|path| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy());
    let names: Vec<_> = names.map(|name| if name == "-" { "standard input".into() } else { name }).collect();
    let more = files.len().checked_sub(NAMED_FILES + 1).map(|more| format!(" and {} more", more + 1));
    printable(&(names.join(", ") + &more.unwrap_or_default())).into()
}

fn tiles(results @ Results { summary, all, fragmentation, .. }: &Results) -> Markup {
    let unfinished =
        [(summary.pending, "pending"), (summary.running, "running")].into_iter().filter(|count| count.0 > 0);
    let unfinished: Vec<_> = unfinished.map(|(gangs, state)| format!("{} {state}", count(gangs))).collect();
    let tiles = [
        ("GPU use", percent(summary.gpu_utilization), format!("{} GPU-hours", amount(all.gpu_hours))),
        ("Median wait", wait([all], 50), format!("mean {}", rough(summary.mean_wait))),
        ("95% start within", wait([all], 95), format!("longest {}", wait([all], 100))),
        (
            "Gangs finished",
            count(summary.finished),
            if unfinished.is_empty() { "none left".into() } else { unfinished.join(", ") },
        ),
        (
            "Lost GPU-hours",
            amount(summary.lost_gpu_hours),
            counted(summary.preemptions as usize, "preemption", "preemptions"),
        ),
        ("Fragmentation", percent(*fragmentation), "idle on busy nodes".into()),
    ];
    let bill = results.node_hours().map(|hours| match results.cost() {
        Some(cost) => ("Cost", amount(cost), format!("{} node-hours", amount(hours))),
        None => ("Node-hours", amount(hours), "reserved and rented".into()),
    });
    drawing::tiles(tiles.into_iter().chain(bill))
}

impl Report<'_> {
    fn subtitle(&self) -> String {
        let Played { history, results, .. } = &self.cases[0];
        let what = match self.cases.len() {
            1 => format!(
                "{} on {} with {} GPUs",
                counted(results.summary.gangs, "gang", "gangs"),
                counted(results.nodes, "node", "nodes"),
                amount(results.summary.gpus)
            ),
            cases => format!("{cases} cases"),
        };
        let date = format_time(history.scenario.start).replace('T', " ").replace(":00Z", "Z").replace('Z', " UTC");
        let end = self.cases.iter().map(|case| case.history.end).max();
        format!("{what}, over {} from {date}", rough(end))
    }

    /// In characters. All charts have room for the nodes' names, so that their time axes line up.
    fn label_width(&self) -> usize {
        let nodes = self.cases.iter().flat_map(|case| &case.history.scenario.nodes);
        nodes.map(|plan| plan.node.name.chars().count()).max().unwrap_or(0).clamp(7, 20)
    }

    /// One panel for each case, side by side.
    fn panels(&self, panel: impl Fn(usize, &Played<'_>) -> Markup) -> Markup {
        self.panels_of_class("panels", panel)
    }

    fn panels_of_class(&self, class: &str, panel: impl Fn(usize, &Played<'_>) -> Markup) -> Markup {
        html! {
            div class=(class) { @for (index, case) in self.cases.iter().enumerate() {
                div { @if self.cases.len() > 1 { h3 { (name(&case.name)) } } (panel(index, case)) }
            } }
        }
    }

    fn notes(&self) -> Markup {
        let remarks = self.cases.iter().flat_map(|case| case.remarks.lines()).map(|(_, line)| line);
        let sampled = self.cases.iter().any(|case| case.results.reasons_are_sampled).then(|| SAMPLED.to_owned());
        let notes: IndexSet<_> = remarks.chain(sampled).collect();
        let list = html! { ul .notes { @for note in &notes { li { (printable(note)) } } } };
        html! { @if !notes.is_empty() { (section("notes", "Notes", "What to know about the input.", html! {}, list)) } }
    }
}
