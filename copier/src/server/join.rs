//! Further ssh connections of one copy. sshd starts a server for each, which hands its stream to the first.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use azburst_policy::config::SyncConfig;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::protocol::{End, Wire, greeting};
use crate::{Error, Result};

const ROOM: usize = rustix::cmsg_space!(ScmRights(2));

fn address(token: u128) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("azsync-{token:x}"))
}

/// Anyone on the host can see the socket's name, so each end checks who the other is.
fn same_user(socket: UnixStream) -> io::Result<UnixStream> {
    let peer = rustix::net::sockopt::socket_peercred(&socket)?;
    let ours = peer.uid == rustix::process::geteuid();
    ours.then_some(socket)
        .ok_or(io::ErrorKind::PermissionDenied.into())
}

/// Gives this process's stream to the copy, and stays until that ends so that sshd keeps it open.
pub fn hand_over(token: u128, input: &End, output: &End) -> Result<()> {
    let hand_over = || {
        let mut socket = same_user(UnixStream::connect_addr(&address(token)?)?)?;
        let (mut room, stream) = (
            [MaybeUninit::uninit(); ROOM],
            [input.fd().as_fd(), output.fd().as_fd()],
        );
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&stream));
        rustix::net::sendmsg(
            &socket,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::empty(),
        )?;
        socket.read(&mut [0]).map(drop)
    };
    hand_over().map_err(|cause| Error::Refused(format!("cannot join that copy: {cause}")))
}

pub struct JoinListener(UnixListener);

impl JoinListener {
    pub fn open(token: u128) -> io::Result<Self> {
        UnixListener::bind_addr(&address(token)?).map(Self)
    }

    /// Adds the streams that come, for as long as the process lives. A copy can do without them.
    pub fn admit(self, wire: &Wire) {
        let streams = wire.streams().clone();
        let admit = move |socket: &UnixStream| {
            let [input, output] = take_stream(socket)?.map(|fd| streams.transport.end(fd).ok());
            let mut output = output?;
            greeting::write(&mut output, None).ok()?;
            streams.add(input?, output).ok()
        };
        let _ = std::thread::Builder::new().spawn(move || {
            let callers = self
                .0
                .incoming()
                .map_while(io::Result::ok)
                .flat_map(same_user);
            let joined = callers.filter(|socket| admit(socket).is_some());
            let _held: Vec<_> = joined.take(SyncConfig::MOST_STREAMS.into()).collect();
            loop {
                std::thread::park();
            }
        });
    }
}

fn take_stream(socket: &UnixStream) -> Option<[OwnedFd; 2]> {
    let mut room = [MaybeUninit::uninit(); ROOM];
    let mut control = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        flags,
    )
    .ok()?;
    match control.drain().next()? {
        RecvAncillaryMessage::ScmRights(stream) => stream.collect::<Vec<_>>().try_into().ok(),
        _ => None,
    }
}
