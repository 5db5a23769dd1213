//! The faults of a template that CloudFormation would refuse it for, found without CloudFormation.
//!
//! A fault is an error only where it is sure to be evaluated. Behind a condition that is false, or
//! that cannot be told here, it is a warning.

mod constraints;
mod references;
mod report;
mod structure;
#[cfg(test)]
mod tests;

use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;

pub(crate) use self::constraints::broken_constraint;
use self::report::Report;
pub(crate) use self::report::suggestion;
use crate::evaluate::{Expansion, Scope};

/// Checks `template`, of which `scope` has the parameters that are known.
pub(crate) fn check(template: &Template, scope: &Scope, problems: &mut Problems) {
    let mut report = Report { template, problems };
    // A macro may give meaning to anything.
    if Expansion::of(template.value()) <= Expansion::Functions {
        structure::check(&mut report);
        references::check(scope, &mut report);
    }
    constraints::check_rules(scope, &mut report);
}
