//! The two requests that the agent makes of a server.

use std::collections::BTreeMap;
use std::time::Duration;

use qoscast_core::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::User;
use crate::endpoint::{Endpoint, Kind};
use crate::measure::Measurement;
use crate::targets::Group;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    url: String,
    /// For messages.
    origin: String,
    token: Option<String>,
    user: User,
}

/// Why a request failed.
pub struct Fault {
    /// `None` where there was no answer.
    pub status: Option<u16>,
    pub message: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&qoscast_core::printable(&self.message))
    }
}

#[derive(Serialize)]
struct Row<'a> {
    user: &'a str,
    service: &'a str,
    metric: &'a str,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f32>,
    success: bool,
}

#[derive(Serialize)]
struct Batch<'a> {
    measurements: Vec<Row<'a>>,
    users: BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>,
    services: BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>,
}

#[derive(Deserialize)]
pub struct Receipt {
    pub accepted: usize,
    #[serde(default)]
    pub notices: Vec<String>,
}

#[derive(Deserialize)]
struct Plan {
    probes: Vec<Planned>,
}

#[derive(Deserialize)]
struct Planned {
    service: String,
}

fn described<'a>(id: &'a str, attributes: &'a [(String, String)]) -> (&'a str, BTreeMap<&'a str, &'a str>) {
    (id, attributes.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect())
}

impl Client {
    pub fn new(url: &str, token: Option<&str>, user: User) -> Result<Self, Error> {
        let endpoint = Endpoint::parse(url).ok().filter(|e| e.kind == Kind::Http && e.uri.query().is_none());
        let endpoint =
            endpoint.ok_or_else(|| Error::usage("the server is a URL such as http://localhost:8080"))?;
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::usage("a token is ASCII with no space; give the one that the server has"));
        }
        let url = endpoint.uri.to_string().trim_end_matches('/').to_owned();
        let agent = qoscast_io::agent_without_redirects(&url);
        Ok(Self { agent, url, origin: endpoint.origin(), token: token.map(Into::into), user })
    }

    /// The services that the server wants in `budget` probes of the group.
    pub fn plan(&self, group: &Group, budget: usize, timeout: Duration) -> Result<Vec<String>, Fault> {
        let pairs =
            group.targets.iter().map(|target| json!({"user": self.user.id, "service": target.service}));
        let request =
            json!({"budget": budget, "metric": group.kind.metric(), "candidates": Vec::from_iter(pairs)});
        let plan: Plan = self.post("plan", &request.to_string(), None, timeout)?;
        Ok(plan.probes.into_iter().map(|probe| probe.service).collect())
    }

    /// The body of a request that delivers `measurements`.
    pub fn encode(&self, measurements: &[Measurement]) -> String {
        let rows = measurements.iter().map(|one| Row {
            user: &self.user.id,
            service: &one.target.service,
            metric: one.target.endpoint.kind.metric(),
            time: one.time.to_string(),
            value: one.milliseconds,
            success: one.milliseconds.is_some(),
        });
        let services = measurements.iter().map(|one| described(&one.target.service, &one.target.attributes));
        let users = [described(&self.user.id, &self.user.attributes)].into();
        let batch = Batch { measurements: rows.collect(), users, services: services.collect() };
        serde_json::to_string(&batch).expect("a batch is plain data")
    }

    pub fn deliver(&self, key: &str, body: &str) -> Result<Receipt, Fault> {
        self.post("measurements", body, Some(key), DELIVERY_TIMEOUT)
    }

    fn post<T: for<'a> Deserialize<'a>>(
        &self,
        route: &str,
        body: &str,
        key: Option<&str>,
        timeout: Duration,
    ) -> Result<T, Fault> {
        let mut request =
            self.agent.post(format!("{}/v1/{route}", self.url)).content_type("application/json");
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if let Some(key) = key {
            request = request.header("Idempotency-Key", key);
        }
        let unanswered = |cause| Fault { status: None, message: format!("{}: {cause}", self.origin) };
        let mut answer =
            request.config().timeout_global(Some(timeout)).build().send(body).map_err(unanswered)?;
        let (status, text) = (answer.status(), answer.body_mut().read_to_vec().map_err(unanswered)?);
        serde_json::from_slice(&text).ok().filter(|_| status.is_success()).ok_or_else(|| {
            let problem: Value = serde_json::from_slice(&text).unwrap_or_default();
            let field = problem["field"].as_str().map(|field| format!("{field}: ")).unwrap_or_default();
            let cause = problem["error"].as_str().unwrap_or("that is no answer of a qoscast server");
            let message = format!("{} answered {}: {field}{cause}", self.origin, status.as_u16());
            Fault { status: Some(status.as_u16()), message }
        })
    }
}
