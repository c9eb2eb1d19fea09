//! A host with a kernel of its own, emulated by QEMU. QEMU runs in an ordinary host, whose end is the guest's.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::host::{Host, mount_layers, read_log};
use super::image::Image;
use super::network;
use crate::Release;
use crate::process::{IN_GUEST, enter, run};
use crate::root::{WORK, guests_of};

/// As the host of a guest sees it.
const HOMES_DISK: &str = "/disks/homes.disk";

/// A busy machine can take several times the minute or two that a quiet one does.
const LONGEST_BOOT: Duration = Duration::from_secs(900);

pub struct Boot<'a> {
    /// Its disk is the one that [`make_disk`] made for this.
    pub role: &'a str,
    pub megabytes: u32,
    pub user_data: &'a [u8],
    /// The account that Azure would have cloud-init make.
    pub admin: &'a str,
    /// Attaches [`HOMES_DISK`] as a `scsi` or an `nvme` disk.
    pub homes_on: Option<&'a str>,
    /// Blank ones of 1 GB, with the names of Azure's local NVMe disks.
    pub local_disks: u8,
}

fn disks() -> String {
    format!("{WORK}/disks")
}

/// Makes the disk of the `login` node, of `files` or of each `machine`, with the packages in that folder.
/// That of any other role stays stock.
pub fn make_disk(role: &str, release: Release, packages: &Path) -> Result<()> {
    let stock = guests_of(release).join("stock");
    let folder = Path::new(WORK).join("images").join(role);
    let root = mount_layers(&stock.display().to_string(), &folder)?;
    let script = include_str!("../../assets/guests/make-disk.sh");
    let mut make = Command::new("sh");
    make.args(["-c", script, "make-disk.sh", role])
        .args([&root, packages]);
    make.args([release.number(), &format!("{}/{role}.disk", disks())]);
    run(&mut make, "").map(drop)
}

pub fn rename_disk(role: &str, to: &str) -> Result<()> {
    let [from, to] = [role, to].map(|role| format!("{}/{role}.disk", disks()));
    Ok(fs::rename(from, to)?)
}

impl Host {
    /// A guest that is not yet powered on.
    pub fn for_guest(image: &Image, name: &str, address: Ipv4Addr) -> Result<Self> {
        fs::create_dir_all(disks())?;
        let beside = Ipv4Addr::from_bits(address.to_bits() | 0x8000);
        let mut host = Self::start(&image.emulator(), name, beside, &[(&disks(), "/disks")])?;
        let [_, net, ..] = address.octets();
        host.outside_guest(
            &["ip", "-batch", "-"],
            &format!(
                "link add bridge0 type bridge
                 tuntap add tap0 mode tap
                 address flush dev eth0
                 link set eth0 master bridge0
                 link set tap0 master bridge0 up
                 address add {beside}/16 dev bridge0
                 link set bridge0 up\n"
            ),
        )?;
        host.append("/etc/hosts", &format!("{address} guest\n"))?;
        host.write(IN_GUEST, include_str!("../../assets/guests/in-guest.sh"))?;
        host.run(&["sh", "-c", &format!("chmod 755 {IN_GUEST}; mkdir /seed")])?;
        // No default route, and no name server.
        let network = json!({"version": 2, "ethernets": {"eth0": {
            "addresses": [format!("{address}/16")],
            "routes": [{"to": "10.0.0.0/14", "via": format!("10.{net}.0.1")}],
        }}});
        host.write("/seed/network-config", network.to_string())?;
        let identity = json!({"instance-id": name, "local-hostname": name});
        host.write("/seed/meta-data", identity.to_string())?;
        host.guest = Some(address);
        Ok(host)
    }

    fn outside_guest(&self, command: &[&str], input: &str) -> Result<String> {
        run(enter(&self.process()).args(command), input)
    }

    /// Its console is logged under `log`.
    pub fn power_on(&self, log: &str, boot: &Boot) -> Result<()> {
        let vendor_data = format!("#cloud-config\nuser: {}\n", json!({"name": boot.admin}));
        let store = |name: &str, content: &[u8]| {
            let mut tee = enter(&self.process());
            run(tee.args(["sh", "-c", r#"cat >"/seed/$0""#, name]), content)
        };
        store("vendor-data", vendor_data.as_bytes())?;
        store("user-data", boot.user_data)?;
        let address = self.guest.map(network::hardware_address);
        let mut start = enter(&self.process());
        let script = include_str!("../../assets/guests/start.sh");
        start.args(["sh", "-c", script, "start.sh"]).args(address);
        start.args([
            boot.megabytes.to_string(),
            format!("/disks/{}.disk", boot.role),
        ]);
        if let Some(bus) = boot.homes_on {
            // Each server finds it larger than the last one left it.
            self.outside_guest(&["truncate", "--size=+4G", HOMES_DISK], "")?;
            let drive = format!("id=homes,if=none,file={HOMES_DISK},format=raw");
            let device = format!("virtio-blk-pci,drive=homes,serial={bus}");
            start.args(["-drive", &drive, "-device", &device]);
        }
        for number in 0..boot.local_disks {
            let file = format!("/run/local{number}.disk");
            self.outside_guest(&["truncate", "--size=1G", &file], "")?;
            let drive = format!("id=local{number},if=none,file={file},format=raw");
            let device = format!("virtio-blk-pci,drive=local{number},serial=local{number}");
            start.args(["-drive", &drive, "-device", &device]);
        }
        let mut qemu = super::host::spawn_logged(log, &mut start)?;
        std::thread::spawn(move || qemu.wait());
        Ok(())
    }

    /// Loses the system's disk, as deleting a VM does.
    pub fn power_off(&self) -> Result<()> {
        let script = include_str!("../../assets/guests/stop.sh");
        self.outside_guest(&["sh", "-c", script], "").map(drop)
    }

    /// Waits until cloud-init has done all that it does.
    pub fn await_boot(&self, log: &str) -> Result<()> {
        let began = Instant::now();
        let wait = "until [ -e /run/cloud-init/result.json ]; do sleep 2; done";
        while self.run(&["timeout", "60", "sh", "-c", wait]).is_err() {
            ensure!(
                began.elapsed() < LONGEST_BOOT,
                "the guest did not boot. Its console:\n{}",
                read_log(log)
            );
            std::thread::sleep(Duration::from_secs(2));
        }
        Ok(())
    }
}
