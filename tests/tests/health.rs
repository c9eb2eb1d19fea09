//! A machine takes no job until it has shown that it is sound.

use azburst_tests::{Sandbox, assert_says};

const ONE_GPU: &str = "size: Standard_NC4as_T4_v3, gpus: 1";

fn a_gpu_machine_fails_its_boot(boot_script: &str, cause: &str) {
    let queue =
        format!("queues: {{eus-test: {{{ONE_GPU}, vm: {{boot_script: '{boot_script}'}}}}}}");
    let sandbox = Sandbox::builder().yaml(&queue).up();
    sandbox.long_job("--gpus=1");
    sandbox.wait_for_log(cause, 90);
    assert!(!sandbox.burstd_log().contains("slurmd has started"));
}

#[test]
fn a_machine_whose_gpu_driver_does_not_answer_takes_no_job() {
    a_gpu_machine_fails_its_boot(
        "sed -i \"2i echo NVIDIA-SMI has failed; exit 9\" /usr/bin/nvidia-smi",
        "driver does not answer: nvidia-smi ended with exit status: 9: NVIDIA-SMI has failed",
    );
}

#[test]
fn a_machine_whose_driver_shows_too_few_gpus_takes_no_job() {
    a_gpu_machine_fails_its_boot(
        "ln -sf /bin/true /usr/bin/nvidia-smi",
        "its driver shows 0 GPUs, and the queue promises 1",
    );
}

#[test]
fn a_machine_that_fails_the_sites_health_check_is_replaced_and_the_job_runs_on_the_next() {
    // Root on a machine can write in the Azure home of the sandbox, and so tell its next machine.
    let check =
        "cd /run/azburst/homes; test -e checked || { touch checked; echo bad memory; false; }";
    let queue = format!("queues: {{eus-test: {{vm: {{health_check: '{check}'}}}}}}");
    let sandbox = Sandbox::builder().yaml(&queue).up();
    let (job, _) = sandbox.user1().submit_to_azure("--wrap true");
    sandbox.wait_for_state(job, "COMPLETED", 240);
    assert_says(
        &sandbox.burstd_log(),
        &[
            "the machine failed to boot",
            "health_check ended with exit status: 1: bad memory",
        ],
    );
    assert_eq!(sandbox.azure().names_created().len(), 2);
}
