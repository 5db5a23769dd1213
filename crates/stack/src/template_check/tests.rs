use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;
use serde_json::json;

use super::{broken_constraint, check};
use crate::evaluate::Scope;

/// Ends inside `Resources`, on line 10.
const HEAD: &str = "\
Parameters:
  Stage: {Type: String}
  Open: {Type: String}
Mappings: {Sizes: {prod: {Disk: 100}}}
Conditions:
  IsDev: !Equals [!Ref Stage, dev]
  IsOpen: !Equals [!Ref Open, x]
Resources:
  Queue: {Type: AWS::SQS::Queue}
  Debug: {Type: AWS::SQS::Queue, Condition: IsDev}
";

fn faults(text: &str) -> String {
    let (template, mut problems) = (Template::parse("t", text).unwrap(), Problems::default());
    let values = [("Stage".to_owned(), "prod".to_owned())].into();
    check(&template, &Scope::new(template.value(), &values, "shop", None), &mut problems);
    problems.to_string()
}

fn reading(value: &str) -> String {
    format!("{HEAD}  It:\n    Type: AWS::SNS::Topic\n    Properties:\n      DisplayName: {value}\n")
}

#[test]
fn each_fault_has_its_line_and_the_nearest_name() {
    let values = [
        "!Ref Stge",
        "!Ref AWS::Regoin",
        "!GetAtt Queu.Arn",
        "!GetAtt Queue",
        "!GetAtt Stage.Arn",
        "!Sub 'cd ${HOME}'",
        "!Sub ['${A}${Queu.Arn}', {A: !Ref Nope}]",
        "!Sbu x",
        "!If [IsDve, a, b]",
        "!If [IsDev, a]",
        "!Ref Debug",
        "!Ref It",
        "!FindInMap [Size, prod, Disk]",
        "!FindInMap [Sizes, !Ref Stage, Dsk]",
        "!If [IsDev, !Ref Stge, b]",
    ];
    let rule = "Rules:\n  Small:\n    Assertions:\n      - Assert: !Contains [[dev, test], !Ref Stage]\n        AssertDescription: Not in prod.";
    let entries = [
        "  It: {Type: AWS::SNS::Topic, DependsOn: [Queue, Queu]}",
        "  It: {Type: AWS::SNS::Topic, Condition: IsDve}",
        "  It: {Type: AWS::SNS::Topic, Propertes: {}, DeletionPolicy: retain}",
        "  my-topic: {Type: AWS::SNS::Topic}",
        "Outputs: {Url: {Value: !Ref Debug}, Bare: {Valeu: x}}",
        rule,
    ];
    let conditions =
        ["!Not [!Condition IsOpen]", "!Not [!Condition IsDve]", "!Equals [!Ref Queue, x]"];
    let cases = (values.map(|it| (it, reading(it))).into_iter())
        .chain(entries.map(|it| (it, format!("{HEAD}{it}"))))
        .chain(conditions.map(|it| (it, HEAD.replace("!Equals [!Ref Open, x]", it))));
    let text: String =
        cases.map(|(title, it)| format!("## {}\n{}\n", title.trim(), faults(&it))).collect();
    insta::with_settings!({omit_expression => true}, { insta::assert_snapshot!(text) });
}

#[test]
fn what_cloudformation_takes_is_no_fault() {
    for value in [
        "!Sub '${!HOME} ${ Queue.Arn } ${AWS::URLSuffix}'",
        "!Sub ['${A}', {A: !Ref Queue}]",
        "!If [IsDev, !Ref Debug, !Ref AWS::NoValue]",
        "!If [IsOpen, !Ref Debug, !Ref It]",
        "!FindInMap [Sizes, !Ref Open, Disk]",
        "{Condition: Anything, Ref: Anything}",
        "!Ref StoreBucket\n  Store: {Type: Org::S3::Store::MODULE}",
        "!GetAtt ItRole.Arn\nTransform: AWS::Serverless-2016-10-31",
    ] {
        assert_eq!(faults(&reading(value)), "", "{value}");
    }
}

#[test]
fn a_value_is_held_to_its_constraints_up_to_their_limits() {
    let (number, text, list) = ("Number", "String", "CommaDelimitedList");
    let unknown = keelctl_manifest::stand_in("x");
    for (declaration, taken, refused) in [
        (json!({"Type": number, "MaxValue": 100}), "100", "500"),
        (json!({"Type": number, "MinValue": "1"}), "1", "0.5"),
        (json!({"Type": number, "AllowedValues": [1, 7]}), "7", "3"),
        (json!({"Type": number}), unknown.as_str(), "many"),
        (json!({"Type": "List<Number>"}), "1, 2", "1,b"),
        (json!({"Type": text, "MaxLength": 3}), "été", "four"),
        (json!({"Type": text, "MinLength": 1}), "a", ""),
        (json!({"Type": text, "AllowedPattern": "a|[0-9]+"}), "12", "a1"),
        (json!({"Type": text, "AllowedPattern": "[0-9]+"}), &format!("x-{unknown}"), "x"),
        (json!({"Type": text, "AllowedValues": [true, false]}), "yes", "maybe"),
        (json!({"Type": text, "AllowedValues": [1.1, 8]}), "1.10", "1.2"),
        (json!({"Type": list, "AllowedValues": ["a", "b"]}), "a, b", "a,hunter2"),
    ] {
        let broken = |value| broken_constraint(("It", &declaration), value, true);
        assert_eq!(broken(taken), None, "{declaration}");
        let (message, help) = broken(refused).unwrap_or_else(|| panic!("{declaration}"));
        assert!(!(message + &help).contains("hunter2"));
    }
    for java in [r"\p{L}+", r"(?!x).*", r"\<a\>", "[a-z&&[^b]]"] {
        let declaration = json!({"Type": text, "AllowedPattern": java});
        assert_eq!(broken_constraint(("It", &declaration), "<a>", false), None);
    }
}
