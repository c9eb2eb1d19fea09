//! Secrets stay at the site.

use crate::homes::Homes;

const SECRETS: [&str; 6] = [
    ".aws/credentials",
    ".bash_history",
    ".config/gh/hosts.yml",
    ".git-credentials",
    ".kube/config",
    "old-home/.netrc",
];

fn with_secrets() -> Homes {
    let homes = Homes::new();
    for name in SECRETS.iter().chain(&[".config/matplotlib/rc"]) {
        homes.site.write(name, "hunter2", 10);
    }
    homes
}

#[test]
fn with_no_configuration_no_credential_leaves_the_site() {
    let homes = with_secrets();
    homes.site.write(".azsyncignore", "*\n!*\n!*/\n!.*", 10);
    homes.ok("push").says("6 skipped");
    assert_eq!(
        homes.azure.names(),
        [".azsyncignore", ".config/matplotlib/rc"]
    );
    homes
        .run("push .kube/config")
        .exits(2)
        .says("credentials stay at the site");
}

#[test]
fn a_user_can_take_one_back_and_azsyncs_copy_is_deleted_when_that_ends() {
    for ending in ["the user", "the site", "the site's list", "a removal"] {
        let homes = with_secrets();
        homes.site.write(".ssh/id", "", 10);
        homes
            .site
            .write(".azsyncignore", "!.ssh\n!~/.kube/config\n!.aws/", 10);
        homes.ok("push");
        assert!(homes.azure.has(".kube/config") && homes.azure.has(".aws/credentials"));
        assert_eq!(homes.azure.names().len(), 4);
        homes.azure.write(".aws/cli/cache", "a job's", 20);
        match ending {
            "the site" => {
                homes.set("allow_credentials: false");
                homes.edit_config("[.aws, ", "[");
            }
            "the site's list" => homes.edit_config("[.aws, ", "[.aws, .kube, "),
            _ => homes.site.write(".azsyncignore", "", 20),
        }
        if ending == "a removal" {
            homes.site.remove(".kube");
        }
        homes.ok("push").says("2 removed from Azure");
        assert_eq!(
            homes.azure.names(),
            [".aws/cli/cache", ".azsyncignore", ".config/matplotlib/rc"],
            "{ending}"
        );
        assert_eq!(homes.azure.attic(), [""; 0]);
    }
}

#[test]
fn a_jobs_credential_is_pulled_only_by_its_name() {
    let homes = Homes::new();
    homes.azure.write(".kaggle/kaggle.json", "a job's", 10);
    homes.ok("pull ~").says("skipped: .kaggle");
    homes.ok("pull .kaggle");
    homes.ok("push");
    homes.assert_equal();
}

#[test]
fn an_ignore_file_means_what_was_typed_or_nothing_is_copied() {
    for (line, is_clear) in [
        ("{home}/patients", true),
        ("$HOME/patients", true),
        ("patients/  # note", true),
        ("\u{feff}  \"${HOME}/patients/\"\r\n", true),
        ("patients #note", false),
        ("$DATA/patients", false),
    ] {
        let homes = Homes::new();
        let line = line.replace("{home}", homes.site.0.to_str().unwrap());
        homes.site.write(".azsyncignore", line, 10);
        homes.site.write("patients/list", "", 10);
        homes.site.write("p/.azsyncignore", "~/p/private", 10);
        homes.site.write("p/private", "", 10);
        if is_clear {
            homes.ok("push");
            assert_eq!(homes.azure.names(), [".azsyncignore", "p/.azsyncignore"]);
        } else {
            homes
                .run("push")
                .exits(1)
                .says("~/.azsyncignore: line 1, `");
            assert!(homes.azure.everything().is_empty());
        }
    }
}

#[test]
fn a_credential_stays_at_the_site_behind_a_link_and_in_a_backup() {
    let homes = Homes::new();
    for name in [
        "dotfiles/aws/credentials",
        "dotfiles/netrc",
        "dotfiles/vimrc",
        ".pgpass.bak",
    ] {
        homes.site.write(name, "", 10);
    }
    homes.site.link(".aws", "dotfiles/aws", 10);
    homes.site.link(".netrc", "dotfiles/netrc", 10);
    homes.ok("push");
    assert_eq!(homes.azure.names(), ["dotfiles/vimrc"]);
    homes.site.write(".azsyncignore", "!.netrc", 10);
    homes.ok("push");
    assert!(homes.azure.at(".netrc").exists());
}

#[test]
fn no_credential_reaches_the_attic_and_one_that_a_job_changed_is_named() {
    let homes = with_secrets();
    homes
        .site
        .write(".azsyncignore", "!.git-credentials\n!.kube", 10);
    homes.ok("push");
    homes.site.remove(".git-credentials");
    homes.site.write(".azsyncignore", "!.git-credentials", 20);
    homes.azure.write(".kube/config", "refreshed", 20);
    homes
        .ok("push")
        .says("only in Azure: .kube/config")
        .says("1 removed from Azure");
    assert_eq!(homes.azure.attic(), [""; 0]);
}
