//! A role's model as a template in eksctl's layout, and back.

use std::collections::BTreeSet;

use keelctl_plan::Fields;
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::{RoleStack, Subjects, Trust};
use crate::iam::policies;
use crate::iam::template::policy_name_end;
use crate::item::object::unless_blank;
use crate::item_stack::{ItemMemo, StackModel, unless_empty};
use crate::template::read::Unreadable;
use crate::template::{Builder, attribute, in_stack_name, items, read};

/// The role's logical ID, and the output that gives its ARN.
pub const ROLE_OUTPUT: &str = "Role1";
const SUBJECT_PREFIX: &str = "system:serviceaccount:";
/// Before AWS had a managed policy for the EBS driver, eksctl wrote this one.
pub const OLD_EBS_POLICY: &str = "PolicyEBSCSIController";

impl Trust {
    pub fn statement(&self) -> Value {
        match self {
            Trust::Service(service) => json!({
                "Effect": "Allow",
                "Principal": {"Service": service},
                "Action": ["sts:AssumeRole", "sts:TagSession"],
            }),
            Trust::Oidc { issuer, subjects, is_pattern } => {
                let provider = format!(
                    "arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:oidc-provider/{issuer}"
                );
                let mut condition =
                    json!({"StringEquals": {format!("{issuer}:aud"): "sts.amazonaws.com"}});
                if !subjects.is_empty() {
                    let operator = if *is_pattern { "StringLike" } else { "StringEquals" };
                    condition[operator][format!("{issuer}:sub")] =
                        one_or_many(subjects.iter().map(|it| format!("{SUBJECT_PREFIX}{it}")));
                }
                json!({
                    "Effect": "Allow",
                    "Principal": {"Federated": {"Fn::Sub": provider}},
                    "Action": ["sts:AssumeRoleWithWebIdentity"],
                    "Condition": condition,
                })
            }
        }
    }

    /// What a statement says, if it is of the same kind as `self`.
    pub fn read_like(&self, statement: &Value) -> Option<Self> {
        let principal = policies::meaning(&statement["Principal"]);
        if let Trust::Service(service) = self {
            return (principal["Service"] == *service).then(|| self.clone());
        }
        let provider =
            principal["Federated"].as_str().or(principal["Federated"]["Fn::Sub"].as_str())?;
        let (_, issuer) = provider.split_once(":oidc-provider/")?;
        let subjects = |operator: &str| -> BTreeSet<String> {
            let value = &statement["Condition"][operator][format!("{issuer}:sub")];
            let texts = items(value).iter().chain([value]).filter_map(Value::as_str);
            texts.map(|it| it.strip_prefix(SUBJECT_PREFIX).unwrap_or(it).to_owned()).collect()
        };
        let is_pattern = !subjects("StringLike").is_empty();
        Some(Trust::Oidc {
            issuer: issuer.to_owned(),
            is_pattern,
            subjects: subjects(if is_pattern { "StringLike" } else { "StringEquals" }),
        })
    }

    /// Whether a statement trusts any service account through an OIDC provider.
    pub fn is_by_oidc(statement: &Value) -> bool {
        Trust::Oidc { issuer: String::new(), subjects: BTreeSet::new(), is_pattern: false }
            .read_like(statement)
            .is_some()
    }

    /// Takes the service accounts that `applied` trusts, unless they are of another namespace.
    fn keep_subjects_of(&mut self, applied: &Trust) {
        let namespaces = |subjects: &BTreeSet<String>| -> BTreeSet<String> {
            subjects.iter().filter_map(|it| Some(it.split_once(':')?.0.to_owned())).collect()
        };
        if let Trust::Oidc { subjects, is_pattern, .. } = self
            && let Trust::Oidc { subjects: old, is_pattern: was_pattern, .. } = applied
            && (old.is_empty() || !namespaces(old).is_disjoint(&namespaces(subjects)))
        {
            (*subjects, *is_pattern) = (old.clone(), *was_pattern);
        }
    }

    /// Whether a trust policy lets every service account of a cluster in.
    pub fn is_open_to_all(document: &Value) -> bool {
        let any =
            Trust::Oidc { issuer: String::new(), subjects: BTreeSet::new(), is_pattern: false };
        policies::statements_of(document).iter().any(|statement| {
            matches!(any.read_like(statement), Some(Trust::Oidc { subjects, .. }) if subjects.is_empty())
        })
    }
}

fn one_or_many(texts: impl Iterator<Item = String>) -> Value {
    let mut texts: Vec<String> = texts.collect();
    if texts.len() > 1 { texts.into() } else { texts.pop().into() }
}

/// eksctl's logical ID for the user's inline policy. One that is taken gets a suffix.
fn inline_id(name: &str) -> String {
    let id = name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    match id.as_str() {
        "" => "Policy1".to_owned(),
        _ if id == ROLE_OUTPUT || is_ready_made(&id) => format!("{id}Inline"),
        _ => id,
    }
}

fn is_ready_made(id: &str) -> bool {
    id == OLD_EBS_POLICY || policies::ready_made(id).is_some()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RoleProperties {
    role_name: Option<String>,
    permissions_boundary: Option<String>,
    assume_role_policy_document: Value,
    /// One that is neither text nor `Fn::Sub` was added by hand, and an edit leaves it in place.
    #[serde(default)]
    managed_policy_arns: Vec<Value>,
}

impl RoleStack {
    fn read(&self, template: &Value) -> Result<Self, Unreadable> {
        let role: RoleProperties = read::required(template, ROLE_OUTPUT)?;
        let statements = items(&role.assume_role_policy_document["Statement"]);
        let trusting = || statements.iter().filter_map(|it| Some((self.trust.read_like(it)?, it)));
        let (trust, spelling) = trusting()
            .find(|(trust, _)| *trust == self.trust)
            .or_else(|| trusting().next())
            .ok_or("has a trust policy of another kind")?;
        let managed = role.managed_policy_arns.iter().filter_map(|spelling| {
            let arn = spelling.as_str().or(spelling["Fn::Sub"].as_str())?;
            Some((arn.replace("${AWS::Partition}", self.partition), spelling.clone()))
        });
        let resources = || template["Resources"].as_object().into_iter().flatten();
        let own = resources().filter(|(id, _)| !is_ready_made(id)).filter_map(|(id, resource)| {
            let name = policy_name_end(&resource["Properties"]["PolicyName"]);
            let name = name.filter(|it| inline_id(it) == *id)?;
            Some((name.to_owned(), resource["Properties"]["PolicyDocument"].clone()))
        });
        // Another policy of that shape was added by hand.
        let wanted_name = self.inline.as_ref().map_or("Policy1", |(name, _)| name);
        let inline = own.min_by_key(|(name, _)| (name != wanted_name, name != "Policy1"));
        let memo = ItemMemo::recall(template, ROLE_OUTPUT)?;
        Ok(Self {
            trust,
            subjects: if memo.chose_subjects == Some(true) {
                Subjects::Chosen
            } else {
                Subjects::Usual
            },
            trust_spelling: Some(spelling.clone()),
            name: unless_blank(role.role_name),
            boundary: unless_blank(role.permissions_boundary),
            managed: managed.collect(),
            ready_made: resources()
                .map(|(id, _)| id)
                .filter(|id| is_ready_made(id))
                .cloned()
                .collect(),
            inline,
            chose_policies: memo.chose_policies == Some(true),
            ..*self
        })
    }
}

impl StackModel for RoleStack {
    const MAIN: &str = ROLE_OUTPUT;
    const NOUN: &str = "IAM role";
    const REPLACED_BY: &[(&str, &str)] = &[("roleName", ROLE_OUTPUT)];

    fn render(&self) -> Value {
        let mut template = Builder::default();
        let statement = self.trust_spelling.clone().unwrap_or_else(|| self.trust.statement());
        let role = json!({
            "RoleName": self.name,
            "AssumeRolePolicyDocument": policies::document(json!([statement])),
            "ManagedPolicyArns": unless_empty(self.managed.values().cloned()),
            "PermissionsBoundary": self.boundary,
        });
        let role = template.add(ROLE_OUTPUT, "AWS::IAM::Role", role);
        let ready_made =
            self.ready_made.iter().map(|id| (id.clone(), id, policies::ready_made(id)));
        let own = self.inline.iter().map(|(name, it)| (inline_id(name), name, Some(it.clone())));
        for (id, name, document) in ready_made.chain(own) {
            let name = in_stack_name(&format!("-{name}"));
            let policy = json!({"PolicyName": name, "Roles": [role], "PolicyDocument": document});
            template.add(&id, "AWS::IAM::Policy", policy);
        }
        let memo = ItemMemo {
            chose_policies: Some(self.chose_policies),
            chose_subjects: (self.subjects == Subjects::Chosen).then_some(true),
            ..ItemMemo::default()
        };
        template.remember(ROLE_OUTPUT, &memo);
        template.output(ROLE_OUTPUT, attribute(ROLE_OUTPUT, "Arn"));
        template.finish("An IAM role for a workload of an EKS cluster")
    }

    fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("roleName", self.name.clone());
        if let Trust::Oidc { issuer, subjects, is_pattern } = &self.trust {
            fields.set("issuer", issuer.as_str());
            let shown = one_or_many(subjects.iter().cloned());
            let shown = if shown.is_null() { "every service account".into() } else { shown };
            fields.set(if *is_pattern { "subjectPattern" } else { "subject" }, shown);
        }
        fields.set(self.keys.managed, unless_empty(self.managed.keys().cloned()));
        let names = self.ready_made.iter().map(|id| id.trim_start_matches("Policy"));
        fields.set("wellKnownPolicies", unless_empty(names));
        if let Some((name, document)) = &self.inline {
            fields.set(self.keys.inline, policies::meaning(document));
            fields.set("permissionPolicyName", Some(name.as_str()).filter(|it| *it != "Policy1"));
        }
        fields.set(self.keys.boundary, self.boundary.clone());
        fields
    }

    fn align_with(&mut self, template: &Value) -> Result<Self, Unreadable> {
        let applied = self.read(template)?;
        if [self.subjects, applied.subjects] == [Subjects::Usual; 2] {
            self.trust.keep_subjects_of(&applied.trust);
        }
        if self.trust == applied.trust {
            self.trust_spelling.clone_from(&applied.trust_spelling);
        }
        if !self.chose_policies && !applied.chose_policies {
            self.managed.clone_from(&applied.managed);
            self.ready_made.clone_from(&applied.ready_made);
            self.inline.clone_from(&applied.inline);
        }
        if let (Some((_, wanted)), Some((_, deployed))) = (&mut self.inline, &applied.inline)
            && policies::meaning(wanted) == policies::meaning(deployed)
        {
            wanted.clone_from(deployed);
        }
        let is_new_ebs = |arn: &String| {
            arn.ends_with(policies::EBS_DRIVER) && !applied.managed.contains_key(arn)
        };
        if applied.ready_made.contains(OLD_EBS_POLICY) && self.managed.keys().any(is_new_ebs) {
            self.managed.retain(|arn, _| !is_new_ebs(arn));
            self.ready_made.insert(OLD_EBS_POLICY.to_owned());
        }
        for (arn, spelling) in &mut self.managed {
            applied.managed.get(arn).into_iter().for_each(|it| spelling.clone_from(it));
        }
        Ok(applied)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::pod_roles::spec::PodIdentity;
    use crate::template::without_nulls;

    fn role() -> impl Strategy<Value = RoleStack> {
        let one_of = |values: Value| select(values.as_array().unwrap().clone());
        let document = |action| json!({"Statement": [{"Effect": "Allow", "Action": action}]});
        let arns = subsequence(vec!["arn:aws:iam::1:policy/a", "arn:aws:iam::1:policy/b"], 0..3);
        let switches = subsequence(vec!["autoScaler", "certManager", "ebsCSIController"], 0..4);
        let inline = one_of(json!([null, document(json!("a")), document(json!(["a", "b"]))]));
        let name = one_of(json!([null, "my-policy", "mypolicy", "Role1", "PolicyAutoScaling"]));
        let subject = select(vec![(None, false), (Some("a:b"), false), (Some("a:*"), true)]);
        (arns, switches, inline, name, one_of(json!([null, "x"])), subject).prop_map(
            |(arns, switches, inline, name, boundary, (subject, is_pattern))| {
                let switches: Value = switches.into_iter().map(|key| (key, true)).collect();
                let spec: PodIdentity = serde_json::from_value(without_nulls(json!({
                    "permissionPolicyARNs": arns, "wellKnownPolicies": switches, "permissionPolicy": inline,
                    "permissionPolicyName": name, "permissionsBoundaryARN": boundary,
                })))
                .unwrap();
                let subjects = subject.map(str::to_owned).into_iter().collect();
                RoleStack::new(&spec.role(), Trust::Oidc { issuer: "i".into(), subjects, is_pattern }, "aws")
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

        #[test]
        fn an_edit_converges_and_keeps_what_was_added_by_hand(first in role(), second in role()) {
            let mut template = first.render();
            let by_hand = json!({"Type": "AWS::IAM::Policy", "Properties": {"PolicyName": "theirs"}});
            let trusted = json!({"Effect": "Allow", "Principal": {"AWS": "1"}});
            let statements = "/Resources/Role1/Properties/AssumeRolePolicyDocument/Statement";
            template["Resources"]["ByHand"] = by_hand.clone();
            template.pointer_mut(statements).unwrap().as_array_mut().unwrap().push(trusted.clone());

            let mut wanted = second.clone();
            let applied = wanted.align_with(&template).unwrap();
            prop_assert_eq!(applied.fields(), first.fields());
            keelctl_stack::patch(&mut template, &applied.render(), &wanted.render());
            prop_assert_eq!(second.clone().align_with(&template).unwrap().fields(), second.fields());
            prop_assert_eq!(&template["Resources"]["ByHand"], &by_hand);
            prop_assert!(items(template.pointer(statements).unwrap()).contains(&trusted));
        }
    }
}
