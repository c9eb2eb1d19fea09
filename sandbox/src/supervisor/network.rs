//! Two networks, the site's and Azure's, with the supervisor as their only router.

use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;
use rustix::process::Pid;

use crate::process::run;

pub const CONTROLLER: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 2);
pub const LOGIN: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 3);
pub const LOGIN2: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 4);
pub const BACKUP: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 5);
pub const AUTHORITY: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 2);
pub const ARM: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 3);
pub const METADATA: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 4);
pub const FILES: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 10);
pub const FIRST_VM: Ipv4Addr = Ipv4Addr::new(10, 2, 1, 4);

fn ip(commands: &str) -> Result<String> {
    run(Command::new("ip").args(["-batch", "-"]), commands)
}

/// The names that every host knows. VMs have none, as in a virtual network without DNS.
pub fn hosts_file() -> String {
    format!(
        "127.0.0.1 localhost\n{CONTROLLER} controller\n{BACKUP} backup\n{LOGIN} login\n{LOGIN2} login2\n{FILES} files\n"
    )
}

pub fn create() -> Result<()> {
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    // A bridge with no address of its own takes a port's, and would change it as VMs come and go.
    // The rule for local addresses moves back so that a cut link also hides the simulator.
    ip(&format!(
        "link set lo up
         link add net1 address 02:00:00:00:00:01 type bridge
         link add net2 address 02:00:00:00:00:02 type bridge
         address add 10.1.0.1/16 dev net1
         address add 10.2.0.1/16 dev net2
         address add {AUTHORITY}/16 dev net2
         address add {ARM}/16 dev net2
         address add {METADATA}/16 dev net2
         link set net1 up
         link set net2 up
         rule add pref 100 lookup local
         rule del pref 0\n"
    ))
    .map(drop)
}

/// It follows from the IP address, so a reused one meets no stale ARP entry.
pub fn hardware_address(address: Ipv4Addr) -> String {
    let [_, net, c, d] = address.octets();
    format!("02:00:0a:{net:02x}:{c:02x}:{d:02x}")
}

/// Plugs in the host whose first process is `first`, and returns the commands to run inside it.
pub fn attach(first: Pid, address: Ipv4Addr) -> Result<String> {
    let ([_, net, ..], hardware) = (address.octets(), hardware_address(address));
    ip(&format!(
        "link add v{first} type veth peer name eth0 address {hardware} netns {first}
         link set v{first} master net{net} up\n"
    ))?;
    Ok(format!(
        "link set lo up
         address add {address}/16 dev eth0
         link set eth0 up
         route add 10.0.0.0/14 via 10.{net}.0.1\n"
    ))
}

pub fn unplug(first: Pid) -> Result<()> {
    ip(&format!("link del v{first}\n")).map(drop)
}

/// A cut link drops packets without a word, as a dead VPN does.
pub fn set_link(up: bool) -> Result<()> {
    let is_up = ip("rule list pref 10\n")?.is_empty();
    if up != is_up {
        let verb = if up { "del" } else { "add" };
        ip(&format!(
            "rule {verb} pref 10 from 10.1.0.0/16 to 10.2.0.0/16 blackhole
             rule {verb} pref 10 from 10.2.0.0/16 to 10.1.0.0/16 blackhole\n"
        ))?;
    }
    Ok(())
}
