use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Starts an HTTP server on loopback that answers each request's head with a status and a body,
/// and gives its address. It lives as long as the tests do.
pub fn serve(answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let (status, body) =
                answer(&lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
            let head =
                format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    address
}
