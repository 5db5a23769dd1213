//! What a cluster's own software made outside its stacks: load balancers, security groups and
//! network interfaces. They have to go before the stacks can.

mod balancers;
mod gateways;
mod kept;
mod network;
mod obstacles;
mod scope;
mod sweep;

use keelctl_aws::AwsError;
use keelctl_stack::Stacks;

pub use self::balancers::Balancers;
use self::network::Group;
pub use self::network::Network;
use self::scope::{Obstacle, Scope};
pub use self::sweep::{Sweep, SweepTask};
use crate::{Cluster, Live, names};

/// All that a destroy has to know beside the stacks.
#[derive(Debug)]
pub struct Leftovers {
    pub scope: Scope,
    pub balancers: Balancers,
    pub network: Network,
    /// What is meant to outlive the cluster, in a few words each.
    pub kept: Vec<String>,
    /// What others have that is sure to stop the destroy halfway.
    pub obstacles: Vec<Obstacle>,
    /// The same, where it may go with something else that the run deletes.
    pub doubts: Vec<Obstacle>,
    is_eks_gone: bool,
}

impl Leftovers {
    /// `None` if the cluster has no VPC, or no longer. Without a stack, the file's own VPC is
    /// searched: whatever deleted the cluster may have left its load balancers there.
    /// `going` names the stacks, clusters and Auto Scaling groups that the same run deletes too.
    pub async fn read(
        stacks: &Stacks,
        cluster: &Cluster,
        live: &Live,
        going: &[&str],
    ) -> Result<Option<Self>, AwsError> {
        let (aws, stack) = (stacks.aws(), live.stack.as_ref());
        let resources = match stack {
            Some(stack) => stacks.resources(&stack.id).await?,
            None => Vec::new(),
        };
        let own = resources.iter().find(|it| it.resource_type == "AWS::EC2::VPC");
        let vpc_id = (live.control_plane.as_ref().and_then(|it| it.vpc_id.clone()))
            .or_else(|| own?.physical_id.clone())
            .or_else(|| stack?.outputs.get("VPC").cloned())
            .or_else(|| cluster.config.vpc.as_ref()?.id.clone());
        let Some(vpc_id) = vpc_id else { return Ok(None) };
        let scope = Scope {
            cluster: cluster.name().to_owned(),
            owns_vpc: own
                .is_some_and(|it| it.physical_id.as_ref() == Some(&vpc_id) && !it.is_retained),
            vpc_id,
            stacks: live.stacks().map(|stack| stack.name.clone()).collect(),
        };
        let (balancers, network, kept) = tokio::try_join!(
            Balancers::read(aws, &scope),
            Network::read(aws, &scope),
            kept::read(aws, &scope, &resources),
        )?;
        let mut obstacles = Vec::new();
        let is_there = stack.is_some() || live.adopted().is_some();
        if is_there {
            obstacles =
                obstacles::read(stacks, &scope, live, &resources, &network, &balancers).await?;
        }
        let goes = |stack: &str| {
            going.iter().any(|name| stack == *name || stack.starts_with(&names::stack_prefix(name)))
        };
        obstacles.retain(|it| !it.stack.as_deref().is_some_and(goes));
        let (obstacles, doubts) =
            obstacles.into_iter().partition(|it| going.is_empty() || it.stack.is_some());
        let is_eks_gone = live.control_plane.is_none();
        let found = Self { scope, balancers, network, kept, obstacles, doubts, is_eks_gone };
        Ok((is_there || !found.is_empty()).then_some(found))
    }

    /// The security groups that are to be deleted outside any stack.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.network.groups.iter().filter(|group| group.is_left_over(self.is_eks_gone))
    }

    fn is_empty(&self) -> bool {
        self.balancers.balancers.is_empty()
            && self.balancers.target_groups.is_empty()
            && self.groups().next().is_none()
            && !self.network.interfaces.iter().any(|interface| interface.is_leaked())
    }
}
