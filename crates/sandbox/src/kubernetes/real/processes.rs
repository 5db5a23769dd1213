//! Starts etcd and Kubernetes' three control-plane programs, on loopback only.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::Upstream;
use crate::kubernetes::endpoint::Credentials;

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const LONGEST_START: Duration = Duration::from_secs(300);

/// Runs a program until standard input closes, which happens even if the sandbox is killed. Only
/// the program holds standard output, so the end of that is the program's own.
const SUPERVISOR: &str = r#""$@" & exec >&-; read -r _; kill -9 $!; wait; rm -rf -- "$0""#;

/// The first of the programs that is not on `PATH`.
pub fn missing_program() -> Option<&'static str> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    PROGRAMS
        .into_iter()
        .find(|name| !std::env::split_paths(&path).any(|it| it.join(name).is_file()))
}

pub struct ControlPlane {
    pub upstream: Upstream,
    keepers: Vec<(&'static str, Child)>,
    folder: TempDir,
}

impl ControlPlane {
    /// Returns once pods can be made.
    pub async fn start(credentials: &Credentials) -> Result<ControlPlane, String> {
        let mut plane = Self::launch_server(credentials).map_err(|error| error.to_string())?;
        plane.until("/readyz").await?;
        // They have no port, and never give up on a node: the sandbox says how each one is.
        let client = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
        let patient = "--node-monitor-grace-period=8760h --node-startup-grace-period=8760h";
        plane.spawn(PROGRAMS[2], &format!("{client} {patient} --kube-api-qps=200 --kube-api-burst=200 --flex-volume-plugin-dir=plugins"))?;
        plane.spawn(PROGRAMS[3], client)?;
        plane.until("/api/v1/namespaces/default/serviceaccounts/default").await?;
        Ok(plane)
    }

    fn launch_server(credentials: &Credentials) -> Result<ControlPlane, Box<dyn Error>> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let sockets = [bind()?, bind()?, bind()?];
        let [store, peer, server] = sockets.map(|socket| socket.local_addr());
        let (store, peer, server) = (store?, peer?, server?);
        let (url, token) = (format!("https://{server}"), uuid::Uuid::new_v4().to_string());
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "it", "user": {"token": token}}],
        });
        let signer = rcgen::KeyPair::generate()?;
        let folder = tempfile::Builder::new().prefix("keelctl-kubernetes-").tempdir()?;
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for (name, text) in [
            ("ca.pem", &credentials.authority_pem),
            ("tls.pem", &credentials.certificate_pem),
            ("tls.key", &credentials.key_pem),
            ("signer.key", &signer.serialize_pem()),
            ("signer.pub", &signer.public_key_pem()),
            ("tokens.csv", &format!("{token},sandbox,sandbox,system:masters\n")),
            ("kubeconfig", &kubeconfig.to_string()),
        ] {
            std::fs::write(folder.path().join(name), text)?;
        }
        let upstream = Upstream::new(&url, &credentials.authority_pem, &token)?;
        let mut plane = ControlPlane { upstream, keepers: Vec::new(), folder };
        plane.spawn(
            PROGRAMS[0],
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-peer-urls=http://{peer} \
             --listen-client-urls=http://{store} --advertise-client-urls=http://{store}"
            ),
        )?;
        plane.spawn(PROGRAMS[1], &format!(
            "--etcd-servers=http://{store} --bind-address=127.0.0.1 --secure-port={} \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
             --tls-cert-file=tls.pem --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --allow-privileged --service-account-key-file=signer.pub \
             --service-account-signing-key-file=signer.key --service-account-issuer=https://127.0.0.1 \
             --service-cluster-ip-range=10.100.0.0/16",
            server.port()
        ))?;
        Ok(plane)
    }

    fn spawn(&mut self, program: &'static str, arguments: &str) -> Result<(), String> {
        let failed = |error| format!("cannot run {program}: {error}");
        let folder = self.folder.path();
        let log = std::fs::File::create(folder.join(format!("{program}.log"))).map_err(failed)?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SUPERVISOR])
            .arg(folder)
            .arg(program)
            .args(arguments.split_whitespace());
        command.current_dir(folder).env_clear().env("PATH", absolute(&path)).process_group(0);
        let keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn();
        self.keepers.push((program, keeper.map_err(failed)?));
        Ok(())
    }

    /// Waits until the server has `path`, or a program ends.
    async fn until(&mut self, path: &str) -> Result<(), String> {
        let there = async {
            while self.upstream.get(path).await.is_none() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        let ends = self.keepers.iter_mut().map(|(program, keeper)| {
            Box::pin(async move {
                if let Some(output) = &mut keeper.stdout {
                    output.read_to_end(&mut Vec::new()).await.ok();
                }
                *program
            })
        });
        tokio::select! {
            waited = tokio::time::timeout(LONGEST_START, there) => {
                waited.map_err(|_| format!("kube-apiserver never served {path}"))
            }
            (program, ..) = futures::future::select_all(ends) => {
                Err(format!("{program} ended: {}", log_tail(self.folder.path(), program)))
            }
        }
    }
}

/// The programs run in another folder, where a relative entry of `PATH` would mean another place.
fn absolute(path: &std::ffi::OsStr) -> std::ffi::OsString {
    let folders = std::env::split_paths(path).filter_map(|folder| std::path::absolute(folder).ok());
    std::env::join_paths(folders.chain(["/bin".into()])).unwrap_or_default()
}

fn log_tail(folder: &Path, program: &str) -> String {
    let log = std::fs::read_to_string(folder.join(format!("{program}.log"))).unwrap_or_default();
    log.lines().last().unwrap_or("it said nothing").to_owned()
}
