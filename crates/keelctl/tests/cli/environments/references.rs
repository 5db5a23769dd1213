//! Values that documents take from each other and from the cloud.

use serde_json::json;

use super::{TEMPLATE, parameter, stack};
use crate::support::{Cloud, Home, Server};

fn with_stacks(documents: &str) -> Cloud {
    let cloud = Cloud::with(documents);
    cloud.write("t.yaml", TEMPLATE);
    cloud
}

fn put_secret(cloud: &Cloud, action: &str, body: serde_json::Value) {
    let target = format!("target:secretsmanager.{action}");
    assert_eq!(cloud.request("secretsmanager", "POST", "/", (&target, &body.to_string())).0, 200);
}

#[test]
fn a_document_follows_the_output_that_it_takes() {
    let cloud = with_stacks(
        &(stack("down", &parameter("Name", "of-${stack.up.Name}"))
            + &stack("up", &parameter("Name", "one"))),
    );
    cloud.run("plan -f it.yaml").ok().says("of-(known after apply)").says("starts after stack/up");
    cloud.converges();
    cloud.edit("it.yaml", "\"one\"", "\"two\"");
    assert!(cloud.planned().contains(&"wait stack/down".to_owned()));
    cloud.run("plan -f it.yaml --out plan.json").exits(1).says("cannot be saved");
    cloud.converges();
    cloud.run("stack outputs down Name").ok().says("of-two");
    cloud.without_writes(|| {
        cloud
            .run("destroy -f it.yaml --yes --target stack/up")
            .exits(3)
            .says("stack/down would stay");
        cloud.run("destroy -f it.yaml --yes --exclude stack/down").exits(3);
    });
    cloud.is_destroyed_whole();
    assert_eq!(cloud.writes(), ["DeleteStack down", "DeleteStack up"]);
}

#[test]
fn a_secret_of_any_source_is_in_no_output_and_its_saved_plan_applies_elsewhere() {
    let sources = [
        "${secret.db#password}",
        "${secret.whole}",
        "${ssm./db/password}",
        "${env.PASSWORD}",
        "${var.password}",
    ];
    let documents = sources
        .iter()
        .enumerate()
        .map(|(at, it)| stack(&format!("s{at}"), &parameter("Password", it)));
    let cloud = with_stacks(&documents.collect::<String>());
    put_secret(
        &cloud,
        "CreateSecret",
        json!({"Name": "db", "SecretString": r#"{"password": "hunter2-key"}"#}),
    );
    put_secret(&cloud, "CreateSecret", json!({"Name": "whole", "SecretString": "hunter2-whole"}));
    cloud.ssm(
        "PutParameter",
        json!({"Name": "/db/password", "Type": "SecureString", "Value": "hunter2-ssm"}),
    );
    let run = |home: &Home, command: &str| {
        Server::start(home.keelctl(command).env("PASSWORD", "hunter2-env"))
            .finish()
            .never_says("hunter2")
    };
    run(&cloud, "plan -v -f it.yaml --var password=hunter2-var --out plan.json").ok();
    run(&cloud, "render -f it.yaml --var password=hunter2-var --out-dir out").ok();
    for file in ["plan.json", "out/documents.yaml"] {
        assert!(!cloud.read(file).contains("hunter2"), "{file}");
    }

    let elsewhere = Home::at(&cloud.endpoint);
    ["plan.json", "it.yaml", "t.yaml"].iter().for_each(|it| elsewhere.write(it, cloud.read(it)));
    run(&elsewhere, "apply --plan plan.json --yes")
        .exits(1)
        .says("Pass --var password=VALUE again");
    run(&elsewhere, "apply --plan plan.json --yes --var password=hunter2-other").exits(3);
    put_secret(
        &cloud,
        "PutSecretValue",
        json!({"SecretId": "whole", "SecretString": "hunter2-rotated"}),
    );
    run(&elsewhere, "apply --plan plan.json --yes --var password=hunter2-var")
        .exits(3)
        .says("hidden value");
    put_secret(
        &cloud,
        "PutSecretValue",
        json!({"SecretId": "whole", "SecretString": "hunter2-whole"}),
    );
    run(&elsewhere, "apply -v --plan plan.json --yes --var password=hunter2-var").ok();

    // That a parameter is a secret shows only when it is read.
    cloud.write("it.yaml", stack("shown", &parameter("Name", "${ssm./db/password}")));
    cloud.without_writes(|| {
        run(&cloud, "apply -f it.yaml --yes").exits(1).says("it.yaml:7").says("is a secret")
    });
}

#[test]
fn a_bad_reference_has_its_line_before_any_write() {
    let cloud = with_stacks("");
    let cluster = |fields: &str| {
        format!(
            "---\napiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {{name: c, region: us-west-2}}\n{fields}\n"
        )
    };
    let takes = |value: &str| stack("a", &parameter("Name", value));
    let cases = [
        ("validate", takes("${stack.b.Nme}") + &stack("b", ""), "Did you mean `Name`?"),
        (
            "validate",
            takes("${stack.b.Name}") + &stack("b", "dependsOn: [{name: a}]"),
            "wait for each other",
        ),
        ("validate", takes("${stack.a.Name}"), "a value of its own"),
        ("validate", takes("${cluster.c.oidcIsuer}"), "Did you mean `oidcIssuer`?"),
        ("validate", takes("${secret.db}"), "Declare the parameter with NoEcho"),
        ("validate", takes("${env.NOT_SET}"), "`NOT_SET` is not set"),
        ("validate", takes("${stack.b}"), "write ${stack.NAME.OUTPUT}"),
        (
            "validate",
            stack("a", "stackName: \"${ssm./name}\""),
            "region and account cannot come from the cloud",
        ),
        (
            "validate",
            cluster("managedNodeGroups:\n  - name: g\n    labels: {a: \"${secret.db}\"}"),
            "would show it",
        ),
        ("apply --yes", takes("${ssm./absent}"), "there is no parameter /absent in us-west-2"),
        ("apply --yes", takes("${stack.absent.Name}"), "there is no stack absent"),
    ];
    for (command, documents, message) in cases {
        cloud.write("it.yaml", documents);
        cloud.without_writes(|| {
            cloud.run(&format!("{command} -f it.yaml")).exits(1).says(message).says("it.yaml:7")
        });
    }
}

#[test]
fn depends_on_names_a_cluster_and_its_attributes_are_its_own() {
    let cluster = "---\napiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: us-west-2}\n";
    let takes = stack("subnets", &parameter("Name", "${cluster.shop.privateSubnets}"));
    let cloud = with_stacks(&(stack("late", "dependsOn: [{name: shop}]") + &takes + cluster));
    cloud.apply().ok();
    let mut executed = cloud.writes();
    executed.retain(|it| it.starts_with("ExecuteChangeSet"));
    assert_eq!(executed[0], "ExecuteChangeSet eksctl-shop-cluster");
    let [own, taken] = ["eksctl-shop-cluster SubnetsPrivate", "subnets Name"]
        .map(|it| cloud.run(&format!("stack outputs {it}")).ok().stdout);
    assert_eq!(own, taken);
    cloud.is_destroyed_whole();
}
