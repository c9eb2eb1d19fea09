//! The plugin's verdict against slurmctld's own, on generated requests.
//!
//! AZBURST_SEED and AZBURST_REQUESTS choose another sample, or a larger one.

use azburst_tests::{Builder, LONG_WAIT, Sandbox};
use fastrand::Rng;

const MORE_QUEUES: &str = "queues:
  wide: {region: eastus, accounts: [azr_test], size: Standard_D4s_v5, cores: 4, memory: 15G,
         machines: 4, machines_per_job: 3, max_time: 36h}
  gpu: {region: eastus, accounts: [azr_test], size: Standard_NC4as_T4_v3, cores: 4, memory: 15G,
        gpus: 2, gpu_type: t4, machines: 2, machines_per_job: 2, max_time: 36h}";

/// One of each list is added for the queue that has GPUs.
const GPU_OPTIONS: [&[&str]; 3] = [
    &[
        "--gpus=",
        "--gpus-per-node=",
        "--gres=gpu:",
        "--gpus-per-task=",
    ],
    &["1", "1", "2", "2", "3", "5", "t4:1", "t4:3", "a100:1"],
    &[
        "",
        "",
        "",
        "",
        " --cpus-per-gpu=2",
        " --cpus-per-gpu=3",
        " --mem-per-gpu=7G",
        " --mem-per-gpu=8G",
        " --ntasks-per-gpu=3",
    ],
];

/// Each option with one chance in so many of being given, and values on both sides of the limits.
const OPTIONS: [(&str, u8, &[&str]); 19] = [
    (
        "--time=",
        3,
        &[
            "1", "29:59", "30", "30:01", "0:30:00", "1-12", "1-12:01", "0", "10", "20",
        ],
    ),
    ("--time-min=", 20, &["1", "30", "31"]),
    (
        "--nodes=",
        3,
        &[
            "1", "1", "1", "2", "3", "4", "1-1", "1-2", "2-3", "1-4", "1,2", "2,4",
        ],
    ),
    (
        "--ntasks=",
        2,
        &["1", "1", "2", "2", "3", "4", "5", "6", "12", "13"],
    ),
    (
        "--ntasks-per-node=",
        4,
        &["1", "1", "2", "2", "3", "4", "5"],
    ),
    ("--cpus-per-task=", 3, &["1", "1", "2", "2", "3", "4", "5"]),
    ("--tres-per-task=cpu=", 30, &["1", "3", "5"]),
    ("--extra-node-info=", 30, &["1", "2:1", "3", "1:2", "1:1:2"]),
    ("--mincpus=", 12, &["1", "2", "3", "5"]),
    (
        "--mem=",
        5,
        &["0", "100", "7G", "7168", "7169M", "15G", "16G", "1T"],
    ),
    (
        "--mem-per-cpu=",
        4,
        &[
            "0", "1G", "3584", "3585", "3840", "3841", "7G", "7169", "15G",
        ],
    ),
    ("--exclusive", 8, &["", "", "=user"]),
    ("--overcommit", 10, &[""]),
    ("--array=", 10, &["1-3", "0-9%2"]),
    ("--ntasks-per-core=", 20, &["1", "2"]),
    ("--ntasks-per-socket=", 20, &["1", "2"]),
    ("--hint=", 25, &["nomultithread", "compute_bound"]),
    (
        "--",
        14,
        &[
            "sockets-per-node=2",
            "sockets-per-node=3",
            "cores-per-socket=1",
            "cores-per-socket=2",
            "threads-per-core=1",
            "threads-per-core=2",
        ],
    ),
    (
        "--",
        14,
        &[
            "gpus=1",
            "gres=gpu",
            "gres=gpu:2",
            "gres=gpu:0",
            "gres=none",
            "gpus-per-node=1",
            "gpus-per-task=1",
        ],
    ),
];

/// A partition at the site with room for any of these requests. What Slurm refuses there too, such as
/// options that contradict each other, breaks no limit of a queue's, and Slurm says why itself.
const ROOMY: [&str; 3] = [
    "GresTypes=gpu",
    "NodeName=roomy[1-16] State=CLOUD Sockets=8 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=4000000 Gres=gpu:t4:16,gpu:a100:16",
    "PartitionName=roomy Nodes=roomy[1-16] DefMemPerCPU=100",
];

/// For each line of options: what sbatch says with the plugin, and where the plugin lets it pass and
/// Slurm does not, what Slurm says in the roomy partition. Where the plugin refuses, what Slurm says alone.
/// Where both let it pass, what a real submission says, since `--test-only` leaves some checks out.
/// A copy of slurm.conf in another folder has no plugstack.conf beside it.
const ASK: &str = r#"
    mkdir bare && cp /etc/slurm/slurm.conf bare/
    ask() { sbatch --test-only "$@" --wrap true 2>&1; }
    while read -r options; do
        plugin=$(ask $options) other=
        case $plugin in
            *"error: eus-test"* | *"error: wide"* | *"error: gpu"*) verdict=refused other=$(SLURM_CONF=~/bare/slurm.conf ask $options) ;;
            *"to start at"*) verdict=runs other=$(sbatch --no-push --begin=tomorrow $options --wrap true 2>&1) ;;
            *) verdict=passed other=$(ask $(sed 's/--partition=[^ ]*/--partition=roomy/g' <<<"$options")) ;;
        esac
        echo "$verdict|$options|${plugin//$'\n'/ }|${other//$'\n'/ }"
    done"#;

fn component(random: &mut Rng) -> String {
    let pick = |random: &mut Rng, from: &[&'static str]| *random.choice(from).unwrap();
    let lists = [
        "eus-test",
        "eus-test",
        "eus-test",
        "wide",
        "wide",
        "wide",
        "roomy,eus-test",
        "wide,roomy",
        "eus-test,wide",
        "gpu",
        "gpu",
    ];
    let mut words = vec![format!("--partition={}", pick(random, &lists))];
    words.push(match random.u8(..14) {
        0 => pick(
            random,
            &["", "-Aonprem", "-Aazr_child", "-AAZR_TEST", "-Aazr_closed"],
        )
        .into(),
        _ => "-Aazr_test".into(),
    });
    if words[0].ends_with("gpu") {
        words.push(GPU_OPTIONS.map(|list| pick(random, list)).concat());
    }
    for (option, one_in, values) in OPTIONS {
        if random.u8(..one_in) == 0 {
            words.push(format!("{option}{}", pick(random, values)));
        }
    }
    words.join(" ")
}

fn request(random: &mut Rng) -> String {
    let first = component(random);
    match random.u8(..12) {
        0 => format!("{first} : {}", component(random)),
        _ => first,
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn the_plugin_refuses_exactly_what_slurm_would() {
    let builder = Sandbox::builder()
        .without_burstd()
        .yaml(MORE_QUEUES)
        .yaml(LONG_WAIT);
    let sandbox = ROOMY.into_iter().fold(builder, Builder::slurm_conf).up();
    sandbox.admin().ok(
        "sacctmgr -i add account azr_child,azr_closed parent=azr_test && \
                        sacctmgr -i add user user1 account=azr_child && scontrol reconfigure",
    );
    let mut random = Rng::with_seed(setting("AZBURST_SEED", 1));
    let count = setting("AZBURST_REQUESTS", 300) as usize;
    let requests: String = (0..count).map(|_| request(&mut random) + "\n").collect();
    let answers = sandbox.user1().run_with_input(ASK, requests).stdout;
    assert_eq!(answers.lines().count(), count);

    let with_verdict = |verdict| {
        answers
            .lines()
            .filter(move |line| line.starts_with(verdict))
    };
    let (accepted, refused) = (
        with_verdict("runs").count(),
        with_verdict("refused").count(),
    );
    let disagreements: Vec<String> = (with_verdict("refused").chain(with_verdict("passed")))
        .filter(|line| line.contains("to start at"))
        .chain(with_verdict("runs").filter(|line| !line.contains("Submitted batch job")))
        .map(|line| line.replace('|', "\n    "))
        .collect();
    println!("of {count} requests Slurm runs {accepted}, and the plugin refuses {refused}");
    assert!(
        disagreements.is_empty(),
        "{} disagree:\n{}",
        disagreements.len(),
        disagreements.join("\n")
    );
    assert!(
        accepted > count / 5 && refused > count / 5,
        "the sample is lopsided"
    );
}
