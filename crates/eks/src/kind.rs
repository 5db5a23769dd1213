//! `ClusterConfig` as a [`Kind`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use keelctl_kind::{
    Described, Kind, Links, Mentions, NamedResource, PlanOptions, Planned, Previews, Product,
    Request, Settings, Source, Work,
};
use keelctl_manifest::{Document, FieldPath, Problems};
use keelctl_plan::{Address, Failure, Outputs, Plan, PlanError, StepContext, Target};
use keelctl_stack::{Bucket, LiveStack, Regions, Stacks};
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::live::eks::cluster_names;
use crate::lock::Lock;
use crate::preflight::Claims;
use crate::protection::restore_protection;
use crate::{Cluster, ClusterConfig, ClusterStatus, Exported, KIND, NamedGroup, Op, Options};

/// The engine for EKS clusters.
pub struct EksKind {
    regions: Regions,
    /// The role that CloudFormation uses.
    role: Option<String>,
    bucket: Option<Bucket>,
    /// What is planned in place of documents, and its region.
    group: Option<NamedGroup>,
    region: Option<String>,
}

/// A region's stacks, listed once for all of its clusters.
struct Listing(Stacks, Vec<LiveStack>, Claims);

impl Listing {
    fn engine(&self) -> Engine<'_> {
        Engine { stacks: &self.0, listing: &self.1 }
    }
}

impl EksKind {
    /// An engine that calls nothing until it is used.
    pub fn new(regions: Regions, settings: &Settings) -> Self {
        let prefix = settings.template_prefix.clone();
        let bucket =
            settings.template_bucket.clone().map(|name| Bucket { name, prefix, owner: None });
        Self {
            regions,
            role: settings.cloudformation_role.clone(),
            bucket,
            group: None,
            region: settings.region.clone(),
        }
    }

    /// The same, for a run that has a verb on one group in place of documents.
    #[must_use]
    pub fn about(self, group: Option<NamedGroup>) -> Self {
        Self { group, ..self }
    }

    /// The live cluster of this name as a `ClusterConfig`.
    pub async fn export(&self, region: &str, name: &str) -> Result<Exported, PlanError> {
        Ok(self.list(region).await?.engine().export(name).await?)
    }

    /// The health of every EKS cluster in `region`, whoever made it.
    pub async fn status_of_region(&self, region: &str) -> Result<Vec<ClusterStatus>, Failure> {
        let listing = self.list(region).await?;
        let engine = listing.engine();
        let names = cluster_names(engine.stacks.aws()).await?;
        try_join_all(names.iter().map(|name| engine.status(name, &[])).collect::<Vec<_>>()).await
    }

    async fn list(&self, region: &str) -> Result<Listing, Failure> {
        let stacks = self.regions.get(region).await;
        let listing = stacks.list().await?;
        Ok(Listing(stacks, listing, Claims::default()))
    }

    /// The listing of each region in which one of `clusters` is.
    async fn list_all<'a>(
        &self,
        clusters: &'a [Cluster],
    ) -> Result<BTreeMap<&'a str, Listing>, Failure> {
        let regions: BTreeSet<_> = clusters.iter().map(Cluster::region).collect();
        let reads: Vec<_> = regions.iter().map(|region| self.list(region)).collect();
        let listings = try_join_all(reads).await?;
        Ok(regions.into_iter().zip(listings).collect())
    }

    fn options(&self, options: PlanOptions) -> Options {
        Options {
            prune: options.prune,
            adopt: options.adopt,
            verifies: false,
            update_ami: options.update_ami,
            max_surge: options.max_surge,
            max_unavailable: options.max_unavailable,
            drain_timeout: options.drain_timeout,
            node_timeout: options.node_timeout,
            max_parallel_groups: options.max_parallel_groups,
            role: self.role.clone(),
            bucket: self.bucket.clone(),
        }
    }
}

impl Kind for EksKind {
    const TYPE: keelctl_manifest::DocumentType = KIND;
    type Schema = ClusterConfig;
    type Document = Cluster;
    type Op = Op;
    type Status = ClusterStatus;

    fn read(
        documents: Vec<Document>,
        settings: &Settings,
        problems: &mut Problems,
    ) -> Vec<Cluster> {
        let clusters = Cluster::read_all(documents, problems);
        // A ClusterConfig always names its region, so someone who passes another means something else.
        for cluster in &clusters {
            if let Some(region) = settings.region.as_ref().filter(|it| *it != cluster.region()) {
                let message = format!("--region is {region}, but the file says otherwise");
                let problem = cluster.problem(&FieldPath::dotted("metadata.region"), message);
                problems.push(problem.help("Leave --region out, or change the file."));
            }
        }
        clusters
    }

    async fn plan(
        &self,
        clusters: &[Cluster],
        request: &Request<'_>,
    ) -> Result<Planned<Op>, PlanError> {
        let verifies = request.previews == Previews::Verify;
        let options = &Options { verifies, ..self.options(request.options) };
        if let Some(group) = &self.group {
            let listing = self.list(self.region.as_deref().unwrap_or_default()).await?;
            return Ok(group.plan(&listing.engine(), options, request.previews).await?.into());
        }
        let listings = &self.list_all(clusters).await?;
        let mut plans = Vec::new();
        for cluster in clusters {
            plans.push(async move {
                let listing = &listings[cluster.region()];
                let engine = listing.engine();
                let mut plan = engine.plan(cluster, options, request.previews, &listing.2).await?;
                if request.previews != Previews::Verify
                    && let Err(failure) =
                        restore_protection(engine.stacks, cluster.target(), &mut plan).await
                {
                    for step in &plan.steps {
                        self.discard(&step.target, &step.op).await;
                    }
                    return Err(failure.into());
                }
                Ok(plan)
            });
        }
        // Each runs to its end, so that none is cut off between making and deleting a change set.
        let mut planned = Planned::default();
        for (cluster, result) in clusters.iter().zip(join_all(plans).await) {
            planned.add(cluster.target(), result);
        }
        Ok(planned)
    }

    async fn plan_destroy(
        &self,
        clusters: &[Cluster],
        all: &[&dyn Described],
    ) -> Result<Plan<Op>, PlanError> {
        let (listings, options) =
            (&self.list_all(clusters).await?, &self.options(PlanOptions::default()));
        let mut plans = Vec::new();
        for cluster in clusters {
            let own = [Source::Prefix(cluster.stack_prefix())];
            let (mut readers, mut going) = (Vec::new(), Vec::new());
            for other in
                all.iter().filter(|it| !it.is_suspended() && it.address() != cluster.address())
            {
                let name = other.address().name().to_owned();
                readers
                    .extend(other.links(cluster.region()).reads_from(&own).then(|| name.clone()));
                going.push(name);
            }
            plans.push(async move {
                let readers: Vec<&str> = readers.iter().map(String::as_str).collect();
                let going: Vec<&str> = going.iter().map(String::as_str).collect();
                listings[cluster.region()]
                    .engine()
                    .plan_destroy(cluster, (&readers, &going), options)
                    .await
            });
        }
        Ok(Plan::from_iter(try_join_all(plans).await?))
    }

    async fn run(
        &self,
        target: &Target,
        op: &Op,
        context: &StepContext,
    ) -> Result<Outputs, Failure> {
        op.run(&self.regions.get(&target.region).await, context).await
    }

    async fn status(&self, clusters: &[Cluster]) -> Result<Vec<ClusterStatus>, PlanError> {
        let (listings, mut reads) = (&self.list_all(clusters).await?, Vec::new());
        for cluster in clusters {
            reads.push(async move {
                let groups: Vec<&str> = cluster.groups().map(|(_, it)| it.name.as_str()).collect();
                listings[cluster.region()].engine().status(cluster.name(), &groups).await
            });
        }
        Ok(try_join_all(reads).await?)
    }

    async fn render(&self, clusters: &[Cluster]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let (listings, options) =
            (self.list_all(clusters).await?, self.options(PlanOptions::default()));
        let (mut whole, mut files) = (Plan::<Op>::default(), Vec::new());
        for cluster in clusters {
            let (templates, plan) =
                listings[cluster.region()].engine().render(cluster, &options).await?;
            whole.absorb(plan);
            for (stack, template) in templates {
                let path = PathBuf::from(cluster.region()).join(format!("{stack}.json"));
                files.push((path, format!("{template:#}\n")));
            }
        }
        whole.check_refusals()?;
        if whole.is_partial() {
            let failure = Failure::new("a stack is not at rest, so its template is not known");
            return Err(failure.hint("`keelctl plan` says which.").into());
        }
        Ok(files)
    }

    async fn discard(&self, target: &Target, op: &Op) {
        self.regions.discard(&target.region, op.deployment()).await;
    }

    async fn lock(&self, target: &Target) -> Result<Option<Box<dyn keelctl_kind::Lock>>, Failure> {
        let stacks = self.regions.get(&target.region).await;
        let lock = Lock::take(stacks.aws(), target.address.name()).await?;
        Ok(lock.map(|lock| Box::new(lock) as _))
    }
}

impl Described for Cluster {
    fn address(&self) -> Address {
        self.target().address
    }

    fn region(&self) -> Option<&str> {
        Some(self.region())
    }

    fn document(&self) -> Option<&Document> {
        Some(&self.document)
    }

    fn links(&self, _: &str) -> Links {
        let itself = NamedResource {
            logical_id: "ControlPlane".to_owned(),
            resource_type: "AWS::EKS::Cluster".to_owned(),
            name: self.name().to_owned(),
        };
        Links {
            mentions: Mentions::of(&json!(self.texts())),
            makes: vec![itself],
            reads: Vec::new(),
            provides: vec![Source::Prefix(self.stack_prefix())],
        }
    }
}

impl Work for Op {
    fn request(&self, region: &str) -> Value {
        self.deployment().map_or_else(|| json!(self), |deployment| deployment.evaluated(region))
    }

    fn product(&self) -> Option<Product<'_>> {
        self.deployment().map(Product::from)
    }
}
