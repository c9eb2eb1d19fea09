//! Runs each batch of copies in a process of its user's.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use crate::pushes::Doing;
use azburst_model::JobId;
use azburst_policy::passwd::User;
use azburst_policy::{Config, RegionName};

use super::Mover;
use super::freshness::{Freshness, WholePush};
use super::queue::{Lane, Queue};
use crate::socket::{read_message, write_message};
use crate::work::{Answer, Batch, Update, Work};

/// A transfer runs as its user, who can forge its messages, so their length is limited.
const LONGEST_UPDATE: u64 = 64 << 20;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub enum Event<'a> {
    Progress(&'a Doing),
    Ended(&'a Answer),
}

pub struct Waiter {
    pub work: Work,
    /// For a push at the gate: the job, and when it became eligible.
    pub for_job: Option<(JobId, Instant)>,
    /// The ages in the work are counted up to this time.
    pub asked: Instant,
    pub on_event: Box<dyn Fn(Event) + Send>,
}

impl Waiter {
    pub fn new(work: Work, on_event: impl Fn(Event) + Send + 'static) -> Self {
        Self {
            work,
            for_job: None,
            asked: Instant::now(),
            on_event: Box::new(on_event),
        }
    }
}

#[derive(Default)]
pub struct Transfers {
    queue: Queue<Waiter>,
    pub freshness: Freshness,
    /// For each lane, a count that grows while its transfers make progress.
    pub progress_counts: BTreeMap<Lane, u64>,
}

impl Transfers {
    fn count_progress(&mut self, lane: &Lane, steps: u64) {
        *self.progress_counts.entry(lane.clone()).or_default() += steps;
    }
}

impl Mover {
    pub fn transfer(&'static self, uid: u32, region: RegionName, waiter: Waiter) {
        let lane = Lane::of(uid, region, &waiter.work);
        self.transfers.lock().queue.add(lane, waiter);
        self.begin_transfers();
    }

    fn begin_transfers(&'static self) {
        let mut transfers = self.transfers.lock();
        while let Some((lane, mut waiters)) = transfers.queue.begin() {
            for waiter in &mut waiters {
                match (&mut waiter.work, waiter.for_job) {
                    (Work::Push(push), Some((job, eligible))) => {
                        let freshness = &transfers.freshness;
                        push.whole_home = !freshness.covers(lane.uid, &lane.region, job, eligible);
                    }
                    (Work::Results(results), _) => results.age += waiter.asked.elapsed(),
                    _ => {}
                }
            }
            std::thread::spawn(move || self.serve(&lane, waiters));
        }
    }

    fn serve(&'static self, lane: &Lane, waiters: Vec<Waiter>) {
        let began = Instant::now();
        let mut answers = self.run_batch(lane, &waiters).unwrap_or_else(|error| {
            eprintln!("a transfer for uid {} failed: {error}", lane.uid);
            let why = format!("the copy on {} failed: {error}.", self.host);
            let will_retry = error.kind() != io::ErrorKind::PermissionDenied;
            vec![Answer::Failed { why, will_retry }]
        });
        // Works that share an outcome have one answer.
        answers.truncate(waiters.len());
        let is_whole =
            |waiter: &Waiter| matches!(&waiter.work, Work::Push(push) if push.whole_home);
        let mut transfers = self.transfers.lock();
        if let Some(Answer::Done { copied, .. }) = answers.first() {
            transfers.count_progress(lane, (copied.files > 0).into());
            if waiters.iter().any(is_whole) {
                let (took, copied) = (began.elapsed(), *copied);
                let push = WholePush {
                    began,
                    took,
                    copied,
                };
                transfers.freshness.pushed(lane.uid, &lane.region, push);
            }
        }
        transfers.queue.end(lane);
        drop(transfers);
        for (waiter, answer) in waiters.iter().zip(answers.iter().cycle()) {
            (waiter.on_event)(Event::Ended(answer));
        }
        self.begin_transfers();
    }

    fn run_batch(&self, lane: &Lane, waiters: &[Waiter]) -> io::Result<Vec<Answer>> {
        let settings = self.settings();
        let just_passed = self.transfers.lock().freshness.just_passed();
        let batch = Batch {
            just_passed,
            config: settings.text.clone(),
            region: lane.region.clone(),
            by_hand: self
                .users
                .lock()
                .get(&lane.uid)
                .is_some_and(|user| user.has_pushed_by_hand),
            works: waiters.iter().map(|waiter| waiter.work.clone()).collect(),
        };
        let mut child = start_as(lane.uid, &settings.config, "transfer")?;
        // It stays open, since a transfer ends when its mover has gone.
        let mut input = child.stdin.take().expect("it was asked for");
        let mut output = BufReader::new(child.stdout.take().expect("it was asked for"));
        let mut listen = || loop {
            match read_message(&mut output, LONGEST_UPDATE)? {
                Update::Progress(doing) => {
                    if doing != Doing::Starting {
                        self.transfers.lock().count_progress(lane, 1);
                    }
                    waiters
                        .iter()
                        .for_each(|waiter| (waiter.on_event)(Event::Progress(&doing)));
                }
                Update::Answers(answers) if !answers.is_empty() => return Ok(answers),
                Update::Answers(_) => return Err(io::Error::other("it gave no answer")),
            }
        };
        let answers = write_message(&mut input, &batch).and_then(|()| listen());
        // It is ours and not yet waited for, so this cannot reach another process.
        let _ = child.kill();
        let _ = child.wait();
        answers
    }
}

/// With the user's groups, and nothing of this process's environment but where the settings are.
pub(super) fn start_as(uid: u32, config: &Config, role: &str) -> io::Result<Child> {
    let user = User::from_uid(uid)?;
    let user = user.ok_or_else(|| io::Error::other(format!("it knows no user {uid}")))?;
    if user.uid == 0 {
        let why = "root's files are never copied. Submit as another user";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
    }
    let passed_on =
        ["SLURM_CONF", "AZBURST_CONFIG"].map(|name| Some((name, std::env::var_os(name)?)));
    Command::new("setpriv")
        // It tries a bare number as a name first, and that may be somebody else's.
        .args([format!("--reuid=+{uid}"), format!("--regid=+{}", user.gid)])
        .args(["--init-groups", "--inh-caps=-all", "--"])
        .arg(config.programs.bin_dir.join("azsync"))
        .args(["auto", role])
        .env_clear()
        .env("PATH", PATH)
        .env("USER", &user.name)
        .env("LOGNAME", &user.name)
        .env("HOME", &user.dir)
        .envs(passed_on.into_iter().flatten())
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
}
