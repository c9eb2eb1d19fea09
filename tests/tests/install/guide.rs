//! Runs the commands of docs/admins/install.md.

use azburst_tests::{Outcome, Release, Sandbox, checkout, feed};
use serde_json::{Value, json};

use super::printed;

const GUIDE: &str = include_str!("../../../docs/admins/install.md");

/// The admin's folder on the controller.
pub const KIT: &str = "/srv/kit";

/// Each command in a block that opens with "```sh HOST", with that host.
fn commands() -> Vec<(&'static str, String)> {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    let blocks = blocks.filter_map(|block| block.strip_prefix("sh ")?.split_once('\n'));
    let each = |(host, block): (_, &str)| {
        let joined = block.replace("\\\n", "");
        Vec::from_iter(joined.lines().map(|line| (host, line.to_owned())))
    };
    blocks.flat_map(each).collect()
}

#[test]
fn the_guide_has_at_most_twelve_commands() {
    let count = |(_, line): &(_, String)| 1 + line.matches("$(az ").count();
    let total: usize = commands().iter().map(count).sum();
    assert!((8..=12).contains(&total), "{total}");
}

/// Leaves what the `az` commands would have printed, and the keys that only a sandbox needs.
pub fn stand_in_for_az(sandbox: &Sandbox) {
    let admin = sandbox.admin();
    let all: Value = serde_saphyr::from_str(&admin.read("/root/azburst.yaml")).unwrap();
    let (azure, region) = (&all["azure"], &all["regions"]["eastus"]);
    let template = std::fs::read_to_string(checkout("packaging/azure/main.bicep")).unwrap();
    let outputs = [
        ("cluster", &all["cluster"]),
        ("location", &json!("eastus")),
        ("subscription", &azure["subscription"]),
        ("resourceGroup", &azure["resource_group"]),
        ("subnet", &region["subnet"]),
        ("image", &region["image"]),
        ("fileServer", &region["home"]["server"]),
    ]
    .map(|(name, value)| {
        assert!(template.contains(&format!("\noutput {name} ")), "{name}");
        (name, json!({"type": "String", "value": value}))
    });
    let deployment =
        json!({"provisioningState": "Succeeded", "outputs": Value::from_iter(outputs)});
    let application = json!({
        "appId": azure["credential"]["client"],
        "tenant": azure["credential"]["tenant"],
        "password": admin.read("/root/client-secret").trim(),
    });
    let addresses = [
        "authority",
        "endpoint",
        "prices_url",
        "metadata_url",
        "ca_file",
    ];
    let more = json!({
        "azure": Value::from_iter(addresses.map(|key| (key, azure[key].clone()))),
        "regions": {"eastus": {"home": {"mount": region["home"]["mount"]}}},
        "support": all["support"],
        "submit": all["submit"],
    });
    for (name, value) in [
        ("deployment.json", json!({"properties": deployment})),
        ("application.json", application),
        ("more.yaml", more),
    ] {
        admin.write(&format!("{KIT}/{name}"), value.to_string());
    }
}

/// The guide's own command, with the simulator's addresses.
pub fn setup_command() -> String {
    let mut all = commands().into_iter();
    let (_, line) = all.find(|(_, it)| it.starts_with("burstd setup")).unwrap();
    format!("{line} --more more.yaml")
}

/// Does what ssh would, since the sandbox's admin has no keys.
pub fn with_bundle(sandbox: &Sandbox, host: &str, command: &str, bundle: &str) -> Outcome {
    let bundle = printed(&mut sandbox.admin().command(&format!("cat {KIT}/{bundle}")));
    feed(&mut sandbox.on(host, "root").command(command), &bundle)
}

/// Runs each command twice, and calls `before` first.
pub fn follow(sandbox: &Sandbox, before: impl Fn(&str)) {
    for (host, line) in commands().into_iter().filter(|(host, _)| *host != "az") {
        before(&line);
        let run = || match (host, Vec::from_iter(line.split(' ')).as_slice()) {
            ("user", _) => sandbox.user1().run(&line),
            (_, ["ssh", login, command @ .., bundle]) => {
                let host = if login.contains("@files") {
                    "files"
                } else {
                    "login"
                };
                let command = command.join(" ").replace("sudo ", "");
                with_bundle(sandbox, host, &command, &bundle[1..])
            }
            (_, ["burstd", "setup", ..]) => {
                at_a_terminal(sandbox, &setup_command(), "\n\n\n\nmany\n\n\n\ny\n")
            }
            (_, ["burstd", "selftest", ..]) => at_a_terminal(sandbox, &line, "y\n"),
            // No stock image is known to have this release.
            (_, ["burstd", "image"]) if sandbox.release == Release::V26_05 => {
                let from = "--from site:debian-14:gen2:latest";
                sandbox.admin().run(&format!("cd {KIT} && {line} {from}"))
            }
            _ => sandbox.admin().run(&format!("cd {KIT} && {line}")),
        };
        let is_slow = line.contains("selftest") || host == "user";
        for _ in 0..if is_slow { 1 } else { 2 } {
            let outcome = run();
            assert!(outcome.succeeded(), "{line}: {outcome:#?}");
            println!("# {line}\n{}", outcome.stdout);
        }
    }
}

fn at_a_terminal(sandbox: &Sandbox, line: &str, typed: &str) -> Outcome {
    let script = format!("cd {KIT} && script -qec '{line}' /dev/null");
    sandbox.admin().run_with_input(&script, typed)
}
