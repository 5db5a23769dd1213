//! All that the sandbox remembers of each cluster's Kubernetes API.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::real::upstream::Upstream;
use super::store::Store;
use crate::clock::Time;
use crate::fields::Tags;
use crate::services::ec2::user_data::Taint;
use crate::wire::http::Request;

/// What was made for each object, by its UID.
#[derive(Default, Serialize, Deserialize)]
pub struct Balancers(pub BTreeMap<String, Made>);

#[derive(Default, Serialize, Deserialize)]
pub struct Made {
    pub balancer: String,
    pub target_group: Option<String>,
    pub security_group: Option<String>,
    /// How many Nodes there were. When that changes, a missing load balancer is made again.
    pub nodes: usize,
}

/// Each cluster's Kubernetes side, by the cluster's name.
pub type Apis = BTreeMap<String, Api>;

#[derive(Default, Serialize, Deserialize)]
pub struct Api {
    pub store: Store,
    pub kubelets: Kubelets,
    pub balancers: Balancers,
    /// The roles that EKS has put into `aws-auth`.
    pub mapped_roles: BTreeSet<String>,
    /// Writes that wait for the real server.
    #[serde(skip)]
    pub queued: Vec<Request>,
    /// The way to the real server, or why there is none, once its start is over.
    #[serde(skip)]
    pub real: Option<Result<Upstream, String>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Kubelets {
    /// The labels and taints that each instance's Node was given. A Node registers only once.
    pub registered: BTreeMap<String, (Tags, Vec<Taint>)>,
    /// When each pod that is starting or ending will be done.
    pub due: BTreeMap<String, Time>,
}
