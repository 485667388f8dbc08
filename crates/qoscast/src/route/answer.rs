//! What a route consists of.

use serde::{Deserialize, Serialize};

use super::address::Address;
use crate::Basis;

pub(super) const FULL_WEIGHT: u32 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = RouteFormat))]
pub enum Format {
    /// A `backend` section.
    Haproxy,
    /// An `upstream` block.
    Nginx,
    /// A `ClusterLoadAssignment`, as JSON.
    Envoy,
    #[default]
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Active,
    /// Stands in once no active service answers.
    Backup,
    /// Gets no traffic.
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Backend {
    pub service: String,
    /// Only JSON lists a service that has none.
    pub address: Option<Address>,
    pub role: Role,
    /// From 0 to 100, among the services of its role.
    pub weight: u32,
    /// Of the traffic, while the active services answer.
    pub share: f32,
    /// 0 for the active services, then one for each backup, and the last for those that fail.
    pub priority: usize,
    pub prediction: f32,
    /// As in [`crate::recommend::Recommendation`], like the rest.
    pub score: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_rate: Option<f32>,
    pub basis: Basis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Route {
    pub name: String,
    /// By priority, and then by weight.
    pub services: Vec<Backend>,
    /// The share of the traffic that goes elsewhere than in the previous answer, if one was given.
    pub moved: Option<f32>,
    #[serde(skip)]
    pub(super) format: Format,
}
