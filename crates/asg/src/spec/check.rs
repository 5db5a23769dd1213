//! Reads documents into groups, with the checks that need no cloud.

use std::collections::BTreeSet;

use keelctl_manifest::{Document, FieldPath, Problems, closest};
use keelctl_plan::listed;

use super::{Group, Mix, Spec, field};
use crate::model::{HEALTH_CHECKS, QUOTA};
use crate::{METRICS, OnDemandStrategy, PROCESSES, Price, SpotStrategy, owner};

const SHORTEST_LIFETIME: u32 = 86_400;
const MOST_TYPES: usize = 40;
const LOWEST_PRICE: f64 = 0.001;

struct Checker<'a> {
    group: &'a Group,
    problems: &'a mut Problems,
}

impl Group {
    /// Merges the documents that name the same group and region, and reports every problem in them.
    pub fn read_all(documents: Vec<Document>, problems: &mut Problems) -> Vec<Self> {
        let mut groups = Vec::new();
        for document in
            Document::merge_alike(documents, &["metadata.name", "spec.region"], problems)
        {
            let Some(manifest) = document.read(problems) else { continue };
            let group = Self { manifest, document };
            check(&group, problems);
            groups.push(group);
        }
        groups
    }
}

fn check(group: &Group, problems: &mut Problems) {
    let (mut checker, spec) = (Checker { group, problems }, group.spec());
    checker.basics(spec);
    spec.mixed_instances_policy.iter().for_each(|mix| checker.mix(mix));
    checker.among("metrics", spec.metrics.as_deref(), &METRICS);
    checker.among("suspendProcesses", spec.suspend_processes.as_deref(), &PROCESSES);
    checker.attachments(spec);
    checker.lifecycle(spec);
    checker.hooks(spec);
    checker.tags(spec);
}

/// Whether `text` has 1 to `longest` characters, each a letter, a digit or one of `others`.
fn is_word(text: &str, longest: usize, others: &str) -> bool {
    (1..=longest).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|rest| is_word(rest, 64, ""))
}

impl Checker<'_> {
    fn require_at(&mut self, holds: bool, path: &FieldPath, rule: &str) {
        if !holds {
            self.problems.push(self.group.problem(path, format!("`{path}` {rule}")));
        }
    }

    fn require(&mut self, holds: bool, path: &str, rule: &str) {
        self.require_at(holds, &field(path), rule);
    }

    /// Checks a list's length, each of its items, and that none is there twice.
    fn each<'t>(
        &mut self,
        (path, most): (&str, usize),
        items: impl IntoIterator<Item = &'t String>,
        is_valid: impl Fn(&str) -> bool,
        rule: &str,
    ) {
        let mut seen = BTreeSet::new();
        for (index, item) in items.into_iter().enumerate() {
            self.require_at(is_valid(item), &field(path).index(index), rule);
            self.require_at(seen.insert(item), &field(path).index(index), "is in the list twice");
        }
        self.require(seen.len() <= most, path, &format!("can have at most {most} items"));
    }

    fn among(&mut self, path: &str, items: Option<&[String]>, known: &[&'static str]) {
        let items = items.unwrap_or_default().iter().enumerate();
        for (index, item) in items.filter(|(_, item)| !known.contains(&item.as_str())) {
            let help = match closest(item, known.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("the choices are {}", listed(known)),
            };
            let at = field(path).index(index);
            self.problems.push(
                self.group.problem(&at, format!("`{at}` is not one that AWS has")).help(help),
            );
        }
    }

    fn basics(&mut self, spec: &Spec) {
        let name = self.group.name();
        let is_legal = name.chars().all(|c| (c.is_ascii_graphic() || c == ' ') && c != ':');
        let holds = is_legal && (1..=255).contains(&name.len()) && name.trim() == name;
        let rule = "must have 1 to 255 ASCII characters, no colon, and no space at either end";
        self.require_at(holds, &FieldPath::dotted("metadata.name"), rule);
        let is_region = spec.region.as_deref().is_none_or(keelctl_aws::is_region);
        self.require(is_region, "region", "must be a region, such as us-west-2");
        self.require(spec.min_size <= spec.max_size, "minSize", "must not be above `maxSize`");
        self.require(!spec.subnets.is_empty(), "subnets", "needs at least one subnet");
        let rule = "must be a subnet's ID";
        self.each(("subnets", usize::MAX), &spec.subnets, |id| is_id(id, "subnet-"), rule);
        let (name, id) = (spec.launch_template.name.as_deref(), spec.launch_template.id.as_deref());
        let rule = "needs exactly one of `name` and `id`";
        self.require(name.is_some() != id.is_some(), "launchTemplate", rule);
        let rule = "must be an ID, such as lt-0abc";
        self.require(id.is_none_or(|id| is_id(id, "lt-")), "launchTemplate.id", rule);
        let is_name = name.is_none_or(|name| name.len() >= 3 && is_word(name, 128, "().-/_"));
        let rule = "must have 3 to 128 letters, digits or any of ().-/_";
        self.require(is_name, "launchTemplate.name", rule);
    }

    fn mix(&mut self, mix: &Mix) {
        let at = |name: &str| format!("mixedInstancesPolicy.{name}");
        let is_type = |name: &str| is_word(name, 64, ".-") && name.contains('.');
        let rule = "must be an instance type, such as m6i.large";
        self.each((&at("instanceTypes"), MOST_TYPES), &mix.instance_types, is_type, rule);
        let policy = mix.policy();
        let has_pools = mix.spot_instance_pools.is_none() || policy.spot_pools.is_some();
        self.require(has_pools, &at("spotInstancePools"), "needs the Spot strategy `lowest-price`");
        let is_price = |text: &str| {
            Price::parse(text).is_some() && text.parse().is_ok_and(|it: f64| it >= LOWEST_PRICE)
        };
        let rule = format!("must be dollars an hour, {LOWEST_PRICE} or more");
        let price = mix.spot_max_price.as_deref().filter(|text| !text.is_empty());
        self.require(price.is_none_or(is_price), &at("spotMaxPrice"), &rule);

        let Some(needs) = &mix.instance_requirements else { return };
        let rule = "cannot go with `instanceRequirements`";
        self.require(mix.instance_types.is_empty(), &at("instanceTypes"), rule);
        let unordered =
            "goes by the order of `instanceTypes`, so it cannot go with `instanceRequirements`";
        let holds = policy.on_demand_strategy != OnDemandStrategy::Prioritized;
        self.require(holds, &at("onDemandAllocationStrategy"), unordered);
        let holds = policy.spot_strategy != SpotStrategy::CapacityOptimizedPrioritized;
        self.require(holds, &at("spotAllocationStrategy"), unordered);
        for (name, bounds) in [("cpu", needs.cpu), ("memoryMiB", needs.memory_mib)] {
            let holds = bounds.max.is_none_or(|max| max >= bounds.min.max(1));
            let rule = "must be above 0, and not below `min`";
            self.require(holds, &at(&format!("instanceRequirements.{name}.max")), rule);
        }
        let holds = needs.excluded_instance_types.iter().all(|pattern| is_word(pattern, 30, ".-*"));
        let rule = "must be instance types, in which `*` stands for any text";
        self.require(holds, &at("instanceRequirements.excludedInstanceTypes"), rule);
    }

    fn attachments(&mut self, spec: &Spec) {
        for (index, it) in spec.load_balancers.iter().enumerate() {
            let at = field("loadBalancers").index(index);
            let rule = "needs exactly one of `name` and `nameTag`";
            self.require_at(it.name.is_some() != it.name_tag.is_some(), &at, rule);
            let is_name = it.name.as_deref().is_none_or(|name| is_word(name, 32, "-"));
            let rule = "must have at most 32 letters, digits and hyphens";
            self.require_at(is_name, &at.key("name"), rule);
        }
        let rule = format!("can have at most {QUOTA} items");
        self.require(spec.load_balancers.len() <= QUOTA, "loadBalancers", &rule);
        let is_arn = |arn: &str| {
            let parts: Vec<&str> = arn.split(':').collect();
            matches!(parts[..], ["arn", _, "elasticloadbalancing", _, _, it] if it.starts_with("targetgroup/"))
        };
        let rule = "must be a target group's ARN";
        self.each(("targetGroupARNs", QUOTA), &spec.target_group_arns, is_arn, rule);
    }

    fn lifecycle(&mut self, spec: &Spec) {
        let mut checks = spec.health_check_type.iter().flat_map(|list| list.split(','));
        let rule = format!("must be among {}, with commas between", listed(HEALTH_CHECKS));
        self.require(checks.all(|it| HEALTH_CHECKS.contains(&it.trim())), "healthCheckType", &rule);
        let holds = spec.max_instance_lifetime.is_none_or(|it| it == 0 || it >= SHORTEST_LIFETIME);
        let rule =
            format!("must be {SHORTEST_LIFETIME} seconds (a day) or more, or 0 for no limit");
        self.require(holds, "maxInstanceLifetime", &rule);
        if let Some(pool) = &spec.warm_pool {
            let holds = pool.max_size.is_none_or(|max| max >= pool.min_size);
            self.require(holds, "warmPool.maxSize", "must not be below the pool's `minSize`");
            let has_spot =
                spec.mixed_instances_policy.as_ref().is_some_and(|mix| mix.policy().has_spot());
            self.require(!has_spot, "warmPool", "cannot go with Spot instances");
        }
        if let Some(refresh) = &spec.instance_refresh {
            let holds = refresh.max_healthy_percentage <= refresh.min_healthy_percentage + 100;
            let rule = "must be at most 100 below `maxHealthyPercentage`, which is 110 by default";
            self.require(holds, "instanceRefresh.minHealthyPercentage", rule);
        }
    }

    fn hooks(&mut self, spec: &Spec) {
        let names = spec.lifecycle_hooks.iter().map(|hook| &hook.name);
        let rule = "needs a name of letters, digits or any of -_/";
        self.each(("lifecycleHooks", QUOTA), names, |name| is_word(name, 255, "-_/"), rule);
        for (index, hook) in spec.lifecycle_hooks.iter().map(|it| it.hook()).enumerate() {
            let at = field("lifecycleHooks").index(index);
            let rule = "needs both or neither of `notificationTargetARN` and `roleARN`";
            self.require_at(hook.target.is_some() == hook.role.is_some(), &at, rule);
            for (key, arn) in [("notificationTargetARN", &hook.target), ("roleARN", &hook.role)] {
                let is_arn = arn.as_ref().is_none_or(|it| it.starts_with("arn:"));
                self.require_at(is_arn, &at.key(key), "must be an ARN");
            }
            let is_plain = |c: char| matches!(c, ' '..='~' | '\t' | '\n' | '\r');
            let holds =
                hook.metadata.is_none_or(|text| text.len() <= 4000 && text.chars().all(is_plain));
            let rule = "must have at most 4000 ASCII characters";
            self.require_at(holds, &at.key("notificationMetadata"), rule);
        }
    }

    fn tags(&mut self, spec: &Spec) {
        for (key, value) in &spec.tags {
            let at = field("tags").key(key);
            let rule = "starts with `aws:` or `keelctl/`, which are reserved";
            self.require_at(!owner::is_reserved(key), &at, rule);
            let fits = (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
            let rule = "needs a key of 1 to 128 characters, and a value of at most 256";
            self.require_at(fits, &at, rule);
            let is_plain = !key.chars().chain(value.chars()).any(char::is_control);
            self.require_at(is_plain, &at, "must have no control character");
        }
        let rule =
            format!("can have at most {} tags, as keelctl needs room for its own", QUOTA - 3);
        self.require(spec.tags.len() <= QUOTA - 3, "tags", &rule);
    }
}
