//! Keys and certificates that a cluster refers to: KMS, and IAM Roles Anywhere.

use serde_json::json;

use super::handler::{BASE, Kind};
use super::storage::{put, remove};
use crate::error::refuse;
use crate::fields::Fields;
use crate::services::kms::KMS_KEY;

const ANCHOR: &str = "AWS::RolesAnywhere::TrustAnchor";
const PROFILE: &str = "AWS::RolesAnywhere::Profile";

pub static KINDS: &[Kind] = &[
    Kind {
        name: KMS_KEY,
        properties: "BypassPolicyLockoutSafetyCheck Description EnableKeyRotation Enabled KeyPolicy KeySpec KeyUsage \
            MultiRegion Origin PendingWindowInDays RotationPeriodInDays Tags[",
        attributes: "Arn KeyId",
        seconds: (20, 20, 20),
        create: |cx, job| cx.inert.create(KMS_KEY, cx.ids.uuid(), job.new),
        update: |cx, job| put(cx, KMS_KEY, job),
        delete: |cx, job| remove(cx, KMS_KEY, job),
        read: |cx, id, _| {
            Ok(json!({"Arn": cx.region.arn("kms", &format!("key/{id}")), "KeyId": id}))
        },
        ..BASE
    },
    Kind {
        name: ANCHOR,
        properties: "Name! Source!{ Enabled NotificationSettings[ Tags[",
        members: &[
            ("Source", "SourceType! SourceData!{"),
            ("Source.SourceData", "X509CertificateData AcmPcaArn"),
        ],
        attributes: "TrustAnchorArn TrustAnchorId",
        create: |cx, job| {
            let certificate = job.new["Source"]["SourceData"].text("X509CertificateData");
            if certificate.is_some_and(|text| !text.contains("-----BEGIN CERTIFICATE-----")) {
                refuse!(
                    "ValidationException",
                    "Certificate is not a valid PEM-encoded X.509 certificate"
                );
            }
            cx.inert.create(ANCHOR, cx.ids.uuid(), job.new)
        },
        update: |cx, job| put(cx, ANCHOR, job),
        delete: |cx, job| remove(cx, ANCHOR, job),
        read: |cx, id, _| {
            let arn = cx.region.arn("rolesanywhere", &format!("trust-anchor/{id}"));
            Ok(json!({"TrustAnchorArn": arn, "TrustAnchorId": id}))
        },
        ..BASE
    },
    Kind {
        name: PROFILE,
        properties: "Name! RoleArns![ AcceptRoleSessionName AttributeMappings[ DurationSeconds Enabled ManagedPolicyArns[ \
            RequireInstanceProperties* SessionPolicy Tags[",
        attributes: "ProfileArn ProfileId",
        create: |cx, job| cx.inert.create(PROFILE, cx.ids.uuid(), job.new),
        update: |cx, job| put(cx, PROFILE, job),
        delete: |cx, job| remove(cx, PROFILE, job),
        read: |cx, id, _| {
            let arn = cx.region.arn("rolesanywhere", &format!("profile/{id}"));
            Ok(json!({"ProfileArn": arn, "ProfileId": id}))
        },
        ..BASE
    },
];
