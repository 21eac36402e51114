//! Charts of stacked areas over time.

use maud::{Markup, html};

use super::Columns;
use super::frame::{frame, layer, level_ticks};
use crate::model::printable;
use crate::units::amount;

/// In the drawing's own units.
const HEIGHT: usize = 1000;
/// So many columns share a tooltip.
const COLUMNS_PER_TIP: usize = 4;
/// The top of a chart is so much above its highest level.
const HEADROOM: f64 = 1.06;

pub struct Area<'a> {
    pub class: &'a str,
    pub label: &'a str,
    pub levels: Vec<f64>,
}

/// The first area is at the bottom.
pub struct Stack<'a> {
    pub areas: Vec<Area<'a>>,
    pub limit: Vec<f64>,
}

/// The level at the top of charts that share their scale.
pub fn top_of(stacks: &[Stack<'_>]) -> f64 {
    let levels = stacks.iter().flat_map(|stack| stack.tops().into_iter().flatten().chain(stack.limit.iter().copied()));
    levels.fold(1.0, f64::max) * HEADROOM
}

impl Stack<'_> {
    pub fn chart(&self, columns: Columns, top: f64, class: &str, what: &str, if_empty: &str) -> Markup {
        let is_drawn = |area: &Area<'_>| area.levels.iter().any(|level| *level > 0.0);
        let shapes = html! {
            // Each area reaches down to the axis and is covered by the lower ones, which leaves no seams.
            @for (area, levels) in self.areas.iter().zip(self.tops()).rev().filter(|(area, _)| is_drawn(area)) {
                path class=(area.class) d={ (steps(&levels, top)) "V" (HEIGHT) "H0z" } {}
            }
            @if self.limit.iter().any(|level| *level > 0.0) { path .limit d=(steps(&self.limit, top)) {} }
            @for first in (0..columns.count).step_by(COLUMNS_PER_TIP) {
                rect .tip x=(first) width=(COLUMNS_PER_TIP) height=(HEIGHT) { title { (self.tip(columns, first)) } }
            }
        };
        let body = html! {
            (layer("areas", &format!("{what} over time"), columns.count, HEIGHT, shapes))
            @if !self.areas.iter().any(is_drawn) { p .empty { (if_empty) } }
        };
        frame(class, columns, &level_ticks(top), body)
    }

    /// The upper edge of each area.
    fn tops(&self) -> Vec<Vec<f64>> {
        let mut tops: Vec<Vec<f64>> = Vec::new();
        for area in &self.areas {
            let below = |column: usize| tops.last().map_or(0.0, |tops_by_column| tops_by_column[column]);
            tops.push(area.levels.iter().enumerate().map(|(column, level)| below(column) + level).collect());
        }
        tops
    }

    fn tip(&self, columns: Columns, first: usize) -> String {
        const LONGEST_LABEL: usize = 40;
        let range = first..first + COLUMNS_PER_TIP;
        let means = self.areas.iter().rev().map(|area| (area, area.levels[range.clone()].iter().sum::<f64>()));
        let lines = means.filter(|(_, sum)| *sum > 0.0).map(|(area, sum)| {
            let label: String = area.label.chars().take(LONGEST_LABEL).collect();
            format!("\n{}: {}", printable(&label), amount(sum / COLUMNS_PER_TIP as f64))
        });
        let [from, until] = [range.start, range.end].map(|column| columns.label(columns.time(column), "%b %-d %H:%M"));
        format!("{from} to {until}, on average{}", lines.collect::<String>())
    }
}

/// The path along the top of the columns.
fn steps(levels: &[f64], top: f64) -> String {
    let heights: Vec<_> = levels.iter().map(|level| ((1.0 - level / top) * HEIGHT as f64).round() as i64).collect();
    let runs = heights.chunk_by(|a, b| a == b).enumerate();
    runs.map(|(index, run)| format!("{}{}h{}", if index == 0 { "M0 " } else { "V" }, run[0], run.len())).collect()
}
