//! Each fault that the simulator can play shows where it would in Azure.

use std::time::Instant;

use azburst_tests::{Arm, ArmReply, Kind, Sandbox, wait_for, wait_until};
use serde_json::{Value, json};

fn azure() -> (Sandbox, Arm) {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .boot(0)
        .azure("delete_time=0")
        .up();
    let arm = Arm::of(&sandbox);
    (sandbox, arm)
}

fn create(arm: &Arm, name: &str) -> ArmReply {
    arm.put(&arm.vm(name), Arm::vm_body(name))
}

fn spot(node: &str) -> Value {
    let mut body = Arm::vm_body(node);
    body["properties"]["priority"] = json!("Spot");
    body["properties"]["evictionPolicy"] = json!("Delete");
    body
}

fn billing(sandbox: &Sandbox, name: &str) -> Option<bool> {
    let mut all = sandbox.azure().list().into_iter();
    all.find(|one| one.kind == Kind::Vm && one.name == name)
        .map(|vm| vm.billing)
}

#[test]
fn each_error_arrives_where_azure_sends_it() {
    let (sandbox, arm) = azure();
    for (code, status) in [
        ("OperationNotAllowed", 409),
        ("SkuNotAvailable", 409),
        ("SubscriptionRequestsThrottled", 429),
    ] {
        sandbox.azure().fail(code, 2);
        assert_eq!(create(&arm, "a").refusal(), (status, code));
        assert_eq!(create(&arm, "a").refusal(), (status, code));
        assert_eq!(sandbox.azure().list(), []);
    }
    for (code, billed) in [
        ("AllocationFailed", false),
        ("ZonalAllocationFailed", false),
        ("OverconstrainedAllocationRequest", false),
        ("SubnetIsFull", false),
        ("OSProvisioningTimedOut", true),
    ] {
        sandbox.azure().fail(code, 1);
        let end = arm.finish(&create(&arm, code));
        assert_eq!(
            (&end["status"], &end["error"]["code"]),
            (&json!("Failed"), &json!(code))
        );
        assert_eq!(
            arm.get(&arm.vm(code)).body["properties"]["provisioningState"],
            "Failed"
        );
        assert_eq!(billing(&sandbox, code), Some(billed));
    }
    sandbox.azure().fail("lost-reply", 1);
    assert_eq!(
        (create(&arm, "lost").status, billing(&sandbox, "lost")),
        (504, Some(true))
    );
    sandbox.azure().fail("vanish", 1);
    arm.finish(&create(&arm, "gone"));
    assert_eq!(
        arm.get(&arm.vm("gone")).refusal(),
        (404, "ResourceNotFound")
    );
    assert_eq!(arm.finish(&create(&arm, "good"))["status"], "Succeeded");
}

#[test]
fn a_failed_creates_nic_can_stay_behind_reserved_for_a_time() {
    let (sandbox, arm) = azure();
    sandbox
        .azure()
        .tell("set failed_create_keeps_nic=true nic_reserved=8");
    sandbox.azure().fail("AllocationFailed", 1);
    arm.finish(&create(&arm, "a"));
    let nics = arm.list(&arm.url("Microsoft.Network/networkInterfaces", "2024-05-01"));
    assert!(
        nics[0]["properties"]["virtualMachine"]["id"]
            .as_str()
            .unwrap()
            .ends_with("/a")
    );
    let nic = format!(
        "{}{}?api-version=2024-05-01",
        arm.access.endpoint,
        nics[0]["id"].as_str().unwrap()
    );
    assert_eq!(arm.delete(&nic).refusal(), (400, "NicInUse"));
    arm.finish(&arm.delete(&arm.vm("a")));
    assert_eq!(arm.delete(&nic).refusal(), (400, "NicReservedForAnotherVm"));
    wait_until("the NIC can be deleted", 20, || {
        arm.delete(&nic).status == 202
    });
    sandbox.azure().wait_until_empty(10);
}

#[test]
fn a_hung_create_or_delete_ends_only_when_healed_and_the_address_is_used_again() {
    let (sandbox, arm) = azure();
    arm.finish(&create(&arm, "old"));
    let address = sandbox.azure().machines()[0].address;
    sandbox.azure().fail("hung-delete", 1);
    sandbox.azure().fail("hung-create", 1);
    let hung = [arm.delete(&arm.vm("old")), create(&arm, "late")];
    arm.finish(&create(&arm, "prompt"));
    for accepted in &hung {
        assert_eq!(
            arm.get(accepted.header("azure-asyncoperation")).body["status"],
            "InProgress"
        );
    }
    assert_eq!(billing(&sandbox, "old"), Some(true));
    sandbox.azure().tell("heal");
    for accepted in &hung {
        assert_eq!(arm.finish(accepted)["status"], "Succeeded");
    }
    create(&arm, "a-new");
    assert_eq!(sandbox.azure().machines()[0].address, address);
}

#[test]
fn an_expired_secret_is_refused_and_its_replacement_reaches_the_controller() {
    let (sandbox, arm) = azure();
    let on_file = || {
        sandbox
            .on("controller", "slurm")
            .read("/etc/azburst/client-secret")
    };
    sandbox.azure().tell("expire-secret");
    assert_eq!(
        arm.sign_in(on_file().trim()).body["error_codes"],
        json!([7000222])
    );
    assert_eq!(arm.get(&arm.vm("")).status, 200);
    sandbox.azure().tell("replace-secret");
    assert_eq!(arm.sign_in(on_file().trim()).status, 200);
    assert_eq!(arm.sign_in(&arm.access.secret).status, 401);
}

#[test]
fn a_vm_can_be_shown_stopped_deallocated_or_failed() {
    let (sandbox, arm) = azure();
    for (condition, codes, billed) in [
        (
            "stopped",
            ["ProvisioningState/succeeded", "PowerState/stopped"],
            true,
        ),
        (
            "deallocated",
            ["ProvisioningState/succeeded", "PowerState/deallocated"],
            false,
        ),
        (
            "failed",
            [
                "ProvisioningState/failed/InternalExecutionError",
                "PowerState/stopped",
            ],
            true,
        ),
    ] {
        arm.finish(&create(&arm, condition));
        sandbox
            .azure()
            .tell(&format!("present {condition} {condition}"));
        let vm = arm.get(&(arm.vm(condition) + "&$expand=instanceView")).body;
        assert_eq!(
            [0, 1].map(|at| &vm["properties"]["instanceView"]["statuses"][at]["code"]),
            codes
        );
        assert_eq!(billing(&sandbox, condition), Some(billed));
    }
}

#[test]
fn quota_is_counted_by_family_by_region_and_for_spot() {
    let (sandbox, arm) = azure();
    for quota in [
        "standardDSv5Family 2",
        "cores 4 --region eastus",
        "lowPriorityCores 0",
    ] {
        sandbox.azure().tell(&format!("quota {quota}"));
    }
    let put = |name: &str, mut body: Value, size: &str, region: &str| {
        body["properties"]["hardwareProfile"]["vmSize"] = json!(size);
        body["location"] = json!(region);
        let reply = arm.put(&arm.vm(name), body);
        format!("{} {}", reply.status, reply.body["error"]["message"])
    };
    let body = || Arm::vm_body("n");
    assert_eq!(put("a", body(), "Standard_D2s_v5", "eastus"), "201 null");
    assert!(
        put("b", body(), "Standard_D2s_v5", "eastus").contains("standardDSv5Family Cores quota")
    );
    assert_eq!(put("c", body(), "Standard_D2as_v5", "eastus"), "201 null");
    assert!(put("d", body(), "Standard_F2s_v2", "eastus").contains("Total Regional Cores quota"));
    assert_eq!(put("e", body(), "Standard_D2s_v5", "westus"), "201 null");
    assert!(put("f", spot("n"), "Standard_F2s_v2", "westus").contains("LowPriorityCores quota"));
}

#[test]
fn a_list_can_lag_a_create_and_shows_foreign_vms() {
    let (sandbox, arm) = azure();
    sandbox.azure().tell("plant theirs --tag cluster=other");
    sandbox.azure().tell("set list_lag=600");
    arm.finish(&create(&arm, "new"));
    assert_eq!(arm.get(&arm.vm("new")).status, 200);
    let listed = arm.list(&arm.vm(""));
    assert_eq!(
        (listed.len(), &listed[0]["tags"]["cluster"]),
        (1, &json!("other"))
    );
}

#[test]
fn a_throttle_or_outage_hits_only_its_own_class() {
    let (sandbox, arm) = azure();
    sandbox.azure().tell("throttle create 120");
    sandbox.azure().tell("outage delete 120");
    let throttled = create(&arm, "a");
    assert_eq!(throttled.refusal(), (429, "SubscriptionRequestsThrottled"));
    assert!((100..=120).contains(&throttled.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(arm.delete(&arm.vm("a")).status, 503);
    assert_eq!(arm.get(&arm.vm("")).status, 200);
    sandbox.azure().tell("set bare_throttle_errors=true");
    assert_eq!(
        create(&arm, "a").body["code"],
        "SubscriptionRequestsThrottled"
    );
}

#[test]
fn the_rate_limits_allow_their_burst_and_refill_and_no_more() {
    let (sandbox, arm) = azure();
    sandbox
        .azure()
        .tell("set boots=false latency=0 arm_refill_percent=10");
    let begun = Instant::now();
    let creates = (0..1000)
        .take_while(|number| create(&arm, &format!("vm{number}")).status == 201)
        .count() as u64;
    assert!(
        (200..=201 + begun.elapsed().as_secs()).contains(&creates),
        "{creates}"
    );

    let begun = Instant::now();
    let gets = (0..200)
        .take_while(|_| arm.get(&arm.vm("vm0")).status == 200)
        .count() as u64;
    assert!(
        (36..=37 + begun.elapsed().as_secs() / 5).contains(&gets),
        "{gets}"
    );
    assert_eq!(arm.get(&arm.vm("vm1")).status, 200);
}

#[test]
fn an_evicted_vm_is_warned_through_the_metadata_service_and_then_is_gone() {
    let (sandbox, arm) = azure();
    arm.finish(&arm.put(&arm.vm("vm-a"), spot("a")));
    sandbox.wait_for_host("a", 20);
    let ask = |flags: &str| {
        let url = azburst_sandbox::azure::metadata_url()
            + "/metadata/scheduledevents?api-version=2020-07-01";
        sandbox
            .on("a", "root")
            .run(&format!("curl -sf -m 5 {flags} '{url}'"))
    };
    let events = || {
        serde_json::from_str::<Value>(&ask("-H Metadata:true").stdout).unwrap()["Events"].clone()
    };
    assert!(!ask("").succeeded());
    assert_eq!(events(), json!([]));
    sandbox.azure().tell("evict a --notice 600");
    let event = wait_for("the notice", 5, || events().get(0).cloned());
    assert_eq!(
        (&event["EventType"], &event["Resources"]),
        (&json!("Preempt"), &json!(["vm-a"]))
    );
    ask(&format!(
        "-H Metadata:true -d '{}'",
        json!({"StartRequests": [{"EventId": event["EventId"]}]})
    ));
    sandbox.azure().wait_until_empty(10);
}

#[test]
fn a_broken_image_lacks_what_was_ordered() {
    let (sandbox, arm) = azure();
    let checks = [
        ("no-slurmd", "slurmd -V"),
        ("no-mount", "mount --bind /srv/files/home /home"),
        (
            "low-memory",
            "test $(awk '/MemTotal/ {print $2}' /proc/meminfo) -gt 7340032",
        ),
    ];
    sandbox.azure().fail("no-boot", 1);
    assert_eq!(arm.finish(&create(&arm, "no-boot"))["status"], "Succeeded");
    for (fault, _) in checks {
        sandbox.azure().fail(fault, 1);
        arm.finish(&create(&arm, fault));
        sandbox.wait_for_host(fault, 20);
        for (lacks, check) in checks {
            assert_eq!(
                sandbox.on(fault, "root").run(check).succeeded(),
                lacks != fault,
                "{check} on {fault}"
            );
        }
    }
    assert!(!sandbox.has_host("no-boot"));
}
