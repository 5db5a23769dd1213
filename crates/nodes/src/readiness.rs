//! Which nodes are Ready, and why the others are not.

use k8s_openapi::api::core::v1::Node;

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
    pub(crate) fn add(&mut self, node: &Node) {
        let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let name = node.metadata.name.as_deref().unwrap_or("a node");
        match conditions.into_iter().find(|condition| condition.type_ == "Ready") {
            Some(condition) if condition.status == "True" => {
                self.ready += 1;
                self.cordoned += usize::from(
                    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
                );
            }
            Some(condition) => {
                let reason = condition.message.as_deref().or(condition.reason.as_deref());
                self.not_ready.push(format!("{name}: {}", reason.unwrap_or("NotReady")));
            }
            None => self.not_ready.push(format!("{name}: its kubelet has not reported yet")),
        }
    }
}
