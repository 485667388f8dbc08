//! `qoscast serve`, on loopback.

mod agents;
mod answers;
mod counting;
mod decisions;
mod durability;
mod fleet;
mod forgetting;
mod load;
mod metrics;
mod monitoring;
mod refits;
mod refusals;
mod swap;
mod wording;

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::Scratch;

const FITTED_ROWS: u64 = 300;
const FIT: &str = "--preset fast --threads 1 -o model.qos";

/// A folder with simulated `probes.csv` and a `model.qos` that can be updated.
fn fitted(simulation: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("simulate --users 12 --services 40 --rows {FITTED_ROWS} {simulation} -o ."));
    scratch.ok(&format!("fit probes.csv --users users.csv --services services.csv {FIT}"));
    scratch
}

/// A batch of `size` measurements of one user, whose values no other `number` has.
fn batch(number: u64, size: u64) -> Value {
    let row =
        |i: u64| json!({"user": "u1", "service": format!("s{}", i % 40), "value": 500 + number * size + i});
    json!({"measurements": Vec::from_iter((0..size).map(row))})
}

struct Server {
    child: Child,
    log: BufReader<ChildStderr>,
    /// The lines of the log that were passed over.
    said: Vec<String>,
    client: Client,
}

#[derive(Clone)]
struct Client {
    address: String,
    agent: ureq::Agent,
}

impl Server {
    /// Serves `model.qos`, and does not refit it.
    fn start(scratch: &Scratch, options: &str) -> Self {
        Self::with(scratch, &format!("model.qos --no-refit {options}"))
    }

    /// Is given no model, and keeps the store `network.sqlite`.
    fn unattended(scratch: &Scratch, options: &str) -> Self {
        Self::with(scratch, &format!("--store network.sqlite {options}"))
    }

    fn with(scratch: &Scratch, arguments: &str) -> Self {
        Self::spawn(&mut scratch.command(&format!("serve --listen 127.0.0.1:0 {arguments}")))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut server = Self::unready(command);
        server.client.address = server.await_line("listening on http://");
        server
    }

    /// Its address is not yet known.
    fn unready(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap());
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { child, log, said: Vec::new(), client: Client { address: String::new(), agent } }
    }

    /// The rest of the next line of the log that begins with `start`.
    fn await_line(&mut self, start: &str) -> String {
        for line in self.log.by_ref().lines().map(Result::unwrap) {
            match line.strip_prefix(start) {
                Some(rest) => return rest.to_owned(),
                None => self.said.push(line),
            }
        }
        panic!("the server ended without saying {start:?}: {:?}", self.said);
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

/// As `kill -9`.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    /// A GET without a body, or a POST of JSON.
    fn send(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&str>,
    ) -> Result<(u16, Value), ureq::Error> {
        let mut request = ureq::http::Request::builder().uri(format!("http://{}{path}", self.address));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut response = match body {
            None => self.agent.run(request.body(())?)?,
            Some(body) => {
                if !headers.iter().any(|header| header.0 == "Content-Type") {
                    request = request.header("Content-Type", "application/json");
                }
                self.agent.run(request.method("POST").body(body)?)?
            }
        };
        let text = response.body_mut().read_to_string()?;
        Ok((response.status().as_u16(), serde_json::from_str(&text).unwrap_or(Value::String(text))))
    }

    fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send(path, &[], Some(&body.to_string())).unwrap()
    }

    fn ok(&self, path: &str, body: &Value) -> Value {
        let (status, reply) = self.post(path, body);
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn add(&self, key: &str, batch: &Value) -> Result<(u16, Value), ureq::Error> {
        self.send("/v1/measurements", &[("Idempotency-Key", key)], Some(&batch.to_string()))
    }

    fn get(&self, path: &str) -> Value {
        let (status, reply) = self.send(path, &[], None).unwrap();
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn model(&self) -> Value {
        self.get("/v1/model")
    }

    /// The model's state once it has applied all that is stored, and satisfies `condition`.
    fn once(&self, condition: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let model = self.model();
            if model["store"]["applied"] == model["store"]["stored"] && condition(&model) {
                return model;
            }
            assert!(start.elapsed() < Duration::from_secs(300), "{model}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn settled(&self) -> Value {
        self.once(|_| true)
    }

    /// The user's services, best first.
    fn ranking(&self, user: &str) -> Vec<String> {
        let reply = self.ok("/v1/recommend", &json!({"user": user, "better": "lower", "top": 1000}));
        let listed = reply["recommendations"].as_array().unwrap().iter();
        listed.map(|entry| entry["service"].as_str().unwrap().into()).collect()
    }

    fn predict(&self, user: &str, service: &str) -> Value {
        self.ok("/v1/predict", &json!({"pairs": [{"user": user, "service": service}]}))["predictions"][0]
            .take()
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).unwrap()
    }
}
