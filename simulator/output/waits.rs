//! Waits and their reasons, in a few characters.

use std::time::Duration;

use crate::simulator::results::{ByReason, Group};
use crate::units::{BLANK, rough, whole_percent};

/// Such as `NoFit 80%, Held 20%`.
pub fn main_reasons(waited_for: &ByReason, most: usize) -> String {
    let ranked = waited_for.ranked();
    let shares = ranked.iter().take(most).map(|(code, _, share)| format!("{code} {}", whole_percent(*share)));
    shares.reduce(|list, next| format!("{list}, {next}")).unwrap_or_else(|| BLANK.into())
}

/// The worst of the groups' percentiles, with a `>` if gangs that never started leave it open.
pub fn wait<'a>(groups: impl IntoIterator<Item = &'a Group>, percent: usize) -> String {
    let worst = |(wait, is_open): (Option<Duration>, bool), group: &Group| {
        (wait.max(group.wait(percent)), is_open || group.is_wait_open(percent))
    };
    let (wait, is_open) = groups.into_iter().fold((None, false), worst);
    format!("{}{}", if is_open { ">" } else { "" }, rough(wait))
}
