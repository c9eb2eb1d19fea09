//! Conda and virtual environments, whose file times are build times. They need no rule of their own.

use crate::homes::Homes;
use crate::tree::Tree;

/// Unpacks a version of a package into the cache and links it into the environment, as conda does.
fn install(site: &Tree, version: &str, built: i32, files: &[&str]) {
    if site.has("env/lib/pkg") {
        site.remove("env/lib/pkg");
    }
    site.folder("env/conda-meta");
    for file in files {
        let cached = format!("pkgs/{version}/{file}");
        site.write(&cached, version, built);
        site.hard_link(&cached, format!("env/lib/pkg/{file}"));
    }
}

#[test]
fn after_a_downgrade_or_an_upgrade_azure_has_exactly_the_sites_version() {
    let homes = Homes::new();
    for (version, built, files) in [
        ("2.0", 20, &["init.py", "core.so", "new/a.py", "util"][..]),
        (
            "1.0",
            10,
            &["init.py", "core.so", "old/deep/b.py", "util/c.py"],
        ),
        ("3.0", 30, &["init.py", "core/init.py", "util"]),
    ] {
        install(&homes.site, version, built, files);
        homes.ok("push").says("0 kept");
        homes.assert_equal();
        homes.ok("push").says("0 files");
    }
    let attic = homes.azure.attic();
    for gone in [
        "init.py=2.0",
        "new/a.py=2.0",
        "core.so=1.0",
        "util/c.py=1.0",
    ] {
        assert!(
            attic.contains(&format!("env/lib/pkg/{gone}")),
            "{gone}: {attic:#?}"
        );
    }
}

#[test]
fn a_version_of_the_same_size_and_build_time_is_told_by_its_content() {
    let homes = Homes::new();
    homes.site.write("venv/pyvenv.cfg", "", 1);
    homes.site.write("venv/unchanged.py", "same", 10);
    for version in ["1.0", "1.1"] {
        homes.site.write("venv/version.py", version, 10);
        homes.ok("push");
        homes.assert_equal();
    }
    assert_eq!(homes.azure.attic(), ["venv/version.py=1.0"]);
}

#[test]
fn what_a_job_wrote_in_an_environment_stays() {
    let homes = Homes::new();
    install(&homes.site, "2.0", 20, &["patched.py", "gone/a.py"]);
    homes.ok("push");
    homes.azure.remove("env/lib/pkg/patched.py");
    homes.azure.write("env/lib/pkg/patched.py", "a job's", 35);
    homes
        .azure
        .write("env/lib/pkg/gone/model.bin", "a job's", 25);
    install(&homes.site, "3.0", 30, &["patched.py"]);
    homes.ok("push").says("kept: env/lib/pkg/patched.py");
    assert_eq!(homes.azure.read("env/lib/pkg/patched.py"), "a job's");
    assert_eq!(homes.azure.read("env/lib/pkg/gone/model.bin"), "a job's");
    assert_eq!(homes.azure.attic(), ["env/lib/pkg/gone/a.py=2.0"]);
}

#[test]
fn a_pull_does_not_bring_back_what_the_site_has_uninstalled() {
    let homes = Homes::new();
    install(&homes.site, "2.0", 20, &["init.py", "new/a.py"]);
    homes.ok("push");
    install(&homes.site, "1.0", 10, &["init.py"]);
    let before = homes.site.snapshot();
    homes.ok("pull env");
    assert_eq!(homes.site.snapshot(), before);
}

#[test]
fn what_cannot_be_read_has_not_left_the_environment() {
    let homes = Homes::new();
    install(&homes.site, "1.0", 10, &["closed/a.py"]);
    homes.ok("push");
    homes.site.set_mode("env/lib/pkg/closed", 0);
    homes
        .run("push")
        .exits(1)
        .says("unreadable: env/lib/pkg/closed");
    homes.site.set_mode("env/lib/pkg/closed", 0o755);
    assert_eq!(homes.azure.attic(), [""; 0]);
}

#[test]
fn a_push_of_one_package_leaves_the_others_alone() {
    let homes = Homes::new();
    homes.site.write("env/lib/other.py", "other", 10);
    install(&homes.site, "2.0", 20, &["init.py", "a.py"]);
    homes.ok("push");
    install(&homes.site, "1.0", 10, &["init.py"]);
    homes.ok("push env/lib/pkg");
    assert_eq!(
        homes.azure.attic(),
        ["env/lib/pkg/a.py=2.0", "env/lib/pkg/init.py=2.0"]
    );
}

#[test]
fn an_environment_that_came_by_other_means_or_was_ignored_for_a_while_follows_the_site() {
    for by_globus in [true, false] {
        let homes = Homes::new();
        install(&homes.site, "2.0", 20, &["init.py", "new/a.py"]);
        if by_globus {
            install(&homes.azure, "2.0", 20, &["init.py", "new/a.py"]);
            homes.site.set_time("env/lib/pkg/init.py", 20.5);
            homes.ok("push").says("0 files");
            homes.ok("push").says("0 files");
        } else {
            homes.ok("push");
            homes.site.write(".azsyncignore", "env/", 1);
            homes.ok("push");
            homes.site.write(".azsyncignore", "", 2);
        }
        install(&homes.site, "1.0", 10, &["init.py"]);
        homes.ok("push").says("0 kept");
        assert_eq!(homes.azure.read("env/lib/pkg/init.py"), "1.0");
        assert!(!homes.azure.has("env/lib/pkg/new"));
    }
}

#[test]
fn a_swapped_file_that_could_not_be_replaced_is_sent_by_the_next_push() {
    let homes = Homes::new();
    install(&homes.site, "1.0", 10, &["init.py"]);
    homes.ok("push env");
    install(&homes.site, "1.1", 10, &["init.py"]);
    let job = std::fs::File::options()
        .append(true)
        .open(homes.azure.at("env/lib/pkg/init.py"));
    homes.ok("push env").says("1 kept");
    drop(job);
    homes.ok("push env");
    assert_eq!(homes.azure.read("env/lib/pkg/init.py"), "1.1");
}
