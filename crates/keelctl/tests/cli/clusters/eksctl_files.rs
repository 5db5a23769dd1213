//! What eksctl writes or takes, keelctl takes.

use super::{HEAD, instances};
use crate::dry_run::{PRINTED, printed_managed};
use crate::support::Cloud;

#[test]
fn a_dry_run_with_a_key_pairs_name_and_a_repeated_zone_converges() {
    let group = printed_managed("volumeSize: 80")
        .replace("{allow: false, publicKeyPath: ''}", "{allow: true, publicKeyPath: ops}");
    let zones = "availabilityZones: [us-west-2a, us-west-2a, us-west-2b]\n";
    let cloud = Cloud::with(&format!("{HEAD}{PRINTED}{zones}{group}"));
    cloud.apply().exits(1).says("has no key pair named `ops`");
    let key = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, super::KEY);
    cloud.query("ec2", "ImportKeyPair", &[("KeyName", "ops"), ("PublicKeyMaterial", &key)]);
    cloud.converges();
}

#[test]
fn a_command_that_holds_keelctls_own_words_reaches_a_new_clusters_nodes_as_typed() {
    let command = r#"preBootstrapCommands: ["echo KEELCTL-BLANK-DNS é \x7f\x85"]"#;
    let cloud = Cloud::with(&format!(
        "{HEAD}nodeGroups: [{{name: a, desiredCapacity: 1, {command}}}]
managedNodeGroups: [{{name: b, desiredCapacity: 1, amiFamily: Ubuntu2404, {command}}}]"
    ));
    cloud.converges();
    assert_eq!(instances(&cloud).len(), 2);
}

#[test]
fn a_policy_that_holds_the_stand_in_for_a_new_clusters_issuer_keeps_it() {
    let text = "issuer.known-after-apply.invalid";
    let policy = format!(
        "{{Statement: [{{Effect: Allow, Action: 's3:*', Resource: 'arn:aws:s3:::{text}'}}]}}"
    );
    let cloud = Cloud::with(&format!(
        "{HEAD}iam: {{withOIDC: true, serviceAccounts: [{{metadata: {{name: a}}, attachPolicy: {policy}}}]}}"
    ));
    cloud.converges();
    let stack = [("StackName", "eksctl-shop-addon-iamserviceaccount-default-a")];
    assert_eq!(cloud.query("cloudformation", "GetTemplate", &stack).matches(text).count(), 1);
}
