//! Watches the metadata service's Scheduled Events for notice of whatever ends the machine's jobs.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::Result;
use azburst_model::{Health, VmName};
use jiff::Timestamp;
use serde_json::Value;

/// An eviction's notice is 30 s at best, and Microsoft advises asking this often.
const PERIOD: Duration = Duration::from_secs(1);
/// The first request turns the service on, which can take two minutes.
const PATIENCE: Duration = Duration::from_secs(150);
/// burstd has requeued the jobs by this long before an event, so no later notice matters.
const IMMINENT: Duration = Duration::from_secs(300);

/// Starts asking at once. Of what this returns, one blocks until the first notice, and the other
/// until one is imminent: maintenance can be days off, and an eviction may come before it.
///
/// No event is approved, since that would shorten its notice.
pub fn watch(url: &str, vm: &VmName) -> Result<[impl FnOnce() -> Health + use<>; 2]> {
    let http = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE)
        .build()?;
    let url = url.trim_end_matches('/');
    let url = format!("{url}/metadata/scheduledevents?api-version=2020-07-01");
    let vm = vm.clone();
    let mut complained = false;
    let mut next_notice = move || loop {
        let reply = http.get(&url).header("Metadata", "true").send();
        match reply.and_then(|reply| reply.error_for_status()?.json()) {
            Ok(document) => {
                if let Some(notice) = soonest_notice(&document, &vm) {
                    return notice;
                }
            }
            Err(_) if std::mem::replace(&mut complained, true) => {}
            Err(error) => tracing::warn!("cannot read Scheduled Events: {error}"),
        }
        std::thread::sleep(PERIOD);
    };
    let ((tell_first, first), (tell_imminent, imminent)) = (channel(), channel());
    std::thread::spawn(move || {
        let (mut at, mut health) = next_notice();
        tracing::warn!("Azure has given notice: {health:?}");
        let _ = tell_first.send(health.clone());
        while at > Timestamp::now() + IMMINENT {
            std::thread::sleep(PERIOD);
            (at, health) = next_notice();
        }
        let _ = [tell_first, tell_imminent].map(|tell| tell.send(health.clone()));
    });
    // After a slow boot both may be ready at once, and the older notice must not have the last word.
    let wait = |news: Receiver<Health>| {
        move || {
            let oldest = news.recv().expect("the watch tells both");
            news.try_iter().last().unwrap_or(oldest)
        }
    };
    Ok([first, imminent].map(wait))
}

/// The events of a VM's neighbours are listed too. One that has started has no `NotBefore`.
fn soonest_notice(document: &Value, vm: &VmName) -> Option<(Timestamp, Health)> {
    let is_this = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        name.eq_ignore_ascii_case(vm.as_str())
    };
    let notices = document["Events"].as_array()?.iter().filter_map(|event| {
        let health = match event["EventType"].as_str()? {
            "Preempt" => Health::Evicted,
            "Reboot" | "Redeploy" | "Terminate" => Health::Maintenance,
            // A Freeze lasts seconds, and keeps the memory.
            _ => return None,
        };
        let at = jiff::fmt::rfc2822::parse(event["NotBefore"].as_str().unwrap_or_default());
        let at = at.map_or_else(|_| Timestamp::now(), |at| at.timestamp());
        let mut resources = event["Resources"].as_array()?.iter();
        resources.any(is_this).then(|| (at, health(at)))
    });
    notices.min_by_key(|(at, _)| *at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SOON: &str = "Mon, 4 May 2026 03:02:01 GMT";

    fn notice_of(events: &[(&str, &str, &str)]) -> Option<Health> {
        let events = (events.iter())
            .map(|(kind, vm, at)| json!({"EventType": kind, "Resources": [vm], "NotBefore": at}));
        let document = json!({"Events": Value::from_iter(events)});
        soonest_notice(&document, &"this".parse().unwrap()).map(|(_, health)| health)
    }

    #[test]
    fn only_what_ends_this_vms_jobs_is_a_notice() {
        let at = "2026-05-04T03:02:01Z".parse().unwrap();
        let eviction = notice_of(&[("Preempt", "This", SOON)]);
        assert_eq!(eviction, Some(Health::Evicted(at)));
        for kind in ["Reboot", "Redeploy", "Terminate"] {
            let notice = notice_of(&[(kind, "this", SOON)]);
            assert_eq!(notice, Some(Health::Maintenance(at)));
        }
        assert_eq!(notice_of(&[("Preempt", "neighbour", SOON)]), None);
        assert_eq!(notice_of(&[("Freeze", "this", SOON)]), None);
    }

    #[test]
    fn the_soonest_event_counts_and_one_that_has_started_is_now() {
        let far = ("Redeploy", "this", "Fri, 1 Jan 2100 00:00:00 GMT");
        let notice = notice_of(&[far, ("Preempt", "this", "")]);
        assert!(matches!(notice, Some(Health::Evicted(at)) if at <= Timestamp::now()));
    }
}
