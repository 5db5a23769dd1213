//! A cluster's VPC: its subnets, security groups, endpoints and routes.

pub mod apply;
pub mod check;
pub mod check_remote;
pub mod layout;
pub mod link;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod subnet_id;
pub mod template;
pub mod topology;
