//! The site's own settings that do not suit machines which come and go at the far end of a VPN.

use std::fmt::Display;

use azburst_api::slurm_key::KeySearch;
use azburst_policy::{Config, Period};
use azburst_slurm::Settings;

use super::Cluster;
use super::lines::shown;
use crate::check::findings::{Findings, Severity};
use crate::plugstack::includes;
use crate::site_files::SCRIPTS;

/// Azure takes three to five minutes to make a machine, and at times this long.
const SLOW_BOOT: Period = Period::from_minutes(10);

struct Trap {
    key: &'static str,
    springs: fn(&Settings, &str) -> bool,
    harm: &'static str,
    fix: &'static str,
}

fn is_set(settings: &Settings, key: &str) -> bool {
    !settings.text(key).is_empty()
}

const ERRORS: &[Trap] = &[
    Trap {
        key: "AuthType",
        springs: |settings, key| !["auth/munge", "auth/slurm"].contains(&settings.text(key)),
        harm: "the machines and burstd's clients prove who they are with munge or with Slurm's own key",
        fix: "Set AuthType=auth/munge and CredType=cred/munge, or auth/slurm and cred/slurm.",
    },
    Trap {
        key: "AuthInfo",
        springs: |settings, key| {
            settings.text("AuthType") != "auth/slurm"
                && settings.text(key).contains('/')
                && !settings.text(key).contains("/run/munge/munge.socket.2")
        },
        harm: "azburst uses munge's default socket, here and on the machines",
        fix: "Run munged on its default socket, and take the other out of AuthInfo.",
    },
    Trap {
        key: "CredType",
        springs: |settings, key| {
            settings.text("AuthType") == "auth/slurm" && settings.text(key) == "cred/munge"
                || settings.text("AuthType") == "auth/munge" && settings.text(key) == "cred/slurm"
        },
        harm: "a machine is given only the key that AuthType needs, so no job could start there",
        fix: "Use munge for both, or slurm for both.",
    },
    Trap {
        key: "AccountingStorageType",
        springs: |settings, key| !settings.text(key).ends_with("slurmdbd"),
        harm: "accounts and charges come from slurmdbd",
        fix: "Run slurmdbd, and set AccountingStorageType=accounting_storage/slurmdbd.",
    },
    Trap {
        key: "AccountingStorageEnforce",
        springs: |settings, key| settings.lists(key, "nosteps") || settings.lists(key, "nojobs"),
        harm: "charges come from the records of jobs and their steps, so every job would be free",
        fix: "Take nosteps and nojobs out.",
    },
    Trap {
        key: "SlurmctldParameters",
        springs: |settings, key| settings.lists(key, "cloud_dns"),
        harm: "slurmctld would look for the machines in DNS, where they are not",
        fix: "Take cloud_dns out.",
    },
    Trap {
        key: "SlurmdUser",
        springs: |settings, key| !settings.text(key).starts_with("root("),
        harm: "a machine runs slurmd as root",
        fix: "Take SlurmdUser out.",
    },
];

const WARNINGS: &[Trap] = &[
    Trap {
        key: "AccountingStorageEnforce",
        springs: |settings, key| !settings.lists(key, "associations"),
        harm: "Slurm does not insist that a job's owner belongs to the account that pays",
        fix: "Give every user an association, then set AccountingStorageEnforce=associations.",
    },
    Trap {
        key: "SelectType",
        springs: |settings, key| settings.text(key).ends_with("linear"),
        harm: "each job holds a whole machine, and is charged for it",
        fix: "Set SelectType=select/cons_tres, or use small sizes.",
    },
    Trap {
        key: "JobRequeue",
        springs: |settings, key| settings.number(key) == Some(0),
        harm: "a job whose machine is lost, or cannot be made, fails",
        fix: "Set JobRequeue=1, or have Azure jobs ask for --requeue.",
    },
    Trap {
        key: "SlurmdTimeout",
        springs: |settings, key| matches!(settings.number(key), Some(1..120)),
        harm: "a VPN that takes a minute or two to reconnect costs every running Azure job",
        fix: "Set SlurmdTimeout=300. burstd notices a lost machine sooner by itself.",
    },
    Trap {
        key: "SlurmdTimeout",
        springs: |settings, key| settings.number(key) == Some(0),
        harm: "a machine that hangs, and that Azure still calls running, keeps its job and bills",
        fix: "Set SlurmdTimeout=300.",
    },
    Trap {
        key: "MessageTimeout",
        springs: |settings, key| matches!(settings.number(key), Some(..10)),
        harm: "messages to the machines can time out while a push fills the link",
        fix: "Set MessageTimeout=10 or more.",
    },
    Trap {
        key: "TopologyPlugin",
        springs: |settings, key| {
            ["tree", "block"]
                .iter()
                .any(|kind| settings.text(key).ends_with(kind))
        },
        harm: "a node that topology.conf leaves out may get no job",
        fix: "Give each queue's nodes a switch or block of their own there.",
    },
    Trap {
        key: "HASH_VAL",
        springs: |settings, key| settings.text(key).starts_with("Different"),
        harm: "slurm.conf has changed since slurmctld read it, and this check sees only what it read",
        fix: "Restart slurmctld, and check again.",
    },
    Trap {
        key: "HealthCheckProgram",
        springs: is_set,
        harm: "a machine whose image has it runs it too, and is drained if it fails",
        fix: "Leave it out of the image, or give it checks that suit the machines.",
    },
];

pub fn check(config: &Config, cluster: &Cluster, found: &mut Findings) {
    let settings = &cluster.settings;
    for (severity, traps) in [(Severity::Error, ERRORS), (Severity::Warning, WARNINGS)] {
        for Trap { key, harm, fix, .. } in traps.iter().filter(|it| (it.springs)(settings, it.key))
        {
            let value = shown(settings.text(key));
            found.add(severity, format!("{key} is {value}: {harm}"), *fix);
        }
    }

    key(config, settings, found);
    relative_includes(settings, found);
    for key in SCRIPTS {
        for script in settings.each(key) {
            found.warning(
                format!(
                    "{key} is {script}: the machines run it too, and their jobs fail if it does"
                ),
                "azburst copies a script to them. Put whatever it calls in the image.",
            );
        }
    }
    for key in ["RebootProgram", "NodeFeaturesPlugins"] {
        if is_set(settings, key) && config.slurm.site_programs.resume.is_none() {
            found.warning(
                format!("{key} is set, but with power saving on, Slurm sends a job's reboot or change of features to ResumeProgram"),
                "Name a program that reboots the site's nodes as slurm.site_programs.resume, and run `burstd init`.",
            );
        }
    }

    let interactive = config.queues.iter().find(|(_, queue)| queue.interactive);
    if let (Some((name, _)), "" | "0-0") = (interactive, settings.text("SrunPortRange")) {
        found.warning(
            format!("{name} is interactive and SrunPortRange is not set, so its machines call srun back on any port"),
            "Set a range, such as SrunPortRange=60001-63000, and open it from the machines to the login nodes.",
        );
    }

    let mut differs = |key: &str, ours: &dyn Display, theirs: &str| {
        let problem = format!("{key} is {ours} in azburst.yaml, and {theirs} in Slurm");
        found.error(problem, "Correct azburst.yaml.");
    };
    let name = settings.text("ClusterName");
    if !name.eq_ignore_ascii_case(config.cluster.as_str()) {
        differs("cluster", &config.cluster, name);
    }
    let user = settings.text("SlurmUser").split('(').next();
    if let Some(user) = user.filter(|user| *user != config.slurm.user) {
        differs("slurm.user", &config.slurm.user, user);
    }
    let (ports, port) = (settings.text("SlurmctldPort"), config.slurm.controller.port);
    let ends = Vec::from_iter(ports.split('-').filter_map(|end| end.parse::<u16>().ok()));
    if !(ends.first()..=ends.last()).contains(&Some(&port)) {
        differs("the port of slurm.controller", &port, ports);
    }
    for (name, queue) in &config.queues {
        let time = queue.boot_timeout;
        if time < SLOW_BOOT {
            found.warning(
                format!("{name} gives a machine {time} to boot, and Azure can take ten minutes"),
                format!("Raise queues.{name}.boot_timeout, or leave it out."),
            );
        }
    }
}

/// azburst goes by the files on each host, so that it can sign while slurmctld is away.
fn key(config: &Config, settings: &Settings, found: &mut Findings) {
    match (settings.text("AuthType"), KeySearch::at_site(config).find()) {
        ("auth/slurm", None) => found.error(
            "AuthType is auth/slurm, and azburst finds neither slurm.jwks nor slurm.key",
            "Set slurm.key_dir to their folder, and restart burstd.",
        ),
        ("auth/munge", Some(file)) => found.error(
            format!("AuthType is auth/munge, but azburst gives the machines {} in place of munge's key", file.path.display()),
            "Write AuthType=auth/munge in the slurm.conf beside it, or move it away. Then restart burstd.",
        ),
        _ => {}
    }
}

/// slurmctld sends the files that are named without a path, and burstd those with an absolute one.
fn relative_includes(settings: &Settings, found: &mut Findings) {
    for path in includes(settings.text("SLURM_CONF").as_ref()) {
        if path.contains('/') && !path.starts_with('/') {
            found.error(
                format!("slurm.conf includes {path} by a relative path, so no machine is sent it, and slurmd cannot start without it"),
                "Include it by its absolute path, or keep it beside slurm.conf and give its bare name.",
            );
        }
    }
}
