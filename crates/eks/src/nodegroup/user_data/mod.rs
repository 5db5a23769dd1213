//! A node's user data: written in each image family's format, and read back by meaning, so that
//! eksctl's way of writing it is no edit. `boot` has the settings, and `codec` picks the format.

pub mod boot;
mod bottlerocket;
mod cloud_config;
pub mod codec;
pub mod mime;
#[cfg(test)]
mod tests;
mod windows;
