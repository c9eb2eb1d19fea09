//! A plain HTTPS client of the simulator, for tests that speak to Azure themselves.

use std::fs::File;
use std::os::fd::AsFd;

use azburst_sandbox::azure::Access;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use reqwest::{Certificate, Method};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use crate::{Sandbox, wait_for};

pub struct Arm {
    client: Client,
    pub access: Access,
    pub token: String,
}

#[derive(Debug)]
pub struct ArmReply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if there was none.
    pub body: Value,
}

impl ArmReply {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .unwrap_or_else(|| panic!("no {name} in {self:?}"))
            .to_str()
            .unwrap()
    }

    /// The status and the error's code.
    pub fn refusal(&self) -> (u16, &str) {
        (
            self.status,
            self.body["error"]["code"].as_str().unwrap_or_default(),
        )
    }
}

impl Arm {
    /// Signs in to the sandbox's simulator.
    pub fn of(sandbox: &Sandbox) -> Self {
        azburst_api::use_ring();
        let (access, network) = (
            sandbox.azure().access(),
            File::open(sandbox.network()).unwrap(),
        );
        let ca = Certificate::from_pem(access.ca.as_bytes()).unwrap();
        // The client's own thread inherits the network of the thread that builds it.
        let build = move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            Client::builder()
                .no_proxy()
                .tls_certs_only([ca])
                .build()
                .unwrap()
        };
        let mut arm = Self {
            client: std::thread::spawn(build).join().unwrap(),
            access,
            token: String::new(),
        };
        arm.token = arm.sign_in(&arm.access.secret).body["access_token"]
            .as_str()
            .unwrap()
            .into();
        arm
    }

    /// The same, as the application that has the role for making images.
    pub fn as_builder(sandbox: &Sandbox) -> Self {
        let mut arm = Self::of(sandbox);
        arm.access.client = arm.access.builder_client.clone();
        let reply = arm.sign_in(&arm.access.builder_secret);
        arm.token = reply.body["access_token"].as_str().unwrap().into();
        arm
    }

    pub fn sign_in(&self, secret: &str) -> ArmReply {
        let Access {
            authority,
            tenant,
            client,
            endpoint,
            ..
        } = &self.access;
        let scope = format!("{endpoint}/.default");
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", client),
            ("client_secret", secret),
            ("scope", &scope),
        ];
        send(
            self.client
                .post(format!("{authority}/{tenant}/oauth2/v2.0/token"))
                .form(&form),
        )
    }

    /// The URL of something under the group's `providers/`.
    pub fn url(&self, resource: &str, api_version: &str) -> String {
        let Access {
            endpoint,
            subscription,
            group,
            ..
        } = &self.access;
        format!(
            "{endpoint}/subscriptions/{subscription}/resourceGroups/{group}/providers/{resource}?api-version={api_version}"
        )
    }

    /// The URL of a VM, or with no name of the list.
    pub fn vm(&self, name: &str) -> String {
        self.url(
            format!("Microsoft.Compute/virtualMachines/{name}").trim_end_matches('/'),
            "2024-07-01",
        )
    }

    /// A body that Azure accepts, for a machine with that host name.
    pub fn vm_body(node: &str) -> Value {
        let mut body: Value =
            serde_json::from_str(include_str!("../../sandbox/assets/vm.json")).unwrap();
        body["properties"]["osProfile"]["computerName"] = node.into();
        body
    }

    pub fn get(&self, url: &str) -> ArmReply {
        send(self.request(Method::GET, url))
    }

    pub fn put(&self, url: &str, body: impl ToString) -> ArmReply {
        send(
            self.request(Method::PUT, url)
                .header("content-type", "application/json")
                .body(body.to_string()),
        )
    }

    pub fn post(&self, url: &str) -> ArmReply {
        send(self.request(Method::POST, url).header("content-length", 0))
    }

    pub fn delete(&self, url: &str) -> ArmReply {
        send(self.request(Method::DELETE, url))
    }

    /// Polls the operation that `accepted` began, and returns its last reply's body.
    #[track_caller]
    pub fn finish(&self, accepted: &ArmReply) -> Value {
        let url = accepted.header("azure-asyncoperation");
        wait_for("the operation ends", 30, || {
            let poll = self.get(url);
            (poll.status == 200 && poll.body["status"] != "InProgress").then_some(poll.body)
        })
    }

    /// Every entry of every page.
    #[track_caller]
    pub fn list(&self, url: &str) -> Vec<Value> {
        let page = self.get(url);
        let mut entries = page.body["value"]
            .as_array()
            .unwrap_or_else(|| panic!("{page:?}"))
            .clone();
        if let Some(next) = page.body["nextLink"].as_str() {
            entries.extend(self.list(next));
        }
        entries
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.client.request(method, url).bearer_auth(&self.token)
    }
}

fn send(request: RequestBuilder) -> ArmReply {
    let response = request.send().unwrap();
    ArmReply {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: response.json().unwrap_or_default(),
    }
}
