//! The small CloudFormation stacks that each hold one item, or its role, as eksctl lays them out.
pub mod apply;
pub mod check;
pub mod kind;
pub mod model;
pub mod observe;
pub mod plan;

pub use self::apply::Completion;
pub use self::kind::ItemStack;
pub use self::model::{ItemMemo, StackModel, unless_empty};
pub use self::observe::{namesakes, stacks_to_read};
pub use self::plan::{Pending, PlannedStack, StackRequest, edited_tags};
