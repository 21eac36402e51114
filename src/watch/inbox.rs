//! Hands a burst of inputs to the loop in portions, so that no turn is long.

use std::collections::VecDeque;

use crate::scheduler::Input;

const INPUTS_PER_TURN: usize = 2_000;

#[derive(Default)]
pub struct Inbox(VecDeque<std::vec::IntoIter<Input>>);

impl Inbox {
    pub fn extend(&mut self, batches: impl IntoIterator<Item = Vec<Input>>) {
        self.0.extend(batches.into_iter().map(Vec::into_iter));
    }

    /// Whether the next portion leaves some behind. Nothing should be decided until those are known too.
    pub fn is_crowded(&self) -> bool {
        self.0.iter().map(ExactSizeIterator::len).sum::<usize>() > INPUTS_PER_TURN
    }

    pub fn portion(&mut self) -> impl Iterator<Item = Input> {
        let next = || loop {
            match self.0.front_mut()?.next() {
                Some(input) => return Some(input),
                None => self.0.pop_front(),
            };
        };
        std::iter::from_fn(next).take(INPUTS_PER_TURN)
    }
}
