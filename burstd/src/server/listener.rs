//! Accepts TLS connections, and drops those that are too many or too slow.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::files;
use crate::shared::Settings;

/// A machine holds one. A login node holds one for each command that is running.
const CONNECTIONS_PER_HOST: usize = 256;
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// Also how long an idle connection is kept, which is longer than between two heartbeats.
const HEADER_TIME: Duration = Duration::from_secs(10);
/// Ends a connection whose peer asks and never reads. A machine just opens another.
const CONNECTION_TIME: Duration = Duration::from_secs(600);
const LARGEST_HEADER: usize = 16 << 10;

pub struct Listener {
    socket: TcpListener,
    tls: TlsAcceptor,
    router: Router,
    open: Mutex<HashMap<IpAddr, usize>>,
}

impl Listener {
    pub async fn bind(settings: &Settings, router: Router) -> Result<Self> {
        let key_path = files::tls_key(&settings.config);
        let key = PrivateKeyDer::from_pem_file(&key_path)
            .with_context(|| format!("cannot read {}. Run `burstd init`", key_path.display()))?;
        let certificate = CertificateDer::from_pem_slice(settings.endpoint.certificate.as_bytes())?;
        let tls = rustls::ServerConfig::builder_with_provider(azburst_api::use_ring())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .context(
                "burstd's key and certificate do not match. Remove both and run `burstd init`",
            )?;
        let address = settings.config.burstd.listen();
        let listen = || {
            let socket = if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            // After a restart every machine connects within five seconds.
            socket.listen(4096)
        };
        Ok(Self {
            socket: listen().with_context(|| format!("cannot listen on {address}"))?,
            tls: Arc::new(tls).into(),
            router,
            open: Mutex::default(),
        })
    }

    pub async fn serve(self) {
        let this = Arc::new(self);
        loop {
            let Ok((stream, peer)) = this.socket.accept().await else {
                // Out of descriptors. Some will be closed soon.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (this, host) = (this.clone(), peer.ip());
            if this.admit(host) {
                tokio::spawn(async move {
                    let _ =
                        tokio::time::timeout(CONNECTION_TIME, this.converse(stream, host)).await;
                    this.dismiss(host);
                });
            }
        }
    }

    fn admit(&self, host: IpAddr) -> bool {
        let mut open = self.open.lock();
        let count = open.entry(host).or_default();
        let room = *count < CONNECTIONS_PER_HOST;
        *count += usize::from(room);
        room
    }

    fn dismiss(&self, host: IpAddr) {
        let mut open = self.open.lock();
        match open.get_mut(&host) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(open.remove(&host)),
        }
    }

    /// A peer's errors are its own affair, and logging them would let it fill the log.
    async fn converse(&self, stream: TcpStream, host: IpAddr) -> Option<()> {
        let stream = tokio::time::timeout(HANDSHAKE_TIME, self.tls.accept(stream))
            .await
            .ok()?
            .ok()?;
        let service = tower::Layer::layer(&Extension(host), self.router.clone());
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_buf_size(LARGEST_HEADER)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
            .await
            .ok()
    }
}
