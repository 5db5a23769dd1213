//! Functions and layers, whose code is read from S3 and never run; and alarms, which never go off.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use super::storage::{put, remove};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::world::Cx;

const FUNCTION: &str = "AWS::Lambda::Function";
const LAYER: &str = "AWS::Lambda::LayerVersion";
pub const ALARM: &str = "AWS::CloudWatch::Alarm";

pub static KINDS: &[Kind] = &[
    Kind {
        name: FUNCTION,
        properties: "Code!{ Role! FunctionName* PackageType* Architectures[ CodeSigningConfigArn DeadLetterConfig Description Environment EphemeralStorage \
            FileSystemConfigs[ Handler ImageConfig KmsKeyArn Layers[ LoggingConfig MemorySize RecursiveLoop ReservedConcurrentExecutions Runtime \
            RuntimeManagementConfig SnapStart Timeout TracingConfig VpcConfig Tags[",
        members: &[("Code", "ImageUri S3Bucket S3Key S3ObjectVersion SourceKMSKeyArn ZipFile")],
        attributes: "Arn",
        named_by: "FunctionName",
        seconds: (7, 7, 4),
        create: |cx, job| {
            check_function(cx, job)?;
            let name = job.name(cx, "FunctionName", 64);
            cx.inert.create(FUNCTION, name, job.new)
        },
        update: |cx, job| check_function(cx, job).and_then(|()| put(cx, FUNCTION, job)),
        delete: |cx, job| remove(cx, FUNCTION, job),
        read: |cx, name, _| {
            Ok(json!({"Arn": cx.region.arn("lambda", &format!("function:{name}"))}))
        },
        ..BASE
    },
    Kind {
        name: LAYER,
        properties: "Content!*{ CompatibleArchitectures*[ CompatibleRuntimes*[ Description* LayerName* LicenseInfo*",
        members: &[("Content", "S3Bucket! S3Key! S3ObjectVersion")],
        attributes: "LayerVersionArn",
        drift: None,
        create: |cx, job| {
            check_zip(cx, &job.new["Content"])?;
            let start = cx
                .region
                .arn("lambda", &format!("layer:{}:", job.new.text_or("LayerName", job.logical_id)));
            let versions = cx
                .inert
                .inventory()
                .filter_map(|it| it.id.strip_prefix(&start)?.parse::<u32>().ok());
            let version = versions.max().unwrap_or_default() + 1;
            cx.inert.create(LAYER, format!("{start}{version}"), job.new)
        },
        delete: |cx, job| remove(cx, LAYER, job),
        read: |_, arn, _| Ok(json!({"LayerVersionArn": arn})),
        ..BASE
    },
    Kind {
        name: ALARM,
        properties: "ComparisonOperator EvaluationPeriods AlarmName* ActionsEnabled AlarmActions[ AlarmDescription DatapointsToAlarm Dimensions[ \
            EvaluateLowSampleCountPercentile ExtendedStatistic InsufficientDataActions[ MetricName Metrics[ Namespace OKActions[ Period Statistic \
            Threshold ThresholdMetricId TreatMissingData Unit Tags[",
        attributes: "Arn",
        named_by: "AlarmName",
        create: |cx, job| {
            let name = job.name(cx, "AlarmName", 255);
            cx.inert.create(ALARM, name, job.new)
        },
        update: |cx, job| put(cx, ALARM, job),
        delete: |cx, job| remove(cx, ALARM, job),
        read: |cx, name, _| {
            Ok(json!({"Arn": cx.region.arn("cloudwatch", &format!("alarm:{name}"))}))
        },
        ..BASE
    },
];

fn check_function(cx: &Cx, job: &Job) -> Result<()> {
    let (code, role) = (&job.new["Code"], job.new.text_or("Role", ""));
    if !cx.iam.role_by_arn(&role).is_some_and(|it| it.trusts("lambda")) {
        refuse!(
            "InvalidParameterValueException",
            "The role defined for the function cannot be assumed by Lambda."
        );
    }
    if !(code.has("ImageUri") || (job.new.has("Runtime") && job.new.has("Handler"))) {
        refuse!(
            "InvalidParameterValueException",
            "Runtime and Handler are mandatory parameters for functions created with deployment packages."
        );
    }
    match code.has("ZipFile") || code.has("ImageUri") || !job.changed("Code") {
        true => Ok(()),
        false => check_zip(cx, code),
    }
}

fn check_zip(cx: &Cx, place: &Value) -> Result<()> {
    let code = match cx.s3.buckets.get(&place.text_or("S3Bucket", "")) {
        None => "NoSuchBucket",
        Some(bucket) if bucket.region != cx.region.name => "PermanentRedirect",
        Some(bucket) => match bucket.objects.get(&place.text_or("S3Key", "")) {
            None => "NoSuchKey",
            Some(it)
                if BASE64_STANDARD
                    .decode(it.base64.get(..8).unwrap_or(""))
                    .is_ok_and(|it| it.starts_with(b"PK\x03\x04")) =>
            {
                return Ok(());
            }
            Some(_) => refuse!(
                "InvalidParameterValueException",
                "Could not unzip uploaded file. Please check your file, then try to upload again."
            ),
        },
    };
    refuse!(
        "InvalidParameterValueException",
        "Error occurred while GetObject. S3 Error Code: {code}."
    )
}
