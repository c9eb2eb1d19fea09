//! A job sees the site's files as they are, and its removals stand for as long as it runs.

use azburst_tests::{LONG_WAIT, Sandbox, assert_says, wait_until};

#[test]
fn a_second_run_starts_afresh_on_the_inputs_that_are_left() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    user.ok(
        "mkdir -p run/in .kube && touch .kube/config && cd run && echo a >in/a && echo b >in/b",
    );
    let run = || {
        let (job, said) = user.submit_to_azure("-D run --wrap 'mkdir out && cat in/* >out/all'");
        assert!(!said.contains("warning"), "{said}");
        sandbox.wait_for_success(job);
        user.ok("azsync pull run >/dev/null && cat run/out/all")
    };
    assert_eq!(run(), "a\nb\n");
    user.ok(
        "cd run && rm -r out in/a && cp -p in/b /tmp/b && echo c >in/b && touch -r /tmp/b in/b",
    );
    assert_eq!(run(), "c\n");
    assert!(!sandbox.in_azure().exists(".kube"));
    assert_says(&user.ok("azsync attic"), &["3 files", "~/run"]);
    assert_says(&user.ok("azsync rm run/out --yes"), &["Removed 1 file"]);
    let (_, said) = user.submit_to_azure("-D run --begin=tomorrow --wrap true");
    assert_says(&said, &["run/out", "pulled, then removed"]);
    assert!(!sandbox.in_azure().exists("run/out") && user.exists("run/out/all"));
}

#[test]
fn another_jobs_push_does_not_undo_what_a_running_task_has_moved() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    user.ok("mkdir -p run/todo run/done && touch run/todo/x");
    let task = "mv todo/x done/; until test -e stop; do sleep 0.2; done";
    let (first, _) = user.submit_to_azure(&format!("-D run --wrap '{task}'"));
    wait_until("the task has begun", 120, || azure.exists("run/done/x"));
    let (_, said) = user.submit_to_azure("-D run --begin=tomorrow --wrap true");
    assert_says(&said, &["run/todo/x", "while a job of yours runs there"]);
    assert!(!azure.exists("run/todo/x"));

    azure.write("run/stop", "");
    sandbox.wait_for_success(first);
    user.submit_to_azure("-D run --begin=tomorrow --wrap true");
    assert!(azure.exists("run/todo/x"));
}
