//! A sandbox with real control planes, the real helm, and stand-ins for public charts.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use walkdir::WalkDir;

use super::repository::Repository;
use crate::support::{Cloud, Ran, Server, repository, tool};

pub const CLUSTER: &str = "\
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: us-west-2}
managedNodeGroups: [{name: web, desiredCapacity: 1}]
";

/// Logs each command line, and fetches from loopback what would come from the internet.
const WRAPPER: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/helm.log"
for word; do
  shift
  case $word in
    oci://public.ecr.aws/*) set -- "$@" "oci://ADDRESS/${word#oci://*/}" --plain-http ;;
    --repo=https://*) set -- "$@" --repo=http://ADDRESS ;;
    *) set -- "$@" "$word" ;;
  esac
done
exec "REAL" "$@"
"#;

pub struct Rig {
    cloud: Cloud,
    pub repository: Repository,
}

impl Deref for Rig {
    type Target = Cloud;

    fn deref(&self) -> &Cloud {
        &self.cloud
    }
}

impl Rig {
    pub fn new() -> Self {
        let cloud = Cloud::with_kubernetes();
        let charts = repository().join("crates/keelctl/tests/cli/workloads/charts");
        for file in WalkDir::new(&charts).into_iter().flatten().filter(|it| it.path().is_file()) {
            let name = file.path().strip_prefix(&charts).unwrap().display();
            cloud.write(&format!("charts/{name}"), fs::read(file.path()).unwrap());
        }
        let rig = Self { repository: Repository::serve(cloud.path("packages")), cloud };
        let wrapper = WRAPPER.replace("ADDRESS", &rig.repository.address);
        rig.script("bin/helm", &wrapper.replace("REAL", tool("helm", "helm").to_str().unwrap()));
        rig
    }

    pub fn script(&self, name: &str, text: &str) {
        self.write(name, text);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Publishes the chart in `charts` as it is now.
    pub fn publish(&self, chart: &str, version: &str) {
        self.helm(&format!("package charts/{chart} --version {version} --destination packages"))
            .ok();
        self.helm("repo index packages").ok();
    }

    /// With the programs in `bin`, and no way off this machine.
    pub fn equipped(&self, mut command: Command) -> Command {
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        command.envs([("HTTPS_PROXY", "http://127.0.0.1:1"), ("NO_PROXY", "127.0.0.1")]);
        command.env("TMPDIR", self.path("tmp"));
        fs::create_dir_all(self.path("tmp")).unwrap();
        command
    }

    pub fn start(&self, arguments: &str) -> Server {
        Server::start(&mut self.equipped(self.keelctl(arguments)))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.start(arguments).finish()
    }

    /// The real helm, as a user runs it. It needs [`Self::sign_in`] to reach a cluster.
    pub fn helm(&self, arguments: &str) -> Ran {
        let mut command = self.equipped(self.command(tool("helm", "helm")));
        Server::start(
            command
                .args(arguments.split_whitespace())
                .env("KUBECONFIG", self.path("own-kubeconfig")),
        )
        .finish()
    }

    pub fn sign_in(&self) {
        self.run("kubeconfig shop --kubeconfig own-kubeconfig").ok();
    }

    pub fn apply(&self, flags: &str) -> Ran {
        self.run(&format!("apply -f it.yaml --yes {flags}"))
    }

    #[track_caller]
    pub fn planned(&self, flags: &str) -> Vec<String> {
        self.run(&format!("plan -f it.yaml -o json {flags}")).ok().changes()
    }

    /// The status of each of a release's revisions, as Helm has them.
    #[track_caller]
    pub fn history(&self, namespace: &str, name: &str) -> Vec<String> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets?labelSelector=name%3D{name}");
        let status = |it: Value| it["metadata"]["labels"]["status"].as_str().unwrap().to_owned();
        self.kubernetes("shop").list(&path).into_iter().map(status).collect()
    }

    pub fn has(&self, path: &str) -> bool {
        self.kubernetes("shop").call("GET", path, Value::Null).0 == 200
    }
}
