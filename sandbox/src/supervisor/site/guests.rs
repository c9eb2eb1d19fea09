//! A site whose login node and file server are guests, with azburst's packages under systemd.
//!
//! The login node runs burstd too. slurmctld stays in an ordinary host, where asking it costs little.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::super::config::{self, CA_FILE};
use super::super::guest::{Boot, make_disk};
use super::{Site, add_users};
use crate::Release;
use crate::azure::Access;
use crate::process::output;

const ADMIN: &str = "azburst-admin";
const YAML: &str = "/etc/azburst/azburst.yaml";
const MACHINES: &str = "10.2.1.0/24";

impl Site {
    /// Leaves out what needs Slurm.
    pub(super) fn set_up_guests(
        &self,
        release: Release,
        packages: &Path,
        config: &Value,
        azure: &Access,
    ) -> Result<()> {
        make_disk("files", release, packages)?;
        self.power_on_files("scsi")?;
        std::thread::scope(|scope| {
            let files = scope.spawn(|| self.install_on_files());
            make_disk("login", release, packages)?;
            self.power_on_login()?;
            make_disk("machine", release, packages)?;
            self.login().await_boot("console-login")?;
            self.start_munge()?;
            add_users(self.slurm_hosts())?;
            self.install_on_login(config, azure)?;
            files.join().expect("it does not panic")
        })
    }

    fn power_on_login(&self) -> Result<()> {
        let boot = Boot {
            role: "login",
            megabytes: 1536,
            user_data: include_bytes!("../../../assets/guests/login-cloud-config.yaml"),
            admin: ADMIN,
            homes_on: None,
            local_disks: 0,
        };
        self.login().power_on("console-login", &boot)
    }

    fn power_on_files(&self, bus: &str) -> Result<()> {
        let user_data = include_str!("../../../../packaging/azure/files-cloud-config.yaml")
            .replace("@PACKAGE_PROXY@", "")
            .replace("@MACHINES@", MACHINES);
        let boot = Boot {
            role: "files",
            megabytes: 1024,
            user_data: user_data.as_bytes(),
            admin: ADMIN,
            homes_on: Some(bus),
            local_disks: 0,
        };
        self.files.power_on("console-files", &boot)
    }

    /// What setup and a bundle would do, on the one host. burstd is left stopped.
    fn install_on_login(&self, config: &Value, azure: &Access) -> Result<()> {
        let (login, controller) = (self.login(), &self.controller);
        login.run(&["dpkg", "--configure", "--pending"])?;
        login.run(&["mkdir", "-p", "/etc/azburst"])?;
        for host in [login, controller] {
            host.write(YAML, serde_saphyr::to_string(config)?)?;
            host.write(CA_FILE, &azure.ca)?;
        }
        self.install_secret(&azure.secret)?;
        login.run(&["touch", "/etc/azburst/homes-are-here"])?;
        login.run(&["burstd", "init"])?;
        for account in config::accounts(config) {
            login.run(&["burstd", "credit", "grant", account, "unlimited"])?;
        }
        let for_slurmctld = "tar -cC /etc/azburst burstd.crt resume suspend resume-fail";
        let archive = output(&mut login.command("root", &["sh", "-c", for_slurmctld]), "")?;
        controller.feed(&["tar", "-xC", "/etc/azburst"], &archive)?;
        Ok(())
    }

    /// Ends with the template's own test of the first boot.
    fn await_files(&self) -> Result<()> {
        self.files.await_boot("console-files")?;
        let ready = include_str!("../../../../packaging/azure/files-ready.sh");
        self.files.run(&["sh", "-c", ready]).map(drop)
    }

    fn install_on_files(&self) -> Result<()> {
        self.await_files()?;
        self.files
            .run(&["sh", "-c", "dpkg --install /srv/packages/*"])?;
        self.files.run(&["azburst-files", "setup"]).map(drop)
    }

    /// It needs slurmdbd, for the users.
    pub(super) fn connect_files(&self) -> Result<()> {
        let (login, files) = (self.login(), &self.files);
        files.write(YAML, login.read(YAML)?)?;
        let trust = login.run(&["azburst-connect", "files"])?;
        files.feed(&["azburst-files", "trust"], trust.as_bytes())?;
        let users = login.run(&["burstd", "users"])?;
        files.feed(&["azburst-files", "users"], users.as_bytes())?;
        Ok(())
    }

    pub fn delete_file_server(&self) -> Result<()> {
        ensure!(
            self.has_guests(),
            "only a guest can be rebuilt. Use `up --guests`"
        );
        self.files.power_off()
    }

    /// The new server has the old one's disk of homes, enlarged, and is left to join. It is of a newer size, which names that disk otherwise.
    pub fn rebuild_file_server(&self) -> Result<()> {
        self.delete_file_server()?;
        self.power_on_files("nvme")?;
        self.await_files()
    }

    pub(super) fn has_guests(&self) -> bool {
        self.files.guest.is_some()
    }
}
