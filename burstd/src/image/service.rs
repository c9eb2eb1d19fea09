//! What the VM talks to: it fetches its files here, and sends back its log and how it ended.
//!
//! The key and the token are made for one build, and end with it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use azburst_api::machine::{Secret, fingerprint};
use azburst_policy::Config;
use azburst_policy::config::HostPort;
use azburst_text::{one_line, printable};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::console::say;
use super::inputs::Inputs;

pub const LOG: &str = "/var/log/azburst-image.log";
/// How prepare.sh begins a line that tells what it does next.
const STEP: &str = "azburst-step: ";
const SHOWN_LINES: usize = 40;
const LONGEST_LINE: usize = 2000;
/// A script that prints without end must not fill the controller's disk.
const LARGEST_LOG: usize = 100 << 20;
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Progress {
    pub heard: Option<Instant>,
    /// It completes "the VM is".
    pub step: String,
    pub exit_code: Option<i32>,
}

struct Log {
    file: File,
    length: usize,
    unfinished_line: Vec<u8>,
    last_lines: VecDeque<String>,
    progress: Progress,
}

impl Log {
    /// The VM sends a piece again if it missed the answer.
    fn add(&mut self, offset: usize, piece: &[u8]) {
        let new = piece
            .get(self.length.saturating_sub(offset)..)
            .unwrap_or_default();
        self.length += new.len();
        if self.length < LARGEST_LOG {
            // A full disk here is no reason to lose the build.
            let _ = self.file.write_all(new);
        }
        for byte in new {
            match byte {
                b'\n' | b'\r' => self.end_line(),
                _ if self.unfinished_line.len() < LONGEST_LINE => self.unfinished_line.push(*byte),
                _ => {}
            }
        }
    }

    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished_line);
        let line = String::from_utf8_lossy(&bytes).replace('\t', " ");
        if let Some(step) = line.strip_prefix(STEP) {
            self.progress.step = one_line(step, 100);
            say(format_args!("The VM is {}.", self.progress.step));
        } else if !line.trim().is_empty() {
            self.last_lines.push_back(printable(&line));
            self.last_lines
                .drain(..self.last_lines.len().saturating_sub(SHOWN_LINES));
        }
    }
}

struct Shared {
    /// The token's.
    fingerprint: String,
    /// The first is the list of the others.
    files: Vec<Bytes>,
    log: Mutex<Log>,
}

/// It serves until it is dropped.
pub struct Service {
    /// The first-boot script of a VM that is to call it.
    pub custom_data: String,
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

impl Service {
    pub async fn start(
        config: &Config,
        address: HostPort,
        inputs: &Inputs,
        proxy: Option<&str>,
    ) -> Result<Self> {
        let local = (config.burstd.listen().ip(), address.port);
        let socket = TcpListener::bind(local).await;
        let socket = socket.with_context(|| {
            format!(
                "cannot listen on port {}. Give another in --address",
                address.port
            )
        })?;
        let made = rcgen::generate_simple_self_signed([address.host.clone()])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let tls = rustls::ServerConfig::builder_with_provider(azburst_api::use_ring())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)?;

        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(LOG);
        let log = Log {
            file: file.with_context(|| format!("cannot write {LOG}"))?,
            length: 0,
            unfinished_line: Vec::new(),
            last_lines: VecDeque::new(),
            progress: Progress {
                heard: None,
                step: "starting".into(),
                exit_code: None,
            },
        };
        let paths = Vec::from_iter(inputs.files.keys());
        let orders = json!({ "files": paths, "arguments": inputs.arguments, "proxy": proxy });
        let files = [orders.to_string().into()]
            .into_iter()
            .chain(inputs.files.values().cloned());
        let token = Secret::random();
        let shared = Arc::new(Shared {
            fingerprint: token.fingerprint(),
            files: files.collect(),
            log: log.into(),
        });
        let router = Router::new()
            .route("/file/{index}", get(send_file))
            .route("/log/{offset}", post(take_log))
            .route("/end/{code}", post(take_end))
            .layer(from_fn_with_state(shared.clone(), admit))
            .with_state(shared.clone());
        let mut task = JoinSet::new();
        task.spawn(serve(socket, Arc::new(tls).into(), router));
        let caller = json!({ "host": address.host, "port": address.port, "certificate": made.cert.pem(), "token": token });
        Ok(Self {
            custom_data: custom_data(&caller),
            shared,
            _task: task,
        })
    }

    pub fn progress(&self) -> Progress {
        self.shared.log.lock().progress.clone()
    }

    /// To follow an error's last sentence.
    pub fn end_of_log(&self) -> String {
        let mut log = self.shared.log.lock();
        log.end_line();
        match String::from_iter(log.last_lines.iter().map(|line| format!("\n  {line}"))) {
            lines if lines.is_empty() => lines,
            lines => format!(" Its log, which is in {LOG}, ends:{lines}"),
        }
    }
}

/// cloud-init runs this as root. Every image that has cloud-init has Python, and not every one has curl.
/// The agent leaves cloud-init, whose end it must wait for. What is in /run stays out of the image.
fn custom_data(caller: &serde_json::Value) -> String {
    format!(
        "#!/bin/sh\n\
         set -eu\n\
         PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n\
         export PATH\n\
         install -d -m700 /run/azburst-image\n\
         cd /run/azburst-image\n\
         cat >caller.json <<'END'\n{caller}\nEND\n\
         cat >agent.py <<'END'\n{}END\n\
         python=$(command -v python3 || echo /usr/libexec/platform-python)\n\
         setsid -f \"$python\" agent.py </dev/null >agent.log 2>&1\n",
        include_str!("agent.py")
    )
}

async fn serve(socket: TcpListener, tls: TlsAcceptor, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Out of descriptors. Some will be closed soon.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (tls, service) = (tls.clone(), TowerToHyperService::new(router.clone()));
        connections.spawn(async move {
            let stream = tokio::time::timeout(HANDSHAKE_TIME, tls.accept(stream))
                .await
                .ok()?
                .ok()?;
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).keep_alive(false);
            http.serve_connection(TokioIo::new(stream), service)
                .await
                .ok()
        });
    }
}

async fn admit(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let header = request.headers().get("authorization");
    let token = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if token.map(fingerprint).as_ref() != Some(&shared.fingerprint) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    shared.log.lock().progress.heard = Some(Instant::now());
    Ok(next.run(request).await)
}

async fn send_file(
    State(shared): State<Arc<Shared>>,
    Path(index): Path<usize>,
) -> Result<Bytes, StatusCode> {
    shared
        .files
        .get(index)
        .cloned()
        .ok_or(StatusCode::NOT_FOUND)
}

async fn take_log(State(shared): State<Arc<Shared>>, Path(offset): Path<usize>, piece: Bytes) {
    shared.log.lock().add(offset, &piece);
}

async fn take_end(State(shared): State<Arc<Shared>>, Path(code): Path<i32>) {
    shared.log.lock().progress.exit_code.get_or_insert(code);
}
