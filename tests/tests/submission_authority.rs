//! What burstd does about submission: it has the last word, and users hear it.

use azburst_tests::{
    AZURE, JobId, LONG_WAIT, Sandbox, WITHOUT_PLUGIN, assert_says, wait_for, wait_until,
};

/// Waits until `sbatch` warns with these words, and returns all that it says.
#[track_caller]
fn wait_for_warning(sandbox: &Sandbox, words: &str) -> String {
    let ask = format!("sbatch --test-only {AZURE} --wrap true");
    wait_for(&format!("sbatch says {words:?}"), 90, || {
        Some(sandbox.user1().run(&ask).stderr).filter(|said| said.contains(words))
    })
}

#[test]
fn an_interactive_job_that_gets_past_the_plugin_is_cancelled_with_a_message_and_no_machine() {
    let sandbox = Sandbox::up();
    for command in ["srun", "salloc"] {
        let script = format!("{WITHOUT_PLUGIN}; timeout 90 {command} {AZURE} echo ran");
        let outcome = sandbox.user1().run(&script);
        assert!(
            !outcome.succeeded() && outcome.stdout.is_empty(),
            "{outcome:#?}"
        );
        assert_says(
            &outcome.stderr,
            &["eus-test runs batch jobs only", "sbatch"],
        );
    }
    wait_until("both jobs are gone", 60, || {
        sandbox.user1().ok("squeue -h").is_empty()
    });
    assert!(sandbox.azure().creates().is_empty());
}

#[test]
fn under_an_unknown_release_burstd_pauses_the_queue_and_no_job_runs_on_stale_files() {
    let sandbox = Sandbox::up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    sandbox.wait_for_success(user.submit_to_azure("--wrap true").0);
    admin.write(
        "/usr/bin/later-sinfo",
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo slurm 31.05.1\nexec /usr/bin/real-sinfo \"$@\"\n",
    );
    admin.ok("cd /usr/bin && chmod 755 later-sinfo && cp sinfo real-sinfo && mv later-sinfo sinfo");
    let reasons = sandbox.wait_for_reason("does not know Slurm 31.05", 90);
    assert_says(&reasons, &["eus-test-[1-2]", "must upgrade azburst"]);

    let submit = format!("{WITHOUT_PLUGIN}; sbatch --parsable {AZURE} --wrap true");
    let unpushed = JobId::of(&user.ok(&submit));
    user.wait_for_azjob(unpushed, "does not know Slurm 31.05");
    sandbox.wait_for_success(user.submit("--wrap 'sleep 3'"));
    assert_eq!(sandbox.job_field(unpushed, "State"), "PENDING");
    assert_eq!(sandbox.azure().creates().len(), 1);
}

#[test]
fn sbatch_and_azjob_give_the_cause_and_the_way_out_of_a_pause_a_quota_and_a_lack_of_capacity() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let (user, admin) = (sandbox.user1(), sandbox.admin());
    let unpause = "`burstd unpause eus-test`";
    admin.ok("burstd pause eus-test --reason 'moving house'");
    wait_for_warning(&sandbox, "moving house");
    user.write("input", "new");
    let (job, said) = user.submit_to_azure("--wrap true");
    for told in [&said, &user.wait_for_azjob(job, "is paused")] {
        assert_says(told, &["eus-test is paused", "moving house", unpause]);
    }
    assert!(said.contains("Pushed") && !said.contains("CF"), "{said}");

    for (trouble, cause) in [
        ("quota standardDSv5Family 0", "quota"),
        ("fail AllocationFailed --times 100", "AllocationFailed"),
    ] {
        sandbox.azure().tell("heal");
        sandbox.azure().tell(trouble);
        admin.ok("burstd unpause eus-test");
        let said = wait_for_warning(&sandbox, cause);
        assert_says(&said, &["eus-test is paused"]);
        for told in [said, user.wait_for_azjob(job, cause)] {
            assert_says(&told, &["The next try is at", unpause]);
        }
    }
}

#[test]
fn the_sites_own_power_save_programs_get_its_nodes_even_with_the_configuration_broken() {
    let sandbox = Sandbox::builder()
        .azure("boots=false")
        .yaml("slurm: {site_programs: {resume: /tmp/resume, suspend: /tmp/suspend}}")
        .slurm_conf("NodeName=rack[1-2] NodeAddr=127.0.0.[3-4] State=CLOUD CPUs=1")
        .slurm_conf("PartitionName=rack Nodes=rack[1-2] SuspendTime=600 ResumeTimeout=600")
        .up();
    let admin = sandbox.admin();
    admin.write("/tmp/resume", "#!/bin/sh\necho \"$0 $*\" >>/tmp/calls\n");
    admin
        .ok("cd /tmp && chmod 755 resume && cp resume suspend && install -o slurm /dev/null calls");
    let mut expected = String::new();
    let mut power = |state: &str, program: &str, number: u32| {
        admin.ok(&format!(
            "scontrol update nodename=eus-test-{number},rack{number} state={state}"
        ));
        expected += &format!("/tmp/{program} rack{number}\n");
        let calls = wait_for(&format!("the site's {program} is called"), 90, || {
            Some(admin.read("/tmp/calls")).filter(|calls| calls.len() >= expected.len())
        });
        assert_eq!(calls, expected);
    };
    power("power_up", "resume", 1);
    sandbox.azure().wait_for_machines(1);
    admin.ok("echo 'queues: [' >>/etc/azburst/azburst.yaml");
    power("power_up", "resume", 2);
    power("power_down_force", "suspend", 1);
}
