//! Reading the values of references from the cloud.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_manifest::{Problem, Problems, Reference, Resolved, Use};
use keelctl_plan::listed;
use keelctl_stack::{Stacks, TakenSecrets};
use serde_json::Value;

use super::check::{problem, suggestion};
use super::needs::{Needs, Node};
use crate::accounts::Accounts;
use crate::op::Role;
use crate::{Error, Manifests};

/// What the values are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To send them. One that is missing, and that no document gives, is a fault.
    Deploy,
    /// To find the documents' things. That needs no secret, and works when the values are gone.
    Find,
}

/// Something that holds values.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Stack(String),
    Cluster(String),
    Parameter(String),
    Secret(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    role: Role,
    region: String,
    holder: Holder,
}

/// A holder's values by key. Its whole text is under the empty key.
type Values = BTreeMap<String, Resolved>;

fn key_of(reference: &Reference) -> &str {
    match reference {
        Reference::Output { key, .. } | Reference::Attribute { field: key, .. } => key,
        Reference::Secret { key, .. } => key.as_deref().unwrap_or_default(),
        Reference::Parameter(_) => "",
    }
}

/// A value is looked for where the document that gives it is, or else beside its user.
async fn place_of(
    accounts: &Accounts,
    (user, maker): (&Node<'_>, Option<&Node<'_>>),
    reference: &Reference,
) -> Result<Place, Error> {
    let node = maker.unwrap_or(user);
    let holder = match reference {
        Reference::Output { .. } if maker.is_some_and(|it| it.target.address.kind() == "stack") => {
            Holder::Stack(node.target.address.name().to_owned())
        }
        Reference::Output { stack, .. } => Holder::Stack(stack.clone()),
        Reference::Attribute { cluster, .. } => Holder::Cluster(cluster.clone()),
        Reference::Parameter(name) => Holder::Parameter(name.clone()),
        Reference::Secret { id, .. } => Holder::Secret(id.clone()),
    };
    let in_arn = match &holder {
        Holder::Parameter(id) | Holder::Secret(id) => {
            id.strip_prefix("arn:").and_then(|it| it.split(':').nth(2))
        }
        _ => None,
    };
    let region = match in_arn.filter(|it| keelctl_aws::is_region(it)) {
        Some(region) => region.to_owned(),
        None if node.document.is_on_aws() => node.target.region.clone(),
        None => accounts.default_region().await?,
    };
    Ok(Place { role: accounts.role_of(node.document), region, holder })
}

/// `None` if there is no such holder.
async fn read(
    stacks: &Stacks,
    holder: &Holder,
    keys: &[&str],
    taken: &TakenSecrets,
) -> Result<Option<Values>, AwsError> {
    let value = |text: &str, is_secret| Resolved { text: text.into(), is_secret };
    Ok(match holder {
        Holder::Stack(name) => {
            let Some(live) = stacks.describe(name).await? else { return Ok(None) };
            if live.outputs.is_empty() {
                return Ok(Some(Values::new()));
            }
            let secrecy = taken.secrecy(stacks, &live).await?;
            let output = |(key, text): (&String, &String)| {
                (key.clone(), value(text, secrecy.hides_output(key)))
            };
            Some(live.outputs.iter().map(output).collect())
        }
        Holder::Cluster(name) => keelctl_eks::attributes(stacks, name, keys)
            .await?
            .map(|all| all.into_iter().map(|(key, text)| (key, value(&text, false))).collect()),
        Holder::Parameter(name) => (stacks.aws().parameter(name).await?)
            .map(|it| [(String::new(), value(it.value.expose(), it.is_secret))].into()),
        Holder::Secret(id) => stacks.aws().secret(id).await?.map(|whole| {
            let entries = serde_json::from_str::<BTreeMap<String, Value>>(whole.expose());
            let entry = |(key, it): (String, Value)| match it {
                Value::String(text) => (key, value(&text, true)),
                other => (key, value(&other.to_string(), true)),
            };
            let entries = entries.unwrap_or_default().into_iter().map(entry);
            entries.chain([(String::new(), value(whole.expose(), true))]).collect()
        }),
    })
}

fn missing(used: &Use, place: &Place, values: Option<&Values>) -> Problem {
    let (noun, name) = match &place.holder {
        Holder::Stack(name) => ("stack", name),
        Holder::Cluster(name) => ("EKS cluster", name),
        Holder::Parameter(name) => ("parameter", name),
        Holder::Secret(name) => ("secret", name),
    };
    let key = key_of(&used.reference);
    match (values, &place.holder) {
        (None, _) => problem(used, format!("has no value: there is no {noun} {name} in {}", place.region))
            .help("No document of these files makes it either. Check the name, the region and the account."),
        // Its keys may be as secret as its values.
        (Some(_), Holder::Secret(_)) => problem(used, format!("has no value: the secret has no key {key}"))
            .help("With #key, the secret must be a JSON object."),
        (Some(values), _) => problem(used, format!("has no value: {noun} {name} has no {key}"))
            .help(suggestion(key, values.keys().map(String::as_str))),
    }
}

/// The same documents with the values that their references have now, and the secrets among those.
/// Only the documents that `is_wanted` get theirs.
pub(crate) async fn resolve(
    accounts: &Accounts,
    manifests: &Manifests,
    (purpose, is_wanted): (Purpose, &(dyn Fn(usize) -> bool + Sync)),
) -> Result<(Manifests, Vec<String>), Error> {
    if !manifests.has_references() {
        return Ok((manifests.clone(), Vec::new()));
    }
    let needs = Needs::of(manifests.described(), accounts.settings());
    let (mut wanted, mut problems) = (Vec::new(), Problems::default());
    for (at, node) in needs.0.iter().enumerate() {
        if !is_wanted(at) || node.document.is_suspended() {
            continue;
        }
        for (used, makers) in &node.uses {
            if makers.len() > 1 {
                let all = listed(makers.iter().map(|at| &needs.0[*at].target));
                problems.push(
                    problem(used, format!("could mean any of {all}"))
                        .help("Give them different names."),
                );
            } else if purpose == Purpose::Deploy
                || !matches!(used.reference, Reference::Secret { .. })
            {
                let maker = makers.first().map(|at| &needs.0[*at]);
                let place = place_of(accounts, (node, maker), &used.reference).await?;
                wanted.push((at, used, maker.is_some(), place));
            }
        }
    }
    let mut keys: BTreeMap<&Place, BTreeSet<&str>> = BTreeMap::new();
    for (_, used, _, place) in &wanted {
        keys.entry(place).or_default().insert(key_of(&used.reference));
    }
    let taken: BTreeMap<_, _> = keys.keys().map(|it| (&it.role, TakenSecrets::default())).collect();
    let mut reads = Vec::new();
    for (place, keys) in &keys {
        let taken = &taken[&place.role];
        reads.push(async move {
            let stacks = accounts.regions(&place.role).get(&place.region).await;
            match read(&stacks, &place.holder, &Vec::from_iter(keys.iter().copied()), taken).await {
                Err(error) if purpose == Purpose::Find && error.class == ErrorClass::Denied => {
                    Ok(None)
                }
                read => read,
            }
        });
    }
    let found: BTreeMap<_, _> = keys.keys().copied().zip(try_join_all(reads).await?).collect();

    let mut values = vec![BTreeMap::new(); needs.0.len()];
    for (at, used, has_maker, place) in &wanted {
        let held = found[place].as_ref();
        match held.and_then(|it| it.get(key_of(&used.reference))) {
            Some(value) => drop(values[*at].insert(used.reference.clone(), value.clone())),
            None if *has_maker || purpose == Purpose::Find => {}
            None => problems.push(missing(used, place, held)),
        }
    }
    if problems.has_errors() {
        return Err(Error::Files(problems));
    }
    let secrets = values.iter().flat_map(BTreeMap::values).filter(|it| it.is_secret);
    let secrets: Vec<String> = secrets.map(|it| it.text.to_string()).collect();
    match manifests.resolved(&values, &secrets) {
        // What a value has become since must not keep its user from being found and removed.
        Err(Error::Files(_)) if purpose == Purpose::Find => Ok((manifests.clone(), secrets)),
        resolved => Ok((resolved?, secrets)),
    }
}
