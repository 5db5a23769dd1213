//! Plans add-ons: their versions and roles, and the checks that the cluster still works after.
pub mod addons;
pub mod cni;
pub mod health;
pub mod roles;
pub mod view;
