//! `gitops.flux`, with the real flux and a git server on loopback. The test plays Flux's controllers.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, Uri};
use serde_json::json;

use super::rig::{CLUSTER, Rig};
use crate::support::{Cloud, eventually, tool};

const SYNC: [&str; 2] = [
    "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/flux-system",
    "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations/flux-system",
];

fn git(folder: &Path, arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new(tool("flux", "git"));
    command.env_clear().current_dir(folder).args(arguments.split(' '));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().stdout
}

/// Git's smart HTTP protocol, for one repository.
async fn answer(
    State(folder): State<PathBuf>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> (HeaderMap, Vec<u8>) {
    let service =
        if uri.to_string().ends_with("receive-pack") { "receive-pack" } else { "upload-pack" };
    let (kind, reply) = if method == Method::GET {
        let line = format!("# service=git-{service}\n");
        let refs = git(&folder, &format!("{service} --stateless-rpc --advertise-refs ."), &[]);
        ("advertisement", [format!("{:04x}{line}0000", line.len() + 4).into(), refs].concat())
    } else {
        ("result", git(&folder, &format!("{service} --stateless-rpc ."), &body))
    };
    let kind = format!("application/x-git-{service}-{kind}").parse().unwrap();
    (HeaderMap::from_iter([(axum::http::header::CONTENT_TYPE, kind)]), reply)
}

#[test]
#[ignore = "needs apiserver, flux, helm"]
fn flux_is_bootstrapped_once_and_a_killed_bootstrap_is_finished() {
    let (rig, runtime) = (Rig::new(), tokio::runtime::Runtime::new().unwrap());
    git(&rig.path(""), "init --quiet --bare --initial-branch=main fleet.git", &[]);
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/fleet.git", listener.local_addr().unwrap());
    let server = axum::Router::new().fallback(answer).with_state(rig.path("fleet.git"));
    runtime.spawn(async { axum::serve(listener, server).await });

    rig.write(
        "it.yaml",
        format!("{CLUSTER}gitops: {{flux: {{gitProvider: github, flags: {{owner: jo}}}}}}"),
    );
    rig.without_writes(|| Cloud::apply(&rig)).exits(1).says("`flux` is not on PATH");
    let log = format!(
        "#!/bin/sh\necho \"$*\" >> \"$HOME/flux.log\"\nexec '{}' \"$@\"\n",
        tool("flux", "flux").display()
    );
    rig.script("bin/flux", &log);
    rig.without_writes(|| rig.apply("")).exits(1).says("needs GITHUB_TOKEN");

    let flags = format!(
        "url: '{url}', allow-insecure-http: 'true', token-auth: 'true', password: hunter2, path: shop, components: 'source-controller,kustomize-controller'"
    );
    rig.write(
        "it.yaml",
        format!("{CLUSTER}gitops: {{flux: {{gitProvider: git, flags: {{{flags}}}}}}}"),
    );
    let mut killed = rig.start("apply -f it.yaml --yes");
    eventually("Flux's own Kustomization", || {
        killed.until_it_says("bootstrap");
        rig.has(SYNC[1]).then_some(())
    });
    drop(killed);

    let commit = String::from_utf8(git(&rig.path("fleet.git"), "rev-parse main", &[])).unwrap();
    let (revision, now) = (format!("main@sha1:{}", commit.trim()), "2026-01-01T00:00:00Z");
    let artifact = json!({"revision": revision, "digest": "sha256:00", "path": "it", "url": url, "lastUpdateTime": now});
    let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": now, "observedGeneration": 1});
    let status = json!({"observedGeneration": 1, "conditions": [ready], "artifact": artifact, "lastAttemptedRevision": revision, "lastAppliedRevision": revision});
    for path in SYNC {
        rig.kubernetes("shop").patch(&format!("{path}/status"), json!({"status": status}));
    }
    assert_eq!(rig.planned(""), ["create cluster/shop/gitops"]);
    rig.apply("").ok().never_says("hunter2");
    rig.without_writes(|| Cloud::apply(&rig)).ok().says("No changes.");
    let log = rig.read("flux.log");
    assert!(log.lines().count() == 2 && !log.contains("hunter2"), "{log}");
    let files =
        String::from_utf8(git(&rig.path("fleet.git"), "ls-tree -r --name-only main", &[])).unwrap();
    assert!(files.contains("shop/flux-system/gotk-sync.yaml"), "{files}");
}
