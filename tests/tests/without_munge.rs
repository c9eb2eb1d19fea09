//! A site with `auth/slurm` and no libmunge works as any other, and its users can be only themselves.

use azburst_tests::{AZURE, Auth, Builder, Sandbox, Service, assert_says, wait_until};

/// Takes a pass from the socket, and prints burstd's answers to what a user can do with one.
const WITH_A_PASS: &str = r#"
import base64, hashlib, hmac, json, socket, ssl, urllib.error, urllib.request
def credential(route, body):
    with socket.socket(socket.AF_UNIX) as mover:
        mover.connect('/run/azburst/vouch.sock')
        given = json.load(mover.makefile())['Ok']
    digest = hashlib.sha256(f'azburst\n{route}\n{body}'.encode()).digest()
    tag = hmac.digest(base64.b64decode(given['secret']), digest, 'sha256')
    return given['claim'] + ' ' + base64.b64encode(tag).decode()
def send(what, route, credential):
    request = urllib.request.Request('https://controller:6820' + route, b'null', {'x-munge': credential})
    trust = ssl.create_default_context(cafile='/etc/azburst/burstd.crt')
    try:
        print(what, urllib.request.urlopen(request, context=trust).status)
    except urllib.error.HTTPError as refusal:
        print(what, refusal.code)
idle = [socket.socket(socket.AF_UNIX) for _ in range(20)]
for one in idle:
    one.connect('/run/azburst/vouch.sock')
status = credential('/v1/status', 'null')
print('uid', status.split()[0])
send('elsewhere', '/v1/credit', status)
send('as-root', '/v1/status', '0 ' + status.split(' ', 1)[1])
send('own', '/v1/status', status)
send('again', '/v1/status', status)
send('for-admins', '/v1/plan', credential('/v1/plan', 'null'))
"#;

const ONLY_AS_USER1: &str =
    "uid 2001\nelsewhere 401\nas-root 401\nown 200\nagain 401\nfor-admins 403\n";

fn site() -> Builder {
    Sandbox::builder().auth(Auth::Slurm)
}

#[test]
fn a_job_runs_uses_slurms_commands_and_is_charged_with_no_libmunge_on_any_host() {
    let sandbox = site().idle(20).up();
    let user = sandbox.user1();
    assert_says(
        &sandbox.admin().ok("burstd check"),
        &["errors: 0, warnings: 0"],
    );
    user.write("input", "from the site\n");
    user.write(
        "job.sh",
        format!(
            "#!/bin/sh -e\nsrun cp input output\nsqueue -h -j $SLURM_JOB_ID -o %u >>output\n\
             azjob credit >credit\nsbatch {AZURE} --pull --parsable --wrap 'echo child >child' >id\n"
        ),
    );
    let job = user.submit(&format!("{AZURE} --pull job.sh"));
    sandbox.wait_for_success(job);
    assert_eq!(user.read("output"), "from the site\nuser1\n");
    assert_says(&user.read("credit"), &["azr_test"]);

    let node = sandbox.job_field(job, "NodeList");
    for host in ["controller", "login", "files", &node] {
        let root = sandbox.on(host, "root");
        assert_says(&root.run("munged --version").stderr, &["libmunge.so.2"]);
    }
    wait_until("the job's own job has run", 120, || user.exists("child"));
    sandbox.wait_for_charge(job);
    sandbox.azure().wait_until_empty(120);
    assert_eq!(sandbox.azure().names_created().len(), 1);
}

#[test]
fn a_user_is_vouched_for_as_themselves_alone_at_the_site_and_on_a_machine() {
    let sandbox = site().up();
    let node = sandbox.wait_for_start(sandbox.long_job(""), 1);
    for host in ["login", &node] {
        let user = sandbox.on(host, "user1");
        let outcome = user.run_with_input("python3", WITH_A_PASS);
        assert_eq!(outcome.stdout, ONLY_AS_USER1, "{host}: {outcome:#?}");
        assert_says(&user.refused("cat /etc/slurm/slurm.key"), &["denied"]);
        assert_says(
            &user.refused("burstd pause eus-test --reason mine"),
            &["only root or SlurmUser"],
        );
    }
    // A key of the user's own making signs, and is not believed.
    let forged = "mkdir own && head -c 128 /dev/urandom >own/slurm.key && SLURM_CONF=$PWD/own/slurm.conf burstd status";
    assert_says(&sandbox.user1().refused(forged), &["another key"]);
}

#[test]
fn with_no_mover_a_user_is_told_why_and_an_admin_needs_none() {
    let sandbox = site().without_mover().up();
    let user = sandbox.user1();
    assert_says(
        &user.refused("azjob credit"),
        &["no mover on this host vouches for you"],
    );
    sandbox.on("login", "root").ok("burstd plan");
    sandbox.on("controller", "slurm").ok("burstd plan");
    let job = user.submit(&format!("{AZURE} --wrap true"));

    sandbox.start(Service::Mover);
    sandbox.wait_for_success(job);
    assert_says(&user.ok("azjob credit"), &["azr_test"]);
}

#[test]
fn a_set_of_keys_serves_as_well_and_can_change_under_a_running_machine() {
    let sandbox = site().up();
    let entry = |id: &str, role: &str| {
        let k = id.repeat(44);
        format!(r#"{{"alg": "HS256", "kty": "oct", "kid": "{id}", "k": "{k}", "use": "{role}"}}"#)
    };
    let install = |host, entries: &[String]| {
        let root = sandbox.on(host, "root");
        root.write(
            "/root/set",
            format!(r#"{{"keys": [{}]}}"#, entries.join(",")),
        );
        root.ok("cd /etc/slurm && install -m600 -o slurm /root/set new && mv new slurm.jwks && rm -f slurm.key");
    };
    // The login node's slurmd keeps the old key, so Slurm is asked from the controller.
    let daemons = [Service::Slurmdbd, Service::Slurmctld];
    daemons.into_iter().for_each(|daemon| sandbox.stop(daemon));
    install("controller", &[entry("a", "default")]);
    install("login", &[entry("a", "default")]);
    daemons.into_iter().for_each(|daemon| sandbox.start(daemon));
    let admin = sandbox.admin();
    admin.ok("scontrol update node=eus-test-1 state=power_up");
    wait_until("the machine's slurmd has registered", 120, || {
        admin.ok("sinfo -h -n eus-test-1 -o %t") == "idle\n"
    });

    let machine = sandbox.on("eus-test-1", "root");
    assert_eq!(
        machine.ok("ls /etc/slurm/slurm.*"),
        "/etc/slurm/slurm.jwks\n"
    );
    install("controller", &[entry("a", "old"), entry("b", "default")]);
    admin.ok("burstd plan");
    machine.ok("burstd plan");
    install("controller", &[entry("b", "default")]);
    assert_says(&machine.refused("burstd plan"), &["another key"]);
}

#[test]
fn a_key_in_an_unusual_folder_is_asked_for_and_then_found() {
    let sandbox = site().up();
    let admin = sandbox.admin();
    sandbox.stop(Service::Burstd);
    admin.ok("mkdir /etc/keys && mv /etc/slurm/slurm.key /etc/keys");
    assert_says(
        &admin.run("burstd check slurm").stdout,
        &["Set slurm.key_dir"],
    );
    // As burstd.service starts it on a host with no munge key.
    let as_unit = "cd /tmp && printf none >munge.key && CREDENTIALS_DIRECTORY=/tmp burstd run";
    assert_says(
        &sandbox.on("controller", "slurm").run(as_unit).stderr,
        &["has no key to give its machines", "slurm.key_dir"],
    );
    admin.ok("sed -i 's|^slurm:|&\\n  key_dir: /etc/keys|' /etc/azburst/azburst.yaml");
    sandbox.start(Service::Burstd);
    sandbox.wait_for_success(sandbox.user1().submit(&format!("{AZURE} --wrap true")));
}

#[test]
fn a_site_with_munge_keeps_to_it_though_it_has_slurms_key_ready() {
    let sandbox = Sandbox::builder().auth(Auth::Munge).without_burstd().up();
    for host in ["controller", "login"] {
        let root = sandbox.on(host, "root");
        root.ok("install -m600 -o slurm /etc/munge/munge.key /etc/slurm/slurm.key");
    }
    sandbox.start(Service::Burstd);
    sandbox.wait_for_success(sandbox.user1().submit(&format!("{AZURE} --wrap true")));
    assert_says(
        &sandbox.admin().ok("burstd check host slurm"),
        &["warnings: 0"],
    );
}
