//! What happens to the roles of a cluster's stacks outside CloudFormation, which never looks at a
//! role again once it has made it. What a role lacks is put back, and what others added to one is
//! taken off before its stack deletes it.
pub mod apply;
pub mod declared;
pub mod observe;
pub mod release;
pub mod restore;
