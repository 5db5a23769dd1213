//! Checks that each item can have a stack of its own.

use std::collections::BTreeMap;

use crate::Checker;

/// Two items with one stack are a repeat, or names such as `a-b/c` and `a/b-c`.
pub fn stack_names(check: &mut Checker) {
    let mut seen = BTreeMap::new();
    let mut reported = None;
    for (path, item) in check.cluster.config.item_stacks() {
        let name = item.stack_name(check.cluster.name());
        let earlier = seen.insert(name.clone(), (path.clone(), item.clone()));
        let (message, help) = match earlier {
            Some((other, same)) if same == item => {
                (format!("`{path}` repeats `{other}`"), "Keep one of the two.")
            }
            Some((other, _)) => {
                (format!("`{path}` and `{other}` would share the stack {name}"), "Rename one.")
            }
            None if name.len() > keelctl_stack::LONGEST_STACK_NAME => (
                format!("the name of its stack, {name}, is over 128 characters long"),
                "Use a shorter name.",
            ),
            None => continue,
        };
        // An item's stacks are listed together, and one report of it is enough.
        if reported.as_ref() != Some(&path) {
            check.fault(&path, message, help);
            reported = Some(path);
        }
    }
}
