//! Microsoft's own SDK and schema agree with the simulator and with burstd.

use std::process::Command;

use azburst_tests::{Arm, Outcome, Sandbox, checkout, feed, wait_for};
use serde_json::{Value, json};

/// Runs a script of tests/python where nothing but the simulator can be reached.
fn python(
    sandbox: &Sandbox,
    script: &str,
    arguments: &[&std::path::Path],
    input: &Value,
) -> Outcome {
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

#[test]
fn burstds_put_bodies_pass_microsofts_schema() {
    let schema = checkout("../shared/azure-schema/Microsoft.Compute.2024-07-01.json");
    if !schema.exists() {
        eprintln!("not checked: there is no {}", schema.display());
        return;
    }
    let sandbox = Sandbox::up();
    sandbox
        .user1()
        .submit("-p eus-test -A azr_test -t 5 --wrap true");
    let put = wait_for("burstd's create", 60, || sandbox.azure().creates().pop());
    assert_eq!(
        (put.status, &*put.query["api-version"]),
        (201, "2024-07-01")
    );
    let mut body = put.body.unwrap();
    let outcome = python(&sandbox, "check_bodies.py", &[&schema], &json!([body]));
    assert!(outcome.succeeded(), "{}", outcome.stderr);

    body["properties"]["storageProfile"]["osDisk"]["deleteoption"] = json!("Delete");
    let outcome = python(&sandbox, "check_bodies.py", &[&schema], &json!([body]));
    assert!(
        outcome.stderr.contains("deleteoption"),
        "the check misses a wrong key: {outcome:?}"
    );
}
