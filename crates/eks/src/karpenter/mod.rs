//! `karpenter`: all that Karpenter needs in AWS, the values of its chart, and its nodes' part in an
//! upgrade and a removal. The crate `workloads` installs the chart.
pub mod apply;
pub mod chart;
pub mod check;
pub mod nodes;
pub mod observe;
pub mod plan;
pub mod removal;
pub mod spec;
pub mod template;
