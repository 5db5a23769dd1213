//! Other people's templates and manifests.

use std::fs;

use keelctl_manifest::template::Template;
use serde_json::{Value, json};

use super::{TEMPLATE, manifest};
use crate::support::{Cloud, Home, Server, data};

#[test]
#[ignore = "needs data"]
fn all_of_awss_sample_templates_validate_given_their_required_parameters() {
    let folder = data("cloudformation");
    let (home, mut documents) = (Home::offline(), Vec::new());
    // The data has the templates without the code that they name.
    home.write("lambda/app.py", "");
    home.write("src/app.py", "");
    for (index, path) in
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).enumerate()
    {
        let template = Template::read(&path).unwrap();
        let required = template.value()["Parameters"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.get("Default").is_none());
        let parameters: Value = required.map(|(key, it)| json!({"key": key, "value": it["AllowedValues"].get(0).unwrap_or(&json!("${ssm./x}"))})).collect();
        let name = format!("{index}.template");
        home.write(&name, fs::read(&path).unwrap());
        documents.push(
            manifest(&format!("s{index}"), &name)
                + &format!("  region: us-east-1\n  stackParameters: {parameters}\n"),
        );
    }
    home.write("it.yaml", documents.concat());
    let ran = home.run("validate -f it.yaml -o json").ok().never_says("\"warning\"");
    assert_eq!(ran.json()["valid"].as_array().unwrap().len(), 170);
}

#[test]
#[ignore = "needs data"]
fn the_flux_controllers_examples_apply_unchanged() {
    let flux = data("flux");
    let cloud = Cloud::new();
    let run = |command: &str| {
        let mut command = cloud.keelctl(command);
        command
            .arg("-f")
            .arg(flux.join("my-flux-configuration"))
            .arg("--source-root")
            .arg(flux.join("my-cloudformation-templates"));
        Server::start(&mut command).finish().ok()
    };
    run("apply --yes");
    assert_eq!(
        Cloud::tags(&cloud.stack("my-cfn-stack-deployed-by-flux"))["cfn-flux-controller/namespace"],
        "flux-system"
    );
    cloud.without_writes(|| run("plan --detailed-exitcode"));
    run("destroy --yes");
}

#[test]
fn a_template_path_starts_at_the_manifest_or_with_a_source_at_the_git_root() {
    let home = Home::offline();
    let source = "  sourceRef: {kind: GitRepository, name: repo}\n  interval: 1h\n";
    home.write("repo/templates/t.yaml", TEMPLATE);
    home.write("repo/deploy/plain.yaml", manifest("a", "../templates/t.yaml"));
    home.write("repo/deploy/flux.yaml", manifest("b", "./templates/t.yaml") + source);
    home.run("validate -f repo").exits(1).says("in no git checkout").says("--source-root");
    home.write("repo/.git/HEAD", "");
    home.run("validate -f repo").ok().says("stack/a is valid.").says("stack/b is valid.");
    home.write("repo/deploy/flux.yaml", manifest("b", "../repo/templates/t.yaml") + source);
    home.run("validate -f repo").exits(1).says("templatePath leads out of the source");
}
