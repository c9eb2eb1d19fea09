//! The self-test's steps, in their order.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use azburst_api::Client;
use azburst_api::machine::HEARTBEAT_PERIOD;
use azburst_api::status::{MachineState, MachineStatus};
use azburst_model::{Job, JobCommand, JobId, JobLabel, JobState, NodeChange, VmName};
use azburst_slurm::{JobFilter, Slurm};

use super::jobs::Jobs;
use super::observations::{Observations, Parts};
use super::say;
use crate::azure::Arm;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const ASK_AZURE_EVERY: Duration = Duration::from_secs(5);
/// For anything but a boot. A NIC that is left behind takes three minutes to become free.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct Trial<'a> {
    pub jobs: Jobs<'a>,
    pub slurm: Slurm,
    pub burstd: Client,
    pub arm: Arm,
    pub runtime: tokio::runtime::Runtime,
}

/// What has to be undone, however far the test got.
#[derive(Default)]
struct Made {
    folder: bool,
    job: Option<JobId>,
    vm: Option<VmName>,
    parts: Parts,
}

fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    let outcome = work();
    let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
    say(format_args!(
        "{verdict:<6} {:>6.1} s  {name}",
        began.elapsed().as_secs_f64()
    ));
    outcome
}

fn until<T>(
    timeout: Duration,
    pause: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        if let Some(found) = probe()? {
            return Ok(found);
        }
        ensure!(
            began.elapsed() < timeout,
            "it had not happened after {} s",
            timeout.as_secs()
        );
        std::thread::sleep(pause);
    }
}

impl Trial<'_> {
    pub fn run(&self) -> Result<()> {
        say(
            "If you interrupt it, its jobs end and the machine is deleted after the queue's idle time.\n",
        );
        let (mut made, mut seen) = (Made::default(), Observations::default());
        let outcome = self.exercise(&mut made, &mut seen);
        let cleared = self.clear(&mut made, &mut seen);
        self.runtime
            .block_on(seen.ask_azure(&self.arm, self.jobs.limits()));
        say(&seen);
        if made.folder {
            say(format_args!(
                "{} is left in the Azure home.",
                self.jobs.path().display()
            ));
        }
        match (outcome, cleared) {
            (Err(error), Err(also)) => bail!("{error:#}. And then: {also:#}"),
            (outcome, cleared) => outcome.and(cleared),
        }
    }

    fn exercise(&self, made: &mut Made, seen: &mut Observations) -> Result<()> {
        let jobs = &self.jobs;
        step("a folder is pushed", || jobs.push(&[("edited", "first")]))?;
        made.folder = true;
        let job = *made
            .job
            .insert(step("a job is submitted", || jobs.submit("first"))?);
        let vm = step("burstd asks for a machine", || {
            until(TIMEOUT, LOOK_EVERY, || {
                self.must_not_be_held(job)?;
                self.machine()
            })
        })?
        .vm;
        made.vm = Some(vm.clone());

        let boot = jobs.limits().boot_timeout.duration() + TIMEOUT;
        let mut asked = None::<Instant>;
        let mut booted_past = |states: &[MachineState]| {
            until(boot, LOOK_EVERY, || {
                if asked.is_none_or(|at| at.elapsed() > ASK_AZURE_EVERY) {
                    asked = Some(Instant::now());
                    let cluster = &jobs.config.cluster;
                    self.runtime
                        .block_on(seen.watch(&self.arm, cluster, &vm, &mut made.parts));
                }
                Ok((!states.contains(&self.living(&vm)?.state)).then_some(()))
            })
        };
        step(&format!("Azure creates {vm}"), || {
            booted_past(&[MachineState::Creating])
        })?;
        step("it joins, mounts and starts slurmd", || {
            booted_past(&[MachineState::Creating, MachineState::Booting])
        })?;

        let first = step("the job runs, and reads what was pushed", || {
            self.finish(job, &vm)?;
            let answers = jobs
                .answers("first")
                .context("the job's output is not on the file server")?;
            let read = answers.get("edited").map_or("", String::as_str);
            ensure!(
                read == "first",
                "the job read {read:?}. Does the machine mount the folder that azsync writes?"
            );
            Ok(answers)
        })?;
        seen.on_machine(&first);
        step("a new and an edited file are pushed", || {
            jobs.push(&[("edited", "second version"), ("new", "")])
        })?;
        let waited = step("a second job runs on the same machine", || {
            self.finish(*made.job.insert(jobs.submit("second")?), &vm)?;
            Ok(jobs
                .answers("second")?
                .get("waited")
                .and_then(|seconds| seconds.parse().ok()))
        })?;
        seen.cache(waited);
        step("a third job removes the folder", || {
            self.finish(*made.job.insert(jobs.submit_removal()?), &vm)
        })?;
        made.folder = false;
        let parts = until(HEARTBEAT_PERIOD * 3, LOOK_EVERY, || {
            let parts = self.living(&vm)?.boot_seconds;
            Ok(parts.and_then(|it| Some((it.azure, it.guest, it.slurm?))))
        });
        if let Ok((azure, guest, slurm)) = parts {
            say(format_args!(
                "\nOf the wait for the first job, Azure took {azure} s to start the kernel, the guest {guest} s to \
                 start slurmd, and Slurm {slurm} s to launch the job.\n"
            ));
        }
        ensure!(
            waited == Some(0),
            "a job on a warm machine did not see a push at once. Use the default home.mount.options"
        );
        match first.get("empty") {
            Some(folder) => bail!(
                "the shared folder {folder} is empty on the machine. Load it on the file server"
            ),
            None => Ok(()),
        }
    }

    fn clear(&self, made: &mut Made, seen: &mut Observations) -> Result<()> {
        if let Some(job) = made.job {
            // It has usually ended already.
            let _ = self
                .slurm
                .command(&[JobLabel::Whole(job)], JobCommand::Cancel);
        }
        let Some(vm) = &made.vm else { return Ok(()) };
        step("the machine is deleted", || {
            until(TIMEOUT, LOOK_EVERY, || {
                let machine = self.machine()?;
                if machine.iter().any(|it| it.state != MachineState::Deleting) {
                    // Slurm refuses this while the node is changing state, and it is asked again.
                    let node = [self.jobs.node.clone()];
                    let _ = self.slurm.change_nodes(&node, &NodeChange::PowerDown);
                }
                Ok(machine.is_none().then_some(()))
            })
        })
        .with_context(|| format!("{vm} may still be billing. See `burstd status`"))?;
        step("Azure has no VM, NIC or disk of it", || {
            let mut left = Vec::new();
            until(TIMEOUT, ASK_AZURE_EVERY, || {
                left = self.runtime.block_on(made.parts.remaining(&self.arm, vm))?;
                seen.left_behind(&left);
                Ok(left.is_empty().then_some(()))
            })
            .with_context(|| {
                format!(
                    "cannot confirm that nothing is left. Look in Azure for {vm} {}",
                    left.join(" ")
                )
            })
        })
    }

    fn machine(&self) -> Result<Option<MachineStatus>> {
        let machines = self.burstd.status()?.into_machines();
        Ok(machines
            .filter(|machine| machine.node == self.jobs.node)
            .min_by_key(|machine| machine.age_seconds))
    }

    /// The machine, or burstd's account of why it is no more.
    fn living(&self, vm: &VmName) -> Result<MachineStatus> {
        let machine = self.machine()?.filter(|machine| machine.vm == *vm);
        let machine = machine
            .with_context(|| format!("burstd gave the machine up. Its log says why, under {vm}"))?;
        match &machine.reason {
            Some(reason) => bail!("burstd gave the machine up: {reason}"),
            None => Ok(machine),
        }
    }

    fn must_not_be_held(&self, job: JobId) -> Result<()> {
        let status = self.burstd.status()?;
        let queue = status.queue(self.jobs.queue);
        if let Some(pause) = queue.and_then(|queue| queue.pause.as_ref()) {
            bail!("{} is paused: {}", self.jobs.queue, pause.reason);
        }
        match self.listed(job)?.first() {
            Some(job) if job.reason.starts_with("JobHeld") => {
                bail!("job {} is held: {}", job.id, job.admin_comment)
            }
            Some(_) => Ok(()),
            None => bail!("job {job} has left the queue"),
        }
    }

    fn listed(&self, job: JobId) -> Result<Vec<Job>> {
        Ok(self.slurm.jobs(JobFilter::Jobs(&[JobLabel::Whole(job)]))?)
    }

    fn finish(&self, job: JobId, vm: &VmName) -> Result<()> {
        let ended = until(TIMEOUT, LOOK_EVERY, || {
            let listed = self.listed(job)?;
            if listed
                .iter()
                .all(|job| matches!(job.state, JobState::Other(_)))
            {
                return Ok(Some(listed));
            }
            self.living(vm).map(|_| None)
        })?;
        match ended.first().map(|job| &job.state) {
            Some(JobState::Other(state)) if state != "COMPLETED" => {
                bail!("job {job} ended as {state}. See `azjob {job}`")
            }
            _ => Ok(()),
        }
    }
}
