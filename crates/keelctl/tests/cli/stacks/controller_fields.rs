//! What the command line makes of the fields that are the controller's.

use super::{TEMPLATE, TOPIC, described, live};

#[test]
fn a_value_from_the_cluster_is_kept_and_never_guessed() {
    let from = "  stackParameters: [{key: Timeout, valueFrom: {configMapKeyRef: {name: sizes, key: t}}}]\n";
    let cloud = described(TEMPLATE);
    let plain = cloud.read("it.yaml");
    cloud.append("it.yaml", from);
    cloud.run("validate -f it.yaml").ok();
    cloud.without_writes(|| cloud.apply().exits(3).says("comes from ConfigMap sizes"));

    cloud.write("it.yaml", format!("{plain}  stackParameters: [{{key: Timeout, value: 45}}]\n"));
    cloud.apply().ok();
    cloud.write("it.yaml", format!("{plain}{from}"));
    cloud.append("t.yaml", TOPIC);
    cloud.converges().says("it keeps its deployed value").never_says("VisibilityTimeout");

    cloud.edit("it.yaml", "configMapKeyRef", "secretKeyRef");
    cloud.run("validate -f it.yaml").exits(1).says("is not NoEcho");
    cloud.edit("it.yaml", "secretKeyRef: {name: sizes, key: t}", "");
    cloud.run("validate -f it.yaml").exits(1).says("must name one thing");
}

#[test]
fn a_role_that_cannot_be_assumed_stops_the_run_and_the_rest_has_no_effect() {
    let cloud = live(TEMPLATE);
    cloud.append(
        "it.yaml",
        "  assumeRoleARN: arn:aws:iam::123456789012:role/deploy\n  \
         writeOutputsTo: {kind: Secret, name: out}\n  driftDetection: {interval: 1h}\n",
    );
    cloud.run("plan -f it.yaml --detailed-exitcode").ok();
    cloud.edit("it.yaml", "123456789012", "210987654321");
    cloud.without_writes(|| {
        cloud.apply().exits(1).says("not authorized to perform: sts:AssumeRole");
        cloud.run("destroy -f it.yaml --yes").exits(1);
    });
    cloud.edit("it.yaml", "1h", "daily");
    cloud.run("validate -f it.yaml").exits(1).says("`daily` is not a duration");
}

#[test]
fn the_plan_of_a_new_object_with_a_secret_shows_what_the_controller_will_make() {
    let cloud = described(&TEMPLATE.replace("Default: 30", "NoEcho: true"));
    cloud.append(
        "it.yaml",
        "  stackParameters: [{key: Timeout, valueFrom: {secretKeyRef: {name: db, key: t}}}]\n",
    );
    let plan = cloud.run("plan -f it.yaml --out saved").ok();
    plan.says("+ Queue").says("parameters.Timeout (hidden)").says("only the controller can apply");
    cloud.run("apply --plan saved --yes").exits(3).says("only the controller reads");
    cloud.is_empty();
}
