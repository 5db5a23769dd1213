use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::boot::{Boot, Identity, Join, Joiner};
use super::codec::{decode, has_secrets};
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;

fn join() -> Join {
    Join::new("shop", Some("https://a.example.com"), Some("Q0E="), Some("10.100.0.0/16"))
}

fn blanks() -> Join {
    Join::new("shop", None, None, None)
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
        before in prop::collection::vec(r#"[a-zé]([a-z"'$?{}\\#: \n\x7f\x85\u{2028}🚀-]{0,20})"#, 0..3),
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
        let blank = boot.encoded(&blanks(), &identity()).unwrap();
        let filled = join().fill(&blank, family, Joiner::SelfManaged).unwrap();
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
    let (family, joiner) = (AmiFamily::AmazonLinux2023, Joiner::SelfManaged);
    let blank = Boot { family, joiner, ..Boot::default() }.encoded(&blanks(), &identity()).unwrap();
    assert!(join().fill(&blank, family, joiner).is_some());
    assert_eq!(hostile.fill(&blank, family, joiner), None);
}

fn running(command: &str, family: AmiFamily, joiner: Joiner) -> Boot {
    Boot { family, joiner, before: vec![command.to_owned()], ..Boot::default() }.tidied(&join())
}

#[test]
fn a_command_that_looks_like_what_keelctl_writes_stays_a_command() {
    for command in [
        "echo KEELCTL-BLANK-DNS KEELCTL-BLANK-ENDPOINT",
        "sed -i 's/KUBELET_EXTRA_ARGS=$2/& --max-pods=9\"/' /etc/eks/bootstrap.sh",
        "[string]$EKSClusterName = 'a'\n$KubeletExtraArgsMap = @{}\n& $EKSBootstrapScriptFile -EKSClusterName a",
        "--keelctl-0\r\nContent-Type: application/node.eks.aws\r\n\r\nspec: {}",
    ] {
        for family in AmiFamily::all().filter(|family| !family.is_bottlerocket()) {
            for joiner in [Joiner::SelfManaged, Joiner::Eks] {
                let boot = running(command, family, joiner);
                let blank = boot.encoded(&blanks(), &identity()).unwrap();
                let filled = join().fill(&blank, family, joiner).unwrap();
                let (read, _) = Boot::read(&filled, family, joiner, &join()).unwrap();
                assert_eq!((&read.before[0], &read), (&command.to_owned(), &boot));
            }
        }
    }
}

#[test]
fn characters_that_cloud_init_would_refuse_or_garble_reach_it_encoded() {
    let controls = ('\u{7f}'..='\u{9f}').chain(['\u{2028}', '\u{feff}', '\u{85}']);
    let command: String = "password=é界".chars().chain(controls.clone()).collect();
    for family in AmiFamily::all().filter(|it| !it.is_bottlerocket() && !it.is_windows()) {
        let boot = running(&command, family, Joiner::SelfManaged);
        let text = boot.text(&join(), &identity()).unwrap();
        assert!(!controls.clone().any(|control| text.contains(control)), "{family}");
        assert!(boot.is_cloud_config() || text.is_ascii(), "{family}");
        let encoded = BASE64_STANDARD.encode(text);
        let (read, _) = Boot::read(&encoded, family, Joiner::SelfManaged, &join()).unwrap();
        assert_eq!(read.before, std::slice::from_ref(&command), "{family}");
        assert!(has_secrets(&encoded), "{family}");
    }
}
