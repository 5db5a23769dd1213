//! A kubeconfig parsed into nodes that know which bytes they occupy.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};
use serde_json::Value;

use crate::Cause;
use crate::file::MAX_BYTES;

const MAX_DEPTH: usize = 100;

/// What an aliased node counts for besides its text, so that empty ones cannot multiply for free.
const NODE_WEIGHT: usize = 16;

pub(crate) struct Node {
    /// Up to the last byte of content: no trailing comment. Empty for an omitted value.
    pub bytes: Range<usize>,
    pub content: Content,
}

pub(crate) enum Content {
    Null,
    Text {
        text: String,
        /// Written after `|` or `>`.
        is_block: bool,
    },
    List {
        items: Vec<Rc<Node>>,
        is_flow: bool,
    },
    Mapping {
        members: Vec<Member>,
        is_flow: bool,
    },
    Alias(Rc<Node>),
}

pub(crate) struct Member {
    pub key: String,
    pub key_bytes: Range<usize>,
    pub value: Rc<Node>,
}

impl Member {
    pub fn end(&self) -> usize {
        if self.value.bytes.is_empty() { self.key_bytes.end } else { self.value.bytes.end }
    }
}

impl Node {
    /// The data, with every scalar but null as a string. Those are never written back.
    pub fn value(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Text { text, .. } => text.as_str().into(),
            Content::List { items, .. } => items.iter().map(|item| item.value()).collect(),
            Content::Mapping { members, .. } => {
                members.iter().map(|member| (member.key.as_str(), member.value.value())).collect()
            }
            Content::Alias(target) => target.value(),
        }
    }
}

/// The file's one document. That of an empty file is an omitted value.
pub(crate) fn parse(text: &str) -> Result<Rc<Node>, Cause> {
    let options = granit_parser::options! { emit_comments: false };
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        alias_budget: MAX_BYTES,
    };
    let mut root = None;
    loop {
        let (event, span) = builder.next()?;
        if matches!(event, Event::StreamEnd { .. }) {
            return Ok(
                root.unwrap_or_else(|| Rc::new(Node { bytes: 0..0, content: Content::Null }))
            );
        }
        if event.is_node() {
            let document = builder.node(event, span, 0)?;
            if root.is_some() && !document.bytes.is_empty() {
                return Err(syntax(&span, "starts a second document"));
            }
            root.get_or_insert(document);
        }
    }
}

fn syntax(span: &Span, problem: &'static str) -> Cause {
    Cause::Syntax { line: span.start.line(), problem }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    alias_budget: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Cause> {
        // The parser's own message may quote the file.
        let invalid = |line| Cause::Syntax { line, problem: "is not valid YAML" };
        self.events.next_event().ok_or(invalid(1))?.map_err(|error| invalid(error.marker().line()))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Rc<Node>, Cause> {
        if depth > MAX_DEPTH {
            return Err(syntax(&span, "is nested too deeply"));
        }
        let mut bytes = span.byte_range().unwrap_or_default();
        let content = match &event {
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } => {
                bytes.end = bytes.start;
                Content::Null
            }
            Event::Scalar { value, style, .. } => scalar(value, *style),
            Event::SequenceStart { style, .. } => {
                self.list(*style == StructureStyle::Flow, &mut bytes.end, depth)?
            }
            Event::MappingStart { style, .. } => {
                self.mapping(*style == StructureStyle::Flow, &mut bytes.end, depth)?
            }
            _ => {
                let target = event.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                let target = target.ok_or(syntax(&span, "has an alias that contains itself"))?;
                self.charge_alias(&target, &span, depth)?;
                Content::Alias(target)
            }
        };
        let node = Rc::new(Node { bytes, content });
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, Rc::clone(&node));
        }
        Ok(node)
    }

    fn list(&mut self, is_flow: bool, end: &mut usize, depth: usize) -> Result<Content, Cause> {
        let mut items: Vec<Rc<Node>> = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                *end = collection_end(is_flow, &span, items.last().map(|item| item.bytes.end));
                return Ok(Content::List { items, is_flow });
            }
            items.push(self.node(event, span, depth + 1)?);
        }
    }

    fn mapping(&mut self, is_flow: bool, end: &mut usize, depth: usize) -> Result<Content, Cause> {
        let mut members = Vec::new();
        let mut keys = HashSet::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                *end = collection_end(is_flow, &span, members.last().map(Member::end));
                return Ok(Content::Mapping { members, is_flow });
            }
            let key =
                event.scalar().ok_or(syntax(&span, "has a key that is not text"))?.0.to_owned();
            if !keys.insert(key.clone()) {
                return Err(syntax(&span, "repeats a key"));
            }
            let key_bytes = self.node(event, span, depth + 1)?.bytes.clone();
            let (event, span) = self.next()?;
            members.push(Member { key, key_bytes, value: self.node(event, span, depth + 1)? });
        }
    }

    /// Holds what an alias stands for to the same limits as text that is written out.
    fn charge_alias(&mut self, node: &Node, span: &Span, depth: usize) -> Result<(), Cause> {
        if depth > MAX_DEPTH {
            return Err(syntax(span, "is nested too deeply"));
        }
        let weight = NODE_WEIGHT + node.bytes.len();
        self.alias_budget = self.alias_budget.checked_sub(weight).ok_or(Cause::TooLarge)?;
        let mut charge = |child: &Node| self.charge_alias(child, span, depth + 1);
        match &node.content {
            Content::Null | Content::Text { .. } => Ok(()),
            Content::List { items, .. } => items.iter().try_for_each(|item| charge(item)),
            Content::Mapping { members, .. } => {
                members.iter().try_for_each(|member| charge(&member.value))
            }
            Content::Alias(target) => charge(target),
        }
    }
}

fn scalar(text: &str, style: ScalarStyle) -> Content {
    match style {
        ScalarStyle::Plain { .. } if matches!(text, "~" | "null" | "Null" | "NULL") => {
            Content::Null
        }
        _ => Content::Text {
            text: text.to_owned(),
            is_block: matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }),
        },
    }
}

/// A block collection's closing event lies past the comments that follow it.
fn collection_end(is_flow: bool, closing: &Span, last_child_end: Option<usize>) -> usize {
    let after_bracket = || closing.start.byte_offset().unwrap_or_default() + 1;
    last_child_end.filter(|_| !is_flow).unwrap_or_else(after_bracket)
}
