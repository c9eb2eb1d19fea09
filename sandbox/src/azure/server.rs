//! The three listeners: sign-in and ARM over HTTPS, and the metadata service over HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::extract::ConnectInfo;
use axum::http::{Method, request::Parts};
use axum::response::Response;
use axum::serve::Listener;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::cloud::{Cloud, Power};
use super::control::{Access, Control, Received, TimerOrder};
use super::http::{Answer, Call, Reply, guid, parse_form};
use super::names::{Key, Tenancy};
use super::polling::SIGNATURE;
use super::settings::Settings;
use super::timer::Workflow;
use super::vm::PowerState;
use crate::Options;
use crate::supervisor::network::{ARM, AUTHORITY, METADATA};

pub(crate) struct Simulator {
    cloud: Mutex<Cloud>,
    timer: Workflow,
}

impl Simulator {
    pub fn start(tenancy: Tenancy, options: &Options) -> Result<(Arc<Self>, Receiver<Power>)> {
        let mut settings = Settings::new(options.boot);
        settings.change(&options.azure)?;
        let (ca, tls) = certify()?;
        let (power, orders) = channel();
        let mut cloud = Cloud::new(tenancy, settings, ca, power);
        cloud.gallery.starts_empty = options.bare;
        let simulator = Arc::new(Self {
            cloud: Mutex::new(cloud),
            timer: Workflow::load()?,
        });
        simulator.start_timer()?;
        start(simulator.clone(), tls)?;
        Ok((simulator, orders))
    }

    /// As in Azure, its first run is when it is deployed.
    fn start_timer(self: &Arc<Self>) -> Result<()> {
        let first = self.timer.run(&self.cloud, Duration::ZERO)?;
        ensure!(first.succeeded, "the timer fails: {:?}", first.errors);
        let (this, period) = (self.clone(), self.timer.period()?);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(period);
                match this.timer.run(&this.cloud, Duration::ZERO) {
                    Ok(run) if !run.succeeded => eprintln!("the timer fails: {:?}", run.errors),
                    Ok(_) | Err(_) => {}
                }
            }
        });
        Ok(())
    }

    /// A VM that is shut down from inside is stopped, and still bills.
    pub fn note_shutdown(&self, vm: &str) {
        self.cloud().halt(&Key::of(vm), PowerState::Stopped);
    }

    fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap()
    }

    pub fn access(&self) -> Access {
        self.cloud().access()
    }

    pub fn control(&self, control: Control) -> Result<serde_json::Value> {
        match control {
            Control::Timer(TimerOrder::Run { ahead }) => {
                let ahead = Duration::from_secs(ahead.into());
                Ok(serde_json::to_value(self.timer.run(&self.cloud, ahead)?)?)
            }
            control => self.cloud().steer(control),
        }
    }
}

/// Makes a certificate authority, returned as PEM, and a server certificate under it.
fn certify() -> Result<(String, TlsAcceptor)> {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    ca.distinguished_name
        .push(DnType::CommonName, "azburst sandbox CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let mut server = CertificateParams::new([AUTHORITY.to_string(), ARM.to_string()])?;
    server.use_authority_key_identifier_extension = true;
    let server = server.signed_by(&key, &ca)?;
    azburst_api::use_ring();
    let provider = CryptoProvider::get_default().context("TLS has no provider")?;
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![server.der().clone()],
            rustls::pki_types::PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        )?;
    Ok((ca.pem(), Arc::new(config).into()))
}

fn start(simulator: Arc<Simulator>, tls: TlsAcceptor) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let bind = |address: Ipv4Addr, port| runtime.block_on(TcpListener::bind((address, port)));
    for (address, service) in [(AUTHORITY, Cloud::sign_in as Service), (ARM, Cloud::arm)] {
        let listener = Https {
            tcp: bind(address, 443)?,
            tls: tls.clone(),
            handshakes: JoinSet::new(),
        };
        let simulator = simulator.clone();
        let handle = move |parts, body| recorded(simulator, service, call(parts, body));
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
    }
    let shared = simulator.clone();
    let metadata = move |ConnectInfo(peer): ConnectInfo<SocketAddr>, parts, body| async move {
        respond(
            shared
                .cloud()
                .metadata(peer.ip(), &call(parts, body))
                .unwrap_or_else(|refusal| refusal),
        )
    };
    let metadata = Router::new()
        .fallback(metadata)
        .into_make_service_with_connect_info::<SocketAddr>();
    runtime.spawn(axum::serve(bind(METADATA, 80)?, metadata).into_future());
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                simulator.cloud().advance();
            }
        })
    });
    Ok(())
}

type Service = fn(&mut Cloud, &Call) -> Answer;

fn call(parts: Parts, body: Bytes) -> Call {
    Call {
        query: parse_form(parts.uri.query().unwrap_or_default().as_bytes()),
        path: parts.uri.path().into(),
        method: parts.method,
        headers: parts.headers,
        body: body.into(),
    }
}

async fn recorded(simulator: Arc<Simulator>, service: Service, mut call: Call) -> Response {
    // In Azure this is another host, so its calls are not among ARM's.
    if call.path == super::prices::PATH {
        return respond(
            simulator
                .cloud()
                .prices(&call)
                .unwrap_or_else(|refusal| refusal),
        );
    }
    let request_id = guid();
    let (reply, latency) = {
        let mut cloud = simulator.cloud();
        let reply = service(&mut cloud, &call).unwrap_or_else(|refusal| refusal);
        call.query.remove(SIGNATURE);
        cloud.received.push(Received {
            time: jiff::Timestamp::now(),
            body: serde_json::from_slice(&call.body)
                .ok()
                .filter(|_| call.method == Method::PUT),
            method: call.method.to_string(),
            path: call.path,
            query: call.query,
            status: reply.status,
            request_id: request_id.clone(),
        });
        (reply, cloud.settings.latency)
    };
    // The call has taken effect by now, so a client that dies while it waits has still made it.
    tokio::time::sleep(latency.duration()).await;
    respond(
        reply
            .with("x-ms-request-id", request_id)
            .with("x-ms-correlation-request-id", guid()),
    )
}

fn respond(reply: Reply) -> Response {
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    if reply.body.is_some() {
        response = response.header("content-type", "application/json; charset=utf-8");
    }
    let body = reply.body.map(|body| body.to_string()).unwrap_or_default();
    response
        .body(body.into())
        .expect("headers are made of checked parts")
}

/// Shakes hands with many clients at once, so that one behind a cut link holds up no other.
struct Https {
    tcp: TcpListener,
    tls: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for Https {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let tls = self.tls.clone();
                    self.handshakes.spawn(async move {
                        stream.set_nodelay(true).ok()?;
                        Some((tls.accept(stream).await.ok()?, peer))
                    });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
