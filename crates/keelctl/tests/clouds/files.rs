//! What needs no outside program.

use crate::rig::Rig;

const GKE: &str = "location: europe-west3-a\ngke: {project: p1}";

#[test]
fn the_examples_are_valid() {
    let rig = Rig::new();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/other-clouds");
    std::os::unix::fs::symlink(examples, rig.path("examples")).unwrap();
    assert_eq!(
        rig.run("validate -o json -f examples", 0).json()["valid"].as_array().unwrap().len(),
        4
    );
}

#[test]
fn faults_are_named_with_their_line() {
    let rig = Rig::new();
    let gardener = "location: x\ngardener: {project: dev, provider: aws}";
    let pool =
        |fields: &str| format!("nodePools: [{{name: a, machineType: m, minSize: 2, {fields}}}]");
    for (head, line, message) in [
        (GKE, pool("maxSize: 1"), "minSize 2 is above maxSize 1"),
        (GKE, pool("maxSize: 2, diskSize: 1"), "diskSizeGB"),
        (
            GKE,
            pool("maxSize: 2").replace("name: a", "name: 'a\" {'"),
            "is not valid in `spec.nodePools[0].name`",
        ),
        (GKE, "labels: {Team: a}".to_owned(), "lower-case"),
        (GKE, "labels: {keelctl-managed: x}".to_owned(), "keelctl's own"),
        (GKE, "version: latest".to_owned(), "a version looks like"),
        (GKE, "network: {nodeCIDR: 10.0.0.0/16}".to_owned(), "not supported with `gke`"),
        (gardener, pool("maxSize: 2, spot: true"), "not supported with `gardener`"),
        (gardener, "backend: {type: gcs}".to_owned(), "not supported with `gardener`"),
        ("location: x\n#", "module: {source: ./m, importID: x}".to_owned(), "needs `address`"),
    ] {
        rig.declare(&format!("{head}\n{line}"));
        rig.run("validate", 1).says(message).says("c.yaml:7");
    }
    rig.declare(&format!("{GKE}\naks: {{resourceGroup: rg}}"));
    rig.run("validate", 1).says("exactly one of");
}

#[test]
fn without_tofu_it_says_how_to_install_it() {
    let mut rig = Rig::new();
    rig.env("PATH", rig.path("empty"));
    rig.declare(GKE);
    rig.run("plan", 1).says("Install OpenTofu").says("KEELCTL_TOFU");
}

#[test]
fn the_sandbox_touches_no_real_cluster() {
    let rig = Rig::new();
    rig.declare(GKE);
    for command in
        ["plan", "apply --yes", "destroy --yes", "status", "kubeconfig", "render --out-dir out"]
    {
        rig.run(&format!("{command} --sandbox --state-dir state"), 3).says("a Cluster is real");
    }
    assert!(!rig.path("state").exists());
}
