//! Which nodes each change disturbs. The planner records that, and once the cluster has said which
//! pods run there, `pods` works out what it costs them.

use keelctl_nodes::{EvictablePod, Losses, Survey, SurveyedNode};
use keelctl_plan::Shown;

use crate::kube_access::GROUP_LABEL;
use crate::nodegroup::observe::LiveGroup;

const PROFILE_LABEL: &str = "eks.amazonaws.com/fargate-profile";

#[derive(Debug, Default)]
pub struct Evictions {
    pub all: Vec<Eviction>,
    /// The pods and workloads whose loss the plan shows. A drain stops for any other.
    pub losses: Losses,
}

/// What one change does to some nodes.
#[derive(Clone, Debug)]
pub struct Eviction {
    pub change: Shown,
    pub members: Members,
    pub evicted: Evicted,
}

/// The nodes of a live group.
#[derive(Clone, Debug)]
pub enum Members {
    /// A managed group's, by its name in EKS.
    Labelled(String),
    Instances(Vec<String>),
    /// Those that Fargate made for the profile of this name.
    Profile(String),
}

/// Which pods of those nodes are evicted.
#[derive(Clone, Debug)]
pub enum Evicted {
    All,
    /// Those on the nodes that go when the group shrinks to this size.
    Beyond(u32),
    /// Those on the nodes that go when a roll's surge above this size is given back.
    Surge(u32),
    /// Those that do not tolerate these.
    Taints(Vec<keelctl_nodes::Taint>),
    /// None: the nodes only get other labels or taints.
    Nothing,
}

impl Evictions {
    pub fn add(&mut self, change: Shown, members: Members, evicted: Evicted) {
        self.all.push(Eviction { change, members, evicted });
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

impl Members {
    pub fn of(group: &LiveGroup) -> Self {
        if group.is_managed() {
            return Self::Labelled(group.actual_name.clone());
        }
        let instances = group.scaling_group.iter().flat_map(|it| it.members());
        Self::Instances(instances.map(|it| it.id.clone()).collect())
    }

    pub fn has(&self, node: &SurveyedNode) -> bool {
        match self {
            Self::Labelled(name) => node.traits.label(GROUP_LABEL) == Some(name),
            Self::Instances(ids) => ids.contains(&node.instance),
            Self::Profile(name) => {
                node.pods.iter().any(|pod| pod.labels.get(PROFILE_LABEL) == Some(name))
            }
        }
    }
}

impl Eviction {
    /// The nodes that it concerns.
    pub fn nodes<'s>(&self, survey: &'s Survey) -> Vec<&'s SurveyedNode> {
        let mut all: Vec<_> = survey.nodes.iter().filter(|node| self.members.has(node)).collect();
        match self.evicted {
            Evicted::Beyond(size) => SurveyedNode::beyond(size as usize, all),
            Evicted::Surge(size) => {
                let is_bare = |pod: &EvictablePod| pod.workload.is_none();
                all.sort_by_key(|node| (node.pods.iter().any(is_bare), !node.pods.is_empty()));
                all.truncate(all.len().saturating_sub(size as usize));
                all
            }
            _ => all,
        }
    }

    pub fn evicts(&self, pod: &EvictablePod) -> bool {
        match &self.evicted {
            Evicted::All | Evicted::Beyond(_) | Evicted::Surge(_) => true,
            Evicted::Taints(taints) => !pod.tolerates(taints),
            Evicted::Nothing => false,
        }
    }
}
