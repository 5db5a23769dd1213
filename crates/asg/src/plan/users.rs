//! Who else relies on a group's instances, and what others have attached to it.

use keelctl_plan::{Address, Fate, Loss, listed};

use crate::owner::{Claim, Record};
use crate::{LiveGroup, Settings, Transition, Triggers};

/// What schedules work on the instances, by the tag that it needs on the group.
fn scheduler(key: &str) -> Option<String> {
    match key.strip_prefix("kubernetes.io/cluster/") {
        Some(cluster) => Some(format!("Kubernetes cluster {cluster}")),
        None => (key == "AmazonECSManaged").then(|| "an ECS cluster".to_owned()),
    }
}

fn terminating_hooks(settings: &Settings) -> impl Iterator<Item = &String> {
    let hooks = settings.hooks.iter();
    hooks.filter(|(_, hook)| hook.transition == Transition::Terminating).map(|(name, _)| name)
}

/// The loss when some instances go. A termination hook is how a scheduler gets to drain them, if
/// the group still has one `after` the edit.
pub fn undrained(
    group: &Address,
    (live, after): (&LiveGroup, &Settings),
    fate: Fate,
) -> Option<Loss> {
    let user = live.settings.tags.keys().find_map(|key| scheduler(key))?;
    let kind = format!("nodes of {user}, with no drain");
    terminating_hooks(after)
        .next()
        .is_none()
        .then(|| Loss::new(group.join("instances"), kind, fate))
}

/// The loss when the whole group goes, which runs no hook. Tags and hooks that the file itself set do
/// not count, since destroying that file is the request to lose them.
pub fn abandoned(group: &Address, live: &LiveGroup) -> Option<Loss> {
    let ours = Record::of(&live.settings.tags);
    let tags = live.settings.tags.keys().filter(|key| !ours.has(Claim::Tag(key)));
    let hooks = terminating_hooks(&live.settings).filter(|name| !ours.has(Claim::Hook(name)));
    let users: Vec<String> = (tags.filter_map(|key| scheduler(key)))
        .chain(hooks.map(|name| format!("lifecycle hook {name}")))
        .collect();
    (!users.is_empty() && live.members().next().is_some()).then(|| {
        let kind = format!("instances that go with no drain by {}", listed(users));
        Loss {
            part_of: Some(group.clone()),
            ..Loss::new(group.join("instances"), kind, Fate::Removed)
        }
    })
}

/// What others attached, and goes with the group.
pub fn attachments(live: &LiveGroup, triggers: &Triggers) -> Vec<String> {
    let (settings, ours) = (&live.settings, Record::of(&live.settings.tags));
    let balancers = settings.load_balancers.iter().filter(|it| !ours.has(Claim::Balancer(it)));
    let targets = settings.target_groups.iter().filter(|it| !ours.has(Claim::TargetGroup(it)));
    let hooks = settings.hooks.keys().filter(|it| !ours.has(Claim::Hook(it)));
    let lists = [
        ("others have it serve", listed(balancers.chain(targets))),
        ("these hooks of others go with it:", listed(hooks)),
        ("these scaling policies go with it:", listed(&triggers.policies)),
        ("these schedules go with it:", listed(&triggers.schedules)),
    ];
    let filled = lists.into_iter().filter(|(_, names)| !names.is_empty());
    filled.map(|(what, names)| format!("{what} {names}")).collect()
}
