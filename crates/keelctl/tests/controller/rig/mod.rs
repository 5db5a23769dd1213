//! One test's part of the cluster: a namespace with a GitRepository, a sandbox, and controllers that
//! take only its objects.

mod cluster;
mod flux;

use std::cell::{Cell, RefCell};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

pub use self::cluster::Cluster;
use self::flux::Flux;
use crate::support::{Cloud, Server, eventually};

pub const STACKS: &str = "cloudformationstacks";

/// One parameter of SSM, `/STACK`, which holds the parameter `Value`.
pub const SETTING: &str = "\
Parameters:
  Value: {Type: String, Default: one}
Outputs:
  Name: {Value: !Ref Setting}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Name: !Sub '/${AWS::StackName}', Type: String, Value: !Ref Value}
";

pub const QUEUE: &str =
    "Resources:\n  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs}}\n";

pub struct Rig {
    pub cluster: Arc<Cluster>,
    pub cloud: Cloud,
    pub flux: Flux,
    pub namespace: String,
    requests: Cell<usize>,
    /// The last object that was waited for, to show if the wait fails.
    awaited: RefCell<Value>,
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "last status: {}\nlast event: {:?}",
                self.awaited.borrow()["status"],
                self.flux.record().events.last()
            );
        }
    }
}

fn merge(base: &mut Value, more: Value) {
    for (key, value) in more.as_object().unwrap() {
        base[key] = value.clone();
    }
}

/// A condition of an object, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

impl Rig {
    /// With `template` as the source's `template.yaml`.
    pub fn new(namespace: &str, template: &str) -> Self {
        let rig = Self::over(Cluster::shared(), Cloud::new(), namespace);
        rig.cluster.namespace(namespace);
        rig.source(namespace, "GitRepository", "templates");
        rig.commit(&[("template.yaml", template)]);
        rig
    }

    pub fn over(cluster: Arc<Cluster>, cloud: Cloud, namespace: &str) -> Self {
        cloud.write(".kube/config", cluster.kubeconfig.to_string());
        let (flux, namespace) = (Flux::serve(), namespace.to_owned());
        Self {
            cluster,
            cloud,
            flux,
            namespace,
            requests: Cell::new(0),
            awaited: RefCell::default(),
        }
    }

    /// A controller for all objects of the cluster.
    pub fn command(&self, flags: &str) -> Command {
        let usual = format!("--metrics-addr=0 --health-addr=0 --events-addr={}/", self.flux.url);
        let mut command = self.cloud.keelctl(&format!("controller {usual} {flags}"));
        command.env("RUNTIME_NAMESPACE", "flux-system");
        command
    }

    pub fn controller(&self, flags: &str) -> Server {
        let flags = format!("--watch-label-selector=test={} {flags}", self.namespace);
        Server::start(&mut self.command(&flags))
    }

    /// `name` may be `NAMESPACE/NAME`, or empty for the collection.
    fn path(&self, plural: &str, name: &str) -> String {
        let (namespace, name) = name.split_once('/').unwrap_or((&self.namespace, name));
        let group = match plural {
            STACKS => "apis/cloudformation.contrib.fluxcd.io/v1alpha1",
            "configmaps" | "events" | "secrets" => "api/v1",
            _ => "apis/source.toolkit.fluxcd.io/v1",
        };
        format!("/{group}/namespaces/{namespace}/{plural}/{name}").trim_end_matches('/').to_owned()
    }

    #[track_caller]
    pub fn call(&self, method: &str, plural: &str, name: &str, body: Value) -> Value {
        self.cluster.api.call(method, &self.path(plural, name), &body).unwrap()
    }

    /// Null if there is none.
    pub fn get(&self, plural: &str, name: &str) -> Value {
        match self.cluster.api.call("GET", &self.path(plural, name), &Value::Null) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            found => found.unwrap(),
        }
    }

    /// Makes a source with no artifact. Gives its plural.
    pub fn source(&self, namespace: &str, kind: &str, name: &str) -> &'static str {
        let (plural, mut spec) = match kind {
            "GitRepository" => ("gitrepositories", json!({"url": "https://git.example/it"})),
            "OCIRepository" => ("ocirepositories", json!({"url": "oci://registry.example/it"})),
            _ => ("buckets", json!({"bucketName": "it", "endpoint": "s3.example"})),
        };
        spec["interval"] = json!("1h");
        let source = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.call("POST", plural, &format!("{namespace}/"), source);
        plural
    }

    pub fn offer(&self, plural: &str, name: &str, artifact: &Value) {
        let path = format!("{}/status", self.path(plural, name));
        self.cluster.api.call("PATCH", &path, &json!({"status": {"artifact": artifact}})).unwrap();
    }

    /// Gives the new revision.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        let artifact = self.flux.pack(files);
        self.offer("gitrepositories", "templates", &artifact);
        artifact["revision"].as_str().unwrap().to_owned()
    }

    /// Makes an object that nothing but a watch would have looked at twice within the test.
    #[track_caller]
    pub fn declare(&self, name: &str, more: Value) {
        let (namespace, name) = name.split_once('/').unwrap_or((&self.namespace, name));
        let source =
            json!({"kind": "GitRepository", "name": "templates", "namespace": self.namespace});
        let mut spec = json!({"stackName": name, "interval": "1h", "pollInterval": "100ms", "sourceRef": source});
        merge(&mut spec, more);
        let object = json!({
            "apiVersion": "cloudformation.contrib.fluxcd.io/v1alpha1", "kind": "CloudFormationStack",
            "metadata": {"name": name, "labels": {"test": self.namespace}}, "spec": spec,
        });
        self.call("POST", STACKS, &format!("{namespace}/?fieldValidation=Strict"), object);
    }

    #[track_caller]
    pub fn edit(&self, name: &str, spec: Value) {
        self.call("PATCH", STACKS, name, json!({"spec": spec}));
    }

    pub fn set_value(&self, name: &str, value: &str) {
        self.edit(name, json!({"stackParameters": [{"key": "Value", "value": value}]}));
    }

    pub fn annotate(&self, name: &str, key: &str, value: &str) {
        self.call("PATCH", STACKS, name, json!({"metadata": {"annotations": {key: value}}}));
    }

    /// As `flux reconcile` does. Gives the object once it has been looked at.
    #[track_caller]
    pub fn reconcile(&self, name: &str) -> Value {
        let request = self.requests.replace(self.requests.get() + 1).to_string();
        self.annotate(name, "reconcile.fluxcd.io/requestedAt", &request);
        self.until(name, |it| it["status"]["lastHandledReconcileAt"] == request.as_str())
    }

    pub fn delete(&self, name: &str) {
        self.call("DELETE", STACKS, name, Value::Null);
    }

    #[track_caller]
    pub fn until(&self, name: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let what = format!("the state of {name} that {} waits for", std::panic::Location::caller());
        eventually(&what, || {
            let object = self.get(STACKS, name);
            self.awaited.replace(object.clone());
            Some(object).filter(&is_so)
        })
    }

    /// Waits until Ready has this reason and these words, for the present spec.
    #[track_caller]
    pub fn says(&self, name: &str, reason: &str, words: &str) -> Value {
        self.until(name, |it| {
            let ready = condition(it, "Ready");
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && ready["reason"] == reason
                && ready["message"].as_str().unwrap().contains(words)
        })
    }

    #[track_caller]
    pub fn ready(&self, name: &str) -> Value {
        self.says(name, "Succeeded", "")
    }

    #[track_caller]
    pub fn ready_at(&self, name: &str, revision: &str) -> Value {
        self.until(name, |it| it["status"]["lastAppliedRevision"] == revision);
        self.ready(name)
    }

    #[track_caller]
    pub fn until_gone(&self, name: &str) {
        self.until(name, Value::is_null);
    }

    /// What the stack of [`SETTING`] holds.
    pub fn value(&self, stack: &str) -> Value {
        self.cloud.ssm("GetParameter", json!({"Name": format!("/{stack}")}))["Parameter"]["Value"]
            .clone()
    }

    /// The times in milliseconds of the calls of `action` that AWS accepted.
    pub fn accepted(&self, action: &str) -> Vec<i64> {
        let calls = self.cloud.calls().into_iter();
        let calls = calls.filter(|call| call["action"] == action && call["status"] == 200);
        calls.map(|call| call["atMs"].as_i64().unwrap()).collect()
    }

    /// Waits until Flux has an event of this reason.
    pub fn event(&self, reason: &str) -> Value {
        eventually(reason, || {
            self.flux.record().events.iter().find(|it| it["reason"] == reason).cloned()
        })
    }
}
