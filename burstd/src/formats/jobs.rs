//! The sample of what waiting jobs carry through an upgrade: tickets, holds and burstd's notes.

use azburst_model::{Job, Mark, WaitMethod};
use azburst_policy::SlurmRelease;
use azburst_policy::credit::{Balance, Credit, split_hold};
use azburst_slurm::{JobFilter, Slurm};
use jiff::Timestamp;

use super::example;
use azburst_planner::{Action, AzureView, MARK, SlurmChange, SlurmView, State, plan};

const RELEASE: SlurmRelease = SlurmRelease::new(24, 11);

fn slurm() -> Slurm {
    Slurm::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/formats/bin"))
}

fn jobs() -> Vec<Job> {
    slurm()
        .with_release(RELEASE)
        .jobs(JobFilter::Pending)
        .unwrap()
}

fn job(id: u32) -> Job {
    jobs().into_iter().find(|job| job.id.0 == id).unwrap()
}

/// The holds that burstd makes and lifts when each account has this much.
fn holds_changed_with(left: Credit) -> Vec<String> {
    let config = example();
    let mut state = State::new(&config);
    let balance = |account| Balance {
        left,
        ..Balance::of(account, &[])
    };
    state.run.balances = Some(["azr_test", "poor"].map(balance).into());
    let slurm = SlurmView {
        release: RELEASE,
        nodes: Default::default(),
        jobs: jobs(),
    };
    let (azure, now) = (AzureView::default(), Timestamp::UNIX_EPOCH);
    let mut changes = Vec::new();
    for action in plan(&config, Some(&slurm), &azure, &state, now) {
        match action {
            Action::Slurm(SlurmChange::Hold(hold)) => {
                changes.extend(hold.jobs.iter().map(|job| format!("hold {job}")))
            }
            Action::Slurm(SlurmChange::ReleaseHold {
                jobs,
                admin_comment,
            }) => changes.extend(jobs.iter().map(|j| format!("lift {j}: {admin_comment}"))),
            _ => {}
        }
    }
    changes.sort();
    changes
}

#[test]
fn version_1_tickets_are_found_with_their_holds_and_give_the_comments_back() {
    let listed = slurm().jobs(JobFilter::Mine).unwrap();
    let ticketed = listed.iter().filter_map(|job| {
        let (Mark { ticket, way, .. }, comment) = Mark::taken_from(&job.comment)?;
        assert_eq!(way, WaitMethod::Held);
        let (host, pid, issued) = (ticket.host(), ticket.pid(), ticket.issued());
        let (job, for_push) = (job.label, job.is_held_by_user());
        Some(format!(
            "{job} {host} {pid} {issued} {for_push} ({comment})"
        ))
    });
    assert_eq!(
        Vec::from_iter(ticketed),
        [
            "9 login 370 2026-12-30T03:51:27.227Z true ()",
            "10 login 543 2026-12-30T03:52:28.139Z true (my note)",
            "11 login 540 2026-12-30T03:52:28.249Z false ()",
        ]
    );
}

#[test]
fn version_1_holds_for_credit_are_known_as_burstds_own() {
    // Job 11 still waits for its push.
    let lifted = holds_changed_with(Credit::Unlimited);
    assert_eq!(lifted, ["lift 15: asked for by the dean"]);
    // Jobs 11 and 15 are held for credit already, and the other two only for their pushes.
    let held = holds_changed_with(Credit::Limited(0));
    assert_eq!(held, ["hold 10_[1-3]", "hold 9"]);
}

#[test]
fn version_1_notes_give_their_reasons_and_the_count_of_cores() {
    let why = "the account poor lacks the credit to run it to its time limit on 1 core";
    assert_eq!(split_hold(&job(11).admin_comment), ("".into(), Some(why)));

    // Slurm shows one core, so the two can come only from the note.
    let mut whole = job(15);
    assert!(std::mem::take(&mut whole.exclusive));
    let ask = whole.ask(&example()).unwrap();
    assert_eq!((whole.cores, ask.cores), (1, 2));

    let paused = job(14).admin_comment;
    let cause = paused.strip_prefix(MARK).unwrap();
    assert!(cause.starts_with("the subscription's quota"), "{cause}");
    assert_eq!(split_hold(&paused).1, None);
}
