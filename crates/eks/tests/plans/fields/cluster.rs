//! The fields outside node groups, one plan each.

use keelctl_eks::Options;
use serde_json::{Value, json};

use super::cases::Case;
use super::paths::{fields_in, set};
use super::schema::our_fields;
use crate::support::{Cloud, Outcome, Snapshot};

/// What people see of a plan, and the templates that an apply of it would send.
fn effect(outcome: &Outcome) -> Value {
    json!([outcome.plan.sections, outcome.templates])
}

fn walk(name: &str) {
    let case = Case::all().into_iter().find(|case| case.name == name).unwrap();
    let (given, mut base) = (case.given.as_ref().map(Value::to_string), case.document());
    let cloud = Cloud::new(&format!("fields_{name}"), given.as_deref(), base.clone(), !case.is_new);
    if !case.is_new {
        assert_eq!(cloud.unchanged().actions(), [""; 0]);
    }
    case.pending.iter().for_each(|(path, value)| set(&mut base, path, value));
    let plan = |text: &str| cloud.plan_text(text, &Options::default(), |_| {});
    let with = |path: &str, value| {
        let mut file = base.clone();
        set(&mut file, path, value);
        format!("{file:#}")
    };
    let before = plan(&format!("{base:#}"));
    assert_eq!(effect(&plan(&format!("{base:#}"))), effect(&before), "the plan changes by itself");

    let (marks, mut faults, mut snapshot) = (our_fields(), Vec::new(), Snapshot::against(&before));
    for (path, value) in &case.fields {
        let after = plan(&with(path, value));
        snapshot.add(&format!("{path}: {value}"), &after);
        let field = fields_in(path, &Value::Null).remove(0);
        let mark = marks.iter().find(|it| it.path == field).and_then(|it| it.edit.as_deref());
        let is_new = case.is_new || ["metadata.name", "metadata.region"].contains(&path.as_str());
        if after.problems.has_errors() || effect(&after) == effect(&before) {
            faults.push(format!("{path} does not change the plan: {after}"));
        } else if mark == Some("refused") && !is_new && !after.is_refused() {
            faults.push(format!("{path} is marked as refused: {after}"));
        }
    }
    for (path, value) in &case.installs {
        let after = plan(&with(path, value));
        if after.problems.has_errors() {
            faults.push(format!("{path} is not accepted: {after}"));
        }
    }
    for (path, value) in &case.rejects {
        let (text, key) = (with(path, value), path.rsplit('.').next().unwrap());
        let after = plan(&text);
        let names_it = after.problems.iter().find(|it| !it.is_warning()).is_some_and(|error| {
            let line = text.lines().nth(error.location().map_or(0, |it| it.line() - 1)).unwrap();
            line.contains(&format!("\"{key}\"")) || error.message().contains(key)
        });
        if !names_it {
            faults.push(format!("{path} is not refused by name: {after}"));
        }
    }
    for (path, value) in &case.warns {
        let (after, key) = (plan(&with(path, value)), path.rsplit('.').next().unwrap());
        let warning = format!("`{key}` has no effect");
        if !after.problems.iter().any(|it| it.is_warning() && it.message().contains(&warning)) {
            faults.push(format!("{path} gets no warning: {after}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_plans!(name, snapshot);
}

macro_rules! cases {
    ($($name:ident)*) => {
        $(#[test] fn $name() { walk(stringify!($name)) })*

        #[test]
        fn each_case_is_run() {
            let names: Vec<_> = Case::all().into_iter().map(|case| case.name).collect();
            assert_eq!(names, [$(stringify!($name)),*]);
        }
    };
}

cases!(own_vpc their_vpc ipv6 roles_for_pods addons access workloads creation updates rejected);
