//! A yes to an upgrade of several versions holds for its later steps.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Section};

/// What a step of an upgrade changes of the things that it moves.
const MOVING_FIELDS: [&str; 4] = ["version", "releaseVersion", "image", "ami"];

/// What confirmed plans have announced: each thing that a later step of an upgrade moves.
#[derive(Clone, Default)]
pub struct UpgradeConsent(BTreeSet<(String, String)>);

fn name_of(section: &Section) -> String {
    format!("{} {}", section.target, section.environment.as_deref().unwrap_or_default())
}

impl UpgradeConsent {
    pub fn add(&mut self, confirmed: &[Section]) {
        for section in confirmed {
            let upgrade = section.target.address.join("upgrade");
            let steps =
                section.changes.iter().filter(|it| it.address.relative_to(&upgrade).is_some());
            let fields = steps.flat_map(|step| &step.fields);
            self.0.extend(fields.map(|field| (name_of(section), field.path.clone())));
        }
    }

    /// Whether `plan` only waits, and moves what was announced to another version.
    pub fn covers(&self, plan: &[Section]) -> bool {
        let mut sections = plan.iter();
        sections.all(|section| section.changes.iter().all(|it| self.has_announced(section, it)))
    }

    fn has_announced(&self, section: &Section, change: &Change) -> bool {
        let thing = change.address.relative_to(&section.target.address).unwrap_or("control plane");
        match change.action {
            Action::Wait => !self.0.is_empty(),
            Action::Update => {
                self.0.contains(&(name_of(section), thing.to_owned()))
                    && change.fields.iter().all(|it| MOVING_FIELDS.contains(&it.path.as_str()))
                    && change.capacity_lost == 0
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use keelctl_plan::{Address, FieldChange, Target};

    use super::*;

    fn plan(part: Option<&str>, action: Action, paths: &[&str]) -> [Section; 1] {
        let target =
            Target { address: Address::new("cluster", "shop"), region: "eu-west-1".into() };
        let address = part.map_or(target.address.clone(), |part| target.address.join(part));
        let fields = paths.iter().map(|path| FieldChange::new(*path, "old", "new")).collect();
        let changes = vec![Change::new(address, action).with_fields(fields)];
        let mut section = Section::new(target);
        section.changes = changes;
        [section]
    }

    #[test]
    fn a_yes_to_an_upgrade_covers_the_announced_versions_and_nothing_beside_them() {
        let mut consent = UpgradeConsent::default();
        consent.add(&plan(Some("upgrade/1.36"), Action::Wait, &["control plane"]));
        assert!(consent.covers(&plan(None, Action::Update, &["version"])));
        assert!(!consent.covers(&plan(None, Action::Update, &["version", "publicAccessCIDRs"])));
        assert!(!consent.covers(&plan(Some("nodegroup/web"), Action::Update, &["version"])));
    }
}
