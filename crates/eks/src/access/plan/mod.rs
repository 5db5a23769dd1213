//! From the file and what was observed to changes and steps.

pub mod admission;
pub mod api_only;
pub mod entries;
pub mod lockout;
pub mod mappings;
pub mod node_access;
pub mod providers;
