//! A job finds on a machine what it finds at the site, or `burstd check` says why it cannot.

use azburst_tests::{AZURE, JobId, Sandbox, Service, Shell, assert_says, wait_until};

const TWO_MACHINES: &str = "queues: {eus-test: {machines_per_job: 2}}";

/// Submits a script from a folder, waits for it, and returns what it printed.
#[track_caller]
fn run(sandbox: &Sandbox, user: &Shell, folder: &str, options: &str, script: &str) -> String {
    user.write(
        &format!("{folder}/job.sh"),
        format!("#!/bin/bash -e\n{script}\n"),
    );
    let sbatch =
        format!("cd {folder} && sbatch --parsable --pull {AZURE} -o %j.out {options} job.sh");
    let job = JobId::of(&user.ok(&sbatch));
    sandbox.wait_for_success(job);
    user.read(&format!("{folder}/{job}.out"))
}

fn reconfigure(sandbox: &Sandbox, script: &str) {
    for host in ["controller", "login"] {
        sandbox.on(host, "root").ok(&format!("set -e; {script}"));
    }
    for service in [Service::Slurmctld, Service::Burstd] {
        sandbox.stop(service);
        sandbox.start(service);
    }
}

#[test]
fn a_home_behind_a_link_has_both_its_paths_on_every_machine_of_a_job() {
    let sandbox = Sandbox::builder().yaml(TWO_MACHINES).up();
    let moved = "mkdir -m711 /bigfs && mv /home/user1 /bigfs/ && ln -s /bigfs/user1 /home/user1";
    sandbox.on("login", "root").ok(moved);
    let user = sandbox.user1();
    user.ok("cd -P . && python3 -m venv --without-pip env && echo \". $PWD/env/bin/activate\" >.bash_profile");
    let script = "echo $HOME $(pwd -P) $SLURM_SUBMIT_DIR $(realpath ~)\n\
                  python3 -c 'import sys; print(sys.prefix)'";
    let expected = "/home/user1 /bigfs/user1/run /bigfs/user1/run /bigfs/user1\n/bigfs/user1/env\n";
    // Slurm reads the login files before the gate, on a machine that does not know the real path yet.
    assert_eq!(
        run(&sandbox, &user, "run", "--export=NONE", script),
        expected
    );

    let everywhere = format!(
        "srun sh -c 'pwd -P; cat ~/run/input'; sbatch {AZURE} -Q --test-only job.sh 2>/dev/null"
    );
    user.write("run/input", "found\n");
    let printed = run(&sandbox, &user, "run", "-N2 -n2", &everywhere);
    assert_eq!(
        printed.matches("/bigfs/user1/run\n").count(),
        2,
        "{printed}"
    );
    assert_eq!(printed.matches("found\n").count(), 2, "{printed}");

    let job = JobId::of(
        &user.ok("cd run && sbatch --parsable --hold -A azr_test -t5 -o moved --wrap 'cat input'"),
    );
    user.ok(&format!(
        "scontrol update job={job} partition=eus-test && scontrol release {job}"
    ));
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("run/moved"), "found\n");
}

#[test]
fn homes_in_folders_of_departments_are_there_and_no_user_can_take_anothers_path() {
    let sandbox = Sandbox::up();
    sandbox
        .on("login", "root")
        .ok("mkdir /home/geology && mv /home/user1 /home/geology/");
    reconfigure(
        &sandbox,
        "sed -i 's#:/home/user1:#:/home/geology/user1:#' /etc/passwd",
    );
    sandbox.user2().ok("echo shared >notes && azsync push");
    sandbox
        .on("files", "user2")
        .ok("chmod 755 . && ln -s /home/user2 /export/home/geology");
    let script = "cd; pwd -P; cat ~user2/notes; stat -c %U /home/geology";
    assert_eq!(
        run(&sandbox, &sandbox.user1(), "run", "", script),
        "/home/geology/user1\nshared\nroot\n"
    );
    assert_eq!(
        sandbox.admin().ok("burstd check accounts"),
        "accounts: ok\nerrors: 0, warnings: 0\n"
    );

    sandbox.admin().ok("usermod -d /home/geology user2");
    assert_says(
        &sandbox.admin().run("burstd check accounts").stdout,
        &["error: the home of user1, /home/geology/user1, is, or is inside, the home of user2"],
    );
}

#[test]
fn a_job_has_the_sites_time_zone() {
    let sandbox = Sandbox::up();
    reconfigure(
        &sandbox,
        "ln -sf /usr/share/zoneinfo/America/Denver /etc/localtime",
    );
    let script = format!(
        "date -d 2030-01-01T12:00Z +%H%Z; readlink /etc/localtime\n\
         sbatch --parsable {AZURE} --begin=2030-01-01T23:00 --wrap true >later"
    );
    let user = sandbox.user1();
    assert_eq!(
        run(&sandbox, &user, "run", "", &script),
        "05MST\n/usr/share/zoneinfo/America/Denver\n"
    );
    assert_eq!(
        sandbox.job_field(JobId::of(&user.read("run/later")), "StartTime"),
        "2030-01-01T23:00:00"
    );
}

#[test]
fn a_machine_is_given_the_paths_and_scripts_that_slurm_conf_names() {
    let sandbox = Sandbox::up();
    reconfigure(
        &sandbox,
        r#"mkdir -p /opt/slurm/{bin,lib,etc} /opt/site && ln -s /usr/bin/s{acct,acctmgr,batch,cancel,control,info,queue,run} /opt/slurm/bin/
        ln -s /usr/lib/*/slurm-wlm /opt/slurm/lib/slurm
        sed -i 's#^slurm:#&\n  bin_dir: /opt/slurm/bin#' /etc/azburst/azburst.yaml
        printf '#!/bin/sh\necho export FROM=prolog\n' >/opt/site/prolog
        printf '#!/bin/sh\necho epilog >$HOME/run/ended\n' >/opt/site/epilog
        chmod 755 /opt/site/*
        echo TaskEpilog=/opt/site/epilog >/opt/slurm/etc/more.conf
        sed -i 's#^SlurmdSpoolDir=.*#SlurmdSpoolDir=/var/spool/slurm/%n/d#' /etc/slurm/slurm.conf
        printf '%s\n' PluginDir=/opt/slurm/lib/slurm TaskProlog=/opt/site/prolog SlurmdLogFile=/var/log/site/slurmd.log \
            TmpFS=/local/tmp 'Include /opt/slurm/etc/more.conf' >>/etc/slurm/slurm.conf"#,
    );
    assert_says(
        &sandbox.admin().ok("burstd check slurm"),
        &["errors: 0", "TaskEpilog is /opt/site/epilog"],
    );
    let user = sandbox.user1();
    let script = "echo $FROM ${0%/job*}; touch /local/tmp/mine; /opt/slurm/bin/srun hostname";
    assert_eq!(
        run(&sandbox, &user, "run", "", script),
        "prolog /var/spool/slurm/eus-test-1/d\neus-test-1\n"
    );
    assert_eq!(user.read("run/ended"), "epilog\n");
}

#[test]
fn what_cannot_be_copied_fails_the_check_until_a_machine_has_been_seen_with_it() {
    let sandbox = Sandbox::builder()
        .yaml("regions: {eastus: {shared: [{path: /opt/site}]}}")
        .up();
    let (admin, files) = (sandbox.admin(), sandbox.on("files", "root"));
    let (year, month) = sandbox.release.number().split_once('.').unwrap();
    let month = month.trim_start_matches('0');
    let build = |folder: &str| {
        format!(
            r#"mkdir -p {folder} && printf '#!/bin/sh\n' >{folder}/shell && echo 'const char plugin_name[] = "site", plugin_type[] = "spank";
            const unsigned plugin_version = {year} << 16 | {month} << 8;
            int slurm_spank_init() {{ return 0; }}' | gcc -shared -fPIC -xc -o {folder}/site.so -"#
        )
    };
    files.ok("mkdir -p /export/shared/opt/site");
    reconfigure(
        &sandbox,
        &format!(
            "{}; usermod -s /opt/site/shell user2; mkdir /etc/slurm/plugins
             echo 'required /opt/site/site.so' >/etc/slurm/plugins/site.conf
             echo 'include /etc/slurm/plugins/*.conf' >>/etc/slurm/plugstack.conf",
            build("/opt/site")
        ),
    );
    let unseen = [
        "error: the required SPANK plugin /opt/site/site.so cannot be copied",
        "error: a user's shell /opt/site/shell",
        "`burstd selftest eus-test`",
    ];
    assert_says(&admin.run("burstd check slurm").stdout, &unseen);
    let job = sandbox.long_job("");
    sandbox.wait_for_log(
        "its image lacks the required SPANK plugin /opt/site/site.so",
        120,
    );
    assert_says(&admin.run("burstd check slurm").stdout, &unseen);

    files.ok(&build("/export/shared/opt/site"));
    admin.ok("burstd unpause eus-test");
    sandbox.wait_for_start(job, 1);
    wait_until("the check passes", 30, || {
        admin.run("burstd check slurm").succeeded()
    });
    sandbox.stop(Service::Burstd);
    sandbox.start(Service::Burstd);
    admin.ok("burstd check slurm");
}
