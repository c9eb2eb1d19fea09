//! The example with every kind of queue runs, as it is, on real Slurm.

use azburst_tests::{Sandbox, assert_says, checkout};

fn production() -> Sandbox {
    let file = checkout("production.yaml.example");
    Sandbox::builder().config(file).up()
}

#[test]
fn a_gpu_job_gets_a_gpu_and_a_second_one_waits_for_another_machine() {
    let sandbox = production();
    let user = sandbox.user1();
    let refusal = user.refused("sbatch -p eus-gpu -A azr_test --gpus-per-node=2 --wrap true");
    assert_says(&refusal, &["eus-gpu", "GPU"]);

    let jobs = [(); 2].map(|()| sandbox.long_job("-p eus-gpu --gpus=t4:1"));
    let nodes = jobs.map(|job| sandbox.wait_for_start(job, 1));
    assert_ne!(nodes[0], nodes[1]);
    sandbox.end_jobs();
    let script = "--wrap 'echo $CUDA_VISIBLE_DEVICES >devices'";
    let (job, _) = user.submit_to_azure(&format!("-p eus-gpu --gres=gpu:1 {script}"));
    sandbox.wait_for_success(job);
    assert_eq!(sandbox.in_azure().read("devices"), "0\n");
}

#[test]
fn each_region_has_its_own_home_and_outlasts_the_others_outage() {
    let sandbox = production();
    let (user, azure) = (sandbox.user1(), sandbox.azure());
    azure.tell("region-outage eastus 3600");
    let stuck = sandbox.long_job("-p eus-wide");
    sandbox.wait_for_reason("Azure is failing to answer", 150);

    user.write("work/input", "for Europe");
    let script = "--wrap 'test -k /scratch && cp input output'";
    let (job, _) = user.submit_to_azure(&format!("-p weu-batch -D work {script}"));
    sandbox.wait_for_success(job);
    assert!(!sandbox.in_azure().exists("work"));
    let line = "azsync pull --region westeurope work";
    assert_says(&user.ok(&format!("azjob {job}")), &[line]);
    assert_says(&user.run("azsync pull work").stderr, &["--region"]);
    user.ok(line);
    assert_eq!(user.read("work/output"), "for Europe");

    let vm = azure
        .machines()
        .into_iter()
        .find(|vm| vm.node == "weu-batch-1")
        .unwrap();
    assert_eq!(
        (&*vm.region, &*vm.tags["CostCentre"]),
        ("westeurope", "4711")
    );
    sandbox.wait_for_state(stuck, "PENDING", 120);
    assert!(sandbox.starts(stuck).is_empty());
}

#[test]
fn an_openmpi_job_spans_two_machines_that_have_no_dns_names() {
    let sandbox = production();
    let user = sandbox.user1();
    user.write(
        "sum.c",
        r#"#include <mpi.h>
        #include <stdio.h>
        int main(void) {
            int rank, sum, length;
            char host[MPI_MAX_PROCESSOR_NAME];
            MPI_Init(0, 0);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            MPI_Get_processor_name(host, &length);
            MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            printf("%s %d\n", host, sum);
            return MPI_Finalize();
        }"#,
    );
    user.ok("mpicc -o sum sum.c");
    let script = "--wrap 'mpirun --bind-to none ./sum | sort >sums'";
    let (job, _) = user.submit_to_azure(&format!("-p eus-wide -N2 -n4 {script}"));
    sandbox.wait_for_success(job);
    assert_eq!(
        sandbox.in_azure().read("sums"),
        "eus-wide-1 6\neus-wide-1 6\neus-wide-2 6\neus-wide-2 6\n"
    );
}

#[test]
fn the_spot_and_interactive_queues_run_jobs_and_the_check_finds_nothing() {
    let sandbox = production();
    let check = sandbox.admin().ok("burstd check");
    assert_says(&check, &["azure: ok", "errors: 0,"]);
    let user = sandbox.user1();
    let (spot, _) = user.submit_to_azure("-p eus-spot --wrap true");
    let host = user.ok("srun -p eus-live -A azr_test hostname");
    assert!(host.starts_with("eus-live-"), "{host}");
    sandbox.wait_for_success(spot);
    assert_eq!(user.azjob(spot)["spot"], true);
}
