//! Sets up the controller, the login nodes and the file server, as an admin would.

mod auth;
mod guests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::config::{self, CA_FILE, EXPORT, MUNGE_KEY_COPY, OTHER_EXPORTS, SECRET_FILE, SHARED};
use super::daemons::Daemons;
use super::host::{Host, await_daemon, mount_memory, read_log};
use super::image::Image;
use super::network;
use crate::azure::Access;
use crate::protocol::Place;
use crate::root::WORK;
use crate::{Auth, Options, Release, Service};
pub use auth::hide_libmunge;

const HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key";
const SLURM_STATE: &str = "/var/lib/slurm/slurmctld";
/// Slurm's own timeout, of two minutes, would be most of a test.
const WITH_BACKUP: [&str; 3] = [
    "SlurmctldHost=controller",
    "SlurmctldHost=backup",
    "SlurmctldTimeout=20",
];
const USERS: [(&str, u32); 2] = [("user1", 2001), ("user2", 2002)];

pub fn azure_homes() -> String {
    format!("{WORK}/azure-homes")
}

pub fn other_homes() -> String {
    format!("{WORK}/other-homes")
}

pub fn shared_folders() -> String {
    format!("{WORK}/shared-folders")
}

pub struct Site {
    controller: Arc<Host>,
    backup: Option<Arc<Host>>,
    logins: Vec<(&'static str, Arc<Host>)>,
    files: Host,
    pub daemons: Daemons,
}

impl Site {
    pub fn start(image: &Image, options: &Options, config: &Value, azure: &Access) -> Result<Self> {
        let site = Self::start_hosts(image, options)?;
        let mut database =
            site.controller
                .spawn("mariadb", "root", &["mariadbd", "--skip-grant-tables"])?;
        match &options.guests {
            Some(packages) => site.set_up_guests(options.slurm, packages, config, azure)?,
            None => site.set_up_hosts(options, config, azure)?,
        }
        site.make_homes(config)?;
        site.configure_slurm(options, config)?;
        await_daemon("mariadb", &mut database, || site.controller.listens(3306))?;
        site.start_slurm(config)?;
        match site.has_guests() {
            true => site.connect_files()?,
            false => site.start_slurmd(options.auth)?,
        }
        if !options.without_burstd && !options.bare {
            site.daemons.start(Service::Burstd)?;
        }
        if let Some(backup) = &site.backup {
            // After burstd's start, so that burstd hears of it.
            if !options.bare {
                backup.run(&["burstd", "init", "--backup"])?;
            }
            site.daemons.start(Service::Backup)?;
        }
        if !options.without_mover && !options.bare {
            let movers = [Service::Mover, Service::Mover2].into_iter();
            for mover in movers.take(site.logins.len()) {
                site.daemons.start(mover)?;
            }
        }
        Ok(site)
    }

    fn set_up_hosts(&self, options: &Options, config: &Value, azure: &Access) -> Result<()> {
        match options.auth {
            Auth::Munge => self.start_munge()?,
            Auth::Slurm => self.install_slurm_key()?,
        }
        self.make_host_keys()?;
        if options.bare {
            add_users(self.slurm_hosts())?;
            self.leave_answers(config, azure)?;
        } else {
            add_users(self.hosts())?;
            self.trust_hosts()?;
            self.install_azburst(options.auth, config, azure)?;
        }
        self.start_sshd()
    }

    fn start_hosts(image: &Image, options: &Options) -> Result<Self> {
        let (homes, azure_homes) = (format!("{WORK}/site-homes"), azure_homes());
        mount_memory(&homes, "755")?;
        mount_memory(&azure_homes, if options.bare { "755" } else { "1733" })?;
        let (shared, others) = (shared_folders(), other_homes());
        mount_memory(&others, "755")?;
        mount_memory(&shared, "755")?;
        let state = format!("{WORK}/slurm-state");
        mount_memory(&state, "755")?;
        let with_state = |name, address| {
            Host::start(image, name, address, &[(&state, SLURM_STATE)]).map(Arc::new)
        };
        let (controller, backup) = match options.backup_controller {
            true => (
                with_state("controller", network::CONTROLLER)?,
                Some(with_state("backup", network::BACKUP)?),
            ),
            false => (
                Arc::new(Host::start(image, "controller", network::CONTROLLER, &[])?),
                None,
            ),
        };
        let start = |name, address, binds: &[_]| match image.has_guests() {
            true => Host::for_guest(image, name, address),
            false => Host::start(image, name, address, binds),
        };
        let logins: Vec<_> = [("login", network::LOGIN), ("login2", network::LOGIN2)]
            .into_iter()
            .take(1 + usize::from(options.second_login))
            .map(|(name, address)| {
                Ok((name, Arc::new(start(name, address, &[(&*homes, "/home")])?)))
            })
            .collect::<Result<_>>()?;
        // With the homes at /home too, sshd and the shell find whatever a user pushed there.
        let files = start(
            "files",
            network::FILES,
            &[
                (&azure_homes, EXPORT),
                (&azure_homes, "/home"),
                (&shared, SHARED),
                (&others, OTHER_EXPORTS),
            ],
        )?;
        Ok(Self {
            daemons: Daemons::new(
                controller.clone(),
                backup.clone(),
                logins.iter().map(|(_, host)| host.clone()).collect(),
            ),
            controller,
            backup,
            logins,
            files,
        })
    }

    fn hosts(&self) -> impl Iterator<Item = (&str, &Host)> {
        self.slurm_hosts().chain([("files", &self.files)])
    }

    fn slurm_hosts(&self) -> impl Iterator<Item = (&str, &Host)> {
        self.logins
            .iter()
            .map(|(name, host)| (*name, &**host))
            .chain(self.controllers())
    }

    fn controllers(&self) -> impl Iterator<Item = (&str, &Host)> {
        let backup = self.backup.iter().map(|host| ("backup", &**host));
        [("controller", &*self.controller)]
            .into_iter()
            .chain(backup)
    }

    fn login(&self) -> &Host {
        &self.logins[0].1
    }

    pub fn locate(&self, wanted: &str) -> Option<Place> {
        self.hosts()
            .find(|(name, _)| *name == wanted)
            .map(|(_, host)| host.place())
    }

    fn make_homes(&self, config: &Value) -> Result<()> {
        for (_, region) in config["regions"].as_object().into_iter().flatten() {
            let path = config::text(region, "/home/path");
            if path.starts_with(OTHER_EXPORTS) {
                self.files.run(&["install", "-d", "-m1733", path])?;
            }
        }
        for (user, _) in USERS {
            self.login().run(&[
                "install",
                "-d",
                "-m700",
                "-o",
                user,
                "-g",
                user,
                &format!("/home/{user}"),
            ])?;
        }
        Ok(())
    }

    fn make_host_keys(&self) -> Result<()> {
        let keygen = [
            "ssh-keygen",
            "-q",
            "-t",
            "ed25519",
            "-N",
            "",
            "-f",
            HOST_KEY,
        ];
        self.hosts()
            .try_for_each(|(_, host)| host.run(&keygen).map(drop))
    }

    /// The controller is trusted too, since `burstd check` and `burstd selftest` push from there.
    fn trust_hosts(&self) -> Result<()> {
        let (mut known, mut trusted) = (String::new(), String::new());
        for (name, host) in self.hosts() {
            known += &format!("{name} {}", host.read(&format!("{HOST_KEY}.pub"))?);
        }
        for (name, host) in self.slurm_hosts() {
            host.write("/etc/ssh/ssh_known_hosts", &known)?;
            host.write(
                "/etc/ssh/ssh_config.d/00-azburst.conf",
                include_str!("../../../../packaging/ssh/ssh_config"),
            )?;
            trusted += &format!("{name}\n");
        }
        let files = &self.files;
        files.write("/etc/ssh/ssh_known_hosts", known)?;
        files.write("/etc/ssh/shosts.equiv", trusted)?;
        files.write(
            "/etc/ssh/sshd_config.d/azburst.conf",
            include_str!("../../../../packaging/ssh/sshd_config"),
        )
    }

    fn start_sshd(&self) -> Result<()> {
        let files = &self.files;
        let sshd = ["/usr/sbin/sshd", "-D", "-e", "-h", HOST_KEY];
        await_daemon("sshd", &mut files.spawn("sshd", "root", &sshd)?, || {
            files.listens(22)
        })
    }

    fn install_azburst(&self, auth: Auth, config: &Value, azure: &Access) -> Result<()> {
        let yaml = serde_saphyr::to_string(config)?;
        for (_, host) in self.hosts() {
            host.write("/etc/azburst/azburst.yaml", &yaml)?;
            host.write(CA_FILE, &azure.ca)?;
        }
        self.install_secret(&azure.secret)?;
        if auth == Auth::Munge {
            let copy = ["install", "-m600", "-oslurm", auth.key(), MUNGE_KEY_COPY];
            self.controller.run(&copy)?;
        }
        self.controller.run(&["burstd", "init"])?;
        for account in config::accounts(config) {
            let grant = ["burstd", "credit", "grant", account, "unlimited"];
            self.controller.run(&grant)?;
        }
        let certificate = self.controller.read("/etc/azburst/burstd.crt")?;
        self.slurm_hosts()
            .try_for_each(|(_, host)| host.write("/etc/azburst/burstd.crt", &certificate))
    }

    /// What an admin would bring to an installation: the file filled in, and Azure's secret.
    fn leave_answers(&self, config: &Value, azure: &Access) -> Result<()> {
        let controller = &self.controller;
        controller.write("/root/azburst.yaml", serde_saphyr::to_string(config)?)?;
        controller.write("/root/azure-ca.crt", &azure.ca)?;
        controller.write_private("/root/client-secret", "root", &azure.secret)
    }

    pub fn install_secret(&self, secret: &str) -> Result<()> {
        let with_burstd = if self.has_guests() {
            self.login()
        } else {
            &self.controller
        };
        with_burstd.write_private(SECRET_FILE, "slurm", format!("{secret}\n"))
    }

    fn configure_slurm(&self, options: &Options, config: &Value) -> Result<()> {
        let controller = &self.controller;
        let printed = |what: &[&str]| match options.bare {
            true => Ok(String::new()),
            false => controller.run(&[&["burstd", "config"], what].concat()),
        };
        let lines = printed(&["--slurm", options.slurm.number()])?;
        let confined =
            ["ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup"].map(String::from);
        let mut changes = Vec::new();
        if options.backup_controller {
            changes.extend(WITH_BACKUP.map(String::from));
        }
        let mut slurmdbd_conf = include_str!("../../../assets/slurmdbd.conf").to_owned();
        if options.auth == Auth::Slurm {
            changes.extend(["AuthType=auth/slurm", "CredType=cred/slurm"].map(String::from));
            changes.extend(options.second_login.then(|| "NodeName=login2".into()));
            slurmdbd_conf += "AuthType=auth/slurm\n";
        }
        changes.extend(options.slurm_conf.clone());
        changes.extend(confined.into_iter().filter(|_| self.has_guests()));
        let slurm_conf = config::slurm_conf(config::text(config, "/cluster"), &lines, &changes);
        let plugstack = printed(&["plugstack"])?;
        let gres = printed(&["gres"])?;
        // Only guests have cgroups. 22.05 cannot be told so, but never touches version 1's unless asked to.
        let cgroups = match (self.has_guests(), options.slurm) {
            (true, _) => {
                "CgroupPlugin=autodetect\nConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"
            }
            (false, Release::V22_05) => "CgroupPlugin=cgroup/v1\n",
            (false, _) => "CgroupPlugin=disabled\n",
        };
        let names = printed(&["hosts"])?;
        for (_, host) in self.controllers() {
            host.append("/etc/hosts", &names)?;
            host.run(&[
                "install",
                "-d",
                "-o",
                "slurm",
                "/var/lib/slurm",
                SLURM_STATE,
            ])?;
        }
        if self.has_guests() {
            // `burstd check` runs there.
            self.login().append("/etc/hosts", &names)?;
        }
        for (_, host) in self.slurm_hosts() {
            host.write("/etc/slurm/slurm.conf", &slurm_conf)?;
            host.write("/etc/slurm/plugstack.conf", &plugstack)?;
            host.write("/etc/slurm/gres.conf", &gres)?;
            host.write("/etc/slurm/cgroup.conf", cgroups)?;
        }
        controller.write_private("/etc/slurm/slurmdbd.conf", "slurm", slurmdbd_conf)
    }

    fn start_slurm(&self, config: &Value) -> Result<()> {
        // slurmdbd can create it, but then fails its first query with libmariadb 11.8.9.
        self.controller
            .run(&["mariadb", "-e", "create database slurm_acct_db"])?;
        self.daemons.start(Service::Slurmdbd)?;
        let accounts =
            Vec::from_iter(config::accounts(config).into_iter().chain(["onprem"])).join(",");
        let users = USERS.map(|(user, _)| user).join(",");
        let add = |what: &[&str]| {
            self.controller
                .run(&[&["sacctmgr", "--immediate", "add"], what].concat())
        };
        add(&["cluster", config::text(config, "/cluster")])?;
        add(&["account", &accounts])?;
        add(&[
            "user",
            &users,
            &format!("account={accounts}"),
            "defaultaccount=onprem",
        ])?;
        self.daemons.start(Service::Slurmctld)
    }

    fn start_slurmd(&self, auth: Auth) -> Result<()> {
        // The roots have no sackd, so under auth/slurm the second login node has a slurmd in its place.
        let names = match auth {
            Auth::Munge => &["slurmd"][..],
            Auth::Slurm => &["slurmd", "login2-slurmd"],
        };
        for (name, (_, host)) in names.iter().zip(&self.logins) {
            let mut slurmd = host.spawn(name, "root", &["/usr/sbin/slurmd", "-D"])?;
            await_daemon(name, &mut slurmd, || host.listens(6818))?;
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        while self
            .login()
            .run(&["sinfo", "-h", "-n", "login", "-t", "idle", "-o", "%N"])?
            .trim()
            .is_empty()
        {
            ensure!(
                Instant::now() < deadline,
                "the node login never became idle:\n{}",
                read_log("slurmctld")
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

fn add_users<'a>(hosts: impl Iterator<Item = (&'a str, &'a Host)>) -> Result<()> {
    for (_, host) in hosts {
        for (user, id) in USERS {
            let entry = format!("{user}:*:{id}:{id}::/home/{user}:/bin/bash\n");
            host.append("/etc/passwd", &entry)?;
            host.append("/etc/group", &format!("{user}:x:{id}:\n"))?;
        }
    }
    Ok(())
}
