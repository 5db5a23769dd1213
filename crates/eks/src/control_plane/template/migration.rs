//! What old cluster stacks lack. Each migration only adds to the deployed template.

use serde_json::Value;

use crate::control_plane::model::cluster::ClusterModel;
use crate::network::{Export, JOINING_RULES, Link, SHARED_GROUP, SHARED_GROUP_RULE, Topology};
use crate::template::read;

/// Copies what `template` lacks of these parts from `whole`, and gives their names.
fn complete(template: &mut Value, whole: &Value, parts: &[(&str, &str)]) -> Vec<String> {
    let mut added = Vec::new();
    for (section, name) in parts {
        if template[section][name].is_null() && !whole[section][name].is_null() {
            template[section][name] = whole[section][name].clone();
            added.push(if *section == "Outputs" {
                format!("output {name}")
            } else {
                (*name).to_owned()
            });
        }
    }
    added
}

impl ClusterModel {
    /// Adds what any node group's stack imports. Only the very oldest stacks lack it.
    pub fn add_group_basics(&self, template: &mut Value) -> Vec<String> {
        let (shared, subnets) =
            (Export::SharedNodeSecurityGroup.output(), Topology::Public.output());
        let mut parts = vec![("Outputs", subnets.as_str())];
        if template["Outputs"][shared].is_null() {
            parts.extend([
                ("Resources", SHARED_GROUP),
                ("Resources", SHARED_GROUP_RULE),
                ("Outputs", shared),
            ]);
        }
        complete(template, &self.render(), &parts)
    }

    /// Adds the output of the group that EKS gives managed nodes, and with `joins_groups` the rules
    /// that let them and self-managed nodes talk.
    pub fn add_managed_group_support(
        &self,
        template: &mut Value,
        joins_groups: bool,
    ) -> Vec<String> {
        let mut whole = self.clone();
        whole.vpc.security.joins_groups = joins_groups;
        let output = Export::ClusterSecurityGroup.output();
        complete(
            template,
            &whole.render(),
            &[
                ("Outputs", output),
                ("Resources", JOINING_RULES[0]),
                ("Resources", JOINING_RULES[1]),
            ],
        )
    }

    /// Has the stack's public subnets give instances public addresses. Gives those that did not.
    pub fn add_public_addresses(&self, template: &mut Value) -> Vec<&Link> {
        let lacks = |link: &&Link| {
            let Link::Own(id) = link else { return false };
            let subnet = template
                .pointer_mut(&format!("/Resources/{id}/Properties"))
                .and_then(Value::as_object_mut);
            subnet.is_some_and(|subnet| {
                let lacks = subnet
                    .get("MapPublicIpOnLaunch")
                    .is_none_or(|it| read::value(it, id) != Ok(true));
                subnet.extend(lacks.then(|| ("MapPublicIpOnLaunch".to_owned(), true.into())));
                lacks
            })
        };
        self.vpc.exports.public.iter().filter(lacks).collect()
    }
}
