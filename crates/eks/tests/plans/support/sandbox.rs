//! The sandbox that recordings are made from. The keelctl that `KEELCTL_RECORD` names fills it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use keelctl_aws::Connection;
use keelctl_eks::{Engine, Observed, Options};
use keelctl_plan::PlanError;
use keelctl_sandbox::{ACCESS_KEY_ID, SECRET_ACCESS_KEY};
use keelctl_stack::Regions;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::file::read;
use super::recording::MOMENT;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Sandbox {
    /// The outputs of the stack that was there before the cluster.
    pub outputs: BTreeMap<String, String>,
    keelctl: PathBuf,
    server: keelctl_sandbox::Sandbox,
    regions: Regions,
}

impl Sandbox {
    pub fn start_if_recording(given: Option<&str>) -> Option<Self> {
        let keelctl = std::env::var_os("KEELCTL_RECORD")?.into();
        let options = keelctl_sandbox::Options {
            listen: ([127, 0, 0, 1], 0).into(),
            time_scale: 0.0005,
            state_dir: None,
            kubernetes: false,
        };
        let server = RUNTIME.block_on(keelctl_sandbox::Sandbox::start(options)).unwrap();
        let (region, endpoint) = ("us-west-2".to_owned(), server.endpoint());
        let connection = Connection::isolated(region, &endpoint, ACCESS_KEY_ID, SECRET_ACCESS_KEY);
        let regions = Regions::new(connection);
        let mut sandbox = Self { outputs: BTreeMap::new(), keelctl, server, regions };
        if let Some(template) = given {
            let flags = "--template-file it.yaml --capabilities CAPABILITY_NAMED_IAM --yes";
            sandbox.run(&format!("stack deploy --stack-name theirs {flags}"), template);
            let reply = sandbox.run("stack outputs theirs -o json", "");
            let reply: Value = serde_json::from_slice(&reply).unwrap();
            let outputs = reply.get("outputs").unwrap_or(&reply).clone();
            sandbox.outputs = serde_json::from_value(outputs).unwrap();
        }
        Some(sandbox)
    }

    pub fn apply(&self, file: &str) {
        self.run("apply -f it.yaml --yes --exclude cluster/shop/release/karpenter/karpenter", file);
    }

    pub fn observe(&self, file: &str, options: &Options) -> Observed {
        let (cluster, problems) = read(file);
        let cluster = cluster.unwrap_or_else(|| panic!("{problems}"));
        RUNTIME.block_on(async {
            let stacks = self.regions.get(cluster.region()).await;
            let mut listing = stacks.list().await.unwrap();
            // Stacks that are made side by side come in no fixed order, and plans go by their age.
            listing.iter_mut().for_each(|stack| stack.changed_at = MOMENT.to_owned());
            listing.sort_by(|a, b| a.name.cmp(&b.name));
            let engine = Engine { stacks: &stacks, listing: &listing };
            match engine.observe(&cluster, options).await {
                // An error in the file ends the planning before its later reads.
                Err(PlanError::Files(_)) => {
                    Observed::read(&stacks, &listing, &cluster, options).await.unwrap()
                }
                observed => observed.unwrap(),
            }
        })
    }

    /// Runs keelctl beside `it.yaml`, with nothing of the machine's own settings. Gives its stdout.
    fn run(&self, arguments: &str, file: &str) -> Vec<u8> {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("it.yaml"), file).unwrap();
        let mut command = Command::new(&self.keelctl);
        command.args(arguments.split(' ')).current_dir(&home).env_clear().env("HOME", home.path());
        command.envs([
            ("AWS_ENDPOINT_URL", &*self.server.endpoint()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY),
            ("AWS_REGION", "us-west-2"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        let ran = command.output().unwrap();
        let said = [ran.stdout.as_slice(), &ran.stderr].map(String::from_utf8_lossy).concat();
        assert!(ran.status.success(), "keelctl {arguments} failed:\n{said}");
        ran.stdout
    }
}
