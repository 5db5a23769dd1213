//! The stacks that use another's resources by ties that CloudFormation does not guard.
//!
//! It guards only exports. An ID that is passed as a parameter, written into a template or read by
//! `Fn::GetStackOutput` can be deleted under the stack that has it.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use keelctl_aws::{AwsError, ErrorClass, Found};
use keelctl_plan::{Action, Change, Fate, Loss, Section, listed};
use serde_json::Value;

use crate::evaluate::{Scope, in_account, walk};
use crate::external_value::{ExternalValue, Location};
use crate::nested::parsed;
use crate::owner::cluster_of;
use crate::plan::Observed;
use crate::{LiveResource, LiveStack, Phase, Stack, Stacks};

/// AWS deletes none of these while it is in use, so their users cannot follow a replacement.
const HELD_BY_USERS: [&str; 4] =
    ["AWS::EC2::SecurityGroup", "AWS::EC2::Subnet", "AWS::EC2::VPC", "AWS::IAM::ManagedPolicy"];

/// What one stack of a region refers to.
#[derive(Clone)]
pub(crate) struct User {
    /// Its name, or that of the outermost stack around it.
    pub(crate) name: String,
    pub(crate) own_name: String,
    pub(crate) exports: Vec<String>,
    /// The values of its parameters, and the IDs in its template.
    values: BTreeSet<String>,
    external_values: BTreeSet<ExternalValue>,
    /// Whether the same run updates it, but only after the stack that it uses.
    pub(crate) follows: bool,
}

/// Whether a text can only mean one resource, as an ARN, a URL, a UUID or `vpc-0a1b2c3d` does.
fn is_id(text: &str) -> bool {
    let is_random = |end: &str| end.len() >= 8 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.starts_with("arn:")
        || text.starts_with("https://")
        || text.rsplit_once('-').is_some_and(|(_, end)| is_random(end))
}

/// Each item of the parameters that are `given`, and the IDs in an evaluated template.
fn values_in<'a>(given: impl Iterator<Item = &'a String>, evaluated: &Value) -> BTreeSet<String> {
    let mut values: BTreeSet<String> =
        given.flat_map(|value| value.split(',')).map(|item| item.trim().to_owned()).collect();
    walk(evaluated, &mut |value| {
        values.extend(value.as_str().filter(|text| is_id(text)).map(str::to_owned));
    });
    values
}

fn last_part(text: &str) -> &str {
    text.rsplit([':', '/']).next().unwrap_or(text)
}

/// Whether `text` is the ARN of the resource of `owner` that has this type and physical ID.
fn is_arn_of(text: &str, owner: &LiveStack, (resource_type, id): (&str, &str)) -> bool {
    let (arn, stack): (Vec<_>, Vec<_>) =
        (text.splitn(6, ':').collect(), owner.id.split(':').collect());
    let ["arn", _, service, region, account, name] = arn[..] else { return false };
    let is_owners = |part: &str, at: usize| part.is_empty() || stack.get(at) == Some(&part);
    // A queue's ID is a URL, a role's lacks its path, and other names follow a word for their type.
    let is_named = match service {
        "iam" | "sqs" => last_part(name) == last_part(id),
        "s3" => name.split('/').next() == Some(id),
        _ => name.split_once([':', '/']).is_some_and(|(_, own)| {
            own.trim_end_matches(":*").trim_start_matches('/') == id.trim_start_matches('/')
        }),
    };
    resource_type.split("::").nth(1).is_some_and(|it| it.eq_ignore_ascii_case(service))
        && is_owners(region, 3)
        && is_owners(account, 4)
        && is_named
}

impl User {
    pub(crate) fn of(live: &LiveStack, evaluated: &Value, region: &str) -> Self {
        let mut external_values = ExternalValue::all_in(evaluated, region);
        let names = live.resolved.keys().filter_map(|key| live.parameters.get(key));
        external_values
            .extend(names.map(|name| Location::Parameter(name.clone()).in_region(region)));
        let root = live.root_id.as_deref().and_then(|arn| arn.split('/').nth(1));
        Self {
            name: root.unwrap_or(&live.name).to_owned(),
            own_name: live.name.clone(),
            exports: live.exports.clone(),
            values: values_in(live.parameters.values().chain(live.resolved.values()), evaluated),
            external_values,
            follows: false,
        }
    }

    /// A stack as its files leave it. What it takes from an output or from Parameter Store follows
    /// its source, and so ties it to nothing but that parameter.
    pub(crate) fn wanted(stack: &Stack, seen: &Observed) -> Self {
        let followed = seen.live.iter().flat_map(|live| {
            let taken = live.parameters.iter().filter(|(key, _)| stack.takes_output(key));
            taken.map(|(_, value)| value).chain(live.resolved.values())
        });
        let named = values_in(stack.values_over(seen.live.as_ref()).values(), &seen.after);
        let external_values =
            seen.external_values.keys().filter(|it| matches!(it.place, Location::Parameter(_)));
        Self {
            name: stack.name().to_owned(),
            own_name: stack.name().to_owned(),
            exports: Vec::new(),
            values: &named - &values_in(followed, &Value::Null),
            external_values: external_values.cloned().collect(),
            follows: false,
        }
    }

    fn outputs_read<'a>(&'a self, owner: &'a LiveStack) -> impl Iterator<Item = &'a String> {
        self.external_values.iter().filter_map(|reading| match &reading.place {
            Location::Output { stack, key } if *stack == owner.name => owner.outputs.get(key),
            _ => None,
        })
    }

    /// A plain name could mean anything, so it counts only if `owner` offers it as an output.
    fn uses(&self, owner: &LiveStack, resource: &LiveResource) -> bool {
        let Some(id) = resource.physical_id.as_ref().filter(|_| resource.exists()) else {
            return false;
        };
        let names_it =
            |value: &&String| *value == id || (is_id(value) && last_part(value) == last_part(id));
        let offered = owner.outputs.values().flat_map(|value| value.split(',').map(str::to_owned));
        let offered: Vec<String> = offered.collect();
        let mut marks = offered.iter().filter(names_it).chain(is_id(id).then_some(id));
        let is_parameter = resource.resource_type == "AWS::SSM::Parameter";
        marks.any(|mark| self.values.contains(mark))
            || self.values.iter().any(|it| is_arn_of(it, owner, (&resource.resource_type, id)))
            || self.outputs_read(owner).any(|value| names_it(&value))
            || is_parameter
                && self.external_values.iter().any(|it| it.place == Location::Parameter(id.clone()))
    }

    /// Whether it would miss one of these resources of `owner`.
    pub(crate) fn uses_any(&self, owner: &LiveStack, resources: &[LiveResource]) -> bool {
        self.name != owner.name
            && resources.iter().any(|it| !it.is_retained && self.uses(owner, it))
    }

    /// Whether it would miss anything of `owner`, which holds `resources`.
    pub(crate) fn needs(&self, owner: &LiveStack, resources: &[LiveResource]) -> bool {
        (self.name != owner.name && self.outputs_read(owner).next().is_some())
            || self.uses_any(owner, resources)
    }
}

/// Makes a named loss of each thing that `section` takes away from under one of `users`.
pub(crate) fn mark_used(
    section: &mut Section,
    (owner, resources): (&LiveStack, &[LiveResource]),
    users: &[&User],
) {
    let names = |is_using: &dyn Fn(&User) -> bool| {
        let using = users.iter().filter(|it| it.name != owner.name && is_using(it));
        let names: BTreeSet<_> = using.map(|it| format!("stack/{}", it.name)).collect();
        (!names.is_empty()).then(|| listed(names))
    };
    let mark = |change: &mut Change, kind: &str, users: String| {
        let kind = format!("{kind}, in use by {users}");
        let fate = if change.action == Action::Delete { Fate::Removed } else { Fate::Replaced };
        match change.destroys.first_mut() {
            Some(loss) => loss.kind += &format!(", in use by {users}"),
            None => change.destroys.push(Loss::new(change.address.clone(), kind, fate)),
        }
    };
    let stack = section.target.address.clone();
    for change in section.changes.iter_mut().filter(|it| takes_away(it)) {
        let Some(path) = change.address.relative_to(&stack) else {
            let readers = names(&|user| user.outputs_read(owner).next().is_some());
            readers.into_iter().for_each(|readers| mark(change, "stack", readers));
            continue;
        };
        let is_kept = |it: &LiveResource| it.is_retained && change.action == Action::Delete;
        let resource = resources.iter().find(|it| it.logical_id == path && !is_kept(it));
        let Some(resource) = resource else { continue };
        let can_be_followed = change.action == Action::Replace
            && !HELD_BY_USERS.contains(&resource.resource_type.as_str());
        let misses_it =
            |user: &User| !(user.follows && can_be_followed) && user.uses(owner, resource);
        let Some(users) = names(&misses_it) else { continue };
        change.notes.retain(|note| *note != resource.resource_type);
        mark(change, &resource.resource_type, users);
        if let Some(late) = names(&|user| user.follows && misses_it(user)) {
            let advice = "keep it in the template until that is applied";
            change.notes.push(format!("{late} would let go of it only afterwards; {advice}"));
        }
    }
}

pub(crate) fn takes_away(change: &Change) -> bool {
    matches!(change.action, Action::Delete | Action::Replace)
}

impl Stacks {
    /// What the region's stacks refer to, but for clusters' own, whose ties EKS tells better.
    /// `None` if listing is not allowed.
    pub(crate) async fn users(&self) -> Result<Option<Vec<User>>, AwsError> {
        let mut stacks = match self.list().await {
            Err(error) if error.class == ErrorClass::Denied => return Ok(None),
            listing => listing?,
        };
        stacks.retain(|it| {
            let is_empty = it.status.phase() == Phase::Empty
                || matches!(it.status.as_str(), "ROLLBACK_COMPLETE" | "DELETE_IN_PROGRESS");
            !is_empty && cluster_of(it).is_none()
        });
        let mut reads = Vec::new();
        for live in &stacks {
            reads.push(async move {
                // A caller may be allowed its own stacks only. Others' parameters still tell.
                let template = match self.template(&live.id).await.found() {
                    Err(error) if error.class == ErrorClass::Denied => None,
                    template => template?,
                };
                let (template, region) = (parsed(&template.unwrap_or_default()), self.aws.region());
                let scope = Scope::new(&template, &live.parameters, &live.name, Some(region));
                let evaluated = in_account(scope.evaluated(), live.account());
                Ok::<_, AwsError>(User::of(live, &evaluated, region))
            });
        }
        try_join_all(reads).await.map(Some)
    }
}
