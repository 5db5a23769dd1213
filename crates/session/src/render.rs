//! What an apply would send, as files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use keelctl_manifest::is_unknown;
use keelctl_plan::{Address, Secrets};

use crate::references::{Needs, Purpose, resolve, unplannable};
use crate::{Error, Manifests, Session};

/// The file that has the documents themselves.
const DOCUMENTS: &str = "documents.yaml";

/// What [`Session::render`] gives.
#[derive(Default)]
pub struct Rendered {
    /// Relative paths and their contents.
    pub files: Vec<(PathBuf, String)>,
    /// The documents whose templates are not among them, since they lack a value.
    pub unknown: Vec<Address>,
}

/// The documents with their variables and overlays worked in, as one YAML stream.
fn documents(manifests: &Manifests, secrets: &Secrets) -> Result<String, Error> {
    let mut text = String::new();
    for document in manifests.described().into_iter().filter_map(|it| it.document()) {
        let value = document.rendered(&|text| secrets.hide(text));
        let yaml =
            serde_saphyr::to_string(&value).map_err(|error| Error::new(error.to_string()))?;
        text += &format!("---\n{yaml}");
    }
    Ok(text)
}

impl Session {
    /// What an apply would send. Files that are put together from others also give their documents.
    #[doc(hidden)]
    pub async fn render(&self, files: &Manifests) -> Result<Rendered, Error> {
        let accounts = self.accounts(files, None).await?;
        let (manifests, found) = resolve(&accounts, files, (Purpose::Deploy, &|_| true)).await?;
        let needs = Needs::of(manifests.described(), accounts.settings());
        let all: BTreeSet<usize> = (0..needs.0.len()).collect();
        let later = unplannable(&needs, &all);
        let unknown = needs.targets(&later).into_iter().map(|it| it.address).collect();
        let (now, mut rendered) =
            (manifests.at(&(&all - &later)), Rendered { unknown, files: Vec::new() });
        for role in accounts.roles(&now) {
            let (engines, own) = (accounts.engines(&role), accounts.documents(&now, &role));
            for (engine, own) in engines.all.iter().zip(own.kinds.iter()) {
                rendered.files.extend(engine.render(&**own).await?);
            }
        }
        let taken = Secrets::new(found);
        rendered.files.iter_mut().for_each(|(_, text)| taken.hide(text));
        let inputs = &files.origin.inputs;
        if files.origin.project.is_some()
            || inputs.overlays.len() + inputs.vars.len() + inputs.var_files.len() > 0
        {
            let own = files
                .described()
                .into_iter()
                .flat_map(|it| it.secrets())
                .filter(|it| !is_unknown(it));
            rendered.files.push((DOCUMENTS.into(), documents(files, &taken.with(own))?));
        }
        Ok(rendered)
    }
}
