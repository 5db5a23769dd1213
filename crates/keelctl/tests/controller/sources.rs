//! Sources, their artifacts, and the templates in them.

use serde_json::json;

use crate::rig::{Rig, SETTING, condition};
use crate::support::Server;

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn each_kind_is_awaited_by_watch_and_fetched_once_for_all() {
    let rig = Rig::new("kinds", SETTING);
    let mut command = rig.command("--watch-label-selector=test=kinds");
    let _controller =
        Server::start(command.env("SOURCE_CONTROLLER_LOCALHOST", &rig.flux.url["http://".len()..]));
    rig.flux.record().outages = 1;
    for kind in ["Bucket", "OCIRepository", "GitRepository"] {
        let names = ["a", "b", "c"].map(|letter| format!("{}-{letter}", kind.to_lowercase()));
        for name in &names {
            rig.declare(name, json!({"sourceRef": {"kind": kind, "name": "late"}, "templatePath": "./a/../b/t.yaml"}));
        }
        rig.says(&names[0], "ArtifactFailed", &format!("{kind} kinds/late does not exist"));
        let plural = rig.source("kinds", kind, "late");
        rig.says(&names[0], "ArtifactFailed", "has no artifact yet");
        let mut artifact = rig.flux.pack(&[("b/t.yaml", SETTING)]);
        artifact["url"] =
            format!("http://127.0.0.1:1{}", artifact["path"].as_str().unwrap()).into();
        rig.offer(plural, "late", &artifact);
        names.iter().for_each(|name| drop(rig.ready(name)));
    }
    assert_eq!(rig.flux.record().downloads, 1 + 3);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn nothing_reaches_aws_from_a_bad_artifact_path_or_template() {
    let rig = Rig::new("artifacts", SETTING);
    let _controller = rig.controller("--max-artifact-size=20000 --no-cross-namespace-refs");
    rig.cloud.write("outside.yaml", SETTING);
    rig.cluster.namespace("artifacts-far");
    for (name, spec, reason, words) in [
        (
            "up",
            json!({"templatePath": "../outside.yaml"}),
            "ArtifactFailed",
            "is outside the source",
        ),
        (
            "absolute",
            json!({"templatePath": rig.cloud.path("outside.yaml")}),
            "ArtifactFailed",
            "does not exist",
        ),
        ("artifacts-far/foreign", json!({}), "ArtifactFailed", "--no-cross-namespace-refs"),
        (
            "misspelt",
            json!({"stackParameters": [{"key": "Valeu", "value": "x"}]}),
            "ChangeSetFailed",
            "Did you mean `Value`?",
        ),
        ("timeless", json!({"interval": "often"}), "ChangeSetFailed", "`often` is not a duration"),
        (
            "tagged",
            json!({"stackTags": [{"key": "cfn-flux-controller/name", "value": "x"}]}),
            "ChangeSetFailed",
            "reserved",
        ),
    ] {
        rig.declare(name, spec);
        assert_eq!(condition(&rig.says(name, reason, words), "Stalled")["status"], "True");
    }

    rig.commit(&[("template.yaml", "Resources:\n  A: [\n")]);
    rig.declare("shop", json!({}));
    rig.says("shop", "ChangeSetFailed", "template.yaml:");
    let mut forged = rig.flux.pack(&[("template.yaml", SETTING)]);
    forged["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    rig.offer("gitrepositories", "templates", &forged);
    rig.says("shop", "ArtifactFailed", "but its source says sha256:000");
    rig.commit(&[("template.yaml", SETTING), ("padding", &" ".repeat(30_000))]);
    rig.says("shop", "ArtifactFailed", "unpacks to over 20000 bytes");
    let noise: String =
        (0..20_000_u64).map(|n| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    rig.commit(&[("template.yaml", SETTING), ("noise", &noise)]);
    rig.says("shop", "ArtifactFailed", "it is over 20000 bytes");
    assert_eq!(rig.cloud.writes(), [""; 0]);
    rig.ready_at("shop", &rig.commit(&[("template.yaml", SETTING)]));
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn only_a_large_template_needs_the_bucket() {
    let template = format!("{SETTING}# {}\n", "padding ".repeat(7000));
    let rig = Rig::new("large", &template);
    rig.cloud.fault(
        json!({"kind": "call", "action": "CreateBucket", "effect": "accessDenied", "times": 1000}),
    );
    let controller = rig.controller("");
    rig.declare("shop", json!({}));
    rig.says("shop", "TemplateUploadFailed", "--template-bucket");
    drop(controller);
    rig.cloud.heal();
    let mut command = rig.command("--watch-label-selector=test=large");
    let _controller = Server::start(command.env("TEMPLATE_BUCKET", "templates-{region}"));
    rig.says("shop", "TemplateUploadFailed", "templates-us-west-2");
    rig.cloud.bucket("templates-us-west-2");
    rig.ready("shop");
    let key = format!("flux-shop-{}.template", keelctl_plan::digest([&template], 64));
    assert!(rig.cloud.s3("GET", &format!("/templates-us-west-2/{key}"), "") == template);
}
