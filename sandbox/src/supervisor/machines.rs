//! Gives each VM that the simulator powers on a host of its own, which runs its customData.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;

use super::config::{VM_EXPORT, VM_OTHER_EXPORTS, VM_SHARED};
use super::guest;
use super::host::Host;
use super::image::Image;
use super::site::{azure_homes, other_homes, shared_folders};
use crate::azure::{Boot, ImageFault, Power, Simulator};
use crate::protocol::Place;
use crate::root::WORK;

/// What the stand-in for `systemctl poweroff` leaves in its host. It can end nothing itself.
const POWERED_OFF: &str = "/run/powered-off";
/// Slurm counts whole seconds, so a shorter boot has no room for a kernel's start in its middle.
const LONG_BOOT: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Machines {
    /// By VM name.
    running: Mutex<HashMap<String, Machine>>,
}

struct Machine {
    node: String,
    address: Ipv4Addr,
    host: Host,
}

impl Machines {
    /// Carries out the orders one by one, so that an address is free before it is used again.
    pub fn follow(orders: Receiver<Power>, image: Image) -> Arc<Self> {
        let machines = Arc::new(Self::default());
        let shared = machines.clone();
        thread::spawn(move || {
            for order in orders {
                let outcome = match order {
                    Power::On(boot) => shared.boot(&image, boot),
                    Power::Off { vm } => shared.halt(&vm),
                    Power::Deallocate { vm } => shared.deallocate(&image, &vm),
                };
                if let Err(error) = outcome {
                    eprintln!("cannot power a VM on or off: {error:#}");
                }
            }
        });
        machines
    }

    /// Tells the simulator of each VM that has powered itself off, which then orders its end.
    pub fn report_shutdowns(self: &Arc<Self>, azure: Arc<Simulator>) {
        let machines = self.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_millis(500));
                for (vm, Machine { host, .. }) in machines.running.lock().unwrap().iter() {
                    if host.guest.is_none() && host.read(POWERED_OFF).is_ok() {
                        azure.note_shutdown(vm);
                    }
                }
            }
        });
    }

    /// A VM, by its name or its node's.
    pub fn locate(&self, name: &str) -> Option<Place> {
        let running = self.running.lock().unwrap();
        let named = running
            .iter()
            .filter(|(vm, machine)| *vm == name || machine.node == name);
        named
            .map(|(_, machine)| machine.host.place())
            .max_by_key(|place| place.first)
    }

    fn boot(&self, image: &Image, boot: Boot) -> Result<()> {
        let host = match image.has_guests() {
            true => boot_guest(image, &boot)?,
            false => boot_host(image, &boot)?,
        };
        self.running.lock().unwrap().insert(
            boot.vm,
            Machine {
                node: boot.node,
                address: boot.address,
                host,
            },
        );
        Ok(())
    }

    fn deallocate(&self, image: &Image, vm: &str) -> Result<()> {
        let address = self.running.lock().unwrap().get(vm).map(|it| it.address);
        let kept = address.map(|at| image.capture(vm, &format!("{WORK}/hosts/{at}/upper")));
        self.halt(vm)?;
        kept.unwrap_or(Ok(()))
    }

    fn halt(&self, vm: &str) -> Result<()> {
        let machine = self.running.lock().unwrap().remove(vm);
        machine.map_or(Ok(()), |machine| machine.host.destroy())
    }
}

fn boot_guest(image: &Image, boot: &Boot) -> Result<Host> {
    let host = Host::for_guest(image, &boot.node, boot.address)?;
    let settings = guest::Boot {
        role: &image.guests_disk(&boot.disk, &boot.vm)?,
        megabytes: boot.gigabytes * 1024,
        user_data: &boot.custom_data,
        admin: &boot.admin,
        homes_on: None,
        local_disks: if boot.has_local_nvme { 2 } else { 0 },
    };
    host.power_on(&format!("vm-{}", boot.vm), &settings)?;
    Ok(host)
}

fn boot_host(image: &Image, boot: &Boot) -> Result<Host> {
    let (homes, meminfo) = (azure_homes(), write_meminfo(boot)?);
    let (shared, others) = (shared_folders(), other_homes());
    let mut binds = vec![(&*meminfo, "/proc/meminfo"), (&*shared, VM_SHARED)];
    if boot.fault != Some(ImageFault::NoMount) {
        binds.extend([(&*homes, VM_EXPORT), (&*others, VM_OTHER_EXPORTS)]);
    }
    let host = Host::start(
        &image.with_disk(&boot.disk),
        &boot.node,
        boot.address,
        &binds,
    )?;
    host.append("/etc/hosts", &format!("{} {}\n", boot.address, boot.node))?;
    // Slurm wants a character device for each GPU. These have the numbers of /dev/null and its kin.
    for (number, minor) in (0..boot.gpus).zip(["3", "5", "7", "8"]) {
        host.run(&[
            "mknod",
            "-m666",
            &format!("/dev/nvidia{number}"),
            "c",
            "1",
            minor,
        ])?;
    }
    if boot.gpus > 0 {
        let program = "/usr/bin/nvidia-smi";
        host.write(program, include_str!("../../assets/nvidia-smi.sh"))?;
        host.run(&["chmod", "755", program])?;
    }
    if boot.fault == Some(ImageFault::NoSlurmd) {
        host.write(
            "/usr/sbin/slurmd",
            "#!/bin/sh\necho 'slurmd: this image is broken' >&2\nexit 1\n",
        )?;
    }
    host.run(&["useradd", "--create-home", "--uid=1000", "--", &boot.admin])?;
    host.write(
        "/usr/local/bin/systemctl",
        include_str!("../../assets/systemctl.sh"),
    )?;
    host.run(&["chmod", "755", "/usr/local/bin/systemctl"])?;
    // cloud-init runs customData only if it looks like a script.
    if boot.custom_data.starts_with(b"#!") {
        let uptime = (boot.took >= LONG_BOOT).then(|| boot.took.as_secs().cast_signed() / 2);
        let mut script =
            host.spawn_script(&format!("vm-{}", boot.vm), &boot.custom_data, uptime)?;
        thread::spawn(move || script.wait());
    }
    Ok(host)
}

/// A /proc/meminfo with the memory of the VM's size, less what a kernel keeps for itself.
fn write_meminfo(boot: &Boot) -> Result<String> {
    let gigabytes = if boot.fault == Some(ImageFault::LowMemory) {
        1
    } else {
        boot.gigabytes
    };
    let kilobytes = u64::from(gigabytes) * 1024 * 1024 * 97 / 100;
    let sized = ["MemTotal:", "MemFree:", "MemAvailable:"];
    let real = fs::read_to_string("/proc/meminfo")?;
    let lines = real.lines().map(
        |line| match sized.iter().find(|key| line.starts_with(**key)) {
            Some(key) => format!("{key:<16}{kilobytes} kB\n"),
            None => format!("{line}\n"),
        },
    );
    let path = format!("{WORK}/hosts/{}.meminfo", boot.address);
    fs::write(&path, lines.collect::<String>())?;
    Ok(path)
}
