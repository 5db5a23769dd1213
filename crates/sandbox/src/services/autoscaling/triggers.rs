//! Scaling policies, scheduled actions and notifications. They are kept and listed, and never fire.

use serde_json::{Value, json};

use super::input::choice;
use super::state::Group;
use crate::error::{Result, invalid};
use crate::fields::Fields;

const POLICY_TYPES: &str = "SimpleScaling StepScaling TargetTrackingScaling PredictiveScaling";

impl Group {
    pub fn put_policy(&mut self, input: &Value) -> Result<Value> {
        let name = input.need("PolicyName")?;
        let kind = choice(input, "PolicyType", POLICY_TYPES)?;
        let arn = self.arn.replacen(":autoScalingGroup:", ":scalingPolicy:", 1);
        let arn = format!("{arn}:policyName/{name}");
        let policy = json!({
            "AutoScalingGroupName": self.name, "PolicyName": name, "PolicyARN": arn,
            "PolicyType": kind.as_deref().unwrap_or("SimpleScaling"),
        });
        self.policies.insert(name, policy);
        Ok(json!({"PolicyARN": arn}))
    }

    pub fn put_schedule(&mut self, input: &Value) -> Result<()> {
        let name = input.need("ScheduledActionName")?;
        if !["MinSize", "MaxSize", "DesiredCapacity"].iter().any(|size| input.has(size)) {
            invalid!("At least one of MinSize, MaxSize or DesiredCapacity must be specified");
        }
        let schedule = json!({"AutoScalingGroupName": self.name, "ScheduledActionName": name});
        self.schedules.insert(name, schedule);
        Ok(())
    }

    pub fn put_notification(&mut self, input: &Value) -> Result<()> {
        let kinds = input.texts("NotificationTypes");
        if kinds.is_empty() {
            invalid!("NotificationTypes must not be empty");
        }
        self.notifications.insert(input.need("TopicARN")?, kinds);
        Ok(())
    }

    pub fn notification_rows(&self) -> impl Iterator<Item = Value> {
        self.notifications.iter().flat_map(move |(topic, kinds)| {
            kinds.iter().map(move |kind| {
                json!({"AutoScalingGroupName": self.name, "TopicARN": topic, "NotificationType": kind})
            })
        })
    }
}
