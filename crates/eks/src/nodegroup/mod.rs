//! Node groups, managed and self-managed.

pub mod apply;
pub mod image;
pub mod instance;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod template;
pub mod user_data;
