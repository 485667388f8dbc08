use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A temporary folder in which to run `qoscast`.
pub struct Scratch(tempfile::TempDir);

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qoscast"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// The standard output of a command that must succeed.
    pub fn ok(&self, arguments: &str) -> String {
        let finished = self.run(arguments);
        assert_eq!(finished.code, 0, "{arguments}: {}", finished.stderr);
        finished.stdout
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// Checks that a command fails with `code` and that its last line has all of `words`.
    pub fn fails(&self, arguments: &str, code: i32, words: &[&str]) {
        let finished = self.run(arguments);
        let message = finished.stderr.lines().last().unwrap_or_default();
        assert_eq!(finished.code, code, "{arguments}: {}", finished.stderr);
        assert!(words.iter().all(|word| message.contains(word)), "{arguments}: {message}");
    }

    /// Makes the folder of real measurements available as `data`.
    pub fn with_real_data() -> Self {
        let folder = std::env::var("QOSCAST_DATA").expect("QOSCAST_DATA names the folder of real data");
        let scratch = Self::new();
        std::os::unix::fs::symlink(repository().join(folder), scratch.path("data")).unwrap();
        scratch
    }
}

pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}
