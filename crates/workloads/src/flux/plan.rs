//! Deciding whether to bootstrap.

use keelctl_eks::FluxBootstrap;
use keelctl_plan::{Action, Change, Draft, Failure, Fields, NoticeKind};

use super::bootstrap::{Bootstrap, FLUX, Phase, Record, fingerprint};
use crate::cluster::ClusterId;
use crate::hosts::{Hosts, Reach};
use crate::kube::Kube;
use crate::op::{Op, Task};
use crate::ties::Ties;

const DEPLOYMENT: (&str, &str) = ("apps", "Deployment");

#[derive(Debug, PartialEq, Eq)]
enum Course {
    Bootstrap,
    Leave(Option<&'static str>),
}

/// `is_there` says whether Flux runs, whoever installed it.
fn course(section: &FluxBootstrap, record: Option<&Record>, is_there: bool, adopt: bool) -> Course {
    let unless_adopted =
        |remark| if adopt { Course::Bootstrap } else { Course::Leave(Some(remark)) };
    match (record, is_there) {
        (Some(Record { phase: Phase::Begun, .. }), _) => Course::Bootstrap,
        (Some(record), true) if record.flags != fingerprint(section) => unless_adopted(
            "was bootstrapped with other flags; left alone (--adopt bootstraps it again)",
        ),
        (_, true) => Course::Leave(None),
        (None, false) if section.is_intended => Course::Bootstrap,
        (_, false) => unless_adopted("Flux is not installed; left alone (--adopt bootstraps it)"),
    }
}

async fn is_there(kube: &Kube) -> Result<bool, Failure> {
    let (current, first) = tokio::try_join!(
        kube.list(DEPLOYMENT, "", "app.kubernetes.io/part-of=flux"),
        kube.list(DEPLOYMENT, "", "name=flux"),
    )?;
    Ok(current.len() + first.len() > 0)
}

pub async fn plan(
    draft: &mut Draft<Op>,
    hosts: &Hosts,
    config: &keelctl_eks::Cluster,
    adopt: bool,
) -> Result<(), Failure> {
    let cluster = ClusterId::of_eks(config);
    let (address, stacks) =
        (cluster.address().join("gitops"), hosts.regions.get(config.region()).await);
    let Some(section) = FluxBootstrap::read(&stacks, config).await? else { return Ok(()) };
    let (record, is_there) = match hosts.reach(&cluster).await? {
        Reach::Closed(error) => {
            let kind = if section.is_intended { NoticeKind::Unchecked } else { NoticeKind::Remark };
            draft.notice_of(kind, &address, format!("not checked: {error}"));
            return Ok(());
        }
        Reach::Absent => (None, false),
        Reach::Open(host) => {
            let kube = Kube::new(host);
            (Record::read(&kube).await?, is_there(&kube).await?)
        }
    };
    if let Course::Leave(remark) = course(&section, record.as_ref(), is_there, adopt) {
        remark.into_iter().for_each(|it| draft.notice(&address, it));
        return Ok(());
    }
    let binary = FLUX.find().map_err(|it| it.about(&address))?;
    let mut fields = Fields::default();
    fields.set("gitProvider", section.provider.as_str());
    for (flag, value) in &section.flags {
        match FluxBootstrap::is_plain(flag) {
            true => fields.set(format!("flags.{flag}"), value.as_str()),
            false => fields.set_hidden(format!("flags.{flag}"), value.as_str()),
        }
    }
    let mut change = Change::new(address.clone(), Action::Create).with_fields(fields.added());
    change.notes.push("`flux bootstrap` commits to the repository, and installs Flux".to_owned());
    change
        .notes
        .extend(section.missing_token().map(|it| format!("it needs {it}, which is not set")));
    let change = draft.show(change);
    let task = Task::Bootstrap(Bootstrap { address, binary, section }.into());
    draft.step(change, "bootstrap Flux", [], Op::new(&cluster, task, Ties::default()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn it_runs_once_and_only_where_it_is_meant_to() {
        let section =
            |is_intended| FluxBootstrap { provider: "git".into(), flags: [].into(), is_intended };
        let record = |phase, flags: &str| -> Record {
            from_value(json!({"format": "1", "phase": phase, "flags": flags})).unwrap()
        };
        let (new, old) = (section(true), section(false));
        let (begun, done) = (record("begun", ""), record("done", &fingerprint(&new)));
        let runs = |section, record, is_there, adopt| {
            course(section, record, is_there, adopt) == Course::Bootstrap
        };
        assert!(runs(&new, None, false, false) && runs(&old, Some(&begun), true, false));
        assert!(!runs(&old, None, false, false) && runs(&old, None, false, true));
        assert!(!runs(&new, None, true, true) && !runs(&new, Some(&done), true, true));
        assert!(!runs(&new, Some(&done), false, false));
        let other = record("done", "other");
        assert!(!runs(&new, Some(&other), true, false) && runs(&new, Some(&other), true, true));
    }
}
