//! Opens the samples of `~/.azsync/pushes` in `fixtures/`, which earlier programs wrote.

use std::fs;
use std::path::Path;

use azburst_mover::pushes::{Activity, Doing, Folder, Outcome, PushLog, Record};
use jiff::Timestamp;
use tempfile::TempDir;

/// A home with a copy of the sample, since reading removes some of its files.
fn home_with(sample: &str) -> (PushLog, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let pushes = home.path().join(".azsync/pushes");
    fs::create_dir_all(&pushes).unwrap();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures");
    for file in fs::read_dir(fixtures.join(sample)).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), pushes.join(file.file_name())).unwrap();
    }
    (PushLog::of(home.path()), home)
}

fn at(minute_and_second: &str) -> Timestamp {
    let time = format!("2026-12-30T03:{minute_and_second}Z");
    time.parse().unwrap()
}

fn record(began: &str, ended: &str, (files, bytes): (u64, u64), outcome: Outcome) -> Record {
    Record {
        will_retry: false,
        began: at(began),
        ended: at(ended),
        region: "eastus".parse().unwrap(),
        files,
        bytes,
        outcome,
    }
}

fn unreadable(path: &str) -> String {
    format!("unreadable: {path} (Permission denied (os error 13))")
}

fn no_server(cause: &str) -> String {
    format!(
        "cannot reach the file server files: {cause}. Try again, and tell your administrator if it lasts."
    )
}

#[test]
fn version_1_records_keep_every_outcome() {
    let run = Folder {
        path: "run".into(),
        differences: vec![
            unreadable("run/locked.txt"),
            "only in Azure: run/old.txt (deleted at the site, but jobs still see it)".into(),
        ],
        not_copied: 1,
        ..Folder::default()
    };
    let mut files = Vec::from_iter((1..=103).map(|number| format!("many/{number}")));
    files.sort();
    let many = Folder {
        path: "many".into(),
        differences: files[..100].iter().map(|path| unreadable(path)).collect(),
        more: 3,
        not_copied: 103,
        ..Folder::default()
    };
    let why = format!(
        "the working directory ~/shut is not whole there ({}). Mend that first.",
        unreadable("shut")
    );
    let shut = Folder {
        path: "shut".into(),
        differences: vec![unreadable("shut")],
        more: 0,
        not_copied: 1,
        unfit: Some(why.clone()),
        ..Folder::default()
    };
    let three = Outcome::Pushed(vec![many, run.clone(), shut]);
    let (one, unfit) = (Outcome::Pushed(vec![run]), Outcome::Failed(why));
    let cut_off = Outcome::Failed(no_server("it did not answer in time"));
    let (large, nothing) = ((1, 150 << 20), (0, 0));

    let (log, _home) = home_with("v1/pushes/ended");
    assert_eq!(
        Vec::from_iter(log.records()),
        [
            record("51:46.870976598", "51:54.958560964", large, unfit),
            record("51:46.870976598", "51:54.957560964", large, three),
            record("51:25.513080154", "51:35.831802688", nothing, cut_off),
            record("51:23.362184565", "51:23.405858581", nothing, one),
        ]
    );
}

#[test]
fn version_1_tells_whether_a_home_has_had_its_first_push() {
    assert!(home_with("v1/pushes/ended").0.has_had_first_push());
    assert!(!home_with("v1/pushes/starting").0.has_had_first_push());
}

#[test]
fn version_1_shows_each_step_of_a_push_that_is_under_way() {
    let cause = "ssh: connect to host files port 22: Connection timed out";
    let retrying = Doing::Retrying(no_server(cause));
    let copying = Doing::Copying {
        percent: 6,
        seconds_left: 2,
    };
    for (sample, time, doing) in [
        ("starting", "51:35.511965141", Doing::Starting),
        ("retrying", "51:53.83725861", retrying),
        ("copying", "51:54.260333179", copying),
        ("waiting", "51:54.95811527", Doing::Waiting),
    ] {
        let (log, _home) = home_with(&format!("v1/pushes/{sample}"));
        let activity = Activity {
            host: "login".into(),
            pid: 352,
            at: at(time),
            doing,
        };
        assert_eq!(log.activities("login2", at("51:55")), [activity]);
        // It is removed by its name, which must still be the one that it was given.
        log.withdraw("login", 352).unwrap();
    }
}

#[test]
fn version_1_names_the_jobs_that_were_half_released() {
    let (log, _home) = home_with("v1/pushes/releasing");
    assert_eq!(log.take_releasing(), ["7"]);
}

#[test]
fn the_movers_records_say_what_failed_and_that_it_is_tried_again() {
    let (log, _home) = home_with("v2/pushes");
    let why = no_server("it did not answer in time");
    let found = log
        .records()
        .map(|record| (record.outcome, record.will_retry));
    let expected = [Outcome::NotFetched(why.clone()), Outcome::Failed(why)];
    assert_eq!(
        Vec::from_iter(found),
        expected.map(|outcome| (outcome, true))
    );
}
