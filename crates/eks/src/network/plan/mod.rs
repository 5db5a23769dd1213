//! From the file and what was observed to changes and steps.

pub mod baseline;
pub mod given_vpc;
pub mod layout;
pub mod new_vpc;
pub mod resolve;
