//! GKE, with room for one cluster, and the instance groups that Compute Engine keeps for it.

use axum::response::Response;
use serde_json::{Value, json};

use super::{Call, Fake, Service, reply};
use crate::rig::{Rig, SECRET};

const ZONE: &str = "europe-west3-a";
pub const CLUSTER_ID: &str = "projects/p1/locations/europe-west3-a/clusters/demo";

#[derive(Default)]
pub struct Google {
    pub cluster: Option<Value>,
    /// `POST clusters`, `DELETE nodePools/main` and the like.
    pub writes: Vec<String>,
    /// A cluster stays PROVISIONING while this is set.
    pub holds_creation: bool,
    /// How often a held creation has been asked about.
    pub polls: usize,
    /// It appears just before a creation arrives.
    pub rival: Option<Value>,
    pub project_is_gone: bool,
}

impl Google {
    pub fn start(binary: &str) -> (Rig, Fake<Self>) {
        let mut rig = Rig::with_tofu(binary, Some("google"));
        let fake = Fake::serve(None, |_| Self::default());
        rig.env("GOOGLE_OAUTH_ACCESS_TOKEN", format!("{SECRET}-token"));
        rig.env("GOOGLE_CONTAINER_CUSTOM_ENDPOINT", format!("http://{}/v1/", fake.address));
        rig.env("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", format!("http://{}/compute/v1/", fake.address));
        rig.env("GCE_METADATA_HOST", fake.address.to_string());
        (rig, fake)
    }

    /// A running cluster, as GKE would make it from this request.
    pub fn make(request: Value) -> Value {
        let mut cluster = request;
        let version =
            cluster["initialClusterVersion"].as_str().unwrap_or("1.34").to_owned() + ".1-gke.100";
        let network =
            cluster["network"].as_str().unwrap_or("default").rsplit('/').next().unwrap().to_owned();
        let first = json!([{"name": "default-pool", "initialNodeCount": 1, "config": cluster["nodeConfig"]}]);
        let pools = cluster["nodePools"].as_array().or(first.as_array()).unwrap().clone();
        let facts = json!({
            "name": "demo", "location": ZONE, "locations": [ZONE], "status": "RUNNING",
            "currentMasterVersion": version, "currentNodeVersion": version, "endpoint": "192.0.2.1",
            "masterAuth": {"clusterCaCertificate": "Q0E=", "clientKey": format!("{SECRET}-client-key")},
            "network": network, "clusterIpv4Cidr": cluster["ipAllocationPolicy"]["clusterIpv4CidrBlock"],
            "networkConfig": {
                "network": format!("projects/p1/global/networks/{network}"),
                "subnetwork": "projects/p1/regions/europe-west3/subnetworks/default",
            },
            "legacyAbac": {}, "shieldedNodes": {"enabled": true},
            "nodePools": pools.into_iter().map(Self::make_pool).collect::<Vec<_>>(),
        });
        cluster.as_object_mut().unwrap().extend(facts.as_object().unwrap().clone());
        cluster
    }

    pub fn make_pool(mut pool: Value) -> Value {
        let name = pool["name"].as_str().unwrap().to_owned();
        pool["status"] = "RUNNING".into();
        pool["version"] = "1.34.1-gke.100".into();
        pool["locations"] = json!([ZONE]);
        pool["size"] = pool["initialNodeCount"].as_u64().unwrap_or(0).into();
        pool["instanceGroupUrls"] = json!([group_link(&name)]);
        pool["management"] = json!({"autoRepair": true, "autoUpgrade": true});
        for (key, usual) in [("machineType", json!("e2-medium")), ("diskSizeGb", json!(100))] {
            if pool["config"][key].is_null() {
                pool["config"][key] = usual;
            }
        }
        pool
    }

    fn pools(&mut self) -> &mut Vec<Value> {
        self.cluster.as_mut().unwrap()["nodePools"].as_array_mut().unwrap()
    }

    pub fn add_pool(&mut self, request: Value) {
        self.pools().push(Self::make_pool(request));
    }

    pub fn pool(&mut self, name: &str) -> Option<&mut Value> {
        self.pools().iter_mut().find(|pool| pool["name"] == name)
    }

    pub fn pool_names(&mut self) -> Vec<String> {
        self.pools().iter().map(|pool| pool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn take_writes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.writes)
    }

    fn create(&mut self, request: &Value) -> Response {
        self.cluster = self.cluster.take().or(self.rival.take());
        if self.cluster.is_some() {
            return error(409, &format!("Already exists: {CLUSTER_ID}."));
        }
        if request["network"].as_str().is_some_and(|it| it.ends_with("/nowhere")) {
            return error(404, "Not found: network \"nowhere\".");
        }
        self.cluster = Some(Self::make(request.clone()));
        self.operation()
    }

    fn operation(&self) -> Response {
        reply(
            200,
            json!({"name": "op", "status": if self.holds_creation { "RUNNING" } else { "DONE" }}),
        )
    }

    fn shown(&self) -> Option<Value> {
        let mut cluster = self.cluster.clone()?;
        if self.holds_creation {
            cluster["status"] = "PROVISIONING".into();
        }
        Some(cluster)
    }

    fn answer_for_pool(&mut self, method: &str, name: &str, verb: &str, body: &Value) -> Response {
        let Some(pool) = self.pool(name) else { return error(404, "Not found: node pool.") };
        match (method, verb) {
            ("GET", "") => return reply(200, pool.clone()),
            ("POST", "setSize") => pool["size"] = body["nodeCount"].clone(),
            ("PUT", "") => {
                for (key, value) in [
                    ("labels", body["labels"].get("labels")),
                    ("taints", body.get("taints").map(|it| &it["taints"])),
                    ("machineType", body.get("machineType")),
                ] {
                    value.into_iter().for_each(|value| pool["config"][key] = value.clone());
                }
            }
            ("DELETE", "") => self.pools().retain(|pool| pool["name"] != name),
            _ => return error(400, "the fake has no such call"),
        }
        self.operation()
    }
}

fn group_link(pool: &str) -> String {
    format!(
        "https://www.googleapis.com/compute/v1/projects/p1/zones/{ZONE}/instanceGroupManagers/gke-{pool}"
    )
}

fn error(code: u16, message: &str) -> Response {
    reply(code, json!({"error": {"code": code, "message": message}}))
}

impl Service for Google {
    fn answer(&mut self, call: &Call) -> Response {
        if call
            .headers
            .get("authorization")
            .is_none_or(|it| *it != format!("Bearer {SECRET}-token"))
        {
            return error(401, "Request had invalid authentication credentials.");
        }
        let (path, verb) = call.uri.path().split_once(':').unwrap_or((call.uri.path(), ""));
        let (method, body) = (call.method.as_str(), &call.body);
        let parts: Vec<&str> = path.split('/').skip(6).collect();
        if method != "GET" {
            let what = parts.get(2..).filter(|it| !it.is_empty()).unwrap_or(&parts).join("/");
            self.writes.push(format!("{method} {what} {verb}").trim().to_owned());
        }
        if path.ends_with("/instanceGroupManagers") {
            let group = |pool: &Value| {
                let name = pool["name"].as_str().unwrap();
                json!({"name": format!("gke-{name}"), "selfLink": group_link(name), "targetSize": pool["size"]})
            };
            return reply(
                200,
                json!({"items": self.pools().iter().map(group).collect::<Vec<_>>()}),
            );
        }
        match (method, parts.as_slice(), verb) {
            _ if self.project_is_gone => return error(404, "Not found: project p1."),
            ("GET", ["operations", _], _) => self.polls += usize::from(self.holds_creation),
            ("GET", ["clusters"], _) => {
                return reply(200, json!({"clusters": Vec::from_iter(self.shown())}));
            }
            ("POST", ["clusters"], _) => return self.create(&body["cluster"]),
            _ if self.cluster.is_none() => return error(404, &format!("Not found: {CLUSTER_ID}.")),
            ("GET", ["clusters", "demo"], _) => return reply(200, self.shown().unwrap()),
            ("DELETE", ["clusters", "demo"], _) => self.cluster = None,
            ("POST", ["clusters", "demo"], "setResourceLabels") => {
                self.cluster.as_mut().unwrap()["resourceLabels"] = body["resourceLabels"].clone();
            }
            ("PUT", ["clusters", "demo"], _) => {
                let update = &body["update"];
                if let Some(version) = update["desiredMasterVersion"].as_str() {
                    self.cluster.as_mut().unwrap()["currentMasterVersion"] =
                        format!("{version}.0-gke.1").into();
                } else if let Some(name) = update["desiredNodePoolId"].as_str() {
                    self.pool(name).unwrap()["autoscaling"] =
                        update["desiredNodePoolAutoscaling"].clone();
                } else if update["desiredEnablePrivateEndpoint"] == true {
                    let endpoints =
                        &mut self.cluster.as_mut().unwrap()["controlPlaneEndpointsConfig"];
                    endpoints["ipEndpointsConfig"]["enablePublicEndpoint"] = false.into();
                } else {
                    return error(400, &format!("the fake has no such update: {update}"));
                }
            }
            ("GET", [_, _, "nodePools"], _) => {
                return reply(200, json!({"nodePools": self.pools()}));
            }
            ("POST", [_, _, "nodePools"], _) => self.add_pool(body["nodePool"].clone()),
            (_, [_, _, "nodePools", name], _) => {
                return self.answer_for_pool(method, name, verb, body);
            }
            _ => return error(400, &format!("the fake has no {method} {path}")),
        }
        self.operation()
    }
}
