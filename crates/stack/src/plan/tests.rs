//! The planner, in process: from an observed stack, a document and a change set's answer to a plan.

use std::fs;

use keelctl_manifest::Problems;
use keelctl_plan::{Fate, Plan, Secrets, lint};

use super::moves::{Edit, taken_names};
use super::{Observed, Options, Planner, Prerequisites, Source, Sources, StackVerb, delete};
use crate::{Effect, EffectKind, KIND, LiveResource, LiveStack, Preview, Stack, StackOp, Status};

const REGION: &str = "us-west-2";
const TEMPLATE: &str = "\
Parameters:
  Timeout: {Type: Number, Default: 30}
  Password: {Type: String, NoEcho: true, Default: none}
Outputs:
  Url: {Value: !Ref Queue}
Resources:
  Topic: {Type: AWS::SNS::Topic}
  Queue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: jobs, VisibilityTimeout: !Ref Timeout}
";

/// Reads the stack `shop`, whose `spec` has these lines after its `templatePath`.
fn read(spec: &str, template: &str) -> (Option<Stack>, Problems) {
    let folder = tempfile::tempdir().unwrap();
    let head = format!("apiVersion: {}\nkind: {}\n", KIND.api_version, KIND.kind);
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    let manifest = format!("{head}metadata: {{name: shop}}\nspec:\n  templatePath: t.yaml\n{spec}");
    fs::write(folder.path().join("it.yaml"), manifest).unwrap();
    fs::write(folder.path().join("t.yaml"), template).unwrap();
    let (documents, mut problems) =
        keelctl_manifest::load(&[folder.path().join("it.yaml")], &[KIND]);
    (Stack::read_all(documents, Some(folder.path()), &mut problems).pop(), problems)
}

fn stack(spec: &str, template: &str) -> Stack {
    let (stack, problems) = read(spec, template);
    assert!(!problems.has_errors(), "{problems}");
    stack.unwrap()
}

fn plan_with(
    stack: &Stack,
    seen: &Observed,
    preview: Option<Preview>,
    options: &Options,
) -> Plan<StackOp> {
    let seen = &Observed { after: stack.evaluated(Some(REGION)), ..seen.clone() };
    let (refusals, needs, mut sources) = (&[], Prerequisites::default(), Sources::default());
    let planner =
        Planner { stack, region: REGION, seen, options, refusals, needs, can_replan: false };
    planner.prepare(&sources).unwrap().decide(preview, &mut sources).0
}

/// Lints a plan, and gives its text.
fn outline(plan: &Plan<StackOp>) -> String {
    assert_eq!(lint(plan, &Secrets::default()), [], "{}", plan.outline());
    plan.outline()
}

fn planned(spec: &str, template: &str, seen: &Observed, preview: Option<Preview>) -> String {
    outline(&plan_with(&stack(spec, template), seen, preview, &Options::default()))
}

/// What is observed after a stack was made just as its plan said.
fn deployed(spec: &str, template: &str) -> Observed {
    let stack = stack(spec, template);
    let plan = plan_with(&stack, &Observed::default(), None, &Options::default());
    let sent = plan.steps.iter().find_map(|step| step.op.deployment()).unwrap();
    let mut parameters = stack.values_over(None);
    parameters.entry("Password".to_owned()).and_modify(|value| *value = "****".to_owned());
    let live = LiveStack {
        name: "shop".to_owned(),
        id: format!("arn:aws:cloudformation:{REGION}:123456789012:stack/shop/1"),
        status: status("CREATE_COMPLETE"),
        tags: sent.tags.clone(),
        protected: Some(sent.protect),
        parameters,
        ..LiveStack::default()
    };
    let before = stack.evaluated(Some(REGION));
    let resources = Effect::between(&serde_json::Value::Null, &before).into_iter();
    let resources = resources.map(|effect| LiveResource {
        physical_id: Some(effect.path.to_lowercase()),
        logical_id: effect.path,
        resource_type: effect.resource_type,
        status: status("CREATE_COMPLETE"),
        reason: None,
        is_retained: false,
    });
    let (template, resources) = (Some(stack.template.value().clone()), resources.collect());
    Observed { live: Some(live), template, before, resources, ..Observed::default() }
}

fn status(text: &str) -> Status {
    serde_json::from_value(text.into()).unwrap()
}

fn altered(mut seen: Observed, alter: impl FnOnce(&mut LiveStack)) -> Observed {
    alter(seen.live.as_mut().unwrap());
    seen
}

/// A change set that does this to one property of the queue.
fn queue_gets(kind: EffectKind, property: &str) -> Option<Preview> {
    let (path, resource_type) = ("Queue".to_owned(), "AWS::SQS::Queue".to_owned());
    let properties = vec![property.to_owned()];
    Some(Preview::Changes(vec![Effect { path, resource_type, kind, properties }]))
}

/// Compares titled plans with the test's snapshot.
macro_rules! assert_plans {
    ($plans:expr) => {{
        let text = $plans.map(|(title, plan)| format!("## {title}\n{plan}\n")).join("\n");
        insta::with_settings!({omit_expression => true}, { insta::assert_snapshot!(text) })
    }};
}

#[test]
fn a_new_stack_shows_its_resources_and_no_secret() {
    let spec = "terminationProtection: true\nstackTags: [{key: team, value: data}]\n\
                stackParameters: [{key: Password, value: hunter2}]";
    let plan = planned(spec, TEMPLATE, &Observed::default(), None);
    assert!(!plan.contains("hunter2"));
    assert_plans!([("create", plan)]);
}

#[test]
fn a_stack_that_is_as_described_has_no_step() {
    let template = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
    let plan = plan_with(&stack("", template), &deployed("", template), None, &Options::default());
    assert!(!plan.has_changes() && plan.steps.is_empty(), "{}", plan.outline());
}

#[test]
fn an_update_shows_what_its_change_set_says() {
    let (seen, longer) = (deployed("", TEMPLATE), "stackParameters: [{key: Timeout, value: 60}]");
    let renamed = TEMPLATE.replace("jobs", "work");
    let replaced = queue_gets(EffectKind::Lose(Fate::Replaced), "QueueName");
    let modified = queue_gets(EffectKind::Modify, "VisibilityTimeout");
    let described = format!("Description: other\n{TEMPLATE}");
    assert_plans!([
        ("in place", planned(longer, TEMPLATE, &seen, modified)),
        ("a replacement is a loss", planned("", &renamed, &seen, replaced)),
        ("nothing that is applied", planned("", &described, &seen, Some(Preview::Unchanged))),
    ]);
}

#[test]
fn with_no_change_set_the_templates_tell_what_they_can() {
    let seen = deployed("", TEMPLATE);
    let without_topic = TEMPLATE.replace("  Topic: {Type: AWS::SNS::Topic}\n", "");
    let retained = TEMPLATE.replace("SNS::Topic}", "SNS::Topic, DeletionPolicy: Retain}");
    assert_plans!([
        ("edited", planned("", &TEMPLATE.replace("jobs", "work"), &seen, None)),
        ("dropped", planned("", &without_topic, &seen, None)),
        ("dropped and retained", planned("", &without_topic, &deployed("", &retained), None)),
    ]);
}

#[test]
fn only_the_tags_that_we_set_are_dropped() {
    let ours = deployed("stackTags: [{key: team, value: data}]", TEMPLATE);
    let seen = altered(ours, |live| drop(live.tags.insert("theirs".into(), "1".into())));
    let retagged = || queue_gets(EffectKind::Modify, "Tags");
    assert_plans!([
        ("dropped", planned("stackTags: []", TEMPLATE, &seen, retagged())),
        ("left out", planned("", TEMPLATE, &seen, Some(Preview::Unchanged))),
    ]);
}

#[test]
fn protection_changes_with_no_update() {
    let (seen, unchanged) = (deployed("", TEMPLATE), Some(Preview::Unchanged));
    assert_plans!([("on", planned("terminationProtection: true", TEMPLATE, &seen, unchanged))]);
}

#[test]
fn each_status_has_its_way_forward() {
    let statuses = [
        "REVIEW_IN_PROGRESS",
        "UPDATE_IN_PROGRESS",
        "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
        "ROLLBACK_COMPLETE",
        "UPDATE_FAILED",
        "UPDATE_ROLLBACK_FAILED",
        "UPDATE_ROLLBACK_COMPLETE",
        "DELETE_FAILED",
    ];
    assert_plans!(statuses.map(|text| {
        let seen = altered(deployed("", TEMPLATE), |live| live.status = status(text));
        (text, planned("", TEMPLATE, &seen, Some(Preview::Unchanged)))
    }));
}

#[test]
fn a_stack_that_is_not_ours_is_refused_until_adopted() {
    let theirs = altered(deployed("", TEMPLATE), |live| live.tags.clear());
    let nested = altered(theirs.clone(), |live| live.is_nested = true);
    let (stack, adopt) = (stack("", TEMPLATE), Options { adopt: true, ..Options::default() });
    let adopted = |seen| outline(&plan_with(&stack, seen, Some(Preview::Changes(vec![])), &adopt));
    assert_plans!([
        ("untagged", planned("", TEMPLATE, &theirs, None)),
        ("adopted", adopted(&theirs)),
        ("nested", adopted(&nested)),
    ]);
}

#[test]
fn what_holds_a_stack_up_is_named() {
    let seen = deployed("", TEMPLATE);
    let imported = Observed { left_importers: vec!["app".to_owned()], ..seen.clone() };
    let from = "stackParameters: [{key: Timeout, valueFrom: {configMapKeyRef: {name: a, key: b}}}]";
    assert_plans!([
        ("suspended", planned("suspend: true", TEMPLATE, &seen, None)),
        ("an export in use", planned("", TEMPLATE, &imported, None)),
        ("a value in the cluster", planned(from, TEMPLATE, &Observed::default(), None)),
    ]);
}

#[test]
fn a_deletion_lists_what_goes_and_what_stays() {
    let (stack, options) = (stack("", TEMPLATE), Options::default());
    let deletion = |seen: &Observed, importers: &[String]| {
        let object = stack.object.as_ref();
        outline(&delete(("shop", REGION), object, (seen, importers), &options, Vec::new()))
    };
    let mut seen = deployed("terminationProtection: true", TEMPLATE);
    seen.resources[0].is_retained = true;
    assert_plans!([
        ("protected", deletion(&seen, &[])),
        ("imported", deletion(&seen, &["app".to_owned()])),
        ("not ours", deletion(&altered(seen.clone(), |live| live.tags.clear()), &[])),
        ("gone", deletion(&Observed::default(), &[])),
    ]);
}

#[test]
fn resources_are_skipped_or_retained_only_where_the_stack_is_stuck() {
    let asked = |verb: StackVerb, text| {
        let seen = altered(deployed("", TEMPLATE), |live| live.status = status(text));
        let plan = verb.plan(("shop", REGION), (&seen, &[]), &Options::default());
        (text, plan.map_or_else(|failure| failure.message, |plan| outline(&plan)))
    };
    let queue = || vec!["Queue".to_owned()];
    assert_plans!([
        asked(StackVerb::Recover { skip: queue() }, "UPDATE_ROLLBACK_FAILED"),
        asked(StackVerb::Recover { skip: queue() }, "UPDATE_FAILED"),
        asked(StackVerb::Recover { skip: Vec::new() }, "ROLLBACK_COMPLETE"),
        asked(StackVerb::Delete { retain: queue() }, "DELETE_FAILED"),
        asked(StackVerb::Delete { retain: queue() }, "CREATE_COMPLETE"),
    ]);
}

#[test]
fn a_new_logical_id_for_a_named_table_is_refused_as_one_resource() {
    let table = "Resources: {Table: {Type: AWS::DynamoDB::Table, Properties: {TableName: orders}}}";
    let [before, after] = [table, &table.replace("{Table:", "{Orders:")]
        .map(|template| stack("", template).evaluated(Some(REGION)));
    let edit = Edit { stack: "shop", region: REGION, before: &before, after: &after };
    let refusals = taken_names(&[edit]).concat();
    let said: String = refusals.iter().map(|it| format!("{} {}", it.reason, it.hint)).collect();
    assert!(
        said.contains("look like one resource")
            && said.contains("moved: [{from: Table, to: Orders}]"),
        "{said}"
    );
}

#[test]
fn errors_in_the_manifest_and_the_template_are_shown_together() {
    let template = "Parameters:\n  Env: {Type: String, AllowedValues: [dev, prod]}\n  Size: {Type: Number}\nResources:\n  Queue: {type: AWS::SQS::Queue}\nOuputs: {}\n";
    let spec = "stackName: my_stack\ninterval: often\nstackParameters: [{key: Env, value: prd}]\nstacktags: []";
    let (_, problems) = read(spec, template);
    let errors = problems.iter().filter(|it| !it.is_warning()).map(|it| it.location().unwrap());
    let places =
        errors.map(|at| format!("{}:{}", at.file().rsplit('/').next().unwrap(), at.line()));
    assert_eq!(
        places.collect::<Vec<_>>(),
        ["it.yaml:6", "it.yaml:7", "it.yaml:8", "it.yaml:8", "it.yaml:9", "t.yaml:5", "t.yaml:6"],
        "{problems}"
    );
}

#[test]
fn a_value_that_kubernetes_would_respell_needs_quotes_in_an_object_for_the_controller() {
    let given = |value| format!("stackParameters: [{{key: Timeout, value: {value}}}]\n");
    let source = "sourceRef: {kind: GitRepository, name: templates}";
    stack(&given("040"), TEMPLATE);
    stack(&(given("40") + source), TEMPLATE);
    let (_, problems) = read(&(given("040") + source), TEMPLATE);
    let error = "would not store `spec.stackParameters[0].value` as it is written";
    assert!(problems.has_errors() && problems.to_string().contains(error), "{problems}");
}

#[test]
fn a_group_whose_update_policy_rolls_says_so() {
    let template = |policy: &str, version: u8| {
        format!(
            "Resources:\n  Group:\n    Type: AWS::AutoScaling::AutoScalingGroup\n    UpdatePolicy: {{{policy}}}\n    Properties: {{LaunchTemplate: {{Version: {version}}}}}"
        )
    };
    let rolls = |policy| {
        let seen = deployed("", &template(policy, 1));
        planned("", &template(policy, 2), &seen, None).contains("replaces every instance")
    };
    assert_eq!(["AutoScalingRollingUpdate: {}", ""].map(rolls), [true, false]);
}

#[test]
fn only_the_part_of_a_value_that_awaits_an_output_is_unknown() {
    let template = "Parameters: {In: {Type: String}}\nResources: {Topic: {Type: AWS::SNS::Topic}}";
    let seen = deployed("stackParameters: [{key: In, value: a}]", template);
    let spec =
        "stackParameters: [{key: In, valueFrom: {stackOutput: {stackName: up, outputKey: Out}}}]";
    let tags = "Topic, Properties: {Tags: [{Key: fixed, Value: !Ref In}]}}";
    let (stack, options) = (&stack(spec, &template.replace("Topic}", tags)), &Options::default());
    let up = plan_with(&self::stack("", TEMPLATE), &Observed::default(), None, options);
    let mut sources = Sources::default();
    let source = Source::Changing(up.steps[0].id.clone(), None);
    sources.stacks.insert((REGION.to_owned(), "up".to_owned()), source);
    let (seen, needs) = (&seen, Prerequisites::default());
    let planner =
        Planner { stack, region: REGION, seen, options, refusals: &[], needs, can_replan: false };
    let plan = planner.prepare(&sources).unwrap().decide(None, &mut sources).0;
    assert_eq!(
        plan.sections[0].changes[1].fields[0].after,
        serde_json::json!([{"Key": "fixed", "Value": "(known after apply)"}])
    );
}
