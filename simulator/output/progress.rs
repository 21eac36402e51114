//! A bar on standard error, if that is a terminal and the work takes a while.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const SHOWN_AFTER: Duration = Duration::from_millis(500);
const REDRAWN_EVERY: Duration = Duration::from_millis(200);
const STEPS_PER_RUN: u64 = 1_000;

/// It takes the bar away when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// The thread that draws, which ends when the sender goes.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

/// One run's part of the bar, which is filled when it is dropped.
pub struct RunProgress<'a> {
    bar: &'a ProgressBar,
    steps: u64,
}

impl Progress {
    pub fn new(what: &'static str, runs: usize) -> Progress {
        let style = ProgressStyle::with_template("{prefix} [{wide_bar}] {percent:>3}%, about {eta} left ");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::hidden().with_style(style).with_prefix(what);
        bar.set_length(runs as u64 * STEPS_PER_RUN);
        let (alive, end) = mpsc::channel();
        let shown = bar.clone();
        let paint = move || {
            let goes_on = |pause| end.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
            if goes_on(SHOWN_AFTER) {
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(REDRAWN_EVERY) {
                    shown.tick();
                }
                shown.finish_and_clear();
            }
        };
        let painter = io::stderr().is_terminal().then(|| thread::Builder::new().spawn(paint).ok()).flatten();
        Progress { bar, painter: painter.map(|thread| (alive, thread)) }
    }

    /// For a search, which learns as it goes how far it has to go.
    pub fn expect_more_runs(&self, runs: usize) {
        self.bar.set_length(self.bar.position() + runs as u64 * STEPS_PER_RUN);
    }

    pub fn begin_run(&self) -> RunProgress<'_> {
        RunProgress { bar: &self.bar, steps: 0 }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.painter.take() {
            drop(alive);
            drop(thread.join());
        }
    }
}

impl RunProgress<'_> {
    /// From 0 to 1.
    pub fn advance_to(&mut self, done: f64) {
        let steps = ((done * STEPS_PER_RUN as f64) as u64).clamp(self.steps, STEPS_PER_RUN);
        self.bar.inc(steps - std::mem::replace(&mut self.steps, steps));
    }
}

impl Drop for RunProgress<'_> {
    fn drop(&mut self) {
        self.advance_to(1.0);
    }
}
