//! Device plugins and Windows addressing for groups that exist already. They were set up with the
//! group, and only the cluster can say whether they are still there.

use keelctl_nodes::{ApiError, Support};
use keelctl_plan::{Action, Address, Change, FieldChange};

use super::group::Running;
use crate::apply::Op;
use crate::draft::Draft;
use crate::names::tag;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::apply::pool::Pool;
use crate::plan::Planner;

/// One thing that a group's nodes need in the cluster.
#[derive(Clone, Debug)]
pub struct Need {
    address: Address,
    pool: Pool,
    pub support: Support,
    pub instance_types: Vec<String>,
    /// Whether keelctl made the group. eksctl may have been told to set up nothing.
    is_ours: bool,
}

impl Planner<'_> {
    /// Notes what a group needed before this plan, and still does.
    pub fn expect_support(&mut self, group: &Running) {
        let had = self.supports(&group.applied);
        for (support, instance_types) in self.supports(&group.wanted) {
            if had.iter().any(|it| (&it.0, &it.1) == (&support, &instance_types)) {
                self.draft.needs.push(Need {
                    address: self.group_address(&group.wanted.name).join("support"),
                    pool: self.pool(group.live),
                    support,
                    instance_types,
                    is_ours: group.live.stack.tag(tag::FORMAT).is_some(),
                });
            }
        }
    }
}

impl Draft {
    /// Sets up again what the cluster has lost. `found` says of each need whether it is met.
    pub fn meet_needs(&mut self, found: &Result<Vec<bool>, ApiError>) {
        let mut steps = Vec::new();
        for (at, need) in std::mem::take(&mut self.needs).into_iter().enumerate() {
            let Need { address, pool, support, instance_types, is_ours } = need;
            let what = support.title();
            match found {
                Ok(found) if found.get(at) == Some(&true) => {}
                Ok(_) if !is_ours => self.notice(&address, format!("the cluster lacks {what}")),
                Ok(_) => {
                    let field = FieldChange::new(what, "missing", "set up");
                    self.amend(Change::new(address, Action::Update).with_fields(vec![field]));
                    let title = format!("restore {what} for {}", pool.name);
                    let op = NodeOp::Install { support, instance_types };
                    steps.push((title, Op::Nodes { pool, op }));
                }
                Err(error) => self.not_checked(&address, format!("{what} is not checked: {error}")),
            }
        }
        self.begin_with(steps);
    }
}
