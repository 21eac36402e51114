//! What kube-scheduler asks its extender, and what it is told.

use std::sync::Arc;

use crate::api::{Meta, Pod};
use crate::model::Name;

pub type RequestId = u64;

/// The pod is as kube-scheduler has it, which may be ahead of the watch.
#[derive(Clone, Debug)]
pub enum ExtenderRequest {
    /// To which of these nodes may the pod go?
    Filter {
        meta: Meta,
        pod: Pod,
        offered: Arc<NodeList>,
    },
    Prioritize {
        meta: Meta,
    },
    /// `was_passed` says that the answer to its `Filter` was [`Answer::Pass`], and left it this node.
    Bind {
        meta: Meta,
        node: Name,
        was_passed: bool,
    },
    /// Which of these evictions may be made for the pod? kube-scheduler then makes one.
    Preempt {
        meta: Meta,
        pod: Pod,
        choices: Vec<Eviction>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The pod is not Tutti's, and may go anywhere but to these nodes. After a `Bind`, the caller binds it.
    Pass(Vec<Name>),
    /// Its planned node. After a `Bind`, it is bound there.
    Node(Name),
    /// It must wait, and is woken when that changes.
    Refuse(String),
    /// kube-scheduler should try again by itself.
    Retry(String),
    Allow(Vec<Eviction>),
}

/// The pods that would have to leave one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eviction {
    pub node: Name,
    /// Their UIDs.
    pub victims: Vec<Name>,
    pub broken_budgets: i64,
}

/// Thousands of names in one buffer, since each call brings them and few are looked at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeList {
    text: String,
    ends: Vec<usize>,
}

impl NodeList {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }

    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|text| text == name)
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + size_of::<usize>() * self.ends.capacity()
    }
}

impl<T: AsRef<str>> FromIterator<T> for NodeList {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        let mut list = NodeList::default();
        for name in names {
            list.text.push_str(name.as_ref());
            list.ends.push(list.text.len());
        }
        list
    }
}
