//! Workflow managers run their jobs in Azure with no setting or option of azburst's.

use azburst_tests::{JobId, Sandbox, Shell, WITH_PROJECTS, assert_says, wait_until};

use crate::examples::follow_after;

/// Where `azburst-sandbox prepare` puts the real Snakemake, submitit and dask-jobqueue.
const WITH_MANAGERS: &str = "export PATH=/opt/managers/bin:$PATH";

/// Runs an example by its README, which must promise the `result` that it prints.
fn follow(user: &Shell, example: &str, result: &str) -> String {
    assert!(
        user.exists("/opt/managers"),
        "the managers are missing. Run `azburst-sandbox prepare`"
    );
    let (printed, readme) = follow_after(WITH_MANAGERS, user, example);
    assert_says(&printed, &[result]);
    assert_says(&readme, &[result]);
    printed
}

/// With one machine, the examples print the same name every time.
fn with_one_machine() -> Sandbox {
    Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up()
}

#[test]
fn snakemake_gives_the_same_files_through_azure_as_at_the_site_and_again_after_a_change() {
    let sandbox = Sandbox::up();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let snakemake = |folder: &str, options: &str| {
        user.ok(&format!(
            "{WITH_MANAGERS}; cd {folder} && timeout 600 snakemake {options} 2>&1"
        ))
    };
    let files = |folder: &str| {
        user.ok(&format!(
            "cd {folder} && find * -type f | sort | xargs tail -n +1"
        ))
    };
    let is_as_at_the_site = || {
        user.ok("rm -rf site && mkdir site");
        user.ok("cd 08-snakemake && cp -r README.md Snakefile profiles samples ../site");
        snakemake("site", "--workflow-profile none --cores 1");
        assert_eq!(files("08-snakemake"), files("site"));
        let markers = "find 08-snakemake/.snakemake -path '*/locks/*' -o -path '*/incomplete/*'";
        assert_eq!(user.ok(markers), "");
    };
    let jobs_in = |queue: &str| {
        let states = user.ok(&format!("sacct -nXP -S now-1hour -r {queue} -o State"));
        assert!(states.lines().all(|state| state == "COMPLETED"), "{states}");
        states.lines().count()
    };

    follow(&user, "08-snakemake", "liver: 13 of 26 bases are G or C");
    is_as_at_the_site();
    assert_eq!((jobs_in("local"), jobs_in("eus-test")), (4, 6));

    // The old count is on both sides, and Snakemake would take it for the new one.
    assert!(azure.exists("08-snakemake/counts/liver.txt"));
    user.ok("echo GGGG >>08-snakemake/samples/liver.txt");
    snakemake("08-snakemake", "");
    assert_says(&user.read("08-snakemake/report.txt"), &["liver: 17 of 30"]);
    is_as_at_the_site();
    assert_eq!((jobs_in("local"), jobs_in("eus-test")), (6, 8));

    assert_says(&snakemake("08-snakemake", ""), &["Nothing to be done"]);
}

#[test]
fn submitit_returns_the_values_of_a_function_and_of_an_array() {
    let sandbox = with_one_machine();
    let user = sandbox.user1();
    let printed = follow(&user, "09-submitit", "mean 12.75, on eus-test-1");
    assert_says(&printed, &["8 above 11\n6 above 12\n3 above 13"]);
    let logs = user.ok("grep -l 'completed successfully' 09-submitit/logs/*_log.out");
    assert_eq!(logs.lines().count(), 4, "{logs}");

    // On a machine that is up, the job may start before submitit has put its input in place.
    user.write("09-submitit/readings.txt", "12\n14\n");
    assert_eq!(
        user.ok(&format!(
            "{WITH_MANAGERS}; cd 09-submitit && timeout 200 python3 run.py"
        )),
        "mean 13.00, on eus-test-1\n2 above 11\n1 above 12\n1 above 13\n"
    );
}

#[test]
fn a_dask_worker_in_azure_reads_the_sites_file_and_ends_with_its_cluster() {
    let sandbox = with_one_machine();
    let user = sandbox.user1();
    follow(&user, "10-dask", "mean 12.75, on eus-test-1");
    wait_until("the worker's job has ended", 60, || {
        user.ok("squeue -h --me").is_empty()
    });
}

/// Submits a task as Nextflow would, from a folder of its own, and returns that folder.
fn submit_as_nextflow(user: &Shell, name: &str, queue: &str, input: &str, script: &str) -> String {
    let work = user.ok("realpath -m flow/work");
    let task = format!("{}/{}/{name}", work.trim(), &name[..2]);
    user.write(&format!("{task}/.command.sh"), script);
    user.write(
        &format!("{task}/.command.run"),
        format!(
            r#"#!/bin/bash
#SBATCH -J nf-{name}
#SBATCH -o {task}/.command.log
#SBATCH --no-requeue
#SBATCH --signal B:USR2@30
#SBATCH -t 00:05:00
#SBATCH {queue}
NXF_CHDIR={task}
### ---
### name: '{name}'
### ...
set -e
set -u
NXF_ENTRY=${{1:-nxf_main}}

nxf_stage() {{
    true
    # stage input files
    rm -f input
    ln -s {input} input
}}

nxf_main() {{
    trap 'printf $? >{task}/.exitcode' EXIT
    cd "$NXF_CHDIR"
    touch .command.begin
    nxf_stage
    bash -ue .command.sh >.command.out 2>.command.err
}}

$NXF_ENTRY
"#
        ),
    );
    // Nextflow reads both streams as one, and looks for this line among the others.
    let said = user.ok(&format!("cd {task} && sbatch .command.run 2>&1"));
    let id = said
        .lines()
        .find_map(|line| line.strip_prefix("Submitted batch job "));
    JobId::of(id.expect(&said));
    task
}

/// This is an imitation: Nextflow itself is not run, only the files through which it talks to a job.
#[test]
fn an_imitation_of_nextflow_finds_a_300_mb_output_whole_when_the_exit_code_appears() {
    let sandbox = Sandbox::up();
    let user = sandbox.user1();
    let (site, azure) = ("-p local", "-p eus-test --account=azr_test");
    // Nextflow trusts `.exitcode`, and does not ask Slurm whether the job has ended.
    let at_exit = |task: &str, command: &str| {
        let wait = "timeout 180 sh -c 'until test -s .exitcode; do sleep 0.02; done'";
        user.ok(&format!("cd {task} && {wait} && {command}"))
    };
    user.write("flow/sample", "acgt\n");

    let script = "tr a-z A-Z <input >upper";
    let first = submit_as_nextflow(&user, "prepare", site, "/home/user1/flow/sample", script);
    assert_eq!(at_exit(&first, "cat .exitcode"), "0");

    let script = "{ cat input; head -c 299999995 /dev/urandom; } >large; cksum <large";
    let second = submit_as_nextflow(&user, "expand", azure, &format!("{first}/upper"), script);
    let found = at_exit(&second, "cksum <large");
    assert!(found.ends_with(" 300000000\n"), "{found}");
    assert_eq!(at_exit(&second, "cat .command.out"), found);
    assert_eq!(
        at_exit(&second, "cat .exitcode input && head -n1 large"),
        "0ACGT\nACGT\n"
    );

    let large = format!("{second}/large");
    let third = submit_as_nextflow(&user, "check", site, &large, "cksum <input");
    assert_eq!(at_exit(&third, "cat .command.out"), found);

    let script = "head -n1 input >&2; exit 3";
    let failed = submit_as_nextflow(&user, "fail", azure, &large, script);
    assert_eq!(at_exit(&failed, "cat .command.err .exitcode"), "ACGT\n3");
}

#[test]
fn an_imitation_of_nextflow_has_the_inputs_that_it_stages_from_a_project() {
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).up();
    sandbox.make_lab();
    let user = sandbox.user1();
    user.ok("mkdir flow /project/lab/work && ln -s /project/lab/work flow/work");
    let mut input = "/project/lab/sample".to_owned();
    user.write(&input, "acgt\n");
    for name in ["first", "second"] {
        let script = format!("{{ cat input; echo {name}; }} >output");
        let task = submit_as_nextflow(&user, name, "-p eus-test -A azr_test", &input, &script);
        wait_until("it has ended", 180, || {
            user.run(&format!("test -s {task}/.exitcode")).succeeded()
        });
        input = format!("{task}/output");
    }
    assert_eq!(user.read(&input), "acgt\nfirst\nsecond\n");
}
