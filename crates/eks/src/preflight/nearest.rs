//! The nearest name to a role, user or policy that IAM lacks.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use aws_sdk_iam::types::PolicyScopeType;
use keelctl_aws::Service::Iam;
use keelctl_aws::{Aws, AwsError};
use keelctl_manifest::{Problems, closest};

use super::findings::PATIENCE;
use crate::iam::{Arn, name_in_arn};

const MOST_A_PAGE: i32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Listing {
    Roles,
    Users,
    OwnPolicies,
    AwsPolicies,
}

impl Listing {
    fn of(arn: &str) -> Option<Self> {
        match Arn::parse(arn).filter(|it| it.service == "iam")? {
            Arn { kind: "role", .. } => Some(Self::Roles),
            Arn { kind: "user", .. } => Some(Self::Users),
            Arn { kind: "policy", account: "aws", .. } => Some(Self::AwsPolicies),
            Arn { kind: "policy", .. } => Some(Self::OwnPolicies),
            _ => None,
        }
    }

    async fn arns(self, aws: &Aws) -> Result<Vec<String>, AwsError> {
        let scope = match self {
            Self::Roles => {
                let pages = aws.iam().list_roles().max_items(MOST_A_PAGE).into_paginator().items();
                let roles = aws.call(Iam, "ListRoles", pages.send().try_collect()).await?;
                return Ok(roles.into_iter().map(|it| it.arn).collect());
            }
            Self::Users => {
                let pages = aws.iam().list_users().max_items(MOST_A_PAGE).into_paginator().items();
                let users = aws.call(Iam, "ListUsers", pages.send().try_collect()).await?;
                return Ok(users.into_iter().map(|it| it.arn).collect());
            }
            Self::OwnPolicies => PolicyScopeType::Local,
            Self::AwsPolicies => PolicyScopeType::Aws,
        };
        let pages = aws.iam().list_policies().scope(scope).max_items(MOST_A_PAGE).into_paginator();
        let policies = aws.call(Iam, "ListPolicies", pages.items().send().try_collect()).await?;
        Ok(policies.into_iter().filter_map(|it| it.arn).collect())
    }
}

/// The same problems, each with the name that was probably meant, if IAM can be listed.
pub async fn suggest(aws: &Aws, problems: Problems) -> Problems {
    let (mut listings, mut helped) = (BTreeMap::new(), Problems::default());
    for mut problem in Vec::from_iter(problems.iter().cloned()) {
        let missing = problem.missing_names().first().cloned().unwrap_or_default();
        if let Some(listing) = Listing::of(&missing) {
            let arns: &Vec<String> = match listings.entry(listing) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let read = tokio::time::timeout(PATIENCE, listing.arns(aws)).await;
                    place.insert(read.ok().and_then(Result::ok).unwrap_or_default())
                }
            };
            let near = closest(name_in_arn(&missing), arns.iter().map(|arn| name_in_arn(arn)));
            let near = arns.iter().find(|arn| Some(name_in_arn(arn)) == near);
            if let Some(arn) = near.filter(|arn| **arn != missing) {
                problem = problem.help(format!("Did you mean `{arn}`?"));
            }
        }
        helped.push(problem);
    }
    helped
}
