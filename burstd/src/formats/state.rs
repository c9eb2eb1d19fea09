//! The samples of `state.json`, and the name and tags by which a VM is adopted.

use azburst_model::JobId;
use jiff::Timestamp;
use serde_json::Value;

use super::{example, installed, or_dash, sample};
use crate::store::Store;
use azburst_planner::{Machine, Provisioning, Reason, Scope, Source, State, Vm};

/// Fails if any value of the file is not in the state. burstd takes a file that it cannot read for
/// lost and starts without it, so that it opens proves nothing.
fn open_whole(name: &str) -> State {
    let (config, _folder) = installed(name, "state.json");
    let (_, state) = Store::open(&config).unwrap();
    let json = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap()["memory"].take();
    let stored = json(std::fs::read(sample(name)).unwrap());
    assert_kept(&stored, Some(&json(Store::encode(&state))), "memory");
    state
}

/// A later format may add keys.
fn assert_kept(stored: &Value, kept: Option<&Value>, path: &str) {
    let kept = kept.unwrap_or_else(|| panic!("{path} is lost"));
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(value, kept.get(key), &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, kept.get(index), &format!("{path}[{index}]"));
            }
        }
        value => assert_eq!(kept, value, "{path}"),
    }
}

/// The minute and second. The samples were made within one hour.
fn clock(time: impl Into<Option<Timestamp>>) -> String {
    or_dash(time.into().map(|time| time.strftime("%M:%S")))
}

/// With the times at which it was requested, created, joined and ready, and is to be evicted.
fn row(machine: &Machine) -> String {
    let stage = match machine.provisioning {
        Provisioning::Requested => "requested".into(),
        Provisioning::Accepted => "accepted".into(),
        Provisioning::Created(at) => clock(at),
    };
    let (node, offer, requested) = (&machine.node, &machine.offer, clock(machine.requested));
    let (size, spot, zone) = (&offer.size, offer.spot, or_dash(offer.zone));
    let later = [machine.joined, machine.phase.ready(), machine.eviction].map(clock);
    let (job, later) = (or_dash(machine.job), later.join(" "));
    format!("{node} {size} {spot} {zone} {job} {requested} {stage} {later}")
}

#[test]
fn version_1_keeps_machines_in_every_stage() {
    let state = open_whole("v1/burstd/state.json");
    assert_eq!(state.rebuilding_until, None, "it was taken for lost");
    assert_eq!(
        Vec::from_iter(state.all().map(row)),
        [
            "eus-mem-1 Standard_E2s_v5 false - 14 52:29 requested - - -",
            "eus-new-1 Standard_D2s_v5 false - 17 53:24 53:26 53:26 - -",
            "eus-new-1 Standard_D2s_v5 false - 17 53:32 53:34 53:34 53:36 -",
            "eus-new-2 Standard_D2s_v5 false - 18 53:28 53:30 - - -",
            "eus-new-3 Standard_D2s_v5 false - 19 53:40 accepted - - -",
            "eus-new-4 Standard_D2s_v5 false - 20 53:46 requested - - -",
            "eus-spot-1 Standard_D4s_v5 true 1 3 51:19 51:22 51:53 51:53 54:17",
            "eus-spot-2 Standard_D4s_v5 true 1 16 53:12 accepted - - -",
            "eus-spot-2 Standard_D4s_v5 true 2 16 53:17 53:19 53:19 53:21 -",
            "eus-test-1 Standard_D2s_v5 false - 1 50:23 50:26 50:26 50:28 -",
        ]
    );
    let may_join = state.all().filter(|machine| machine.token.is_some());
    assert_eq!(
        Vec::from_iter(may_join.map(|machine| machine.node.as_str())),
        ["eus-new-2", "eus-new-3", "eus-new-4"]
    );

    let phases = Vec::from_iter(state.all().map(|machine| &machine.phase));
    let ends = Vec::from_iter(phases.iter().filter_map(|phase| phase.retirement()));
    let times = phases
        .iter()
        .filter_map(|phase| Some((phase.retirement()?.at, phase.is_vacated(), phase.gone())));
    assert_eq!(
        Vec::from_iter(
            times.map(|(at, vacated, gone)| { format!("{} {vacated} {}", clock(at), clock(gone)) })
        ),
        ["52:30 true 52:30", "53:26 true 53:27", "53:15 true 53:17"]
    );
    let reasons = Vec::from_iter(ends.iter().map(|end| &end.reason));
    let [
        Reason::CreateFailed(quota),
        Reason::BootFailed(account),
        Reason::CreateFailed(zone),
    ] = reasons[..]
    else {
        panic!("{reasons:?}")
    };
    assert_eq!(
        [quota, zone].map(|fault| (fault.source, fault.code.as_str())),
        [
            (Source::Http(409), "OperationNotAllowed"),
            (Source::Operation, "ZonalAllocationFailed")
        ]
    );
    assert!(account.starts_with("cannot mount"), "{account}");
}

#[test]
fn version_1_keeps_pauses_backoffs_requeues_and_alerts() {
    let state = open_whole("v1/burstd/state.json");
    assert_eq!(state.paused["eus-old"], "the image is being replaced");
    assert_eq!(clock(state.requeued[&JobId(3)]), "53:47");
    assert_eq!(
        Vec::from_iter(state.alerts.keys()),
        ["paused-eus-mem", "secret-2027-01-05"]
    );

    let [family, zone, boots] = &state.backoffs[..] else {
        panic!("{:?}", state.backoffs)
    };
    let covers = |scope: &Scope| {
        let covered = state.all().filter(|m| scope.covers(&m.queue, &m.offer));
        Vec::from_iter(covered.map(|machine| machine.node.as_str()))
    };
    assert_eq!(covers(&family.scope), ["eus-mem-1"]);
    assert_eq!(covers(&zone.scope), ["eus-spot-1", "eus-spot-2"]);
    assert_eq!(boots.scope, Scope::Boots("eus-new".parse().unwrap()));
    assert_eq!(
        [family, zone, boots].map(|s| {
            let (at, until) = (clock(s.at), clock(s.until));
            format!("{at} {} {} {until}", s.failures, s.pauses)
        }),
        ["52:30 1 1 22:30", "53:15 1 1 55:15", "53:26 0 0 -"]
    );
    assert_eq!(
        zone.cause,
        "Azure has no capacity for the size (ZonalAllocationFailed)"
    );
}

#[test]
fn version_1_that_was_being_rebuilt_keeps_its_adopted_machines_and_its_deadline() {
    let state = open_whole("v1/burstd/state-rebuilt.json");
    assert_eq!(clock(state.rebuilding_until), "55:30");
    assert_eq!(
        Vec::from_iter(state.all().filter(|machine| machine.adopted).map(row)),
        [
            "eus-new-1 Standard_D2s_v5 false - - 53:32 54:00 - 54:00 -",
            "eus-new-2 Standard_D2s_v5 false - - 53:28 54:00 - - -",
            "eus-new-3 Standard_D2s_v5 false - - 53:40 accepted - - -",
            "eus-spot-2 Standard_D4s_v5 true 2 - 53:17 54:00 - 54:00 -",
            "eus-test-1 Standard_D2s_v5 false - - 50:23 54:00 - 54:00 -",
        ]
    );
}

#[test]
fn a_vm_that_version_1_asked_for_is_known_by_its_name_and_tags() {
    let state = open_whole("v1/burstd/state.json");
    let machine = state.all().find(|m| m.node.as_str() == "eus-new-4");
    let machine = machine.unwrap();
    // Azure shows a VM as the body that made it, with its name.
    let mut shown: Value = serde_json::from_str(machine.body.as_ref().unwrap()).unwrap();
    shown["name"] = machine.vm.as_str().into();
    let vm = Vm::ours(&example().cluster, &shown).unwrap();
    assert_eq!(vm.name.as_str(), "eus-new-4-3791ee4e0d27e8bc");
    assert_eq!(
        (&vm.node, &vm.queue, &vm.offer, vm.requested),
        (
            &machine.node,
            &machine.queue,
            &machine.offer,
            machine.requested
        )
    );
    assert_eq!(vm.token, machine.token);
}

#[test]
fn version_1_of_what_the_images_have_opens() {
    let (config, _folder) = installed("v2/burstd/images.json", "images.json");
    let queue = config.queues.values().next().unwrap();
    let images = crate::images::Images::load(&config);
    assert_eq!(
        images.0[config.image_of(queue)],
        ["/usr/bin/dash".into()].into()
    );
}

#[test]
fn version_1_of_the_pauses_stands_in_for_a_lost_state() {
    let (config, _folder) = installed("v2/burstd/pauses.json", "pauses.json");
    let (_, state) = Store::open(&config).unwrap();
    assert_eq!(state.paused["eus-test"], "a new image");
}

#[test]
fn version_1_of_the_hosts_and_of_a_file_servers_way_to_burstd_opens_whole() {
    let json =
        |name| serde_json::from_slice::<Value>(&std::fs::read(sample(name)).unwrap()).unwrap();
    let (config, _folder) = installed("v2/burstd/hosts.json", "hosts.json");
    let hosts = crate::hosts::Hosts::load(&config).unwrap();
    assert!(hosts.trusted["controller"].is_some() && hosts.trusted["login"].is_none());
    let kept = serde_json::to_value(hosts).ok();
    assert_kept(&json("v2/burstd/hosts.json"), kept.as_ref(), "hosts");

    let stored = json("v2/burstd/subscription.json");
    let way: azburst_api::host::Subscription = serde_json::from_value(stored.clone()).unwrap();
    assert_kept(&stored, serde_json::to_value(way).ok().as_ref(), "way");
}
