//! The fields that several requests share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use qoscast::core::{Column, TimeKind};
use qoscast::io::{clean_id, parse_moment, parse_value};
use qoscast::request::{Amount, Pair, Text};
use qoscast::{Entities, Model, Moment, Observation, Side};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::intake::too_many_names;
use crate::problem::{ApiResult, Problem};
use crate::{limits, names};

/// `text` as the readers of files have it, if a table can carry it to a refit unchanged.
pub fn clean<'a>(text: &'a str, field: &str) -> ApiResult<Cow<'a, str>> {
    let text = clean_id(text);
    if text.is_empty() {
        Err(Problem::invalid(field, "it is empty"))
    } else if text.len() > limits::TEXT_BYTES {
        Err(Problem::too_large(field, format!("it is longer than the limit of {} bytes", limits::TEXT_BYTES)))
    } else if text.bytes().any(|byte| byte.is_ascii_control()) {
        Err(Problem::invalid(field, "it has a control character; take that out"))
    } else {
        Ok(text)
    }
}

pub fn moment(time: Option<&Text>, kind: Option<TimeKind>) -> ApiResult<Option<Moment>> {
    let parse = |text| parse_moment(text, kind).map_err(Problem::of("time"));
    time.map(|time| time.0.trim()).filter(|text| !text.is_empty()).map(parse).transpose()
}

pub fn value(amount: &Amount, unit: Option<&str>, field: &str) -> ApiResult<f32> {
    match *amount {
        Amount::Text(ref text) => parse_value(text, unit).map_err(Problem::of(field)),
        Amount::Number(number) if (0.0..=Observation::MAX_VALUE).contains(&(number as f32)) => {
            Ok(number.abs() as f32)
        }
        Amount::Number(number) => Err(Problem::invalid(
            field,
            format!("it must be from 0 to {:e}, not {number:?}", Observation::MAX_VALUE),
        )),
    }
}

/// The model, answering for the metric if one is named.
pub fn for_metric<'a>(model: &'a Model, name: Option<&str>) -> ApiResult<Cow<'a, Model>> {
    name.map_or(Ok(Cow::Borrowed(model)), |name| {
        model.metric(name).map(Cow::Owned).map_err(Problem::of("metric"))
    })
}

pub fn at_least_one(count: usize, field: &str) -> ApiResult<usize> {
    if count > 0 { Ok(count) } else { Err(Problem::invalid(field, "it must be at least 1")) }
}

pub fn check_count(count: usize, most: usize, field: &str) -> ApiResult<()> {
    match count <= most {
        true => Ok(()),
        false => Err(Problem::too_large(
            field,
            format!("{count} is more than the limit of {most} for one request"),
        )),
    }
}

/// Attributes by id, such as `{"u9": {"country": "DE"}}`.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[schema(value_type = BTreeMap<String, BTreeMap<String, Text>>)]
pub struct Attributes<'a>(#[serde(borrow)] BTreeMap<String, BTreeMap<String, Option<Text<'a>>>>);

impl Attributes<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Visits each id, and then each of its attributes by the name that `known` has for it.
    pub fn visit(
        &self,
        known: &Entities,
        side: Side,
        mut visit: impl FnMut(&str, Option<(&str, Option<&str>)>) -> ApiResult<()>,
    ) -> ApiResult<()> {
        let (list, mut new_names) = (format!("{}s", side.noun()), Entities::default());
        check_count(self.0.len(), limits::BATCH, &list)?;
        for (id, values) in &self.0 {
            let id = clean(id, &list)?;
            visit(&id, None)?;
            for (name, value) in values {
                let field = format!("{list}.{id}.{}", clean(name, &format!("{list}.{id}"))?);
                let letters: String =
                    names::bare(side, name).chars().filter(|c| c.is_alphanumeric()).collect();
                // An export calls the column `user_NAME`, and `user_id` would be read as the user.
                if letters.is_empty() || letters.eq_ignore_ascii_case("id") {
                    return Err(Problem::invalid(field, "an attribute cannot have this name; rename it"));
                }
                let value = value.as_ref().filter(|value| !value.0.trim().is_empty());
                let value = value.map(|value| clean(&value.0, &field)).transpose()?;
                let name = names::among(known, side, name.trim());
                if value.is_some() && known.column(name).is_none() {
                    new_names.column_mut(name);
                }
                if new_names.columns.len() > limits::ATTRIBUTE_NAMES {
                    return Err(too_many_names(side));
                }
                visit(&id, Some((name, value.as_deref())))?;
            }
        }
        Ok(())
    }

    pub fn entities(&self, model: Option<&Model>, side: Side) -> ApiResult<Entities> {
        let (mut entities, none) = (Entities::default(), Entities::default());
        self.visit(model.map_or(&none, |model| model.entities(side)), side, |id, attribute| {
            let entity = entities.ids.intern(id);
            if let Some((name, Some(value))) = attribute {
                entities.column_mut(name).set(entity, value);
            }
            Ok(())
        })?;
        Ok(entities)
    }
}

/// The attribute of that name, or a problem that lists those that exist.
pub fn column<'a>(model: &'a Model, side: Side, name: &str, field: &str) -> ApiResult<&'a Column> {
    let entities = model.entities(side);
    entities.column(name).ok_or_else(|| {
        let names = Vec::from_iter(entities.columns.iter().map(|column| &column.name));
        Problem::invalid(
            field,
            format!("the {}s have no attribute {name:?}; they have {names:?}", side.noun()),
        )
    })
}

/// The model as it is with attributes that hold for one request.
pub fn with_attributes<'a>(
    model: &'a Model,
    users: &Attributes,
    services: &Attributes,
) -> ApiResult<Cow<'a, Model>> {
    if users.is_empty() && services.is_empty() {
        return Ok(Cow::Borrowed(model));
    }
    let (users, services) =
        (users.entities(Some(model), Side::User)?, services.entities(Some(model), Side::Service)?);
    Ok(Cow::Owned(model.with_attributes(&users, &services)))
}

/// Likewise, for a decision that reads weights or addresses: the given values replace the model's.
pub fn with_newer_attributes(model: &Model, users: &Attributes, services: &Attributes) -> ApiResult<Model> {
    Ok(model.with_newer_attributes(
        &users.entities(Some(model), Side::User)?,
        &services.entities(Some(model), Side::Service)?,
    ))
}

pub fn check_ids(ids: &[String], list: &str) -> ApiResult<()> {
    each(ids, list, |id| clean(id, "").map(drop)).map(drop)
}

pub fn query(pair: &Pair, model: &Model) -> ApiResult<qoscast::Query> {
    let (user, service) = (clean(&pair.user.0, "user")?, clean(&pair.service.0, "service")?);
    let time = moment(pair.time.as_ref(), model.timeline().map(|line| line.kind))?;
    model.cell(&user, &service, time).map_err(Problem::of("time"))
}

/// `convert` of each item, with errors blamed on their place in the list.
pub fn each<'a, T, U>(
    items: &'a [T],
    list: &str,
    mut convert: impl FnMut(&'a T) -> ApiResult<U>,
) -> ApiResult<Vec<U>> {
    check_count(items.len(), limits::BATCH, list)?;
    let converted =
        items.iter().enumerate().map(|(index, item)| convert(item).map_err(|p| p.within(list, index)));
    converted.collect()
}
