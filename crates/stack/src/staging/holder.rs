//! A deployed stack that gives or gets resources.

use std::collections::BTreeMap;

use keelctl_manifest::template;
use serde_json::{Value, json};

use crate::evaluate::{Scope, walk};
use crate::nested::parsed;
use crate::{LiveResource, LiveStack, as_returned};

/// CloudFormation has no stack without a resource. This one makes nothing, and the next update drops it.
pub(crate) const PLACEHOLDER: &str = "KeelctlPlaceholder";

pub(crate) fn placeholder() -> Value {
    json!({"Type": "AWS::CloudFormation::WaitConditionHandle"})
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Holder {
    pub(crate) live: LiveStack,
    /// Its template as CloudFormation reads it.
    pub(crate) template: Value,
    /// The same, to edit and send back.
    pub(crate) editable: Value,
    /// By logical ID, without those of its nested stacks.
    pub(crate) resources: BTreeMap<String, LiveResource>,
    pub(crate) has_policy: bool,
    /// Why nothing may be taken from it.
    pub(crate) off_limits: Option<String>,
    /// The evaluated template that the files of this run have for it.
    pub(crate) wanted: Option<Value>,
}

impl Holder {
    /// `text` is what GetTemplate gave, and `own` the stack's template in the files. That tells what
    /// each `?` stood for, as far as the text has not been edited.
    pub(crate) fn new(live: LiveStack, text: &str, own: &Value, all: Vec<LiveResource>) -> Self {
        let mut originals = BTreeMap::new();
        walk(own, &mut |value| {
            let text = value.as_str().filter(|it| !it.is_ascii());
            originals.extend(text.map(|it| (as_returned(it), it.to_owned())));
        });
        let (mut template, mut editable) = (parsed(text), template::editable(text));
        restore(&mut template, &originals);
        restore(&mut editable, &originals);
        let resources = all.into_iter().filter(LiveResource::exists);
        let resources = resources.map(|it| (it.logical_id.clone(), it)).collect();
        Self { live, template, editable, resources, ..Self::default() }
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        let live = &self.live;
        let place = (live.name.as_str(), live.region(), live.account());
        Scope::of_account(&self.template, (&live.parameters, &live.resolved), place)
    }
}

fn restore(value: &mut Value, originals: &BTreeMap<String, String>) {
    match value {
        Value::String(text) => originals.get(text).into_iter().for_each(|it| text.clone_from(it)),
        Value::Array(items) => items.iter_mut().for_each(|it| restore(it, originals)),
        Value::Object(map) => map.values_mut().for_each(|it| restore(it, originals)),
        _ => {}
    }
}
