//! The plugin's verdict against slurmctld's own, on generated requests.
//!
//! AZBURST_SEED and AZBURST_REQUESTS choose another sample, or a larger one.

use azburst_tests::Sandbox;
use fastrand::Rng;

const WIDE_QUEUE: &str = "queues: {wide: {region: eastus, accounts: [azr_test], \
    size: Standard_D4s_v5, cores: 4, memory: 15G, machines: 4, machines_per_job: 3, max_time: 36h}}";

/// Each option with one chance in so many of being given, and values on both sides of the limits.
const OPTIONS: [(&str, u8, &[&str]); 17] = [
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
        &["1", "1", "1", "2", "3", "4", "1-1", "1-2", "2-3", "1-4"],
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

/// For each line of options: what sbatch says with the plugin, and whether Slurm alone takes the job.
/// A copy of slurm.conf in another folder has no plugstack.conf beside it.
const ASK_BOTH: &str = r#"
    mkdir bare && cp /etc/slurm/slurm.conf bare/
    while read -r options; do
        plugin=$(sbatch --test-only $options --wrap true 2>&1 | tr '\n' ' ')
        slurm=$(SLURM_CONF=~/bare/slurm.conf sbatch --test-only $options --wrap true 2>&1 | tr '\n' ' ')
        printf '%s\t%s\t%s\n' "$options" "$plugin" "$slurm"
    done"#;

/// Slurm's words for a request that a partition or its nodes cannot meet. Whatever else it refuses,
/// such as options that contradict each other, it refuses on any partition and says why.
const OVER_A_LIMIT: [&str; 8] = [
    "time limit",
    "Node count specification",
    "More processors requested",
    "node configuration is not available",
    "partition configuration not available",
    "Memory",
    "CPU count",
    "Invalid account",
];

fn component(random: &mut Rng) -> String {
    let pick = |random: &mut Rng, from: &[&'static str]| *random.choice(from).unwrap();
    let lists = [
        "eus-test",
        "eus-test",
        "eus-test",
        "wide",
        "wide",
        "wide",
        "local,eus-test",
        "eus-test,wide",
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
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml(WIDE_QUEUE)
        .slurm_conf("GresTypes=gpu")
        .up();
    sandbox.admin().ok(
        "sacctmgr -i add account azr_child,azr_closed parent=azr_test && \
                        sacctmgr -i add user user1 account=azr_child && scontrol reconfigure",
    );
    let mut random = Rng::with_seed(setting("AZBURST_SEED", 1));
    let count = setting("AZBURST_REQUESTS", 400) as usize;
    let requests: String = (0..count).map(|_| request(&mut random) + "\n").collect();
    let answers = sandbox.user1().run_with_input(ASK_BOTH, requests).stdout;
    assert_eq!(answers.lines().count(), count);

    let (mut accepted, mut refused, mut disagreements) = (0, 0, Vec::new());
    for line in answers.lines() {
        let [_, plugin, slurm] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let we_refuse = ["error: eus-test", "error: wide"]
            .iter()
            .any(|start| plugin.contains(start));
        let slurm_runs = slurm.contains("to start at");
        let over_a_limit = OVER_A_LIMIT.iter().any(|words| slurm.contains(words));
        accepted += usize::from(slurm_runs);
        refused += usize::from(we_refuse);
        if (we_refuse && slurm_runs) || (!we_refuse && over_a_limit) {
            disagreements.push(line.replace('\t', "\n    "));
        }
    }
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
