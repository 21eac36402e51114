//! "95% of this queue's gangs start within an hour", and whether a run meets it.

use std::time::Duration;

use crate::files::InputError;
use crate::model::{Name, parse_duration};
use crate::simulator::commands::bad_flag;
use crate::simulator::history::History;
use crate::simulator::results::Results;
use crate::simulator::scenario::QueueNames;
use crate::units::rough;

/// Shares are counted in so many parts, so that 95% of 20 gangs is exactly 19.
const WHOLE: usize = 1_000_000;
/// So many queues are offered when one is not found.
const NAMED: usize = 10;

#[derive(Clone, clap::Args)]
pub struct Target {
    /// How soon a gang should start, such as 1h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub within: Duration,
    /// How many of the gangs must start so soon
    #[arg(long, value_name = "PERCENT", default_value = "95%", value_parser = parse_share)]
    share: usize,
    /// Count only this queue's gangs; if it is repeated, each queue must meet the target [default: all gangs together]
    #[arg(long, value_name = "NAME")]
    pub queue: Vec<Name>,
}

/// For one queue, or for all gangs.
#[derive(Clone, Copy, Default)]
pub struct Score {
    pub in_time: usize,
    pub judged: usize,
}

impl Score {
    pub fn share(self) -> f64 {
        if self.judged == 0 { 1.0 } else { self.in_time as f64 / self.judged as f64 }
    }
}

impl Target {
    pub fn share(&self) -> f64 {
        self.share as f64 / WHOLE as f64
    }

    pub fn is_met_by(&self, score: &Score) -> bool {
        score.in_time * WHOLE >= score.judged * self.share
    }

    /// Such as `95% of the gangs of research start within 1h`.
    pub fn in_words(&self) -> String {
        let whose = match &self.queue[..] {
            [] => "all gangs".into(),
            [queue] => format!("the gangs of {queue}"),
            several => format!("the gangs of each of {}", several.join(", ")),
        };
        format!("{}% of {whose} start within {}", self.share as f64 / (WHOLE / 100) as f64, rough(self.within))
    }

    /// One for each queue, or one for all. `is_cut_short` says that the run was stopped by `--until`.
    pub fn scores(&self, history: &History<'_>, is_cut_short: bool) -> Vec<Score> {
        let mut scores = vec![Score::default(); self.queue.len().max(1)];
        for gang in history.gangs().filter(|gang| !gang.plan.comes_placed()) {
            let Some(waited) = gang.waited(history.end) else { continue };
            let may_yet_be_in_time =
                is_cut_short && gang.wait().is_none() && gang.reason().is_some() && waited < self.within;
            let queue = history.queue_of(&gang);
            for (index, score) in scores.iter_mut().enumerate() {
                if !may_yet_be_in_time
                    && self.queue.get(index).is_none_or(|wanted| QueueNames::includes(wanted, &queue))
                {
                    score.judged += 1;
                    score.in_time += usize::from(gang.wait().is_some_and(|wait| wait <= self.within));
                }
            }
        }
        scores
    }

    /// Any size would meet a target that no gang counts for.
    pub fn check(&self, results: &Results) -> Result<(), InputError> {
        if results.all.wait(100).is_none() {
            return Err(bad_flag("--within", "the input has no gang that has yet to start"));
        }
        let Some(unknown) = self.queue.iter().find(|name| results.queues_named(name).next().is_none()) else {
            return Ok(());
        };
        let known: Vec<_> = results.queues.iter().take(NAMED).map(|(name, _)| name.as_str()).collect();
        Err(bad_flag("--queue", format!("no gang names the queue {unknown}; the gangs name {}", known.join(", "))))
    }
}

fn parse_share(text: &str) -> Result<usize, String> {
    let (number, has_sign) = text.trim().strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(percent) if !has_sign && percent > 0.0 && percent <= 1.0 => {
            Err(format!("write {percent}% or {}%", (percent * 1e6).round() / 1e4))
        }
        Ok(percent) if (0.001..=100.0).contains(&percent) => Ok((percent * (WHOLE / 100) as f64).round() as usize),
        _ => Err("write a percentage up to 100, such as 95%".into()),
    }
}
