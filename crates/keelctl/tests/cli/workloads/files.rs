//! The faults that need no cloud.

use crate::support::Home;

#[test]
fn each_fault_of_a_release_or_a_set_of_objects_has_its_line() {
    let home = Home::offline();
    let document = |kind: &str, name: &str, spec: &str| {
        format!(
            "---\napiVersion: keelctl/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{cluster: shop, {spec}}}\n"
        )
    };
    let releases = [
        ("a", "chart: demo, repo: 'https://example.com'"),
        ("b", "chart: 'oci://example.com/demo', version: ^1.2"),
        ("c", "chart: stable/demo"),
        ("d", "chart: demo, repo: 'https://jo:hunter2@example.com', version: 1.0.0"),
        (
            "Upper",
            "chart: 'oci://example.com/demo', version: 1.0.0, timeout: soon, valuesFiles: [list.yaml, none.yaml]",
        ),
    ];
    let releases = releases.map(|(name, spec)| document("HelmRelease", name, spec)).concat();
    home.write("it.yaml", releases + &document("KubernetesObjects", "e", "paths: [objects.yaml]"));
    home.write("list.yaml", "[a]");
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n";
    home.write("objects.yaml", [map, map, "kind: Secret\n"].concat());
    let problems = home.run("validate -f it.yaml").exits(1).never_says("hunter2");
    let mut ran = problems;
    for text in [
        "it.yaml:5:",
        "`spec.version` is required",
        "`^1.2` is not an exact version",
        "there is no chart at stable/demo",
        "a URL with a password",
        "`Upper` is not a usable name",
        "not a usable duration",
        "a file of values must be a mapping",
        "cannot read none.yaml",
        "is also declared at objects.yaml:2",
        "objects.yaml:9:",
        "this is not a Kubernetes object",
    ] {
        ran = ran.says(text);
    }
}

#[test]
fn a_helm_release_of_fluxs_in_a_folder_is_passed_over() {
    let home = Home::offline();
    home.write(
        "all/flux.yaml",
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: a}\n",
    );
    home.write("all/cluster.yaml", super::rig::CLUSTER);
    home.run("validate -f all").ok().never_says("release");
}
