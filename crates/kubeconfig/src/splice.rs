//! Finds small edits that make a file's text hold a new value.
//!
//! It covers the layouts that people and tools write. The caller checks the result, so an
//! unforeseen layout costs a refusal and never data.

use std::ops::Range;
use std::rc::Rc;

use serde_json::{Map, Value};

use crate::emit;
use crate::tree::{Content, Member, Node};

/// `text`, which parsed as `root`, edited to hold `wanted`.
pub(crate) fn rewrite(text: &str, root: &Node, wanted: &Value) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    if matches!(root.content, Content::Null) {
        let mut result = [text.get(..root.bytes.start)?, text.get(root.bytes.end..)?].concat();
        if !result.is_empty() && !result.ends_with('\n') {
            result.push_str(newline);
        }
        return Some(result + &emit::block(wanted).join(newline) + newline);
    }
    let mut editor = Editor { text, newline, edits: Vec::new() };
    let is_flow = matches!(root.content, Content::Mapping { is_flow: true, .. });
    editor.update(root, wanted, Place { key: None, in_flow: is_flow })?;
    editor.finish()
}

/// What surrounds a node.
#[derive(Clone, Copy)]
struct Place<'a> {
    key: Option<&'a Range<usize>>,
    /// Inside brackets or braces, where new values are written as JSON.
    in_flow: bool,
}

struct Editor<'a> {
    text: &'a str,
    newline: &'static str,
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn update(&mut self, node: &Node, wanted: &Value, place: Place<'_>) -> Option<()> {
        if node.value() == *wanted {
            return Some(());
        }
        match (&node.content, wanted) {
            (Content::Mapping { members, is_flow }, Value::Object(wanted))
                if !members.is_empty() =>
            {
                self.update_mapping(node, members, wanted, *is_flow)
            }
            (Content::List { items, is_flow: false }, Value::Array(wanted)) => {
                self.update_block_list(items, wanted)
            }
            (Content::List { items, is_flow: false }, Value::Null) => {
                self.update_block_list(items, &[])
            }
            (Content::List { items, .. }, Value::Array(wanted))
                if (1..=wanted.len()).contains(&items.len()) =>
            {
                self.update_flow_list(node, items, wanted)
            }
            // Writing out a shared collection would lose the types of its scalars.
            (Content::Alias(target), _) if emit::is_collection(&target.value()) => None,
            _ => self.replace(node, wanted, place),
        }
    }

    fn update_mapping(
        &mut self,
        node: &Node,
        members: &[Member],
        wanted: &Map<String, Value>,
        is_flow: bool,
    ) -> Option<()> {
        for member in members {
            let place = Place { key: Some(&member.key_bytes), in_flow: is_flow };
            self.update(&member.value, wanted.get(&member.key)?, place)?;
        }
        let last = members.last()?;
        for (key, value) in wanted.iter().skip(members.len()) {
            if is_flow {
                let prefix = format!("{}: ", Value::from(key.as_str()));
                self.append_in_flow(node, last.key_bytes.start..last.end(), &prefix, value)?;
            } else {
                self.add_lines(
                    last.end(),
                    self.column(last.key_bytes.start)?,
                    emit::member(key, value),
                )?;
            }
        }
        Some(())
    }

    fn update_block_list(&mut self, items: &[Rc<Node>], wanted: &[Value]) -> Option<()> {
        for (item, wanted) in items.iter().zip(wanted) {
            self.update(item, wanted, Place { key: None, in_flow: false })?;
        }
        for surplus in items.iter().skip(wanted.len()) {
            let line_start = self.line_start(surplus.bytes.start)?;
            let previous_line_end =
                self.text.get(..line_start)?.trim_end_matches(['\r', '\n']).len();
            self.edits.push((previous_line_end..surplus.bytes.end, String::new()));
        }
        let before_first = self.text.get(..items.first()?.bytes.start)?;
        let dash_column = before_first.lines().rev().find_map(|line| {
            let content = line.trim_start();
            content.starts_with('-').then_some(line.len() - content.len())
        })?;
        let lines = wanted.iter().skip(items.len()).flat_map(emit::item);
        self.add_lines(items.last()?.bytes.end, dash_column, lines)
    }

    fn update_flow_list(
        &mut self,
        node: &Node,
        items: &[Rc<Node>],
        wanted: &[Value],
    ) -> Option<()> {
        for (item, wanted) in items.iter().zip(wanted) {
            self.update(item, wanted, Place { key: None, in_flow: true })?;
        }
        for value in wanted.iter().skip(items.len()) {
            self.append_in_flow(node, items.last()?.bytes.clone(), "", value)?;
        }
        Some(())
    }

    fn replace(&mut self, node: &Node, wanted: &Value, place: Place<'_>) -> Option<()> {
        let mut old = node.bytes.clone();
        let mut gap = "";
        // An omitted value has no bytes, and those of a block scalar leave out its `|`.
        if old.is_empty() || matches!(node.content, Content::Text { is_block: true, .. }) {
            let key_end = place.key?.end;
            let after_colon = key_end + self.text.get(key_end..)?.find(':')? + 1;
            let end = if old.is_empty() {
                after_colon
            } else {
                self.text.get(..old.end)?.trim_end().len()
            };
            (old, gap) = (after_colon..end, " ");
        }

        if place.in_flow {
            let json = self.json(wanted, self.indentation(old.start)?);
            self.edits.push((old, format!("{gap}{json}")));
        } else if emit::is_collection(wanted) {
            let start = self.text.get(..old.start)?.trim_end_matches(' ').len();
            self.edits.push((start..old.end, String::new()));
            self.add_lines(old.end, self.column(place.key?.start)?, emit::under_key(wanted))?;
        } else {
            self.edits.push((old, format!("{gap}{}", emit::scalar(wanted))));
        }
        Some(())
    }

    /// Adds an element after `last`, on a line of its own if `last` has one.
    fn append_in_flow(
        &mut self,
        collection: &Node,
        last: Range<usize>,
        prefix: &str,
        value: &Value,
    ) -> Option<()> {
        let addition = if self.line_start(last.start)? > collection.bytes.start {
            let indentation = self.indentation(last.start)?;
            format!(",{}{indentation}{prefix}{}", self.newline, self.json(value, indentation))
        } else {
            format!(", {prefix}{value}")
        };
        self.edits.push((last.end..last.end, addition));
        Some(())
    }

    /// Adds lines below the one on which a node ends, so that its comment stays beside it.
    fn add_lines(
        &mut self,
        node_end: usize,
        column: usize,
        lines: impl IntoIterator<Item = String>,
    ) -> Option<()> {
        // A block scalar's bytes run on into the next line.
        let before = self.text.get(..node_end)?.trim_end_matches(' ');
        let from =
            before.strip_suffix('\n').map_or(node_end, |line| line.trim_end_matches('\r').len());
        let rest = self.text.get(from..)?;
        let line_end = from + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let line_start = format!("{}{}", self.newline, " ".repeat(column));
        let addition = lines.into_iter().map(|line| format!("{line_start}{line}")).collect();
        self.edits.push((line_end..line_end, addition));
        Some(())
    }

    fn json(&self, value: &Value, indentation: &str) -> String {
        format!("{value:#}").replace('\n', &format!("{}{indentation}", self.newline))
    }

    fn line_start(&self, offset: usize) -> Option<usize> {
        Some(self.text.get(..offset)?.rfind('\n').map_or(0, |newline| newline + 1))
    }

    fn column(&self, offset: usize) -> Option<usize> {
        Some(offset - self.line_start(offset)?)
    }

    fn indentation(&self, offset: usize) -> Option<&str> {
        let line = self.text.get(self.line_start(offset)?..offset)?;
        line.get(..line.len() - line.trim_start().len())
    }

    fn finish(mut self) -> Option<String> {
        // The sort is stable, so at one offset a child's additions stay before its parent's.
        self.edits.sort_by_key(|(range, _)| range.start);
        let mut result = String::new();
        let mut copied_to = 0;
        for (range, replacement) in &self.edits {
            result.push_str(self.text.get(copied_to..range.start)?);
            result.push_str(replacement);
            copied_to = range.end;
        }
        Some(result + self.text.get(copied_to..)?)
    }
}
