//! The engine for `AutoScalingGroup`.
//!
//! Internal to keelctl: its interface may change in any release.
