//! Whatever of azburst is broken, the site's own jobs run, and no Azure job runs without its files.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use azburst_tests::{AZURE, Release, Sandbox, Service, Shell, assert_says};

const CONFIG: &str = "/etc/azburst/azburst.yaml";

/// Makes Slurm's commands report a later API, and ends them if the plugin calls into their options.
const LATER_SLURM: &str = "long slurm_api_version(void) { return 99L << 16; }
                           char *slurm_option_get(void) { __builtin_trap(); }";

#[track_caller]
fn assert_site_jobs_run(sandbox: &Sandbox, prefix: &str) {
    let user = sandbox.user1();
    let script = format!(
        "{prefix}
         sbatch -p local --no-push --wrap 'srun true' --parsable && srun echo default && salloc -Q -p local srun echo named"
    );
    let outcome = user.run(&script);
    assert!(outcome.succeeded(), "{prefix}: {outcome:#?}");
    let noise = outcome
        .stderr
        .lines()
        .filter(|line| !line.contains("resources"));
    assert_eq!(noise.collect::<Vec<_>>(), [""; 0], "{prefix}");
    let (job, rest) = outcome.stdout.split_once('\n').unwrap();
    assert_eq!(rest, "default\nnamed\n");
    sandbox.wait_for_success(azburst_tests::JobId::of(job));
    assert_eq!(user.ok("sinfo -hR"), "", "{prefix}");
}

fn install_library(shell: &Shell, path: &str, source: &str) {
    let built = format!(
        "{}/later-slurm-{}.so",
        env!("CARGO_TARGET_TMPDIR"),
        std::process::id()
    );
    let script = r#"printf %s "$1" | cc -x c -shared -fPIC -nostdlib -o "$2" -"#;
    let mut compile = Command::new("sh");
    assert!(
        compile
            .args(["-c", script, "sh", source, &built])
            .stdin(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
    shell.write(path, std::fs::read(&built).unwrap());
    std::fs::remove_file(built).unwrap();
}

#[test]
fn the_sites_jobs_run_with_burstd_stopped_and_the_link_down() {
    let sandbox = Sandbox::up();
    sandbox.stop(Service::Burstd);
    sandbox.stop(Service::Link);
    assert_site_jobs_run(&sandbox, "");
    assert_says(&sandbox.user1().ok("sbatch --help"), &["--no-push"]);
}

#[test]
fn the_sites_jobs_run_with_the_configuration_broken_or_gone() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let root = sandbox.on("login", "root");
    root.ok(&format!("echo 'local: [' >>{CONFIG}"));
    assert_site_jobs_run(&sandbox, "");
    let said = sandbox
        .user1()
        .refused(&format!("sbatch {AZURE} --wrap true"));
    assert_says(&said, &["eus-test takes no jobs until", CONFIG]);

    for damage in [
        "head -c 3000000 /dev/urandom >",
        "chmod 0",
        "rm",
        "mkdir",
        "rmdir /etc/azburst/azburst.yaml; mkfifo",
    ] {
        root.ok(&format!("{damage} {CONFIG}"));
        assert_site_jobs_run(&sandbox, "");
    }
}

#[test]
fn a_panic_in_the_plugin_stops_only_an_azure_job() {
    let sandbox = Sandbox::builder().without_burstd().up();
    assert_site_jobs_run(&sandbox, "export AZBURST_PLUGIN_PANIC=start");
    let user = sandbox.user1();
    let verbose = user.run("AZBURST_PLUGIN_PANIC=start sbatch -v --wrap true");
    assert_says(&verbose.stderr, &["asked to panic"]);
    let said = user.refused(&format!(
        "AZBURST_PLUGIN_PANIC=push sbatch {AZURE} --wrap true"
    ));
    assert_says(&said, &["azburst's plugin failed"]);
}

#[test]
fn under_an_unknown_release_the_plugin_loads_and_calls_nothing_internal() {
    let sandbox = Sandbox::builder().without_burstd().up();
    install_library(&sandbox.on("login", "root"), "/tmp/later.so", LATER_SLURM);
    // 22.05 loads none of its own plugins first, so ours cannot learn what version to claim.
    if sandbox.release == Release::V22_05 {
        let job = sandbox
            .user1()
            .ok("LD_PRELOAD=/tmp/later.so sbatch --parsable --wrap true");
        return sandbox.wait_for_success(azburst_tests::JobId::of(&job));
    }
    assert_site_jobs_run(&sandbox, "export LD_PRELOAD=/tmp/later.so");
    let said = sandbox
        .user1()
        .run("LD_PRELOAD=/tmp/later.so sbatch -v --wrap true")
        .stderr;
    assert_says(&said, &["azburst does not know this release"]);
}

#[test]
fn a_hung_or_missing_helper_delays_nobody_for_long_and_leaves_an_azure_job_held() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let user = sandbox.user1();
    sandbox.stop(azburst_tests::Service::Mover);
    user.write("hung/scontrol", "#!/bin/sh\nexec sleep 600\n");
    user.ok(&format!(
        "chmod +x hung/scontrol && cp hung/scontrol hung/azsync
         sed 's|^slurm:|&\\n  bin_dir: /home/user1/hung|' {CONFIG} >hung.yaml
         cp {CONFIG} gone.yaml
         echo 'programs: {{bin_dir: /home/user1/hung}}' >>hung.yaml
         echo 'programs: {{bin_dir: /nowhere}}' >>gone.yaml"
    ));
    let began = Instant::now();
    for (config, words) in [
        ("hung.yaml", "slow to answer"),
        ("gone.yaml", "/nowhere/azsync failed"),
    ] {
        user.ok(&format!("AZBURST_CONFIG={config} sbatch --wrap true"));
        let outcome = user.run(&format!(
            "AZBURST_CONFIG={config} sbatch {AZURE} --wrap true"
        ));
        assert_says(&outcome.stderr, &[words, "The job waits"]);
        assert!(sandbox.is_held(azburst_tests::JobId::of(
            outcome.stdout.rsplit(' ').next().unwrap()
        )));
    }
    assert!(
        began.elapsed() < Duration::from_secs(500),
        "nothing waited for the sleep"
    );
    sandbox.start(azburst_tests::Service::Mover);
    azburst_tests::wait_until("both are released", 60, || {
        !user.ok("squeue -h -o %k").contains("azsync")
    });
    assert!(sandbox.in_azure().exists("gone.yaml"));
}

#[test]
fn the_plugin_exports_only_what_slurm_looks_for() {
    let plugin = azburst_tests::programs().join("libspank_azburst.so");
    let listing = Command::new("nm")
        .args(["--dynamic", "--defined-only", "--format=just-symbols"])
        .arg(plugin)
        .output();
    assert_eq!(
        String::from_utf8(listing.unwrap().stdout).unwrap(),
        "plugin_name\nplugin_type\nplugin_version\nslurm_spank_exit\nslurm_spank_init\nslurm_spank_init_post_opt\nslurm_spank_task_init\n"
    );
}
