//! Watches the metadata service's Scheduled Events for the notice that a Spot machine gets.

use std::time::Duration;

use anyhow::Result;
use azburst_api::machine::{Health, VmName};
use jiff::Timestamp;
use serde_json::Value;

/// The notice is 30 s at best, and Microsoft advises asking this often.
const PERIOD: Duration = Duration::from_secs(1);
/// The first request turns the service on, which can take two minutes.
const PATIENCE: Duration = Duration::from_secs(150);

/// What this returns blocks until the notice. The event is never approved: that would shorten it.
pub fn watch(url: &str, vm: &VmName) -> Result<impl FnOnce() -> Health + use<>> {
    let http = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE)
        .build()?;
    let url = url.trim_end_matches('/');
    let url = format!("{url}/metadata/scheduledevents?api-version=2020-07-01");
    let vm = vm.clone();
    Ok(move || {
        let mut complained = false;
        loop {
            let reply = http.get(&url).header("Metadata", "true").send();
            match reply.and_then(|reply| reply.error_for_status()?.json()) {
                Ok(document) => {
                    if let Some(at) = notice(&document, &vm) {
                        tracing::warn!("Azure will take this machine back at {at}");
                        return Health::Evicted(at);
                    }
                }
                Err(_) if std::mem::replace(&mut complained, true) => {}
                Err(error) => tracing::warn!("cannot read Scheduled Events: {error}"),
            }
            std::thread::sleep(PERIOD);
        }
    })
}

/// The events of a VM's neighbours are listed too. One that has started has no `NotBefore`.
fn notice(document: &Value, vm: &VmName) -> Option<Timestamp> {
    let is_this = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        name.eq_ignore_ascii_case(vm.as_str())
    };
    let event = document["Events"].as_array()?.iter().find(|event| {
        let mut resources = event["Resources"].as_array().into_iter().flatten();
        event["EventType"] == "Preempt" && resources.any(is_this)
    })?;
    let at = jiff::fmt::rfc2822::parse(event["NotBefore"].as_str().unwrap_or_default());
    Some(at.map_or_else(|_| Timestamp::now(), |at| at.timestamp()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_vms_preemption_is_a_notice() {
        let notice_of = |kind: &str, vm: &str| {
            let document = serde_json::json!({"Events": [{
                "EventType": kind, "Resources": [vm], "NotBefore": "Mon, 11 Apr 2022 22:26:58 GMT",
            }]});
            notice(&document, &"this".parse().unwrap())
        };
        assert_eq!(
            notice_of("Preempt", "This"),
            "2022-04-11T22:26:58Z".parse().ok()
        );
        assert_eq!(notice_of("Preempt", "neighbour"), None);
        assert_eq!(notice_of("Freeze", "this"), None);
    }
}
