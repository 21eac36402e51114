//! Labels, and the selectors that match them.

use super::Name;

/// Key-value pairs, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Box<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        let index = self.0.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

/// The first value of a repeated key wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Name, Name)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|later, kept| later.0 == kept.0);
        Labels(pairs.into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    In(Vec<Name>),
    NotIn(Vec<Name>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Operator {
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Operator::In(values) => value.is_some_and(|value| values.contains(value)),
            Operator::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Operator::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

impl Requirement {
    pub fn equals(key: Name, value: Name) -> Self {
        Requirement { key, operator: Operator::In(vec![value]) }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.operator.accepts(labels.get(&self.key))
    }
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// The requirements that a `nodeSelector` could state.
    pub fn equalities(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter().filter_map(|Requirement { key, operator }| match operator {
            Operator::In(values) if let [value] = &values[..] => Some((key, value)),
            _ => None,
        })
    }

    /// A label of which this selector lists values, and the other accepts none of them.
    pub fn conflict_with<'a>(&self, other: &'a Selector) -> Option<&'a Name> {
        let rejects = |theirs: &&Requirement| {
            self.0.iter().filter(|requirement| requirement.key == theirs.key).any(|requirement| {
                match &requirement.operator {
                    Operator::In(values) => !values.iter().any(|value| theirs.operator.accepts(Some(value))),
                    _ => false,
                }
            })
        };
        other.0.iter().find(rejects).map(|theirs| &theirs.key)
    }
}
