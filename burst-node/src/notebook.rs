//! Shuts down the JupyterLab of `azjob notebook` when nobody uses it. It runs in the job, as its owner.
//!
//! Jupyter's own culling is not used: it ends a quiet kernel, and loses its variables, the moment that
//! a browser's connection drops.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use azburst_policy::Period;
use jiff::Timestamp;
use reqwest::Method;
use reqwest::blocking::{Client, Response};
use serde::Deserialize;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A kernel or a terminal.
#[derive(Deserialize)]
struct Worker {
    execution_state: Option<String>,
    last_activity: Option<Timestamp>,
}

/// What a running server says of itself. Its owner's settings may have given it another token than azjob's.
#[derive(Deserialize)]
struct Server {
    token: String,
}

struct Lab {
    http: Client,
    port: u16,
    token: String,
}

pub fn watch(port: u16, idle: Period) -> Result<()> {
    azburst_api::use_ring();
    let http = Client::builder().no_proxy().tls_certs_only([]);
    let pause = (idle.duration() / 10).min(LONGEST_PAUSE);
    let folder = std::env::var_os("JUPYTER_RUNTIME_DIR").context("JUPYTER_RUNTIME_DIR")?;
    // It counts from the server's start, since importing JupyterLab over NFS is slow.
    let token = loop {
        match server_in(folder.as_ref()) {
            Some(server) => break server.token,
            None => std::thread::sleep(pause),
        }
    };
    let lab = Lab {
        // A connection that was kept would count as a browser's.
        http: http.pool_max_idle_per_host(0).build()?,
        port,
        token,
    };
    let (mut used, mut looked) = (Instant::now(), Timestamp::now());
    loop {
        let now = Timestamp::now();
        std::thread::sleep(pause);
        // A server that does not answer serves nobody.
        if lab.has_a_visitor() || lab.has_worked_since(looked).unwrap_or(false) {
            used = Instant::now();
        }
        looked = now;
        if used.elapsed() >= idle.duration() {
            println!(
                "azjob: no cell has run and no browser has been here for {idle}, so this notebook ends."
            );
            if lab.call(Method::POST, "shutdown").is_err() {
                let server = rustix::process::getppid().context("JupyterLab has gone")?;
                rustix::process::kill_process(server, rustix::process::Signal::TERM)?;
            }
            return Ok(());
        }
    }
}

fn server_in(folder: &Path) -> Option<Server> {
    let files = folder.read_dir().ok()?.flatten();
    let mut files = files.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"jpserver-"));
    files.find_map(|it| serde_json::from_slice(&std::fs::read(it.path()).ok()?).ok())
}

impl Lab {
    fn call(&self, method: Method, route: &str) -> reqwest::Result<Response> {
        let url = format!("http://127.0.0.1:{}/api/{route}", self.port);
        let request = self.http.request(method, url);
        let request = request.header("Authorization", format!("token {}", self.token));
        request.send()?.error_for_status()
    }

    /// A page that is open keeps a socket to the server, even in a tab that is hidden.
    fn has_a_visitor(&self) -> bool {
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap_or_default();
        is_connected(&table, self.port)
    }

    /// A command that prints in a terminal counts as a running cell.
    fn has_worked_since(&self, time: Timestamp) -> reqwest::Result<bool> {
        let mut workers: Vec<Worker> = self.call(Method::GET, "kernels")?.json()?;
        let terminals = self.call(Method::GET, "terminals");
        workers.extend(
            terminals
                .and_then(Response::json::<Vec<Worker>>)
                .unwrap_or_default(),
        );
        let works = |it: &Worker| {
            it.execution_state.as_deref() == Some("busy") || it.last_activity > Some(time)
        };
        Ok(workers.iter().any(works))
    }
}

fn is_connected(table: &str, port: u16) -> bool {
    const ESTABLISHED: &str = "01";
    let port = format!(":{port:04X}");
    table.lines().any(|line| {
        let fields = Vec::from_iter(line.split_whitespace().take(4));
        matches!(fields[..], [_, local, _, ESTABLISHED] if local.ends_with(&port))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_connection_to_the_port_is_a_visitor() {
        let row = |local, remote, state| format!("  0: {local} {remote} {state} 00000000:00000000");
        let (ours, other) = ("0400000A:6D60", "0500000A:9000");
        assert!(is_connected(&row(ours, other, "01"), 28_000));
        assert!(!is_connected(&row(ours, other, "0A"), 28_000));
        assert!(!is_connected(&row(ours, other, "06"), 28_000));
        assert!(!is_connected(&row(other, ours, "01"), 28_000));
    }
}
