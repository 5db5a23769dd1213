//! State folders that keelctl 0.1.0 wrote, each beside its file and what the cloud then held.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use crate::fakes::arm::Arm;
use crate::fakes::google::Google;
use crate::rig::Rig;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released/clouds").join(name)
}

fn cloud(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(name).join("cloud.json")).unwrap()).unwrap()
}

/// An import is a change too, so an empty plan shows that the stored state was the one in use.
fn opens_unchanged(rig: &Rig, name: &str) {
    let root = fixture(name);
    for file in WalkDir::new(&root).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        rig.write(name, &fs::read_to_string(file.path()).unwrap());
    }
    rig.run("apply --yes --state-dir state", 0).says("No changes.");
}

#[test]
#[ignore = "needs tofu"]
fn a_released_gke_folder_opens_with_no_change() {
    let (rig, google) = Google::start("tofu");
    google.get().cluster = Some(cloud("gke"));
    opens_unchanged(&rig, "gke");
    assert_eq!(google.get().take_writes(), [""; 0]);
}

#[test]
#[ignore = "needs tofu"]
fn a_released_aks_folder_opens_with_no_change() {
    let (rig, arm) = Arm::start();
    arm.get().put_cluster(cloud("aks"));
    opens_unchanged(&rig, "aks");
    assert_eq!(arm.get().take_writes(), [""; 0]);
}

#[test]
#[ignore = "needs tofu"]
fn a_released_module_folder_opens_with_no_change() {
    let rig = Rig::with_tofu("tofu", None);
    opens_unchanged(&rig, "module");
}
