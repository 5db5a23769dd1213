//! Reading the local files that a template names, through its nested templates.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelctl_manifest::template::Template;
use keelctl_manifest::{Problem, Problems};

use super::files::Files;
use super::local::Local;
use super::paths::{Form, Slot, slots};
use super::tree::{Content, Package, Part};
use crate::evaluate::Scope;
use crate::events::DEEPEST_NESTING;
use crate::template_check;

/// CloudFormation takes no larger template.
pub(crate) const LARGEST_TEMPLATE: usize = 1_000_000;

/// It reads each file once, however many templates name it.
pub(crate) struct Reader {
    pub(crate) files: Arc<dyn Files>,
    /// The templates that are being read, outermost first.
    open: Vec<PathBuf>,
    packages: HashMap<PathBuf, Arc<Package>>,
    locals: HashMap<(PathBuf, bool), Arc<Local>>,
}

impl Reader {
    pub(crate) fn new(files: Arc<dyn Files>) -> Self {
        Self { files, open: Vec::new(), packages: HashMap::new(), locals: HashMap::new() }
    }

    /// The package of the template at `path`, if that has been read.
    pub(crate) fn known(&self, path: &Path) -> Option<Arc<Package>> {
        self.packages.get(path).cloned()
    }

    /// Reads what `template`, which is at `path`, names. Each fault gets the line that names it.
    pub(crate) fn read(
        &mut self,
        template: Template,
        path: &Path,
        problems: &mut Problems,
    ) -> Arc<Package> {
        let (folder, mut parts) = (path.parent().unwrap_or(Path::new("")), Vec::new());
        self.open.push(path.to_owned());
        for slot in slots(template.value()) {
            let content = match slot.is_local() {
                true => self.content(&slot, folder, problems),
                false => Ok(slot.as_map().map(Content::Remote)),
            };
            match content {
                Ok(content) => {
                    parts.extend(content.map(|content| Part { path: slot.path, content }))
                }
                Err(why) => {
                    let problem = Problem::new(format!("the path `{}` {why}", slot.text));
                    let help = "A path starts at its template's folder. keelctl builds nothing, so run your build first.";
                    problems.push(problem.at(template.locate(&slot.path)).help(help));
                }
            }
        }
        self.open.pop();
        let package = Arc::new(Package::new(Arc::new(template), parts));
        self.packages.insert(path.to_owned(), package.clone());
        package
    }

    /// `None` if the fault is inside a nested template, and has been reported there.
    fn content(
        &mut self,
        slot: &Slot,
        folder: &Path,
        problems: &mut Problems,
    ) -> Result<Option<Content>, String> {
        let path = self.files.join(folder, Path::new(slot.text))?;
        if slot.form == Form::Template {
            let package = self.nested(&path, problems)?;
            return Ok(package.map(|it| Content::Nested(slot.resource.0.to_owned(), it)));
        }
        if slot.form == Form::Include {
            return Ok(Some(Content::Include(self.files.text(&path)?.into())));
        }
        let key = (path, slot.wants_zip);
        let local = match self.locals.get(&key) {
            Some(local) => local.clone(),
            None => Arc::new(Local::read(&self.files, &key.0, slot.wants_zip)?),
        };
        self.locals.insert(key, local.clone());
        Ok(Some(Content::Local(local, slot.form)))
    }

    fn nested(
        &mut self,
        path: &Path,
        problems: &mut Problems,
    ) -> Result<Option<Arc<Package>>, String> {
        if let Some(package) = self.known(path) {
            return Ok(Some(package));
        }
        if self.open.iter().any(|it| it == path) || self.open.len() > DEEPEST_NESTING {
            return Err(format!("nests a template in itself, or over {DEEPEST_NESTING} deep"));
        }
        let text = self.files.text(path)?;
        if text.len() > LARGEST_TEMPLATE {
            return Err("is over the 1 MB that CloudFormation takes".to_owned());
        }
        let template = Template::parse_as_aws(&path.to_string_lossy(), &text);
        let Ok(template) = template.map_err(|problem| problems.push(problem)) else {
            return Ok(None);
        };
        template_check::check(&template, &Scope::unbound(template.value()), problems);
        Ok(Some(self.read(template, path, problems)))
    }
}
