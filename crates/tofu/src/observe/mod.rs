//! What the cloud says of a GKE or AKS cluster, whatever any state says.

pub mod aks;
pub mod gke;
mod live;
mod lookup;
mod module;

use keelctl_plan::Failure;

pub use self::aks::check_nodes;
pub use self::live::{Access, Creator, Live, LivePool, POOL_MARK};
pub use self::lookup::Observer;
pub use self::module::check_module_nodes;
use crate::cluster_id::ClusterId;
use crate::folder::Folder;

impl Observer {
    /// The cluster, or `None` if its project or resource group exists and does not hold it.
    pub async fn cluster(&self, folder: &Folder, id: &ClusterId) -> Result<Option<Live>, Failure> {
        match id {
            ClusterId::Gke { project, location, name } => {
                let parent = format!("projects/{project}/locations/{location}");
                gke::read(&self.google_token(folder, id).await?, &parent, name).await
            }
            ClusterId::Aks { .. } => aks::read(self, folder, id).await,
        }
    }
}
