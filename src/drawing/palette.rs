//! Which colour stands for whom. The colours themselves are in the style sheet.

use crate::model::{HashMap, HashSet, Name};

/// Beyond these, colours can't be told apart.
const COLOURS: usize = 7;
const OTHERS: &str = "others";

/// Those who are drawn in one colour.
pub struct Series {
    pub class: String,
    pub label: String,
}

#[derive(Default)]
pub struct Palette {
    /// Heroes, the first of the others, and the rest.
    pub series: Vec<Series>,
    by_name: HashMap<Name, usize>,
    /// All of them, in the order in which they were given.
    pub names: Vec<Name>,
}

impl Palette {
    /// `rest` is the word for those who share the last colour, such as `other queues`.
    pub fn new(names: Vec<Name>, of_heroes: &HashSet<Name>, rest: &str) -> Palette {
        let (of_heroes, ordinary): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| of_heroes.contains(name));
        let (named, others) = ordinary.split_at(ordinary.len().min(COLOURS));
        let mut palette = Palette { names, ..Palette::default() };
        palette.add("hero".into(), &of_heroes, |name| format!("{name} (hero)"), "queues of heroes");
        for (index, name) in named.chunks(1).enumerate() {
            palette.add(format!("q{index}"), name, Name::to_string, "");
        }
        palette.add(OTHERS.into(), others, Name::to_string, rest);
        palette
    }

    fn add(&mut self, class: String, names: &[Name], one: fn(&Name) -> String, many: &str) {
        let label = match names {
            [] => return,
            [name] => one(name),
            _ => format!("{} {many}", names.len()),
        };
        self.by_name.extend(names.iter().map(|name| (name.clone(), self.series.len())));
        self.series.push(Series { class, label });
    }

    /// Its place among the series. It must be one of the names.
    pub fn series_of(&self, name: &Name) -> usize {
        self.by_name[name]
    }

    pub fn class_of(&self, name: &Name) -> &str {
        self.by_name.get(name).map_or(OTHERS, |&series| &self.series[series].class)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.series.iter().map(|series| (series.class.as_str(), series.label.as_str()))
    }
}
