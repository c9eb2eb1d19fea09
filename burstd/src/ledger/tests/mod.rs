//! The ledger's promises, with attempts made up to the second.

mod overdraft;

use azburst_model::{CreditClaim, Job, JobId, JobState};
use azburst_planner::{Fault, Machine, Phase, Reason, Retirement, Ruling, Source, State, offers};
use azburst_policy::credit::{Balance, Credit};
use azburst_policy::{Config, Dollars};
use azburst_slurm::AttemptRecord;
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::azure::prices::MachineType;

struct Books {
    config: Config,
    ledger: Ledger,
    began: Timestamp,
    _folder: tempfile::TempDir,
}

impl Books {
    fn with(credit: i64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::parse(include_str!("../../../../azburst.yaml.example")).unwrap();
        config.burstd.state_dir = folder.path().into();
        Ledger::create(&config).unwrap();
        let ledger = Ledger::open(&config).unwrap();
        let grant = Change::Grant(Credit::Limited(credit));
        ledger.change("AZR_test", grant, "root", "").unwrap();
        Self {
            began: ledger.coverage().unwrap().0,
            config,
            ledger,
            _folder: folder,
        }
    }

    fn at(&self, seconds: i64) -> Option<Timestamp> {
        Some(self.began + SignedDuration::from_secs(seconds))
    }

    /// Two cores, after four minutes of waiting for the machine.
    fn attempt(&self, job: u32, seconds: i64) -> AttemptRecord {
        AttemptRecord {
            id: JobId(job),
            job: job.to_string(),
            name: "job'; --".into(),
            user: "user1".into(),
            uid: 2001,
            account: "azr_test".into(),
            partitions: vec!["eus-test".into()],
            state: "COMPLETED".into(),
            exit_code: "0:0".into(),
            nodes: Some("eus-test-1".into()),
            cores: 2,
            submitted: self.at(0),
            started: self.at(240),
            ended: self.at(240 + seconds),
            seconds_run: Some(seconds.unsigned_abs()),
            working_directory: "/home/user1".into(),
            ..AttemptRecord::default()
        }
    }

    fn charge(&self, attempts: &[AttemptRecord]) -> Vec<u64> {
        let charges = self.ledger.write(|l| l.charge(&self.config, attempts));
        let charges = charges.unwrap().into_iter();
        charges.map(|charge| charge.core_minutes.count()).collect()
    }

    /// What is left, and what is reserved.
    fn balance(&self) -> (Credit, u64) {
        let balance = Balance::of("azr_test", &self.ledger.balances().unwrap());
        (balance.left, balance.reserved.count())
    }

    fn job(&self, id: u32, state: JobState) -> Job {
        Job {
            id: JobId(id),
            label: azburst_model::JobLabel::Whole(JobId(id)),
            uid: 2001,
            state,
            partitions: vec!["eus-test".into()],
            nodes: vec!["eus-test-1".parse().unwrap()],
            node_list: "eus-test-1".into(),
            user: "user1".into(),
            batch: true,
            account: "azr_test".into(),
            cores: 2,
            submitted: self.at(0),
            started: self.at(240),
            ..Job::default()
        }
    }

    /// Returns the jobs that are refused.
    fn see(&self, jobs: &[Job], ended: &[Job]) -> Vec<u32> {
        let state = State::new(&self.config);
        let refused =
            self.ledger
                .sync_reservations(&self.config, &state, [jobs, ended], self.began);
        let refused = refused
            .unwrap()
            .into_iter()
            .filter(|(_, ruling)| *ruling == Ruling::Refused);
        refused.map(|(job, _)| job.0).collect()
    }

    fn admits(&self, whole: &[Job]) -> bool {
        let claims = CreditClaim::of_whole(&whole[0], whole);
        self.ledger.admit(&self.config, &claims).unwrap().is_none()
    }

    /// eus-test-1's machine, as burstd's state has it after `change`.
    fn note_machine(&self, change: impl FnOnce(&mut Machine)) {
        let (name, queue) = self.config.queues.first_key_value().unwrap();
        let (vm, offer) = ("vm".parse().unwrap(), offers(queue).next().unwrap());
        let mut machine = Machine::new(vm, name.node(1), name.clone(), offer, self.began);
        change(&mut machine);
        let mut state = State::new(&self.config);
        state.machines.insert(machine.vm.clone(), machine.into());
        self.ledger
            .note_machines(&self.config, &state, self.began)
            .unwrap();
    }
}

#[test]
fn five_minutes_on_two_cores_is_10_and_a_second_more_is_12_however_often_it_is_read() {
    let books = Books::with(100);
    let attempts = [books.attempt(1, 300), books.attempt(2, 301)];
    assert_eq!(books.charge(&attempts), [10, 12]);
    assert!(books.charge(&attempts).is_empty());
    assert_eq!(books.balance(), (Credit::Limited(78), 0));

    let kept = books.ledger.charges(JobId(1), Some(2001)).unwrap();
    assert_eq!(kept[0].attempt, attempts[0]);
    assert_eq!(kept[0].dollars, Some(Dollars::from_millionths(8_000)));
    assert!(
        books
            .ledger
            .charges(JobId(1), Some(2002))
            .unwrap()
            .is_empty()
    );
}

#[test]
fn a_weight_multiplies_the_charge_and_leaves_the_dollars() {
    let mut books = Books::with(100);
    books.config.queues.get_mut("eus-test").unwrap().weight = 3.try_into().unwrap();
    assert_eq!(books.charge(&[books.attempt(1, 300)]), [30]);
    let kept = books.ledger.charges(JobId(1), None).unwrap();
    assert_eq!(kept[0].dollars, Some(Dollars::from_millionths(8_000)));
}

#[test]
fn a_step_that_is_recorded_late_is_charged_and_one_that_is_purged_is_not_refunded() {
    let books = Books::with(100);
    let with_step = [books.attempt(1, 60)];
    let mut without = with_step.clone();
    without[0].seconds_run = None;
    assert_eq!(books.charge(&without), [0]);
    assert_eq!(books.charge(&with_step), [2]);
    assert!(books.charge(&without).is_empty());
    assert_eq!(books.balance().0, Credit::Limited(98));
}

#[test]
fn with_no_step_only_a_minute_and_more_on_a_ready_interactive_machine_is_charged() {
    let mut books = Books::with(100);
    let sql = "INSERT INTO machines VALUES
               ('vm', 'eus-test-1', 'eus-test', 's', 0, 2, 1, 1, ?1, ?1 + 240, NULL, NULL, NULL, 0, NULL, 1)";
    books.ledger.run(sql, [books.began.as_second()]).unwrap();
    let stepless = |books: &Books, job, seconds, state: &str| {
        books.charge(&[AttemptRecord {
            // Slurm leaves the start of an attempt that ends in CF where its wait began.
            started: books.at(0),
            seconds_run: None,
            state: state.into(),
            ..books.attempt(job, seconds)
        }])
    };
    assert_eq!(stepless(&books, 1, 300, "CANCELLED"), [0]);
    books.config.queues.get_mut("eus-test").unwrap().interactive = true;
    assert_eq!(stepless(&books, 2, 300, "TIMEOUT"), [10]);
    assert_eq!(stepless(&books, 3, 30, "CANCELLED"), [0]);
    assert_eq!(stepless(&books, 4, 300, "NODE_FAIL"), [0]);
}

#[test]
fn attempts_at_the_site_under_way_or_from_before_the_ledger_are_not_charged() {
    let books = Books::with(100);
    let mut attempts = [1, 2, 3].map(|job| books.attempt(job, 60));
    (attempts[0].partitions, attempts[0].nodes) = (vec!["local".into()], Some("login".into()));
    attempts[1].ended = None;
    attempts[2].ended = books.at(-1);
    assert!(books.charge(&attempts).is_empty());
}

#[test]
fn credit_stays_reserved_from_the_start_until_the_charge_is_written() {
    let books = Books::with(200);
    let unseen = [books.job(2, JobState::Other("COMPLETED".into()))];
    books.see(&[books.job(1, JobState::Running)], &unseen);
    assert_eq!(books.balance(), (Credit::Limited(200), 120));
    assert_eq!(books.ledger.uncharged().unwrap(), [JobId(2)]);
    books.see(&[], &[]);
    assert_eq!(books.balance(), (Credit::Limited(200), 120));

    books.charge(&[books.attempt(1, 60), books.attempt(2, 1)]);
    books.see(&[], &unseen);
    assert_eq!(books.balance(), (Credit::Limited(196), 0));
}

#[test]
fn a_requeued_job_does_not_wait_for_credit_that_it_has_reserved_itself() {
    let books = Books::with(60);
    books.see(&[books.job(1, JobState::Completing)], &[]);
    books.see(&[books.job(1, JobState::Pending)], &[]);
    assert_eq!(books.balance().1, 0);
}

#[test]
fn an_attempt_keeps_the_price_of_its_day() {
    let mut books = Books::with(100);
    let queue = books.config.queues.get_mut("eus-test").unwrap();
    queue.dollars_per_hour = None;
    let of = MachineType {
        region: queue.region.clone(),
        size: queue.size.clone(),
    };
    let attempts = [books.attempt(1, 3600), books.attempt(2, 3600)];
    let day = day_of(attempts[0].ended.unwrap());
    let list = |day, millionths| {
        let price = Dollars::from_millionths(millionths);
        books.ledger.note_price(&of, false, day, price).unwrap();
    };
    list(day, 100_000);
    books.charge(&attempts[..1]);
    list(day.tomorrow().unwrap(), 500_000);
    books.charge(&attempts);
    for job in [1, 2] {
        let kept = books.ledger.charges(JobId(job), None).unwrap();
        assert_eq!(kept[0].dollars, Some(Dollars::from_millionths(100_000)));
    }
}

#[test]
fn a_transaction_that_fails_leaves_no_charge_and_no_debit() {
    let books = Books::with(100);
    let cut_short = books.ledger.write(|ledger| -> Result<()> {
        ledger.charge(&books.config, &[books.attempt(1, 60)])?;
        anyhow::bail!("cut short")
    });
    assert!(cut_short.is_err());
    assert_eq!(books.balance().0, Credit::Limited(100));
    assert_eq!(books.charge(&[books.attempt(1, 60)]), [2]);
}

#[test]
fn a_ledger_of_a_later_format_is_left_alone() {
    let books = Books::with(100);
    books
        .ledger
        .0
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let refusal = Ledger::open(&books.config).err().unwrap();
    assert!(format!("{refusal:#}").contains("later burstd (format 99)"));
}

#[test]
fn a_vm_is_unbilled_only_if_azure_cannot_have_started_it() {
    let failed = |source, code| Reason::CreateFailed(Fault::new(source, code, ""));
    for (reason, is_billed) in [
        (failed(Source::Operation, "OSProvisioningTimedOut"), true),
        (failed(Source::Operation, "SomethingNew"), true),
        (failed(Source::Network, ""), true),
        (Reason::Stopped("stopped".into()), true),
        (Reason::BootTimedOut, true),
        (failed(Source::Operation, "AllocationFailed"), false),
        (failed(Source::Http(409), "SkuNotAvailable"), false),
    ] {
        let (books, shown) = (Books::with(0), reason.to_string());
        let (at, ready) = (books.began, None);
        books.note_machine(|machine| {
            machine.phase = Phase::Deleting(Retirement { reason, at, ready })
        });
        let spending = books.ledger.spending(at, books.at(3600).unwrap()).unwrap();
        let dollars = Vec::from_iter(spending.iter().map(|one| one.dollars.millionths()));
        assert_eq!(
            dollars,
            Vec::from_iter(is_billed.then_some(96_000)),
            "{shown}"
        );
    }
}

#[test]
fn a_users_jobs_in_a_period_are_summed_by_job_and_take_the_state_of_their_last_attempts() {
    let books = Books::with(1000);
    let mut all = [(1, 60), (1, 120), (3, 60), (4, 60), (5, 60), (6, 6000)]
        .map(|(job, ran)| books.attempt(job, ran));
    (all[0].state, all[1].submitted) = ("NODE_FAIL".into(), books.at(1));
    (all[2].job, all[3].job, all[3].state) = ("3_1".into(), "3_2".into(), "FAILED".into());
    all[4].uid = 2002;
    books.charge(&all);
    let jobs = books
        .ledger
        .jobs_of(2001, [books.began, books.at(1000).unwrap()], 10);
    let rows = jobs.unwrap().into_iter().map(|job| {
        format!(
            "{} {} {} {}",
            job.job,
            job.state,
            job.core_minutes,
            job.dollars.unwrap().millionths()
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [
            "1 COMPLETED 6 core-minutes 4800",
            "3 FAILED 4 core-minutes 3200"
        ]
    );
}
