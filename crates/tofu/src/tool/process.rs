//! Runs tofu so that it is interrupted at most once, and nothing of it outlives keelctl.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use keelctl_plan::Failure;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, watch};

/// Leads tofu's process group, which keeps the terminal's Ctrl-C away from it. It interrupts the
/// process whose ID it reads, and kills the group when its input closes, as it does even if
/// keelctl itself is killed.
const GUARD: &str = r#"while read -r pid; do kill -s INT "$pid"; done; kill -s KILL 0"#;

/// These would change what a command does, where the state is, or whether checksums count.
const DROPPED_VARIABLES: [&str; 4] = [
    "TF_CLI_ARGS",
    "TF_WORKSPACE",
    "TF_DATA_DIR",
    "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE",
];
/// Providers run in another folder, where a relative path would mean something else.
const PATH_VARIABLES: [&str; 6] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "ARM_OIDC_TOKEN_FILE_PATH",
    "SSL_CERT_FILE",
];

/// The user's binary: `KEELCTL_TOFU`, else `tofu`, else `terraform`.
pub fn find_binary() -> Result<PathBuf, Failure> {
    let on_path = |name: &Path| {
        env::split_paths(&env::var_os("PATH")?).map(|it| it.join(name)).find(|it| it.is_file())
    };
    match env::var_os("KEELCTL_TOFU").filter(|name| !name.is_empty()).map(PathBuf::from) {
        Some(path) if path.components().count() > 1 && path.is_file() => Ok(path),
        Some(name) => on_path(&name).ok_or_else(|| format!("KEELCTL_TOFU names {}, which is not there", name.display())),
        None => (on_path(Path::new("tofu")).or_else(|| on_path(Path::new("terraform"))))
            .ok_or_else(|| "this cluster needs OpenTofu or Terraform, and neither is on PATH".to_owned()),
    }
    .map_err(|message| {
        Failure::new(message).hint(
            "Install OpenTofu (`brew install opentofu`, or see https://opentofu.org/docs/intro/install/), \
             or name a tofu or terraform binary in KEELCTL_TOFU.",
        )
    })
}

/// How a process ended.
pub struct Ended {
    pub is_success: bool,
    pub stderr: String,
}

/// All the processes of one engine.
#[derive(Clone, Default)]
pub struct Processes {
    /// Each running process holds a receiver.
    stop: watch::Sender<()>,
}

impl Processes {
    /// Runs `binary` to its end. If the future is dropped first, the process is interrupted, and
    /// killed once `grace` has passed.
    pub async fn run(
        &self,
        binary: &Path,
        args: &[String],
        grace: Duration,
        mut on_line: impl FnMut(String),
    ) -> io::Result<Ended> {
        let (guard, tofu) = spawn(binary, args)?;
        let (sender, mut lines) = mpsc::unbounded_channel();
        let supervisor = tokio::spawn(supervise(guard, tofu, sender, self.stop.subscribe(), grace));
        while let Some(line) = lines.recv().await {
            on_line(line);
        }
        supervisor.await?
    }

    /// Interrupts whatever runs and has not been interrupted yet, and waits for all to end.
    pub async fn wind_down(&self) {
        self.stop.send_replace(());
        if tokio::time::timeout(Duration::from_secs(1), self.stop.closed()).await.is_err() {
            tracing::warn!("waiting for tofu to save its state and stop");
            self.stop.closed().await;
        }
    }
}

fn spawn(binary: &Path, args: &[String]) -> io::Result<(Child, Child)> {
    let mut guard = Command::new("/bin/sh");
    guard.args(["-c", GUARD]).process_group(0);
    let guard = guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let group = guard.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;

    let mut tofu = Command::new(binary);
    for (name, value) in env::vars_os() {
        let text = name.to_string_lossy();
        // Without a file of its own, the log would mix secrets into what we report.
        let logs_to_us = text.starts_with("TF_LOG") && env::var_os("TF_LOG_PATH").is_none();
        if logs_to_us || DROPPED_VARIABLES.iter().any(|dropped| text.starts_with(dropped)) {
            tofu.env_remove(&name);
        } else if PATH_VARIABLES.contains(&&*text) && Path::new(&value).is_file() {
            tofu.env(&name, std::path::absolute(value)?);
        }
    }
    tofu.envs([("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("GIT_TERMINAL_PROMPT", "0")]);
    tofu.args(args).process_group(group);
    Ok((guard, tofu.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?))
}

async fn supervise(
    mut guard: Child,
    mut tofu: Child,
    lines: mpsc::UnboundedSender<String>,
    mut stop: watch::Receiver<()>,
    grace: Duration,
) -> io::Result<Ended> {
    let pipes = (guard.stdin.take(), tofu.stdout.take(), tofu.stderr.take(), tofu.id());
    let (Some(mut guard_input), Some(stdout), Some(mut stderr), Some(pid)) = pipes else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    // Reading goes on when nobody listens: a closed pipe would end tofu before it saves its state.
    let relay = async {
        let mut stdout = BufReader::new(stdout).split(b'\n');
        while let Ok(Some(line)) = stdout.next_segment().await {
            let _ = lines.send(String::from_utf8_lossy(&line).into_owned());
        }
    };
    let lifetime = async {
        let interrupt = async {
            tokio::select! {
                _ = stop.changed() => {}
                () = lines.closed() => {}
            }
            let _ = guard_input.write_all(format!("{pid}\n").as_bytes()).await;
            tokio::time::sleep(grace).await;
        };
        tokio::select! {
            _ = tofu.wait() => {}
            () = interrupt => {}
        }
        drop(guard_input);
        guard.wait().await?;
        tofu.wait().await
    };
    let mut stderr_text = Vec::new();
    let (status, (), _) = tokio::join!(lifetime, relay, stderr.read_to_end(&mut stderr_text));
    Ok(Ended {
        is_success: status?.success(),
        stderr: String::from_utf8_lossy(&stderr_text).into_owned(),
    })
}
