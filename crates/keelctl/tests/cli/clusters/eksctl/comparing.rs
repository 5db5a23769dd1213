//! Each example, made once by each tool. What differs must be listed in `docs/eksctl.md`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Eksctl, facts, has_empty_plan};
use crate::clusters::every_example::Example;
use crate::clusters::surroundings::{Theirs, each};
use crate::support::{eventually, repository, side_by_side};

/// eksctl mostly sleeps.
const AT_ONCE: usize = 23;

/// The patterns in the last column of the table of differences.
fn listed() -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/eksctl.md")).unwrap();
    let (_, section) = page.split_once("## Differences").unwrap();
    let rows = section.split("\n## ").next().unwrap().lines().filter(|it| it.starts_with('|'));
    let cells = rows.filter_map(|row| row.rsplit('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

/// The example, with what each tool would choose for itself written into it.
fn pinned(example: &Example) -> Theirs {
    let cloud = example.prepare();
    let mut file: Value = serde_saphyr::from_str(&cloud.read("it.yaml")).unwrap();
    if file["availabilityZones"].is_null() && file["vpc"]["subnets"].is_null() {
        let letters = match example.region() {
            "ap-northeast-1" | "us-west-1" => "ac",
            _ => "abc",
        };
        let zones = letters.chars().map(|letter| format!("{}{letter}", example.region()));
        file["availabilityZones"] = zones.collect();
    }
    if file["metadata"]["version"].is_null() {
        file["metadata"]["version"] = "1.34".into();
    }
    cloud.write("it.yaml", file.to_string());
    cloud.control("POST", "local-issuers", "");
    cloud
}

/// Each begins with the tool whose cluster alone it is true of.
fn differences(eksctl: &Eksctl, example: &Example) -> Vec<String> {
    let cloud = pinned(example);
    eksctl.create(&cloud).ok();
    // eksctl ends without waiting for its last add-ons.
    let is_creating = || each(&cloud, "EKS::Addon", "Status").iter().any(|it| it == "CREATING");
    eventually("eksctl's add-ons are made", || (!is_creating()).then_some(()));
    let theirs = facts::of(&cloud);
    has_empty_plan(&cloud);

    let cloud = pinned(example);
    cloud.apply().ok();
    let ours = facts::of(&cloud);
    let only = |tool: &str, facts: BTreeSet<String>| {
        facts.iter().map(|fact| format!("{tool} {fact}")).collect::<Vec<_>>()
    };
    [only("eksctl", &theirs - &ours), only("keelctl", &ours - &theirs)].concat()
}

#[test]
#[ignore = "needs data, eksctl"]
fn each_example_is_taken_over_and_is_the_same_cluster_from_either_tool() {
    let (eksctl, mut examples) = (Eksctl::find(), Example::all());
    examples.retain(Example::suits_eksctl);
    let found = side_by_side(
        AT_ONCE,
        &examples,
        |example| example.name.clone(),
        |example| differences(&eksctl, example),
    );

    let listed = listed();
    let mut is_used: BTreeMap<_, _> = listed.iter().map(|pattern| (pattern, false)).collect();
    let mut unlisted = String::new();
    for (example, differences) in examples.iter().zip(&found) {
        for difference in differences.iter().flatten() {
            match listed.iter().find(|it| WildMatch::new(it).matches(difference)) {
                Some(pattern) => drop(is_used.insert(pattern, true)),
                None => unlisted += &format!("{}: {difference}\n", example.name),
            }
        }
    }
    assert!(unlisted.is_empty(), "fix these, or list them with their reasons:\n{unlisted}");
    assert!(found.iter().all(Option::is_some), "an example failed");
    is_used.retain(|_, is_used| !*is_used);
    assert_eq!(is_used, BTreeMap::new(), "these no longer differ");
}
