//! Merging into kubeconfigs as tools and people write them.

#![allow(clippy::unwrap_used)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use keelctl_kubeconfig::{Entry, merge};
use serde_json::{Value, json};
use tempfile::tempdir;

const ALONE: &str = "\
apiVersion: v1
kind: Config
clusters:
- name: shop
  cluster:
    server: https://shop.example
    certificate-authority-data: Q0E=
contexts:
- name: shop
  context:
    cluster: shop
    user: shop
users:
- name: shop
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: keelctl
      args:
      - token
      - --cluster
      - shop
      env:
      - name: AWS_PROFILE
        value: \"0123\"
      interactiveMode: Never
current-context: shop
";

const OTHERS: &str = "\
# mine
apiVersion: v1
clusters:
  - cluster: &home {server: 'https://café.example'}   # at home
    name: home
  - name: again
    cluster: *home

# who I am
users:
- name: home
  user:
    token: 0123
    note: |
      two
      lines
contexts:
-   name: home
    context:
        namespace:
current-context: \"home\"  # for now
x-unknown: [1.30, yes]
";

fn entry() -> Entry {
    Entry {
        name: "shop".into(),
        server: "https://shop.example".into(),
        certificate_authority_data: "Q0E=".into(),
        command: "keelctl".into(),
        args: ["token", "--cluster", "shop"].map(String::from).into(),
        env: vec![("AWS_PROFILE".into(), "0123".into())],
        credentials: None,
    }
}

/// The file after a merge. A second merge must change nothing, and a failed one nothing at all.
fn try_merge(before: &str, entry: &Entry, make_current: bool) -> Result<String, String> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("config");
    fs::write(&path, before).unwrap();
    let result = merge(&path, entry, make_current);
    let after = fs::read_to_string(&path).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "a file was left behind");
    if let Err(error) = result {
        assert_eq!(after, before);
        return Err(error.to_string());
    }
    merge(&path, entry, make_current).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), after);
    Ok(after)
}

#[track_caller]
fn merged(before: &str) -> String {
    try_merge(before, &entry(), true).map_err(|error| format!("{error}\n{before}")).unwrap()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn an_empty_file_gets_the_whole_entry() {
    assert_eq!(entry().to_yaml(), ALONE);
    assert_eq!(merged(""), ALONE);
    assert_eq!(merged("# soon"), format!("# soon\n{ALONE}"));
    assert_eq!(merged("---\n"), format!("---\n{ALONE}"));
}

#[test]
fn empty_lists_are_filled() {
    for empty in [" null", " []", " ~", ""] {
        let before = format!(
            "apiVersion: v1\nkind: Config\nclusters:{empty}\ncontexts:{empty} # none\nusers:{empty}\ncurrent-context: \"\"\n"
        );
        assert_eq!(merged(&before), ALONE.replace("contexts:", "contexts: # none"));
    }
    assert_eq!(merged("apiVersion: v1\nkind: Config\nclusters:"), ALONE.trim_end());
}

#[test]
fn every_line_of_the_users_stays_in_order() {
    for before in [OTHERS.to_owned(), OTHERS.replace('\n', "\r\n"), format!("\u{feff}{OTHERS}")] {
        let after = try_merge(&before, &entry(), false).unwrap();
        let mut lines = after.split_inclusive('\n');
        for line in before.split_inclusive('\n') {
            assert!(lines.any(|kept| kept == line), "{line:?} is lost from\n{after}");
        }
        assert_eq!(after.matches("- name: shop").count(), 3);
        assert!([0, after.lines().count()].contains(&after.matches('\r').count()));
    }
    assert!(merged(OTHERS).contains("\ncurrent-context: shop  # for now\n"));
}

#[test]
fn our_entries_are_updated_around_the_users_additions() {
    let customised = ALONE
        .replace("shop.example\n", "shop.example # prod\n    proxy-url: http://proxy:3128\n")
        .replace("    user: shop\n", "    user: shop\n    namespace: web\n")
        .replace("      env:\n", "      env:\n      - {name: HTTPS_PROXY, value: p}\n");
    for (ours, stale) in [
        ("https://shop.example", "'https://old.example'"),
        ("Q0E=", ">-\n      T0xE"),
        (" Q0E=", ""),
        ("\"0123\"", "old"),
        ("      - shop\n", ""),
        ("      - shop\n", "      - old\n      - --region\n      - x\n"),
        ("      interactiveMode: Never\n", ""),
    ] {
        assert_eq!(merged(&customised.replace(ours, stale)), customised, "{stale}");
    }
}

#[test]
fn arguments_in_brackets_or_none_at_all() {
    let block = "\n      - token\n      - --cluster\n      - shop";
    assert!(
        merged(&ALONE.replace(block, " [token]")).contains(r#"args: [token, "--cluster", "shop"]"#)
    );
    assert_eq!(merged(&ALONE.replace(block, " [a, b, c, d]")), ALONE);
    let without = Entry { args: Vec::new(), ..entry() };
    assert_eq!(try_merge(ALONE, &without, true).unwrap(), ALONE.replace(block, ""));
}

#[test]
fn the_users_own_trust_setting_is_not_contradicted() {
    for own in ["insecure-skip-tls-verify: true", "certificate-authority: ca.pem"] {
        let before = ALONE.replace("certificate-authority-data: Q0E=", own);
        assert_eq!(merged(&before), before);
    }
}

#[test]
fn json_stays_json() {
    let config =
        json!({"clusters": [{"name": "home", "n": 1.5}], "users": null, "contexts": [], "b": true});
    let pretty = format!("{config:#}");
    for before in [config.to_string(), pretty.replace("  ", "\t"), pretty] {
        let after: Value = serde_json::from_str(&merged(&before)).unwrap();
        assert_eq!((&after["clusters"][0], &after["b"]), (&config["clusters"][0], &config["b"]));
        assert_eq!(after["clusters"][1]["cluster"]["server"], "https://shop.example");
        assert_eq!(after["users"][0]["user"]["exec"]["command"], "keelctl");
    }
    assert!(serde_json::from_str::<Value>(&merged("{}\n")).is_ok());
}

#[test]
fn awkward_text_is_quoted() {
    for text in ["", "no", "1.30", "a: b", "a #b", "two\nlines", "-", "*a", "null", "\"é\\"] {
        let entry = Entry { name: text.into(), args: vec![text.into()], ..entry() };
        assert!(
            try_merge(OTHERS, &entry, true)
                .unwrap()
                .contains(&format!("- name: {}\n", json!(text)))
        );
    }
}

#[test]
fn what_cannot_be_merged_is_untouched_and_unquoted() {
    let shared =
        "clusters:\n- {name: shop, cluster: &c {server: secret}}\n- {name: b, cluster: *c}";
    let exploding = (1..40).fold("a0: &a0 secret\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (before, expected) in [
        ("a: b\ntoken: secret: x", "line 2 is not valid YAML"),
        ("secret: 1\nsecret: 2", "line 2 repeats a key"),
        ("a: secret\n---\nb: 1", "second document"),
        ("secret", "should be a mapping"),
        ("clusters: secret", "`clusters` should be a list"),
        ("kind: secret", "should be `Config`"),
        (shared, "without changing something else"),
        ("<<: {users: [{name: secret}]}", "without changing something else"),
        (&exploding, "more than 32 MB"),
    ] {
        let error = try_merge(before, &entry(), true).unwrap_err();
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_file_cut_off_anywhere_is_merged_or_refused() {
    for text in [OTHERS, ALONE] {
        for (end, _) in text.char_indices() {
            let _ = try_merge(&text[..end], &entry(), true);
        }
    }
}

#[test]
fn new_files_are_private_and_old_modes_stay() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(".kube/config");
    merge(&path, &entry(), false).unwrap();
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));

    fs::set_permissions(&path, Permissions::from_mode(0o400)).unwrap();
    assert!(merge(&path, &entry(), true).unwrap_err().to_string().contains("read-only"));

    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    merge(&path, &entry(), true).unwrap();
    assert_eq!(mode(&path), 0o640);
    assert!(merge(folder.path(), &entry(), true).unwrap_err().to_string().contains("regular file"));
}

#[test]
fn a_link_is_written_through_even_if_dangling() {
    let folder = tempdir().unwrap();
    let link = folder.path().join("config");
    symlink("dotfiles/kube", &link).unwrap();
    merge(&link, &entry(), false).unwrap();
    merge(&link, &entry(), true).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(folder.path().join("dotfiles/kube")).unwrap(), ALONE);
}

#[test]
fn concurrent_merges_all_arrive() {
    let folder = tempdir().unwrap();
    let path = &folder.path().join("config");
    std::thread::scope(|scope| {
        for number in 0..4 {
            let entry = Entry { name: format!("c{number}"), ..entry() };
            scope.spawn(move || merge(path, &entry, true).unwrap());
        }
    });
    assert_eq!(fs::read_to_string(path).unwrap().matches("server:").count(), 4);
}

#[test]
fn another_programs_kubeconfig_is_read_and_its_certificate_renewed() {
    assert_eq!(Entry::from_kubeconfig("shop", &entry().to_yaml()), Some(entry()));

    let issued = |key: &str| {
        let text = format!(
            "current-context: b
contexts: [{{name: a, context: {{cluster: a, user: u}}}}, {{name: b, context: {{cluster: b, user: u}}}}]
clusters: [{{name: a, cluster: {{server: inside}}}}, {{name: b, cluster: {{server: outside}}}}]
users: [{{name: u, user: {{client-certificate-data: Q0VSVA==, client-key-data: {key}}}}}]"
        );
        Entry::from_kubeconfig("shoot", &text).unwrap()
    };
    let first = try_merge(OTHERS, &issued("T0xE"), true).unwrap();
    assert!(first.contains("server: outside") && first.contains("client-key-data: T0xE"));
    assert_eq!(try_merge(&first, &issued("TkVX"), true).unwrap(), first.replace("T0xE", "TkVX"));
}
