//! What is off, since when, by how much, and whose fault it is.

use qoscast_core::{Better, Error, Result, Run, Side};
use qoscast_live::{Direction, Effect, Party, Scope};
use serde::{Deserialize, Serialize};

use crate::Model;
use crate::registry::DEFAULT_MODEL;
use crate::request;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams))]
#[cfg_attr(feature = "openapi", schema(as = IncidentsRequest), into_params(parameter_in = Query))]
pub struct Request {
    /// Also list those that have ended.
    #[serde(deserialize_with = "request::null_as_default")]
    #[cfg_attr(feature = "clap", arg(long))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<bool>, default = json!(null)))]
    pub all: bool,
    /// One of the model's metrics. The default is all.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub metric: Option<String>,
    /// Which values are better, where the value column's name does not say.
    #[cfg_attr(feature = "clap", arg(long, value_parser = request::better(), ignore_case = true))]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<request::Direction>))]
    #[cfg_attr(feature = "openapi", param(value_type = Option<request::Direction>))]
    pub better: Option<Better>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Incident {
    /// Present where the model has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
    /// `pair`, `user`, `service` or `groups`.
    pub scope: &'static str,
    /// An id, `ATTRIBUTE=VALUE`, or `None` for all.
    pub user: Option<String>,
    pub service: Option<String>,
    /// `worse`, `better` or `failing`.
    pub kind: &'static str,
    /// The values over the usual ones: at present, or at their furthest once it has ended.
    pub factor: Option<f32>,
    /// `None` where the measurements had no time.
    pub since: Option<String>,
    /// `None` while it lasts.
    pub until: Option<String>,
    /// How many pairs showed it.
    pub witnesses: u32,
    /// The share of the probes in its scope that it hits.
    pub share: f32,
    /// More than one where it flaps.
    pub episodes: usize,
    /// Each factor that it has had.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub since: Option<String>,
    pub factor: f32,
}

fn kind(direction: Direction, better: Better) -> &'static str {
    match (direction, better) {
        (Direction::Failing, _) => "failing",
        (Direction::Higher, Better::Lower) | (Direction::Lower, Better::Higher) => "worse",
        _ => "better",
    }
}

impl Model {
    fn party(&self, scope: Scope, side: Side) -> Option<String> {
        let entities = self.entities(side);
        match scope.0[side as usize] {
            Party::All => None,
            Party::Id(entity) => Some(entities.ids.name(entity).to_owned()),
            Party::Group { table, key } => {
                let table = &self.world().features[side as usize].tables[table as usize];
                Some(format!("{}={}", table.column(), table.spelling(key, entities)))
            }
        }
    }

    fn time_text(&self, time: i64) -> Option<String> {
        self.moment(time).map(|moment| moment.to_string())
    }

    /// The incidents of each metric, oldest first.
    pub fn incidents(&self, request: &Request, run: &Run) -> Result<Vec<Incident>> {
        let mut all = Vec::new();
        for name in request.metric.as_deref().map_or(self.metric_names(), |name| vec![name]) {
            let model = self.metric(name)?;
            let named = model
                .better(None)
                .ok()
                .filter(|_| model.metric_place() != self.metric_place() && request.metric.is_none());
            all.extend(
                model.own_incidents(&Request { better: named.or(request.better), ..request.clone() }, run)?,
            );
        }
        Ok(all)
    }

    fn own_incidents(&self, request: &Request, run: &Run) -> Result<Vec<Incident>> {
        if self.check_can_update().is_err() {
            return Err(Error::unsupported(format!(
                "{} does not follow a network, so it knows no incidents; fit {DEFAULT_MODEL}, which does",
                self.spec().name()
            )));
        }
        let mut found = self.live().incidents(self.present());
        found.retain(|incident| request.all || incident.until.is_none());
        let better = self.better(request.better).unwrap_or_else(|_| {
            if found.iter().any(|incident| incident.direction != Direction::Failing) {
                run.notice(format!(
                    "{:?} does not say which values are better, so higher ones count as worse",
                    self.names().value
                ));
            }
            Better::Lower
        });
        let report = |incident: qoscast_live::Incident| {
            let mut factors = incident.factors.iter().map(|&(_, factor)| factor);
            let furthest = factors.clone().max_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs()));
            let step = |&(since, factor): &(i64, f32)| Step { since: self.time_text(since), factor };
            Incident {
                metric: self.has_several_metrics().then(|| self.names().value.clone()),
                scope: match incident.scope.0 {
                    [Party::Id(_), Party::Id(_)] => "pair",
                    [Party::Id(_), Party::All] => "user",
                    [Party::All, Party::Id(_)] => "service",
                    _ => "groups",
                },
                user: self.party(incident.scope, Side::User),
                service: self.party(incident.scope, Side::Service),
                kind: kind(incident.direction, better),
                factor: if incident.until.is_some() { furthest } else { factors.next_back() },
                since: self.time_text(incident.since),
                until: incident.until.map(|until| self.time_text(until).unwrap_or_default()),
                witnesses: incident.witnesses,
                share: incident.share,
                episodes: incident.episodes,
                steps: incident.factors.iter().map(step).collect(),
            }
        };
        Ok(found.into_iter().map(report).collect())
    }

    /// Such as `service eu-1 at 5.00 times its usual since 2025-03-03T11:00:00Z`.
    pub(crate) fn describe_effect(&self, effect: &Effect) -> String {
        let [user, service] = Side::BOTH.map(|side| self.party(effect.scope, side));
        let subject = match (user, service) {
            (Some(user), Some(service)) => format!("{user} to {service}"),
            (Some(user), None) => format!("user {user}"),
            (None, Some(service)) => format!("service {service}"),
            (None, None) => "every pair".into(),
        };
        let state = match effect.direction {
            Direction::Failing => "failing".into(),
            _ => format!("at {:.2} times its usual", effect.factor),
        };
        let since = self.time_text(effect.since).map(|since| format!(" since {since}")).unwrap_or_default();
        format!("{subject} {state}{since}")
    }
}
