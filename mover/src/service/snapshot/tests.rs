use super::*;

const NOW: i64 = 1_800_000_000;
const FAR: i64 = NOW + 520 * 7 * 86_400;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn config() -> Config {
    Config::parse(include_str!("../../../../azburst.yaml.example")).unwrap()
}

fn job(id: u32, state: &str, partition: &str) -> Job {
    Job {
        id: JobId(id),
        label: JobLabel::Whole(JobId(id)),
        name: "name".into(),
        state: state.into(),
        partitions: partition.split(',').map(String::from).collect(),
        ..Job::default()
    }
}

#[test]
fn a_release_undoes_our_own_wait_and_nobody_elses() {
    for (mark, state, reason, begins, expected) in [
        (
            "2:h:1:1::",
            "PENDING",
            "BeginTime",
            FAR,
            Some((Some(0), false)),
        ),
        (
            "2:h:1:1::",
            "PENDING",
            "JobHeldUser",
            FAR,
            Some((Some(0), false)),
        ),
        (
            "2:h:1:1:1800000090:",
            "PENDING",
            "BeginTime",
            FAR,
            Some((Some(90), false)),
        ),
        (
            "2:h:1:1:1700000000:",
            "PENDING",
            "BeginTime",
            FAR,
            Some((Some(0), false)),
        ),
        (
            "2:h:1:1::",
            "PENDING",
            "BeginTime",
            NOW + 3600,
            Some((None, false)),
        ),
        ("2:h:1:1::", "RUNNING", "None", NOW, Some((None, false))),
        ("2:h:1:1::", "COMPLETING", "None", FAR, None),
        (
            "2:h:1:1:held:",
            "PENDING",
            "JobHeldUser",
            NOW,
            Some((None, true)),
        ),
        ("1:h:1:1", "PENDING", "JobHeldUser", NOW, Some((None, true))),
        (
            "1:h:1:1",
            "PENDING",
            "JobHeldAdmin",
            NOW,
            Some((None, false)),
        ),
    ] {
        let jobs = [Job {
            comment: format!("mine [azsync{mark}]"),
            reason: reason.into(),
            eligible: Some(at(begins)),
            ..job(1, state, "eus-test")
        }];
        let config = config();
        let snapshot = JobSnapshot::of(&config, &jobs);
        let ready = snapshot.marked.keys().cloned().collect();
        let release = snapshot.releases(&ready, at(NOW)).into_keys().next();
        let comment = "mine";
        let expected = expected.map(|(start_in, lift_hold)| Release {
            comment,
            start_in,
            lift_hold,
        });
        assert_eq!(release, expected, "{mark} {state} {reason}");
    }
}

#[test]
fn results_are_fetched_when_the_parents_have_ended_or_slurm_needs_no_more() {
    for (parents, dependency, alive, fetched) in [
        ("", "", None, false),
        ("7", "afterok:7(unfulfilled)", Some("RUNNING"), false),
        ("7", "afterok:7(unfulfilled)", Some("COMPLETING"), false),
        ("7", "afterok:7(unfulfilled)", None, true),
        ("6-7", "afterok:7(unfulfilled)", Some("PENDING"), false),
        ("6-7", "", Some("RUNNING"), true),
        ("from7", "", Some("RUNNING"), true),
    ] {
        let mut jobs = vec![Job {
            comment: format!("[azsync2:h:1:1::{parents}]"),
            dependency: dependency.into(),
            ..job(9, "PENDING", "local")
        }];
        jobs.extend(alive.map(|state| job(7, state, "eus-test")));
        let config = config();
        let snapshot = JobSnapshot::of(&config, &jobs);
        assert_eq!(
            snapshot.fetchable().count(),
            usize::from(fetched),
            "{parents} {alive:?}"
        );
        let [claim] = &snapshot.claims(|_| false, at(NOW))[..] else {
            panic!()
        };
        assert_eq!(claim.awaits_parents, !parents.is_empty());
        assert!(claim.regions.is_empty() && claim.folders.is_empty());
    }
}

#[test]
fn a_dependant_is_adopted_only_if_its_parents_results_are_in_another_home() {
    for (parent, own, dependency, adopted) in [
        ("eus-test", "local", "afterok:7(unfulfilled)", true),
        (
            "eus-test",
            "local,eus-test",
            "afterany:7(unfulfilled)",
            true,
        ),
        ("local,eus-test", "local", "afterok:7(unfulfilled)", true),
        ("eus-test", "local", "singleton(unfulfilled)", true),
        ("eus-test", "local", "after:7(unfulfilled)", false),
        ("eus-test", "local", "afterok:8(unfulfilled)", false),
        ("eus-test", "eus-test", "afterok:7(unfulfilled)", false),
        ("local", "eus-test", "afterok:7(unfulfilled)", false),
        ("local", "local", "afterok:7(unfulfilled)", false),
    ] {
        let dependant = Job {
            dependency: dependency.into(),
            ..job(9, "PENDING", own)
        };
        let (config, jobs) = (config(), [job(7, "RUNNING", parent), dependant]);
        let found = JobSnapshot::of(&config, &jobs).unmarked(at(NOW));
        let expected = (
            &jobs[1],
            WaitMethod::Deferred { begin: None },
            Parents::after([7].into()),
        );
        assert_eq!(
            found,
            Vec::from_iter(adopted.then_some(expected)),
            "{parent} {own} {dependency}"
        );
    }
}

#[test]
fn an_azure_job_that_has_lost_its_mark_gets_another_and_no_other_job_does() {
    for (partition, begins, found) in [
        ("eus-test", FAR, 1),
        ("eus-test", FAR - 86_400, 0),
        ("local", FAR, 0),
    ] {
        let (submitted, begins) = (Some(at(NOW)), Some(at(begins)));
        let (config, jobs) = (
            config(),
            [Job {
                submitted,
                eligible: begins,
                ..job(1, "PENDING", partition)
            }],
        );
        let expected = vec![
            (
                &jobs[0],
                WaitMethod::Deferred { begin: None },
                Parents::None
            );
            found
        ];
        assert_eq!(
            JobSnapshot::of(&config, &jobs).unmarked(at(NOW + 60)),
            expected
        );
    }
}
