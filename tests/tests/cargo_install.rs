//! The form of the plugin that `cargo install` leaves.

use std::process::Command;

use azburst_tests::{AZURE, Sandbox, assert_says, programs};

#[test]
fn the_plugin_from_cargo_install_says_where_it_goes_and_works_there() {
    let sandbox = Sandbox::up();
    let (root, user) = (sandbox.on("login", "root"), sandbox.user1());
    let plugin = std::fs::read(programs().join("spank-azburst")).unwrap();
    root.write("/usr/local/bin/spank-azburst", plugin);
    root.ok("chmod +x /usr/local/bin/spank-azburst && rm /usr/lib/azburst/spank_azburst.so");
    assert!(!user.ok("sbatch --help").contains("--no-push"));

    let advice = root.run("spank-azburst --help");
    assert!(!advice.succeeded(), "{advice:#?}");
    root.ok(advice.stderr.split_once("sudo ").unwrap().1);

    assert_says(
        &user.refused(&format!("sbatch {AZURE} -t45 --wrap true")),
        &["allows 30 minutes and this job asks for 45"],
    );
    assert_eq!(user.ok("srun -p local --no-push echo ran"), "ran\n");
    user.write("input.txt", "pushed");
    sandbox.wait_for_success(user.submit(&format!("{AZURE} --wrap 'grep pushed input.txt'")));
}

#[test]
fn the_plugin_from_cargo_install_exports_what_the_library_does() {
    let exports = |file| {
        let listing = Command::new("nm")
            .args(["--dynamic", "--defined-only", "--format=just-symbols"])
            .arg(programs().join(file))
            .output();
        String::from_utf8(listing.unwrap().stdout).unwrap()
    };
    assert_says(&exports("spank-azburst"), &["slurm_spank_init"]);
    assert_eq!(exports("spank-azburst"), exports("libspank_azburst.so"));
}
