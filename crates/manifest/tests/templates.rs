//! CloudFormation templates.

#![allow(clippy::unwrap_used)]

mod common;

use keelctl_manifest::FieldPath;
use keelctl_manifest::template::Template;
use serde_json::json;

#[test]
fn short_tags_take_their_long_form() {
    let text = "a: !GetAtt Db.Endpoint.Address\nb: !If [c, !Ref 1, !GetAZs '']\n\
                c: !Base64 {Fn::GetAtt: A.B}\nd: !Condition c\ne: !GetAZs\n";
    let template = Template::parse("t.yaml", &format!("\u{feff}{text}")).unwrap();
    let expected = json!({
        "a": {"Fn::GetAtt": ["Db", "Endpoint.Address"]},
        "b": {"Fn::If": ["c", {"Ref": "1"}, {"Fn::GetAZs": ""}]},
        "c": {"Fn::Base64": {"Fn::GetAtt": ["A", "B"]}},
        "d": {"Condition": "c"},
        "e": {"Fn::GetAZs": ""},
    });
    assert_eq!(template.value(), &expected);
    assert_eq!(template.text(), text);
    assert_eq!(template.locate(&FieldPath::dotted("d.Condition")).line(), 4);
}

#[test]
fn scalars_are_typed_by_yaml_1_1() {
    let text = "a: [yes, 'yes', 0, -1, 1.5, 010, 012345678901, 2010-09-09, 1.2.3, !!str 1, 1e3, ~]";
    assert_eq!(
        Template::parse("t.yaml", text).unwrap().value()["a"],
        json!([
            true,
            "yes",
            0,
            -1,
            1.5,
            8,
            "012345678901",
            "2010-09-09",
            "1.2.3",
            "1",
            "1e3",
            null
        ])
    );
}

#[test]
fn what_is_not_one_mapping_is_refused() {
    for text in ["", "[]", "a: 1\n---\nb: 1", "a: 1\na: 2", "a: ["] {
        assert!(Template::parse("t.yaml", text).is_err(), "{text}");
    }
}

#[test]
#[ignore = "needs data"]
fn yaml_templates_equal_their_json_twins() {
    let folder = common::shared_data("cloudformation");
    let mut compared = 0;
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let yaml = Template::read(&path).unwrap();
            let twin = Template::read(&path.with_extension("json")).unwrap();
            assert_eq!(yaml.value(), twin.value(), "{}", path.display());
            let one_line = Template::parse("t.json", &twin.value().to_string()).unwrap();
            assert_eq!(one_line.value(), twin.value(), "{}", path.display());
            compared += 1;
        }
    }
    assert_eq!(compared, 85);
}
