//! A file with one value at or over a limit either fails to plan, or applies. The sandbox holds every
//! request and resource to the lengths, patterns and enums of botocore's models.

use std::fs;

use serde_json::Value;

use super::file::{File, assemble};
use super::{APPLY, Random, cloud, for_each_seed};
use crate::support::{Cloud, Home, Server, repository, tool};

/// Parts of a file, in which `TEXT` or `NUMBER` stands for the value. `one` is a group of either kind.
const PLACES: &str = "
- {metadata: {tags: {TEXT: a}}}
- {metadata: {tags: {a: TEXT}}}
- {one: {name: TEXT}}
- {one: {name: TEXT, iam: {withAddonPolicies: {externalDNS: true, certManager: true}}}}
- {one: {labels: {a: TEXT}}}
- {one: {labels: {TEXT: a}, propagateASGTags: true}}
- {one: {taints: [{key: a, value: TEXT, effect: NoSchedule}]}}
- {one: {taints: [{key: TEXT, effect: NoSchedule}]}}
- {one: {tags: {TEXT: a}}}
- {one: {tags: {a: TEXT}}}
- {one: {instanceName: TEXT}}
- {one: {instanceType: TEXT}}
- {one: {iam: {instanceRoleName: TEXT}}}
- {one: {iam: {instanceRoleARN: 'arn:aws:iam::123456789012:role/TEXT'}}}
- {one: {iam: {instanceRolePermissionsBoundary: 'arn:aws:iam::123456789012:policy/TEXT'}}}
- {one: {volumeEncrypted: true, volumeKmsKeyID: alias/TEXT}}
- {one: {volumeSize: NUMBER}}
- {one: {maxSize: NUMBER}}
- {one: {desiredCapacity: NUMBER}}
- {managedNodeGroups: [{name: a, updateConfig: {maxUnavailable: NUMBER}}]}
- {managedNodeGroups: [{name: a, nodeRepairConfig: {enabled: true, maxParallelNodesRepairedCount: NUMBER}}]}
- {cloudWatch: {clusterLogging: {enableTypes: [api], logRetentionInDays: NUMBER}}}
- {addons: [{name: TEXT}]}
- {addons: [{name: coredns, version: TEXT}]}
- {addons: [{name: coredns, tags: {TEXT: a}}]}
- {addons: [{name: coredns, configurationValues: 'TEXT: 1'}]}
- {fargateProfiles: [{name: TEXT, selectors: [{namespace: a}]}]}
- {fargateProfiles: [{name: a, selectors: [{namespace: TEXT}]}]}
- {accessConfig: {accessEntries: [{principalARN: 'arn:aws:iam::123456789012:role/TEXT'}]}}
- {accessConfig: {accessEntries: [{principalARN: 'arn:aws:iam::123456789012:role/ci', kubernetesGroups: [TEXT]}]}}
- {iam: {withOIDC: true, serviceAccounts: [{metadata: {name: TEXT}, wellKnownPolicies: {externalDNS: true}}]}}
- {iam: {withOIDC: true, serviceAccounts: [{metadata: {name: a}, roleName: TEXT, wellKnownPolicies: {externalDNS: true}}]}}
- {iam: {withOIDC: true, serviceAccounts: [{metadata: {name: a}, attachPolicyARNs: ['arn:aws:iam::aws:policy/TEXT']}]}}
- addons: [{name: eks-pod-identity-agent}]
  iam: {podIdentityAssociations: [{namespace: TEXT, serviceAccountName: a, wellKnownPolicies: {externalDNS: true}}]}
- addons: [{name: eks-pod-identity-agent}]
  iam: {podIdentityAssociations: [{namespace: a, serviceAccountName: TEXT, wellKnownPolicies: {externalDNS: true}}]}
";
const LENGTHS: [usize; 14] = [1, 40, 63, 64, 65, 90, 100, 101, 127, 128, 129, 253, 256, 257];
const ODD: [&str; 10] = ["", "ci", "A_b", "a b", "-a", "a-", "a.b", "aws:a", "é", "a,b"];
const NUMBERS: [i32; 9] = [-1, 0, 1, 7, 100, 101, 451, 20_000, 70_000];

/// A file that has one place filled.
fn mutant(random: &mut Random) -> String {
    let places: Vec<Value> = serde_saphyr::from_str(PLACES).unwrap();
    let text = match random.below(2) {
        0 => "x".repeat(*random.one_of(&LENGTHS)),
        _ => (*random.one_of(&ODD)).to_owned(),
    };
    let number = random.one_of(&NUMBERS).to_string();
    let part = random.one_of(&places).to_string();
    let part = part.replace("TEXT", &text).replace("\"NUMBER\"", &number);
    let mut part: Value = serde_json::from_str(&part).unwrap();
    if let Some(mut group) = part.as_object_mut().unwrap().remove("one") {
        group.as_object_mut().unwrap().entry("name").or_insert("a".into());
        part[*random.one_of(&["managedNodeGroups", "nodeGroups"])] = vec![group].into();
    }
    assemble([&part])
}

/// Writes mutants until one plans, and returns how many did not.
fn first_that_plans(cloud: &Cloud, random: &mut Random) -> usize {
    let plans = |_: &usize| {
        cloud.write("it.yaml", mutant(random));
        let ran = cloud.without_writes(|| cloud.run("plan -f it.yaml --read-only"));
        assert!(matches!(ran.code, 0 | 1 | 3), "{ran}");
        ran.code == 0
    };
    (0..100).find(plans).unwrap()
}

#[test]
fn a_mutated_file_that_plans_also_applies() {
    for_each_seed(8, |random| {
        let cloud = cloud();
        if random.below(2) == 0 {
            cloud.write("it.yaml", assemble([]));
            cloud.run(APPLY).ok();
        }
        let stopped = first_that_plans(&cloud, random);
        let (file, ran) = (cloud.read("it.yaml"), cloud.run(APPLY));
        assert_eq!(ran.code, 0, "{file}\n{ran}");
        format!("{stopped} did not plan, and this applied: {file}")
    });
}

#[test]
#[ignore = "needs python"]
fn the_templates_of_random_files_pass_cfn_lint() {
    let (lint, templates) = (tool("python", "cfn-lint"), Home::offline());
    for_each_seed(8, |random| {
        let (cloud, folder) = (cloud(), templates.path(&random.seed.to_string()));
        match random.seed % 2 {
            0 => cloud.write("it.yaml", File::random(random).text()),
            _ => _ = first_that_plans(&cloud, random),
        }
        cloud.run(&format!("render -f it.yaml --out-dir {}", folder.display())).ok();
        cloud.read("it.yaml")
    });
    let folders = fs::read_dir(templates.path("")).unwrap();
    let folders = folders.filter_map(|it| fs::read_dir(it.unwrap().path().join("us-west-2")).ok());
    let files: Vec<_> = folders.flatten().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    let mut command = templates.command(&lint);
    command.args(["--non-zero-exit-code", "error", "--regions", "us-west-2", "--template"]);
    Server::start(command.args(files)).finish().ok();
}

#[test]
#[ignore = "needs python"]
fn the_limits_of_the_sandbox_are_those_of_botocore() {
    let home = Home::offline();
    let mut command = home.command(tool("python", "python"));
    command.arg(repository().join("scripts/api_limits.py")).arg("--check");
    Server::start(&mut command).finish().ok();
}
