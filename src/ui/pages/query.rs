//! What a page's address asks for, and the addresses of other pages.

use clap::ValueEnum;

use crate::explain::Entry;
use crate::record::Grouping;

/// Of each list, at first.
const ROWS: usize = 15;
pub const MOST_ROWS: usize = 1_000;
const MOST_WORDS: usize = 8;

#[derive(Clone, Default)]
pub struct Query {
    pub search: String,
    /// Only the work on this node is listed.
    pub node: String,
    pub rows: usize,
    /// The number of the overview that the browser has.
    pub after: Option<u64>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub by: Grouping,
    /// For usage: so many days before the record's end.
    pub days: Option<u32>,
}

impl Query {
    /// What makes no sense is left at its default.
    pub fn parse(text: &str) -> Query {
        let mut query = Query { rows: ROWS, ..Query::default() };
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            match &*key {
                "q" => query.search = value.into(),
                "node" => query.node = value.into(),
                "rows" => query.rows = value.parse().unwrap_or(ROWS).clamp(1, MOST_ROWS),
                "after" => query.after = value.parse().ok(),
                "kind" => query.kind = value.into(),
                "namespace" => query.namespace = value.into(),
                "name" => query.name = value.into(),
                "by" => query.by = Grouping::from_str(&value, true).unwrap_or_default(),
                "days" => query.days = value.parse().ok(),
                _ => {}
            }
        }
        query
    }

    /// The address of the first page with this search, node and number of rows.
    pub fn link(&self) -> String {
        let rows = if self.rows == ROWS { String::new() } else { self.rows.to_string() };
        link("/", &[("q", &self.search), ("node", &self.node), ("rows", &rows)])
    }

    pub fn matcher(&self) -> Matcher {
        Matcher(self.search.split_whitespace().take(MOST_WORDS).map(str::to_lowercase).collect())
    }
}

/// The words of a search, each of which must occur somewhere.
pub struct Matcher(Vec<String>);

impl Matcher {
    pub fn is_on(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        if !self.is_on() {
            return true;
        }
        let text = Vec::from_iter(texts).join(" ").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }

    pub fn finds_workload(&self, Entry { answer, user, queue, nodes, .. }: &Entry) -> bool {
        let key = if self.is_on() { answer.key.to_string() } else { String::new() };
        let code = answer.reason.as_ref().map(|reason| reason.code.as_str());
        let texts = [answer.kind.name(), &key, queue].into_iter().chain(user.as_deref()).chain(code);
        self.finds(texts.chain(nodes.iter().map(|node| node.as_str())))
    }
}

/// Without the values that are empty.
pub fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}
