//! What the templates tell of an update for which there is no change set, or none of the real values.

use keelctl_plan::Fate;
use serde_json::Value;

use crate::names::is_renamed;
use crate::{Effect, EffectKind};

/// The effects between two evaluated templates. Only a new fixed name is known to replace a resource.
pub(super) fn from_templates(before: &Value, after: &Value) -> Vec<Effect> {
    let mut effects = Effect::between(before, after);
    for effect in effects.iter_mut().filter(|it| it.kind == EffectKind::Modify) {
        if is_renamed(&before["Resources"][&effect.path], &after["Resources"][&effect.path]) {
            effect.kind = EffectKind::Lose(Fate::Replaced);
        }
    }
    effects
}

/// Adds `more` to `effects`, which win where both speak of a resource.
pub(super) fn merged(mut effects: Vec<Effect>, mut more: Vec<Effect>) -> Vec<Effect> {
    more.retain(|it| effects.iter().all(|other| other.path != it.path));
    effects.extend(more);
    effects
}
