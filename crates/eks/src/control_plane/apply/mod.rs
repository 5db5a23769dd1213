//! The steps on the control plane that go around its stack, and the guard of those that do not.

pub mod guard;
pub mod update;
