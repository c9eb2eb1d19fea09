//! burstd keeps Azure's rules on sizes, images, quotas, rights and tags, and `burstd check` knows them.

use azburst_tests::{Builder, Sandbox, Service, WITH_ALERTS, assert_says, wait_for, wait_until};
use serde_json::{Value, json};

const GROUP: &str =
    "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/azburst/providers";

/// Each queue has one warm machine, so that burstd asks for it with no job. No VM boots.
fn with_queues(queues: Value) -> Builder {
    let mut builder = Sandbox::builder().boot(0).without_burstd();
    let usual = json!({
        "region": "eastus", "accounts": ["azr_test"], "size": "Standard_D2s_v5", "cores": 2,
        "memory": "7G", "machines": 1, "warm_machines": 1, "max_time": "1h",
    });
    for name in queues.as_object().unwrap().keys() {
        builder = builder.yaml(&json!({"queues": {name: usual}}).to_string());
    }
    let builder = builder.yaml(&json!({"queues": queues}).to_string());
    builder.azure("boots=false").azure("retry_after=1")
}

fn image(path: &str) -> String {
    format!("{GROUP}/Microsoft.Compute/{path}")
}

/// The size of the VM that the queue's first node has come to have, and whether it is on Spot.
#[track_caller]
fn machine_of(sandbox: &Sandbox, queue: &str) -> (String, bool) {
    let vm = wait_for(&format!("{queue} has a machine"), 60, || {
        let mut machines = sandbox.azure().machines().into_iter();
        machines.find(|vm| vm.node == format!("{queue}-1") && vm.state == "Succeeded")
    });
    (vm.size, vm.spot)
}

fn check(sandbox: &Sandbox) -> String {
    sandbox.admin().run("burstd check azure").stdout
}

#[test]
fn a_size_that_cannot_boot_the_image_is_named_and_passed_over_by_that_queue_alone() {
    let sandbox = with_queues(json!({
        "scsi": {
            "size": "Standard_D2s_v6", "fallback_sizes": ["Standard_A2_v2", "Standard_D2s_v5"],
            "zones": [1, 2], "vm": {"image": image("images/azburst-node")},
        },
        "both": {"size": "Standard_D2s_v6"},
    }))
    .up();
    sandbox.start(Service::Burstd);
    assert_eq!(machine_of(&sandbox, "scsi").0, "Standard_D2s_v5");
    assert_eq!(machine_of(&sandbox, "both").0, "Standard_D2s_v6");
    let creates = sandbox.azure().creates();
    assert_eq!(creates.iter().filter(|put| put.status == 400).count(), 2);
    let found = check(&sandbox);
    let misfit = "error: Standard_D2s_v6 boots NVMe images, and that of scsi is SCSI";
    assert_says(&found, &[misfit]);
    assert!(!found.contains("of both"), "{found}");
}

#[test]
fn a_marketplace_image_boots_only_with_its_plan() {
    let image = image("galleries/azburst/images/marketplace");
    let plan = json!({"publisher": "vendor", "product": "hpc", "name": "hourly"});
    let sandbox = with_queues(json!({
        "planned": {"vm": {"image": image, "plan": plan}},
        "bare": {"vm": {"image": image}},
    }))
    .up();
    sandbox.start(Service::Burstd);
    machine_of(&sandbox, "planned");
    sandbox.wait_for_reason("vm.plan is not its image's Marketplace plan", 60);
    let found = check(&sandbox);
    let fix = r#"queues.bare.vm.plan to {publisher: "vendor", product: "hpc", name: "hourly"}"#;
    assert_says(&found, &[fix]);
    assert!(!found.contains("planned"), "{found}");
}

#[test]
fn the_regions_on_demand_quota_does_not_pause_spot() {
    let sandbox = with_queues(json!({
        "demand": {},
        "spot": {"spot": true, "warm_machines": 0},
    }))
    .up();
    sandbox.azure().tell("quota cores 0");
    sandbox.start(Service::Burstd);
    let reasons = sandbox.wait_for_reason("quota of cores in the region", 60);
    assert!(!reasons.contains("spot-1"), "{reasons}");
    sandbox.long_job("-p spot");
    assert!(machine_of(&sandbox, "spot").1);
}

#[test]
fn a_spot_price_above_the_limit_falls_back_to_on_demand() {
    let spot = json!({"spot": true, "spot_max_price": 0.01, "spot_fallback": true});
    let sandbox = with_queues(json!({"lenient": spot})).up();
    let azure = sandbox.azure();
    azure.fail("SpotPriceGreaterThanProvidedMaxPrice", 1);
    sandbox.start(Service::Burstd);
    assert!(!machine_of(&sandbox, "lenient").1);
    assert_eq!(azure.creates()[0].status, 409);
}

#[test]
fn the_check_counts_replicas_and_the_quota_that_a_spot_fallback_needs() {
    let sandbox = with_queues(json!({
        "lenient": {"size": "Standard_D2as_v5", "spot": true, "spot_fallback": true, "machines": 58},
    }))
    .up();
    assert_says(&check(&sandbox), &["azure: ok"]);
    sandbox.azure().tell("quota standardDASv5Family 0");
    let admin = sandbox.admin();
    admin.ok("sed -i 's/machines: 58/machines: 59/' /etc/azburst/azburst.yaml");
    assert_says(
        &admin.ok("burstd check azure"),
        &[
            "warning: the quota standardDASv5Family in eastus leaves 0 cores, and the queues can ask for 118",
            "in eastus serve 60 creates at once, and its queues allow 61",
            "--target-regions eastus=4",
        ],
    );
}

#[test]
fn a_policy_that_requires_a_tag_admits_the_nic_too() {
    let sandbox = with_queues(json!({
        "tagged": {"vm": {"tags": {"CostCentre": "4711"}}},
        "bare": {},
    }))
    .up();
    sandbox.azure().tell("require-tag CostCentre");
    sandbox.start(Service::Burstd);
    machine_of(&sandbox, "tagged");
    sandbox.wait_for_reason("RequestDisallowedByPolicy", 60);
}

#[test]
fn an_identity_that_the_role_may_not_assign_pauses_only_its_queue() {
    let identity = format!("{GROUP}/Microsoft.ManagedIdentity/userAssignedIdentities/jobs");
    let sandbox = with_queues(json!({"known": {"vm": {"identity": identity}}, "plain": {}})).up();
    let action = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action";
    sandbox.azure().tell(&format!("forbid {action}"));
    sandbox.start(Service::Burstd);
    machine_of(&sandbox, "plain");
    let reasons = sandbox.wait_for_reason("LinkedAuthorizationFailed", 60);
    assert!(reasons.starts_with("known-1 "), "{reasons}");
}

#[test]
fn a_vm_that_has_lost_tags_is_adopted_or_reported_when_the_state_is_lost_too() {
    let queues = json!({"Some_Tags": {}, "none": {}});
    let sandbox = with_queues(queues).yaml(WITH_ALERTS).up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    sandbox.collect_alerts();
    sandbox.start(Service::Burstd);
    machine_of(&sandbox, "some-tags");
    machine_of(&sandbox, "none");
    sandbox.stop(Service::Burstd);
    let [untagged, adopted] = [0, 1].map(|index| azure.machines().remove(index).name);
    azure.tell("tag some-tags-1 azburst-node azburst-queue azburst-requested=edited");
    azure.tell("tag none-1 azburst-cluster");
    admin.ok("rm /var/lib/azburst/state.json");
    sandbox.start(Service::Burstd);

    let alert = wait_for("the alert", 30, || {
        let mut alerts = sandbox.alerts().into_iter();
        alerts.find(|alert| alert.contains("untagged-"))
    });
    assert_says(&alert, &[&untagged, "azburst-cluster=site"]);
    let exists = |name: &str| azure.machines().iter().any(|vm| vm.name == name);
    admin.ok("burstd purge Some_Tags --force");
    wait_until("the adopted VM is deleted", 150, || !exists(&adopted));
    assert!(exists(&untagged));

    // Its node has another machine by now.
    azure.tell(&format!("tag {untagged} azburst-cluster=site"));
    wait_until("the tagged VM is deleted", 60, || !exists(&untagged));
}
