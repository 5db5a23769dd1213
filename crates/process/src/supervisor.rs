//! One process from its start to its end.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, watch};

/// Leads the program's process group, which keeps the terminal's Ctrl-C away from it. It interrupts
/// the process whose ID it reads. When its input closes, as it does even if keelctl itself is
/// killed, it removes the folder that it was given and kills the group.
const GUARD: &str = r#"while read -r pid; do kill -s INT "$pid"; done
[ -z "$1" ] || command -p rm -rf -- "$1"; kill -s KILL 0"#;

/// One run of a program.
pub struct Invocation {
    /// The program, its arguments and its environment.
    pub command: Command,
    /// What it reads on standard input, which unlike its arguments no other process can see.
    pub input: Vec<u8>,
    /// A folder that goes when it ends, even if keelctl has been killed.
    pub scratch: Option<TempDir>,
    /// How long it may take to end once it is interrupted.
    pub grace: Duration,
}

/// How a process ended.
pub struct Ended {
    /// Whether its exit code was 0.
    pub is_success: bool,
    /// All that it wrote to standard error.
    pub stderr: String,
}

/// All the processes of one engine.
#[derive(Clone, Default)]
pub struct Processes {
    /// Each running process holds a receiver.
    stop: watch::Sender<()>,
}

impl Processes {
    /// Runs a program to its end. If the future is dropped first, the process is interrupted, and
    /// killed once its grace has passed.
    pub async fn run(
        &self,
        mut invocation: Invocation,
        mut on_line: impl FnMut(String),
    ) -> io::Result<Ended> {
        let children = spawn(&mut invocation)?;
        let (sender, mut lines) = mpsc::unbounded_channel();
        let supervisor =
            tokio::spawn(supervise(children, invocation, sender, self.stop.subscribe()));
        while let Some(line) = lines.recv().await {
            on_line(line);
        }
        supervisor.await?
    }

    /// Interrupts whatever runs and has not been interrupted yet, and waits for all to end. It
    /// warns with `if_slow` if that takes a while.
    pub async fn wind_down(&self, if_slow: &str) {
        self.stop.send_replace(());
        if tokio::time::timeout(Duration::from_secs(1), self.stop.closed()).await.is_err() {
            tracing::warn!("{if_slow}");
            self.stop.closed().await;
        }
    }
}

/// Gives the guard and the program.
fn spawn(invocation: &mut Invocation) -> io::Result<(Child, Child)> {
    let mut guard = Command::new("/bin/sh");
    guard.args(["-c", GUARD, "guard"]).args(invocation.scratch.iter().map(TempDir::path));
    guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let guard = guard.spawn()?;
    let group = guard.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
    let input = if invocation.input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let command = invocation.command.process_group(group).stdin(input);
    Ok((guard, command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?))
}

async fn supervise(
    (mut guard, mut program): (Child, Child),
    invocation: Invocation,
    lines: mpsc::UnboundedSender<String>,
    mut stop: watch::Receiver<()>,
) -> io::Result<Ended> {
    let pipes = (guard.stdin.take(), program.stdout.take(), program.stderr.take(), program.id());
    let (Some(mut guard_input), Some(stdout), Some(mut stderr), Some(pid)) = pipes else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let stdin = program.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program that does not read it all has failed, and says why itself.
            let _ = stdin.write_all(&invocation.input).await;
        }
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
            tokio::time::sleep(invocation.grace).await;
        };
        tokio::select! {
            _ = program.wait() => {}
            () = interrupt => {}
        }
        drop(guard_input);
        guard.wait().await?;
        program.wait().await
    };
    let mut stderr_text = Vec::new();
    let (status, (), (), _) =
        tokio::join!(lifetime, feed, relay, stderr.read_to_end(&mut stderr_text));
    Ok(Ended {
        is_success: status?.success(),
        stderr: String::from_utf8_lossy(&stderr_text).into_owned(),
    })
}
