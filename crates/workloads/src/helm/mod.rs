//! Helm: its program, its charts, and the records that it keeps in a cluster.

pub mod chart;
pub mod program;
pub mod record;
