//! From the file and what was observed to changes and steps.

pub mod given_vpc;
pub mod resolve;
