//! Which moves are due, and the templates of the stages.

use keelctl_manifest::template::editable;
use serde_json::{Value, json};

use super::{Holder, Holders, Stage, arrivals, import_hint, import_template, next_stage};
use crate::evaluate::entries;
use crate::nested::parsed;
use crate::{Import, LiveResource, LiveStack, Move, Status};

fn holder(name: &str, text: &str) -> (String, Holder) {
    let live = LiveStack {
        name: name.to_owned(),
        id: format!("arn:aws:cloudformation:us-west-2:123456789012:stack/{name}/1"),
        status: Status::new("CREATE_COMPLETE"),
        parameters: [("Days", "7"), ("Key", "****")]
            .map(|(a, b)| (a.to_owned(), b.to_owned()))
            .into(),
        outputs: [("Site".to_owned(), "http://site".to_owned())].into(),
        ..LiveStack::default()
    };
    let template = parsed(text);
    let resources = entries(&template["Resources"]).map(|(id, it)| LiveResource {
        logical_id: id.clone(),
        physical_id: Some(id.to_lowercase()),
        resource_type: it["Type"].as_str().unwrap().to_owned(),
        status: Status::new("CREATE_COMPLETE"),
        reason: None,
        is_retained: false,
    });
    (name.to_owned(), Holder::new(live, &crate::as_returned(text), &template, resources.collect()))
}

fn entry(stack: &str, from: &str, to: &str) -> Move {
    Move { stack: stack.to_owned(), from: from.to_owned(), to: to.to_owned() }
}

fn buckets(ids: &str) -> Value {
    json!({"Resources": Value::from_iter(ids.chars().map(|id| (id.to_string(), json!({"Type": "AWS::S3::Bucket"}))))})
}

#[test]
fn an_entry_is_due_only_while_its_source_is_deployed_and_its_target_is_not() {
    let entries = [entry("s", "A", "B"), entry("s", "B", "C")];
    for (deployed, wanted, due) in [
        ("A", "C", "AC"),
        ("B", "C", "BC"),
        ("C", "C", ""),
        ("X", "C", ""),
        ("AC", "AC", ""),
        ("A", "BC", "AB"),
        ("AB", "BC", "BC AB"),
        ("A", "X", ""),
    ] {
        let holders = Holders::from([holder("s", &buckets(deployed).to_string())]);
        let moves = arrivals("s", &entries, &buckets(wanted), &holders);
        let moves: Vec<_> = moves.iter().map(|it| format!("{}{}", it.from, it.to)).collect();
        assert_eq!(moves.join(" "), due, "{deployed} to {wanted}");
    }
}

const OLD: &str = "\
Parameters: {Days: {Type: Number}, Key: {Type: String, NoEcho: true}}
Conditions: {Long: !Equals [!Ref Days, 30]}
Outputs:
  Site: {Value: !Sub '${A.WebsiteURL}'}
Resources:
  A:
    Type: AWS::S3::Bucket
    DependsOn: Logs
    Properties: {BucketName: !Sub '${AWS::StackName}-é', Days: !Ref Days, Class: !If [Long, cold, !Ref AWS::NoValue], To: !Ref Logs, V: 1.10}
  Logs: {Type: AWS::S3::Bucket}
  User:
    Type: AWS::IAM::Role
    DependsOn: [A, Logs]
    Properties: {Reads: !Sub '${A.Arn}/${!A}', Name: !Ref A}
";

fn stage(old: &str, into: &str) -> Stage {
    let holders = Holders::from([holder("old", old), holder("new", &buckets("X").to_string())]);
    next_stage(into, (&[entry("old", "A", "B")], &buckets("B")), &holders, &mut Default::default())
}

fn templates(stage: Stage) -> Vec<String> {
    let Stage::Refactor(refactor) = stage else { panic!("{stage:?}") };
    refactor.stacks.into_iter().map(|it| it.template).collect()
}

#[test]
fn a_rename_rewrites_every_reference_and_nothing_else() {
    let renamed = OLD
        .replace("  A:", "  B:")
        .replace("${A.", "${B.")
        .replace("[A,", "[B,")
        .replace("Ref A}", "Ref B}");
    let sent = &templates(stage(OLD, "old"))[0];
    assert_eq!(parsed(sent), parsed(&renamed));
    assert!(sent.contains("1.10"));
}

#[test]
fn a_move_leaves_on_each_side_the_values_that_it_has_now() {
    let sent = templates(stage(OLD, "new"));
    let (old, new) = (parsed(&sent[0]), parsed(&sent[1]));
    let properties = json!({"BucketName": "old-é", "Days": "7", "To": "logs", "V": 1.1});
    assert_eq!(new["Resources"]["B"], json!({"Type": "AWS::S3::Bucket", "Properties": properties}));
    let user = &old["Resources"]["User"];
    assert_eq!(
        user["Properties"],
        json!({"Reads": {"Fn::Sub": "arn:aws:s3:::a/${!A}"}, "Name": "a"})
    );
    assert_eq!(
        (&user["DependsOn"], &old["Outputs"]["Site"]["Value"]),
        (&json!(["Logs"]), &json!("http://site"))
    );
    assert!(old["Resources"]["A"].is_null());
}

#[test]
fn what_cannot_be_carried_over_is_refused_by_name() {
    for (old, new, reason) in [
        ("Days: !Ref Days, Class", "Days: !Ref Key, Class", "the NoEcho parameter Key"),
        ("${A.Arn}", "${A.DomainName}", "User stays in stack old, and reads A.DomainName"),
        ("Type: AWS::S3::Bucket\n", "Type: AWS::SQS::Queue\n", "which is a AWS::SQS::Queue"),
    ] {
        let Stage::Refuse(refusal) = stage(&OLD.replace(old, new), "new") else { panic!("{new}") };
        assert!(refusal.reason.contains(reason), "{}", refusal.reason);
    }
}

#[test]
fn an_import_leaves_what_reads_a_new_resource_to_the_update() {
    let import =
        Import { logical_id: "A".to_owned(), resource_type: String::new(), identifier: [].into() };
    let template = import_template(buckets("X"), &editable(OLD), &[import], |id| id == "X");
    let resource = &template["Resources"]["A"];
    assert!(resource["DependsOn"].is_null() && resource["Properties"]["To"].is_null());
    assert_eq!(
        (&resource["DeletionPolicy"], &resource["Properties"]["Days"]),
        (&json!("Retain"), &json!({"Ref": "Days"}))
    );
    assert!(template["Conditions"]["Long"].is_object() && template["Resources"]["Logs"].is_null());
}

#[test]
fn the_hint_for_a_taken_name_has_what_an_import_knows_it_by() {
    let template = json!({"Resources": {
        "Jobs": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "jobs"}},
        "Files": {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": "obs"}},
    }});
    let hint =
        import_hint(&template, "with identifier 'https://sqs/1/jobs' already exists.").unwrap();
    assert!(hint.ends_with(
        r#"imports: [{logicalId: Jobs, identifier: {QueueUrl: "https://sqs/1/jobs"}}]"#
    ));
}
