//! The colour and the mark that a row has in every plot of a report.

use std::collections::{BTreeMap, BTreeSet};

use crate::block::Block;
use crate::variant::Variant;

const COLOURS: [u32; 10] =
    [0x1f6fb2, 0xe07b00, 0x2a9441, 0xcc2f2f, 0x8557b8, 0x85553f, 0xd958ad, 0x555555, 0x9c9c10, 0x12a8b8];
pub const MARKS: [Mark; 4] = [Mark::Dot, Mark::Triangle, Mark::Square, Mark::Cross];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Dot,
    Triangle,
    Square,
    Cross,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub colour: u32,
    pub mark: Mark,
}

impl Style {
    /// Neighbours differ in mark too, for print without colour.
    fn numbered(index: usize) -> Self {
        let (colour, turn) = (index % COLOURS.len(), index / COLOURS.len());
        Self { colour: COLOURS[colour], mark: MARKS[(colour + turn) % MARKS.len()] }
    }
}

/// By label.
pub struct Styles(BTreeMap<String, usize>);

impl Styles {
    /// Rows that share a plot get different colours while there are enough, and then different marks.
    pub fn new(blocks: &[Block]) -> Self {
        let variants = |block| Vec::from_iter(Block::variants(block));
        let plots = Vec::from_iter(
            blocks.iter().map(|block| BTreeSet::from_iter(variants(block).into_iter().map(|own| &own.label))),
        );
        // Outside models come last, so that adding one recolours nothing.
        let mut all = Vec::from_iter(blocks.iter().flat_map(variants));
        all.sort_by_key(|variant| (variant.outside.is_some(), !variant.swept.is_empty()));
        let (mut styles, mut uses) = (BTreeMap::<String, usize>::new(), [0; COLOURS.len() * MARKS.len()]);
        for label in all.into_iter().flat_map(|variant| [&variant.family, &variant.label]) {
            if styles.contains_key(label) {
                continue;
            }
            let beside = plots.iter().filter(|plot| plot.contains(label)).flatten();
            let taken = BTreeSet::from_iter(beside.filter_map(|other| styles.get(*other).copied()));
            let clashes = |&index: &usize| {
                let same_colour =
                    taken.iter().filter(|&other| other % COLOURS.len() == index % COLOURS.len());
                (taken.contains(&index), same_colour.count(), uses[index])
            };
            let index = (0..uses.len()).min_by_key(clashes).expect("there are styles");
            uses[index] += 1;
            styles.insert(label.clone(), index);
        }
        Self(styles)
    }

    pub fn of(&self, label: &str) -> Style {
        Style::numbered(self.0[label])
    }
}

impl Block {
    pub(super) fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.rows.iter().map(|row| &row.variant)
    }
}
