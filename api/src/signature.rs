//! Ties a fresh credential to one request, so that it cannot be moved to another.
//!
//! The credential is munge's, or at a site with `auth/slurm` is made from Slurm's key.

use std::io::ErrorKind;
use std::time::Duration;

use azburst_policy::passwd::effective_uid;
use jiff::Timestamp;
use ring::digest::{Context, Digest, SHA256};

use crate::pass::Pass;
pub use crate::pass::UsedPasses;
use crate::slurm_key::{KeyFile, SlurmKey};
use crate::{munge, vouch};

/// The header that carries the credential, of either kind.
pub const HEADER: &str = "x-munge";

fn digest(route: &str, body: &[u8]) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in [b"azburst\n", route.as_bytes(), b"\n", body] {
        context.update(part);
    }
    context.finish()
}

/// Signs with munge as the calling user, for `slurm_uid` alone to read.
pub fn sign(route: &str, body: &[u8], slurm_uid: u32) -> Result<String, String> {
    munge::encode(digest(route, body).as_ref(), slurm_uid)
}

/// The uid that signed this very request with munge.
pub fn verify(route: &str, body: &[u8], credential: &str) -> Result<u32, String> {
    let (uid, signed) = munge::decode(credential)?;
    if signed == digest(route, body).as_ref() {
        Ok(uid)
    } else {
        Err("the credential was made for another request".into())
    }
}

/// Signs as the calling user. One who cannot read the key waits up to `timeout` to be vouched for.
pub(crate) fn sign_with_key(
    route: &str,
    body: &[u8],
    file: &KeyFile,
    timeout: Duration,
) -> Result<String, String> {
    let pass = match file.read() {
        Ok(key) => Pass::issue(&key, effective_uid(), Timestamp::now())?,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => vouch::ask(timeout)?,
        Err(error) => return Err(error.to_string()),
    };
    pass.sign(digest(route, body).as_ref())
}

/// The uid that signed this very request with Slurm's key, or was vouched for with it.
pub fn verify_with_key(
    route: &str,
    body: &[u8],
    credential: &str,
    key: &SlurmKey,
    used: &UsedPasses,
) -> Result<u32, String> {
    let digest = digest(route, body);
    used.redeem(key, credential, digest.as_ref(), Timestamp::now())
}
