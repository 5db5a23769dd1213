//! CloudFormation gives the reasons for stacks, resources and change sets in words, with no code.

/// How those of CloudFormation's own reasons start that quote no value.
const PLAIN_REASONS: [&str; 10] = [
    "Delete canceled",
    "Eventual consistency check initiated",
    "Requested update requires the creation",
    "Resource creation Initiated",
    "Resource creation cancelled",
    "Resource skipped",
    "Resource update cancelled",
    "The following resource(s) failed to",
    "Update successful",
    "User Initiated",
];

/// One such reason, or a message that quotes one.
#[derive(Clone, Copy, Debug)]
pub struct StackReason<'a>(pub &'a str);

impl<'a> StackReason<'a> {
    fn has_any(self, wordings: &[&str]) -> bool {
        wordings.iter().any(|words| self.0.contains(words))
    }

    /// Whether a change set failed only because it is empty.
    pub fn is_no_change(self) -> bool {
        self.has_any(&["didn't contain changes", "No updates are to be performed"])
    }

    /// Whether a change set failed the checks whose details DescribeEvents has.
    pub fn is_early_validation(self) -> bool {
        self.0.contains("EarlyValidation")
    }

    /// Whether a change set may have failed for being asked to look into nested stacks.
    pub fn is_about_nested_stacks(self) -> bool {
        self.0.to_lowercase().contains("nested")
    }

    /// Whether the request has to allow more, such as making IAM resources.
    pub fn lacks_capability(self) -> bool {
        self.0.contains("Requires capabilities")
    }

    /// Whether the template reads an export, a parameter, an output, a macro or a file that does not
    /// exist, or the stack's role does not.
    pub fn lacks_value(self) -> bool {
        self.has_any(&[
            "No export named",
            "Unable to fetch parameters",
            "GetStackOutput",
            "No transform named",
            "AWS::Include failed",
            "S3 error",
            "cannot be assumed",
        ])
    }

    /// The resource types that CloudFormation says it does not know.
    pub fn unknown_types(self) -> impl Iterator<Item = &'a str> {
        let list =
            self.0.split_once("Unrecognized resource types: [").and_then(|it| it.1.split_once(']'));
        list.into_iter().flat_map(|(list, _)| list.split(',')).map(str::trim)
    }

    /// Whether a permission is lacking, of the caller or for a call made on its behalf.
    pub fn is_denial(self) -> bool {
        self.has_any(&["not authorized", "AccessDenied", "Access Denied"])
    }

    /// Whether a resource cannot be made because something has its name.
    pub fn is_name_taken(self) -> bool {
        self.has_any(&["already exists", "AlreadyExists"]) && !self.is_name_in_use()
    }

    /// Whether a first change set is refused because a stack has the name.
    pub fn is_name_in_use(self) -> bool {
        self.has_any(&["already exists and cannot be created again", "DELETE_IN_PROGRESS state"])
    }

    /// Whether it only says how far the work is.
    pub fn is_progress(self) -> bool {
        self.is_routine()
            || self.has_any(&["Eventual consistency check initiated", "Transformation succeeded"])
    }

    /// Whether it only says that the work has begun.
    pub fn is_routine(self) -> bool {
        ["User Initiated", "Resource creation Initiated"].contains(&self.0)
    }

    /// Whether a resource was given up only because another failed.
    pub fn is_cancellation(self) -> bool {
        self.0.starts_with("Resource ") && self.0.ends_with(" cancelled")
    }

    /// Whether an update's cleanup let go of a resource that it could not delete.
    pub fn is_failed_cleanup(self) -> bool {
        self.0.contains("could not be deleted")
    }

    /// Whether it is one of the fixed sentences, which cannot hold a secret.
    pub fn quotes_no_value(self) -> bool {
        PLAIN_REASONS.iter().any(|start| self.0.starts_with(start))
    }

    /// What to do about a resource's failure, if its cause is a common one.
    pub fn hint(self) -> Option<&'static str> {
        const HINTS: [(&[&str], &str); 12] = [
            (
                &["by stack policy"],
                "Allow that in the stack's policy, with stackPolicyPath, and run this again.",
            ),
            (
                &["as it is in use by"],
                "Take the import out of the stacks named above, and run this again.",
            ),
            (&["no export named"], "Deploy the stack that exports it, and run this again."),
            (
                &["not authorized", "accessdenied", "access denied", "unauthorizedoperation"],
                "Give the caller, or the stack's role, the permission named above, and run this again.",
            ),
            (
                &["limitexceeded", "limit exceeded", "maximum number", "quota"],
                "A quota is used up. Free some or raise it in Service Quotas, and run this again.",
            ),
            (
                &["already exists", "alreadyexists"],
                "That name is taken, perhaps by this very resource under another logical ID or in another stack. Choose another name, or name it in `moved` or `imports`.",
            ),
            (
                &["requires replacing", "custom-named"],
                "A resource with a fixed name cannot be replaced. Change its name along with the edit.",
            ),
            (
                &["insufficientinstancecapacity", "insufficient capacity", "unfulfillablecapacity"],
                "EC2 has no such instances there now. Add instance types or zones, and run this again.",
            ),
            (
                &["nodecreationfailure", "failed to join"],
                "The instances cannot reach the cluster. Check their subnets' routes (private ones need NAT) and the node role's policies.",
            ),
            (
                &["podevictionfailure"],
                "A pod could not be evicted. Check the disruption budgets, and run this again.",
            ),
            (
                &["dependencyviolation", "has dependencies", "dependent object"],
                "Something made outside the stack, such as a load balancer or a network interface, still uses it. Remove that and run this again.",
            ),
            (&["not empty", "bucketnotempty"], "Empty it and run this again."),
        ];
        let reason = self.0.to_lowercase();
        let known = HINTS.iter().find(|(signs, _)| signs.iter().any(|sign| reason.contains(sign)));
        known.map(|(_, hint)| *hint)
    }
}
