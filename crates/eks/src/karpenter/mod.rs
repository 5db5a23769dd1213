//! `karpenter`: all that Karpenter needs in AWS. keelctl does not install its chart.
pub mod apply;
pub mod check;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod template;
