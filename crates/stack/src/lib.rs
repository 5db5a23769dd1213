//! CloudFormation: the one change-set state machine, the one watcher, and the engine for users' own
//! stacks (spec, observe, plan, apply).
//!
//! Internal to keelctl: its interface may change in any release.

mod adoption;
mod apply;
mod bucket;
mod cause;
mod change_set;
mod change_set_pace;
mod cleanup;
mod deploy_options;
mod deploy_path;
mod deployment;
mod drift;
mod effect;
mod empty_stack;
mod engine;
mod evaluate;
mod events;
mod export;
mod external_value;
mod health;
mod inspect;
mod kind;
mod levels;
mod live_resource;
mod names;
mod nested;
mod observe;
mod op;
mod order;
mod owner;
mod package;
mod patch;
mod plan;
mod policy;
mod race;
mod refactor;
mod region;
mod resources;
mod secrecy;
mod slow_resources;
mod spec;
mod stabilize;
mod stack_pace;
mod staging;
mod stateless;
mod status;
mod stuck;
mod taken;
mod template_check;
mod trial;
mod upload;
mod users;
mod watch;

pub use self::taken::TakenSecrets;
pub use cause::Cause;
pub use change_set::Preview;
pub use deploy_options::DeployOptions;
pub use deploy_path::DeployPath;
pub use deployment::{
    Base, Bucket, Capability, Deployment, Import, Parameter, PreviewedParameters, as_returned,
    ascii_json,
};
pub use drift::{Detection, Drift};
pub use effect::{Effect, EffectKind, stack_address};
pub use events::StackEvent;
pub use export::{Exported, unexportable};
pub use external_value::ExternalValue;
pub use health::StackStatus;
pub use keelctl_kind::Previews;
pub use kind::StackKind;
pub use live_resource::{LiveResource, Unfinished};
pub use observe::{Adoption, LiveStack, Rollback, StackRef, Tags};
pub use op::{Deletion, Move, Recovery, Refactor, StackOp};
pub use owner::{Object, is_reserved_tag, manager};
pub use package::{Artifact, Files, Member};
pub use patch::patch;
pub use plan::{NamedStack, StackVerb};
pub use region::{Following, Regions, Stacks};
pub use secrecy::Secrecy;
pub use spec::{CloudFormationStack, Controlled, Flags, KIND, Stack, fields};
pub use stabilize::plan_stabilization;
pub use stateless::is_stateless;
pub use status::{Phase, Status};
pub use upload::INLINE_LIMIT;

/// CloudFormation's limit, in bytes.
pub const LONGEST_STACK_NAME: usize = 128;
