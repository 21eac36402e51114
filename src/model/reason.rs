//! The codes of the reasons for which a gang waits.

use std::fmt;

macro_rules! codes {
    ($($code:ident),* $(,)?) => {
        /// Of the codes that apply, the least is given.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code { $($code),* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$code),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Code::$code => stringify!($code)),* }
            }
        }
    };
}

codes! {
    Invalid, Unsupported, Paused, PodGroupNotFound, QueueNotFound, NotPermitted, QueueStopped, WaitingForPods, NeverFits,
    PodsNotReady, BindFailed, BorrowingBackoff, AwaitingPreemption, QuotaExceeded, BehindInQueue, Held, SearchLimit, NoTopologyFit, NoFit,
}

impl Code {
    /// The code that a reason's message starts with, or that kube-scheduler quotes from its extender.
    pub fn of_message(message: &str) -> Option<Code> {
        let quoted = |rest: &str| rest.split(' ').find_map(|word| Code::named(word.strip_suffix(':')?));
        let (start, rest) = message.split_once(':')?;
        Code::named(start).or_else(|| start.ends_with("nodes are available").then(|| quoted(rest))?)
    }

    /// Whether the gang had its room and lost it, and is kept out of its queue for a while.
    pub fn is_backoff(self) -> bool {
        matches!(self, Code::PodsNotReady | Code::BindFailed | Code::BorrowingBackoff)
    }

    pub fn named(name: &str) -> Option<Code> {
        Code::ALL.iter().copied().find(|code| code.as_str() == name)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A number with the words that agree with it: `1 node is`, `2 nodes are`.
pub fn count_of(count: impl Into<u64>, one: &str, many: &str) -> String {
    let count = count.into();
    format!("{count} {}", if count == 1 { one } else { many })
}
