//! The user's files, sorted by kind.

use std::path::PathBuf;

use keelctl_eks::Cluster;
use keelctl_manifest::FieldPath;

use crate::cli::Global;
use crate::error::Error;
use crate::view::Output;

#[derive(Default)]
pub struct Manifests {
    pub clusters: Vec<Cluster>,
}

impl Manifests {
    /// Reads and checks the files. Warnings are shown; any error fails with all of them.
    pub fn load(paths: &[PathBuf], global: &Global, output: &Output) -> Result<Self, Error> {
        let (documents, mut problems) = keelctl_manifest::load(paths, &[keelctl_eks::KIND]);
        let clusters = Cluster::read_all(documents, &mut problems);
        for cluster in &clusters {
            // Someone who passes a region does not expect keelctl to work in another.
            if let Some(region) =
                global.region.as_ref().filter(|region| *region != cluster.region())
            {
                let problem = cluster.problem(
                    &FieldPath::dotted("metadata.region"),
                    format!("--region is {region}, but the file says otherwise"),
                );
                problems.push(problem.help("Leave --region out, or change the file."));
            }
        }
        if problems.has_errors() {
            return Err(Error::Files(problems));
        }
        output.warnings(&problems);
        Ok(Self { clusters })
    }
}
