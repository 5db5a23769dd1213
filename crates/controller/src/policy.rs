//! What the operator lets objects ask for.

use std::str::FromStr;

use keelctl_aws::{is_region, is_role};
use keelctl_stack::fields::Spec;
use wildmatch::WildMatch;

/// The limits on objects.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The region of objects that name none. It is always allowed.
    pub region: String,
    /// Globs of the other regions that objects may name.
    pub regions: Vec<String>,
    /// The roles that objects may name.
    pub roles: Vec<RoleRule>,
    /// Whether sources and outputs must be of the object's own namespace.
    pub keeps_to_namespaces: bool,
    /// Whether an annotation may take over a stack that no object owns.
    pub allows_adoption: bool,
}

/// `ARN`, or `NAMESPACE=ARN` for one namespace's objects. Both may be globs.
#[derive(Clone, Debug)]
pub struct RoleRule {
    namespaces: WildMatch,
    roles: WildMatch,
}

impl FromStr for RoleRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A role's name may hold `=` too, but a namespace holds no colon.
        let scoped = text.split_once('=').filter(|(namespace, _)| !namespace.contains(':'));
        let (namespaces, roles) = scoped.unwrap_or(("*", text));
        if namespaces.is_empty() || !(roles == "*" || roles.starts_with("arn:")) {
            return Err(
                "write ARN or NAMESPACE=ARN, such as shop=arn:aws:iam::123456789012:role/shop-*",
            );
        }
        Ok(Self { namespaces: WildMatch::new(namespaces), roles: WildMatch::new(roles) })
    }
}

/// Where a stack is, and how it is reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) region: String,
    pub(crate) assumed_role: Option<String>,
}

impl Policy {
    /// The place of an object's stack, or why it may not be used.
    pub(crate) fn destination(&self, namespace: &str, spec: &Spec) -> Result<Destination, String> {
        let region = spec.region.as_ref().unwrap_or(&self.region);
        let outputs = spec.references().filter_map(|(_, from)| from.stack_output.as_ref());
        for region in outputs.filter_map(|output| output.region.as_ref()).chain([region]) {
            let is_listed = || self.regions.iter().any(|it| WildMatch::new(it).matches(region));
            if !is_region(region) {
                return Err(format!("`{region}` is not a region"));
            }
            if *region != self.region && !is_listed() {
                return Err(format!(
                    "region {region} is not in the controller's --allowed-regions"
                ));
            }
        }
        for role in spec.role_arn.iter().chain(&spec.assume_role_arn) {
            let allows = |it: &RoleRule| it.namespaces.matches(namespace) && it.roles.matches(role);
            if !is_role(role) {
                return Err(format!("`{role}` is not a role's ARN"));
            }
            if !self.roles.iter().any(allows) {
                return Err(format!(
                    "role {role} is not in the controller's --allowed-roles for namespace {namespace}"
                ));
            }
        }
        Ok(Destination { region: region.clone(), assumed_role: spec.assume_role_arn.clone() })
    }
}
