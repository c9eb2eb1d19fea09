//! Runs 100 jobs on real Slurm under random faults and SIGKILLs of the daemons, and checks each one's answer.
//! Beside them, arrays and a grant that keeps running out show that no account is overdrawn.
//! AZBURST_SEED picks the schedule.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use azburst_tests::{JobId, Sandbox, Service, wait_until};
use fastrand::Rng;

const JOBS: usize = 100;
const MACHINES: usize = 6;
const FAILURES: [&str; 11] = [
    "AllocationFailed",
    "OperationNotAllowed",
    "OSProvisioningTimedOut",
    "InternalServerError",
    "lost-reply",
    "vanish",
    "hung-create",
    "hung-delete",
    "no-boot",
    "no-slurmd",
    "no-mount",
];

fn disturb(sandbox: &Sandbox, rng: &mut Rng) -> &'static str {
    let azure = sandbox.azure();
    let running = azure
        .machines()
        .into_iter()
        .filter(|vm| vm.power == "running");
    let victim = rng.choice(running.collect::<Vec<_>>()).map(|vm| vm.name);
    let (kind, seconds) = (rng.u8(..17), rng.u64(1..8));
    let stop_for_a_while = |service| {
        sandbox.stop(service);
        sleep(Duration::from_secs(seconds));
        sandbox.start(service);
    };
    match (kind, victim) {
        (0..3, _) => {
            azure.fail(rng.choice(FAILURES).unwrap(), 1);
            "a failed create or delete"
        }
        (3, Some(vm)) if azure.tries(&format!("evict {vm}")) => "a vanished VM",
        (4, Some(vm)) if azure.tries(&format!("present {vm} stopped")) => "a stopped VM",
        (5, _) => {
            let trouble = rng.choice(["throttle", "outage"]).unwrap();
            let class = rng.choice(["create", "delete", "read"]).unwrap();
            azure.tell(&format!("{trouble} {class} {}", 3 * seconds));
            "throttling or an outage"
        }
        (8..11, _) => {
            stop_for_a_while(Service::Mover);
            "SIGKILL of the mover"
        }
        (11, _) => {
            // slurmctld saves its jobs every few seconds, and forgets those that it has not.
            sleep(Duration::from_secs(6));
            stop_for_a_while(Service::Slurmctld);
            "SIGKILL of slurmctld"
        }
        (6 | 12, _) => {
            stop_for_a_while(Service::Link);
            "a cut link"
        }
        (7, _) => {
            azure.tell("heal");
            azure.tell("expire-tokens");
            "expired tokens"
        }
        _ => {
            stop_for_a_while(Service::Burstd);
            "SIGKILL of burstd"
        }
    }
}

/// An Azure job in a folder of its own, whose input is edited after it has been submitted.
struct Trial {
    folder: String,
    job: JobId,
    may_requeue: bool,
    /// The site's job that depends on it. One that has none has `--pull`.
    dependant: Option<JobId>,
}

impl Trial {
    fn submit(sandbox: &Sandbox, number: usize, rng: &mut Rng) -> Self {
        let (user, folder) = (sandbox.user1(), format!("trial{number}"));
        let (cores, seconds, may_requeue, pulls) =
            (rng.u8(1..=2), rng.u8(..15), rng.u8(..10) > 0, rng.bool());
        let requeue = if may_requeue { "" } else { "--no-requeue" };
        let pull = if pulls { "--pull" } else { "" };
        for file in ["input", "answer"] {
            user.write(&format!("{folder}/{file}"), "stale");
        }
        let script = format!("seen=$(cat input); sleep {seconds}; printf $seen >answer");
        let options =
            format!("--hold -D {folder} -t5 -c{cores} {requeue} {pull} --wrap '{script}'");
        let (job, _) = user.submit_to_azure(&options);
        let dependant = (!pulls).then(|| {
            user.submit(&format!(
                "-D {folder} -d afterany:{job} --wrap 'cp answer seen'"
            ))
        });
        user.ok(&format!(
            "printf {folder} >{folder}/input && scontrol release {job}"
        ));
        Self {
            folder,
            job,
            may_requeue,
            dependant,
        }
    }

    /// Returns how it ended.
    fn check(&self, sandbox: &Sandbox) -> String {
        let Self { folder, job, .. } = self;
        let state = sandbox.job_field(*job, "State");
        if state == "NODE_FAIL" && !self.may_requeue {
            return state;
        }
        assert_eq!(state, "COMPLETED", "job {job}");
        let file = self.dependant.map_or("answer", |_| "seen");
        assert_eq!(
            &sandbox.user1().read(&format!("{folder}/{file}")),
            folder,
            "job {job}"
        );
        state
    }
}

/// Credit that is given and taken back under the jobs, and is mostly too little for them.
#[derive(Default)]
struct Funder {
    /// Less what was taken back.
    granted: i64,
    times_short: u32,
}

impl Funder {
    fn step(&mut self, sandbox: &Sandbox, rng: &mut Rng) {
        self.check(sandbox);
        let more = rng.i64(1..14);
        sandbox.credit(&format!("grant azr_test {more}"));
        self.granted += more;
        // It takes back only what no job can have reserved, so any debt is a fault.
        if rng.u8(..4) == 0 {
            sandbox.stop(Service::Burstd);
            let [left, reserved] = [0, 1].map(|column| sandbox.balance()[column].as_i64().unwrap());
            let free = (left - reserved).max(0);
            sandbox.credit(&format!("correct azr_test -{free}"));
            self.granted -= free;
            sandbox.start(Service::Burstd);
        }
        let holds = sandbox.admin().run("squeue -h -O admin_comment:200").stdout;
        self.times_short += u32::from(holds.contains("lacks the credit"));
    }

    fn check(&self, sandbox: &Sandbox) -> i64 {
        let balance = sandbox.balance();
        let [left, charged] = [0, 2].map(|column| balance[column].as_i64().unwrap());
        assert!(
            left >= 0 && left + charged == self.granted,
            "{balance} of {}",
            self.granted
        );
        charged
    }
}

fn main() {
    let seed = std::env::var("AZBURST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, began) = (Rng::with_seed(seed), Instant::now());
    let queue = format!("{{machines: {MACHINES}, boot_timeout: 45s, retry_time: 3s}}");
    let sandbox = Sandbox::builder()
        .boot(3)
        .idle(2)
        .yaml(&format!("queues: {{eus-test: {queue}}}"))
        .yaml("{sync: {timeout: 5s}, submit: {gate_wait: 6s}}")
        .slurm_conf("MinJobAge=86400")
        .azure("retry_after=1")
        .azure("list_lag=20")
        .azure("nic_reserved=20")
        .azure("failed_create_keeps_nic=true")
        .up();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    let mut funder = Funder::default();
    // sbatch would refuse a job whose account is empty.
    let submitting = |submit: &mut dyn FnMut()| {
        sandbox.stop(Service::Burstd);
        submit();
        sandbox.start(Service::Burstd);
    };
    user.ok("mkdir tasks && azsync push");
    sandbox.credit("set azr_test 0");

    let (mut jobs, mut faults) = (Vec::<Trial>::new(), BTreeMap::<_, u32>::new());
    let mut arrays = Vec::new();
    while jobs.len() < JOBS {
        // Bursts and lulls, so that machines come and go.
        submitting(&mut || {
            for _ in 0..rng.usize(5..15).min(JOBS - jobs.len()) {
                jobs.push(Trial::submit(&sandbox, jobs.len(), &mut rng));
            }
            let (array, _) =
                user.submit_to_azure("--hold --array=1-8 -t1 -D tasks --wrap 'sleep 2'");
            user.ok(&format!("scontrol release '{array}_[1-5]'"));
            arrays.push(array);
        });
        for _ in 0..8 {
            funder.step(&sandbox, &mut rng);
            *faults.entry(disturb(&sandbox, &mut rng)).or_default() += 1;
            sleep(Duration::from_secs(rng.u64(1..8)));
            assert!(azure.machines().len() <= MACHINES, "the cap is passed");
            sandbox.wait_for_state(user.submit("-t1 --wrap true"), "COMPLETED", 60);
        }
    }

    azure.tell("heal");
    assert!(funder.times_short > 0, "the credit never ran out");
    sandbox.credit("grant azr_test 5000");
    funder.granted += 5000;
    for array in arrays {
        user.ok(&format!("scontrol release '{array}_[6-8]'"));
    }
    wait_until("every job has ended", 900, || {
        user.ok("squeue -h").is_empty()
    });
    azure.wait_until_empty(300);
    let mut ends = BTreeMap::<_, u32>::new();
    for trial in jobs {
        *ends.entry(trial.check(&sandbox)).or_default() += 1;
    }
    println!("seed {seed}, {:.0?}: {faults:#?}", began.elapsed());
    let (charged, short) = (funder.check(&sandbox), funder.times_short);
    println!(
        "{charged} core-minutes were charged, with no overdraft. Jobs were held at {short} looks."
    );
    let created = azure.names_created().len();
    println!("jobs: {ends:?}. {created} VMs were asked for, and nothing is left.");
}
