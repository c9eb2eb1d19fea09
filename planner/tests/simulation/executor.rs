//! Carries a plan out on the two models, and checks each step against what must always hold.

use azburst_model::{
    GateNote, Job, JobCommand, JobId, JobSetting, JobState, Mark, Selection, VmName,
};
use azburst_planner::{
    Alert, AzureCall, Condition, EVACUATION_LEAD, Event, Executor, Fault, SlurmChange,
    SlurmCommand, SlurmView, Source,
};
use azburst_policy::NodeName;
use azburst_policy::credit::split_hold;

use crate::azure::Agent;
use crate::world::{ROUND, Verdict, World};

pub struct Acting<'a, 'w> {
    pub world: &'a mut World<'w>,
    /// What the plan was made from.
    pub reading: Option<&'a SlurmView>,
    pub verdict: Verdict,
}

impl Acting<'_, '_> {
    /// Whether burstd lives to take one more step.
    fn goes_on(&mut self) -> bool {
        let world = &mut *self.world;
        match world.steps_to_crash {
            Some(0) => {
                world.note(|| "* burstd crashes".into());
                world.steps_to_crash = None;
                world.kill_burstd(4);
            }
            steps => world.steps_to_crash = steps.map(|steps| steps - 1),
        }
        world.daemon.is_some() && self.verdict.is_ok()
    }

    fn judge(&mut self, verdict: Verdict) {
        self.verdict = self.verdict.clone().and(verdict);
    }
}

impl Executor for Acting<'_, '_> {
    fn save(&mut self) -> bool {
        let world = &mut *self.world;
        let has_room = world.now >= world.disk_full_until;
        if has_room {
            world.disk = world.daemon.as_ref().map(|daemon| daemon.state.clone());
        }
        has_room
    }

    fn call_azure(&mut self, call: AzureCall) {
        if self.goes_on() {
            let verdict = self.world.call(call);
            self.judge(verdict);
        }
    }

    fn withhold_create(&mut self, vm: VmName) {
        let now = self.world.now;
        if let Some(daemon) = &mut self.world.daemon {
            daemon.inbox.push((now, Event::Put(vm, None)));
        }
    }

    fn refuse_credit(&mut self, jobs: &[Job]) -> Vec<Job> {
        let slurm = &mut self.world.slurm;
        let mut is_refused = |job: &&Job| {
            let has_nodes = slurm
                .jobs
                .get(&job.id)
                .is_some_and(|work| !work.job.is_pending());
            !has_nodes || slurm.ledger.refuse(job.id)
        };
        jobs.iter().filter(|job| is_refused(job)).cloned().collect()
    }

    fn change_slurm(&mut self, change: &SlurmChange) {
        let verdict = self.world.permit(change, self.reading);
        self.judge(verdict);
        let _: Result<(), ()> = change.send(|command| {
            if !self.goes_on()
                || self.world.now < self.world.slurm.down_until
                || self.world.is_lost()
            {
                return Err(());
            }
            let verdict = self.world.command(command);
            self.judge(verdict);
            Ok(())
        });
    }

    fn alert(&mut self, alert: &Alert) {
        self.world.alerts.push(alert.message.clone());
    }
}

impl World<'_> {
    /// Whether burstd had a reason for this change, by what it had read.
    fn permit(&self, change: &SlurmChange, reading: Option<&SlurmView>) -> Verdict {
        let spare = |node| self.spare_healthy(node, reading);
        match change {
            SlurmChange::PowerDown { nodes, .. } => nodes.iter().try_for_each(spare),
            SlurmChange::Requeue(jobs) => match jobs
                .iter()
                .find(|job| job.nodes.iter().all(|node| spare(node).is_err()))
            {
                Some(job) => Err(format!("job {} was requeued with no notice", job.id)),
                None => Ok(()),
            },
            SlurmChange::Hold(hold) => {
                let mut jobs = hold.requeue.iter();
                match jobs.find(|job| self.slurm.ledger.has_passed(job.id)) {
                    Some(job) => Err(format!(
                        "job {} was stopped with its credit reserved",
                        job.id
                    )),
                    None if self.slurm.ledger.credit().is_none() && hold.requeue.is_empty() => {
                        Err("a job was held though credit is unlimited".into())
                    }
                    None => Ok(()),
                }
            }
            SlurmChange::Cancel { .. } => Err("a job that can be requeued was cancelled".into()),
            SlurmChange::Move { .. } => Err("a job that is for Azure alone was moved".into()),
            SlurmChange::Relaunch(_) => Err("a job whose launch never failed was released".into()),
            SlurmChange::Nodes { .. }
            | SlurmChange::Annotate { .. }
            | SlurmChange::StartNow(_)
            | SlurmChange::ForbidRequeue(_)
            | SlurmChange::ReleaseHold { .. } => Ok(()),
        }
    }

    fn command(&mut self, command: SlurmCommand) -> Verdict {
        match command {
            SlurmCommand::Nodes(nodes, change) => nodes.iter().try_for_each(|node| {
                if !self.slurm.slots.contains_key(node) {
                    return Err(format!("{node} is not ours, and was changed"));
                }
                self.slurm.change(node, change, self.now);
                Ok(())
            }),
            SlurmCommand::Update(jobs, setting) => self
                .select(jobs)
                .iter()
                .try_for_each(|job| self.update(job, setting)),
            SlurmCommand::Jobs(jobs, command) => self
                .select(jobs)
                .iter()
                .try_for_each(|job| self.order(job, command)),
            SlurmCommand::Notify(..) => Ok(()),
        }
    }

    fn select(&mut self, jobs: &[Selection]) -> Vec<JobId> {
        jobs.iter()
            .flat_map(|some| self.slurm.select(some))
            .collect()
    }

    fn update(&mut self, id: &JobId, setting: JobSetting) -> Verdict {
        let Some(work) = self.slurm.jobs.get_mut(id) else {
            return Ok(());
        };
        match setting {
            JobSetting::AdminComment(text) => {
                (work.job.admin_comment, work.job.gate_note) = GateNote::split(text)
            }
            JobSetting::MayRequeue(may) => work.job.may_requeue = may,
            JobSetting::StartIn(0) if Mark::in_comment(&work.job.comment).is_some() => {
                return Err(format!("job {id} was let go without its files"));
            }
            JobSetting::StartIn(0) => self.slurm.start_now(*id),
            other => return Err(format!("job {id} was given {other:?}")),
        }
        Ok(())
    }

    fn order(&mut self, id: &JobId, command: JobCommand) -> Verdict {
        let Some(work) = self.slurm.jobs.get_mut(id) else {
            return Ok(());
        };
        let job = &mut work.job;
        match command {
            JobCommand::Hold => (job.held, job.reason) = (true, "JobHeldAdmin".into()),
            JobCommand::Release if job.held && split_hold(&job.admin_comment).1.is_none() => {
                return Err(format!(
                    "job {id} was released from a hold that was not burstd's"
                ));
            }
            JobCommand::Release => (job.held, job.reason) = (false, String::new()),
            JobCommand::Requeue if !job.may_requeue => {}
            JobCommand::Requeue => self.slurm.requeue(*id, self.now),
            other => return Err(format!("job {id} was given {other:?}")),
        }
        Ok(())
    }

    /// A job that starts after the reading may be requeued. One that burstd saw running may not.
    fn spare_healthy(&self, node: &NodeName, reading: Option<&SlurmView>) -> Verdict {
        let seen_running = |id: &JobId| {
            let mut jobs = reading.iter().flat_map(|reading| &reading.jobs);
            jobs.any(|job| job.id == *id && job.state == JobState::Running)
        };
        let registered = self.slurm.slots.get(node).and_then(|s| s.slurmd.as_ref());
        match registered.and_then(|(vm, _)| self.busy_with(vm).find(seen_running)) {
            // A machine that was already given up can still take a job in the moment before that.
            Some(job) if !self.was_late(node) => Err(format!("job {job} was requeued for nothing")),
            _ => Ok(()),
        }
    }

    fn was_late(&self, node: &NodeName) -> bool {
        let mut machines = self.daemon.iter().flat_map(|daemon| daemon.state.all());
        machines.any(|m| m.node == *node && !m.was_ready() && m.exists() && !m.is_live())
    }

    fn busy_with(&self, vm: &VmName) -> impl Iterator<Item = JobId> {
        let healthy = self.azure.instances.get(vm).is_some_and(|instance| {
            matches!(instance.agent, Agent::Serving(_))
                && matches!(
                    instance.vm.condition,
                    Condition::Running | Condition::Ailing(_)
                )
                && instance.eviction.is_none()
                && (instance.maintenance).is_none_or(|at| at > self.now + EVACUATION_LEAD + ROUND)
        });
        self.slurm.jobs_on(vm).filter(move |_| healthy)
    }

    fn call(&mut self, call: AzureCall) -> Verdict {
        let arrives = self.now >= self.arm_down_until && !self.is_lost();
        let answered = arrives && !self.is_lost();
        let (now, delay) = (self.now, if answered { self.rng.u64(..5) } else { 30 });
        if let AzureCall::Delete(vm) = &call
            && let Some(job) = self.busy_with(vm).next()
        {
            return Err(format!("{vm} was deleted under job {job}"));
        }
        if let AzureCall::Put(vm) = &call
            && !self
                .disk
                .as_ref()
                .is_some_and(|disk| disk.machines.contains_key(vm))
        {
            return Err(format!("{vm} was asked for before it was on the disk"));
        }
        fn answer<T>(answered: bool, result: Result<T, Fault>) -> Result<T, Fault> {
            let silence = Fault::new(Source::Network, "", "timed out");
            if answered { result } else { Err(silence) }
        }
        let (azure, daemon) = (&mut self.azure, self.daemon.as_mut().unwrap());
        let event = match call {
            AzureCall::List => Event::Listed(answer(answered, Ok(azure.list(now)))),
            AzureCall::Sweep => {
                let nics = azure.leftovers.iter().map(|(nic, _)| nic.clone());
                Event::Swept(answer(answered, Ok(nics.collect())))
            }
            AzureCall::Remove(nic) => {
                if arrives {
                    azure.remove(&nic, now);
                }
                return Ok(());
            }
            AzureCall::Inspect(vm) => {
                let condition = azure.instances.get(&vm).map(|i| i.vm.condition.clone());
                Event::Inspected(vm, answer(answered, Ok(condition)))
            }
            AzureCall::Put(vm) => {
                let put = arrives.then(|| azure.put(&daemon.state.machines[&vm], now));
                let result = answer(answered, put.unwrap_or(Ok(())));
                daemon.following.extend(result.is_ok().then(|| vm.clone()));
                Event::Put(vm, Some(result))
            }
            AzureCall::Tag(vm) => {
                let result = arrives.then(|| azure.tag(&vm));
                Event::Tagged(vm, answer(answered, result.unwrap_or(Ok(()))))
            }
            AzureCall::Delete(vm) => {
                if arrives && azure.delete(&vm, now) && answered {
                    daemon.following.insert(vm);
                    return Ok(());
                }
                daemon.following.remove(&vm);
                Event::Deleted(vm, answer(answered, Ok(())))
            }
        };
        daemon.inbox.push((now + delay, event));
        Ok(())
    }
}
