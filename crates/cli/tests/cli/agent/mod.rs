//! `qoscast probe`, against hosts on loopback that the tests start.

mod delivery;
mod probes;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub headers: Vec<String>,
    pub body: String,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = head.next()?.split(' ').nth(1)?.to_owned();
        let mut request =
            Self { path, headers: head.map(|line| line.to_lowercase()).collect(), body: String::new() };
        let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
        (reader.take(length).read_to_string(&mut request.body).ok()? as u64 == length).then_some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

/// An HTTP server that records its requests.
pub struct Host {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Host {
    /// `answer` gives the status, with any headers after it, and the body; or `None` to hang up.
    pub fn start(answer: impl Fn(&Request) -> Option<(String, String)> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = host.requests.clone();
        let reply = Arc::new(move |mut stream: TcpStream| {
            let request = Request::read(&stream)?;
            requests.lock().unwrap().push(request.clone());
            let (status, body) = answer(&request)?;
            let length = body.len();
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
                .ok()
        });
        std::thread::spawn(move || {
            for (stream, reply) in listener.incoming().flatten().zip(std::iter::repeat(reply)) {
                std::thread::spawn(move || reply(stream));
            }
        });
        host
    }

    pub fn healthy() -> Self {
        Self::start(|_| reply(200, ""))
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.path.starts_with(path))
            .cloned()
            .collect()
    }

    /// A targets file with the services `s0`, `s1` and so on, each at a path of that name.
    pub fn targets(&self, count: usize) -> String {
        (0..count)
            .fold("service,url\n".into(), |text, i| text + &format!("s{i},http://{}/s{i}\n", self.address))
    }
}

pub fn reply(status: u16, body: impl ToString) -> Option<(String, String)> {
    Some((format!("{status} -"), body.to_string()))
}

/// An agent in the background. Dropping it is `kill -9`.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::null()).spawn().unwrap())
    }

    /// Sends SIGTERM, and gives the exit code.
    pub fn terminate(mut self) -> Option<i32> {
        assert!(
            Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status().unwrap().success()
        );
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "the condition never held");
        std::thread::sleep(Duration::from_millis(20));
    }
}
