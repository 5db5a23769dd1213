//! What keelctl puts in a kubeconfig, and what it leaves there.

use std::fmt;

use serde_json::{Map, Value, json};

use crate::{Cause, emit, tree};

const EXEC_API_VERSION: &str = "client.authentication.k8s.io/v1";

type Mapping = Map<String, Value>;

/// A cluster, a user, and the context that joins them.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The name of the cluster, the user and the context.
    pub name: String,
    /// The API server's URL.
    pub server: String,
    /// The cluster's CA certificate, in base64.
    pub certificate_authority_data: String,
    /// The program that prints a token.
    pub command: String,
    /// Its arguments. They replace those in the file.
    pub args: Vec<String>,
    /// Its environment. Other variables in the file stay.
    pub env: Vec<(String, String)>,
    /// What the user presents in place of running `command`.
    pub credentials: Option<Credentials>,
}

/// Credentials that are kept in the file itself.
#[derive(Clone, PartialEq, Eq)]
pub enum Credentials {
    /// A client certificate and its key, in base64.
    Certificate {
        /// The certificate.
        certificate_data: String,
        /// Its private key.
        key_data: String,
    },
    /// A bearer token.
    Token(String),
}

// Not derived: the environment may hold credentials.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Entry {
    /// The current context of another program's kubeconfig, under a new name.
    pub fn from_kubeconfig(name: &str, text: &str) -> Option<Self> {
        let config = tree::parse(text).ok()?.value();
        let find = |list: &str, name: &Value| {
            let items = config[list].as_array()?;
            items.iter().find(|item| name.is_null() || item["name"] == *name)
        };
        let context = &find("contexts", &config["current-context"])?["context"];
        let cluster = &find("clusters", &context["cluster"])?["cluster"];
        let user = &find("users", &context["user"])?["user"];

        let text = |value: &Value| value.as_str().map(str::to_owned);
        let items = |key: &str| user["exec"][key].as_array().into_iter().flatten();
        let credentials = text(&user["client-certificate-data"])
            .zip(text(&user["client-key-data"]))
            .map(|(certificate_data, key_data)| Credentials::Certificate {
                certificate_data,
                key_data,
            })
            .or_else(|| text(&user["token"]).map(Credentials::Token));
        Some(Self {
            name: name.to_owned(),
            server: text(&cluster["server"])?,
            certificate_authority_data: text(&cluster["certificate-authority-data"])
                .unwrap_or_default(),
            command: if credentials.is_some() {
                String::new()
            } else {
                text(&user["exec"]["command"])?
            },
            args: items("args").filter_map(text).collect(),
            env: items("env").filter_map(|it| text(&it["name"]).zip(text(&it["value"]))).collect(),
            credentials,
        })
    }

    /// A whole kubeconfig with this entry as its current context.
    pub fn to_yaml(&self) -> String {
        let mut config = Value::Null;
        // Only what a file already holds can make a merge fail.
        let _ = self.merge_into(&mut config, true);
        emit::block(&config).join("\n") + "\n"
    }

    /// Sets our fields in a parsed kubeconfig. Keys and list items are only ever appended.
    pub(crate) fn merge_into(&self, config: &mut Value, make_current: bool) -> Result<(), Cause> {
        let config = mapping(config, "its top level")?;
        config.entry("apiVersion").or_insert("v1".into());
        if config.entry("kind").or_insert("Config".into()) != "Config" {
            return Err(Cause::NotAKubeconfig("its `kind` should be `Config`".to_owned()));
        }

        let cluster = child(named(config, "clusters", &self.name)?, "cluster")?;
        set(cluster, "server", &self.server);
        if !has_own_trust(cluster) {
            set(cluster, "certificate-authority-data", &self.certificate_authority_data);
        }

        let context = child(named(config, "contexts", &self.name)?, "context")?;
        set(context, "cluster", &self.name);
        set(context, "user", &self.name);

        let user = child(named(config, "users", &self.name)?, "user")?;
        match &self.credentials {
            None => self.merge_exec(child(user, "exec")?)?,
            Some(Credentials::Token(token)) => set(user, "token", token),
            Some(Credentials::Certificate { certificate_data, key_data }) => {
                set(user, "client-certificate-data", certificate_data);
                set(user, "client-key-data", key_data);
            }
        }

        if make_current {
            set(config, "current-context", &self.name);
        }
        Ok(())
    }

    fn merge_exec(&self, exec: &mut Mapping) -> Result<(), Cause> {
        set(exec, "apiVersion", EXEC_API_VERSION);
        set(exec, "command", &self.command);
        if !self.args.is_empty() {
            exec.insert("args".to_owned(), json!(self.args));
        } else if let Some(args) = exec.get_mut("args") {
            *args = Value::Null;
        }
        for (name, value) in &self.env {
            set(named(exec, "env", name)?, "value", value);
        }
        set(exec, "interactiveMode", "Never");
        Ok(())
    }
}

/// kubectl rejects a cluster that has CA data as well as one of these settings.
fn has_own_trust(cluster: &Mapping) -> bool {
    let text = |key| cluster.get(key).and_then(Value::as_str).unwrap_or_default();
    !text("certificate-authority").is_empty()
        || ["true", "yes", "on"].contains(&text("insecure-skip-tls-verify").to_lowercase().as_str())
}

fn set(mapping: &mut Mapping, key: &str, text: &str) {
    mapping.insert(key.to_owned(), text.into());
}

fn mapping<'a>(value: &'a mut Value, what: &str) -> Result<&'a mut Mapping, Cause> {
    if value.is_null() {
        *value = json!({});
    }
    value
        .as_object_mut()
        .ok_or_else(|| Cause::NotAKubeconfig(format!("{what} should be a mapping")))
}

fn slot<'a>(parent: &'a mut Mapping, key: &str) -> Result<&'a mut Value, Cause> {
    // A new key would hide whatever `<<` brings in under the same name.
    if parent.contains_key("<<") && !parent.contains_key(key) {
        return Err(Cause::CannotEditSafely);
    }
    Ok(parent.entry(key).or_insert(Value::Null))
}

fn child<'a>(parent: &'a mut Mapping, key: &str) -> Result<&'a mut Mapping, Cause> {
    mapping(slot(parent, key)?, &format!("`{key}`"))
}

/// The item called `name` in the list under `key`, added if it is not there.
fn named<'a>(parent: &'a mut Mapping, key: &str, name: &str) -> Result<&'a mut Mapping, Cause> {
    let list = slot(parent, key)?;
    if list.is_null() {
        *list = json!([]);
    }
    let not_a_list = || Cause::NotAKubeconfig(format!("`{key}` should be a list"));
    let items = list.as_array_mut().ok_or_else(not_a_list)?;
    let index = items.iter().position(|item| item["name"] == name).unwrap_or_else(|| {
        items.push(json!({"name": name}));
        items.len() - 1
    });
    mapping(&mut items[index], &format!("an item of `{key}`"))
}
