//! Attributes that a decision reads as they stand, such as a weight or an address.

use std::sync::Arc;

use qoscast_core::{Column, Entities, Error, Named, Parameter, Result, Side, message};

use super::Model;

impl Model {
    /// The attribute of that name, or an error that lists those that exist.
    pub fn attribute(&self, side: Side, name: &str) -> Result<&Column> {
        let (entities, noun) = (self.entities(side), side.noun());
        // A column of the measurements keeps its prefix.
        entities.column(name).or_else(|| entities.column(&format!("{noun}_{name}"))).ok_or_else(|| {
            let names = Vec::from_iter(entities.columns.iter().map(|column| column.name.as_str()));
            let message = match names.is_empty() {
                true => message!["the {noun}s have no attributes, so none is {name:?}"]
                    .advise(message!["give them with ", Parameter::attributes_of(side)]),
                false => message!["the {noun}s have no attribute {name:?}; they have ", names.join(", ")],
            };
            Error::unknown(Named::Attribute(side), name, message)
        })
    }

    /// Like [`Self::with_attributes`], with the same predictions, but a given value replaces the one
    /// that the model has. It is for one decision, and not to be saved.
    pub fn with_newer_attributes(&self, users: &Entities, services: &Entities) -> Self {
        let informed = self.with_attributes(users, services);
        let mut entities = informed.entities.clone();
        for (entities, given) in entities.iter_mut().zip([users, services]) {
            if !given.columns.is_empty() {
                Arc::make_mut(entities).overlay(given);
            }
        }
        informed.map_metrics(|model| Self { entities: entities.clone(), ..model })
    }
}
