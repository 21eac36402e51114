//! Which sizes to try next. That follows from the results alone, so any number of cores finds the same answer.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub struct Search {
    pub allowed: RangeInclusive<u64>,
    /// The first to be tried, the smaller one first.
    pub guesses: [u64; 2],
    /// With so many, each pod could have a node of its own.
    pub plenty: u64,
    pub neighbours: u64,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub is_met: bool,
    /// How many of the gangs that count started in time.
    pub in_time: usize,
}

impl Search {
    /// Nothing, when the search is over.
    pub fn next(&self, tried: &BTreeMap<u64, Verdict>) -> Vec<u64> {
        let least = *self.allowed.start();
        let most = *self.allowed.end();
        let mut sizes = match (fewest(tried), tried.last_key_value()) {
            (_, None) => self.guesses.into(),
            (None, Some((&largest, verdict))) => {
                let has_helped = tried.values().nth_back(1).is_none_or(|before| before.in_time < verdict.in_time);
                let goes_on = largest < self.plenty || has_helped;
                if goes_on { vec![(largest * 3).div_ceil(2), largest.max(1) * 3] } else { Vec::new() }
            }
            (Some(enough), _) => {
                let open = tried.range(..enough).next_back().map_or(least, |(short, _)| short + 1)..enough;
                match open.end - open.start {
                    0 => (enough.saturating_sub(self.neighbours)..=enough + self.neighbours).collect(),
                    // A cluster that is far too small takes longest to play.
                    count if open.start == least => vec![least + count / 2, least + count * 3 / 4],
                    count => vec![open.start + count / 3, open.start + count * 2 / 3],
                }
            }
        };
        for size in sizes.iter_mut() {
            *size = (*size).clamp(least, most);
        }
        sizes.dedup();
        sizes.retain(|size| !tried.contains_key(size));
        sizes
    }

    /// About how many runs are still to come, with the next ones.
    pub fn runs_left(&self, tried: &BTreeMap<u64, Verdict>) -> usize {
        let open = match fewest(tried) {
            Some(enough) => enough - tried.range(..enough).next_back().map_or(0, |(short, _)| *short),
            None => self.guesses[1],
        };
        2 * open.max(1).ilog(3) as usize + self.neighbours as usize
    }
}

pub fn fewest(tried: &BTreeMap<u64, Verdict>) -> Option<u64> {
    tried.iter().find(|(_, verdict)| verdict.is_met).map(|(size, _)| *size)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(guess: u64, is_met: impl Fn(u64) -> bool) -> BTreeMap<u64, Verdict> {
        let search = Search { allowed: 1..=10_000, guesses: [guess * 2 / 3, guess], plenty: 500, neighbours: 2 };
        let mut tried = BTreeMap::new();
        while let sizes @ [_, ..] = &search.next(&tried)[..] {
            tried.extend(sizes.iter().map(|&size| (size, Verdict { is_met: is_met(size), in_time: 0 })));
        }
        tried
    }

    #[test]
    fn the_boundary_is_found_from_any_guess_with_its_neighbours() {
        for (guess, enough) in (0..60).flat_map(|guess| (1..200).map(move |enough| (guess * 3, enough))) {
            let tried = search(guess, |size| size >= enough);
            assert_eq!(fewest(&tried), Some(enough));
            assert!((enough.max(3) - 2..=enough + 2).all(|size| tried.contains_key(&size)) && tried.len() <= 24);
        }
    }

    #[test]
    fn a_smaller_neighbour_that_meets_the_target_is_followed() {
        assert_eq!(fewest(&search(100, |size| size >= 80 || size == 78 || size == 76)), Some(76));
    }

    #[test]
    fn it_gives_up_when_more_nodes_no_longer_help() {
        let tried = search(100, |_| false);
        assert_eq!((fewest(&tried), tried.last_key_value().map(|(size, _)| *size)), (None, Some(900)));
    }
}
