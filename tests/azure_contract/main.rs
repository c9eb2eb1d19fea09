//! Microsoft's own SDK, models and schema agree with the simulator and with burstd.

mod models;
mod replies;

use std::path::{Path, PathBuf};
use std::process::Command;

use azburst_tests::{Arm, Outcome, Sandbox, checkout, feed, wait_for};
use azure_mgmt_compute::package_2024_07_01::models::VirtualMachine;
use serde_json::{Value, json};

/// Runs a script of tests/python where nothing but the simulator can be reached.
fn python(sandbox: &Sandbox, script: &str, arguments: &[&Path], input: &Value) -> Outcome {
    let python = checkout("target/venv/bin/python");
    assert!(
        python.exists(),
        "{} is missing. Run scripts/setup.sh --tests",
        python.display()
    );
    let mut command = Command::new("/usr/bin/nsenter");
    command
        .env_clear()
        .arg(format!("--net={}", sandbox.network().display()));
    command
        .arg(python)
        .arg("-B")
        .arg(checkout("tests/python").join(script))
        .args(arguments);
    feed(&mut command, input.to_string().as_bytes())
}

#[test]
fn microsofts_sdk_creates_lists_and_deletes() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .azure("page_size=2")
        .azure("retry_after=1")
        .up();
    sandbox.azure().fail("AllocationFailed", 1);
    let input = json!({"access": sandbox.azure().access(), "body": Arm::vm_body("node")});
    let outcome = python(&sandbox, "sdk_round_trip.py", &[], &input);
    assert!(outcome.succeeded(), "{}", outcome.stderr);
    assert_eq!(sandbox.azure().creates().len(), 3);
    assert_eq!(sandbox.azure().list(), []);
}

const MARKETPLACE: &str =
    "/subscriptions/s/providers/Microsoft.Compute/galleries/azburst/images/marketplace";

/// Where each goes in a queue, its key, and its value as JSON.
const OPTIONS: [(&str, &str, &str); 8] = [
    ("", "spot", "true"),
    ("", "zones", "[2]"),
    ("/vm", "accelerated_networking", "true"),
    ("/vm", "disk_type", r#""premium_lrs""#),
    ("/vm", "disk_size", r#""64G""#),
    ("/vm", "ephemeral_disk", "true"),
    ("/vm", "trusted_launch", "true"),
    (
        "/vm",
        "identity",
        r#""/subscriptions/s/userAssignedIdentities/jobs""#,
    ),
];

/// burstd's PUT for every combination of the options, as far as api-version 2024-07-01 knows it.
fn burstds_bodies() -> (Sandbox, Vec<Value>) {
    // A queue for each combination of the options, whose one warm machine makes burstd send its PUT.
    let mut queues = serde_json::Map::new();
    for combination in 0..1 << OPTIONS.len() {
        let mut queue = json!({
            "region": "eastus", "accounts": ["azr_test"], "size": "Standard_D2ds_v5", "cores": 2,
            "memory": "7G", "machines": 1, "warm_machines": 1, "max_time": "1h",
            "vm": {"ephemeral_disk": false, "tags": {"CostCentre": "4711"}},
        });
        for (bit, (parent, key, value)) in OPTIONS.iter().enumerate() {
            if combination >> bit & 1 == 1 {
                queue.pointer_mut(parent).unwrap()[key] = serde_json::from_str(value).unwrap();
            }
        }
        if combination % 4 == 3 {
            queue["spot_max_price"] = json!(0.05);
        }
        if combination % 2 == 1 {
            queue["vm"]["image"] = json!(MARKETPLACE);
            queue["vm"]["plan"] =
                json!({"publisher": "vendor", "product": "hpc", "name": "hourly"});
        }
        queues.insert(format!("q{combination}"), queue);
    }
    let count = queues.len();
    let sandbox = Sandbox::builder()
        .yaml(&json!({"queues": queues}).to_string())
        .azure("boots=false")
        // On a busy machine the calls bunch up on their way. `make bench-burstd` measures the pace.
        .azure("rate_limits=false")
        .up();
    let puts = wait_for("burstd's creates", 180, || {
        Some(sandbox.azure().creates()).filter(|puts| puts.len() >= count)
    });
    let bodies = Vec::from_iter(puts.into_iter().map(|put| {
        assert_eq!(
            (put.status, &*put.query["api-version"]),
            (201, "2025-04-01")
        );
        // A NIC's tags are the one part of the body that is newer than the schema and the models.
        let mut body = put.body.unwrap();
        let nic = &mut body["properties"]["networkProfile"]["networkInterfaceConfigurations"][0];
        let tags = nic.as_object_mut().unwrap().remove("tags");
        assert_eq!(tags.as_ref(), Some(&body["tags"]));
        body
    }));
    for mark in [
        r#""priority":"Spot""#,
        r#""zones":["2"]"#,
        r#""enableAcceleratedNetworking":true"#,
        r#""product":"hpc""#,
        "Premium_LRS",
        r#""diskSizeGB":64"#,
        "diffDiskSettings",
        "TrustedLaunch",
        "userAssignedIdentities/jobs",
    ] {
        let marked = bodies.iter().filter(|body| body.to_string().contains(mark));
        assert_eq!(marked.count(), count / 2, "{mark}");
    }
    (sandbox, bodies)
}

#[test]
fn burstds_put_bodies_fit_microsofts_models() {
    let (_sandbox, bodies) = burstds_bodies();
    for body in &bodies {
        models::assert_fits::<VirtualMachine>(body);
    }
}

#[test]
#[ignore = "needs Microsoft's schema: make test-schema"]
fn burstds_put_bodies_pass_microsofts_schema() {
    let schema = std::env::var_os("AZBURST_SCHEMA").map(PathBuf::from);
    let schema = schema.expect("AZBURST_SCHEMA is not set. Run `make test-schema SCHEMA=FILE`");
    assert!(schema.is_file(), "there is no {}", schema.display());
    let (sandbox, bodies) = burstds_bodies();
    let outcome = python(&sandbox, "check_bodies.py", &[&schema], &json!(bodies));
    assert!(outcome.succeeded(), "{}", outcome.stderr);

    let mut body = bodies[0].clone();
    body["properties"]["storageProfile"]["osDisk"]["deleteoption"] = json!("Delete");
    let outcome = python(&sandbox, "check_bodies.py", &[&schema], &json!([body]));
    assert!(
        outcome.stderr.contains("deleteoption"),
        "the check misses a wrong key: {outcome:?}"
    );
}
