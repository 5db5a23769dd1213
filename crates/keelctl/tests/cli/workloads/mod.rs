//! What runs on a cluster, with the real helm and a real Kubernetes control plane. Each test is a
//! long one, since its control plane takes seconds to start.

mod files;
mod flux;
mod init;
mod karpenter;
mod objects;
mod references;
mod releases;
mod repository;
mod rig;
