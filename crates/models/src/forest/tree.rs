//! One regression tree: its nodes, and the walk to a leaf.

use bytemuck::{Pod, Zeroable};

use super::Binned;

/// Above every bin, so that no row goes right of a leaf's cut.
const LEAF: u16 = 256;
/// Targets are whole numbers up to this, which makes every sum exact in any order.
pub(super) const TOP: u16 = u16::MAX - LEAF;
/// So many rows walk side by side, to overlap their loads.
const LANES: usize = 16;

/// A row goes on to `left`, or to `left + 1` if its bin of `feature` is above `cut`. A leaf leads to
/// itself and keeps its value in `cut`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub left: u32,
    pub feature: u16,
    pub cut: u16,
}

impl Node {
    pub fn leaf(index: u32, value: u16) -> Self {
        Self { left: index, feature: 0, cut: LEAF + value }
    }
}

pub(super) struct Tree(pub Vec<Node>);

impl Tree {
    /// Whether every walk over `width` features ends in a leaf.
    pub fn is_sound(&self, width: usize) -> bool {
        let leads_on = |index: usize, node: &Node| match node.cut >= LEAF {
            true => node.left as usize == index,
            false => (index + 1..self.0.len() - 1).contains(&(node.left as usize)),
        };
        !self.0.is_empty()
            && (self.0.iter().enumerate())
                .all(|(index, node)| leads_on(index, node) && usize::from(node.feature) < width)
    }

    /// Calls `found` with each of `rows` and the value of its leaf.
    pub fn walk(&self, features: Binned, rows: &[u32], mut found: impl FnMut(usize, u16)) {
        for rows in rows.chunks(LANES) {
            let starts: [usize; LANES] =
                std::array::from_fn(|lane| rows[lane.min(rows.len() - 1)] as usize * features.stride);
            let mut places = [0_u32; LANES];
            loop {
                let mut moved = 0;
                for (place, start) in places.iter_mut().zip(starts) {
                    let node = self.0[*place as usize];
                    let next = node.left
                        + u32::from(u16::from(features.bins[start + usize::from(node.feature)]) > node.cut);
                    moved |= next ^ *place;
                    *place = next;
                }
                if moved == 0 {
                    break;
                }
            }
            for (&row, place) in rows.iter().zip(places) {
                found(row as usize, self.0[place as usize].cut - LEAF);
            }
        }
    }
}
