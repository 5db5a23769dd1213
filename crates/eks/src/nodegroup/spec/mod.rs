//! A node group's fields in the file, and the checks that need no cloud.

pub mod check;
pub mod check_access;
pub mod check_boot;
pub mod check_launch;
pub mod group;
pub mod kind;
pub mod nested;
pub mod normalise;
pub mod schema;
pub mod selector;
pub mod ssh_key;
pub mod taint;
