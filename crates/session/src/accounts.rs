//! The AWS accounts of one run: that of its credentials, and those that documents reach by a role.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::join_all;
use keelctl_kind::{Described, Settings};
use keelctl_manifest::DocumentType;
use keelctl_plan::{Failure, Outputs, Step, StepContext};
use keelctl_stack::Regions;
use keelctl_workloads::Workloads;

use crate::engines::{Engines, Goal, Scope};
use crate::environment::record::RecordOp;
use crate::op::{Op, Role};
use crate::{Error, Manifests};

pub(crate) struct Accounts {
    scope: Scope,
    /// For its kinds alone.
    manifests: Manifests,
    /// The number of the run's own account, if the run has anything on AWS.
    own: Option<String>,
    engines: Mutex<BTreeMap<Role, Arc<Engines>>>,
}

fn account_in(role: &str) -> &str {
    role.split(':').nth(4).unwrap_or_default()
}

impl Accounts {
    /// Asks whose the credentials are, and refuses any but the account that the settings name. It
    /// asks for the default region only if something needs it.
    pub(crate) async fn open(
        (regions, settings): (&Regions, &Settings),
        manifests: &Manifests,
        goal: Option<&Goal>,
    ) -> Result<Self, Error> {
        let named = if let Some(Goal::Named(it)) = goal { Some(it.clone()) } else { None };
        let group = if let Some(Goal::Group(it)) = goal { Some(it.clone()) } else { None };
        let is_by_name = named.is_some() || group.is_some();
        let workloads = Workloads::new(regions.clone(), settings);
        let scope =
            Scope { regions: regions.clone(), settings: settings.clone(), named, group, workloads };
        let mut accounts =
            Self { scope, manifests: manifests.clone(), own: None, engines: Mutex::default() };
        if is_by_name || manifests.needs_default_region() {
            accounts.scope.settings.region = Some(accounts.default_region().await?);
            accounts.scope.workloads = Workloads::new(regions.clone(), accounts.settings());
        }
        manifests.refresh(accounts.workloads());
        let on_aws = manifests.described().into_iter().find(|it| it.is_on_aws());
        let region = match on_aws.map(|it| it.target(accounts.settings()).region) {
            Some(region) => region,
            None if !is_by_name && settings.account.is_none() => {
                return Ok(accounts);
            }
            None => accounts.default_region().await?,
        };
        let own = regions.connection().region(&region).await.identity().await?.account.clone();
        if let Some(wanted) = settings.account.as_ref().filter(|it| **it != own) {
            let whose = settings.environment.as_ref().map(|it| format!("environment {}", it.name));
            let whose = whose.unwrap_or_else(|| "this run".to_owned());
            let message = format!(
                "{whose} is for account {wanted}, but these credentials are of account {own}"
            );
            let hint = "Nothing was changed. Use that account's credentials, by --profile or the environment's `profile` or `assumeRoleARN`.";
            return Err(Failure::refused(message).hint(hint).into());
        }
        Ok(Self { own: Some(own), ..accounts })
    }

    /// With the default region filled in, if a document needs one.
    pub(crate) fn settings(&self) -> &Settings {
        &self.scope.settings
    }

    pub(crate) fn workloads(&self) -> &Workloads {
        &self.scope.workloads
    }

    pub(crate) async fn default_region(&self) -> Result<String, Error> {
        match &self.settings().region {
            Some(region) => Ok(region.clone()),
            None => Ok(self.scope.regions.connection().default_region().await?),
        }
    }

    /// A role of the run's own account is not assumed: it is meant for the controller, and the
    /// caller is there already.
    pub(crate) fn role_of(&self, document: &dyn Described) -> Role {
        document.role().filter(|it| Some(account_in(it)) != self.own.as_deref()).map(Arc::from)
    }

    /// The place of a kind's engine in the list of all.
    pub(crate) fn place_of_kind(&self, kind: DocumentType) -> usize {
        self.manifests.kinds.iter().position(|it| it.document_type() == kind).unwrap_or_default()
    }

    /// Those of the documents that `role` leads to.
    pub(crate) fn documents(&self, manifests: &Manifests, role: &Role) -> Manifests {
        let documents = manifests.described().into_iter().zip(0..);
        manifests
            .at(&documents.filter(|(it, _)| self.role_of(*it) == *role).map(|(_, at)| at).collect())
    }

    /// The roles that `manifests` need, after the run's own account.
    pub(crate) fn roles(&self, manifests: &Manifests) -> BTreeSet<Role> {
        manifests.described().into_iter().map(|it| self.role_of(it)).chain([None]).collect()
    }

    /// The number of the account that `role` leads to.
    pub(crate) fn number(&self, role: &Role) -> Option<String> {
        role.as_deref().map(|it| account_in(it).to_owned()).or_else(|| self.own.clone())
    }

    pub(crate) fn regions(&self, role: &Role) -> Regions {
        let own = &self.scope.regions;
        role.as_ref().map_or_else(|| own.clone(), |role| own.assuming(role))
    }

    /// Every kind's engine for one account. They last as long as the run.
    pub(crate) fn engines(&self, role: &Role) -> Arc<Engines> {
        let make = || {
            let scope = Scope { regions: self.regions(role), ..self.scope.clone() };
            let all = self.manifests.kinds.iter().map(|kind| kind.engine(scope.clone())).collect();
            Arc::new(Engines { scope, all })
        };
        let mut engines = self.engines.lock().unwrap_or_else(PoisonError::into_inner);
        engines.entry(role.clone()).or_insert_with(make).clone()
    }

    fn in_use(&self) -> Vec<Arc<Engines>> {
        self.engines.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// Whether planning has asked for a change set, so that cutting it off could leave one behind.
    pub(crate) fn have_previewed(&self) -> bool {
        self.in_use().iter().any(|it| it.scope.regions.have_previewed())
    }

    /// Has the engine that planned `step` carry it out.
    pub(crate) async fn run(
        &self,
        step: &Step<Op>,
        context: &StepContext,
    ) -> Result<Outputs, Failure> {
        let engines = self.engines(&step.op.role);
        let Some(record) = step.op.get::<RecordOp>() else {
            return engines.all[step.op.kind].run(step, context).await;
        };
        let stacks =
            engines.scope.regions.get(record.region().unwrap_or(&step.target.region)).await;
        record.run(&stacks).await.map(|()| Outputs::new())
    }

    /// Removes what planning kept for steps that did not use it.
    pub(crate) async fn discard(&self, steps: &[Step<Op>]) {
        let mut discards = Vec::new();
        for step in steps {
            let engines = self.engines(&step.op.role);
            discards.push(async move { engines.all[step.op.kind].discard(step).await });
        }
        join_all(discards).await;
    }

    /// Waits for the outside programs that were cut off to end.
    pub(crate) async fn wind_down(&self) {
        let in_use = self.in_use();
        let engines = in_use.iter().flat_map(|it| &it.all);
        join_all(engines.map(|engine| engine.wind_down()).collect::<Vec<_>>()).await;
    }
}
