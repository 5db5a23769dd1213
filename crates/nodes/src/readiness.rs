//! Which nodes are Ready, and why the others are not.

use crate::node::NodeState;
use crate::{ApiError, ClusterApi};

/// The state of a set of nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    /// How many are Ready.
    pub ready: usize,
    /// How many of those take no new pod.
    pub cordoned: usize,
    /// For each of the others, its name and the kubelet's reason.
    pub not_ready: Vec<String>,
}

impl Readiness {
    fn add(&mut self, node: &NodeState) {
        match &node.not_ready_reason {
            None => {
                self.ready += 1;
                self.cordoned += usize::from(node.is_cordoned);
            }
            Some(reason) => self.not_ready.push(format!("{}: {reason}", node.name)),
        }
    }
}

impl ClusterApi {
    /// How ready the nodes that match a label selector are.
    pub async fn readiness(&self, selector: &str) -> Result<Readiness, ApiError> {
        let mut readiness = Readiness::default();
        self.nodes_with(selector).await?.iter().for_each(|node| readiness.add(node));
        Ok(readiness)
    }

    /// How ready the nodes of these instances are.
    pub async fn readiness_of(&self, instances: &[String]) -> Result<Readiness, ApiError> {
        let (nodes, mut readiness) = (self.nodes().await?, Readiness::default());
        for id in instances {
            match nodes.get(id) {
                Some(node) => readiness.add(node),
                None => readiness.not_ready.push(format!("instance {id} has not joined")),
            }
        }
        Ok(readiness)
    }
}
