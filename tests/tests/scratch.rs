//! Each job has a `$TMPDIR` of its own on its machine, for as long as it runs.

use azburst_tests::{AZURE, Sandbox, assert_says, wait_for, wait_until};

#[test]
fn each_job_has_its_own_tmpdir_which_goes_however_it_ends() {
    let sized = "queues: {eus-test: {machines: 1, interactive: true}, disk: {region: eastus, accounts: [azr_test], \
                 size: Standard_D2ds_v5, cores: 2, memory: 7G, machines: 1, max_time: 1h}}";
    let sandbox = Sandbox::builder().yaml(sized).up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let script = "mkdir $TMPDIR/shut; echo kept >$TMPDIR/shut/x; srun cat $TMPDIR/shut/x; chmod 0 $TMPDIR/shut; \
                  ln -s ~ $TMPDIR/home; stat -c \"%n %U %a\" $(srun printenv TMPDIR); \
                  until test -e go; do sleep 0.3; done";
    user.ok("mkdir own-tmp");
    let submit = |name| {
        let sbatch =
            format!("TMPDIR=~/own-tmp sbatch --parsable {AZURE} -o {name} --wrap '{script}'");
        azburst_tests::JobId::of(&user.ok(&sbatch))
    };
    let (ending, cancelled) = (submit("a"), submit("b"));
    for (job, log) in [(ending, "a"), (cancelled, "b")] {
        let said = wait_for("the job has used its folder", 120, || {
            Some(azure.run(&format!("cat {log}")).stdout).filter(|it| it.lines().count() > 1)
        });
        assert_eq!(said, format!("kept\n/var/tmp/azburst/{job} user1 700\n"));
    }
    let machine = sandbox.on("eus-test-1", "root");
    let left = || machine.ok("ls /var/tmp/azburst");
    user.ok(&format!("scancel {cancelled}"));
    wait_until("the cancelled job's is gone", 60, || {
        left() == format!("{ending}\n")
    });
    sandbox.end_jobs();
    wait_until("both are gone", 60, || left().is_empty());
    assert!(azure.exists("a"));

    let srun = user.ok(&format!(
        "timeout 100 srun {AZURE} sh -c 'touch $TMPDIR/x && echo $TMPDIR'"
    ));
    assert!(srun.starts_with("/var/tmp/azburst/"), "{srun}");
    wait_until("srun's is gone", 90, || left().is_empty());
    assert_eq!(
        user.ok("TMPDIR=~/own-tmp srun printenv TMPDIR"),
        "/home/user1/own-tmp\n"
    );

    let queues = wait_for("burstd has read the sizes", 60, || {
        Some(user.ok("azjob queues")).filter(|it| it.contains("Scratch"))
    });
    assert_says(
        &queues,
        &[
            "$TMPDIR is on 75 GB of local disk",
            "$TMPDIR is on the system disk",
        ],
    );
}
