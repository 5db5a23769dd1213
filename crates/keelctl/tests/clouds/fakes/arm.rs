//! Azure: sign-in, one resource group, room for one AKS cluster, and that cluster's nodes.

use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Call, Certificate, Fake, Service, reply};
use crate::rig::{Rig, SECRET};

const ID: &str = "00000000-0000-0000-0000-000000000001";

#[derive(Default)]
pub struct Arm {
    url: String,
    authority: String,
    /// Its properties hold no pools.
    pub cluster: Option<Value>,
    /// Each as the cluster lists it.
    pub pools: Vec<Value>,
    /// `PUT demo`, `DELETE main` and the like.
    pub writes: Vec<String>,
    /// An operation stays in progress while this is set.
    pub holds_operations: bool,
    pub nodes_are_broken: bool,
    pub api_is_down: bool,
    pub group_is_gone: bool,
}

fn group_id() -> String {
    format!("/subscriptions/{ID}/resourceGroups/rg")
}

fn cluster_id() -> String {
    format!("{}/providers/Microsoft.ContainerService/managedClusters/demo", group_id())
}

fn not_found(code: &str) -> Response {
    reply(404, json!({"error": {"code": code, "message": "It could not be found."}}))
}

impl Arm {
    pub fn start() -> (Rig, Fake<Self>) {
        let mut rig = Rig::with_tofu("tofu", Some("azurerm"));
        let certificate = Certificate::generate();
        let authority = BASE64_STANDARD.encode(&certificate.pem);
        let fake = Fake::serve(Some(&certificate), |address| Self {
            url: format!("https://{address}"),
            authority,
            ..Self::default()
        });
        rig.write("ca.pem", &certificate.pem);
        rig.env("SSL_CERT_FILE", "ca.pem");
        rig.env("ARM_METADATA_HOSTNAME", fake.address.to_string());
        rig.env("ARM_CLIENT_SECRET", format!("{SECRET}-client"));
        for name in ["ARM_SUBSCRIPTION_ID", "ARM_TENANT_ID", "ARM_CLIENT_ID"] {
            rig.env(name, ID);
        }
        for name in
            ["ARM_USE_CLI", "ARM_USE_MSI", "ARM_USE_OIDC", "ARM_PROVIDER_ENHANCED_VALIDATION"]
        {
            rig.env(name, "false");
        }
        (rig, fake)
    }

    pub fn pool(&self, name: &str) -> Option<&Value> {
        self.pools.iter().find(|pool| pool["name"] == name)
    }

    pub fn take_writes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.writes)
    }

    pub fn put_cluster(&mut self, mut cluster: Value) {
        let properties = &mut cluster["properties"];
        let pools = properties["agentPoolProfiles"].take();
        let version = properties["kubernetesVersion"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or("1.34")
            .to_owned();
        properties["kubernetesVersion"] = version.clone().into();
        properties["currentKubernetesVersion"] = format!("{version}.1").into();
        properties["provisioningState"] = "Succeeded".into();
        properties["nodeResourceGroup"] = "nodes".into();
        cluster["id"] = cluster_id().into();
        cluster["name"] = "demo".into();
        if self.cluster.replace(cluster).is_none() {
            self.pools.clear();
            pools.as_array().unwrap().iter().for_each(|pool| self.put_pool(pool.clone()));
        }
    }

    pub fn put_pool(&mut self, mut pool: Value) {
        let version = self.cluster.as_ref().unwrap()["properties"]["kubernetesVersion"].clone();
        let is_spot = pool["scaleSetPriority"] == "Spot";
        for (key, usual) in [
            ("orchestratorVersion", version),
            ("osType", json!("Linux")),
            ("osDiskSizeGB", json!(128)),
            ("type", json!("VirtualMachineScaleSets")),
            ("upgradeSettings", if is_spot { json!({}) } else { json!({"maxSurge": "10%"}) }),
        ] {
            if pool[key].is_null() || pool[key] == "" || pool[key] == json!({}) {
                pool[key] = usual;
            }
        }
        pool["currentOrchestratorVersion"] = pool["orchestratorVersion"].clone();
        pool["provisioningState"] = "Succeeded".into();
        match self.pools.iter_mut().find(|it| it["name"] == pool["name"]) {
            Some(old) => *old = pool,
            None => self.pools.push(pool),
        }
    }

    /// Without the header that says when to ask again, the provider would wait ten seconds.
    fn accepted(&self, code: u16) -> Response {
        let mut response = reply(code, json!({}));
        let operation = HeaderValue::try_from(format!("{}/operation", self.url)).unwrap();
        response.headers_mut().insert("azure-asyncoperation", operation);
        response
            .headers_mut()
            .insert("retry-after", HeaderValue::from(u16::from(self.holds_operations)));
        response
    }

    fn kubeconfig(&self) -> String {
        let user = json!({"token": format!("{SECRET}-token"), "client-certificate-data": "Q0VSVA==", "client-key-data": format!("{SECRET}Key0")});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "demo",
            "clusters": [{"name": "demo", "cluster": {"server": self.url, "certificate-authority-data": self.authority}}],
            "contexts": [{"name": "demo", "context": {"cluster": "demo", "user": "me"}}],
            "users": [{"name": "me", "user": user}],
        })
        .to_string()
    }

    fn nodes(&self, query: &str) -> Response {
        let name = query.split('&').find_map(|pair| pair.split_once("agentpool%3D")).unwrap().1;
        let ready = if self.nodes_are_broken { "False" } else { "True" };
        let condition =
            json!({"type": "Ready", "status": ready, "message": "cni plugin not initialized"});
        let node = json!({"metadata": {"name": format!("aks-{name}")}, "status": {"conditions": [condition]}});
        let least = |pool: &Value| pool["count"].as_u64().max(pool["minCount"].as_u64());
        let count = self.pool(name).and_then(least).unwrap_or(0) as usize;
        reply(
            200,
            json!({"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": vec![node; count]}),
        )
    }

    fn answer_for_cluster(&mut self, method: &str, parts: &[&str], body: &Value) -> Response {
        if matches!(method, "PUT" | "DELETE") {
            self.writes.push(format!("{method} {}", parts.last().unwrap_or(&"demo")));
        }
        match (method, parts) {
            ("PUT", []) => self.put_cluster(body.clone()),
            _ if self.cluster.is_none() => return not_found("ResourceNotFound"),
            ("GET", []) => {
                let mut cluster = self.cluster.clone().unwrap();
                cluster["properties"]["agentPoolProfiles"] = json!(self.pools);
                return reply(200, cluster);
            }
            ("DELETE", []) => self.cluster = None,
            ("POST", ["listClusterUserCredential"]) => {
                let value = BASE64_STANDARD.encode(self.kubeconfig());
                return reply(
                    200,
                    json!({"kubeconfigs": [{"name": "clusterUser", "value": value}]}),
                );
            }
            ("GET", ["availableAgentPoolVersions"]) => {
                let versions = ["1.34.1", "1.35.1"].map(|it| json!({"kubernetesVersion": it}));
                return reply(200, json!({"properties": {"agentPoolVersions": versions}}));
            }
            ("GET", ["agentPools", name]) => {
                let id = format!("{}/agentPools/{name}", cluster_id());
                let found = self
                    .pool(name)
                    .map(|it| reply(200, json!({"id": id, "name": name, "properties": it})));
                return found.unwrap_or_else(|| not_found("NotFound"));
            }
            ("PUT", ["agentPools", name]) => {
                let mut pool = body["properties"].clone();
                pool["name"] = (*name).into();
                self.put_pool(pool);
            }
            ("DELETE", ["agentPools", name]) => self.pools.retain(|pool| pool["name"] != *name),
            _ => return not_found("NotFound"),
        }
        self.accepted(if method == "DELETE" { 202 } else { 200 })
    }
}

impl Service for Arm {
    fn answer(&mut self, call: &Call) -> Response {
        let (url, path) = (&self.url, call.uri.path().replacen("//", "/", 1));
        match path.as_str() {
            "/metadata/endpoints" => reply(
                200,
                json!({
                    "name": "Fake", "resourceManager": url, "graph": url, "microsoftGraphResourceId": url,
                    "authentication": {"loginEndpoint": url, "audiences": [url], "tenant": "common", "identityProvider": "AAD"},
                    "suffixes": {"storage": "storage.invalid", "keyVaultDns": "vault.invalid"},
                }),
            ),
            _ if path.ends_with("/token") => {
                let claims = BASE64_URL_SAFE_NO_PAD
                    .encode(json!({"oid": ID, "tid": ID, "appid": ID}).to_string());
                reply(
                    200,
                    json!({"access_token": format!("e30.{claims}.e30"), "token_type": "Bearer", "expires_in": 3600}),
                )
            }
            "/operation" => {
                let status = if self.holds_operations { "InProgress" } else { "Succeeded" };
                ([("retry-after", "1")], reply(200, json!({"status": status}))).into_response()
            }
            "/api/v1/nodes" if self.api_is_down => reply(503, json!({})),
            "/api/v1/nodes" => self.nodes(call.uri.query().unwrap_or_default()),
            _ if self.group_is_gone => not_found("ResourceGroupNotFound"),
            _ if path.eq_ignore_ascii_case(&group_id()) => {
                reply(200, json!({"id": group_id(), "name": "rg", "location": "westeurope"}))
            }
            _ => match path.strip_prefix(&cluster_id()) {
                Some(rest) => {
                    let parts: Vec<&str> = rest.split('/').skip(1).collect();
                    self.answer_for_cluster(call.method.as_str(), &parts, &call.body)
                }
                None => {
                    reply(400, json!({"error": {"code": "Fake", "message": format!("no {path}")}}))
                }
            },
        }
    }
}
