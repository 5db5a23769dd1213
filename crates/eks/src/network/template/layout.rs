//! How other stacks refer to what the cluster's stack exports.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::network::layout::{Export, Layout, Subnet};
use crate::network::topology::Topology;
use crate::template::{import, read};

impl Layout {
    /// The VPC or one of its security groups, as a template value.
    pub fn import(&self, export: Export) -> Value {
        self.given
            .as_ref()
            .map_or_else(|| import(&self.cluster, export.output()), |it| json!(it.get(export)))
    }

    fn exported_list(&self, output: &str) -> Value {
        json!({"Fn::Split": [",", import(&self.cluster, output)]})
    }

    /// One subnet, as a template value.
    pub fn render_subnet(&self, subnet: &Subnet) -> Value {
        if let Some(id) = self.given.as_ref().and(self.get(subnet)).and_then(|it| it.id.as_ref()) {
            return json!(id);
        }
        let (output, index) = match subnet {
            Subnet::Exported(topology, index) => (topology.output(), index),
            Subnet::Local(topology, index) => (topology.local_output(), index),
            Subnet::Id(id) => return json!(id),
        };
        json!({"Fn::Select": [index, self.exported_list(&output)]})
    }

    /// A list of subnets, as a template value.
    pub fn render_subnets(&self, subnets: &BTreeSet<Subnet>) -> Value {
        let is_all_of = |topology: &Topology| {
            self.exported(*topology).map(|(subnet, _)| subnet).eq(subnets.iter().cloned())
        };
        match Topology::BOTH.into_iter().find(is_all_of).filter(|_| self.given.is_none()) {
            Some(topology) => self.exported_list(&topology.output()),
            None => subnets.iter().map(|subnet| self.render_subnet(subnet)).collect(),
        }
    }

    /// The subnets that a template value lists, in eksctl's spelling or ours.
    pub fn read_subnets(&self, subnets: &Value) -> Option<BTreeSet<Subnet>> {
        let is_whole = |topology: &Topology| *subnets == self.exported_list(&topology.output());
        if let Some(topology) = Topology::BOTH.into_iter().find(is_whole) {
            return Some(self.exported(topology).map(|(subnet, _)| subnet).collect());
        }
        let one = |value: &Value| {
            if let Some(id) = value.as_str() {
                return Some(self.by_id(id));
            }
            let index = read::value::<u16>(&value["Fn::Select"][0], "a subnet").ok()?.into();
            Topology::BOTH
                .into_iter()
                .flat_map(|half| [Subnet::Exported(half, index), Subnet::Local(half, index)])
                .find(|subnet| {
                    self.render_subnet(subnet)["Fn::Select"][1] == value["Fn::Select"][1]
                })
        };
        subnets.as_array()?.iter().map(one).collect()
    }
}
