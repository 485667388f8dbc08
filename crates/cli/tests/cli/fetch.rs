//! `fetch`, against a server on loopback with made-up files of the published shapes.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use crate::loopback::serve;
use crate::support::Scratch;

fn archive(files: &[(&str, String)]) -> String {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let bytes = zip.finish().unwrap().into_inner();
    format!("http://{}/data.zip", serve(move |_| (200, bytes.clone())))
}

#[test]
fn fetched_data_is_checked_credited_and_found_by_name() {
    let scratch = Scratch::new();
    let list = |side: &str, count| {
        (0..count)
            .fold(format!("[{side} ID]\t[Country]\r\n"), |text, id| text + &format!("{id}\tC{}\r\n", id % 3))
    };
    let url = archive(&[
        ("dataset1/rtMatrix.txt", format!("0.5\t{}\r\n", "-1\t".repeat(5824)).repeat(339)),
        ("dataset1/userlist.txt", list("User", 339)),
        ("dataset1/wslist.txt", list("Service", 5825)),
        ("dataset1/other.txt", "not wanted".into()),
    ]);
    let run = |arguments: &str| {
        let output = scratch
            .command(arguments)
            .env("HOME", scratch.path(""))
            .env("XDG_CACHE_HOME", scratch.path("cache"))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(run("inspect wsdream1").contains("run `qoscast fetch wsdream1`"));
    let fetched = run(&format!("fetch wsdream1 --url {url}"));
    assert!(fetched.contains("Zheng") && fetched.contains("is ready"), "{fetched}");
    assert_eq!(std::fs::read_dir(fetched.lines().next().unwrap()).unwrap().count(), 3);
    assert!(run(&format!("fetch wsdream1 --url {url}")).contains("already here"));
    assert!(run("inspect wsdream1").contains("5825 (column service)"));
}

#[test]
fn a_wrong_download_leaves_nothing() {
    let scratch = Scratch::new();
    for (url, cause) in [
        (format!("http://{}/", serve(|_| (404, Vec::new()))), "404"),
        (format!("http://{}/", serve(|_| (200, b"<html>".to_vec()))), "zip"),
        (archive(&[("readme.txt", String::new())]), "no rtdata.txt"),
        (archive(&[("rtdata.txt", "0 0 0 1.5\n141 4499 62 2\n".into())]), "[142, 4500, 63]"),
    ] {
        scratch.fails(&format!("fetch wsdream2 -o out --url {url}"), 1, &[cause]);
        assert!(!scratch.path("out").exists());
    }
    let url = archive(&[("../rtdata.txt", "0 0 0 1.5\n141 4499 63 2\n".into())]);
    scratch.write("readme.txt", "mine");
    scratch.fails(&format!("fetch wsdream2 -o . --url {url}"), 2, &["readme.txt exists"]);
    scratch.ok(&format!("fetch wsdream2 -o out --url {url}"));
    assert!(scratch.path("out/rtdata.txt").exists() && !scratch.path("rtdata.txt").exists());
}
