//! The `AutoScalingGroup` kind, among the others.

use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use keelctl_asg::{Group, Status};
use keelctl_aws::Aws;
use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{Action, Change, PlanError, Section};
use keelctl_stack::Previews;
use serde_json::json;

use super::Goal;
use super::op::Op;
use crate::{Error, Manifests, Plan, Session};

impl Session {
    /// Each group with its region's clients.
    async fn placed<'a>(&self, manifests: &'a Manifests) -> Result<Vec<(&'a Group, Aws)>, Error> {
        let mut placed: Vec<(&Group, Aws)> = Vec::new();
        for group in &manifests.groups {
            let region = match group.region() {
                Some(region) => region.to_owned(),
                None => self.default_region().await?,
            };
            if placed
                .iter()
                .any(|(other, aws)| other.name() == group.name() && aws.region() == region)
            {
                let message = format!("another document describes this group in {region} too");
                let problem = group.problem(&FieldPath::dotted("metadata.name"), message);
                return Err(Error::Files(
                    problem.help("Give both the same `region`, and they are merged.").into(),
                ));
            }
            placed.push((group, self.regions.connection().region(&region).await));
        }
        Ok(placed)
    }

    /// A group may launch from what a stack makes, so it is planned after the stacks and deleted
    /// before them.
    pub(crate) async fn plan_groups(
        &self,
        plan: &mut Plan,
        manifests: &Manifests,
        goal: &Goal,
        previews: Previews,
    ) -> Result<(), Error> {
        let placed = self.placed(manifests).await?;
        let Goal::Converge(options) = goal else {
            let parts: Vec<_> =
                placed.iter().map(|(it, aws)| keelctl_asg::plan_destroy(aws, it)).collect();
            let parts = try_join_all(parts).await?;
            let mut rest = std::mem::take(&mut plan.0);
            parts.into_iter().for_each(|part| plan.0.absorb(part));
            for step in &mut rest.steps {
                let first = plan.0.steps.iter().filter(|it| it.target.region == step.target.region);
                step.after.extend(first.map(|it| it.id.clone()));
            }
            plan.0.absorb(rest);
            return Ok(());
        };
        let parts: Vec<_> =
            placed.iter().map(|(it, aws)| keelctl_asg::plan(aws, it, options.adopt)).collect();
        let mut problems = Problems::default();
        for ((group, aws), part) in placed.iter().zip(join_all(parts).await) {
            let steps = plan.0.steps.iter().filter(|step| step.target.region == aws.region());
            let coming: Vec<_> = steps
                .filter(|it| matches!(it.op, Op::Stack(_)) && previews != Previews::Verify)
                .filter_map(|it| it.op.deployment())
                .collect();
            let may_get_version = group.follows_newest()
                && coming.iter().any(|it| it.template.contains("AWS::EC2::LaunchTemplate"));
            match part {
                Err(PlanError::Cloud(failure)) => return Err(failure.into()),
                Err(PlanError::Files(more)) if coming.is_empty() => problems.extend(more),
                Ok(part) if !may_get_version || part.refusals().next().is_some() => {
                    plan.0.absorb(part)
                }
                _ => {
                    let note =
                        "is planned once the stacks, which may make what it names, are deployed";
                    let changes = vec![Change::new(group.address(), Action::Wait).note(note)];
                    let mut section = Section::new(group.target(aws.region()));
                    section.changes = changes;
                    plan.0.sections.push(section);
                }
            }
        }
        if problems.has_errors() { Err(Error::Files(problems)) } else { Ok(()) }
    }

    pub(crate) async fn group_statuses(&self, manifests: &Manifests) -> Result<Vec<Status>, Error> {
        let placed = self.placed(manifests).await?;
        let reads: Vec<_> =
            placed.iter().map(|(it, aws)| keelctl_asg::status(aws, it.name())).collect();
        Ok(try_join_all(reads).await?)
    }

    /// A file for each group, with the settings that apply would give it.
    pub(crate) async fn render_groups(
        &self,
        manifests: &Manifests,
    ) -> Result<Vec<(PathBuf, String)>, Error> {
        let mut files = Vec::new();
        for (group, aws) in self.placed(manifests).await? {
            let name: String = form_urlencoded::byte_serialize(group.name().as_bytes()).collect();
            let settings = json!(keelctl_asg::render(&aws, group).await?);
            files.push((
                PathBuf::from(aws.region()).join(format!("asg/{name}.json")),
                format!("{settings:#}\n"),
            ));
        }
        Ok(files)
    }
}
