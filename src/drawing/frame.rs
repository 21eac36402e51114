//! The axes around a chart. They are HTML, so that their text keeps its size at any width.

use std::time::Duration;

use maud::{Markup, html};

use super::strip::Columns;
use crate::units::amount;

const TIME_TICKS: u64 = 8;
const LEVEL_TICKS: f64 = 5.0;
const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const TIME_STEPS: [u64; 20] = [
    1,
    2,
    5,
    10,
    30,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    4 * DAY,
    7 * DAY,
    14 * DAY,
];

/// A label, and how far down the chart it stands, from 0 to 1.
pub type Tick = (Markup, f64);

/// `body` fills the plot.
pub fn frame(class: &str, columns: Columns, ticks: &[Tick], body: Markup) -> Markup {
    let seconds = columns.end.as_secs();
    let step = TIME_STEPS.into_iter().find(|step| seconds / step <= TIME_TICKS);
    let step = step.unwrap_or_else(|| round_step((seconds / DAY) as f64 / TIME_TICKS as f64) as u64 * DAY);
    // Dates fall on round times of day.
    let past_round = columns.start.map_or(0, |start| start.0.rem_euclid(step.min(DAY) as i64 * 1000).unsigned_abs());
    let times = (0..=seconds / step + 1).filter_map(|tick| (tick * step * 1000).checked_sub(past_round));
    let times = times.map(Duration::from_millis).filter(|time| *time <= columns.end);
    let format = match step {
        DAY.. => "%b %-d",
        _ if seconds > DAY => "%a %H:%M",
        MINUTE.. => "%H:%M",
        _ => "%H:%M:%S",
    };
    html! {
        div class={ "chart " (class) } {
            div .levels { @for (label, down) in ticks { span style={ "top:" (css_percent(*down)) } { (label) } } }
            div .plot {
                @for (_, down) in ticks { hr style={ "top:" (css_percent(*down)) }; }
                (body)
            }
            div .times { @for time in times {
                span style={ "left:" (css_percent(time.div_duration_f64(columns.end))) } {
                    @if time.is_zero() && columns.start.is_none() { "0" } @else { (columns.label(time, format)) }
                }
            } }
        }
    }
}

/// Round levels from 0 to `top`.
pub fn level_ticks(top: f64) -> Vec<Tick> {
    let step = round_step(top / LEVEL_TICKS);
    let levels = (0..=(top / step) as usize).map(|tick| tick as f64 * step);
    levels.map(|level| (html! { (amount(level)) }, 1.0 - level / top)).collect()
}

/// The next of 1, 2, 5, 10, 20…
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.max(1.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|times| times * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

pub fn css_percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

/// A drawing that is stretched over the plot.
pub fn layer(class: &str, label: &str, width: usize, height: usize, shapes: Markup) -> Markup {
    html! {
        svg class=(class) viewBox={ "0 0 " (width) " " (height) } preserveAspectRatio="none" role="img" aria-label=(label) {
            (shapes)
        }
    }
}
