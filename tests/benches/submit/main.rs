//! Measures what the plugin and the push add to `sbatch`, each figure beside its baseline.
//!
//! With arguments, it measures only the parts that they name.

mod gate;
mod held;
mod projects;

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use azburst_tests::{
    AZURE, Builder, Sample, Sandbox, Service, Shell, in_turn, wait_for, wait_until,
};

const PARTS: [(&str, fn()); 10] = [
    ("site", at_the_site),
    ("unchanged", unchanged_home),
    ("any", any_home),
    ("loop", in_a_loop),
    ("warm", warm_job),
    ("cold", cold_job),
    ("held", held::released_onto_its_machine),
    ("gate", gate::warm_job_and_result),
    ("array", gate::array),
    ("project", projects::one_folder_of_many),
];

/// 12,000 files of 1 to 4 kB in 120 folders.
const FILL_HOME: &str = r#"
    for folder in project{1..12}/part{1..10}; do
        mkdir -p $folder
        for file in {1..100}; do printf "%$((1000 + file * 30))s" $RANDOM >$folder/$file.txt; done
    done"#;

/// A job that stays in the queue, so that only its submission is measured.
const LATER: &str = "--begin=tomorrow --wrap true";

/// So that the calls are not taken for a run.
const A_FEW_SECONDS: &str = "sleep 2";

fn show(what: &str, sample: &Sample) {
    println!("  {what:<42}{sample}");
}

fn judge(what: &str, figure: f64, target: f64) {
    let verdict = if figure <= target { "met" } else { "MISSED" };
    println!("  => {what}: {figure:.2} (target: at most {target}): {verdict}");
}

fn with_pushed_home(builder: Builder) -> Sandbox {
    let sandbox = builder.up();
    sandbox
        .user1()
        .ok(&format!("{FILL_HOME}; azsync push --yes"));
    sandbox
}

/// Slurm's scheduling as `burstd config` sets it, and as it is by default.
fn schedulings() -> [(&'static str, Builder); 2] {
    let default = Sandbox::builder()
        .slurm_conf("SchedulerParameters=batch_sched_delay=3")
        .slurm_conf("SlurmctldParameters=enable_configless");
    [
        ("azburst's settings", Sandbox::builder()),
        ("Slurm's default scheduling", default),
    ]
}

/// Slurm's loops tick each second, so calls must not keep step with them.
fn pause(random: &mut fastrand::Rng) {
    sleep(Duration::from_millis(random.u64(1500..2500)));
}

/// Submits an Azure job, and returns it with the time of the call, in milliseconds since 1970.
fn submit(user: &Shell, arguments: &str) -> (String, f64) {
    let said = user.ok(&format!(
        "echo $EPOCHREALTIME; sbatch --parsable {AZURE} {arguments}"
    ));
    let (called, job) = said.trim().split_once('\n').unwrap();
    (job.into(), milliseconds(called).unwrap())
}

fn milliseconds(seconds: &str) -> Option<f64> {
    Some(seconds.trim().parse::<f64>().ok()? * 1e3)
}

fn at_the_site() {
    println!("sbatch to a partition at the site");
    let sandbox = Sandbox::up();
    let calls =
        ["sbatch -p local", "bare -p local", "sbatch"].map(|call| format!("{call} {LATER}"));
    let [named, bare, default] = in_turn(
        &sandbox.user1(),
        300,
        ":",
        calls.each_ref().map(String::as_str),
    );
    show("named", &named);
    show("no plugin", &bare);
    show("not named, so the default is looked up", &default);
    judge("ms more when named", named.median() - bare.median(), 2.0);
}

fn unchanged_home() {
    println!("Azure sbatch, unchanged home of 12,000 files, 2 s after the last");
    let sandbox = with_pushed_home(Sandbox::builder());
    // rsync needs a shell on the file server, which only its admins have.
    let peer = sandbox.user2();
    peer.ok(&format!(
        "{FILL_HOME}; mkdir -m700 .ssh; ssh-keygen -qN '' -t ed25519 -f .ssh/id_ed25519"
    ));
    let files = sandbox.on("files", "root");
    files.write(
        "/home/user2/.ssh/authorized_keys",
        peer.read(".ssh/id_ed25519.pub"),
    );
    files.ok("chown -R user2: /home/user2 && chmod 700 /home/user2 && chmod 755 /home && groupadd -fU user2 azburst-admin");
    let by_hand = |ssh: &str| {
        let ssh = format!("ssh -o PreferredAuthentications=publickey {ssh}");
        let call = format!(
            "eval \"rsync -au -e '{ssh}' --exclude .ssh ~/ files: && bare {AZURE} {LATER}\""
        );
        in_turn(&peer, 1, ":", [&call]);
        let [sample] = in_turn(&peer, 20, "sleep 0.5", [&call]);
        sample
    };

    let user = sandbox.user1();
    let [ours] = in_turn(
        &user,
        20,
        A_FEW_SECONDS,
        [&format!("sbatch {AZURE} {LATER}")],
    );
    assert!(!user.ok("squeue -h -o %k").contains("azsync"));
    let [bare] = in_turn(&user, 20, "sleep 0.5", [&format!("bare {AZURE} {LATER}")]);
    let rsync = by_hand("");
    let shared = by_hand("-o ControlMaster=auto -o ControlPath=/tmp/peer -o ControlPersist=60");
    show("with the push", &ours);
    show("no plugin", &bare);
    show("rsync -au, then sbatch", &rsync);
    show("the same, over a kept ssh connection", &shared);
    judge("ms more", ours.median() - bare.median(), 250.0);
    judge("times rsync", ours.median() / rsync.median(), 0.5);
}

fn any_home() {
    println!("Azure sbatch when the push cannot end in the wait of 1 s");
    let sandbox = Sandbox::builder()
        .yaml("{sync: {timeout: 2s, bandwidth: 10M}, submit: {retry_for: 0}}")
        .up();
    let user = sandbox.user1();
    user.ok(FILL_HOME);
    // With none under way, and no slow one remembered, sbatch waits in full.
    let call = format!("sbatch {AZURE} {LATER}");
    let afresh = |before: &str| {
        let once = |_| {
            sandbox.stop(Service::Mover);
            user.ok("scancel --me");
            sandbox.start(Service::Mover);
            let [sample] = in_turn(&user, 1, before, [&call]);
            sample.median()
        };
        Sample((0..10).map(once).collect())
    };
    let large = afresh("head -c 20M /dev/urandom >data");
    sandbox.stop(Service::Link);
    let no_link = afresh(":");
    show("20 MB to send at 10 MB/s", &large);
    show("the link is down", &no_link);
    judge(
        "ms at the longest",
        large.percentile(100).max(no_link.percentile(100)),
        1100.0,
    );
}

fn in_a_loop() {
    println!("500 Azure sbatch calls in a loop, home of 12,000 files");
    let sandbox = with_pushed_home(Sandbox::builder());
    let user = sandbox.user1();
    let [bare] = in_turn(&user, 500, ":", [&format!("bare {AZURE} {LATER}")]);
    user.ok("scancel --me; sleep 5");
    let [ours] = in_turn(&user, 500, ":", [&format!("sbatch {AZURE} {LATER}")]);
    let ended = SystemTime::now();
    wait_until("all are released", 120, || {
        !user.ok("squeue -h -o %k").contains("azsync")
    });
    let (released, pushes) = (
        ended.elapsed().unwrap(),
        user.ok("ls .azsync/pushes/*.push1.json"),
    );
    show("with the plugin", &ours);
    show("no plugin", &bare);
    println!(
        "  {} pushes; the last job was released {released:.1?} after the loop",
        pushes.lines().count()
    );
    judge("ms more on average", ours.mean() - bare.mean(), 50.0);
}

fn warm_job() {
    println!("Warm job, home of 12,000 files: from the call to the job's first line");
    let [ours, _] = schedulings().map(|(name, builder)| {
        let sandbox = with_pushed_home(builder);
        let (user, mut random) = (sandbox.user1(), fastrand::Rng::with_seed(1));
        let mut run = || {
            pause(&mut random);
            let (job, called) = submit(&user, "--wrap 'date +%s.%N'");
            sleep(Duration::from_secs(1));
            let output = format!("cat slurm-{job}.out");
            wait_for("the job", 120, || {
                milliseconds(&sandbox.in_azure().run(&output).stdout)
            }) - called
        };
        run();
        let sample = Sample((0..20).map(|_| run()).collect());
        show(name, &sample);
        sample
    });
    judge("ms", ours.median(), 1000.0);
}

fn cold_job() {
    println!("Cold job, home of 12,000 files: from the call to the create request");
    let mut boots = Sample::default();
    let [ours, _] = schedulings().map(|(name, builder)| {
        let sandbox = with_pushed_home(
            builder
                .yaml("queues: {eus-test: {machines: 20}}")
                .slurm_conf("SlurmctldLogFile=/tmp/slurmctld.log"),
        );
        let (user, mut random) = (sandbox.user1(), fastrand::Rng::with_seed(1));
        let sample = (0..20).map(|made| {
            pause(&mut random);
            let (_, called) = submit(&user, "--exclusive --wrap 'sleep 1000'");
            let create = wait_for("the create", 120, || {
                sandbox.azure().creates().into_iter().nth(made)
            });
            create.time.as_millisecond() as f64 - called
        });
        let sample = Sample(sample.collect());
        show(name, &sample);
        let machines = sandbox.azure().machines();
        boots.0.extend(
            machines
                .iter()
                .map(|machine| boot_to_slurmd(&sandbox, &machine.node)),
        );
        sample
    });
    judge("ms at the 95th percentile", ours.percentile(95), 2500.0);
    println!("From the start of a VM's customData to slurmd's registration");
    show("those machines", &boots);
    judge("ms", boots.median(), 1000.0);
}

/// The sandbox writes a VM's /etc/hosts just before it runs the customData.
fn boot_to_slurmd(sandbox: &Sandbox, node: &str) -> f64 {
    let registered = wait_for(&format!("{node} registers"), 60, || {
        let (log, words) = (
            sandbox.admin().read("/tmp/slurmctld.log"),
            format!("] Node {node} now responding"),
        );
        let line = log.lines().find_map(|line| line.strip_suffix(&words))?;
        milliseconds(
            &sandbox
                .admin()
                .ok(&format!("date +%s.%N -d {}", &line[1..])),
        )
    });
    registered - milliseconds(&sandbox.on(node, "root").ok("date +%s.%N -r /etc/hosts")).unwrap()
}

fn main() {
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    for (name, part) in PARTS {
        if named.is_empty() || named.iter().any(|word| word == name) {
            part();
        }
    }
}
