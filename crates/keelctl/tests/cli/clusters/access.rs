//! `kubeconfig` and `token`.

use super::{WEB, live};
use crate::support::{Server, tool};

const THEIRS: &str = "\
# Do not lose me.
apiVersion: v1
kind: Config
current-context: work
clusters:
- name: work
  cluster: {server: 'https://127.0.0.1:1'}
contexts:
- name: work
  context: {cluster: work, user: work}
users:
- name: work
  user: {token: very-secret} # nor me
";

#[test]
#[ignore = "needs kubectl"]
fn the_real_kubectl_lists_nodes_through_a_merged_kubeconfig() {
    let cloud = live(WEB);
    cloud.write(".kube/config", THEIRS);
    cloud
        .run("kubeconfig -f it.yaml")
        .ok()
        .says("shop.us-west-2.123456789012.keelctl")
        .never_says("very-secret");
    let merged = cloud.read(".kube/config");
    for line in THEIRS.lines().filter(|line| !line.starts_with("current-context")) {
        assert!(merged.contains(line), "lost `{line}`:\n{merged}");
    }
    cloud.run("kubeconfig shop").ok();
    assert_eq!(cloud.read(".kube/config"), merged);

    let kubectl = tool("kubectl", "kubectl");
    let nodes =
        Server::start(cloud.command(kubectl).args(["get", "nodes", "-o", "name"])).finish().ok();
    assert_eq!(nodes.stdout.lines().count(), 2, "{nodes}");
}

#[test]
fn a_kubeconfig_that_cannot_be_read_is_left_as_it_is() {
    let cloud = live("");
    cloud.write("broken", "users: [very-secret");
    cloud.run("kubeconfig shop --kubeconfig broken").exits(1).never_says("very-secret");
    assert_eq!(cloud.read("broken"), "users: [very-secret");
    cloud.run("kubeconfig nothing").exits(1).says("there is no cluster named nothing in us-west-2");
    cloud.run("kubeconfig shop --kubeconfig -").ok().says("kind: Config");
    assert!(!cloud.path(".kube").exists());
}

#[test]
fn a_token_takes_no_call() {
    let credential = crate::support::Home::offline().run("token shop").ok().json();
    assert_eq!(credential["kind"], "ExecCredential");
    let token =
        credential["status"]["token"].as_str().unwrap().strip_prefix("k8s-aws-v1.").unwrap();
    let url = String::from_utf8(
        base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, token).unwrap(),
    )
    .unwrap();
    assert!(
        url.starts_with("https://sts.us-west-2.amazonaws.com/?Action=GetCallerIdentity"),
        "{url}"
    );
    assert!(
        url.contains("X-Amz-SignedHeaders=host%3Bx-k8s-aws-id") && url.contains("X-Amz-Expires=60"),
        "{url}"
    );
}
