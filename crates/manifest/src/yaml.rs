//! Builds trees from the YAML parser's events, within the limits on depth and aliases.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};

use crate::location::Source;
use crate::node::{Content, Entry, Mapping, Node, Scalar};
use crate::source::MAX_BYTES;
use crate::text::excerpt;
use crate::{Location, Problem, Problems, placeholder};

const MAX_DEPTH: usize = 100;

/// What a node counts for besides its text, so that empty ones cannot multiply for free.
const NODE_WEIGHT: usize = 16;

/// What becomes of a key that a mapping has twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duplicates {
    Refused,
    LastWins,
}

/// The documents that are not empty, up to the first syntax error.
pub(crate) fn parse(source: &Arc<Source>, duplicates: Duplicates) -> (Vec<Node>, Problems) {
    let options = granit_parser::options! {
        emit_comments: false,
        // As in the parsers of eksctl and CloudFormation.
        block_scalar_eof_without_line_feed: true,
    };
    let mut builder = Builder {
        source,
        events: Parser::new_from_str_with_options(&source.text, options),
        anchors: HashMap::new(),
        aliased_weight: 0,
        duplicates,
        problems: Problems::default(),
    };
    let mut documents = Vec::new();
    if let Err(problem) = builder.documents(&mut documents) {
        builder.problems.push(problem);
    }
    (documents, builder.problems)
}

/// How large a node is once its aliases are written out.
#[derive(Clone, Copy)]
struct Extent {
    weight: usize,
    depth: usize,
}

impl Extent {
    const EMPTY_COLLECTION: Self = Self { weight: NODE_WEIGHT, depth: 1 };

    fn include(&mut self, child: Self) {
        self.weight += child.weight;
        self.depth = self.depth.max(child.depth + 1);
    }
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Node, Extent)>,
    aliased_weight: usize,
    duplicates: Duplicates,
    /// Problems that leave the rest of the file readable.
    problems: Problems,
}

impl<'a> Builder<'a> {
    fn documents(&mut self, documents: &mut Vec<Node>) -> Result<(), Problem> {
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::StreamEnd { .. }) {
                return Ok(());
            }
            if event.is_node() {
                let (root, _) = self.node(event, span, 0)?;
                documents.extend((!root.is_null()).then_some(root));
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Problem> {
        match self.events.next_event() {
            Some(event) => event.map_err(|error| self.syntax_error(&error)),
            None => Err(Problem::new(format!("{} ends unexpectedly", self.source.name))),
        }
    }

    /// The node that `event` starts, inside `depth` collections.
    fn node(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
    ) -> Result<(Node, Extent), Problem> {
        let location = Location::new(self.source, &span);
        let (content, extent) = match &event {
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, location, depth),
            Event::Scalar { value, style, .. } => (
                scalar(value, *style, event.tag()),
                Extent { weight: NODE_WEIGHT + value.len(), depth: 0 },
            ),
            _ if depth >= MAX_DEPTH => return Err(too_deep(location)),
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.mapping(span, depth + 1)?,
            _ => return Err(Problem::new("invalid YAML: a value is missing").at(location)),
        };
        let tag = event.tag().filter(|tag| !is_standard(tag)).map(|tag| tag.original().into());
        let node = Node { location, tag, content, filling: None };
        if let Some(anchor_id) = event.anchor_id() {
            self.anchors.insert(anchor_id, (node.clone(), extent));
        }
        Ok((node, extent))
    }

    fn alias(
        &mut self,
        anchor_id: usize,
        location: Location,
        depth: usize,
    ) -> Result<(Node, Extent), Problem> {
        let Some((node, extent)) = self.anchors.get(&anchor_id) else {
            return Err(Problem::new("this alias refers to a value that contains it").at(location));
        };
        if depth + extent.depth > MAX_DEPTH {
            return Err(too_deep(location));
        }
        self.aliased_weight += extent.weight;
        if self.aliased_weight > MAX_BYTES {
            let megabytes = MAX_BYTES >> 20;
            let message = format!("the aliases in this file expand to more than {megabytes} MB");
            return Err(Problem::new(message).at(location));
        }
        Ok((node.clone(), *extent))
    }

    fn list(&mut self, depth: usize) -> Result<(Content, Extent), Problem> {
        let mut items = Vec::new();
        let mut extent = Extent::EMPTY_COLLECTION;
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok((Content::List(Arc::new(items)), extent));
            }
            let (item, item_extent) = self.node(event, span, depth)?;
            extent.include(item_extent);
            items.push(item);
        }
    }

    fn mapping(&mut self, start: Span, depth: usize) -> Result<(Content, Extent), Problem> {
        let mut entries = Mapping::new();
        let mut merged = Vec::new();
        let mut extent = Extent::EMPTY_COLLECTION;
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let (key, key_extent) = self.node(event, span, depth)?;
            let (event, span) = self.next()?;
            let (value, value_extent) = self.node(event, span, depth)?;
            extent.include(key_extent);
            extent.include(value_extent);

            let Content::Scalar(Scalar { text, is_plain }) = key.content else {
                let not_text = || Problem::new("a key must be text, not a list or a mapping");
                let placeholder = self.double_braces(start)?;
                return Ok((placeholder.ok_or_else(|| not_text().at(key.location))?, extent));
            };
            let entry = Entry { key_location: key.location, value };
            if is_plain && &*text == "<<" {
                merged.push(entry);
            } else if let Some(first) = entries.get(&text)
                && self.duplicates == Duplicates::Refused
            {
                self.problems.push(duplicate_key(&text, first, entry));
            } else {
                entries.insert(text, entry);
            }
        }
        for entry in merged {
            merge_into(&mut entries, entry)?;
        }
        Ok((Content::Mapping(Arc::new(entries)), extent))
    }

    /// To YAML, an unquoted `{{ name }}` is a mapping whose one key is a mapping. If the mapping
    /// that began at `start` is that, this returns it as the text that its writer meant.
    fn double_braces(&mut self, start: Span) -> Result<Option<Content>, Problem> {
        let (event, end) = self.next()?;
        let text = Span::new(start.start, end.end).slice(&self.source.text);
        Ok(text
            .filter(|text| matches!(event, Event::MappingEnd { .. }) && text.starts_with("{{"))
            .map(|text| Content::Scalar(Scalar { text: text.into(), is_plain: false })))
    }

    fn syntax_error(&self, error: &ScanError) -> Problem {
        let location = Location::new(self.source, &Span::empty(*error.marker()));
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return too_deep(location);
        }
        let (reason, help) = match error.kind() {
            // The parser's own words quote the character, which may start a secret.
            ErrorKind::UnexpectedCharacter { .. } => {
                ("unexpected character".to_owned(), Some("put the value in quotes"))
            }
            ErrorKind::UnknownAnchor => (
                error.info(),
                Some("define the anchor first, or quote a value that starts with `*`"),
            ),
            _ => (error.info(), None),
        };
        let lines = || self.source.text.lines().take(location.line());
        let help = help.or_else(|| match lines().last().and_then(placeholder::find) {
            Some(_) => {
                Some("if this is an unfilled placeholder, fill it in; if not, quote the value")
            }
            None => reason.contains("tab").then_some("indent with spaces, not tabs"),
        });
        // It looks like a space, and the parser often stumbles only on a later line.
        let help = help.map(str::to_owned).or_else(|| {
            let at = lines().position(|line| line.contains('\u{a0}'))?;
            Some(format!("line {} has a no-break space (U+00A0); type a plain one", at + 1))
        });
        // In text that does not parse, nothing tells a key from a value.
        let problem = Problem::new(format!("invalid YAML: {reason}")).without_snippet();
        problem.at(location).maybe_help(help)
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Content {
    let is_plain = match tag.and_then(Tag::core_suffix) {
        Some(core_type) => core_type != "str",
        None => tag.is_none() && matches!(style, ScalarStyle::Plain { .. }),
    };
    let is_omitted = matches!(style, ScalarStyle::Plain { implicit: true, .. });
    Content::Scalar(Scalar { text: if is_omitted { "" } else { text }.into(), is_plain })
}

/// Whether the tag only says which of YAML's own types a value has.
fn is_standard(tag: &Tag) -> bool {
    tag.is_yaml_core_schema() || tag.original() == "!"
}

/// Applies a `<<` entry. A mapping's own keys win, then those merged earlier.
fn merge_into(entries: &mut Mapping, merged: Entry) -> Result<(), Problem> {
    let sources = match &merged.value.content {
        Content::List(items) => items.as_slice(),
        _ => std::slice::from_ref(&merged.value),
    };
    for source in sources {
        let Content::Mapping(inherited) = &source.content else {
            return Err(Problem::new("`<<` takes a mapping or a list of mappings")
                .at(merged.key_location)
                .help("refer to an anchor, as in `<<: *defaults`"));
        };
        for (key, entry) in inherited.iter() {
            entries.entry(Arc::clone(key)).or_insert_with(|| entry.clone());
        }
    }
    Ok(())
}

fn duplicate_key(key: &str, first: &Entry, second: Entry) -> Problem {
    let first_line = first.key_location.line();
    let help = match key {
        "apiVersion" | "kind" => "put a line with `---` between two documents",
        _ => "keep one of them; if a new list item starts here, put `- ` before it",
    };
    let name = match second.key_location.is_written_as_key() {
        true => format!(" `{}`", excerpt(key)),
        false => String::new(),
    };
    Problem::new(format!("duplicate key{name}, first set on line {first_line}"))
        .at(second.key_location)
        .help(help)
}

fn too_deep(location: Location) -> Problem {
    Problem::new(format!("values are nested more than {MAX_DEPTH} deep"))
        .without_snippet()
        .at(location)
}
