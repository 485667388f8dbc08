//! A user's or a group's ranking, as the weights and backups of a load balancer.

mod address;
mod answer;
mod formats;
mod previous;
mod request;
mod split;

use qoscast_core::{Error, Parameter, Result, Run, Side, message};

use crate::Model;
use crate::recommend::{self, Recommendation};
pub use address::Address;
pub use answer::{Backend, Format, Role, Route};
use previous::Previous;
pub use request::Request;
use split::Split;

impl Model {
    /// In a mesh, a machine may be sent to itself.
    pub fn route(&self, request: &Request, run: &Run) -> Result<Route> {
        request.check()?;
        let model = self.metric_or_default(request.metric.as_deref())?;
        let previous = request.previous.as_deref().map(Previous::parse).transpose()?.unwrap_or_default();
        let (better, port) = (model.better(request.better)?, request.port.unwrap_or(Request::DEFAULT_PORT));
        let address_of = address::directory(&model, request.address.as_deref(), port)?;
        let (audience, group) = request.audience()?;
        let of_all = recommend::Request {
            top: Some(usize::MAX),
            candidates: Some(model.routable(request, |id| address_of(id).is_some(), run)?),
            slo: request.slo.clone(),
            quantile: request.quantile,
            better: request.better,
            include_self: true,
            ..recommend::Request::new(audience)
        };
        let mut ranking = Vec::new();
        model.rank(&of_all, group, run, |part| {
            ranking.extend(part);
            Ok(())
        })?;
        if ranking.iter().all(|one| one.failure_rate >= Some(0.5)) {
            run.notice("every service is failing, so traffic goes to those that fail least");
        }
        let backups = request.backups.unwrap_or(Request::DEFAULT_BACKUPS);
        let roles =
            Split { has_slo: !request.slo.is_empty(), better, backups, previous: &previous }.roles(&ranking);
        let total: f32 = roles.iter().filter(|one| one.1 == Role::Active).map(|one| one.2 as f32).sum();
        let (mut priority, mut last_role) = (0, Role::Active);
        let backend = |(one, role, weight): (&Recommendation, Role, u32)| {
            priority += usize::from(std::mem::replace(&mut last_role, role) != role || role == Role::Backup);
            Backend {
                service: one.service.clone(),
                address: address_of(&one.service),
                role,
                weight,
                share: if role == Role::Active { weight as f32 / total } else { 0.0 },
                priority,
                prediction: one.prediction,
                score: one.score,
                failure_rate: one.failure_rate,
                basis: one.basis,
                note: one.note.clone(),
            }
        };
        let services = Vec::from_iter(roles.into_iter().map(backend));
        let moved = previous
            .shares()
            .map(|before| services.iter().map(|one| (one.share - before(&one.service)).max(0.0)).sum());
        let name = request.name.as_deref().unwrap_or(Request::DEFAULT_NAME).into();
        Ok(Route { name, services, moved, format: request.format })
    }

    /// The candidates that the format can name.
    fn routable(
        &self,
        request: &Request,
        has_address: impl Fn(&str) -> bool,
        run: &Run,
    ) -> Result<Vec<String>> {
        let name = |service| self.entities(Side::Service).ids.name(service).to_owned();
        let known = || self.default_candidates(run).into_iter().map(name).collect();
        let candidates = request.candidates.clone().unwrap_or_else(known);
        let (routable, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|id| request.format == Format::Json || has_address(id));
        let Some(id) = others.first() else { return Ok(routable) };
        let advice = message![
            "give each an attribute named address, as HOST:PORT or a URL, with ",
            Parameter::Services
        ];
        if routable.is_empty() {
            return Err(
                Error::data(format!("no service has a usable address, not even {id:?}")).advise(advice)
            );
        }
        let count = others.len();
        run.notice(
            message!["{count} services have no usable address and get no traffic, such as {id:?}"]
                .advise(advice),
        );
        Ok(routable)
    }
}
