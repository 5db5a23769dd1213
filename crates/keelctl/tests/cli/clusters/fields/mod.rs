//! The cases of `crates/eks/tests/plans/fields`, as far as they need a real apply.

#[allow(dead_code, reason = "the planner's tests use the rest")]
#[path = "../../../../../eks/tests/plans/fields/cases.rs"]
mod cases;
#[path = "../../../../../eks/tests/plans/fields/group_cases.rs"]
mod group_cases;
mod groups;
#[path = "../../../../../eks/tests/plans/fields/paths.rs"]
mod paths;
mod reference;

use self::cases::Case;
use super::surroundings::Theirs;
use crate::schema;
use crate::support::check_each;

#[test]
fn each_cluster_whose_fields_are_edited_converges() {
    let mut cases = Case::all();
    cases.retain(|case| !case.is_new);
    let converges = |case: &Case| {
        let given = case.given.as_ref().map(ToString::to_string);
        let cloud = given.map_or_else(Theirs::nothing, |it| Theirs::of("us-west-2", &it));
        cloud.write("it.yaml", cloud.fill(&case.document().to_string()));
        if !case.document()["karpenter"].is_null() {
            cloud.leave_out("cluster/*/release/karpenter/karpenter");
        }
        cloud.converges();
    };
    check_each(2, &cases, |case| case.name.clone(), converges);
}
