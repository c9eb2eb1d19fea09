//! Ties a fresh munge credential to one request, so that it cannot be moved to another.

use ring::digest::{Context, Digest, SHA256};

use crate::munge;

/// The header that carries the credential.
pub const HEADER: &str = "x-munge";

fn digest(route: &str, body: &[u8]) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in [b"azburst\n", route.as_bytes(), b"\n", body] {
        context.update(part);
    }
    context.finish()
}

/// Signs as the calling user, for `slurm_uid` alone to read.
pub fn sign(route: &str, body: &[u8], slurm_uid: u32) -> Result<String, String> {
    munge::encode(digest(route, body).as_ref(), slurm_uid)
}

/// The uid that signed this very request.
pub fn verify(route: &str, body: &[u8], credential: &str) -> Result<u32, String> {
    let (uid, signed) = munge::decode(credential)?;
    if signed == digest(route, body).as_ref() {
        Ok(uid)
    } else {
        Err("the credential was made for another request".into())
    }
}
