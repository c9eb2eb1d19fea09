//! A job in a project folder has that folder and its needs, at the site's paths, and nothing else.

use azburst_tests::{
    AZURE, JobId, LONG_WAIT, Sandbox, Shell, WITH_PROJECTS, assert_says, wait_until,
};

const MIRROR: &str = ".azsync/projects/project/lab";

fn lab() -> Sandbox {
    let one = "queues: {eus-test: {machines: 1, interactive: true}}";
    let sandbox = Sandbox::builder()
        .yaml(WITH_PROJECTS)
        .yaml(one)
        .yaml(LONG_WAIT)
        .up();
    sandbox.make_lab();
    let user = sandbox.user1();
    for file in [
        "p1/in",
        "p2/other",
        "ref/genome",
        "ref/index",
        "raw/a",
        "raw/b",
    ] {
        user.write(&format!("/project/lab/{file}"), format!("{file}\n"));
    }
    sandbox
}

/// Runs a script to its end from a folder, and returns its output as it has come back.
#[track_caller]
fn run(user: &Shell, folder: &str, options: &str, script: &str) -> String {
    user.write("job.sh", format!("#!/bin/bash\n{script}\n"));
    let sbatch = format!("timeout 200 sbatch --wait -o log {AZURE} {options} ~/job.sh");
    let ended = user.run(&format!("cd {folder} && rm -f log && {sbatch}"));
    let log = user.run(&format!("cat {folder}/log")).stdout;
    assert!(
        ended.succeeded(),
        "{script}: {log} {ended:#?} {}",
        user.ok("azjob")
    );
    log
}

#[test]
fn a_job_runs_in_a_project_folder_at_its_path_with_nothing_else_of_the_project() {
    let sandbox = lab();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let script =
        "pwd; cat in; ls ..; srun cat in; touch ../stray || true; mkdir out; echo made >out/result";
    let log = run(&user, "/project/lab/p1", "", script);
    assert!(
        log.starts_with("/project/lab/p1\np1/in\np1\np1/in\n"),
        "{log}"
    );
    assert_says(&log, &["Read-only file system"]);
    assert_eq!(user.read("/project/lab/p1/out/result"), "made\n");
    assert_eq!(azure.ok(&format!("ls {MIRROR}")), "p1\n");

    // An edit and a removal reach the warm machine, through a link in the home too.
    user.ok("ln -s /project/lab/p1 work; echo edited >work/in; rm -r work/out");
    assert_eq!(
        run(&user, "work", "", "pwd -P; cat in; ls"),
        "/project/lab/p1\nedited\nin\nlog\n"
    );
    assert_eq!(run(&user, ".", "", "cat work/in"), "edited\n");

    // The last job's copy is out of date, so a job that has not asked for it does not see it.
    let hidden = "d=/project; test -e $d/lab/p1/in || echo absent";
    assert_eq!(run(&user, "/project/lab/p2", "", hidden), "absent\n");
    assert_eq!(run(&user, ".", "", hidden), "absent\n");

    let srun = format!("cd /project/lab/p1 && echo again >in && timeout 100 srun {AZURE} cat in");
    assert_eq!(user.ok(&srun), "again\n");

    let job = JobId::of(&user.ok(&format!(
        "cd /project/lab/p2 && sbatch --parsable {AZURE} --wrap 'cp other kept'"
    )));
    sandbox.wait_for_success(job);
    assert!(!user.exists("/project/lab/p2/kept"));
    user.wait_for_azjob(job, "azsync pull /project/lab/p2");
    user.ok(&format!("azjob {job} --pull"));
    assert_eq!(user.read("/project/lab/p2/kept"), "p2/other\n");
}

#[test]
fn needs_and_links_add_their_paths_and_no_more() {
    let sandbox = lab();
    let (user, azure) = (sandbox.user1(), sandbox.in_azure());
    let script = "#SBATCH --needs=/project/lab/ref/genome\n#SBATCH --needs=../p2\n\
                  cd ..; cat ref/genome p2/other; ls ref; echo new >p2/new";
    assert_eq!(
        run(&user, "/project/lab/p1", "", script),
        "ref/genome\np2/other\ngenome\n"
    );
    assert_eq!(user.read("/project/lab/p2/new"), "new\n");
    assert_eq!(
        azure.ok(&format!("cd {MIRROR}; ls . ref")),
        ".:\np1\np2\nref\n\nref:\ngenome\n"
    );

    // As a workflow manager stages its inputs, here by way of a second link and with one that dangles.
    user.ok("mkdir -p task/in && ln -s raw /project/lab/current && ln -s /project/lab/current/a task/in/a && \
             ln -s /project/lab/gone task/gone && ln -s /project/lab/ref task/ref");
    assert_eq!(
        run(&user, "task", "", "cat in/a ref/index"),
        "raw/a\nref/index\n"
    );
    assert!(!azure.exists(&format!("{MIRROR}/raw/b")));
    user.write("/project/lab/raw/a", "edited\n");
    assert_eq!(run(&user, "task", "", "cat in/a"), "edited\n");

    // `..` starts where a link leads.
    user.ok("ln -s /project/lab/p2 work");
    let beside = "-D ~/work -o ~/log --needs=../ref";
    assert_eq!(run(&user, ".", beside, "cat ../ref/index"), "ref/index\n");

    // What a need has gained comes back with the rest.
    let job = user.submit(&format!(
        "{AZURE} --needs=/project/lab/p2 --wrap 'cd /project/lab/p2; cp other kept'"
    ));
    user.ok(&format!("timeout 200 azjob {job} --pull"));
    assert_eq!(user.read("/project/lab/p2/kept"), "p2/other\n");

    // A program that would leave a cache in a colleague's folder is turned down, as it is at the site.
    (sandbox.user2()).ok("mkdir -m755 /project/lab/tools && echo tool >/project/lab/tools/a");
    let script = "cd ../tools; cat a; touch cache 2>/dev/null || echo no";
    assert_eq!(
        run(&user, "/project/lab/p1", "--needs=../tools", script),
        "tool\nno\n"
    );

    // The gate pushes again for a job that has waited.
    let held = "--hold -o later --pull --needs=/project/lab/raw/b --wrap 'cat /project/lab/raw/b'";
    let job = user.submit(&format!("{AZURE} {held}"));
    user.ok(&format!(
        "echo late >/project/lab/raw/b; sleep 3; scontrol release {job}"
    ));
    sandbox.wait_for_success(job);
    assert_eq!(user.read("later"), "late\n");
}

#[test]
fn a_script_that_names_what_its_job_will_lack_is_refused_and_one_that_would_work_is_not() {
    let sandbox = lab();
    let user = sandbox.user1();
    let sbatch = |script: &str| {
        user.write("job.sh", format!("#!/bin/bash\n{script}\n"));
        format!("sbatch --test-only {AZURE} job.sh")
    };
    for (script, need) in [
        ("cd /project/lab/p1\n./run", "/project/lab/p1"),
        (
            "D=/project/lab\nsort --output=x \"$D/raw/a\"",
            "/project/lab/raw/a",
        ),
        (
            "#SBATCH --needs=/project/lab/p1\nwc /project/lab/ref/*",
            "/project/lab/ref",
        ),
    ] {
        assert_says(
            &user.refused(&sbatch(script)),
            &[&format!("`#SBATCH --needs={need}`")],
        );
    }
    for script in [
        "# cd /project/lab/p1",
        "echo see /project/lab/p1",
        "if [ -d /project/lab/p1 ]; then cd /project/lab/p1; fi",
        "cd /project/lab/p1 || cd ~",
        "ssh login ls /project/lab/p1",
        "cat >notes <<END\n/project/lab/p1\nEND",
        "#SBATCH --needs=/project/lab/p1\ncd /project/lab/p1",
        "#SBATCH --chdir=/project/lab/p1\ncat /project/lab/p1/in",
        "ls /projects/other",
    ] {
        user.ok(&sbatch(script));
    }
    user.ok("sbatch --test-only --wrap 'cd /project/lab/p1'");
    assert_says(
        &user.refused(&format!("sbatch {AZURE} --wrap 'cd /project/lab/p1'")),
        &["--needs="],
    );
    for (need, words) in [
        ("/etc", "outside"),
        ("/project/lab/typo", "/project/lab/typo"),
    ] {
        let refusal = user.refused(&format!("sbatch {AZURE} --needs={need} --wrap true"));
        assert_says(&refusal, &[words]);
    }

    // sbatch cannot look into a pipe, so the gate judges that script, and charges nothing.
    let piped = format!("printf '#!/bin/sh\\ncd /project/lab/p1\\n' | sbatch --parsable {AZURE}");
    let job = JobId::of(&user.ok(&piped));
    sandbox.wait_for_state(job, "FAILED", 120);
    assert_says(
        &user.wait_for_azjob(job, "--needs=/project/lab/p1"),
        &["0 core-minutes"],
    );
}

#[test]
fn two_members_on_one_machine_have_each_their_own_copy_and_nothing_that_the_site_denies() {
    let sandbox = lab();
    let (one, two) = (sandbox.user1(), sandbox.user2());
    one.ok("cd /project/lab/p1 && chmod g+w . && echo mine >private && echo open >later && chmod 600 private");
    let script = |name: &str| {
        let wait = "until test -e ~/go; do sleep 0.3; done";
        let look =
            "cat private later; ls; cat /proc/*/root/project/lab/p1/by-* 2>/dev/null | sort -u";
        format!(
            "cd /project/lab/p1 && sbatch --parsable {AZURE} -o {name}.log --pull --wrap 'echo {name} >by-{name}; {wait}; {look}'"
        )
    };
    let jobs = [(&one, "user1"), (&two, "user2")]
        .map(|(user, name)| (JobId::of(&user.ok(&script(name))), name));
    for (_, name) in jobs {
        wait_until("both jobs run", 120, || {
            sandbox
                .on("files", name)
                .exists(&format!("{MIRROR}/p1/by-{name}"))
        });
    }
    assert!(
        !sandbox
            .on("files", "user2")
            .exists(&format!("{MIRROR}/p1/private"))
    );
    jobs.iter()
        .for_each(|(_, name)| drop(sandbox.on("files", name).ok("touch go")));
    jobs.iter()
        .for_each(|(job, _)| sandbox.wait_for_success(*job));
    let [first, second] =
        ["user1", "user2"].map(|name| one.read(&format!("/project/lab/p1/{name}.log")));
    assert!(
        first.starts_with("mine\nopen\n")
            && !first.contains("by-user2")
            && first.ends_with("\nuser1\n"),
        "{first}"
    );
    assert!(
        !second.contains("mine") && !second.contains("by-user1") && second.ends_with("\nuser2\n"),
        "{second}"
    );
    assert_eq!(
        one.ok("cd /project/lab/p1; stat -c '%U %G' by-*"),
        "user1 lab\nuser2 lab\n"
    );

    // Azure still has what they could once read.
    one.ok("chmod 600 /project/lab/p1/later");
    let log = run(&two, "/project/lab/p1", "", "cat later in; true");
    assert!(!log.contains("open") && log.ends_with("p1/in\n"), "{log}");
    one.ok("chmod 700 /project/lab/raw");
    let denied = format!("sbatch {AZURE} --needs=/project/lab/raw --wrap true");
    assert_says(&two.refused(&denied), &["/project/lab/raw"]);
}

#[test]
fn a_project_folder_that_is_a_link_has_both_of_its_paths_on_a_machine() {
    let sandbox = Sandbox::builder()
        .yaml("sync: {project_dirs: [/scratch]}")
        .up();
    let root = sandbox.on("login", "root");
    root.ok("mkdir -p /bigfs/s && ln -s /bigfs/s /scratch && install -d -o user1 /scratch/user1");
    let user = sandbox.user1();
    user.write("/scratch/user1/run/in", "input\n");
    let script = "#SBATCH --needs=/scratch/%u\ncat /scratch/$USER/run/in /bigfs/s/user1/run/in";
    assert_eq!(
        run(&user, "/scratch/user1/run", "", script),
        "input\ninput\n"
    );
}

#[test]
fn a_job_that_needs_too_much_holds_up_no_other() {
    let small = "submit: {largest_push: 1M}";
    let sandbox = Sandbox::builder().yaml(WITH_PROJECTS).yaml(small).up();
    sandbox.make_lab();
    let user = sandbox.user1();
    user.write("/project/lab/p1/in", "input\n");
    user.ok("head -c 2M /dev/urandom >/project/lab/large");
    let greedy = user.submit(&format!("{AZURE} --needs=/project/lab --wrap true"));
    user.wait_for_azjob(greedy, "Name less of it");
    assert_eq!(run(&user, "/project/lab/p1", "", "cat in"), "input\n");
}
