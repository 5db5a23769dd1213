//! Buckets, queues, topics, tables, parameters and log groups: what ordinary stacks are made of.

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::services::logs::LOG_GROUP;
use crate::services::{s3, ssm};
use crate::world::Cx;

const QUEUE: &str = "AWS::SQS::Queue";
const TOPIC: &str = "AWS::SNS::Topic";
const TABLE: &str = "AWS::DynamoDB::Table";

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::S3::Bucket",
        properties: "BucketName* BucketNamePrefix* BucketNamespace* AbacStatus AccelerateConfiguration AccessControl AnalyticsConfigurations BucketEncryption \
            CorsConfiguration DefaultStorageClass IntelligentTieringConfigurations InventoryConfigurations LifecycleConfiguration LoggingConfiguration \
            MetadataConfiguration MetadataTableConfiguration MetricsConfigurations NotificationConfiguration ObjectLockConfiguration ObjectLockEnabled \
            OwnershipControls PublicAccessBlockConfiguration ReplicationConfiguration VersioningConfiguration WebsiteConfiguration Tags[",
        attributes: "Arn DomainName RegionalDomainName DualStackDomainName WebsiteURL",
        named_by: "BucketName",
        seconds: (14, 14, 2),
        create: |cx, job| {
            let name =
                job.new.text("BucketName").unwrap_or_else(|| job.name(cx, "", 63).to_lowercase());
            s3::create_bucket(cx, &name, job.new.clone()).map(|()| name)
        },
        update: |cx, job| cx.s3.bucket(job.id).map(|bucket| bucket.properties = job.new.clone()),
        delete: |cx, job| cx.s3.delete_bucket(job.id),
        read: |cx, name, _| {
            let (region, suffix) = (cx.region.name, cx.region.url_suffix());
            Ok(json!({
                "Arn": format!("arn:{}:s3:::{name}", cx.region.partition()), "DomainName": format!("{name}.s3.{suffix}"),
                "RegionalDomainName": format!("{name}.s3.{region}.{suffix}"),
                "DualStackDomainName": format!("{name}.s3.dualstack.{region}.{suffix}"),
                "WebsiteURL": format!("http://{name}.s3-website.{region}.{suffix}"),
            }))
        },
        ..BASE
    },
    Kind {
        name: QUEUE,
        properties: "QueueName* FifoQueue* ContentBasedDeduplication DeduplicationScope DelaySeconds FifoThroughputLimit KmsDataKeyReusePeriodSeconds KmsMasterKeyId \
            MaximumMessageSize MessageRetentionPeriod ReceiveMessageWaitTimeSeconds RedriveAllowPolicy RedrivePolicy SqsManagedSseEnabled VisibilityTimeout Tags[",
        attributes: "Arn QueueName QueueUrl",
        named_by: "QueueName",
        seconds: (30, 30, 30),
        create: |cx, job| {
            check_queue(job.new)?;
            let name = fifo_name(cx, job, "QueueName", "FifoQueue", 80)?;
            cx.inert.create(
                QUEUE,
                format!(
                    "https://sqs.{}.{}/{account}/{name}",
                    cx.region.name,
                    cx.region.url_suffix(),
                    account = cx.region.account,
                ),
                job.new,
            )
        },
        update: |cx, job| check_queue(job.new).and_then(|()| put(cx, QUEUE, job)),
        delete: |cx, job| remove(cx, QUEUE, job),
        read: |cx, url, _| {
            let name = url.rsplit('/').next().unwrap_or(url);
            Ok(json!({"Arn": cx.region.arn("sqs", name), "QueueName": name, "QueueUrl": url}))
        },
        ..BASE
    },
    Kind {
        name: TOPIC,
        properties: "TopicName* FifoTopic* ArchivePolicy ContentBasedDeduplication DataProtectionPolicy DeliveryStatusLogging DisplayName FifoThroughputScope \
            KmsMasterKeyId MaximumMessageSize SignatureVersion Subscription[ TracingConfig Tags[",
        attributes: "TopicArn TopicName DisplayName",
        named_by: "TopicName",
        seconds: (4, 2, 15),
        create: |cx, job| {
            let name = fifo_name(cx, job, "TopicName", "FifoTopic", 256)?;
            cx.inert.create(TOPIC, cx.region.arn("sns", &name), job.new)
        },
        update: |cx, job| put(cx, TOPIC, job),
        delete: |cx, job| remove(cx, TOPIC, job),
        read: |_, arn, properties| {
            let (name, shown) = (arn.rsplit(':').next(), properties.text_or("DisplayName", ""));
            Ok(json!({"TopicArn": arn, "TopicName": name, "DisplayName": shown}))
        },
        ..BASE
    },
    Kind {
        name: TABLE,
        properties: "KeySchema!*[ TableName* ImportSourceSpecification* AttributeDefinitions[ BillingMode ContributorInsightsSpecification DeletionProtectionEnabled \
            GlobalSecondaryIndexes[ KinesisStreamSpecification LocalSecondaryIndexes[ OnDemandThroughput PointInTimeRecoverySpecification ProvisionedThroughput \
            ResourcePolicy SSESpecification StreamSpecification TableClass TimeToLiveSpecification VectorIndexes WarmThroughput Tags[",
        attributes: "Arn StreamArn",
        named_by: "TableName",
        seconds: (12, 12, 12),
        create: |cx, job| {
            let name = job.name(cx, "TableName", 255);
            cx.inert.create(TABLE, name, job.new)
        },
        update: |cx, job| put(cx, TABLE, job),
        delete: |cx, job| remove(cx, TABLE, job),
        read: |cx, name, properties| {
            let arn = cx.region.arn("dynamodb", &format!("table/{name}"));
            let stream = properties
                .has("StreamSpecification")
                .then(|| format!("{arn}/stream/2026-01-01T00:00:00.000"));
            Ok(json!({"Arn": arn, "StreamArn": stream}))
        },
        ..BASE
    },
    Kind {
        name: LOG_GROUP,
        properties: "LogGroupName* BearerTokenAuthenticationEnabled DataProtectionPolicy DeletionProtectionEnabled FieldIndexPolicies KmsKeyId LogGroupClass \
            ResourcePolicyDocument RetentionInDays Tags[",
        attributes: "Arn",
        named_by: "LogGroupName",
        seconds: (6, 2, 2),
        create: |cx, job| {
            let name = job.name(cx, "LogGroupName", 512);
            cx.inert.create(LOG_GROUP, name, job.new)
        },
        update: |cx, job| put(cx, LOG_GROUP, job),
        delete: |cx, job| remove(cx, LOG_GROUP, job),
        read: |cx, name, _| {
            Ok(json!({"Arn": cx.region.arn("logs", &format!("log-group:{name}:*"))}))
        },
        ..BASE
    },
    Kind {
        name: "AWS::SSM::Parameter",
        properties: "Type! Value! Name* AllowedPattern DataType Description Policies Tier Tags{",
        attributes: "Arn Type Value",
        named_by: "Name",
        drift: Some("Tags Type Value Description"),
        create: |cx, job| {
            let name = job
                .new
                .text("Name")
                .unwrap_or_else(|| format!("CFN-{}-{}", job.logical_id, cx.ids.suffix(12)));
            ssm::put(cx, &name, job.new, false).map(|_| name)
        },
        update: update_parameter,
        delete: |cx, job| {
            cx.ssm.parameters.remove(job.id);
            Ok(())
        },
        read: |cx, name, properties| {
            Ok(
                json!({"Arn": ssm::arn(cx, name), "Type": properties["Type"], "Value": properties["Value"]}),
            )
        },
        ..BASE
    },
    Kind {
        name: "AWS::CloudFormation::WaitConditionHandle",
        drift: None,
        seconds: (1, 1, 1),
        ..BASE
    },
];

pub(super) fn put(cx: &mut Cx, kind: &str, job: &Job) -> Result<()> {
    cx.inert.put(kind, job.id, job.new);
    Ok(())
}

pub(super) fn remove(cx: &mut Cx, kind: &str, job: &Job) -> Result<()> {
    if job.old.is("DeletionProtectionEnabled") {
        refuse!(
            "ValidationException",
            "Resource cannot be deleted as it is currently protected against deletion. Disable deletion protection first."
        );
    }
    cx.inert.delete(kind, job.id);
    Ok(())
}

fn fifo_name(
    cx: &mut Cx,
    job: &Job,
    name_key: &str,
    fifo_key: &str,
    longest: usize,
) -> Result<String> {
    let suffix = if job.new.is(fifo_key) { ".fifo" } else { "" };
    let name =
        job.new.text(name_key).unwrap_or_else(|| job.name(cx, "", longest - suffix.len()) + suffix);
    let legal = |stem: &str| {
        !stem.is_empty() && stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if name.len() > longest || !name.strip_suffix(suffix).is_some_and(legal) {
        refuse!(
            "InvalidParameterValue",
            "The name can only include alphanumeric characters, hyphens, or underscores, be 1 to {longest} in length, and must end with .fifo if and only if it is FIFO"
        );
    }
    Ok(name)
}

fn check_queue(properties: &Value) -> Result<()> {
    let limits = [
        ("DelaySeconds", 0..=900),
        ("VisibilityTimeout", 0..=43_200),
        ("MessageRetentionPeriod", 60..=1_209_600),
        ("ReceiveMessageWaitTimeSeconds", 0..=20),
    ];
    for (key, range) in limits {
        if properties.has(key) && !properties.int(key).is_some_and(|value| range.contains(&value)) {
            refuse!("InvalidAttributeValue", "Invalid value for the parameter {key}.");
        }
    }
    Ok(())
}

fn update_parameter(cx: &mut Cx, job: &Job) -> Result<()> {
    let missing = || ApiError::new("ParameterNotFound", format!("Parameter {} not found.", job.id));
    cx.ssm.parameters.get(job.id).ok_or_else(missing)?;
    if ["Type", "Value", "Description"].iter().any(|key| job.changed(key)) {
        ssm::put(cx, job.id, job.new, true)?;
    }
    job.retag(&mut cx.ssm.parameters.get_mut(job.id).ok_or_else(missing)?.tags);
    Ok(())
}
