//! Gives each kernel of a table a label that no other kernel there has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_width::UnicodeWidthStr;

use super::{Name, printable};

/// The room for what tells names with one short form apart.
const TAG_COLUMNS: usize = 30;

/// A longer word is a list of settings, as in the names of generated matrix products.
const WORD_COLUMNS: usize = 27;

/// Where short forms are equal, each is followed by the words in which the whole names first differ,
/// as in `[true]`. Failing that it gets the end of its id, or else a number.
pub struct ShortNames {
    columns: usize,
    labels: FxHashMap<Arc<Name>, String>,
    taken: FxHashSet<String>,
}

impl ShortNames {
    /// Each label is at most `columns` wide, which must leave room for a name beside its tag.
    pub fn new<'a>(columns: usize, names: impl IntoIterator<Item = &'a Arc<Name>>) -> Self {
        let mut short_names = Self {
            columns,
            labels: FxHashMap::default(),
            taken: FxHashSet::default(),
        };
        let mut alike = Vec::new();
        for (short, names) in by_short_form(BTreeSet::from_iter(names), columns) {
            match names[..] {
                [name] => short_names.assign(name, short),
                _ => alike.extend(names),
            }
        }
        for (short, names) in by_short_form(alike, columns - TAG_COLUMNS) {
            let texts: Vec<String> = names.iter().map(|name| printable(name.text())).collect();
            let labels = differences(&texts)
                .into_iter()
                .map(|words| match &words[..] {
                    "" => short.clone(),
                    _ => format!("{short} [{words}]"),
                });
            let labels: Vec<String> = labels.collect();
            let mut uses = FxHashMap::<&str, usize>::default();
            (labels.iter()).for_each(|label| *uses.entry(label).or_default() += 1);
            for (place, (name, label)) in names.into_iter().zip(&labels).enumerate() {
                let label = match uses[label.as_str()] {
                    1 => label.clone(),
                    _ => short_names.numbered(name, label, place + 1),
                };
                short_names.assign(name, label);
            }
        }
        short_names
    }

    /// A name that `new` did not get is labelled now, unlike all before it.
    pub fn label(&mut self, name: &Arc<Name>) -> String {
        if !self.labels.contains_key(name) {
            self.assign(name, name.short(self.columns));
        }
        self.labels[name].clone()
    }

    fn assign(&mut self, name: &Arc<Name>, wanted: String) {
        let label = match self.taken.contains(&wanted) {
            true => self.numbered(name, &wanted, self.labels.len() + 1),
            false => wanted,
        };
        self.taken.insert(label.clone());
        self.labels.insert(Arc::clone(name), label);
    }

    /// Returns a free label that ends in the name's id, or else in a number from `first` on.
    fn numbered(&self, name: &Name, label: &str, first: usize) -> String {
        let id = name.hex_id().map(|id| id[8..].to_owned());
        let tags = id
            .into_iter()
            .chain((first..).map(|number| number.to_string()));
        let mut labels = tags.map(|tag| match self.columns - " #".len() - tag.len() {
            room if label.width() <= room => format!("{label} #{tag}"),
            room => format!("{} #{tag}", name.short(room)),
        });
        let free = labels.find(|label| !self.taken.contains(label));
        free.expect("there is no end to the numbers")
    }
}

fn by_short_form<'a>(
    names: impl IntoIterator<Item = &'a Arc<Name>>,
    columns: usize,
) -> BTreeMap<String, Vec<&'a Arc<Name>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        groups.entry(name.short(columns)).or_default().push(name);
    }
    groups
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let parts = words.flat_map(|word| {
        let is_list = word.len() > WORD_COLUMNS;
        word.split(move |letter| is_list && letter == '_')
    });
    parts.filter(|part| !part.is_empty())
}

/// Returns for each text the words at which it parts from the others, as many as fit in a tag.
fn differences(texts: &[String]) -> Vec<String> {
    // A bare number says little, so it is used only if the other words do not do.
    let tags = parting_words(texts, |word| !word.starts_with(char::is_numeric));
    match FxHashSet::from_iter(&tags).len() == texts.len() {
        true => tags,
        false => parting_words(texts, |_| true),
    }
}

fn parting_words(texts: &[String], counts: fn(&&str) -> bool) -> Vec<String> {
    let mut tags = vec![String::new(); texts.len()];
    let mut rests: Vec<_> = texts
        .iter()
        .map(|text| words(text).filter(counts))
        .collect();
    // The texts of a group have had the same words so far.
    let mut groups = vec![Vec::from_iter(0..texts.len())];
    while let Some(group) = groups.pop() {
        let mut branches = BTreeMap::<Option<&str>, Vec<usize>>::new();
        for place in group {
            branches.entry(rests[place].next()).or_default().push(place);
        }
        let has_parted = branches.len() > 1;
        for (word, branch) in branches {
            let Some(word) = word else { continue };
            if has_parted {
                let tag = format!("{} {word}", tags[branch[0]]);
                if tag.trim_start().width() + " []".len() > TAG_COLUMNS {
                    continue;
                }
                (branch.iter()).for_each(|&place| tags[place] = tag.trim_start().into());
            }
            if branch.len() > 1 {
                groups.push(branch);
            }
        }
    }
    tags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_names_share_a_label_whenever_they_come() {
        let long = "x".repeat(70);
        let pieces = [
            "k",
            " #1",
            " #2",
            " [k]",
            " #00000001",
            "<",
            ">",
            "_",
            "\n",
            "\\n",
            &long,
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let mut name = || {
                let mut piece = || pieces[random.usize(..pieces.len())];
                let text: String = [piece(), piece(), piece()][..random.usize(1..=3)].concat();
                let ids = [None, Some(1), Some(2), Some(1 << 32 | 1)];
                Name::new(text, ids[random.usize(..ids.len())])
            };
            let names: Vec<_> = (0..60).map(|_| name()).collect();
            let mut short_names = ShortNames::new(50, &names[..random.usize(..=60)]);
            let mut owners = FxHashMap::default();
            for name in &names {
                let label = short_names.label(name);
                assert!(label.width() <= 50, "{label}");
                assert_eq!(*owners.entry(label).or_insert(name), name);
            }
        }
    }
}
