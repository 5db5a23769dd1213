//! Running keelctl with nothing of the machine's own settings.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::eventually;

/// An empty home folder, which is also the working folder.
pub struct Home {
    folder: TempDir,
    endpoint: String,
    excluded: OnceLock<String>,
}

impl Home {
    /// With no cloud, AWS calls go to a closed port on loopback.
    pub fn offline() -> Self {
        Self::at("http://127.0.0.1:1")
    }

    pub fn at(endpoint: &str) -> Self {
        let folder = TempDir::new().unwrap();
        Self { folder, endpoint: endpoint.to_owned(), excluded: OnceLock::new() }
    }

    /// Gives every later `plan` and `apply` an `--exclude`, for what needs an outside program.
    pub fn leave_out(&self, address: &str) {
        self.excluded.set(address.to_owned()).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the first `old` in a file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no `{old}`:\n{text}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub fn append(&self, name: &str, more: &str) {
        self.write(name, self.read(name) + more);
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env("HOME", self.folder.path());
        command.envs([
            ("PATH", "/usr/bin:/bin"),
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-west-2"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command
    }

    /// keelctl with these arguments, split at spaces.
    pub fn keelctl(&self, arguments: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_keelctl"));
        command.args(arguments.split_whitespace());
        if ["plan -f", "apply -f"].iter().any(|it| arguments.starts_with(it)) {
            command.args(self.excluded.get().into_iter().flat_map(|it| ["--exclude", it]));
        }
        command
    }

    pub fn start(&self, arguments: &str) -> Server {
        Server::start(&mut self.keelctl(arguments))
    }

    /// keelctl on a terminal, at which [`Server::answer`] types.
    pub fn start_on_terminal(&self, arguments: &str) -> Server {
        let spawn =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut command = self.command(super::tool("python", "python"));
        command
            .args(["-c", spawn, env!("CARGO_BIN_EXE_keelctl")])
            .args(arguments.split_whitespace());
        Server::start(command.stdin(Stdio::piped()))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments).finish()
    }

    /// Runs a command that cannot end, with ever longer timeouts, until one leaves it time to get as
    /// far as `has_arrived` wants. How long that takes depends on the machine's load.
    #[track_caller]
    pub fn times_out(&self, arguments: &str, has_arrived: impl Fn(&Ran) -> bool) -> Ran {
        let run = |seconds| self.run(&format!("{arguments} --timeout {seconds}s")).exits(4);
        let arrived = [3, 6, 12, 24].into_iter().map(run).find(has_arrived);
        arrived.unwrap_or_else(|| run(48))
    }
}

/// A running process, which ends with the test.
pub struct Server {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Self {
            child: command.spawn().unwrap(),
            line: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            stdout,
            stderr,
        }
    }

    fn so_far(&self, code: i32) -> Ran {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Ran {
            line: self.line.clone(),
            code,
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }

    /// Waits until it has printed `text`, and is still running.
    #[track_caller]
    pub fn until_it_says(&mut self, text: &str) -> Ran {
        eventually(text, || {
            let has_ended = self.has_ended();
            let ran = self.so_far(-1);
            assert!(!has_ended, "it ended, and was to say `{text}` while running\n{ran}");
            Some(ran).filter(|ran| ran.stdout.contains(text) || ran.stderr.contains(text))
        })
    }

    pub fn answer(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn interrupt(self) -> Ran {
        assert!(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -INT {}", self.child.id()))
                .status()
                .unwrap()
                .success()
        );
        self.finish()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Ran {
        let status = eventually(&self.line.clone(), || self.child.try_wait().unwrap());
        self.so_far(status.code().unwrap_or(-1))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a process did.
pub struct Ran {
    line: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} gave {}\n--- stdout\n{}--- stderr\n{}",
            self.line, self.code, self.stdout, self.stderr
        )
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// All that it printed, with line wrapping undone.
    fn words(&self) -> String {
        format!("{} {}", self.stdout, self.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn has_said(&self, text: &str) -> bool {
        self.words().contains(text)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.has_said(text), "expected `{text}`\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.has_said(text), "did not expect `{text}`\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// The changes of a JSON plan, each as `action address: path before -> after; …`.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let one = |change: &Value| {
            let fields = change["fields"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|_| change["action"] != "create");
            let fields: Vec<_> = fields
                .map(|it| {
                    format!(
                        "{} {} -> {}",
                        text(&it["path"]),
                        text(&it["before"]),
                        text(&it["after"])
                    )
                })
                .collect();
            let colon = if fields.is_empty() { "" } else { ": " };
            format!(
                "{} {}{colon}{}",
                text(&change["action"]),
                text(&change["address"]),
                fields.join("; ")
            )
        };
        self.json()["changes"]
            .as_array()
            .unwrap_or_else(|| panic!("{self}"))
            .iter()
            .map(one)
            .collect()
    }
}
