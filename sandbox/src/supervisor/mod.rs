//! A sandbox's first process: it builds the site, runs the simulator and answers clients.
//!
//! Everything else lives in namespaces nested in its own, so its end, however it comes, removes all.

mod config;
mod daemons;
mod guest;
mod host;
mod image;
mod machines;
pub(crate) mod network;
mod site;

use std::io::{BufReader, stdin, stdout};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::{fs, process, thread};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use rustix::process::{Signal, umask};
use serde_json::{Value, json};

use crate::azure::{Control, Simulator};
use crate::protocol::{Detach, Launch, Reply, Request, address, receive, root_peer, send};
use crate::root::WORK;
use crate::{Auth, Service};
use image::Image;
use machines::Machines;
use site::Site;

struct Supervisor {
    site: Site,
    azure: Arc<Simulator>,
    machines: Arc<Machines>,
}

pub fn run() -> Result<()> {
    ensure!(
        process::id() == 1,
        "`supervise` is started by `up`. Use that"
    );
    let launch: Launch = receive(stdin().lock())?;
    let (listener, supervisor) = match start(&launch) {
        Ok(started) => started,
        Err(error) => return send(stdout(), &Reply::<()>::Err(format!("{error:#}"))),
    };
    send(stdout(), &Reply::Ok(()))?;
    let supervisor = Arc::new(supervisor);
    for stream in listener.incoming() {
        let (stream, supervisor) = (stream?, supervisor.clone());
        thread::spawn(move || supervisor.serve(&stream));
    }
    Ok(())
}

fn start(launch: &Launch) -> Result<(UnixListener, Supervisor)> {
    let Launch {
        name,
        programs,
        options,
    } = launch;
    // The socket is bound in the machine's network, where clients are, before that is left.
    let listener = UnixListener::bind_addr(&address(name)?)
        .with_context(|| format!("it is up already. End it with `azburst-sandbox down {name}`"))?;
    crate::syscalls::leave_network()?;
    thread::spawn(|| {
        if receive::<Detach>(stdin().lock()).is_err() {
            process::exit(0);
        }
    });
    let config = config::azburst_yaml(options)?;
    umask(Mode::from_bits_truncate(0o022));
    std::env::set_current_dir("/")?;
    host::mount_memory(WORK, "755")?;
    fs::create_dir(format!("{WORK}/logs"))?;
    rustix::stdio::dup2_stderr(host::log("sandbox")?)?;
    network::create()?;

    let mut image = Image::new(options, programs)?;
    if options.auth == Auth::Slurm {
        image.layers = format!("{}:{}", site::hide_libmunge()?, image.layers);
    }
    let (azure, power) = Simulator::start(config::tenancy(&config), options)?;
    let site = Site::start(&image, options, &config, &azure.access())?;
    let machines = Machines::follow(power, image);
    machines.report_shutdowns(azure.clone());
    Ok((
        listener,
        Supervisor {
            site,
            azure,
            machines,
        },
    ))
}

impl Supervisor {
    fn serve(&self, stream: &UnixStream) -> Result<()> {
        root_peer(stream)?;
        let reply = self.answer(receive(BufReader::new(stream))?);
        send(stream, &reply.map_err(|error| format!("{error:#}")))
    }

    fn answer(&self, request: Request) -> Result<Value> {
        let daemons = &self.site.daemons;
        match request {
            Request::Locate(name) => {
                let place = self
                    .site
                    .locate(&name)
                    .or_else(|| self.machines.locate(&name));
                return place.map(|place| json!(place)).with_context(|| {
                    format!(
                        "no host {name} is running. Use login, controller, files or a VM's node"
                    )
                });
            }
            Request::Start(Service::Link) => network::set_link(true)?,
            Request::Stop(Service::Link) => network::set_link(false)?,
            Request::Start(Service::Files) => self.site.rebuild_file_server()?,
            Request::Stop(Service::Files) => self.site.delete_file_server()?,
            Request::Start(service) => daemons.start(service)?,
            Request::Stop(service) => daemons.stop(service)?,
            Request::Signal(service, signal) => daemons.signal(
                service,
                Signal::from_named_raw(signal).context("no such signal")?,
            )?,
            Request::Azure(Control::ReplaceSecret) => {
                self.azure.control(Control::ReplaceSecret)?;
                self.site.install_secret(&self.azure.access().secret)?;
            }
            Request::Azure(control) => return self.azure.control(control),
        }
        Ok(Value::Null)
    }
}
