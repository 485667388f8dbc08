//! The body of a decision: the library's request, with attributes that hold for it alone.

use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use utoipa::openapi::schema::RefBuilder;
use utoipa::openapi::{Components, RefOr, Schema};

use super::input::Attributes;

pub struct Decision<'a, R> {
    pub request: R,
    pub users: Attributes<'a>,
    pub services: Attributes<'a>,
}

/// Adds `users` and `services` to the schemas of the library's requests.
pub fn add_attributes(components: &mut Components) {
    let defaults = [
        ("RecommendRequest", None),
        ("PlaceRequest", None),
        ("PlanRequest", None),
        ("RouteRequest", Some(json!({}))),
    ];
    for (name, default) in defaults {
        if let Some(RefOr::T(Schema::Object(request))) = components.schemas.get_mut(name) {
            let attributes =
                RefBuilder::new().ref_location_from_schema_name("Attributes").default(default).build();
            request
                .properties
                .extend(["users", "services"].map(|side| (side.into(), RefOr::Ref(attributes.clone()))));
        }
    }
}

/// `#[serde(flatten)]` would let unknown fields pass, and lose the path of a wrong one.
impl<'de, R: Deserialize<'de>> Deserialize<'de> for Decision<'de, R> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(DecisionVisitor(PhantomData))
    }
}

struct DecisionVisitor<R>(PhantomData<R>);

impl<'de, R: Deserialize<'de>> Visitor<'de> for DecisionVisitor<R> {
    type Value = Decision<'de, R>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, all: A) -> Result<Self::Value, A::Error> {
        let mut fields = RequestFields { all, users: Attributes::default(), services: Attributes::default() };
        let request = R::deserialize(MapAccessDeserializer::new(&mut fields))?;
        Ok(Decision { request, users: fields.users, services: fields.services })
    }
}

/// Keeps the attributes, and passes the other fields on.
struct RequestFields<'de, A> {
    all: A,
    users: Attributes<'de>,
    services: Attributes<'de>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for RequestFields<'de, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.all.next_key::<String>()? {
            match key.as_str() {
                "users" => self.users = self.all.next_value()?,
                "services" => self.services = self.all.next_value()?,
                _ => return seed.deserialize(key.into_deserializer()).map(Some),
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.all.next_value_seed(seed)
    }
}
