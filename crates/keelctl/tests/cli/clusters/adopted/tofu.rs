//! A cluster that the real OpenTofu and its AWS provider made.

use serde_json::{Value, json};

use super::{adopt, ground, lives_on_until_destroyed};
use crate::support::{Cloud, Ran, Server, tool};

fn tofu(cloud: &Cloud, arguments: &[&str]) -> Ran {
    let mut command = cloud.command(tool("tofu-aws", "tofu"));
    command.args(arguments).envs([("CHECKPOINT_DISABLE", "1"), ("TF_LOG_SDK", "off")]);
    Server::start(&mut command).finish().ok()
}

/// A resource's attributes without keelctl's tags.
fn without_our_tags(resource: &Value) -> Value {
    let mut resource = resource.clone();
    for key in ["tags", "tags_all"] {
        let tags = resource[key].as_object().into_iter().flatten();
        let theirs = tags.filter(|(key, _)| !key.starts_with("keelctl/"));
        resource[key] = theirs.map(|(key, value)| (key.clone(), value.clone())).collect();
    }
    resource
}

#[test]
#[ignore = "needs tofu-aws"]
fn it_is_adopted_with_only_tags_for_tofu_to_see_and_then_lives_on() {
    let cloud = ground();
    cloud.write("main.tf", cloud.fill(include_str!("main.tf")));
    let plugins = tool("tofu-aws", "tofu").with_file_name("../plugins");
    tofu(&cloud, &["init", &format!("-plugin-dir={}", plugins.display())]);
    tofu(&cloud, &["apply", "-auto-approve"]);

    let file = adopt(&cloud, "shop");
    for part in [
        "launchTemplate:",
        "keyARN:",
        "AmazonEKSViewPolicy",
        "maxUnavailablePercentage: 33",
        "controlPlaneSubnetIDs:",
    ] {
        assert!(file.contains(part), "{part}: {file}");
    }
    // New groups must not land in the subnets that have no way out.
    assert_eq!(file.matches(&cloud.fill("((IntraA))")).count(), 1, "{file}");

    tofu(&cloud, &["plan", "-out=plan"]);
    let plan = tofu(&cloud, &["show", "-json", "plan"]).json();
    let changes = plan["resource_changes"].as_array().unwrap().iter().map(|it| &it["change"]);
    let changes: Vec<_> = changes.filter(|it| it["actions"] != json!(["no-op"])).collect();
    assert_eq!(changes.len(), 5, "the cluster, its group, its entry and two add-ons");
    for change in changes {
        assert_eq!(without_our_tags(&change["before"]), without_our_tags(&change["after"]));
    }

    let template = cloud.ids("EC2::LaunchTemplate");
    lives_on_until_destroyed(&cloud);
    assert!(cloud.ids("EC2::LaunchTemplate").iter().all(|it| template.contains(it)));
    assert_eq!(cloud.ids("EC2::LaunchTemplate").len(), 1);
}
