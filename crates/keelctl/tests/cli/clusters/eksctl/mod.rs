//! The real eksctl as the judge. `EKSCTL` names it; without that, each test says that it was not run.
//!
//! eksctl sleeps for half a minute at a time, so give these more `--test-threads` than you have cores.

mod comparing;
mod facts;
mod going_back;
mod taking_over;

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::export::exports_an_empty_plan;
use crate::support::{Cloud, Ran, Server};

/// It only keeps a broken test from hanging.
const LONGEST_RUN: Duration = Duration::from_secs(15 * 60);
const AUTHORITIES: &str = "authorities.pem";

/// eksctl, with a proxy that forwards nothing, so that it reaches loopback and no more.
struct Eksctl {
    program: PathBuf,
    proxy: String,
}

impl Eksctl {
    fn find() -> Self {
        let program = std::env::var_os("EKSCTL").expect("EKSCTL is not set");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(drop));
        Self { program: std::fs::canonicalize(program).expect("EKSCTL names no file"), proxy }
    }

    fn start(&self, cloud: &Cloud, arguments: &str) -> Server {
        let mut command = cloud.command(&self.program);
        command.args(arguments.split_whitespace()).arg("--color=false");
        command.envs([("HTTPS_PROXY", &self.proxy), ("HTTP_PROXY", &self.proxy)]);
        Server::start(command.env("SSL_CERT_FILE", cloud.path(AUTHORITIES)))
    }

    fn finish(mut running: Server, mut meanwhile: impl FnMut()) -> Ran {
        let started = Instant::now();
        while !running.has_ended() {
            if started.elapsed() > LONGEST_RUN {
                return running.interrupt();
            }
            meanwhile();
            std::thread::sleep(Duration::from_millis(250));
        }
        running.finish()
    }

    fn run(&self, cloud: &Cloud, arguments: &str) -> Ran {
        Self::finish(self.start(cloud, arguments), || ())
    }

    /// Creates the cluster of `it.yaml`. eksctl calls its OIDC issuer, which has to be on loopback and trusted.
    fn create(&self, cloud: &Cloud) -> Ran {
        cloud.control("POST", "local-issuers", "");
        let running =
            self.start(cloud, "create cluster -f it.yaml --write-kubeconfig=false --timeout 6m");
        Self::finish(running, || {
            if !cloud.path(AUTHORITIES).exists() {
                let clusters = cloud.all("EKS::Cluster");
                let authority =
                    clusters.first().and_then(|it| it["CertificateAuthority"]["Data"].as_str());
                authority
                    .into_iter()
                    .for_each(|it| cloud.write(AUTHORITIES, BASE64_STANDARD.decode(it).unwrap()));
            }
        })
    }

    /// One field of each row that `eksctl get` lists for the cluster `shop`, sorted.
    #[track_caller]
    fn lists(&self, cloud: &Cloud, what: &str, pointer: &str) -> Vec<String> {
        let rows = self.run(cloud, &format!("get {what} --cluster shop -o json")).ok().json();
        let text = |row: &Value| row.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        let texts: BTreeSet<String> = rows.as_array().unwrap().iter().map(text).collect();
        texts.into_iter().collect()
    }

    /// Checks that it lists the cluster and these groups, and adds a node to each, which keelctl then leaves.
    #[track_caller]
    fn lists_and_scales(&self, cloud: &Cloud, groups: &[&str]) {
        let clusters = self.run(cloud, "get clusters -o json").ok().json();
        assert_eq!((&clusters[0]["Name"], &clusters[0]["Owned"]), (&"shop".into(), &"True".into()));
        assert_eq!(self.lists(cloud, "nodegroups", "/Name"), groups);
        for group in groups {
            let nodes = cloud.all("EC2::Instance").len();
            let now = self
                .run(cloud, &format!("get nodegroup --cluster shop --name {group} -o json"))
                .ok()
                .json();
            let size = now[0]["DesiredCapacity"].as_u64().unwrap() + 1;
            // With no minimum, its wait for a self-managed group crashes.
            let sizes = format!("--nodes {size} --nodes-min {}", now[0]["MinSize"]);
            self.run(
                cloud,
                &format!("scale nodegroup --cluster shop --name {group} {sizes} --wait"),
            )
            .ok();
            crate::support::eventually("the new node", || {
                (cloud.all("EC2::Instance").len() == nodes + 1).then_some(())
            });
        }
        has_empty_plan(cloud);
    }

    #[track_caller]
    fn deletes(&self, cloud: &Cloud) {
        self.run(cloud, "delete cluster --name shop --wait --timeout 6m").ok();
    }
}

#[track_caller]
fn has_empty_plan(cloud: &Cloud) {
    cloud.without_writes(|| {
        cloud.run("plan -f it.yaml --prune --read-only --detailed-exitcode").ok()
    });
}

/// Checks that the cluster which eksctl has just made needs nothing, by its own file or by an exported one.
#[track_caller]
fn is_taken_over(cloud: &Cloud) {
    has_empty_plan(cloud);
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    exports_an_empty_plan(cloud, "shop");
}

/// Each thing that exists, by type and ID.
fn everything(cloud: &Cloud) -> BTreeSet<String> {
    cloud.resources().iter().map(|it| format!("{} {}", it["type"], it["id"])).collect()
}

/// Applies the edited file by these changes, and checks that all that was there still is.
#[track_caller]
fn edits_in_place(cloud: &Cloud, changes: &[&str]) -> Ran {
    let before = everything(cloud);
    let ran = cloud.converges_by(changes);
    assert_eq!(&before - &everything(cloud), BTreeSet::new(), "these were replaced or removed");
    ran
}
