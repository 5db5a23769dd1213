//! Which releases keelctl may change.

use keelctl_eks::KarpenterChart;
use keelctl_plan::word;
use serde_json::{Value, json};

use super::observe::Observed;
use super::plan::{Terms, objection};
use crate::cluster::ClusterId;
use crate::helm::record::{History, Revision, Status};
use crate::karpenter::{Course, course, placement};
use crate::object::Object;

fn cluster() -> ClusterId {
    ClusterId { name: "shop".into(), region: "us-west-2".into(), is_eks: true }
}

fn release(is_ours: bool, status: Status, version: &str) -> Observed {
    let latest = Revision {
        number: 2,
        status,
        version: version.into(),
        values: json!({}),
        ..Revision::default()
    };
    Observed {
        history: Some(History { latest, is_ours, ..History::default() }),
        ..Observed::default()
    }
}

#[test]
fn someone_elses_release_or_unfinished_revision_needs_adopt() {
    let mut lines = Vec::new();
    for is_ours in [true, false] {
        for status in
            [Status::Deployed, Status::Failed, Status::PendingUpgrade, Status::Uninstalled]
        {
            let (seen, address) = (release(is_ours, status, "1.0.0"), cluster().address());
            assert_eq!(objection(&address, &seen, Terms { adopt: true, is_claimed: false }), None);
            let refusal = objection(&address, &seen, Terms::default());
            let whose = if is_ours { "ours" } else { "theirs" };
            lines.push(format!(
                "{whose}, {}: {}",
                word(status),
                refusal.map_or("go on".into(), |it| it.reason)
            ));
        }
    }
    insta::assert_snapshot!(lines.join("\n"), @r"
    ours, deployed: go on
    ours, failed: go on
    ours, pending-upgrade: revision 2 is pending-upgrade, and keelctl did not start it
    ours, uninstalled: go on
    theirs, deployed: a release of this name exists, and keelctl did not install it
    theirs, failed: a release of this name exists, and keelctl did not install it
    theirs, pending-upgrade: a release of this name exists, and keelctl did not install it
    theirs, uninstalled: go on
    ");
}

#[test]
fn what_helm_deletes_is_shown_whoever_owns_it_and_what_it_keeps_is_not() {
    let claim = |name: &str, annotations: Value| {
        let metadata = json!({"name": name, "annotations": annotations});
        let body =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        Object::new(body, "karpenter").unwrap()
    };
    let goes = |annotations: Value, staying: &[Object]| {
        let (mut seen, live) =
            (release(true, Status::Deployed, "1.0.0"), claim("data", annotations));
        seen.history.as_mut().unwrap().latest.objects.push(claim("data", json!({})));
        seen.live.insert(live.id, live.body);
        !seen.going(&placement(cluster()), staying).is_empty()
    };
    let theirs =
        json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "x"});
    let (kept, rest) = (json!({"helm.sh/resource-policy": "keep"}), [claim("rest", json!({}))]);
    assert!(goes(theirs.clone(), &rest) && goes(theirs, &[]));
    assert!(!goes(kept.clone(), &rest) && goes(kept, &[]));
}

#[test]
fn a_karpenter_section_that_was_always_there_changes_a_cluster_only_when_asked() {
    let section = KarpenterChart { version: "1.8.1".into(), ..KarpenterChart::default() };
    let outcome = |seen: Observed, controllers: &[Value]| {
        [false, true].map(|adopt| {
            match course((&section, None), placement(cluster()), (&seen, controllers), adopt) {
                Course::Leave(remark) => remark.unwrap_or_default(),
                Course::Converge(_) => "converge".to_owned(),
            }
        })
    };
    let theirs = |version| outcome(release(false, Status::Deployed, version), &[]);
    assert_eq!(
        outcome(Observed::default(), &[]),
        ["not installed; left alone (--adopt installs it)", "converge"]
    );
    assert_eq!(theirs("1.8.1"), ["", ""]);
    assert_eq!(theirs("1.2.0"), ["converge", "converge"]);
    assert_eq!(
        theirs("1.10.0"),
        ["is deployed at 1.10.0; left alone (--adopt makes it 1.8.1)", "converge"]
    );

    let elsewhere = json!({"metadata": {"namespace": "kube-system"}});
    let remark = "Karpenter was installed in another way, in kube-system; left alone";
    assert_eq!(outcome(Observed::default(), &[elsewhere]), [remark; 2]);
    let of_flux = json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "karpenter"}}});
    assert_eq!(outcome(Observed::default(), &[of_flux]), ["Flux manages Karpenter; left alone"; 2]);
}
