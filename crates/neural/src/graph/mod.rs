//! The graph that links users, or services, through their attributes.

mod attention;
mod encoder;

use std::ops::Range;

use qoscast_core::KeyTable;

pub use attention::Attention;
pub use encoder::{GraphEncoder, GraphSettings, Hop, Readout};

/// Every step visits all members of the batch's groups, so a fit's time grows with the product of
/// the entities and the pairs.
pub fn most_entities(pairs: usize) -> usize {
    (200_000_000_000 / pairs.max(1) as u64).min(200_000) as usize
}

const ABSENT: u32 = u32::MAX;

/// Lists of neighbours, one per node.
struct Lists {
    starts: Vec<usize>,
    neighbours: Vec<u32>,
}

impl Lists {
    fn edges(&self, node: usize) -> Range<usize> {
        self.starts[node]..self.starts[node + 1]
    }
}

/// The entities, then one node per attribute value. Edges go both ways, and every node has a loop.
pub struct Graph {
    lists: Lists,
    /// Each node's place in the neighbourhood being built; `ABSENT` between uses.
    places: Vec<u32>,
}

impl Graph {
    /// Links only the `measured` entities: the others have nothing to pass on.
    pub fn new(measured: &[bool], tables: &[&KeyTable]) -> Self {
        let (mut nodes, mut links) = (measured.len(), Vec::new());
        for table in tables {
            let mut node_of_key = vec![None; table.keys().len()];
            for entity in (0..measured.len() as u32).filter(|&entity| measured[entity as usize]) {
                let Some(key) = table.key(entity) else { continue };
                let node = node_of_key[key as usize].get_or_insert_with(|| {
                    nodes += 1;
                    nodes as u32 - 1
                });
                links.push([entity, *node]);
            }
        }
        Self::from_links(nodes, &links)
    }

    fn from_links(nodes: usize, links: &[[u32; 2]]) -> Self {
        let mut lists: Vec<Vec<u32>> = (0..nodes as u32).map(|node| vec![node]).collect();
        for &[a, b] in links {
            lists[a as usize].push(b);
            lists[b as usize].push(a);
        }
        let mut starts = vec![0];
        for list in &lists {
            starts.push(starts[starts.len() - 1] + list.len());
        }
        Self { lists: Lists { starts, neighbours: lists.concat() }, places: vec![ABSENT; nodes] }
    }

    pub fn nodes(&self) -> usize {
        self.places.len()
    }

    /// All that lies within `hops` of `nodes`, which may repeat.
    fn around(&mut self, mut nodes: Vec<u32>, hops: usize) -> Neighbourhood {
        for (place, &node) in (0..).zip(&nodes) {
            self.places[node as usize] = place;
        }
        let mut lists = Lists { starts: vec![0], neighbours: Vec::new() };
        let mut within = Vec::new();
        for _ in 0..hops {
            within.push(nodes.len());
            for place in lists.starts.len() - 1..nodes.len() {
                let neighbours = &self.lists.neighbours[self.lists.edges(nodes[place] as usize)];
                lists.neighbours.extend(neighbours.iter().map(|&neighbour| {
                    let place = &mut self.places[neighbour as usize];
                    if *place == ABSENT {
                        *place = nodes.len() as u32;
                        nodes.push(neighbour);
                    }
                    *place
                }));
                lists.starts.push(lists.neighbours.len());
            }
        }
        for &node in &nodes {
            self.places[node as usize] = ABSENT;
        }
        Neighbourhood { nodes, within, lists }
    }
}

/// The part of a graph that a batch needs. Nodes are in order of distance from the batch, so each
/// hop computes a shorter prefix of them than the one before, and the last only the batch.
pub struct Neighbourhood {
    nodes: Vec<u32>,
    /// How many nodes lie within 0, 1, ... hops, short of the last.
    within: Vec<usize>,
    /// By place in `nodes`.
    lists: Lists,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbourhood_holds_only_what_is_in_reach() {
        let mut path = Graph::from_links(5, &[[0, 1], [1, 2], [2, 3], [3, 4]]);
        for _ in 0..2 {
            let near = path.around(vec![4], 2);
            assert_eq!((near.nodes, near.within), (vec![4, 3, 2], vec![1, 2]));
            assert_eq!((near.lists.starts, near.lists.neighbours), (vec![0, 2, 5], vec![0, 1, 1, 2, 0]));
        }
    }
}
