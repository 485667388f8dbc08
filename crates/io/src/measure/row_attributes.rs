//! Attributes that sit in the measurement rows: the columns that never vary within a user, or
//! never within a service.

use std::borrow::Cow;

use qoscast_core::{Entities, Ids, Observation, Result, Run, Side};

use super::metrics;
use crate::attributes::check_coordinates;
use crate::cell::{attribute, is_missing, is_number, quoted};
use crate::quantity::Quantity;
use crate::{Conventions, LeftOut, Texts, names, outcome};

pub(super) const VARIES: &str = "varies within a user and a service";
const NO_TEXT: u32 = u32::MAX;
/// An arbitrary number, which no small one is mistaken for.
const NO_FINGERPRINT: u64 = 0x9e37_79b9_7f4a_7c15;

/// One text for each entity of a side.
#[derive(Default)]
struct Assignment {
    texts: Ids,
    codes: Vec<u32>,
    /// Of the cell in which each entity was last seen to have its text.
    fingerprints: Vec<u64>,
}

impl Assignment {
    #[inline]
    fn get(&self, entity: u32) -> Option<&str> {
        self.codes.get(entity as usize).filter(|&&code| code != NO_TEXT).map(|&code| self.texts.name(code))
    }

    /// Whether the entity had no other text.
    fn set(&mut self, entity: u32, text: &str) -> bool {
        if let Some(known) = self.get(entity) {
            return known == text;
        }
        self.codes.resize(self.codes.len().max(entity as usize + 1), NO_TEXT);
        self.codes[entity as usize] = self.texts.intern(text);
        true
    }
}

/// What a column with no role may yet turn out to be, given the rest of its table.
#[derive(Clone, Copy, Default)]
pub(super) struct PossibleRoles {
    pub outcome: bool,
    pub metric: bool,
}

struct Candidate {
    name: String,
    /// `None` once the column has varied within an entity of that side.
    sides: [Option<Assignment>; 2],
    /// Its first few texts.
    examples: Ids,
    possible: PossibleRoles,
}

/// What a chunk saw of one column that was not yet known: for each side, the entities with the
/// cells' fingerprints, and the texts.
#[derive(Default)]
pub(super) struct NewCells([(Vec<(u32, u64)>, Texts); 2]);

#[derive(Default)]
pub(super) struct RowAttributes(Vec<Candidate>);

/// The side that a column describes and its name there, going by names alone: earlier data had
/// it on just one side, or it begins with a side's word.
pub(crate) fn side_by_name(name: &str, like: Option<&Conventions>) -> Option<(Side, String)> {
    let known = |side: Side, name: &str| {
        let found = like?.attributes[side as usize].iter().find(|known| names::same(known, name))?;
        Some((side, found.clone()))
    };
    match (known(Side::User, name), known(Side::Service, name)) {
        (Some(found), None) | (None, Some(found)) => Some(found),
        _ => {
            names::side_prefix(name).map(|(side, rest)| known(side, &rest).unwrap_or((side, name.to_owned())))
        }
    }
}

fn is_measurement(name: &str, examples: &Ids) -> bool {
    let quantity = Quantity::of(name);
    let is_statistic = names::words(name).len() == 1 && (quantity.is_average() || quantity.is_spread());
    names::value_rank(name) == Some(0) || is_statistic && examples.names().all(is_number)
}

impl RowAttributes {
    /// The number of the column with this name.
    pub fn candidate(&mut self, name: &str, possible: PossibleRoles) -> usize {
        let number = self.0.iter().position(|known| names::same(&known.name, name)).unwrap_or_else(|| {
            let sides = [Some(Assignment::default()), Some(Assignment::default())];
            self.0.push(Candidate { name: name.to_owned(), sides, examples: Ids::default(), possible });
            self.0.len() - 1
        });
        self.0[number].possible.outcome |= possible.outcome;
        self.0[number].possible.metric |= possible.metric;
        number
    }

    /// Asks about a column that bears on the values, called `value`, or on the outcomes.
    pub fn check(&self, value: &str) -> Result<()> {
        self.0.iter().try_for_each(|Candidate { name, sides, examples, possible }| {
            let varies = sides.iter().all(Option::is_none);
            if possible.metric {
                metrics::check_unused(name, examples, varies, value)?;
            }
            if possible.outcome { outcome::check_unused(name, examples, varies) } else { Ok(()) }
        })
    }

    /// Whether the column has not yet varied on both sides.
    #[inline]
    pub fn may_be_attribute(&self, candidate: usize) -> bool {
        self.0[candidate].sides.iter().any(Option::is_some)
    }

    /// `fingerprints` and `text` are of the column's cell in each of `rows`.
    #[inline(always)]
    pub fn see<'a>(
        &self,
        candidate: usize,
        rows: &[Observation],
        fingerprints: &[u64],
        text: impl Fn(usize) -> Cow<'a, str>,
        new_cells: &mut NewCells,
    ) {
        for (side, assignment) in Side::BOTH.into_iter().zip(&self.0[candidate].sides) {
            let Some(assignment) = assignment else { continue };
            let (known, (seen, texts)) = (&assignment.fingerprints[..], &mut new_cells.0[side as usize]);
            for (index, (row, &fingerprint)) in rows.iter().zip(fingerprints).enumerate() {
                let cell = (row.entity(side), fingerprint);
                if known.get(cell.0 as usize) != Some(&fingerprint) && seen.last() != Some(&cell) {
                    seen.push(cell);
                    texts.push(&text(index));
                }
            }
        }
    }

    /// `place` gives the final number of an entity as the chunk numbered it.
    pub fn take_in(&mut self, candidate: usize, new_cells: &NewCells, place: impl Fn(Side, u32) -> u32) {
        let Candidate { name, sides, examples, .. } = &mut self.0[candidate];
        for (side, (entities, texts)) in Side::BOTH.into_iter().zip(&new_cells.0) {
            sides[side as usize].take_if(|assignment| {
                !entities.iter().zip(texts.iter()).all(|(&(entity, fingerprint), text)| {
                    if examples.len() < 3 && !is_missing(text) {
                        examples.intern(text);
                    }
                    let (entity, known) = (place(side, entity), &mut assignment.fingerprints);
                    known.resize(known.len().max(entity as usize + 1), NO_FINGERPRINT);
                    std::mem::replace(&mut known[entity as usize], fingerprint) == fingerprint
                        || attribute(name, text).is_none_or(|text| assignment.set(entity, &text))
                })
            });
        }
    }

    /// Gives each column to its side, where the entity has no value for it yet. `measured` counts
    /// the entities in the rows.
    pub fn finish(
        self,
        entities: &mut [Entities; 2],
        measured: [usize; 2],
        like: Option<&Conventions>,
        run: &Run,
    ) -> Result<Vec<LeftOut>> {
        let mut left_out = Vec::new();
        for Candidate { name, sides, examples, .. } in self.0 {
            let holds = |side: Side| sides[side as usize].is_some();
            if let Some((side, _)) = side_by_name(&name, like).filter(|_| sides.iter().all(Option::is_none)) {
                run.notice(format!(
                    "the column {} is not used as an attribute, since one {} has several values in it",
                    quoted(&name),
                    side.noun()
                ));
            }
            let chosen = match side_by_name(&name, like).filter(|&(side, _)| holds(side)) {
                _ if examples.is_empty() => Err("is empty"),
                _ if !holds(Side::User) && !holds(Side::Service) => Err(VARIES),
                Some(named) => Ok(named),
                // It would give the answer away where each entity has one row.
                None if is_measurement(&name, &examples) => Err("is another measurement"),
                None if !holds(Side::Service) => Ok((Side::User, name.clone())),
                None if !holds(Side::User) => Ok((Side::Service, name.clone())),
                None if examples.len() == 1 => Err("is the same in every row"),
                // Holding for fewer entities is less likely to be chance.
                None => {
                    Ok((if measured[0] <= measured[1] { Side::User } else { Side::Service }, name.clone()))
                }
            };
            match chosen {
                Ok((side, name)) => {
                    sides[side as usize]
                        .iter()
                        .for_each(|own| check_coordinates("the measurements", &name, &own.texts, run));
                    // `user_region` fills the gaps in the `region` of --users.
                    let listed = names::side_prefix(&name)
                        .filter(|(of, rest)| *of == side && entities[side as usize].column(rest).is_some());
                    let column = entities[side as usize].column_mut(&listed.map_or(name, |(_, rest)| rest));
                    for entity in 0..measured[side as usize] as u32 {
                        let text =
                            sides[side as usize].as_ref().and_then(|assignment| assignment.get(entity));
                        if let (Some(text), None) = (text, column.code(entity)) {
                            column.set(entity, text);
                        }
                    }
                }
                Err(reason) => left_out.push(LeftOut { column: name, reason }),
            }
        }
        Ok(left_out)
    }
}
