//! A user's machine: a folder, an environment that reaches only loopback, and the binary.

pub mod tools;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Every secret in the fakes and modules starts so, and no output may hold it.
pub const SECRET: &str = "s3cr3t";

pub struct Rig {
    pub dir: TempDir,
    env: Vec<(OsString, OsString)>,
}

impl Rig {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut rig = Self { dir, env: Vec::new() };
        rig.env("HOME", rig.path("home"));
        // The machine may have the real one, which would look for Google's credentials.
        let plugin = "stubs/gke-gcloud-auth-plugin";
        rig.write(plugin, "#!/bin/sh\necho no test may sign in to GKE >&2\nexit 1\n");
        fs::set_permissions(rig.path(plugin), fs::Permissions::from_mode(0o755)).unwrap();
        rig.env("PATH", format!("{}:/usr/bin:/bin", rig.path("stubs").display()));
        for (name, value) in [
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("CHECKPOINT_DISABLE", "1"),
            ("HTTP_PROXY", "http://127.0.0.1:1"),
            ("HTTPS_PROXY", "http://127.0.0.1:1"),
            ("NO_PROXY", "127.0.0.1"),
            ("COLUMNS", "400"),
            // Providers start many times and live briefly, so collecting garbage is wasted work.
            ("GOGC", "off"),
            // Tofu would make a new key pair for each start of a provider.
            ("TF_DISABLE_PLUGIN_TLS", "1"),
        ] {
            rig.env(name, value);
        }
        rig
    }

    /// A machine with `binary`, and with `provider` if one is named.
    pub fn with_tofu(binary: &str, provider: Option<&str>) -> Self {
        let (mut rig, binary) = (Self::new(), tools::program(binary));
        if let Some(provider) = provider {
            rig.env("TF_CLI_CONFIG_FILE", tools::mirror(&binary, provider, &rig.path("mirror")));
        }
        rig.env("KEELCTL_TOFU", binary);
        rig
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.push((name.into(), value.as_ref().to_owned()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `c.yaml`: a cluster named demo with this spec.
    pub fn declare(&self, spec: &str) {
        let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
        let head = "apiVersion: keelctl/v1alpha1\nkind: Cluster\nmetadata: {name: demo}\nspec:\n";
        self.write("c.yaml", &format!("{head}{spec}"));
    }

    /// Replaces text in `c.yaml`.
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read("c.yaml");
        assert!(text.contains(old), "{old} is not in\n{text}");
        self.write("c.yaml", &text.replace(old, new));
    }

    /// The one cluster's folder.
    pub fn folder(&self) -> PathBuf {
        let clusters = fs::read_dir(self.path("home/.local/state/keelctl/clusters")).unwrap();
        let [folder] = clusters.flatten().collect::<Vec<_>>().try_into().unwrap();
        folder.path()
    }

    pub fn state(&self) -> PathBuf {
        self.folder().join("terraform.tfstate")
    }

    /// Starts keelctl on `c.yaml` or a saved plan, in a process group of its own as a shell would.
    pub fn start(&self, line: &str) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keelctl"));
        command.args(line.split(' ')).env_clear().envs(self.env.iter().cloned());
        if !line.contains("--plan") && !line.contains("-f ") {
            command.args(["-f", "c.yaml"]);
        }
        command.current_dir(self.dir.path()).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running { line: line.to_owned(), child: Some(command.spawn().unwrap()) }
    }

    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Ran {
        self.start(line).finish(Some(code))
    }

    /// The command lines of the processes that work in this machine's folder.
    pub fn processes(&self) -> Vec<String> {
        let here = self.dir.path().canonicalize().unwrap();
        let is_here = |process: &Path| {
            fs::read_link(process.join("cwd")).is_ok_and(|it| it.starts_with(&here))
        };
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
        all.filter(|it| is_here(it))
            .filter_map(|it| fs::read_to_string(it.join("cmdline")).ok())
            .collect()
    }
}

pub struct Running {
    line: String,
    child: Option<Child>,
}

impl Running {
    /// Signals its whole process group, as a terminal does.
    pub fn signal(&self, name: &str) {
        let group = format!("-{}", self.child.as_ref().unwrap().id());
        let sent = Command::new("sh").args(["-c", "kill -s $0 -- $1", name, &group]).status();
        assert!(sent.unwrap().success());
    }

    /// Waits for this exit code, or with `None` for death by a signal.
    #[track_caller]
    pub fn finish(mut self, code: Option<i32>) -> Ran {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let all =
            format!("$ keelctl {}\n{stdout}{}", self.line, String::from_utf8_lossy(&output.stderr));
        eprintln!("{all}");
        assert_eq!(output.status.code(), code, "keelctl {}", self.line);
        assert!(!all.contains(SECRET), "keelctl {} shows a secret", self.line);
        Ran {
            stdout,
            words: all.replace('│', " ").split_whitespace().collect::<Vec<_>>().join(" "),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub struct Ran {
    stdout: String,
    /// Both streams, with all white space as single spaces.
    words: String,
}

impl Ran {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.words.contains(text), "it does not say `{text}`");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.words.contains(text), "it says `{text}`");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Waits for something that must happen.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
