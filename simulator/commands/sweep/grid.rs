//! The points of a sweep: every combination of its axes' values.

use std::str::FromStr;

use crate::files::InputError;
use crate::simulator::commands::bad_flag;
use crate::simulator::study::{Effect, Setting, split_list};

pub const MAX_POINTS: usize = 100_000;

/// The value of one `--vary`: one key's settings.
#[derive(Clone)]
pub struct Axis(pub Vec<Setting>);

impl Axis {
    /// The text that it was read from, unless that has paths. A range stays one, since an argument can't be long.
    pub fn portable(&self, text: &str) -> String {
        let values: Vec<_> = self.0.iter().map(|setting| setting.value.as_str()).collect();
        match self.0[0].key.as_str() {
            key @ ("file" | "without" | "config") => format!("{key}={}", values.join(",")),
            _ => text.into(),
        }
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Axis, String> {
        let (key, values) = text.split_once('=').ok_or("write KEY=VALUE,VALUE, such as nodes=64x8,96x8")?;
        let mut settings = Vec::new();
        for piece in split_list(values) {
            for value in range(piece.trim()).unwrap_or_else(|| Ok(vec![piece.into()]))? {
                settings.push(Setting::new(key, &value)?);
            }
            if settings.len() > MAX_POINTS {
                return Err(too_many());
            }
        }
        if settings.iter().any(|setting| matches!(setting.effect, Effect::Name)) {
            return Err("name is only for the cases of compare".into());
        }
        Ok(Axis(settings))
    }
}

/// The values of `64x8..128x8:16` or `10m..30m:10`, if the text is a range.
fn range(text: &str) -> Option<Result<Vec<String>, String>> {
    fn number_and_unit(text: &str) -> Option<(u64, &str)> {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        Some((number.parse().ok()?, unit))
    }
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let (first, first_unit) = number_and_unit(first)?;
    let (last, unit) = number_and_unit(last)?;
    let step =
        number_and_unit(step).filter(|&(step, step_unit)| step > 0 && (step_unit.is_empty() || step_unit == unit));
    Some(match step {
        Some((step, _)) if first <= last && (first_unit.is_empty() || first_unit == unit) => {
            let values = (first..=last).step_by(usize::try_from(step).unwrap_or(usize::MAX));
            Ok(values.take(MAX_POINTS + 1).map(|value| format!("{value}{unit}")).collect())
        }
        _ => Err(format!("{text} is not a range; write FROM..TO:STEP, rising and in one unit, such as 64x8..128x8:16")),
    })
}

fn too_many() -> String {
    format!("there would be more than the limit of {MAX_POINTS} points")
}

pub struct Grid {
    pub axes: Vec<Axis>,
    pub points: usize,
}

impl Grid {
    pub fn new(axes: Vec<Axis>) -> Result<Grid, InputError> {
        let grid = Grid { points: axes.iter().map(|axis| axis.0.len()).fold(1, usize::saturating_mul), axes };
        let keys = grid.keys();
        let is_repeated = |(index, key): &(usize, &String)| keys[..*index].contains(key);
        let problem = match keys.iter().enumerate().find(is_repeated) {
            Some((_, key)) => format!("{key} is there twice; list its values once, as in {key}=A,B"),
            None if keys.is_empty() => {
                "is missing; name a setting and its values, such as --vary nodes=64x8,96x8".into()
            }
            None if grid.points > MAX_POINTS => too_many(),
            None => return Ok(grid),
        };
        Err(bad_flag("--vary", problem))
    }

    pub fn keys(&self) -> Vec<String> {
        self.axes.iter().map(|axis| axis.0[0].key.clone()).collect()
    }

    /// The last axis changes fastest.
    pub fn point(&self, mut index: usize) -> Vec<Setting> {
        let pick = |Axis(values): &Axis| {
            let setting = values[index % values.len()].clone();
            index /= values.len();
            setting
        };
        let mut settings: Vec<_> = self.axes.iter().rev().map(pick).collect();
        settings.reverse();
        settings
    }

    /// The first point, and a few more so that each value is in one.
    pub fn samples(&self) -> Vec<Vec<Setting>> {
        let longest = self.axes.iter().map(|axis| axis.0.len()).max().unwrap_or(0);
        let sample =
            |index: usize| self.axes.iter().map(|Axis(values)| values[index.min(values.len() - 1)].clone()).collect();
        (0..longest).map(sample).collect()
    }
}
