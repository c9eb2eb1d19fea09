//! The metadata service's scheduled events, through which a VM hears of evictions and maintenance.

use std::net::IpAddr;

use axum::http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::http::{Answer, Call, Reply};

impl Cloud {
    pub fn metadata(&mut self, caller: IpAddr, call: &Call) -> Answer {
        let refuse = |status, why: &str| Reply::json(status, json!({"error": why}));
        let vm = self
            .vms
            .values_mut()
            .find(|vm| vm.address == caller)
            .ok_or_else(|| refuse(403, "Forbidden"))?;
        if call.header("metadata") != Some("true") {
            return Err(refuse(
                400,
                "Bad request. Required metadata header not specified",
            ));
        }
        if call.path != "/metadata/scheduledevents" {
            return Err(refuse(404, "Not found"));
        }
        if !["2019-08-01", "2020-07-01"].contains(&call.api_version()) {
            return Err(refuse(
                400,
                "Bad request. api-version is invalid or was not specified in the request.",
            ));
        }
        if call.method == Method::POST {
            let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
            let approved = (vm.events.iter_mut())
                .find(|event| body["StartRequests"][0]["EventId"] == event.id);
            approved.ok_or_else(|| refuse(400, "Bad request"))?.at = Timestamp::now();
            return Ok(Reply::empty(200));
        }
        vm.watches_events = true;
        let events = vm.events.iter().map(|event| {
            json!({
                "EventId": event.id, "EventType": event.kind, "EventStatus": "Scheduled",
                "ResourceType": "VirtualMachine", "Resources": [vm.name],
                "NotBefore": event.at.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
                "Description": "", "EventSource": "Platform", "DurationInSeconds": -1,
            })
        });
        let events: Vec<_> = events.collect();
        Ok(Reply::json(
            200,
            json!({"DocumentIncarnation": events.len(), "Events": events}),
        ))
    }
}
