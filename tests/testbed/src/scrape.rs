//! One reading of `/metrics`.

use crate::{Tutti, wait_for};

/// A page in Prometheus' text format.
pub struct Scrape(pub String);

impl Scrape {
    /// Takes a name, or a name with some of its labels as the page writes them: `tutti_binds_total{result="done"}`.
    pub fn values(&self, selector: &str) -> Vec<f64> {
        let (name, labels) = split(selector);
        let samples = self.0.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| {
            let (own_name, own_labels) = split(series);
            own_name == name && labels.iter().all(|label| own_labels.contains(label))
        });
        matching.map(|(_, value)| value.parse().expect("a sample ends in a number")).collect()
    }

    /// `None` if no series matches.
    pub fn sum(&self, selector: &str) -> Option<f64> {
        self.values(selector).into_iter().reduce(|sum, value| sum + value)
    }

    /// Each metric's name and type.
    pub fn families(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '))
    }
}

fn split(series: &str) -> (&str, Vec<&str>) {
    let Some((name, labels)) = series.trim_end_matches('}').split_once('{') else { return (series, Vec::new()) };
    (name, labels.split(',').collect())
}

impl Tutti {
    /// Waits until each selector's series add up to its value, all in one scrape, and gives that.
    #[track_caller]
    pub fn measures(&self, expected: &[(&str, f64)]) -> Scrape {
        let mut told = Vec::new();
        wait_for(&format!("the metrics have {expected:?}"), || {
            let scrape = self.scrape()?;
            let wrong = expected.iter().filter(|(selector, value)| scrape.sum(selector) != Some(*value));
            let wrong: Vec<_> =
                wrong.map(|(selector, _)| format!("{selector} is {:?}", scrape.sum(selector))).collect();
            if wrong.is_empty() {
                return Some(scrape);
            }
            if wrong != told {
                eprintln!("so far, {}", wrong.join(", "));
                told = wrong;
            }
            None
        })
    }
}
