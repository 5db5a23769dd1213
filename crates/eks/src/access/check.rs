//! The checks of access entries, aws-auth's rows and identity providers that need no cloud.

use keelctl_manifest::{FieldPath, placeholder};

use super::spec::{AccessPolicy, EntryType, IdentityMapping, ScopeType};
use crate::Checker;
use crate::iam::{Arn, iam_arn};
use crate::item::check::{aws_name, item_tags, object_name, without_effect};
use crate::item::list::filled;

/// What aws-auth fills in by itself. An access entry takes the first two.
const AUTH_NAMES: [&str; 5] =
    ["SessionName", "SessionNameRaw", "AccountID", "AccessKeyID", "EC2PrivateDNSName"];
const RESERVED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

pub fn access_entries(check: &mut Checker) {
    for (path, entry) in check.cluster.config.access_entries().with_paths() {
        let entry_type = entry.entry_type.unwrap_or_default();
        let is_standard = entry_type == EntryType::Standard;
        let (principal, at) = (&entry.principal_arn, path.key("principalARN"));
        let is_root = is_standard && principal.ends_with(":root");
        if check.is_given(&at, principal, "Give an IAM role or user.") && !is_root {
            iam_arn(check, &at, principal, if is_standard { &["role", "user"] } else { &["role"] });
        }
        let groups = entry.kubernetes_groups.as_deref().unwrap_or_default();
        let username = filled(&entry.kubernetes_username);
        let policies = entry.access_policies.as_deref().unwrap_or_default();
        let of_people = [
            ("kubernetesGroups", !is_standard && !groups.is_empty()),
            ("kubernetesUsername", !is_standard && username.is_some()),
            ("accessPolicies", !entry_type.takes_policies() && !policies.is_empty()),
        ];
        without_effect(check, &path, &of_people, "on an entry for nodes");
        for (index, group) in groups.iter().enumerate() {
            if group.starts_with("system:") {
                check.fault(
                    &path.key("kubernetesGroups").index(index),
                    format!("EKS lets no access entry join `{group}`"),
                    "For an administrator, use the access policy AmazonEKSClusterAdminPolicy.",
                );
            }
        }
        if let Some(name) = username {
            let at = path.key("kubernetesUsername");
            auth_names(check, &at, name, &AUTH_NAMES[..2]);
            if let Some(prefix) = RESERVED_PREFIXES.iter().find(|it| name.starts_with(**it)) {
                check.fault(&at, format!("EKS reserves `{prefix}`"), "Start it otherwise.");
            }
        }
        access_policies(check, &path, policies);
    }
}

pub fn access_policies(check: &mut Checker, item: &FieldPath, policies: &[AccessPolicy]) {
    let list = item.key("accessPolicies");
    let arns: Vec<_> = policies.iter().map(|policy| policy.policy_arn.clone()).collect();
    check.distinct(&list, &arns);
    for (index, policy) in policies.iter().enumerate() {
        let (path, text) = (list.index(index), &policy.policy_arn);
        if Arn::parse(text).is_none_or(|arn| arn.kind != "cluster-access-policy") {
            check.fault(
                &path.key("policyARN"),
                format!("`{text}` is not an EKS access policy"),
                "Write it like arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy.",
            );
        }
        let (path, scope) = (path.key("accessScope"), &policy.access_scope);
        let has_namespaces = scope.namespaces.as_ref().is_some_and(|list| !list.is_empty());
        match scope.scope_type {
            ScopeType::Cluster => {
                without_effect(check, &path, &[("namespaces", has_namespaces)], "on a cluster")
            }
            ScopeType::Namespace if has_namespaces => {}
            ScopeType::Namespace => {
                check.fault(&path, "this scope has no namespaces", "List at least one.")
            }
        }
    }
}

/// Any other placeholder was meant for a templating step.
fn auth_names(check: &mut Checker, path: &FieldPath, text: &str, known: &[&str]) {
    let rest =
        known.iter().fold(text.to_owned(), |it, name| it.replace(&format!("{{{{{name}}}}}"), ""));
    if let Some(found) = placeholder::find(&rest) {
        check.fault(
            path,
            format!("`{path}` holds the unfilled placeholder `{found}`"),
            format!("The cluster fills in only {{{{{}}}}}.", known.join("}}, {{")),
        );
    }
}

pub fn identity_mappings(check: &mut Checker) {
    for (path, mapping) in check.cluster.config.mappings().with_paths() {
        identity_mapping(check, &path, mapping);
    }
}

fn identity_mapping(check: &mut Checker, path: &FieldPath, mapping: &IdentityMapping) {
    let (username, namespace) = (filled(&mapping.username), filled(&mapping.namespace));
    let groups = mapping.groups.as_deref().unwrap_or_default();
    let of_arn = [("username", username.is_some()), ("groups", !groups.is_empty())];
    match (filled(&mapping.arn), filled(&mapping.account), mapping.service_name) {
        (Some(arn), None, None) => {
            iam_arn(check, &path.key("arn"), arn, &["role", "user"]);
            if username.is_none() && groups.is_empty() {
                check.fault(
                    path,
                    format!("`{arn}` is mapped to nothing"),
                    "Give it a username or groups.",
                );
            }
            if Arn::parse(arn).is_some_and(|it| it.kind == "role" && it.without_path() != arn) {
                let message = "aws-auth matches no role whose ARN has a path";
                check.warn(&path.key("arn"), message, "Leave the path out.");
            }
        }
        (None, Some(account), None) => {
            without_effect(check, path, &of_arn, "beside `account`");
            if account.len() != 12 || !account.bytes().all(|b| b.is_ascii_digit()) {
                let message = format!("`{account}` is not an AWS account");
                check.fault(&path.key("account"), message, "Give its twelve digits.");
            }
        }
        (None, None, Some(_)) => {
            without_effect(check, path, &of_arn, "beside `serviceName`");
            return object_name(check, &path.key("namespace"), namespace.unwrap_or(""), false);
        }
        _ => {
            let message = format!("`{path}` needs just one of arn, account and serviceName");
            return check.fault(path, message, "Make an item for each.");
        }
    }
    without_effect(check, path, &[("namespace", namespace.is_some())], "without `serviceName`");
    auth_names(check, &path.key("username"), username.unwrap_or(""), &AUTH_NAMES);
    for (index, group) in groups.iter().enumerate() {
        auth_names(check, &path.key("groups").index(index), group, &AUTH_NAMES);
    }
}

pub fn identity_providers(check: &mut Checker) {
    let providers = check.cluster.config.identity_providers().with_paths();
    for (index, (path, provider)) in providers.enumerate() {
        if index > 0 {
            check.fault(&path, "EKS gives a cluster one OIDC identity provider", "Keep one.");
        }
        aws_name(check, &path.key("name"), &provider.name, "-_.", 100);
        check.is_given(&path.key("clientID"), &provider.client_id, "Give the tokens' audience.");
        if !provider.issuer_url.starts_with("https://") {
            let message = format!("`{}` is not an https URL", provider.issuer_url);
            check.fault(&path.key("issuerURL"), message, "Give the `iss` claim of its tokens.");
        }
        for (key, value) in provider.required_claims.iter().flatten() {
            if !(1..=63).contains(&key.chars().count())
                || !(1..=253).contains(&value.chars().count())
            {
                let help = "EKS takes 1 to 63 characters in a claim, and 1 to 253 in its value.";
                check.fault(
                    &path.key("requiredClaims").key(key),
                    "this claim is empty or too long",
                    help,
                );
            }
        }
        item_tags(check, &path, provider.tags.as_ref(), false);
    }
}
