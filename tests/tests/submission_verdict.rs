//! What `sbatch`, `srun` and `salloc` refuse for an Azure queue, and what they say.

use azburst_tests::{AZURE, JobId, LONG_WAIT, Sandbox, assert_says};

#[test]
fn each_limit_is_refused_with_its_own_message_and_with_no_push_and_no_machine() {
    let sandbox = Sandbox::builder().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    user.write("input.txt", "never sent");
    let cases = [
        (
            "-A onprem",
            "is for the account azr_test and this job names onprem. Use --account=azr_test.",
        ),
        (
            "-N2",
            "allows 1 machine per job and this job asks for 2. Use --nodes=1.",
        ),
        (
            "-n3",
            "allows 2 cores per machine and this job asks for 3 (--ntasks=3). Use --ntasks=2 or fewer.",
        ),
        (
            "--mem=8G",
            "allows 7 GB of memory per machine and this job asks for 8 GB. Use --mem=7G or less.",
        ),
        (
            "-t45",
            "allows 30 minutes and this job asks for 45. Use --time=00:30:00 or less.",
        ),
        (
            "--gres=gpu:1",
            "has no GPU and this job asks for one. Remove --gres=gpu:1.",
        ),
    ];
    for (option, message) in cases {
        let said = user.refused(&format!("sbatch {AZURE} {option} --wrap true"));
        assert_eq!(said, format!("sbatch: error: eus-test {message}\n"));
    }
    let all = cases
        .map(|(option, _)| option)
        .join(" ")
        .replace("-n3", "-c3");
    assert_eq!(
        user.refused(&format!("sbatch {AZURE} {all} --wrap true"))
            .lines()
            .count(),
        cases.len()
    );
    assert_says(
        &user.refused("sbatch -p eus-test --wrap true"),
        &["your default account, onprem"],
    );
    for command in ["srun", "salloc"] {
        assert_says(
            &user.refused(&format!("{command} {AZURE} true")),
            &["batch jobs only", "with sbatch"],
        );
    }
    sandbox
        .admin()
        .ok("sacctmgr -i delete user user2 account=azr_test");
    azburst_tests::wait_until("user2 is refused", 20, || {
        sandbox
            .user2()
            .run(&format!("sbatch --test-only {AZURE} --wrap true"))
            .stderr
            .contains("you are not in it")
    });
    assert!(
        user.run(&format!("sbatch --test-only {AZURE} --wrap true"))
            .succeeded()
    );

    assert_eq!(sandbox.on("files", "root").ok("ls -A /export/home"), "");
    assert_eq!(user.ok("squeue -h -t all"), "");
    assert!(sandbox.azure().creates().is_empty());
}

#[test]
fn the_verdict_is_on_the_job_that_slurm_records_however_the_queue_is_named() {
    let sandbox = Sandbox::builder().without_burstd().yaml(LONG_WAIT).up();
    let user = sandbox.user1();
    user.write("plain.sh", "#!/bin/sh\ntrue\n");
    user.write("azure.sh", "#!/bin/sh\n#SBATCH -p eus-test\ntrue\n");
    user.write("late.sh", "#!/bin/sh\ntrue\n#SBATCH -p eus-test\n");
    user.write(
        "het.sh",
        "#!/bin/sh\n#SBATCH -p local\n#SBATCH hetjob\n#SBATCH -p eus-test\ntrue\n",
    );
    let agrees = |call: &str, in_azure: bool| {
        let with =
            |minutes| format!("export SBATCH_ACCOUNT=azr_test SBATCH_TIMELIMIT={minutes}; {call}");
        let too_long = user.run(&with(45));
        assert_eq!(
            too_long.stderr.contains("allows 30 minutes"),
            in_azure,
            "{call}: {too_long:?}"
        );
        user.ok("echo more >>input");
        let fits = user.run(&with(5));
        assert_eq!(
            fits.stderr.contains("to Azure"),
            in_azure,
            "{call}: {fits:?}"
        );
        let job = JobId::of(fits.stdout.trim().rsplit(' ').next().unwrap());
        assert_eq!(
            sandbox.job_field(job, "Partition").contains("eus-test"),
            in_azure,
            "{call}"
        );
    };
    for call in [
        "sbatch -p eus-test plain.sh",
        "sbatch --parti eus-test plain.sh",
        "sbatch azure.sh",
        "sbatch <azure.sh",
        "SBATCH_PARTITION=eus-test sbatch plain.sh",
        "SBATCH_PARTITION=local sbatch -peus-test --wrap true",
        "sbatch -p local,eus-test --begin=tomorrow plain.sh",
        "sbatch het.sh",
        "sbatch -p local : -p eus-test plain.sh",
    ] {
        agrees(call, true);
    }
    for call in [
        "sbatch plain.sh",
        "sbatch late.sh",
        "sbatch -p local azure.sh",
        "SBATCH_PARTITION=local sbatch azure.sh",
        "sbatch plain.sh -p eus-test",
    ] {
        agrees(call, false);
    }
    sandbox
        .admin()
        .ok("scontrol update PartitionName=eus-test Default=YES");
    agrees("sbatch plain.sh", true);
    agrees("sbatch -p local plain.sh", false);
}

#[test]
fn a_path_that_will_not_exist_in_azure_is_refused_and_a_dangling_link_is_named() {
    let yaml = "{regions: {eastus: {shared: [{path: /opt/genomes}]}}, submit: {wait: 60s}}";
    let sandbox = Sandbox::builder().without_burstd().yaml(yaml).up();
    let user = sandbox.user1();
    user.ok("mkdir -p scratch/a big run/deep && echo big/ >.azsyncignore && ln -s /tmp outside");
    for (options, reason) in [
        ("-D /tmp", "working directory /tmp is outside it"),
        (
            "-D outside",
            "working directory /home/user1/outside is outside it",
        ),
        (
            "-o /var/tmp/%j.out",
            "output file /var/tmp/%j.out is outside it",
        ),
        (
            "-e ../user2/err",
            "error file /home/user1/../user2/err is outside it",
        ),
        (
            "-o /opt/genomes/out",
            "output file /opt/genomes/out is outside it",
        ),
        ("-D $'/tmp/\\e[2J'", r"/tmp/\u{1b}[2J is outside it"),
        (
            "-D scratch/a",
            "working directory needs ~/scratch/a, which is not pushed",
        ),
        (
            "-o big/%j.out",
            "output file needs ~/big, which is not pushed to Azure: `big/` is in .azsyncignore",
        ),
    ] {
        assert_says(
            &user.refused(&format!("sbatch {AZURE} {options} --wrap true")),
            &[reason],
        );
    }
    assert_eq!(sandbox.on("files", "root").ok("ls -A /export/home"), "");
    user.submit_to_azure("--no-push -D scratch/a --wrap true");
    user.submit_to_azure("-i /opt/genomes/list -o /dev/null -e /home/%u/run/%j.err --wrap true");

    user.ok(
        "cd run && ln -s /mnt/data away && ln -s ../../big deep/skipped && ln -s ../outside twice \
             && ln -s /usr/bin/env system && ln -s /opt/genomes/list shared && ln -s deep near && ln -s ~/run/deep absolute",
    );
    let (_, said) = user.submit_to_azure("-D run --wrap true");
    assert_says(
        &said,
        &[
            "~/run/away will dangle",
            "~/run/deep/skipped will dangle",
            "~/run/twice will dangle",
        ],
    );
    assert_eq!(said.matches("will dangle").count(), 3, "{said}");
}

#[test]
fn a_job_from_a_home_behind_a_symlink_runs_in_the_same_folder_in_azure() {
    let sandbox = Sandbox::up();
    sandbox
        .on("login", "root")
        .ok("mkdir /home/.gpfs && mv /home/user1 /home/.gpfs/ && ln -s .gpfs/user1 /home/user1");
    let user = sandbox.user1();
    user.write("x/input.txt", "found\n");
    user.write(
        "x/job.sh",
        "#!/bin/sh -e\npwd\ncd \"$SLURM_SUBMIT_DIR\"\nsrun cat input.txt\n",
    );
    let job = JobId::of(&user.ok(&format!(
        "cd -P x && sbatch --parsable {AZURE} -o out.txt job.sh"
    )));
    sandbox.wait_for_success(job);
    user.ok(user.azjob(job)["pull"].as_str().unwrap());
    assert_eq!(user.read("x/out.txt"), "/home/.gpfs/user1/x\nfound\n");
}

#[test]
fn a_job_that_slurm_could_run_elsewhere_or_shorter_is_not_refused() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .yaml(LONG_WAIT)
        .slurm_conf("EnforcePartLimits=NO")
        .up();
    let user = sandbox.user1();
    let job = user
        .submit_to_azure("--time=45 --time-min=10 --wrap true")
        .0;
    sandbox.wait_for_state(job, "CONFIGURING", 60);

    let (job, said) = user.submit_to_azure("-p local,eus-test -D /tmp --time=45 -c3 --wrap true");
    assert_says(&said, &["elsewhere in its list", "30 minutes", "2 cores"]);
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.job_field(job, "NodeList"), "login");
}
