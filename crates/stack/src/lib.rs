//! CloudFormation: the one change-set state machine, the one watcher, and the engine for users' own
//! stacks (spec, observe, plan, apply).
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod cause;
mod change_set;
mod cleanup;
mod course;
mod deploy_options;
mod deployment;
mod drift;
mod effect;
mod engine;
mod evaluate;
mod events;
mod fault;
mod inspect;
mod names;
mod nested;
mod observe;
mod order;
mod owner;
mod patch;
mod plan;
mod race;
mod reading;
mod region;
mod resources;
mod secrecy;
mod shell;
mod spec;
mod stateless;
mod status;
mod taken;
mod upload;
mod users;
mod watch;

pub use self::taken::TakenSecrets;
pub use apply::{Deletion, Recovery, StackOp};
pub use cause::Cause;
pub use change_set::{Preview, Previews};
pub use course::{Course, plan_rest, plan_stabilization};
pub use deploy_options::DeployOptions;
pub use deployment::{
    Base, Bucket, Capability, Deployment, Parameter, PreviewedParameters, Tags, as_returned,
    ascii_json,
};
pub use drift::{Detection, Drift};
pub use effect::{Effect, EffectKind, stack_address};
pub use engine::Engine;
pub use events::StackEvent;
pub use fault::Fault;
pub use names::NamedResource;
pub use observe::{LiveStack, StackRef};
pub use order::check_order;
pub use owner::{Object, is_reserved_tag, manager};
pub use patch::patch;
pub use plan::{Named, Options, Outside};
pub use reading::Reading;
pub use region::{Following, Regions, Stacks};
pub use resources::{LiveResource, Unfinished};
pub use secrecy::Secrecy;
pub use spec::{CloudFormationStack, Controlled, Flags, KIND, Stack, fields};
pub use stateless::is_stateless;
pub use status::{Phase, Status};
pub use upload::INLINE_LIMIT;

/// CloudFormation's limit, in bytes.
pub const LONGEST_STACK_NAME: usize = 128;
