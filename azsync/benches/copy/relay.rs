//! A TCP relay in front of sshd that makes loopback a link of 12 ms and 80 MB/s a connection.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub const BYTES_PER_SECOND: f64 = 80e6;
const ONE_WAY: Duration = Duration::from_millis(6);

static CARRIED: AtomicU64 = AtomicU64::new(0);

/// All bytes so far, both ways.
pub fn carried() -> u64 {
    CARRIED.load(Relaxed)
}

pub fn start() {
    let listener = TcpListener::bind("127.0.0.1:2222").unwrap();
    spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect("127.0.0.1:22").unwrap();
            carry(client.try_clone().unwrap(), server.try_clone().unwrap());
            carry(server, client);
        }
    });
}

fn carry(mut from: TcpStream, mut to: TcpStream) {
    to.set_nodelay(true).unwrap();
    let (send, in_flight) = sync_channel::<(Instant, Vec<u8>)>(1024);
    spawn(move || {
        let (mut buffer, mut free_at) = (vec![0; 256 << 10], Instant::now());
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            CARRIED.fetch_add(length as u64, Relaxed);
            free_at = free_at.max(Instant::now())
                + Duration::from_secs_f64(length as f64 / BYTES_PER_SECOND);
            if send
                .send((free_at + ONE_WAY, buffer[..length].to_vec()))
                .is_err()
            {
                break;
            }
        }
    });
    spawn(move || {
        for (due, bytes) in in_flight {
            sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Write)
    });
}
