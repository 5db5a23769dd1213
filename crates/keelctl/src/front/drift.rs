//! Adding to a plan what was changed outside CloudFormation.

use futures::future::try_join_all;
use keelctl_stack::{Drift, Phase, stack_address};

use crate::{Error, Plan, Session};

fn describe(drift: &Drift) -> Vec<String> {
    if drift.deleted {
        return vec!["drifted: it was deleted outside CloudFormation".to_owned()];
    }
    let text = |value: &serde_json::Value| value.as_str().unwrap_or("(none)").to_owned();
    drift
        .fields
        .iter()
        .map(|it| format!("drifted: {} is {}, not {}", it.path, text(&it.after), text(&it.before)))
        .collect()
}

impl Session {
    /// Drift is reported, not planned: CloudFormation applies only what a template edit changes.
    pub(crate) async fn add_drift(&self, plan: &mut Plan) -> Result<(), Error> {
        let mut checks = Vec::new();
        for premise in plan
            .0
            .premises
            .iter()
            .filter(|it| it.revision.is_some() && !keelctl_asg::is_group(&it.target.address))
            .cloned()
        {
            checks.push(async move {
                let stacks = self.regions.get(&premise.target.region).await;
                let drifts = match stacks
                    .describe(&premise.name)
                    .await?
                    .filter(|live| live.status.phase() == Phase::Stable)
                {
                    Some(live) => stacks.drift(&live).await?,
                    None => Vec::new(),
                };
                Ok::<_, Error>((premise, drifts))
            });
        }
        for (premise, drifts) in try_join_all(checks).await? {
            let Some(section) =
                plan.0.sections.iter_mut().find(|section| section.target == premise.target)
            else {
                continue;
            };
            for drift in &drifts {
                let address = stack_address(&premise.name).join(&drift.logical_id);
                describe(drift).into_iter().for_each(|message| section.notice(&address, message));
            }
        }
        Ok(())
    }
}
