//! How the push for a job differs from one by hand.

use azburst_copier::{Error, NoteKind, Push, PushOptions, RelPath, Remote, Report, Site};
use azburst_policy::Config;

use crate::homes::Homes;

pub fn push_for_job_in(
    homes: &Homes,
    folder: &str,
    max_bytes: Option<u64>,
) -> Result<Report, Error> {
    push_beside(homes, folder, max_bytes, &|| Ok(Vec::new()))
}

fn push_beside(
    homes: &Homes,
    folder: &str,
    max_bytes: Option<u64>,
    busy: &dyn Fn() -> Result<Vec<RelPath>, Error>,
) -> Result<Report, Error> {
    let config = Config::load_from(&homes.config()).unwrap();
    let site = Site::at(homes.site.0.clone(), Some(&config))?;
    let remote = Remote::Host {
        host: "files.invalid".into(),
        folder: homes.azure.0.clone(),
    };
    let watch = vec![RelPath::from_path(folder.as_ref()).unwrap()];
    let options = PushOptions {
        automatic: true,
        max_bytes,
        watch,
        ..Default::default()
    };
    Push::begin(&site, &remote, options, &|_| {})?.run_beside(busy)
}

#[test]
fn what_was_pulled_and_removed_from_azure_is_not_sent_back_until_it_changes() {
    let homes = Homes::linked();
    homes.azure.write("run/deep/out", "result", 10);
    homes.azure.write("run/log", "log", 10);
    homes.ok("pull run");
    homes.azure.remove("run");
    push_for_job_in(&homes, "elsewhere", None).unwrap();
    assert!(!homes.azure.has("run"));

    let report = push_for_job_in(&homes, "run", None).unwrap();
    assert_eq!(
        report.of(NoteKind::Skipped).count(),
        2,
        "the job's user is told"
    );
    assert!(homes.azure.has("run") && homes.azure.names().is_empty());

    homes.site.write("run/deep/out", "edited", 20);
    push_for_job_in(&homes, "elsewhere", None).unwrap();
    assert_eq!(homes.azure.names(), ["run/deep/out"]);
}

#[test]
fn a_dated_pull_stays_at_the_site_and_a_pull_to_another_place_does_not() {
    let homes = Homes::linked();
    homes.azure.write("run/out", "result", 10);
    homes.ok("pull run --dated");
    homes.ok("pull run --to input");
    push_for_job_in(&homes, "", None).unwrap();
    assert_eq!(homes.azure.names(), ["input/out", "run/out"]);
}

#[test]
fn past_the_sites_limit_nothing_is_copied() {
    let homes = Homes::linked();
    homes.site.write("data/a", "12345", 10);
    assert!(matches!(
        push_for_job_in(&homes, "", Some(4)),
        Err(Error::OverLimit(_))
    ));
    assert!(homes.azure.snapshot().is_empty());
    push_for_job_in(&homes, "", Some(5)).unwrap();
    homes.assert_equal();
}

#[test]
fn what_a_running_job_has_moved_is_not_sent_again_until_it_has_ended() {
    let homes = Homes::linked();
    homes.site.write("run/todo/x", "task", 10);
    homes.site.write("other/input", "", 10);
    push_beside(&homes, "run", None, &|| {
        panic!("nothing is missing in Azure")
    })
    .unwrap();
    homes.azure.folder("run/done");
    std::fs::rename(homes.azure.at("run/todo/x"), homes.azure.at("run/done/x")).unwrap();
    homes.azure.remove("other");
    homes.site.write("run/todo/y", "new task", 10);

    let unknown = push_beside(&homes, "run", None, &|| {
        Err(Error::Local("no Slurm".into()))
    });
    assert!(unknown.is_err() && !homes.azure.has("run/todo/x"));
    let running = || Ok(vec![RelPath::from_path("run".as_ref()).unwrap()]);
    push_beside(&homes, "run", None, &running).unwrap();
    assert_eq!(
        homes.azure.names(),
        ["other/input", "run/done/x", "run/todo/y"]
    );
    push_for_job_in(&homes, "run", None).unwrap();
    assert!(homes.azure.has("run/todo/x"));
}
