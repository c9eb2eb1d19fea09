//! The examples, by the commands in their READMEs, and every kind of script that the builder writes.

use std::path::Path;

use azburst_tests::{JobId, Sandbox, Shell, assert_says, checkout};

/// Where the sandbox has JupyterLab, as a user's environment would put it on PATH.
const WITH_JUPYTER: &str = "export PATH=/opt/jupyter/bin:$PATH";

fn copy(user: &Shell, from: &Path, to: &str) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = format!("{to}/{}", entry.file_name().display());
        match entry.path().is_dir() {
            true => copy(user, &entry.path(), &to),
            false => user.write(&to, std::fs::read(entry.path()).unwrap()),
        }
    }
}

fn follow(user: &Shell, example: &str) -> (String, String) {
    follow_after(WITH_JUPYTER, user, example)
}

/// Runs `setup` and the example's `sh` blocks, and returns what they print and the README.
pub fn follow_after(setup: &str, user: &Shell, example: &str) -> (String, String) {
    copy(user, &checkout("examples").join(example), example);
    let readme = user.read(&format!("{example}/README.md"));
    let blocks = readme.split("```sh\n").skip(1);
    let commands: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    user.write("/tmp/commands", format!("{setup}\n{commands}"));
    let printed = user.ok("timeout 600 bash -e /tmp/commands 2>&1");
    (printed, readme)
}

#[test]
fn each_example_does_what_its_readme_says() {
    let sandbox = Sandbox::builder()
        .yaml("queues: {eus-test: {machines: 1}}")
        .up();
    let user = sandbox.user1();
    for (example, result) in [
        ("00-transfer-data", "3 wren"),
        ("01-serial-job", "8 readings, mean 12.75"),
        ("02-openmp", "pi is 3.14159265, on 2 threads"),
        ("03-mpi", "the sum is 500500, from 2 ranks"),
        ("05-notebook", "deviation 0.81, on eus-test-1"),
    ] {
        let (printed, readme) = follow(&user, example);
        assert_says(&printed, &[result, "COMPLETED (exit code 0:0)"]);
        assert_says(&readme, &[result]);
    }

    let results = "00-transfer-data/results";
    follow(&user, "06-clean-up");
    assert!(!sandbox.in_azure().exists(results));
    assert_says(
        &user.refused("bash 06-clean-up/job.sh"),
        &["nothing was removed"],
    );
    assert!(user.exists(results));
    assert_eq!(
        user.read("06-clean-up/job.sh"),
        user.ok(&format!("azjob new clean-up --folder {results} --time 5m"))
    );

    // The sandbox's Debian has no Apptainer.
    copy(&user, &checkout("examples/04-apptainer"), "04-apptainer");
    user.ok("cd 04-apptainer && sbatch --test-only job.sh");
}

#[test]
fn the_examples_of_projects_overflow_and_scratch_do_what_their_readmes_say() {
    let sandbox = Sandbox::builder().yaml(azburst_tests::WITH_PROJECTS).up();
    sandbox.make_lab();
    let user = sandbox.user1();
    assert_says(&follow(&user, "13-overflow").0, &["ran on login"]);
    sandbox.user2().submit("-c4 --wrap 'sleep 900'");
    for (example, result) in [
        ("12-project-folder", "3 Eurasian wren"),
        ("14-local-scratch", "the median is 500000"),
    ] {
        let (printed, readme) = follow(&user, example);
        assert_says(&printed, &[result, "COMPLETED (exit code 0:0)"]);
        assert_says(&readme, &[result]);
    }
    assert_says(
        &follow(&user, "13-overflow").0,
        &["free to burst", "ran on eus-test-"],
    );
    let without = "cd /project/lab/birds; grep -v needs job.sh >less.sh; sbatch less.sh";
    assert_says(
        &user.refused(without),
        &["--needs=/project/lab/reference/names.txt"],
    );
}

#[test]
fn each_kind_of_script_that_the_builder_writes_runs() {
    let gpu = "queues: {gpu: {region: eastus, accounts: [azr_test], size: Standard_NC4as_T4_v3, \
               cores: 4, memory: 7G, gpus: 1, gpu_type: t4, machines: 1, max_time: 1h}}";
    let sandbox = Sandbox::builder().yaml(gpu).up();
    let user = sandbox.user1();
    for example in ["02-openmp", "03-mpi", "05-notebook"] {
        copy(&user, &checkout("examples").join(example), "work");
    }
    user.write("-old $(runs)/result", "");
    user.ok("cd work && gcc -fopenmp -o pi pi.c && mpicc -o sum sum.c && mv analysis.ipynb \"it's mine.ipynb\"");
    let notebook = format!("notebook --setup '{WITH_JUPYTER}' --notebook \"it's mine.ipynb\"");
    let kinds = [
        (
            "serial --memory 1.5GB --command 'echo $SLURM_MEM_PER_NODE MB'",
            "1536 MB",
        ),
        ("openmp --command ./pi", "on 2 threads"),
        ("mpi --command ./sum", "from 2 ranks"),
        (
            "array --tasks 1-3 --command 'echo $((SLURM_ARRAY_TASK_ID * 111))'",
            "111\n222\n333",
        ),
        ("gpu --command hostname", "Using GPU 0 of gpu-1"),
        (&notebook, "to it's mine-output.ipynb"),
        (
            "clean-up --folder '~/-old $(runs)/'",
            "Removed /home/user1/-old $(runs) from",
        ),
    ];
    let jobs = kinds.map(|(options, _)| {
        // Another job's push would send the folder again.
        if options.starts_with("clean-up") {
            azburst_tests::wait_until("the others have ended", 300, || {
                user.ok("squeue -h").is_empty()
            });
        }
        let build = format!("cd work && azjob new {options} --time 5m -o job.sh --force >&2");
        JobId::of(&user.ok(&format!("{build} && sbatch --parsable job.sh")))
    });
    for (job, (options, result)) in jobs.into_iter().zip(kinds) {
        let ended = user.run(&format!("timeout 300 azjob {job} --pull"));
        let output = user.run(&format!("cat work/slurm-{job}[._]*out")).stdout;
        assert!(
            ended.succeeded() && output.contains(result),
            "{options}: {output} {ended:#?}"
        );
    }
    assert!(user.exists("-old $(runs)/result") && !sandbox.in_azure().exists("-old $(runs)"));

    // The sandbox's Debian has no Apptainer.
    let script =
        user.ok("azjob new apptainer --gpus 1 --image 'my image.sif' --command ls | tee a.sh");
    assert_says(
        &script,
        &["apptainer exec --no-mount bind-paths --nv 'my image.sif' ls\n"],
    );
    user.ok("sbatch --test-only a.sh");
}
