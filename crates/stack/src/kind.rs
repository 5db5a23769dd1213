//! `CloudFormationStack` as a [`Kind`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::try_join_all;
use keelctl_kind::{
    Described, Kind, Links, Mentions, NamedResource, Planned, Request, Settings, Source,
};
use keelctl_manifest::{Document, Problems};
use keelctl_plan::{Address, Failure, Outputs, Plan, PlanError, Secrets, StepContext, Target};

use crate::engine::{Engine, Throwaways};
use crate::evaluate::{entries, exports};
use crate::order::Order;
use crate::plan::{Options, UpstreamStacks};
use crate::{
    Bucket, CloudFormationStack, KIND, NamedStack, Object, Regions, Stack, StackOp, StackStatus,
    TakenSecrets, stack_address,
};

/// The engine for users' own stacks.
pub struct StackKind {
    regions: Regions,
    settings: Settings,
    named: Option<NamedStack>,
    has_run_step: AtomicBool,
    throwaways: Throwaways,
}

impl StackKind {
    /// With `named`, it plans what is asked of that stack, and no documents.
    pub fn new(regions: Regions, settings: Settings, named: Option<NamedStack>) -> Self {
        Self {
            regions,
            settings,
            named,
            has_run_step: AtomicBool::new(false),
            throwaways: Throwaways::default(),
        }
    }

    fn options(&self, adopt: bool) -> Options {
        let Settings { region, cloudformation_role, template_bucket, template_prefix, .. } =
            self.settings.clone();
        let bucket = template_bucket.map(|name| Bucket {
            name,
            prefix: template_prefix.clone(),
            owner: None,
        });
        Options {
            region,
            adopt,
            role: cloudformation_role,
            bucket,
            prefix: template_prefix,
            ..Options::default()
        }
    }

    async fn status_of(
        &self,
        stack: &Stack,
        (secrets, taken): (&Secrets, &TakenSecrets),
    ) -> Result<StackStatus, PlanError> {
        let region = self.settings.region_or(stack.region());
        let stacks = self.regions.get(region).await;
        let Some(mut live) = stacks.describe_with_owner(stack.name()).await? else {
            let (name, region) = (stack.name().to_owned(), region.to_owned());
            return Ok(StackStatus {
                name,
                region,
                status: "ABSENT".to_owned(),
                ..Default::default()
            });
        };
        if !live.outputs.is_empty() {
            taken.secrecy(&stacks, &live).await?.hide_in_outputs(&mut live.outputs);
        }
        Ok(StackStatus::of(&live, region, secrets))
    }
}

impl Kind for StackKind {
    const TYPE: keelctl_manifest::DocumentType = KIND;
    type Schema = CloudFormationStack;
    type Document = Stack;
    type Op = StackOp;
    type Status = StackStatus;

    fn read(documents: Vec<Document>, settings: &Settings, problems: &mut Problems) -> Vec<Stack> {
        let mut stacks = Stack::read_all(documents, settings.source_root.as_deref(), problems);
        Stack::promise_among(&mut stacks, settings.region.as_deref());
        if let Err(problem) = Order::of(&stacks, settings.region.as_deref()) {
            problems.push(problem);
        }
        stacks
    }

    async fn plan(
        &self,
        stacks: &[Stack],
        request: &Request<'_>,
    ) -> Result<Planned<StackOp>, PlanError> {
        let adopt = self.named.as_ref().map_or(request.options.adopt, |it| it.adopt);
        let options = &Options {
            others: request.others.to_vec(),
            repairs_drift: request.options.repair_drift,
            described: stacks.iter().map(|it| it.name().to_owned()).collect(),
            ..self.options(adopt)
        };
        let engine = Engine { regions: &self.regions, options };
        if let Some(NamedStack { name, mut verb, .. }) = self.named.clone() {
            // What was named for one attempt does not hold for the state that it leads to.
            if self.has_run_step.load(Ordering::Relaxed) {
                verb.forget_names();
            }
            return Ok(engine.plan_named(&name, &verb).await?.into());
        }
        let mut outside = UpstreamStacks::new();
        for upstream in request.upstream {
            if let Source::Stack(name) = &upstream.product.source {
                outside
                    .insert((upstream.target.region.clone(), name.clone()), upstream.step.clone());
            }
        }
        Ok(engine.plan(stacks, &outside, (request.previews, &self.throwaways)).await?.into())
    }

    async fn plan_destroy(
        &self,
        stacks: &[Stack],
        _: &[&dyn Described],
    ) -> Result<Plan<StackOp>, PlanError> {
        Engine { regions: &self.regions, options: &self.options(false) }.plan_destroy(stacks).await
    }

    async fn run(
        &self,
        target: &Target,
        op: &StackOp,
        context: &StepContext,
    ) -> Result<Outputs, Failure> {
        let outputs = self.regions.get(&target.region).await.run(op, context).await?;
        self.has_run_step.store(true, Ordering::Relaxed);
        Ok(outputs)
    }

    async fn status(&self, stacks: &[Stack]) -> Result<Vec<StackStatus>, PlanError> {
        let secrets = Secrets::new(stacks.iter().flat_map(Stack::secrets).collect::<Vec<_>>());
        let taken = TakenSecrets::default();
        let reads: Vec<_> =
            stacks.iter().map(|it| self.status_of(it, (&secrets, &taken))).collect();
        try_join_all(reads).await
    }

    async fn render(&self, stacks: &[Stack]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let (engine, mut files) =
            (Engine { regions: &self.regions, options: &self.options(false) }, BTreeMap::new());
        for stack in engine.packaged(stacks).await?.iter() {
            let (folder, text) =
                (Path::new(self.settings.region_or(stack.region())), stack.template_text());
            let extension = if text.trim_start().starts_with('{') { "json" } else { "yaml" };
            files.insert(folder.join(format!("{}.{extension}", stack.name())), text.to_owned());
            for (url, nested) in &stack.packaged.nested {
                let name = url.rsplit('/').next().unwrap_or_default();
                files.insert(folder.join("nested").join(name), nested.text().to_owned());
            }
        }
        Ok(files.into_iter().collect())
    }

    async fn wind_down(&self) {
        self.throwaways.clear(&self.regions).await;
    }

    async fn discard(&self, target: &Target, op: &StackOp) {
        self.regions.discard(&target.region, op.deployment()).await;
    }
}

impl Described for Stack {
    fn address(&self) -> Address {
        stack_address(self.name())
    }

    fn region(&self) -> Option<&str> {
        self.region()
    }

    fn document(&self) -> Option<&Document> {
        self.document.as_ref()
    }

    fn role(&self) -> Option<&str> {
        self.assumed_role.as_deref().filter(|_| !self.is_suspended)
    }

    fn outputs(&self) -> Option<Vec<&str>> {
        let names = entries(&self.template.value()["Outputs"]).map(|(name, _)| name.as_str());
        (!self.has_transform()).then(|| names.collect())
    }

    fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    fn secrets(&self) -> Vec<String> {
        self.secrets()
    }

    fn included_files(&self) -> Vec<(String, &str)> {
        let place = self.region().map(|region| format!(" in {region}")).unwrap_or_default();
        let of_stack = |what: &str| format!("{what} of stack {}{place}", self.name());
        let mut files = vec![(of_stack("the template"), self.template_text())];
        files.extend(
            self.package.has_files().then(|| (of_stack("the local files"), &*self.package.digest)),
        );
        files.extend(self.included.iter().map(|(name, text)| (of_stack(name), text.as_str())));
        files
    }

    fn links(&self, region: &str) -> Links {
        let template = self.evaluated(Some(region));
        let document = |Object { name, namespace }| Source::Document { name, namespace };
        let mut reads = self.reads(&template, region);
        reads.extend(self.depends_on.iter().cloned().map(document));
        let mut provides = vec![Source::Stack(self.name().to_owned())];
        provides.extend(exports(&template).into_iter().map(Source::Export));
        provides.extend(self.object.clone().map(document));
        Links {
            mentions: Mentions::of(&template),
            makes: NamedResource::all_in(&template),
            reads,
            provides,
        }
    }
}
