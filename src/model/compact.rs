//! Fields for records of which a cluster has a million, and which nearly always hold nothing, or one thing.

use std::collections::{BTreeMap, BTreeSet, btree_set};
use std::iter::Chain;
use std::ops::{Deref, DerefMut};

use super::Name;

/// A type whose default value can be lent for ever.
pub trait StaticDefault: Default + PartialEq + 'static {
    fn static_default() -> &'static Self;
}

macro_rules! static_default {
    ($($type:ty),+) => {$(
        impl $crate::model::StaticDefault for $type {
            fn static_default() -> &'static Self {
                static DEFAULT: std::sync::LazyLock<$type> = std::sync::LazyLock::new(Default::default);
                &DEFAULT
            }
        }
    )+};
}
pub(crate) use static_default;

static_default!(Option<Name>);

impl<T: PartialEq + 'static> StaticDefault for Vec<T> {
    fn static_default() -> &'static Self {
        const { &Vec::new() }
    }
}

impl<T: PartialEq + 'static> StaticDefault for BTreeSet<T> {
    fn static_default() -> &'static Self {
        const { &BTreeSet::new() }
    }
}

impl<K: PartialEq + 'static, V: PartialEq + 'static> StaticDefault for BTreeMap<K, V> {
    fn static_default() -> &'static Self {
        const { &BTreeMap::new() }
    }
}

/// A value that takes only a pointer until it is changed.
#[derive(Clone, Debug, Default)]
pub struct Sparse<T>(Option<Box<T>>);

impl<T: StaticDefault> Sparse<T> {
    /// Gives the memory back if the value is the default again.
    pub fn shrink(&mut self) {
        self.0.take_if(|value| **value == *T::static_default());
    }
}

impl<T: StaticDefault> From<T> for Sparse<T> {
    fn from(value: T) -> Self {
        Sparse((value != *T::static_default()).then(|| Box::new(value)))
    }
}

impl<T: StaticDefault> PartialEq for Sparse<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: StaticDefault + Eq> Eq for Sparse<T> {}

impl<T: StaticDefault> Deref for Sparse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or_else(|| T::static_default())
    }
}

impl<T: StaticDefault> DerefMut for Sparse<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}

/// An ordered set that allocates nothing for its first member.
#[derive(Clone, Debug)]
pub struct SmallSet<T> {
    /// Set only while `many` is empty.
    only: Option<T>,
    many: Sparse<BTreeSet<T>>,
}

impl<T> Default for SmallSet<T> {
    fn default() -> Self {
        SmallSet { only: None, many: Sparse(None) }
    }
}

impl<T: Ord + 'static> SmallSet<T> {
    /// Says whether it is new.
    pub fn insert(&mut self, value: T) -> bool {
        if self.is_empty() || self.only.as_ref() == Some(&value) {
            return self.only.replace(value).is_none();
        }
        self.many.extend(self.only.take());
        self.many.insert(value)
    }

    /// Says whether it was there.
    pub fn remove(&mut self, value: &T) -> bool {
        let was_among_many = self.many.0.as_mut().is_some_and(|many| many.remove(value));
        self.many.0.take_if(|many| many.is_empty());
        was_among_many || self.only.take_if(|only| only == value).is_some()
    }

    pub fn contains(&self, value: &T) -> bool {
        self.only.as_ref() == Some(value) || self.many.contains(value)
    }

    pub fn first(&self) -> Option<&T> {
        self.only.as_ref().or_else(|| self.many.first())
    }

    pub fn len(&self) -> usize {
        usize::from(self.only.is_some()) + self.many.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.only.iter().chain(self.many.iter())
    }
}

impl<'a, T: Ord + 'static> IntoIterator for &'a SmallSet<T> {
    type Item = &'a T;
    type IntoIter = Chain<std::option::Iter<'a, T>, btree_set::Iter<'a, T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_set_does_what_an_ordered_set_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut small, mut plain) = (SmallSet::default(), BTreeSet::new());
        for _ in 0..2_000 {
            let value = random.u8(..3);
            match random.bool() {
                true => assert_eq!(small.insert(value), plain.insert(value)),
                false => assert_eq!(small.remove(&value), plain.remove(&value)),
            }
            assert!(small.iter().eq(&plain));
            assert_eq!(
                (small.len(), small.first(), small.contains(&1)),
                (plain.len(), plain.first(), plain.contains(&1))
            );
        }
    }
}
