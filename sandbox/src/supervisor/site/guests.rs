//! A site whose login node and file server are guests, with azburst's packages under systemd.
//!
//! The login node runs burstd too. slurmctld stays in an ordinary host, where asking it costs little.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde_json::Value;

use super::super::config::{self, CA_FILE};
use super::super::guest::{Boot, STOCK_DISK};
use super::super::host::Host;
use super::Site;
use crate::azure::Access;
use crate::process::output;

const ADMIN: &str = "azburst-admin";
const YAML: &str = "/etc/azburst/azburst.yaml";
const MACHINES: &str = "10.2.1.0/24";

/// What a file server is given at its first boot, and again when it is rebuilt.
pub struct Kit {
    /// A tar archive of the packages.
    packages: Vec<u8>,
    has_booted: AtomicBool,
}

impl Kit {
    pub fn new(packages: &Path) -> Result<Self> {
        let mut tar = Command::new("sh");
        let names = "azsync_* azburst-login_* azburst-controller_* azburst-files_*";
        tar.args(["-c", &format!("tar -c {names}")]);
        Ok(Self {
            packages: output(tar.current_dir(packages), "")?,
            has_booted: AtomicBool::new(false),
        })
    }

    fn install(&self, host: &Host, names: &[&str]) -> Result<()> {
        let files = Vec::from_iter(names.iter().map(|name| format!("{name}_*.deb"))).join(" ");
        let script = format!("cd /tmp; tar -x --wildcards {files}; dpkg --install {files}");
        host.feed(&["sh", "-ec", &script], &self.packages).map(drop)
    }
}

impl Site {
    pub(super) fn power_on_login(&self) -> Result<()> {
        let boot = Boot {
            disk: STOCK_DISK,
            megabytes: 1536,
            user_data: include_bytes!("../../../assets/guests/login-cloud-config.yaml"),
            admin: ADMIN,
            homes_on: None,
        };
        self.login().power_on("console-login", &boot)
    }

    /// A rebuilt server is of a newer size, which names its disks otherwise.
    pub(super) fn power_on_files(&self, kit: &Kit) -> Result<()> {
        let user_data = include_str!("../../../../packaging/azure/files-cloud-config.yaml")
            .replace("@PACKAGE_PROXY@", "")
            .replace("@MACHINES@", MACHINES);
        let is_rebuilt = kit.has_booted.swap(true, Ordering::Relaxed);
        let boot = Boot {
            disk: STOCK_DISK,
            megabytes: 1024,
            user_data: user_data.as_bytes(),
            admin: ADMIN,
            homes_on: Some(if is_rebuilt { "nvme" } else { "scsi" }),
        };
        self.files.power_on("console-files", &boot)
    }

    /// Steps 4 and 5 of docs/install.md, on the one host. burstd is left stopped.
    pub(super) fn install_on_login(&self, kit: &Kit, config: &Value, azure: &Access) -> Result<()> {
        let (login, controller) = (self.login(), &self.controller);
        kit.install(login, &["azsync", "azburst-login", "azburst-controller"])?;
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

    /// The template's own test of the first boot, then the packages.
    pub(super) fn install_on_files(&self, kit: &Kit) -> Result<()> {
        self.files.await_boot("console-files")?;
        let ready = include_str!("../../../../packaging/azure/files-ready.sh");
        self.files.run(&["sh", "-c", ready])?;
        kit.install(&self.files, &["azsync", "azburst-files"])?;
        self.files.run(&["azburst-files", "setup"]).map(drop)
    }

    /// The rest of step 5, which needs slurmdbd for the users.
    pub(super) fn connect_files(&self) -> Result<()> {
        let (login, files) = (self.login(), &self.files);
        files.write(YAML, login.read(YAML)?)?;
        // A rebuilt server has a new key.
        let connect = "sed -i '/^files /d' /etc/ssh/ssh_known_hosts; azburst-connect files";
        let trust = login.run(&["sh", "-c", connect])?;
        files.feed(&["azburst-files", "trust"], trust.as_bytes())?;
        let users = login.run(&["burstd", "users"])?;
        files.feed(&["azburst-files", "users"], users.as_bytes())?;
        Ok(())
    }

    pub fn delete_file_server(&self) -> Result<()> {
        self.kit()?;
        self.files.power_off()
    }

    /// Makes a new file server with the old one's disk of homes, and sets it up.
    pub fn rebuild_file_server(&self) -> Result<()> {
        self.delete_file_server()?;
        self.power_on_files(self.kit()?)?;
        self.install_on_files(self.kit()?)?;
        self.connect_files()
    }

    fn kit(&self) -> Result<&Kit> {
        let kit = self.kit.as_ref();
        kit.ok_or_else(|| anyhow::anyhow!("only a guest can be rebuilt. Use `up --guests`"))
    }
}
