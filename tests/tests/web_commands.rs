//! Scripts from the builder's page, run as jobs: commands of several lines, needs and overflow.

use azburst_tests::{FIVE_QUEUES, Sandbox, WITH_PROJECTS, WebBuilder, assert_says};

/// The sandbox has no Apptainer. This runs what follows the image, and marks it.
const APPTAINER: &str =
    "#!/bin/sh\nwhile [ \"$1\" != image.sif ]; do shift; done\nshift\nWHERE=inside exec \"$@\"\n";

#[test]
fn the_whole_of_a_command_runs_on_every_rank_and_in_the_container() {
    let sandbox = Sandbox::builder().yaml(FIVE_QUEUES).up();
    let (page, user) = (WebBuilder::open(&sandbox), sandbox.user1());
    page.fill(&[
        ("kind", "mpi"),
        ("cores", "4"),
        ("time", "10m"),
        ("setup", "# Not exported.\r\nword=\"it's\""),
        ("command", "# Two steps.\r\necho \"$word\" && hostname"),
    ]);
    user.write("mpi.sh", page.script());
    assert_says(&page.text("#cores-message"), &["2 machines"]);
    let job = user.submit("-o ranks mpi.sh");

    let here = |script: String| {
        user.write("here.sh", script);
        user.ok("PATH=~/bin:$PATH bash here.sh")
    };
    user.write("bin/apptainer", APPTAINER);
    user.ok("chmod +x bin/apptainer");
    for (command, output) in [
        ("printenv WHERE && printenv WHERE", "inside\ninside\n"),
        (
            "# first\nprintenv WHERE\necho 'a  b' $WHERE # it's last",
            "inside\na  b inside\n",
        ),
        ("# only one\necho $WHERE", "inside\n"),
        ("N=1 printenv N WHERE", "1\ninside\n"),
    ] {
        let script = page
            .fill(&[("kind", "apptainer"), ("command", command)])
            .script();
        assert_eq!(here(script), output, "{command}");
    }
    page.fill(&[("command", "# first\necho one\necho two")]);
    assert_eq!(here(page.script()), "one\ntwo\n");

    page.fill(&[("kind", "mpi"), ("command", "./sum <in >out")]);
    assert_says(&page.script(), &["--bind-to none ./sum <in >out\n"]);
    for (field, lines, words) in [
        ("command", "echo \"a", "a closing \" is missing"),
        ("command", "# ./a\n# ./b", "only comments"),
        ("command", "mpirun ./a", "leave out mpirun"),
        ("command", "#SBATCH --mem=1G\n./a", "has no effect here"),
        ("setup", "if true; then", "bash cannot read it"),
    ] {
        assert_says(&page.set(&[(field, lines)]).problem(field), &[words]);
    }

    sandbox.wait_for_success(job);
    assert_eq!(
        sandbox.in_azure().ok("sort ranks | uniq -c | tr -s ' '"),
        " 2 eus-wide-1\n 2 eus-wide-2\n 4 it's\n"
    );
}

#[test]
fn the_builder_writes_needs_and_overflow_as_sbatch_reads_them() {
    let builder = Sandbox::builder().yaml(FIVE_QUEUES).yaml(WITH_PROJECTS);
    let brief = "PartitionName=brief Nodes=login MaxTime=5";
    let sandbox = builder.slurm_conf(brief).up();
    let (root, user) = (sandbox.on("login", "root"), sandbox.user1());
    let paths = [r#"/project/a "b" #1/it's\x"#, "/project/hetjob/packjob"];
    for path in paths {
        root.write(path, "found\n");
    }
    let page = WebBuilder::open(&sandbox);
    page.set(&[("time", "10m"), ("command", "cat /project/hetjob/packjob")]);
    assert_says(
        &page.text("#needs-message"),
        &["uses /project/hetjob/packjob"],
    );
    for (needs, words) in [
        ("/data/x", "not under /project"),
        ("/project/*.csv", "wildcards"),
    ] {
        assert_says(&page.set(&[("needs", needs)]).problem("needs"), &[words]);
    }
    page.set(&[
        ("needs", &paths.join("\n\n")),
        ("command", "cat /project/*/*"),
    ]);
    let script = page.script();
    let mut same =
        user.command("azjob new -t 10m --command 'cat /project/*/*' --needs \"$1\" --needs \"$2\"");
    assert_eq!(same.args(paths).output().unwrap().stdout, script.as_bytes());
    user.write("work/job.sh", script);
    let job = user.submit("-D work -o out work/job.sh");
    assert_says(
        &page.set(&[("kind", "apptainer")]).script(),
        &["--bind /project "],
    );

    page.fill(&[
        ("time", "10m"),
        ("command", "hostname"),
        ("burst-after", "2h"),
    ]);
    assert_says(
        &page.problem("burst-after"),
        &["name a partition to try first"],
    );
    for (partition, words) in [
        ("locl", "It has: brief, local"),
        ("eus-test", "is an Azure queue"),
        ("brief", "brief allows 5m"),
    ] {
        assert_says(
            &page.set(&[("try-first", partition)]).problem("try-first"),
            &[words],
        );
    }
    let script = page.set(&[("try-first", "local")]).script();
    assert_says(
        &script,
        &["--partition=local,eus-long\n", "--burst-after=120\n"],
    );
    assert_says(&page.text("#charge"), &["10 core-minutes, if it bursts"]);
    page.resize(1180, 900);
    page.screenshot("overflow");
    let built = user.run("azjob new -t 10m --command hostname --try-first local --burst-after 120");
    assert_eq!(built.stdout, script);
    assert_says(&built.stderr, &["if it bursts"]);
    assert_says(
        &user.refused("azjob new -p local,eus-test"),
        &["one to try first"],
    );
    user.write("site.sh", script);
    user.ok("timeout 120 sbatch --wait -o where site.sh");
    assert_eq!(user.read("where"), "login\n");

    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("work/out"), "found\nfound\n");
}
