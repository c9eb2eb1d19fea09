//! The sandbox's own promises: real Slurm, separate hosts, no way out and nothing left behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use azburst_tests::{Arm, Outcome, Sandbox, Service, Signal, feed, programs, wait_until};
use rustix::process::{Pid, kill_process};

fn cli(words: &[&str]) -> Command {
    // Tests that a script starts in the background inherit an ignored SIGINT.
    let mut command = Command::new("env");
    command.arg("--default-signal=INT");
    command.arg(programs().join("azburst-sandbox")).args(words);
    command
}

fn run(words: &[&str]) -> Outcome {
    feed(&mut cli(words), b"")
}

/// Takes down a detached sandbox whose test failed before it could.
struct Detached(String);

impl Drop for Detached {
    fn drop(&mut self) {
        run(&["down", &self.0]);
    }
}

/// The processes that have `mark` among their arguments.
fn marked(mark: &str) -> Vec<PathBuf> {
    let all = fs::read_dir("/proc")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    all.filter(|process| {
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.starts_with(mark))
    })
    .collect()
}

/// Leaves a daemon on each host of a sandbox, and returns the mark by which to find them.
fn leave_daemons(name: &str) -> String {
    let mark = format!("left-in-{name}-");
    for host in ["login", "controller", "files"] {
        let daemon = format!("exec -a {mark} sleep 600 &>/dev/null &");
        assert!(run(&["exec", name, "--on", host, "--", "bash", "-c", &daemon]).succeeded());
    }
    wait_until("the daemons run", 10, || marked(&mark).len() == 3);
    mark
}

/// What a sandbox must not add to the machine.
fn machine() -> [String; 5] {
    let read = |path| fs::read_to_string(path).unwrap();
    let mounts = read("/proc/self/mounts")
        .lines()
        .filter(|mount| mount.contains("azburst"))
        .collect();
    let links = read("/proc/net/dev")
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0))
        .collect();
    let work = fs::read_dir("/var/cache/azburst-sandbox/work")
        .map_or(0, Iterator::count)
        .to_string();
    [
        read("/etc/passwd"),
        read("/proc/net/route"),
        mounts,
        links,
        work,
    ]
}

#[test]
fn the_command_line_starts_a_sandbox_passes_input_and_exit_codes_and_leaves_nothing() {
    let before = machine();
    let sandbox = Detached(Sandbox::fresh_name());
    let name = &*sandbox.0;
    let up = run(&["up", name]);
    assert!(up.succeeded(), "{up:?}");
    assert!(run(&["up", name]).stderr.contains("up already"));
    let shell = feed(
        &mut cli(&["exec", name]),
        b"echo $(id -un) $(hostname) $PWD; exit 7",
    );
    assert_eq!(
        (shell.code, &*shell.stdout),
        (Some(7), "user1 login /home/user1\n")
    );
    assert_eq!(run(&["azure", name, "list"]).stdout, "[]\n");
    assert!(
        run(&["azure", name, "fail", "no-bot"])
            .stderr
            .contains("no kind of failure")
    );
    assert!(
        run(&["exec", name, "--on", "elsewhere"])
            .stderr
            .contains("no host elsewhere")
    );
    let mark = leave_daemons(name);
    assert_eq!(machine(), before);

    assert!(run(&["down", name]).succeeded());
    assert_eq!(marked(&mark), [] as [PathBuf; 0]);
    assert_eq!(machine(), before);
    assert!(run(&["exec", name]).stderr.contains("no sandbox named"));
}

#[test]
fn a_sandbox_goes_down_with_whoever_holds_it() {
    let up = |name: &str| -> Child {
        cli(&["up", name, "--attached"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for signal in [Signal::INT, Signal::KILL] {
        let name = Sandbox::fresh_name();
        let mut holder = up(&name);
        let _input = holder.stdin.take();
        let said = BufReader::new(holder.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        assert!(said.contains("is up"), "{said}");
        let mark = leave_daemons(&name);
        kill_process(Pid::from_child(&holder), signal).unwrap();
        holder.wait().unwrap();
        wait_until("the sandbox's processes end", 20, || {
            marked(&mark).is_empty()
        });
    }
}

#[test]
fn sandboxes_side_by_side_each_run_and_account_their_own_jobs() {
    let both = [Sandbox::up(), Sandbox::up()];
    for sandbox in &both {
        let user = sandbox.user1();
        assert!(user.ok("sinfo -V").contains(sandbox.release.number()));
        let job = user.submit(&format!("-o out --wrap 'echo {}'", sandbox.name()));
        let row = || user.ok("sacct -nXP -o jobid,partition,account,state");
        wait_until("the job is accounted", 60, || {
            row() == format!("{job}|local|onprem|COMPLETED\n")
        });
        assert!(!user.run("sbatch -A nobody --wrap true").succeeded());
    }
    for sandbox in &both {
        assert_eq!(sandbox.user1().read("out").trim(), sandbox.name());
    }
}

#[test]
fn each_host_sees_only_its_own_homes_and_has_no_route_out() {
    let sandbox = Sandbox::builder().second_login().up();
    sandbox.user1().write("at-site", "");
    sandbox
        .on("files", "root")
        .write("/export/home/in-azure", "");
    for (host, sees) in [
        ("login", "at-site\n"),
        ("login2", "at-site\n"),
        ("controller", ""),
        ("files", "in-azure\n"),
    ] {
        let root = sandbox.on(host, "root");
        let find = "find / '(' -path /proc -o -path /sys -o -path /usr ')' -prune -o '(' -name at-site -o -name in-azure ')' -printf '%f\\n' | sort -u";
        assert_eq!(root.ok(find), sees, "on {host}");
        assert!(
            root.ok("ip route")
                .lines()
                .all(|route| route.starts_with("10.")),
            "on {host}"
        );
    }
    let router = Command::new("nsenter")
        .arg(format!("--net={}", sandbox.network().display()))
        .args(["cat", "/proc/net/route"])
        .output();
    let routes = Outcome::from(router.unwrap()).stdout;
    assert!(
        routes
            .lines()
            .skip(1)
            .all(|route| route.starts_with("net") && route.split('\t').nth(2) == Some("00000000")),
        "{routes}"
    );
}

#[test]
fn a_cut_link_drops_packets_to_the_file_server_arm_and_vms_but_not_within_the_site() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let arm = Arm::of(&sandbox);
    arm.put(&arm.vm("a"), Arm::vm_body("a"));
    sandbox.wait_for_host("a", 20);
    let arm_address = arm.access.endpoint.replace("https://", "") + "/443";
    let connect = |(host, to): (&str, &str), seconds: u32| {
        sandbox
            .on(host, "root")
            .run(&format!("timeout {seconds} bash -c '</dev/tcp/{to}'"))
            .code
    };
    let crossings = [
        ("login", "files/22"),
        ("controller", &*arm_address),
        ("a", "controller/6817"),
    ];
    sandbox.stop(Service::Link);
    sandbox.stop(Service::Link);
    assert_eq!(crossings.map(|way| connect(way, 2)), [Some(124); 3]);
    assert_eq!(
        [("login", "controller/6817"), ("a", "files/22")].map(|way| connect(way, 20)),
        [Some(0); 2]
    );
    sandbox.start(Service::Link);
    assert_eq!(crossings.map(|way| connect(way, 20)), [Some(0); 3]);
}

#[test]
fn a_stopped_daemon_is_gone_until_started() {
    let sandbox = Sandbox::up();
    for (service, port) in [(Service::Burstd, 6820), (Service::Slurmctld, 6817)] {
        let listens = || {
            !sandbox
                .admin()
                .ok(&format!("ss -Hltn sport = {port}"))
                .is_empty()
        };
        sandbox.stop(service);
        assert!(!listens());
        sandbox.start(service);
        assert!(listens());
    }
    sandbox.user1().ok("sinfo");
}

#[test]
fn the_configuration_can_be_changed() {
    let sandbox = Sandbox::builder()
        .idle(7)
        .yaml("queues: {eus-test: {machines: 3, accounts: [lab]}}")
        .slurm_conf("MinJobAge=77")
        .slurm_conf("PartitionName=local Nodes=login Default=YES MaxTime=9")
        .up();
    let user = sandbox.user1();
    let shown = user.ok("scontrol show partition; scontrol show config | tr -d ' '");
    for wanted in [
        "TotalNodes=3",
        "SuspendTime=7",
        "AllowAccounts=lab",
        "MinJobAge=77",
        "MaxTime=00:09:00",
    ] {
        assert!(shown.contains(wanted), "no {wanted} in {shown}");
    }
    user.submit("-A lab --wrap true");
}

#[test]
fn a_files_queues_replace_the_reference_queue() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let example = include_str!("../../azburst.yaml.example");
    let queues = example[example.find("queues:").unwrap()..]
        .replace("eus-test", "wus-big")
        .replace("eastus", "westus");
    fs::write(&file, format!("\u{feff}{}", queues.replace('\n', "\r\n"))).unwrap();
    let sandbox = Detached(Sandbox::fresh_name());
    let up = run(&["up", &sandbox.0, "--config", file.path().to_str().unwrap()]);
    assert!(up.succeeded(), "{up:?}");
    assert_eq!(
        run(&[
            "exec", &sandbox.0, "--", "sinfo", "-h", "-S", "P", "-o", "%R"
        ])
        .stdout,
        "local\nwus-big\n"
    );

    fs::write(&file, queues.replace("cores", "kores")).unwrap();
    let refused = run(&[
        "up",
        &Sandbox::fresh_name(),
        "--attached",
        "--config",
        file.path().to_str().unwrap(),
    ]);
    assert!(
        !refused.succeeded() && refused.stderr.contains("kores"),
        "{refused:?}"
    );
}
