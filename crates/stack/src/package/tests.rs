//! Packaging, from files on disk to the template that is sent and the archives.

use std::fs::{self, File, Permissions};
use std::io::{Cursor, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use keelctl_manifest::Problems;
use keelctl_manifest::template::Template;
use tempfile::TempDir;

use super::{Body, Disk, Packaged, Reader, Store};

const FUNCTION: &str = "Resources:\n  Fn:\n    Type: AWS::Lambda::Function\n    Properties:\n      Code: src # ours\n      Description: 1.10\n";

fn checkout(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn pack_in(folder: &Path, root: Option<&Path>) -> Result<(Template, Packaged), String> {
    let (path, mut problems) = (folder.join("t.yaml"), Problems::default());
    let mut reader = Reader::new(Arc::new(Disk { root: root.map(Path::to_owned) }));
    let package = reader.read(Template::read(&path).unwrap(), &path, &mut problems);
    if problems.has_errors() {
        return Err(problems.to_string());
    }
    let (store, mut packaged) =
        (Store { region: "us-west-2", bucket: "b", folder: "k" }, Packaged::default());
    Ok((package.pack(&store, &mut packaged), packaged))
}

fn key(folder: &TempDir) -> String {
    pack_in(folder.path(), None).unwrap().1.artifacts.into_keys().next().unwrap()
}

fn archive(packaged: &Packaged) -> std::io::Result<Vec<u8>> {
    let Body::Local(local) = &packaged.artifacts.values().next().unwrap().body else { panic!() };
    let mut out = Cursor::new(Vec::new());
    local.write(&mut out).map(|()| out.into_inner())
}

#[test]
fn only_names_bytes_and_the_right_to_run_make_an_archive() {
    let files = [("t.yaml", FUNCTION), ("src/run", "a"), ("src/lib/x.py", "b")];
    let (one, other) =
        (checkout(&files), checkout(&[files[2], files[1], files[0], ("src/.git/HEAD", "x")]));
    let chmod = |folder: &TempDir, mode| {
        fs::set_permissions(folder.path().join("src/run"), Permissions::from_mode(mode)).unwrap();
    };
    let plain = key(&one);
    chmod(&one, 0o700);
    chmod(&other, 0o775);
    File::open(other.path().join("src/run")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_ne!(key(&one), plain);
    assert_eq!(key(&one), key(&other));

    let packaged = [&one, &other].map(|it| pack_in(it.path(), None).unwrap().1);
    let bytes = archive(&packaged[0]).unwrap();
    assert!(bytes == archive(&packaged[1]).unwrap());
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    for (index, expected) in [("lib/x.py", 0o644, "b"), ("run", 0o755, "a")].into_iter().enumerate()
    {
        let (mut file, mut text) = (zip.by_index(index).unwrap(), String::new());
        file.read_to_string(&mut text).unwrap();
        assert_eq!((file.name(), file.unix_mode().unwrap() & 0o777, &*text), expected);
    }

    fs::write(other.path().join("src/run"), "c").unwrap();
    assert_ne!(key(&one), key(&other));
    assert!(archive(&packaged[1]).unwrap_err().to_string().contains("has changed"));
}

#[test]
fn the_text_around_a_path_stays_as_it_is_written() {
    let folder = checkout(&[("t.yaml", FUNCTION), ("src/a", "")]);
    let code = format!(r#"Code: {{"S3Bucket": "b","S3Key": "{}"}}"#, key(&folder));
    assert_eq!(
        pack_in(folder.path(), None).unwrap().0.text(),
        FUNCTION.replace("Code: src", &code)
    );

    // One anchor in two forms cannot be replaced where it stands.
    let layer = "  Layer: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: *code}}\n";
    fs::write(folder.path().join("t.yaml"), FUNCTION.replace("src", "&code src") + layer).unwrap();
    let (template, _) = pack_in(folder.path(), None).unwrap();
    assert!(template.text().contains(r#""Description": 1.10"#), "{}", template.text());
    assert_eq!(Template::parse("", template.text()).unwrap().value(), template.value());
}

#[test]
fn a_fault_has_the_line_of_the_file_that_it_is_in() {
    let nest = |path| {
        format!(
            "Resources:\n  In:\n    Type: AWS::CloudFormation::Stack\n    Properties: {{TemplateURL: {path}}}\n"
        )
    };
    let fault = |inner: &str| {
        let folder = checkout(&[("t.yaml", &nest("a/in.yaml")), ("a/in.yaml", inner)]);
        pack_in(folder.path(), None).err().unwrap()
    };
    assert!(fault(FUNCTION).contains("a/in.yaml:5:13: the path `src` does not exist"));
    assert!(fault(&nest("../t.yaml")).contains("nests a template in itself"));
    assert!(fault("Resources:\n  T: {Type: X, DependsOn: Nothing}").contains("a/in.yaml:2:"));
}

#[test]
fn of_a_source_only_what_the_controller_gets_is_read() {
    let folder = checkout(&[("repo/t.yaml", FUNCTION), ("repo/src/a", ""), ("secret", "")]);
    let root = &folder.path().join("repo");
    let fault = |path: &str| {
        fs::write(root.join("t.yaml"), FUNCTION.replace("src", path)).unwrap();
        assert!(pack_in(root, None).is_ok());
        pack_in(root, Some(root)).err().unwrap_or_default()
    };
    assert_eq!(fault("src/../src"), "");
    assert!(fault("../secret").contains("is outside the source"));
    assert!(
        fault(folder.path().join("secret").to_str().unwrap()).contains("is outside the source")
    );
    symlink("../../secret", root.join("src/link")).unwrap();
    assert!(
        fault("src").contains("holds the link") && fault("src/link").contains("through a link")
    );
}
