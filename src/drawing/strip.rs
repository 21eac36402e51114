//! From intervals of time to columns of a chart, at a cost that doesn't depend on how long they are.

use crate::model::Time;
use crate::units::rough;
use std::time::Duration;

/// Equal parts of the time from second 0 to the end.
#[derive(Clone, Copy)]
pub struct Columns {
    pub end: Duration,
    pub count: usize,
    /// With the date of second 0, times are shown as dates.
    pub start: Option<Time>,
}

impl Columns {
    pub fn new(end: Duration, count: usize) -> Self {
        Columns { end, count, start: None }
    }

    /// `format` is for a date, which is in UTC.
    pub fn label(self, time: Duration, format: &str) -> String {
        let date = self.start.and_then(|start| jiff::Timestamp::from_millisecond((start + time).0).ok());
        date.map_or_else(|| rough(time), |date| date.strftime(format).to_string())
    }

    /// From 0 to `count`.
    pub fn x(self, time: Duration) -> f64 {
        time.div_duration_f64(self.end).min(1.0) * self.count as f64
    }

    pub fn time(self, column: usize) -> Duration {
        self.end.mul_f64(column as f64 / self.count as f64)
    }
}

/// A level that changes with time, such as the GPUs in use.
#[derive(Clone)]
pub struct Strip {
    columns: Columns,
    /// How much each column's mean differs from that of the one before.
    rises: Vec<f64>,
}

impl Strip {
    pub fn new(columns: Columns) -> Self {
        Strip { columns, rises: vec![0.0; columns.count + 2] }
    }

    pub fn add(&mut self, from: Duration, until: Duration, level: f64) {
        if from < until {
            self.rise(from, level);
            self.rise(until, -level);
        }
    }

    fn rise(&mut self, at: Duration, level: f64) {
        let x = self.columns.x(at);
        self.rises[x as usize] += level * (1.0 - x.fract());
        self.rises[x as usize + 1] += level * x.fract();
    }

    /// The mean level in each column.
    pub fn means(&self) -> Vec<f64> {
        let levels = self.rises.iter().take(self.columns.count).scan(0.0, |level, rise| {
            *level += rise;
            // What is less comes from rounding.
            Some(if *level > 1e-7 { *level } else { 0.0 })
        });
        levels.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_counts_in_each_column_by_its_part_of_it() {
        let mut strip = Strip::new(Columns::new(Duration::from_secs(40), 4));
        for (from, until, level) in [(5, 25, 8.0), (30, 35, 2.0), (35, 99, 4.0), (50, 40, 1.0)] {
            strip.add(Duration::from_secs(from), Duration::from_secs(until), level);
        }
        assert_eq!(strip.means(), [4.0, 8.0, 4.0, 3.0]);
    }
}
