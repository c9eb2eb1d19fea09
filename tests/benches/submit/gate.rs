//! What the gate and returning results add to a job, beside an earlier commit's programs if they are built.

use std::thread::sleep;
use std::time::Duration;

use azburst_tests::{AZURE, Builder, Sample, Sandbox, programs, wait_for, wait_until};

use crate::{judge, milliseconds, show, submit, with_pushed_home};

const TASKS: usize = 1000;

/// Today's programs, and those from `make bench-submit BASE=COMMIT`.
fn sides(builder: impl Fn() -> Builder) -> Vec<(&'static str, Sandbox)> {
    let base = programs().with_file_name("bench-base");
    let earlier = base.join("burstd").exists().then(|| {
        (
            "the earlier commit",
            builder().programs(base).without_mover(),
        )
    });
    let sides = [("this commit", builder())].into_iter().chain(earlier);
    sides
        .map(|(name, builder)| (name, with_pushed_home(builder)))
        .collect()
}

/// The sides take turns, so that both meet the same load. Returns today's median and the earlier one.
fn race(
    sides: &[(&str, Sandbox)],
    rounds: usize,
    mut run: impl FnMut(&Sandbox) -> f64,
) -> Option<(f64, f64)> {
    let mut samples: Vec<Sample> = sides.iter().map(|_| Sample::default()).collect();
    for _ in 0..rounds {
        for ((_, sandbox), sample) in sides.iter().zip(&mut samples) {
            sample.0.push(run(sandbox));
        }
    }
    sides
        .iter()
        .zip(&samples)
        .for_each(|((name, _), sample)| show(name, sample));
    Some((samples[0].median(), samples.get(1)?.median()))
}

/// The time that `sbatch` takes, and that from Slurm's launch of the script to its first line. Between
/// them is Slurm's own wait for its next round, of up to 1 s or 30 s, which would drown both.
fn own_time(sandbox: &Sandbox) -> f64 {
    own_time_with(sandbox, "")
}

pub fn own_time_with(sandbox: &Sandbox, options: &str) -> f64 {
    let script = "date +%s.%N; stat -c %.3Y $0";
    let timed = format!(
        "echo $EPOCHREALTIME; sbatch --parsable {AZURE} {options} -o ~/slurm-%j.out --wrap '{script}'; echo $EPOCHREALTIME"
    );
    let said = sandbox.user1().ok(&timed);
    let [called, job, returned] = said.lines().collect::<Vec<_>>()[..] else {
        panic!("{said}");
    };
    sleep(Duration::from_millis(1500));
    let at_the_gate = wait_for("the job", 120, || {
        let output = sandbox
            .in_azure()
            .run(&format!("cat slurm-{job}.out"))
            .stdout;
        let (began, launched) = output.split_once('\n')?;
        Some(milliseconds(began)? - milliseconds(launched)?)
    });
    milliseconds(returned).unwrap() - milliseconds(called).unwrap() + at_the_gate
}

pub fn warm_job_and_result() {
    let sides = sides(Sandbox::builder);
    for (kind, rounds, target) in [("Cold", 1, 0.0), ("Warm", 20, 300.0)] {
        println!("{kind} job, home of 12,000 files: to the first line, without Slurm's own wait");
        if let Some((ours, earlier)) = race(&sides, rounds, own_time) {
            judge("ms more", ours - earlier, target);
        }
    }

    println!("A small result: from the job's last line to its arrival at the site");
    let user = sides[0].1.user1();
    let arrival = |_| {
        let job =
            format!("sbatch -Q --wait --pull {AZURE} -D project1 --wrap 'date +%s.%N >result'");
        let times = user.ok(&format!(
            "{job} && cat project1/result && stat -c %.3Z project1/result"
        ));
        let (written, arrived) = times.split_once('\n').unwrap();
        milliseconds(arrived).unwrap() - milliseconds(written).unwrap()
    };
    let sample = Sample((0..10).map(arrival).collect());
    show("with --pull", &sample);
    judge("ms", sample.median(), 1000.0);
}

pub fn array() {
    println!(
        "An array of {TASKS} tasks of `true` on two warm machines of 16 cores, home of 12,000 files"
    );
    let queue = "queues: {eus-test: {size: Standard_D16s_v5, cores: 16, memory: 16G, machines: 2, warm_machines: 2}}";
    let sides = sides(|| {
        Sandbox::builder()
            .yaml(queue)
            .slurm_conf("SlurmdParameters=config_overrides")
    });
    let times = race(&sides, 1, |sandbox| {
        let user = sandbox.user1();
        wait_until("the machines are up", 120, || {
            user.ok("sinfo -h -p eus-test -o %t") == "idle\n"
        });
        let (job, called) = submit(
            &user,
            &format!("-t1 --array=1-{TASKS} -D project1 --wrap 'date +%s.%N'"),
        );
        wait_until("the array has ended", 1800, || {
            user.ok("squeue -h").is_empty()
        });
        let ends = sandbox
            .in_azure()
            .ok(&format!("sort -n project1/slurm-{job}_*.out"));
        assert_eq!(ends.lines().count(), TASKS);
        milliseconds(ends.lines().last().unwrap()).unwrap() - called
    });
    if let Some((ours, earlier)) = times {
        judge("times as long", ours / earlier, 1.2);
    }
}
