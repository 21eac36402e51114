//! The nodes over time: who used them, and when they were held, down or had pods evicted.
//!
//! It is a grid of fixed size, so a large run makes no larger page. A row stands for several nodes if it must.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::Report;
use crate::drawing::{Strip, Tick, frame, layer, legend, name, section};
use crate::engine::HeldFor;
use crate::simulator::history::History;

const MAX_ROWS: usize = 96;
/// All maps of a page together have at most so many rows.
const MAX_ROWS_IN_ALL: usize = 480;
const LABELS: usize = 12;
const SHADES: usize = 4;
/// A pod without GPUs shows only where there is nothing else.
const LEAST_WEIGHT: f64 = 0.01;
/// A hold for a starving gang shows if it fills this part of a cell. Any other always shows.
const LEAST_OF_CELL: f64 = 0.1;

/// What lies over the colours of the queues: its class, and its name in the legend.
type Mark = (&'static str, &'static str);
const STARVING: Mark = ("held", "held for a starving gang");
const HERO: Mark = ("held-hero", "held for a hero, or its spare");
const DOWN: Mark = ("down", "down");
const EVICTION: Mark = ("evicted", "eviction");

struct Map {
    rows: usize,
    nodes_per_row: usize,
    /// The paths, by series and shade.
    uses: BTreeMap<(usize, usize), String>,
    marks: BTreeMap<Mark, String>,
}

pub fn nodes(report: &Report<'_>) -> Markup {
    let most_rows = MAX_ROWS.min(MAX_ROWS_IN_ALL / report.cases.len());
    let maps: Vec<_> = report.cases.iter().map(|case| Map::new(report, &case.history, most_rows)).collect();
    let marks =
        [STARVING, HERO, DOWN, EVICTION].into_iter().filter(|mark| maps.iter().any(|map| map.marks.contains_key(mark)));
    let explanation = match maps.iter().map(|map| map.nodes_per_row).max() {
        Some(nodes @ 2..) => {
            format!("A row is up to {nodes} nodes, in the colour of the queue that uses most. Paler is emptier.")
        }
        _ => "A row is a node, in the colour of the queue that uses most of it. Paler is emptier.".into(),
    };
    let panels = report.panels(|index, case| maps[index].chart(report, &case.history));
    section("nodes", "Nodes", &explanation, legend(report.palette.entries().chain(marks)), panels)
}

impl Map {
    fn new(report: &Report<'_>, history: &History<'_>, most_rows: usize) -> Map {
        let nodes = history.scenario.nodes.len();
        let nodes_per_row = nodes.div_ceil(most_rows).max(1);
        let mut map =
            Map { rows: nodes.div_ceil(nodes_per_row), nodes_per_row, uses: BTreeMap::new(), marks: BTreeMap::new() };
        map.draw_uses(report, history);
        map.draw_marks(report, history);
        map.marks.retain(|_, path| !path.is_empty());
        map
    }

    fn draw_uses(&mut self, report: &Report<'_>, history: &History<'_>) {
        let mut rows = vec![vec![Strip::new(report.columns); report.palette.series.len()]; self.rows];
        for gang in history.gangs() {
            let series = report.palette.series_of(&history.queue_of(&gang));
            for stay in &gang.record.stays {
                let end = stay.end.unwrap_or(history.judged_until());
                let weight = LEAST_WEIGHT.max(stay.gpus.into());
                rows[stay.node as usize / self.nodes_per_row][series].add(stay.start, end, weight);
            }
        }
        for (row, (strips, nodes)) in rows.iter().zip(history.scenario.nodes.chunks(self.nodes_per_row)).enumerate() {
            let room: f64 = nodes.iter().map(|node| node.gpus.max(LEAST_WEIGHT)).sum();
            let levels: Vec<_> = strips.iter().map(Strip::means).collect();
            let cell = |column: usize| {
                let used = levels.iter().map(|level| level[column]);
                let (series, _) =
                    used.clone().enumerate().filter(|level| level.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
                Some((series, ((used.sum::<f64>() / room * SHADES as f64).round() as usize).clamp(1, SHADES)))
            };
            bars(row, (0..report.columns.count).map(cell), &mut self.uses);
        }
    }

    fn draw_marks(&mut self, report: &Report<'_>, history: &History<'_>) {
        let holds = history.chronicle.holds.iter().map(|hold| {
            (if hold.held_for == HeldFor::StarvingGang { STARVING } else { HERO }, hold.node, hold.from, hold.until)
        });
        let outages = history.scenario.nodes.iter().enumerate();
        let outages = outages
            .flat_map(|(node, plan)| plan.outages.iter().map(move |outage| (DOWN, node, outage.from, outage.until)));
        let mut strips = BTreeMap::new();
        for (mark, node, from, until) in holds.chain(outages) {
            let strip = strips.entry((mark, node / self.nodes_per_row)).or_insert_with(|| Strip::new(report.columns));
            strip.add(from, until.unwrap_or(history.end).min(history.end), 1.0 / self.nodes_per_row as f64);
        }
        for ((mark, row), strip) in strips {
            let least = if mark == STARVING { LEAST_OF_CELL } else { 0.0 };
            bars(row, strip.means().into_iter().map(|part| (part > least).then_some(mark)), &mut self.marks);
        }

        let column = |time| (report.columns.x(time) as usize).min(report.columns.count - 1);
        let evictions =
            history.chronicle.evictions.iter().map(|&(time, node)| (node / self.nodes_per_row, column(time)));
        let dots = evictions.collect::<BTreeSet<_>>().into_iter().map(|(row, column)| format!("M{column}.5 {row}.5h0"));
        self.marks.insert(EVICTION, dots.collect());
    }

    fn chart(&self, report: &Report<'_>, history: &History<'_>) -> Markup {
        let width = report.columns.count;
        let height = self.rows.max(1);
        let label = |row: usize| {
            (name(&history.scenario.nodes[row * self.nodes_per_row].node.name), (row as f64 + 0.5) / height as f64)
        };
        let ticks: Vec<Tick> = (0..self.rows).step_by(height.div_ceil(LABELS)).map(label).collect();
        let uses = html! { @for (&(series, shade), path) in &self.uses {
            path class={ (report.palette.series[series].class) " shade" (shade) } d=(path) {}
        } };
        let body = html! {
            (layer("uses", "The use of each node over time", width, height, uses))
            @for mark in [STARVING, HERO, DOWN, EVICTION] { @if let Some(path) = self.marks.get(&mark) {
                (layer(mark.0, mark.1, width, height, html! { path d=(path) {} }))
            } }
            @if self.rows == 0 { p .empty { "There are no nodes." } }
        };
        let size = match self.rows {
            0..=4 => "map tiny",
            5..=LABELS => "map",
            rows if rows <= MAX_ROWS / 3 => "map large",
            _ => "map large dense",
        };
        frame(size, report.columns, &ticks, body)
    }
}

/// Adds a bar for each stretch of equal cells to that kind's path.
fn bars<K: Copy + Ord>(row: usize, cells: impl Iterator<Item = Option<K>>, paths: &mut BTreeMap<K, String>) {
    let (cells, mut column): (Vec<_>, _) = (cells.collect(), 0);
    for run in cells.chunk_by(|a, b| a == b) {
        if let Some(kind) = run[0] {
            *paths.entry(kind).or_default() += &format!("M{column} {row}.5h{}", run.len());
        }
        column += run.len();
    }
}
