//! The checks of a node group's security groups, role and SSH access that need no cloud.

use keelctl_aws::is_iam_arn;
use keelctl_manifest::FieldPath;

use super::group::NodeGroup;
use super::nested::{GroupIam, Ssh};
use super::ssh_key::PublicKey;
use crate::Checker;
use crate::iam::check::whole_statements;
use crate::nodegroup::model::NodeRoleSource;
use crate::values::given;

/// Whether `text` is an EC2 ID with this prefix.
pub fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix)
        .is_some_and(|hex| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

pub fn check_security_groups(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some(groups) = &group.security_groups else { return };
    check_security_group_ids(checker, &path.key("attachIDs"), group.attached_security_groups());
    for (field, is_on) in [("withLocal", groups.with_local), ("withShared", groups.with_shared)] {
        if group.is_managed() && is_on == Some(true) {
            let help = "Its nodes get the cluster's security group.";
            checker.fault(&path.key(field), format!("a managed group cannot have `{field}`"), help);
        }
    }
    let opens_ssh = group.ssh.as_ref().is_some_and(Ssh::is_allowed);
    if !group.is_managed() && groups.with_local == Some(false) && opens_ssh {
        let message = "with no security group of its own, the SSH port is not opened";
        checker.warn(&path.key("withLocal"), message, "Open it in one that you attach.");
    }
}

fn check_security_group_ids(checker: &mut Checker, path: &FieldPath, ids: &[String]) {
    for (index, id) in ids.iter().enumerate().filter(|(_, id)| !is_id(id, "sg-")) {
        let help = "Write it like sg-0123abcd.";
        checker.fault(&path.index(index), format!("`{id}` is not a security group's ID"), help);
    }
}

pub fn check_node_role(checker: &mut Checker, path: &FieldPath, iam: &GroupIam, is_managed: bool) {
    for (field, arn, kind) in [
        ("instanceRoleARN", &iam.instance_role_arn, "role"),
        ("instanceProfileARN", &iam.instance_profile_arn, "instance-profile"),
        ("instanceRolePermissionsBoundary", &iam.instance_role_permissions_boundary, "policy"),
    ] {
        if let Some(arn) = given(arn).filter(|arn| !is_iam_arn(arn, kind)) {
            let help = format!("Write it like arn:aws:iam::123456789012:{kind}/name.");
            checker.fault(&path.key(field), format!("`{arn}` is not such an ARN"), help);
        }
    }
    if is_managed && given(&iam.instance_profile_arn).is_some() {
        let message = "a managed group cannot have `instanceProfileARN`";
        checker.fault(&path.key("instanceProfileARN"), message, "Give instanceRoleARN.");
    }
    let is_name = |name: &str| {
        name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c))
    };
    if given(&iam.instance_role_name).is_some_and(|name| !is_name(name)) {
        let help = "Use at most 64 letters, digits and + = , . @ _ -";
        checker.fault(&path.key("instanceRoleName"), "IAM would refuse this name", help);
    }
    let for_own_role = [
        ("instanceRoleName", given(&iam.instance_role_name).is_some()),
        (
            "instanceRolePermissionsBoundary",
            given(&iam.instance_role_permissions_boundary).is_some(),
        ),
        ("attachPolicy", iam.attach_policy.is_some()),
        ("attachPolicyARNs", iam.attach_policy_arns.as_ref().is_some_and(|arns| !arns.is_empty())),
        (
            "withAddonPolicies",
            iam.with_addon_policies.is_some_and(|it| it.grants() != Default::default()),
        ),
    ];
    for (field, _) in for_own_role
        .into_iter()
        .filter(|(_, is_set)| *is_set && !NodeRoleSource::of(iam).is_in_stack())
    {
        let message = format!("`{field}` cannot go with a role of your own");
        checker.fault(&path.key(field), message, "keelctl does not change that role. Remove one.");
    }
}

pub fn check_iam(checker: &mut Checker, path: &FieldPath, group: &NodeGroup) {
    let Some(iam) = &group.iam else { return };
    check_node_role(checker, path, iam, group.is_managed());
    for (index, arn) in iam.attach_policy_arns.iter().flatten().enumerate() {
        if !is_iam_arn(arn, "policy") {
            let help = "Write it like arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy.";
            let message = format!("`{arn}` is not a policy's ARN");
            checker.fault(&path.key("attachPolicyARNs").index(index), message, help);
        }
    }
    if iam.attach_policy.as_ref().is_some_and(|policy| !policy.contains_key("Statement")) {
        let help = "Give a whole IAM policy document.";
        checker.fault(&path.key("attachPolicy"), "this policy has no `Statement`", help);
    } else if let Some(policy) = &iam.attach_policy {
        whole_statements(checker, &path.key("attachPolicy"), policy);
    }
}

pub fn check_ssh(checker: &mut Checker, path: &FieldPath, ssh: &Ssh) {
    if [&ssh.public_key, &ssh.public_key_name, &ssh.public_key_path].into_iter().flatten().count()
        > 1
    {
        let help = "Keep one of publicKey, publicKeyName and publicKeyPath.";
        checker.fault(path, "more than one key is given", help);
    }
    if let Some(Err(reason)) = ssh.public_key.as_deref().map(PublicKey::parse) {
        checker.fault(&path.key("publicKey"), "`publicKey` cannot be used", reason);
    }
    // Later messages quote both.
    for (field, text) in
        [("publicKeyName", &ssh.public_key_name), ("publicKeyPath", &ssh.public_key_path)]
    {
        if text.as_ref().is_some_and(|text| text.contains("PRIVATE KEY")) {
            let help = "Give the public key's name or file, or its text in `publicKey`.";
            checker.fault(&path.key(field), "this is a private key", help);
        }
    }
    let sources = ssh.source_security_group_ids.as_deref().unwrap_or_default();
    check_security_group_ids(checker, &path.key("sourceSecurityGroupIds"), sources);
    match ssh.enable_ssm {
        Some(false) => checker.fault(
            &path.key("enableSsm"),
            "`enableSsm` cannot be turned off",
            "EKS's images all have the SSM agent. Remove it.",
        ),
        Some(true) => checker.warn(
            &path.key("enableSsm"),
            "`enableSsm` is deprecated",
            "EKS's images all have the SSM agent.",
        ),
        None => {}
    }
    if !ssh.is_allowed()
        && (ssh.public_key.is_some() || ssh.public_key_path.is_some() || !sources.is_empty())
    {
        let problem = checker
            .cluster
            .problem(path, "SSH is off, so no key is imported and no source is let in");
        checker.problems.push(problem.help("Set allow: true to use them.").warning());
    }
}
