//! Jobs on machines that cloud-init and systemd have booted, with their homes on NFS.

use azburst_tests::{assert_says, checkout};

use crate::bed::Bed;

/// A file that is opened to read and write earns its machine a write delegation. What is written
/// through a memory map after the file is closed is not sent when the job ends.
const WRITES_RESULTS: &str = r#"
cat input ../library/settings
python3 - <<END
import ctypes, mmap, os
open("result", "w+").write("from the job\n")
file = os.open("mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 7)
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
address = libc.mmap(None, ctypes.c_size_t(7), 3, mmap.MAP_SHARED, file, ctypes.c_long(0))
os.close(file)
ctypes.memmove(address, b"mapped\n", 7)
END
"#;

#[test]
#[ignore = "needs guests"]
fn a_job_runs_on_the_sites_files_whoever_edited_them_and_its_results_come_back() {
    let bed = Bed::take();
    let user = bed.user1();
    user.ok("mkdir main library && echo first >main/input && echo old >library/settings");
    let job = bed.submit("main", "--pull", WRITES_RESULTS);
    assert_eq!(bed.end_of(job), "COMPLETED");
    assert_eq!(
        user.ok(&format!("cd main && cat {job}.out result mapped")),
        "first\nold\nfrom the job\nmapped\n"
    );

    let machines = bed.azure().names_created();

    // The login node's cache has just been told that the file is unchanged, and keeps that for a while.
    let edits = format!(
        "cd main && echo second >input && cat ../library/settings >/dev/null \
         && echo new 1<>/mnt/elsewhere/user1/library/settings \
         && sbatch --parsable {} -o %j.out --wrap 'cat input ../library/settings; echo again 1<>result'",
        azburst_tests::AZURE
    );
    let job = azburst_tests::JobId::of(&user.ok(&edits));
    assert_eq!(bed.end_of(job), "COMPLETED");
    assert_eq!(
        user.ok(&format!("azsync tail main/{job}.out")),
        "second\nnew\n"
    );
    user.ok("azsync pull main");
    assert!(user.read("main/result").starts_with("again\n"));
    assert_eq!(bed.azure().names_created(), machines);

    let node = bed.job_field(job, "NodeList");
    let machine = bed.on(&node, "root");
    let units = "systemctl is-active burst-node azburst-slurmd azburst-munged; ps -o unit= -C burst-node,slurmd,munged";
    assert_says(
        &machine.ok(units),
        &[
            "active\nactive\nactive\n",
            "burst-node.service",
            "azburst-slurmd.service",
            "azburst-munged.service",
        ],
    );
    assert_says(
        &bed.run_job("main", "--propagate=NONE", "ulimit -l; stat -f -c %T ."),
        &["unlimited\nnfs\n"],
    );
    assert!(
        !machine
            .read("/var/log/azburst-slurmd.log")
            .contains("is not enabled")
    );
    let at_the_site = bed.on("login", "root");
    assert_says(
        &at_the_site
            .ok("systemctl show -p NRestarts -p ActiveState burstd azburst-mover | sort -u"),
        &["ActiveState=active\nNRestarts=0\n"],
    );
    assert_says(
        &at_the_site.ok("burstd check host slurm accounts files"),
        &["errors: 0"],
    );
}

#[test]
#[ignore = "needs guests"]
fn a_job_is_killed_for_its_memory_and_the_daemons_come_back_if_they_are_killed() {
    let bed = Bed::take();
    let job = bed.submit("memory", "--mem=100M", "python3 -c 'b\"x\" * (400 << 20)'");
    assert_eq!(bed.end_of(job), "OUT_OF_MEMORY");

    let node = bed.job_field(job, "NodeList");
    let machines = bed.azure().names_created();
    bed.on(&node, "root")
        .ok("systemctl kill --signal=KILL azburst-munged azburst-slurmd");
    let printed = bed.run_job(
        "memory",
        &format!("-w {node} --mem=600M"),
        "python3 -c 'print(len(b\"x\" * (400 << 20)))'",
    );
    assert_eq!(printed, "419430400\n");
    assert_eq!(bed.azure().names_created(), machines);
}

#[test]
#[ignore = "needs guests"]
fn mpi_runs_across_two_machines() {
    let bed = Bed::take();
    // The guests have no compiler.
    let builder = bed.admin();
    builder.write(
        "/tmp/sum.c",
        std::fs::read(checkout("examples/03-mpi/sum.c")).unwrap(),
    );
    let program = builder
        .command("mpicc -O2 -o /tmp/sum /tmp/sum.c && cat /tmp/sum")
        .output()
        .unwrap();
    bed.user1().write("mpi/sum", program.stdout);
    bed.user1().ok("chmod 755 mpi/sum");
    let script = "mpirun -n 2 --bind-to none ./sum; srun sh -c 'echo $(hostname) $(pwd -P)' | sort";
    assert_says(
        &bed.run_job("mpi", "-N2 -n2", script),
        &[
            "the sum is 500500, from 2 ranks",
            "eus-test-1 /home/user1/mpi\neus-test-2 /home/user1/mpi\n",
        ],
    );
}

#[test]
#[ignore = "needs guests"]
fn the_apptainer_example_runs() {
    let bed = Bed::take();
    let user = bed.user1();
    user.write(
        "04-apptainer/job.sh",
        std::fs::read(checkout("examples/04-apptainer/job.sh")).unwrap(),
    );
    let readme = std::fs::read_to_string(checkout("examples/04-apptainer/README.md")).unwrap();
    let commands = readme.split("```").nth(1).unwrap().trim_start_matches("sh");
    // No guest can reach a registry.
    let commands = commands.replace(
        "apptainer pull alpine.sif docker://alpine",
        "cp /srv/small.sif alpine.sif",
    );
    assert_says(
        &user.ok(&format!("set -e; trap 'cat slurm-*.out' EXIT{commands}")),
        &["NAME=\"A small container\""],
    );
}
