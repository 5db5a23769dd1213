use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::spec::GroupKind;

fn join() -> Join {
    Join::new("shop", Some("https://a.example.com"), Some("Q0E="), Some("10.100.0.0/16"))
}

fn identity() -> Identity {
    Identity::parse("role=web,example.com/empty=", "gpu=yes:NoSchedule,gpu=:NoExecute")
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    /// Whatever a command holds, it stays one command.
    #[test]
    fn what_is_written_reads_back(
        family in prop::sample::select(AmiFamily::all().collect::<Vec<_>>()),
        before in prop::collection::vec(r#"[a-zé]([a-z"'$?{}\\#: \n-]{0,20})"#, 0..3),
        (overrides, max_pods, has_dns) in (any::<bool>(), prop::option::of(1..200u32), any::<bool>()),
    ) {
        let takes_commands = !family.is_bottlerocket();
        let command = match family {
            AmiFamily::AmazonLinux2023 => "kind: NodeConfig\nspec:\n  containerd:\n    config: |\n      a = 'b'\n",
            _ => "#!/bin/bash\njoin \"$CLUSTER_NAME\"\n",
        };
        let spec = NodeGroup {
            kind: GroupKind::SelfManaged,
            pre_bootstrap_commands: takes_commands.then_some(before),
            override_bootstrap_command: (takes_commands && overrides).then(|| command.to_owned()),
            max_pods_per_node: max_pods,
            cluster_dns: has_dns.then(|| "169.254.20.10".to_owned()),
            kubelet_extra_config: json!({"kubeReserved": {"cpu": "300m"}}).as_object().cloned().filter(|_| takes_commands && !family.is_windows()),
            ..NodeGroup::default()
        };
        let boot = Boot::of(&spec, family, &join());
        let blank = boot.encoded(&Join::new("shop", None, None, None), &identity()).unwrap();
        let filled = join().fill(&blank).unwrap();
        prop_assert!(decode(&filled).unwrap().contains("https://a.example.com"));
        prop_assert!(!decode(&filled).unwrap().contains("BLANK"));
        prop_assert_eq!(Boot::read(&filled, family, Joiner::SelfManaged, &join()), Some((boot, identity())));
    }
}

#[test]
fn the_clusters_dns_is_the_tenth_address_of_its_services() {
    let dns = |cidr| Join::new("shop", None, None, Some(cidr)).dns;
    assert_eq!(dns("172.20.0.0/16"), "172.20.0.10");
    assert_eq!(dns("fd12:3456::/108"), "fd12:3456::a");
}

#[test]
fn a_reply_that_could_break_out_of_a_script_is_not_filled_in() {
    let hostile = Join { server: "https://a\"; reboot".to_owned(), ..join() };
    assert_eq!(hostile.fill(&BASE64_STANDARD.encode("x")), None);
}
