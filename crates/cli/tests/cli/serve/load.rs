//! Large and compressed bodies, and clients that dawdle.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Server, fleet};
use crate::support::Scratch;

fn send_head(server: &Server, path: &str, headers: &str, length: usize) -> TcpStream {
    let mut socket = server.connect();
    let head =
        format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}");
    write!(socket, "{head}Content-Length: {length}\r\n\r\n").unwrap();
    socket
}

fn status(socket: TcpStream) -> u16 {
    BufReader::new(socket).lines().next().unwrap().unwrap()[9..12].parse().unwrap()
}

#[test]
fn large_bodies_share_a_bound_and_leave_room_for_small_ones() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "--idle-timeout 10m");
    let body = format!("{}{{}}", " ".repeat(15_000_000));
    let unfinished = Vec::from_iter((0..16).map(|_| {
        let mut socket = send_head(&server, "/v1/incidents", "", body.len());
        socket.write_all(&body.as_bytes()[..body.len() - 1]).unwrap();
        socket
    }));
    server.ok("/v1/incidents", &json!({}));
    let finish = |mut socket: TcpStream| {
        socket.write_all(b"}").unwrap();
        status(socket)
    };
    let mut statuses = Vec::from_iter(unfinished.into_iter().map(finish));
    statuses.sort_unstable();
    statuses.dedup();
    assert_eq!(statuses, [200, 429]);
    assert_eq!(server.send("/v1/incidents", &[], Some(&body)).unwrap().0, 200);

    // Parsing would make far more of this than its size.
    let (status, reply) = server.post("/v1/recommend", &json!({"candidates": vec![1; 4_000_000]}));
    assert!(status == 413 && reply["error"].as_str().unwrap().contains("too many items"), "{reply}");
}

#[test]
fn idle_and_slow_connections_are_closed() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "--idle-timeout 1s");
    let (silent, mut slow_head, start) = (server.connect(), server.connect(), Instant::now());
    slow_head.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    let (slow_body, idle) =
        (send_head(&server, "/v1/incidents", "", 2), send_head(&server, "/v1/incidents", "", 0));
    for (socket, answer) in
        [(silent, ""), (slow_head, ""), (slow_body, "HTTP/1.1 408"), (idle, "HTTP/1.1 200")]
    {
        socket.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        assert!(std::io::read_to_string(socket).unwrap().starts_with(answer));
    }
    assert!(start.elapsed() >= Duration::from_millis(900));
}

#[test]
fn bodies_may_be_gzip_in_both_directions() {
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "");
    let packed = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let batch = packed(&fleet::rounds(0..1).to_string());
    let cases = [
        ("gzip", batch.clone(), 200),
        ("gzip", batch[..batch.len() - 5].to_vec(), 400),
        ("gzip", packed(&" ".repeat(16_000_001)), 413),
        ("br", batch, 415),
    ];
    for (coding, body, expected) in cases {
        let mut socket =
            send_head(&server, "/v1/measurements", &format!("Content-Encoding: {coding}\r\n"), body.len());
        socket.write_all(&body).unwrap();
        assert_eq!(status(socket), expected);
    }
    assert_eq!(server.settled()["measurements"], fleet::PAIRS);

    let document = |accepted: &str| {
        let (mut socket, mut reply) = (server.connect(), Vec::new());
        write!(socket, "GET /openapi.json HTTP/1.0\r\nAccept-Encoding: {accepted}\r\n\r\n").unwrap();
        socket.read_to_end(&mut reply).unwrap();
        reply.split_off(reply.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4)
    };
    let plain: Value = serde_json::from_slice(&document("gzip;q=0")).unwrap();
    assert_eq!(
        serde_json::from_reader::<_, Value>(GzDecoder::new(&document("br, gzip")[..])).unwrap(),
        plain
    );
}
