//! Variables, and filling in the references that need no cloud.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::filling::{Filling, Part};
use crate::node::{Content, Entry, Mapping, Node, Scalar};
use crate::reference::{self, Named, Piece};
use crate::source::MAX_BYTES;
use crate::text::{excerpt, quoted_list};
use crate::{Location, Problem, Problems, closest};

/// Of references inside references, and of variables that name variables.
const MOST_LEVELS: usize = 32;

#[derive(Clone)]
enum Variable {
    /// From a flag. It is text, unless it overrides a number or a boolean.
    Text { text: Arc<str>, is_plain: bool },
    /// From a variables file, where it is data.
    Data(Node),
    /// From a project, where it may hold references itself.
    Written(Node),
}

/// The values of `${var.NAME}`. Of two with one name, the later wins.
#[derive(Clone, Default)]
pub struct Variables(IndexMap<Arc<str>, Variable>);

impl Variables {
    /// Sets one to text that is not from a file.
    pub fn set(&mut self, name: &str, text: &str) {
        let is_typed = |text: &str| text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok();
        let is_plain = is_typed(text)
            && matches!(self.0.get(name), Some(Variable::Data(old) | Variable::Written(old))
                if old.is_plain() && old.text().is_some_and(is_typed));
        self.0.insert(name.into(), Variable::Text { text: text.into(), is_plain });
    }

    /// Adds the entries of a mapping.
    pub(crate) fn add(&mut self, mapping: &Node, may_refer: bool) {
        let Content::Mapping(entries) = &mapping.content else { return };
        let variable = if may_refer { Variable::Written } else { Variable::Data };
        self.0.extend(entries.iter().map(|(key, it)| (key.clone(), variable(it.value.clone()))));
    }

    /// Fills in `node`'s variables, and gives its references to the cloud their stand-ins.
    pub(crate) fn fill(&self, node: &mut Node, except: Option<&str>, problems: &mut Problems) {
        Filler { variables: self, except, open: Vec::new(), room: MAX_BYTES, problems }.node(node);
    }
}

struct Filler<'a> {
    variables: &'a Variables,
    /// A key whose values stay as they are written.
    except: Option<&'a str>,
    /// The variables whose own references are being filled in.
    open: Vec<Arc<str>>,
    /// How much more the values may add to the document, so that they cannot multiply without end.
    room: usize,
    problems: &'a mut Problems,
}

impl Filler<'_> {
    fn node(&mut self, node: &mut Node) {
        // Aliases share their nodes, and most documents have no reference at all.
        if !node.has_text(&|text| text.contains("${")) {
            return;
        }
        match &mut node.content {
            Content::List(items) => Arc::make_mut(items).iter_mut().for_each(|it| self.node(it)),
            Content::Mapping(entries) => *entries = Arc::new(self.mapping(entries)),
            Content::Scalar(Scalar { text, .. }) => match self.scalar(text, &node.location, 0) {
                Ok(Some(filled)) => *node = Node { tag: node.tag.take(), ..filled },
                Ok(None) => {}
                Err(problem) if problem.location().is_some() => self.problems.push(problem),
                Err(problem) => self.problems.push(problem.at(node.location.clone())),
            },
        }
    }

    fn mapping(&mut self, entries: &Mapping) -> Mapping {
        let mut filled = Mapping::new();
        for (key, entry) in entries {
            let Entry { key_location, mut value } = entry.clone();
            if self.except != Some(key) {
                self.node(&mut value);
            }
            let key = self.known_text(key, &key_location, 0).unwrap_or_else(|problem| {
                self.problems.push(problem.at(key_location.clone()));
                key.to_string()
            });
            if filled.contains_key(key.as_str()) {
                let message = format!("the key `{}` appears twice", excerpt(&key));
                self.problems.push(Problem::new(message).at(key_location.clone()));
            }
            filled.insert(key.into(), Entry { key_location, value });
        }
        filled
    }

    /// A key, or the name inside a reference.
    fn known_text(&mut self, text: &str, at: &Location, level: usize) -> Result<String, Problem> {
        let Some(node) = self.scalar(text, at, level)? else { return Ok(text.to_owned()) };
        match node.filling.as_ref().and_then(|it| it.references().next()) {
            Some((reference, _)) => {
                Err(Problem::new(format!("{reference} cannot be part of a key or a reference"))
                    .help("only `var` and `env` can, since they are known without the cloud"))
            }
            None => Ok(node.joined().unwrap_or_default()),
        }
    }

    /// `None` if `text` has no reference.
    fn scalar(&mut self, text: &str, at: &Location, level: usize) -> Result<Option<Node>, Problem> {
        let Some(pieces) = reference::split(text)? else { return Ok(None) };
        if level + self.open.len() > MOST_LEVELS {
            return Err(Problem::new(format!("references go more than {MOST_LEVELS} deep here")));
        }
        let is_whole = matches!(pieces[..], [Piece::Reference(_)]);
        let mut parts = Vec::new();
        for piece in pieces {
            let inside = match piece {
                Piece::Text(text) => {
                    parts.push(Part::Written(text.into()));
                    continue;
                }
                Piece::Escape => {
                    parts.push(Part::Escape);
                    continue;
                }
                Piece::Reference(inside) => self.known_text(inside, at, level + 1)?,
            };
            match reference::named(&inside)? {
                Named::Cloud(reference) => parts.push(Part::Cloud(reference, None)),
                Named::Process(name) => parts.push(from_process(name)?),
                Named::Variable(name) => {
                    let mut value = self.variable(name, at)?;
                    let of_value = parts_of(name, &value);
                    if is_whole {
                        let parts = of_value.unwrap_or_default();
                        value.filling = Some(Arc::new(Filling::new(parts, true, at.clone())));
                        return Ok(Some(value));
                    }
                    parts.extend(of_value.ok_or_else(|| {
                        Problem::new(format!("`var.{name}` has no value that can be part of text"))
                    })?);
                }
            }
        }
        Ok(Some(Node::filled(Filling::new(parts, is_whole, at.clone()), at.clone())))
    }

    fn variable(&mut self, name: &str, at: &Location) -> Result<Node, Problem> {
        let Some((name, variable)) = self.variables.0.get_key_value(name) else {
            let names = || self.variables.0.keys().map(|it| &**it);
            let help = match closest(name, names()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if self.variables.0.is_empty() => {
                    "set it in keelctl.yaml, --var-file or --var; for the text `${`, write `$${`"
                        .to_owned()
                }
                None => format!("the variables are {}", quoted_list(names().take(20))),
            };
            let message = format!("there is no variable `{}`", excerpt(name));
            return Err(Problem::new(message).help(help));
        };
        if self.open.contains(name) {
            let cycle: Vec<&str> = self.open.iter().chain([name]).map(|it| &**it).collect();
            let message = format!("these variables name each other: {}", cycle.join(" → "));
            return Err(Problem::new(message));
        }
        let mut value = match variable {
            Variable::Text { text, is_plain } => {
                let content = Content::Scalar(Scalar { text: text.clone(), is_plain: *is_plain });
                Node { location: at.clone(), tag: None, content, filling: None }
            }
            Variable::Data(node) | Variable::Written(node) => node.clone(),
        };
        self.room = self.room.checked_sub(value.weight()).ok_or_else(|| {
            Problem::new("with its variables filled in, this document is larger than 10 MB")
        })?;
        if matches!(variable, Variable::Written(_)) {
            self.open.push(name.clone());
            self.node(&mut value);
            self.open.pop();
        }
        Ok(value)
    }
}

/// A variable's value as parts of a text. A list has commas between its items.
fn parts_of(name: &str, value: &Node) -> Option<Vec<Part>> {
    let own = |text: &str| Part::Variable { name: name.into(), text: text.into() };
    match (&value.content, &value.filling) {
        (Content::Scalar(_), Some(filling)) => Some(filling.parts.clone()),
        (Content::Scalar(_), None) => Some(vec![own(value.text()?)]),
        (Content::List(items), _) => {
            let items: Option<Vec<_>> = items.iter().map(|item| parts_of(name, item)).collect();
            Some(items?.join(&own(",")))
        }
        (Content::Mapping(_), _) => None,
    }
}

fn from_process(name: &str) -> Result<Part, Problem> {
    match std::env::var(name) {
        Ok(text) => Ok(Part::Process { name: name.into(), text: text.into() }),
        Err(error) => {
            let is_unset = error == std::env::VarError::NotPresent;
            let state = if is_unset { "set" } else { "valid UTF-8" };
            Err(Problem::new(format!(
                "the environment variable `{}` is not {state}",
                excerpt(name)
            )))
        }
    }
}
