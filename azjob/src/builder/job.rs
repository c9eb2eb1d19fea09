//! A job on one queue: the answers, with that queue's defaults for what they leave open.

use std::collections::BTreeMap;

use azburst_policy::Period;
use azburst_policy::credit::Ask;
use azburst_policy::limits::{self, Breach};
use azburst_policy::request::{Account, GpuAsk, MachineRange, Memory, Per, Request, TimeLimit};

use super::answers::{self, Answers};
use super::form::Kind;
use crate::catalog::{Catalog, Entry};

const CLEAN_UP_TIME: Period = Period::from_minutes(10);

pub struct JobSpec<'a> {
    pub answers: Answers,
    pub catalog: &'a Catalog,
    pub entry: &'a Entry,
    pub account: String,
    /// On all its machines.
    pub cores: u32,
    pub machines: u32,
    pub time: Period,
    /// It counts only if the job has a partition to try first.
    pub burst_after: Period,
}

/// What a field means when it is left empty, by its name.
pub fn defaults(kind: Kind, entry: Option<&Entry>) -> BTreeMap<&'static str, String> {
    let mut defaults = answers::defaults(kind);
    if let Some(entry) = entry {
        let wait = entry.queue.burst_after.unwrap_or_default();
        defaults.extend([
            ("account", default_account(entry)),
            ("cores", default_cores(kind, entry).to_string()),
            ("time", default_time(kind, entry).to_string()),
            ("burst-after", wait.minutes().to_string()),
        ]);
    }
    defaults
}

fn default_account(entry: &Entry) -> String {
    entry.queue.accounts.first().cloned().unwrap_or_default()
}

fn default_cores(kind: Kind, entry: &Entry) -> u32 {
    match kind {
        Kind::Openmp | Kind::Mpi => entry.queue.cores,
        _ => 1,
    }
}

fn default_time(kind: Kind, entry: &Entry) -> Period {
    match kind {
        Kind::CleanUp => entry.queue.default_time().min(CLEAN_UP_TIME),
        _ => entry.queue.default_time(),
    }
}

/// Only MPI's ranks can be on several.
pub fn most_machines(kind: Kind, entry: &Entry) -> u32 {
    match kind {
        Kind::Mpi => entry.queue.machines_per_job,
        _ => 1,
    }
}

impl<'a> JobSpec<'a> {
    pub fn on(entry: &'a Entry, answers: &Answers, catalog: &'a Catalog) -> Self {
        let (kind, queue) = (answers.kind, &entry.queue);
        let cores = answers.cores.unwrap_or(default_cores(kind, entry));
        Self {
            answers: answers.clone(),
            catalog,
            entry,
            account: answers.account.clone().unwrap_or(default_account(entry)),
            cores,
            machines: cores.div_ceil(queue.cores).min(most_machines(kind, entry)),
            time: answers.time.unwrap_or(default_time(kind, entry)),
            burst_after: answers
                .burst_after
                .or(queue.burst_after)
                .unwrap_or_default(),
        }
    }

    /// With the same cores and time limit on each queue that can run it, its own first.
    pub fn on_each_queue(&self) -> Vec<Self> {
        let same = Answers {
            cores: Some(self.cores),
            time: Some(self.time),
            ..self.answers.clone()
        };
        let queues = self.catalog.queues.iter();
        let mut jobs = Vec::from_iter(queues.map(|entry| Self::on(entry, &same, self.catalog)));
        jobs.retain(|job| job.breaches().is_empty());
        jobs.sort_by_key(|job| (job.entry.name != self.entry.name, job.entry.queue.gpus > 0));
        jobs
    }

    pub fn breaches(&self) -> Vec<Breach> {
        limits::judge(&self.request(), &self.entry.queue)
    }

    /// Tasks, and the cores of each.
    pub fn layout(&self) -> (u32, u32) {
        match self.answers.kind {
            Kind::Mpi => (self.cores, 1),
            _ => (1, self.cores),
        }
    }

    /// Whether its account is taken to be below one of the queue's, since Slurm's tree is not known.
    ///
    /// A queue that lists the account is never passed over for such a guess.
    pub fn is_account_assumed(&self) -> bool {
        let lists_it = |entry: &Entry| {
            let mut accounts = entry.queue.accounts.iter();
            accounts.any(|it| it.eq_ignore_ascii_case(&self.account))
        };
        let is_named = (self.answers.queue.as_ref())
            .is_some_and(|name| name.eq_ignore_ascii_case(self.entry.name.as_str()));
        self.catalog.rules.sub_accounts.is_none()
            && !lists_it(self.entry)
            && (is_named || !self.catalog.queues.iter().any(lists_it))
    }

    fn slurm_account(&self) -> Account {
        let known = self.catalog.rules.sub_accounts.as_ref();
        let below = known.and_then(|it| it.get(&self.entry.name));
        let is_below = below.is_some_and(|it| it.contains(&self.account.to_lowercase()));
        let mut account = Account::named(&self.account);
        if is_below || self.is_account_assumed() {
            account.parents.clone_from(&self.entry.queue.accounts);
        }
        account
    }

    /// What the plugin will read from the script's directives.
    fn request(&self) -> Request {
        let ((tasks, cores_per_task), gpus) = (self.layout(), self.answers.gpus);
        Request {
            interactive: self.answers.kind == Kind::Lab,
            account: Some(self.slurm_account()),
            time: Some(TimeLimit::Limited(self.time)),
            machines: Some(MachineRange {
                least: self.machines,
                most: Some(self.machines),
            }),
            tasks: Some(tasks),
            cores_per_task: (cores_per_task > 1).then_some(cores_per_task),
            memory: self.answers.memory.map(Memory::PerMachine),
            gpus: Vec::from_iter((gpus > 0).then(|| GpuAsk {
                option: format!("--gpus-per-node={gpus}"),
                per: Per::Machine,
                kind: None,
                count: gpus.into(),
            })),
            ..Request::default()
        }
    }

    /// For an array, one task's.
    pub fn ask(&self) -> Ask {
        Ask::of(&self.request(), &self.entry.name, &self.entry.queue).expect("a job has an account")
    }
}
