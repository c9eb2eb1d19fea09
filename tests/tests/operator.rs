//! What an operator sees and orders, and what burstd's listener lets whom do.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{Auth, Sandbox, Service, WITH_ALERTS, assert_says, wait_for, wait_until};
use serde_json::{Value, json};

const CURL: &str = "curl -sS --cacert /etc/azburst/burstd.crt";
const BURSTD: &str = "https://controller:6820";
/// Opens more connections than a host may have, and says nothing on them.
const FLOOD: &str = "
import select, socket
held = [socket.create_connection(('controller', 6820)) for _ in range(300)]
dropped = select.select([held[0], held[-1]], [], [], 60)[0]
print('the last is dropped first' if dropped == [held[-1]] else dropped)
";
/// Sends too much, and goes on after burstd has answered, as a client on a busy host does.
const LATE_BODY: &str = "
import http.client, ssl, time
def body():
    for _ in range(4):
        yield b' ' * 25000
        time.sleep(0.1)
tls = ssl.create_default_context(cafile='/etc/azburst/burstd.crt')
tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
burstd = http.client.HTTPSConnection('controller', 6820, context=tls)
burstd.request('POST', '/v1/join', body(), {'content-type': 'application/json', 'content-length': 100000})
print(burstd.getresponse().status)
";

#[test]
fn an_operator_can_see_pause_and_empty_a_queue_and_a_user_sees_only_their_own() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    let (running, waiting) = (sandbox.long_job("-c2"), sandbox.long_job("-c2"));
    sandbox.wait_for_start(running, 1);
    let queue = wait_for("the status shows the job", 30, || {
        let queue = sandbox.burstd_status()["queues"][0].take();
        (queue["waiting_jobs"] == json!([waiting.0])).then_some(queue)
    });
    let machine = &queue["machines"][0];
    assert_eq!(machine["jobs"], json!([running.0]));
    assert!(machine["dollars"].as_f64().unwrap() > 0.0);
    assert_says(
        &admin.ok("burstd status"),
        &["eus-test: 1 of 1 machines, 1 waiting", "busy", "$0.0"],
    );
    assert_eq!(admin.ok("burstd plan"), "Nothing to do.\n");
    assert_says(
        &admin.ok(&format!("{CURL} --fail {BURSTD}/metrics {BURSTD}/health")),
        &[
            r#"azburst_machines{queue="eus-test",state="busy"} 1"#,
            "azburst_machines_requested_total 1",
            "azure: ok",
        ],
    );

    let stranger = sandbox.user2();
    let seen: Value = serde_json::from_str(&stranger.ok("burstd status --json")).unwrap();
    assert_eq!(seen["queues"][0]["waiting_jobs"], json!([]));
    assert_eq!(seen["queues"][0]["machines"][0]["jobs"], json!([]));
    for order in ["plan", "pause eus-test", "purge eus-test --force"] {
        let refusal = stranger.refused(&format!("burstd {order}"));
        assert_says(&refusal, &["only root or SlurmUser"]);
    }

    let lines = sandbox.burstd_log().lines().count();
    sleep(Duration::from_secs(12));
    assert_eq!(sandbox.burstd_log().lines().count(), lines);

    assert_says(&admin.refused("burstd pause nope"), &["no queue nope"]);
    admin.ok(r#"burstd pause eus-test --reason 'budget "review"; $(id)'"#);
    sandbox.wait_for_reason(r#"budget "review"; $(id)"#, 30);
    assert_says(&admin.refused("burstd purge eus-test"), &["--force"]);
    assert_eq!(sandbox.job_field(running, "State"), "RUNNING");

    admin.ok("burstd purge eus-test --force");
    azure.wait_until_empty(60);
    sandbox.wait_for_state(running, "PENDING", 60);
    sandbox.stop(Service::Burstd);
    sandbox.start(Service::Burstd);
    assert_says(&admin.ok("burstd status"), &["PAUSED", "budget"]);
    assert_eq!(azure.names_created().len(), 1);

    admin.ok("burstd unpause eus-test");
    sandbox.end_jobs();
    sandbox.wait_for_success(running);
    sandbox.wait_for_success(waiting);
}

#[test]
fn bad_slow_and_excessive_requests_are_refused_while_a_machine_is_made() {
    let sandbox = Sandbox::up();
    let user = sandbox.user2();
    let code = |arguments: &str| {
        let curl = format!("{CURL} -o /dev/null -w '%{{http_code}}' {arguments}");
        user.run(&curl).stdout
    };
    user.ok("head -c 100000 /dev/zero | tr '\\0' ' ' >large");
    let unknown = r#"'{"vm":"none","token":"guess"}'"#;
    for (arguments, expected) in [
        (format!("--json @large {BURSTD}/v1/join"), "413"),
        (format!("--json '{{\"vm\":' {BURSTD}/v1/join"), "400"),
        (format!("--json {unknown} {BURSTD}/v1/join"), "403"),
        (format!("--json null {BURSTD}/v1/status"), "401"),
        (format!("{BURSTD}/v1/nothing"), "404"),
    ] {
        assert_eq!(code(&arguments), expected, "{arguments}");
    }
    // A credential is good only for the request that it was made for.
    let header = azburst_api::signature::HEADER;
    let credential = match sandbox.auth {
        Auth::Munge => "$(munge -n)",
        Auth::Slurm => "0 $(date +%s) nonce $(head -c 32 /dev/urandom | base64)",
    };
    let unbound = format!("-H \"{header}: {credential}\" --json null {BURSTD}/v1/status");
    assert_eq!(code(&unbound), "401");

    let slow = format!("sleep 15 | {CURL} -T - -X POST -H 'content-type: application/json'");
    std::thread::scope(|scope| {
        let stalled = scope.spawn(|| user.run(&format!("{slow} {BURSTD}/v1/join")));
        let flood = scope.spawn(|| {
            sandbox
                .on("files", "user2")
                .run_with_input("python3", FLOOD)
        });
        sandbox.long_job("");
        sandbox.azure().wait_for_machines(1);
        assert_eq!(flood.join().unwrap().stdout, "the last is dropped first\n");
        assert_says(&stalled.join().unwrap().stdout, &["took over 5 s"]);
    });
}

#[test]
fn a_caller_that_is_still_sending_a_large_request_gets_its_refusal() {
    let sandbox = Sandbox::up();
    let outcome = sandbox.user2().run_with_input("python3", LATE_BODY);
    assert_eq!(outcome.stdout, "413\n", "{outcome:?}");
}

#[test]
fn a_full_home_and_a_secret_near_its_expiry_each_alert_once() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml(WITH_ALERTS)
        .yaml("azure: {credential: {expires: 2020-01-01}}")
        .up();
    sandbox.collect_alerts();
    sandbox.on("files", "root").ok(
        "mount -o remount,size=1m /export/home && head -c 960K /dev/zero >/export/home/ballast",
    );
    sandbox.start(Service::Burstd);
    sandbox.long_job("");
    wait_until("both alerts", 90, || sandbox.alerts().len() == 2);
    sandbox.stop(Service::Burstd);
    sandbox.start(Service::Burstd);
    sleep(Duration::from_secs(8));
    let alerts = sandbox.alerts();
    assert_eq!(alerts.len(), 2);
    assert_says(&alerts[0], &["good only until 2020-01-01"]);
    assert_says(&alerts[1], &["The Azure home on files is 9"]);
}

#[test]
fn a_home_that_fills_with_no_machine_and_no_push_alerts_until_it_has_room() {
    let sandbox = Sandbox::builder()
        .yaml(WITH_ALERTS)
        .yaml("sync: {disk_check: 2s}")
        .up();
    sandbox.collect_alerts();
    let files = sandbox.on("files", "root");
    // The first of the account's users is new, and the file server does not know them yet.
    files.ok("sed -i /^user1:/d /etc/passwd");
    files.ok(
        "mount -o remount,size=1m /export/home && head -c 960K /dev/zero >/export/home/ballast",
    );
    wait_until("the alert", 90, || !sandbox.alerts().is_empty());
    assert_says(
        &sandbox.alerts()[0],
        &["home-eastus", "The Azure home on files is 93% full"],
    );
    assert_eq!(files.ok("ls -A /export/home"), "ballast\n");
    files.ok("rm /export/home/ballast");
    sandbox.wait_for_log("the alert is resolved", 60);
    assert!(sandbox.azure().creates().is_empty());
}

#[test]
fn the_log_can_be_json_with_the_machine_as_fields() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let slurm = sandbox.on("controller", "slurm");
    let job = sandbox.long_job("");
    slurm.ok("setsid -f burstd run --log json >/tmp/log.json 2>&1");
    let accepted = wait_for("the create is logged", 60, || {
        let log = slurm.read("/tmp/log.json");
        let line = log.lines().find(|line| line.contains("accepted"))?;
        Some(serde_json::from_str::<Value>(line).unwrap())
    });
    let put = sandbox.azure().creates().remove(0);
    assert_eq!(accepted["job"], job.0);
    assert_eq!(accepted["node"], "eus-test-1");
    assert_eq!(accepted["request_id"], *put.request_id);
    assert!(put.path.ends_with(accepted["vm"].as_str().unwrap()));
}

#[test]
fn the_log_can_go_to_journald_with_the_machine_as_fields() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let admin = sandbox.admin();
    // It takes journald's place, and keeps each entry as it came.
    admin.write(
        "/tmp/journald.py",
        "import os, socket\n\
         os.umask(0)\n\
         os.makedirs('/run/systemd/journal', exist_ok=True)\n\
         journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)\n\
         journal.bind('/run/systemd/journal/socket')\n\
         while True: print(journal.recv(65536), flush=True)\n",
    );
    admin.ok("setsid -f python3 /tmp/journald.py >/tmp/journal 2>&1");
    wait_until("the journal listens", 30, || {
        admin.exists("/run/systemd/journal/socket")
    });
    let slurm = sandbox.on("controller", "slurm");
    slurm.ok("setsid -f burstd run --log journald >/dev/null 2>&1");
    sandbox.long_job("");
    let entry = wait_for("the create is logged", 60, || {
        let journal = admin.read("/tmp/journal");
        Some(journal.lines().find(|e| e.contains("accepted"))?.to_owned())
    });
    assert_says(
        &entry,
        &[r"\nNODE", "eus-test-1", r"\nJOB", r"\nVM", r"\nREQUEST_ID"],
    );
}

#[test]
fn a_pause_spares_a_job_whose_machine_is_on_its_way() {
    let sandbox = Sandbox::builder().boot(15).up();
    let job = sandbox.long_job("--no-requeue");
    sandbox.azure().wait_for_machines(1);
    sandbox.admin().ok("burstd pause eus-test");
    sandbox.end_jobs();
    sandbox.wait_for_success(job);
}

#[test]
fn a_pause_is_on_the_disk_when_it_is_acknowledged_and_outlives_a_lost_state() {
    let sandbox = Sandbox::up();
    let admin = sandbox.admin();
    let pause = || {
        wait_for("burstd answers", 30, || {
            let status = serde_json::from_str::<Value>(&admin.run("burstd status --json").stdout);
            Some(status.ok()?["queues"][0]["pause"]["reason"].to_string())
        })
    };
    let saved =
        admin.ok("burstd pause eus-test --reason 'new image' && cat /var/lib/azburst/state.json");
    assert_says(&saved, &["new image"]);
    let restart_without_state = || {
        sandbox.stop(Service::Burstd);
        admin.ok("rm /var/lib/azburst/state.json");
        sandbox.start(Service::Burstd);
    };
    restart_without_state();
    assert_says(&pause(), &["new image"]);
    admin.ok("burstd unpause eus-test");
    restart_without_state();
    assert!(!pause().contains("new image"));

    admin.ok("chmod 500 /var/lib/azburst");
    for order in ["pause", "purge"] {
        let said = admin.refused(&format!("burstd {order} eus-test"));
        assert_says(&said, &["a restart of burstd would undo it"]);
    }
}
