//! The simulator answers as Azure does, and refuses what Azure refuses.

use std::time::{Duration, Instant};

use azburst_tests::{Arm, Kind, Sandbox, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

fn azure() -> (Sandbox, Arm) {
    let sandbox = Sandbox::builder().without_burstd().up();
    let arm = Arm::of(&sandbox);
    (sandbox, arm)
}

fn with_script(node: &str, script: &str) -> Value {
    let mut body = Arm::vm_body(node);
    body["properties"]["osProfile"]["customData"] = BASE64_STANDARD.encode(script).into();
    body
}

#[test]
fn a_bad_secret_or_token_is_refused() {
    let (sandbox, mut arm) = azure();
    let refused = arm.sign_in("wrong");
    assert_eq!(
        (refused.status, &refused.body["error_codes"]),
        (401, &json!([7000215]))
    );
    assert_eq!(arm.get(&arm.vm("")).status, 200);
    sandbox.azure().tell("expire-tokens");
    assert_eq!(
        arm.get(&arm.vm("")).refusal(),
        (401, "ExpiredAuthenticationToken")
    );
    arm.token = "made-up".into();
    let refused = arm.put(&arm.vm("a"), Arm::vm_body("a"));
    assert_eq!(refused.refusal(), (401, "InvalidAuthenticationToken"));
    assert_eq!(
        sandbox.azure().requests().pop().unwrap().request_id,
        refused.header("x-ms-request-id")
    );
    assert_eq!(sandbox.azure().list(), []);
}

#[test]
fn a_malformed_body_is_refused() {
    let (sandbox, arm) = azure();
    assert_eq!(
        arm.put(&arm.vm("a"), "{\"location\":").refusal(),
        (400, "InvalidRequestContent")
    );
    assert_eq!(arm.put(&arm.vm("a"), "[]").refusal(), (400, "BadRequest"));
    for (object, key, value, code) in [
        ("", "location", Value::Null, "LocationRequired"),
        ("", "tags", json!({"n": 1}), "BadRequest"),
        (
            "/properties",
            "networkProfile",
            Value::Null,
            "InvalidParameter",
        ),
        ("/properties", "hardwareprofil", json!({}), "BadRequest"),
        (
            "/properties",
            "evictionPolicy",
            json!("Delete"),
            "InvalidParameter",
        ),
        (
            "/properties/hardwareProfile",
            "vmSize",
            json!("big"),
            "InvalidParameter",
        ),
        (
            "/properties/osProfile",
            "customData",
            json!("not base64"),
            "InvalidParameter",
        ),
        (
            "/properties/osProfile",
            "customData",
            json!("AAAA".repeat(22_000)),
            "InvalidParameter",
        ),
        (
            "/properties/osProfile",
            "adminPassword",
            Value::Null,
            "InvalidParameter",
        ),
        (
            "/properties/osProfile",
            "computerName",
            json!("a_b"),
            "InvalidParameter",
        ),
        (
            "/properties/storageProfile/osDisk",
            "deleteOption",
            json!("Yes"),
            "InvalidParameter",
        ),
    ] {
        let mut body = Arm::vm_body("a");
        body.pointer_mut(object).unwrap()[key] = value;
        assert_eq!(
            arm.put(&arm.vm("a"), body).refusal(),
            (400, code),
            "{object}/{key}"
        );
    }
    assert_eq!(sandbox.azure().list(), []);
}

#[test]
fn an_unknown_api_version_is_refused() {
    let (_sandbox, arm) = azure();
    for (resource, version, code) in [
        (
            "virtualMachines",
            "2019-13-01",
            "InvalidApiVersionParameter",
        ),
        ("virtualMachines", "", "MissingApiVersionParameter"),
        ("disks", "2024-07-01", "InvalidApiVersionParameter"),
    ] {
        let url = arm.url(&format!("Microsoft.Compute/{resource}"), version);
        assert_eq!(arm.get(&url).refusal(), (400, code), "{url}");
    }
}

#[test]
fn a_vm_runs_its_custom_data_as_root_after_the_boot_time_and_sees_only_the_azure_home() {
    let (sandbox, arm) = azure();
    sandbox.user1().write("at-site", "");
    sandbox.azure().tell("set create_time=2");
    let script = "#!/bin/sh\necho $(hostname) $(id -u) $(ls -A /home /etc/munge) $(id user1) >/srv/files/home/seen\n";
    let asked = Instant::now();
    let accepted = arm.put(&arm.vm("Vm-1"), with_script("node-1", script));
    assert_eq!(
        (accepted.status, accepted.header("retry-after")),
        (201, "10")
    );
    assert_eq!(accepted.body["properties"]["provisioningState"], "Creating");
    assert_eq!(
        accepted.body["properties"]["osProfile"].get("customData"),
        None
    );
    assert_eq!(arm.finish(&accepted)["status"], "Succeeded");
    assert!(asked.elapsed() >= Duration::from_secs(2));

    let files = sandbox.on("files", "root");
    wait_until("the script ran", 20, || {
        files.run("grep . /export/home/seen").succeeded()
    });
    assert_eq!(
        files.read("/export/home/seen"),
        "node-1 0 /etc/munge: /home: azureuser\n"
    );
    sandbox
        .on("node-1", "root")
        .ok("exec 3<>/dev/tcp/controller/6817");

    let mut running = sandbox
        .on("node-1", "root")
        .command("sleep 600")
        .spawn()
        .unwrap();
    assert_eq!(
        arm.finish(&arm.delete(&arm.vm("vm-1")))["status"],
        "Succeeded"
    );
    wait_until("the VM's processes end", 20, || {
        running.try_wait().unwrap().is_some()
    });
    assert_eq!(sandbox.azure().list(), []);
    assert_eq!(arm.delete(&arm.vm("vm-1")).status, 204);
}

#[test]
fn a_repeated_put_is_harmless_unless_it_changes_custom_data() {
    let (sandbox, arm) = azure();
    assert_eq!(arm.put(&arm.vm("a"), with_script("a", "one")).status, 201);
    let again = arm.put(&arm.vm("a"), with_script("a", "one"));
    assert_eq!(
        (again.status, &arm.finish(&again)["status"]),
        (200, &json!("Succeeded"))
    );
    assert_eq!(
        arm.put(&arm.vm("a"), with_script("a", "two")).refusal(),
        (409, "PropertyChangeNotAllowed")
    );
    assert_eq!(sandbox.azure().list().len(), 3);
}

#[test]
fn a_disk_outlives_its_vm_and_bills_unless_marked_for_deletion() {
    let (sandbox, arm) = azure();
    let mut body = Arm::vm_body("a");
    body["tags"] = json!({"owner": "me"});
    body["properties"]["storageProfile"]["osDisk"] =
        json!({"createOption": "FromImage", "name": "disk-a"});
    arm.finish(&arm.put(&arm.vm("a"), body));
    let disk = arm.url("Microsoft.Compute/disks/disk-a", "2024-03-02");
    let attached = arm.get(&disk).body;
    assert!(
        attached["managedBy"]
            .as_str()
            .unwrap()
            .ends_with("/virtualMachines/a")
    );
    assert_eq!(attached["tags"], json!({"owner": "me"}));
    assert_eq!(arm.delete(&disk).refusal(), (409, "OperationNotAllowed"));

    arm.finish(&arm.delete(&arm.vm("a")));
    assert_eq!(arm.get(&disk).body.get("managedBy"), None);
    let left: Vec<_> = sandbox
        .azure()
        .list()
        .into_iter()
        .map(|left| (left.kind, left.billing))
        .collect();
    assert_eq!(left, [(Kind::Disk, true)]);
    arm.finish(&arm.delete(&disk));
    assert_eq!(sandbox.azure().list(), []);
}

#[test]
fn a_thousand_vms_are_held_and_listed_in_pages() {
    let (sandbox, arm) = azure();
    sandbox
        .azure()
        .tell("set boots=false rate_limits=false latency=0");
    for number in 0..1000 {
        let name = format!("vm{number}");
        assert_eq!(
            arm.put(&arm.vm(&name), with_script(&name, "#!/bin/sh\n"))
                .status,
            201
        );
    }
    wait_until("all run", 30, || {
        sandbox
            .azure()
            .machines()
            .iter()
            .all(|vm| vm.power == "running")
    });
    assert_eq!(
        arm.get(&arm.vm("")).body["value"].as_array().unwrap().len(),
        50
    );
    let names: std::collections::HashSet<_> = arm
        .list(&arm.vm(""))
        .into_iter()
        .map(|vm| vm["name"].clone())
        .collect();
    assert_eq!(names.len(), 1000);
    assert_eq!(sandbox.azure().list().len(), 3000);
}

#[test]
fn a_nic_takes_tags_only_from_the_api_version_that_has_them() {
    let (_sandbox, arm) = azure();
    let mut body = Arm::vm_body("a");
    let tags = json!({"CostCentre": "4711"});
    body["properties"]["networkProfile"]["networkInterfaceConfigurations"][0]["tags"] =
        tags.clone();
    let url = |version| arm.url("Microsoft.Compute/virtualMachines/a", version);
    let refused = arm.put(&url("2024-11-01"), &body);
    assert_eq!(refused.refusal(), (400, "BadRequest"));
    assert_eq!(arm.put(&url("2025-04-01"), &body).status, 201);
    let nics = arm.list(&arm.url("Microsoft.Network/networkInterfaces", "2024-05-01"));
    assert_eq!(nics[0]["tags"], tags);
}
