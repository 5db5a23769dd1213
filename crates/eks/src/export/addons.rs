//! `addons` and `addonsConfig`.

use super::exporter::Exporter;
use super::roles::{StackRole, oidc_trust};
use crate::addon::defaults::{OF_GUARD_DUTY, usual_addons};
use crate::addon::model::Values;
use crate::addon::observe::LiveAddon;
use crate::addon::spec::{Addon, AddonsConfig, NamespaceConfig};
use crate::item::object::shown;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::marks::{Marks, users_own};
use crate::values::filled;

impl Exporter<'_> {
    pub(super) fn addons(&mut self) -> Vec<Addon> {
        let mut specs = Vec::new();
        for (name, live) in self.seen.live.addons.iter().filter(|(name, _)| *name != OF_GUARD_DUTY)
        {
            let what = format!("addon/{name}");
            let has_secret =
                live.model.values.as_ref().is_some_and(|it| it.harmless_text().is_none());
            // Without its values it would be declared to have none, and an apply would take ours away.
            let keeps_values =
                self.stack.is_none() && !Marks::read(&live.tags).was_set("configurationValues");
            if has_secret && !keeps_values {
                self.omit(what, "its configurationValues may hold a secret");
            } else if live.status.ends_with("FAILED") || live.status == "DELETING" {
                self.omit(what, format!("it is {}", live.status));
            } else {
                specs.push(self.addon(name, live));
                if has_secret {
                    self.omissions.push(format!("the configurationValues of {what} are left out, and stay as they are: they may hold a secret"));
                }
            }
        }
        specs
    }

    fn addon(&self, name: &str, live: &LiveAddon) -> Addon {
        let (settings, offer) = (&live.model, self.seen.catalog.addons.get(name));
        let fitting = offer.and_then(|it| it.versions.get(&self.live.version));
        let would_move = fitting.is_some_and(|it| !it.compatible.contains(&settings.version));
        let usual_namespace = offer.and_then(|it| it.namespace.as_ref());
        let namespace = settings.namespace.as_ref().or(usual_namespace);
        let identities = settings.identities.iter().map(|(account, role)| {
            let item =
                ItemStack::AddonIdentityRole { addon: name.to_owned(), account: account.clone() };
            let account =
                ServiceAccountId::new(namespace.map_or("kube-system", String::as_str), account);
            self.pod_identity(&account, &item, shown(role))
        });
        let assumed =
            settings.role.as_ref().map(shown).filter(|_| self.seen.items.pod_roles.oidc.is_some());
        let role = self.stack_role(&ItemStack::AddonRole(name.to_owned()), oidc_trust());
        let role = role.filter(|role| Some(role.arn.as_str()) == assumed);
        let service_account_role_arn = assumed.filter(|_| role.is_none()).map(str::to_owned);
        let StackRole { managed, inline, switches, boundary, trusted, .. } =
            role.unwrap_or_default();
        let is_moved = usual_namespace.is_some() && namespace != usual_namespace;
        Addon {
            name: name.to_owned(),
            // One with no version keeps its own for as long as that fits, and follows upgrades.
            version: would_move.then(|| settings.version.clone()),
            configuration_values: settings.values.as_ref().and_then(Values::harmless_text),
            namespace_config: is_moved.then(|| NamespaceConfig { namespace: namespace.cloned() }),
            tags: users_own(&live.tags),
            service_account_role_arn,
            attach_policy_arns: managed,
            attach_policy: inline,
            well_known_policies: switches,
            permissions_boundary: boundary,
            trusted_service_accounts: trusted,
            pod_identity_associations: filled(identities.collect()),
            ..Addon::default()
        }
    }

    pub(super) fn addons_config(&self) -> Option<AddonsConfig> {
        let has = |name: &&str| self.seen.live.addons.contains_key(*name);
        let usual = usual_addons(self.region);
        let lacks_usual = match self.live.settings.auto_mode {
            Some(_) => !usual.iter().any(has),
            None => !usual.iter().all(has),
        };
        lacks_usual
            .then(|| AddonsConfig { disable_default_addons: true, ..AddonsConfig::default() })
    }
}
