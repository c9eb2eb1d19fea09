//! `burstd image`, against the simulator.

use std::process::{Child, Command};
use std::sync::LazyLock;

use azburst_tests::{
    Arm, Builder, Kind, Outcome, Release, Sandbox, assert_says, checkout, programs, wait_for,
    wait_until,
};
use serde_json::{Value, json};

const NODE: &str = "Microsoft.Compute/galleries/azburst/images/node";
const GROUP: &str =
    "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/azburst/providers";
/// The host name of the VM that becomes the image.
const VM: &str = "azburst-image";
/// A whole build takes a few seconds on a quiet machine.
const BUILD_SECONDS: u64 = 240;
const WAITS: &str = "#!/bin/sh\nuntil [ -e /run/go ]; do sleep 0.3; done\n";

/// The .deb packages, as a tar archive.
static PACKAGES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new("sh");
    build.args(["-ec", r#""$0" "$1" . deb >&2; tar -c *.deb"#]);
    build.arg(checkout("packaging/build.sh")).arg(programs());
    let built = build.current_dir(&folder).output().unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    built.stdout
});

/// The controller has the packages in root's home, and the builder's credential beside them.
fn up(builder: Builder) -> Sandbox {
    let packages = &*PACKAGES;
    let sandbox = builder.azure("retry_after=1").up();
    let (admin, access) = (sandbox.admin(), sandbox.azure().access());
    assert!(admin.run_with_input("tar -x", packages).succeeded());
    let credential = json!({"appId": access.builder_client, "displayName": "images", "password": access.builder_secret, "tenant": access.tenant});
    admin.write("builder.json", credential.to_string());
    admin.write("waits.sh", WAITS);
    admin.ok("chmod 600 builder.json");
    sandbox
}

/// The command, which asks an admin to sign in.
fn attended(sandbox: &Sandbox, options: &str) -> String {
    // No stock image is known to have this release.
    let from = match sandbox.release {
        Release::V26_05 => "--from site:debian-14:gen2:latest",
        _ => "",
    };
    format!("burstd image {from} {options}")
}

fn unattended(sandbox: &Sandbox, options: &str) -> String {
    attended(sandbox, &format!("--credential builder.json {options}"))
}

/// The command, running in the background on the controller.
struct Run<'a>(&'a Sandbox, Child);

impl<'a> Run<'a> {
    fn start(sandbox: &'a Sandbox, command: &str) -> Self {
        sandbox.admin().ok(": >progress");
        let script = format!("echo $$ >pid; exec {command} >result 2>progress");
        Self(sandbox, sandbox.admin().command(&script).spawn().unwrap())
    }

    /// Returns the rest of that line.
    #[track_caller]
    fn wait_for(&self, words: &str) -> String {
        wait_for(&format!("it says {words:?}"), BUILD_SECONDS, || {
            let progress = self.0.admin().read("progress");
            let rest = progress
                .split_once(words)
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || !progress.contains("burstd: error"),
                "{progress}"
            );
            rest.map(|(line, _)| line.to_owned())
        })
    }

    fn signal(&self, signal: &str) {
        self.0.admin().ok(&format!("kill -{signal} $(cat pid)"));
    }

    #[track_caller]
    fn end(mut self) -> Outcome {
        let status = wait_for("it ends", BUILD_SECONDS, || self.1.try_wait().unwrap());
        let [stdout, stderr] = ["result", "progress"].map(|file| self.0.admin().read(file));
        println!("{stderr}{stdout}");
        Outcome {
            code: status.code(),
            stdout,
            stderr,
        }
    }
}

/// Each version of `node`, with its state and its replicas.
fn versions(sandbox: &Sandbox) -> Vec<String> {
    let arm = Arm::of(sandbox);
    let told = |version: &Value| {
        let properties = &version["properties"];
        let regions = properties["publishingProfile"]["targetRegions"]
            .as_array()
            .unwrap();
        let regions = regions
            .iter()
            .map(|it| format!(" {}={}", it["name"], it["regionalReplicaCount"]));
        format!(
            "{} {}{}",
            version["name"],
            properties["provisioningState"],
            String::from_iter(regions)
        )
        .replace('"', "")
    };
    let url = arm.url(&format!("{NODE}/versions"), "2023-07-03");
    arm.list(&url).iter().map(told).collect()
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.azure().list(), []);
    assert_eq!(
        versions(sandbox),
        ["1.0.0 Succeeded East US=3 West Europe=1"]
    );
}

/// How many calls to ARM have not been reads.
fn changes(sandbox: &Sandbox) -> usize {
    let requests = sandbox.azure().requests().into_iter();
    requests
        .filter(|it| it.method != "GET" && it.path.starts_with("/subscriptions"))
        .count()
}

#[test]
fn an_admin_signs_in_with_a_code_and_a_job_runs_on_the_new_version() {
    let far = json!({
        "queues": {"far": {"region": "westeurope", "accounts": ["azr_test"], "size": "Standard_D2s_v5", "cores": 2, "memory": "7G", "machines": 41, "max_time": "1h"}},
        "regions": {"westeurope": {"image": format!("{GROUP}/{NODE}")}},
    });
    let sandbox = up(Sandbox::builder()
        .yaml(&far.to_string())
        .yaml("queues: {eus-test: {vm: {tags: {CostCentre: '4711'}}}}")
        .azure("token_life=6")
        .azure(r#"package_proxy="http://files:3128""#));
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    azure.tell("require-tag CostCentre");
    admin.write(
        "my $(script).sh",
        format!("{WAITS}echo \"made through $http_proxy\" >/opt/marker\n"),
    );
    let run = Run::start(&sandbox, &attended(&sandbox, "--script 'my $(script).sh'"));
    let code = run.wait_for("enter the code ");
    assert_eq!(changes(&sandbox), 0);
    azure.tell(&format!("enter-code {code}"));
    run.wait_for("The VM is running your script");

    let stranger = "curl -sk -o /dev/null -w '%{http_code}' https://controller:6821/file/1";
    assert_eq!(sandbox.user1().ok(stranger), "401");
    assert!(azure.run_timer(25 * 60).succeeded);
    assert_eq!(admin.ok("burstd plan"), "Nothing to do.\n");
    assert!(azure.deletes().is_empty() && azure.machines()[0].state == "Succeeded");
    azure.tell("expire-tokens");
    azure.tell("outage create 4");
    sandbox.on(VM, "root").ok("touch /run/go");
    let outcome = run.end();
    assert!(outcome.succeeded());
    let ready =
        "Version 1.0.1 of node is ready, with 1 replica in eastus, 3 replicas in westeurope.";
    assert_says(&outcome.stdout, &[ready, "burstd check"]);
    assert_eq!(azure.list(), []);
    assert_eq!(
        versions(&sandbox)[1],
        "1.0.1 Succeeded East US=1 West Europe=3"
    );
    let vm = azure.creates().remove(0).body.unwrap();
    assert_says(
        &vm.to_string(),
        &["virtualNetworks/azburst/subnets/servers"],
    );
    assert!(
        azure
            .requests()
            .iter()
            .any(|it| it.method == "PATCH" && it.status == 200)
    );

    let look = "cat /opt/marker; dpkg-query -W -f '${Status}' azburst-node; test ! -e /var/tmp/azburst-image";
    sandbox
        .user1()
        .write("look.sh", format!("#!/bin/sh -e\n{look}\n"));
    let (job, _) = sandbox.user1().submit_to_azure("-o seen look.sh");
    sandbox.wait_for_success(job);
    assert_eq!(
        sandbox.in_azure().read("seen"),
        "made through http://files:3128\ninstall ok installed"
    );
}

#[test]
fn a_first_image_has_the_sites_slurm_and_running_again_makes_only_what_is_missing() {
    let sandbox = up(Sandbox::builder()
        .bare()
        .yaml("azure: {ca_file: /root/azure-ca.crt}"));
    let (admin, arm) = (sandbox.admin(), Arm::of(&sandbox));
    admin.ok("dpkg -i azsync_* azburst-login_* azburst-controller_* && install -D -t /etc/azburst azburst.yaml");
    admin.ok(&format!(
        r#"mkdir -p slurm tree/DEBIAN && for name in slurm-smd-slurmd slurm-smd-slurmctld; do
            printf 'Package: %s\nVersion: {0}.9\nArchitecture: all\nMaintainer: site\nDescription: a stand-in\n' $name >tree/DEBIAN/control
            dpkg-deb --build tree slurm
        done"#,
        sandbox.release.number()
    ));
    let mut machine = Arm::vm_body("machine");
    machine["properties"]["storageProfile"]["imageReference"] =
        json!({"id": format!("{GROUP}/{NODE}")});
    assert_eq!(
        arm.put(&arm.vm("machine"), &machine).refusal(),
        (404, "GalleryImageNotFound")
    );

    let image = |options: &str| {
        admin.ok(&unattended(
            &sandbox,
            &format!("--slurm-packages slurm {options}"),
        ))
    };
    let next = "join the file server and the login nodes. Then run `burstd check`";
    assert_says(&image(""), &["Version 1.0.0 of node is ready", next]);
    let before = changes(&sandbox);
    assert_says(
        &image(""),
        &["Version 1.0.0 of node was made from the same", next],
    );
    assert_says(&image("--dry-run"), &["There is nothing to do."]);
    for change in ["--force", "--script waits.sh", "--disk-size 64G"] {
        assert_says(
            &image(&format!("--dry-run {change}")),
            &["as version 1.0.1 of node"],
        );
    }
    assert_eq!(changes(&sandbox), before);

    admin.ok("sed -i 's/ machines: 2$/ machines: 21/' /etc/azburst/azburst.yaml");
    assert_says(&image(""), &["2 replicas in eastus"]);
    assert_eq!(versions(&sandbox), ["1.0.0 Succeeded East US=2"]);
    assert_eq!(changes(&sandbox), before + 1);

    assert_eq!(arm.put(&arm.vm("machine"), &machine).status, 201);
    sandbox.wait_for_host("machine", 60);
    let has = "burst-node --version >/dev/null && ! id azburst-admin && readlink /etc/systemd/system/slurmd.service && dpkg-query -W -f '${Package}' 'slurm-smd*'";
    assert_eq!(
        sandbox.on("machine", "root").ok(has),
        "/dev/null\nslurm-smd-slurmd"
    );
}

#[test]
fn a_failing_script_or_another_slurm_shows_the_vms_log_and_leaves_nothing() {
    let sandbox = up(Sandbox::builder().without_burstd());
    let admin = sandbox.admin();
    admin.write(
        "fails.sh",
        "#!/bin/sh\nseq 100000\nprintf 'no \\033[2Jlicence server' >&2\nexit 7\n",
    );
    let proxy = "AZBURST_PACKAGE_PROXY=http://me:hunter2@files:3128";
    let said = admin.refused(&format!(
        "{proxy} {}",
        unattended(&sandbox, "--script fails.sh")
    ));
    assert_says(
        &said,
        &[
            "through http://files:3128",
            "the VM failed while running your script, with the exit code 7",
            "  100000\n  no \\u{1b}[2Jlicence server\n",
            "All that the build made has been deleted",
        ],
    );
    assert!(said.lines().count() < 80, "{said}");
    let log = admin.read("/var/log/azburst-image.log");
    assert_says(&log, &["Setting up azburst-node", "\n1\n2\n3\n"]);
    assert!(!(said + &log).contains("hunter2"));
    assert_nothing_is_left(&sandbox);

    let unknown =
        "burstd image --credential builder.json --from site:own:gen2:latest --slurm 23.02";
    assert_says(
        &admin.refused(unknown),
        &["while running azburst-image", "the controller has 23.02"],
    );
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_build_that_azure_or_the_firewall_fails_says_why_and_leaves_nothing() {
    let sandbox = up(Sandbox::builder()
        .without_burstd()
        .azure("failed_create_keeps_nic=true")
        .azure("nic_reserved=8"));
    let azure = sandbox.azure();
    for (order, options, why) in [
        (
            "fail SkuNotAvailable",
            "",
            "cannot start the VM: SkuNotAvailable",
        ),
        (
            "fail AllocationFailed",
            "",
            "cannot start the VM: AllocationFailed",
        ),
        (
            "fail no-boot",
            "--time-limit 3s",
            "the VM never called controller:6821",
        ),
        (
            "set replication_fails=true",
            "",
            "could not replicate the version: East US",
        ),
    ] {
        azure.tell(order);
        assert_says(
            &sandbox.admin().refused(&unattended(&sandbox, options)),
            &[why],
        );
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
fn an_interrupted_build_deletes_all_that_it_made() {
    let sandbox = up(Sandbox::builder()
        .without_burstd()
        .azure("replication_time=600"));
    // The first VM is never ready, and lists leave it out.
    sandbox.azure().fail("hung-create", 1);
    for (signal, lag, options, moment, kind) in [
        ("HUP", 600, "", "Starting the VM", Kind::Vm),
        (
            "TERM",
            0,
            "--script waits.sh",
            "The VM is running your script",
            Kind::Vm,
        ),
        ("INT", 0, "", "Replicating: East US", Kind::Image),
    ] {
        sandbox.azure().tell(&format!("set list_lag={lag}"));
        let run = Run::start(
            &sandbox,
            &format!("env --default-signal {}", unattended(&sandbox, options)),
        );
        run.wait_for(moment);
        wait_until("it has made something", 60, || {
            sandbox.azure().list().iter().any(|it| it.kind == kind)
        });
        run.signal(signal);
        let outcome = run.end();
        assert_eq!(outcome.code, Some(1));
        assert_says(
            &outcome.stderr,
            &["interrupted\nAll that the build made has been deleted"],
        );
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
fn after_a_kill_the_timer_deletes_the_vm_and_the_next_run_deletes_the_rest() {
    let sandbox = up(Sandbox::builder()
        .without_burstd()
        .azure("replication_time=600"));
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    let kill_at = |options, moment| {
        let run = Run::start(&sandbox, &unattended(&sandbox, options));
        run.wait_for(moment);
        assert_says(
            &admin.refused(&unattended(&sandbox, "")),
            &["another `burstd image` is running"],
        );
        run.signal("KILL");
        run.end().stderr
    };
    kill_at("--script waits.sh", "Waiting for the VM");
    // As during its capture.
    azure.tell(&format!("present {VM} deallocated"));
    assert!(azure.run_timer(0).succeeded);
    assert_eq!(azure.machines()[0].state, "Succeeded");
    assert!(azure.run_timer(31 * 60).succeeded);
    azure.wait_until_empty(30);

    kill_at("--script waits.sh", "Waiting for the VM");
    let said = kill_at("", "Replicating: East US");
    assert_says(
        &said,
        &["Delete what an earlier run left: virtualMachines/azburst-image-"],
    );
    assert_eq!(
        Vec::from_iter(azure.list().iter().map(|it| it.kind)),
        [Kind::Image]
    );
    assert_eq!(versions(&sandbox)[1], "1.0.1 Creating East US=1");

    azure.tell("set replication_time=1");
    azure.tell("plant azburst-image-of-another");
    let before = changes(&sandbox);
    let plan = admin.ok(&unattended(&sandbox, "--dry-run"));
    assert_says(
        &plan,
        &["an earlier run left: versions/1.0.1, images/azburst-image-"],
    );
    assert_eq!(changes(&sandbox), before);
    assert_says(
        &admin.ok(&unattended(&sandbox, "")),
        &["Version 1.0.1 of node is ready"],
    );
    let left = Vec::from_iter(azure.list().into_iter().map(|it| it.node));
    assert_eq!(left, ["azburst-image-of-another"; 3]);
    assert_eq!(versions(&sandbox)[1..], ["1.0.1 Succeeded East US=1"]);
}

#[test]
fn only_the_builder_may_capture_an_image_and_only_in_azures_order() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .azure("boots=false")
        .up();
    let (daemon, builder) = (Arm::of(&sandbox), Arm::as_builder(&sandbox));
    let image = builder.url("Microsoft.Compute/images/mine", "2024-07-01");
    let version = builder.url(&format!("{NODE}/versions/2.0.0"), "2023-07-03");
    let id = |path: &str| json!({"id": format!("{GROUP}/Microsoft.Compute/{path}")});
    let image_of = |vm: &str| json!({"location": "eastus", "properties": {"sourceVirtualMachine": id(&format!("virtualMachines/{vm}")), "hyperVGeneration": "V2"}});
    let version_of = |source| json!({"location": "eastus", "properties": {"storageProfile": {"source": id(source)}}});
    let ends_well = |reply| assert_eq!(builder.finish(&reply)["status"], "Succeeded");
    // The later api-version gives a VM trusted launch.
    for (name, api) in [("plain", "2025-04-01"), ("trusted", "2025-11-01")] {
        let url = builder.url(&format!("Microsoft.Compute/virtualMachines/{name}"), api);
        ends_well(builder.put(&url, Arm::vm_body(name)));
    }
    for reply in [
        daemon.post(&daemon.vm("plain/deallocate")),
        daemon.post(&daemon.vm("plain/generalize")),
        daemon.put(&image, image_of("plain")),
        daemon.delete(&image),
        daemon.put(&version, version_of("images/mine")),
        daemon.delete(&version.replace("2.0.0", "1.0.0")),
        builder.get(&builder.url("Microsoft.Logic/workflows/azburst-timer", "2019-05-01")),
    ] {
        assert_eq!(reply.refusal(), (403, "AuthorizationFailed"));
    }

    assert_eq!(builder.post(&builder.vm("plain/generalize")).status, 409);
    for name in ["plain", "trusted"] {
        ends_well(builder.post(&builder.vm(&format!("{name}/deallocate"))));
        assert_eq!(builder.put(&image, image_of(name)).status, 409);
        assert_eq!(
            builder
                .post(&builder.vm(&format!("{name}/generalize")))
                .status,
            200
        );
    }
    assert_eq!(builder.put(&image, image_of("trusted")).status, 409);
    assert_eq!(
        builder
            .put(&version, version_of("virtualMachines/plain"))
            .status,
        400
    );
    ends_well(builder.put(&image, image_of("plain")));
    assert_eq!(builder.put(&version, version_of("images/mine")).status, 201);

    let check = || sandbox.admin().run("burstd check azure").stdout;
    assert_says(&check(), &["azure: ok"]);
    sandbox.azure().tell("set application_makes_images=true");
    assert_says(
        &check(),
        &["warning: the application may replace the machines' image"],
    );
}

#[test]
fn a_dry_run_bad_input_and_missing_rights_change_nothing() {
    let sandbox = up(Sandbox::builder().without_burstd());
    let (admin, azure) = (sandbox.admin(), sandbox.azure());
    assert_says(
        &admin.ok(&unattended(&sandbox, "--dry-run --script waits.sh")),
        &[
            "subnets/servers",
            "controller:6821",
            "run waits.sh",
            "version 1.0.1 of node, with 1 replica in eastus",
            "Nothing was changed",
        ],
    );

    let access = azure.access();
    admin.write(
        "daemon.json",
        json!({"appId": access.client, "password": access.secret, "tenant": access.tenant})
            .to_string(),
    );
    admin.write("dos.sh", "#!/bin/sh\r\ntrue\r\n");
    admin.ok("chmod 600 daemon.json && install -m644 builder.json open.json && install -m600 /etc/azburst/client-secret bare.txt
        sed 's/Sx8Q/Wrng/' builder.json >wrong.json && chmod 600 wrong.json
        mkdir empty cut old && cp azsync_* azburst-login_* cut && : >cut/$(echo azburst-node_*) && cp azsync_* old/slurmd_20.11.4-1_amd64.deb
        sed 's|galleries/azburst/images/node|images/azburst-node|' /etc/azburst/azburst.yaml >managed.yaml
        sed 's|images/node|images/nod|' /etc/azburst/azburst.yaml >typo.yaml");
    let subnet = format!("--subnet {GROUP}/Microsoft.Network/virtualNetworks/azburst/subnets/none");
    for (options, why) in [
        ("--packages empty", "/root/empty has no azsync_"),
        ("--packages cut", "is not a package"),
        ("--slurm-packages empty", "has no .deb package of slurmd"),
        (
            "--slurm-packages old",
            "has slurmd_20.11.4-1_amd64.deb, and the controller has Slurm",
        ),
        ("--script none.sh", "cannot read none.sh"),
        ("--script dos.sh", "Unix line ends"),
        ("--queue none", "none is not under queues"),
        ("--disk-size 1G", "from 30G"),
        ("--config managed.yaml", "is not in a gallery"),
        ("--config typo.yaml", "Azure has no image definition"),
        (&subnet, "Azure has no subnet"),
        ("--proxy files", "the proxy is not a URL"),
        ("--address controller:6817", "cannot listen on port 6817"),
    ] {
        assert_says(&admin.refused(&unattended(&sandbox, options)), &[why]);
    }
    for (options, why) in [
        (
            "--slurm 25.05",
            "no stock image is known to have Slurm 25.05",
        ),
        (
            "--slurm 25.05 --from Canonical:ubuntu-24_04-lts:server:latest",
            "has Slurm 23.11, and the controller has 25.05",
        ),
        (
            "--slurm 22.05 --from almalinux:almalinux-x86_64:9-gen2:latest",
            "*.rpm",
        ),
    ] {
        assert_says(&admin.refused(&format!("burstd image {options}")), &[why]);
    }
    for (file, why) in [
        ("daemon.json", "burstd's own application"),
        ("open.json", "others can read open.json"),
        ("bare.txt", "is not JSON with appId"),
        ("wrong.json", "Invalid client secret"),
    ] {
        let said = admin.refused(&attended(&sandbox, &format!("--credential {file}")));
        assert_says(&said, &[why]);
        assert!(!said.contains(&access.secret[5..]) && !said.contains(&access.builder_secret[5..]));
    }

    let run = Run::start(&sandbox, &attended(&sandbox, ""));
    azure.tell(&format!(
        "enter-code --decline {}",
        run.wait_for("enter the code ")
    ));
    assert_says(&run.end().stderr, &["the sign-in was declined"]);
    azure.tell(r#"set admin_enters_codes=true package_proxy="withheld""#);
    assert_says(
        &admin.refused(&attended(&sandbox, "")),
        &["Put it in AZBURST_PACKAGE_PROXY"],
    );
    azure.tell("forbid Microsoft.Compute/images/write");
    assert_says(
        &admin.refused(&attended(&sandbox, "")),
        &[
            "you lack Microsoft.Compute/images/write",
            "imagePrincipalId",
        ],
    );
    azure.tell("forbid Microsoft.Authorization/permissions/read");
    assert_says(
        &admin.refused(&attended(&sandbox, "")),
        &["you lack", "imagePrincipalId"],
    );
    assert_eq!(changes(&sandbox), 0);
}
