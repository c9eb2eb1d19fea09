//! Credentials for a site without munge.
//!
//! Whoever can read Slurm's key can issue a **pass**: a claim of a uid, a time and a nonce, and a
//! secret that follows from the claim. Its holder signs one request with that secret. The issuer
//! never sees the request, so a service that vouches for users need read nothing from them.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::machine::Secret;
use crate::slurm_key::SlurmKey;

/// How far a pass's time may be from burstd's, in seconds. munge and Slurm allow as much.
const LIFE: u64 = 300;

#[derive(Serialize, Deserialize)]
pub struct Pass {
    claim: String,
    secret: Secret,
}

impl Pass {
    pub fn issue(key: &SlurmKey, uid: u32, now: Timestamp) -> Result<Self, String> {
        let nonce = Secret::random().fingerprint();
        let claim = format!("{uid} {} {nonce}", now.as_second());
        let secret = hmac::sign(&key.derived(now)?[0], claim.as_bytes());
        let secret = Secret::from_bytes(secret.as_ref());
        Ok(Self { claim, secret })
    }

    pub fn sign(self, digest: &[u8]) -> Result<String, String> {
        let secret = self.secret.to_bytes().map_err(|error| error.to_string())?;
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), digest);
        Ok(format!("{} {}", self.claim, BASE64_STANDARD.encode(tag)))
    }
}

/// The time and nonce of each pass that has been used and has not expired.
#[derive(Default)]
pub struct UsedPasses(Mutex<BTreeSet<(i64, String)>>);

impl UsedPasses {
    /// The uid that signed `digest`. A credential is good once.
    pub fn redeem(
        &self,
        key: &SlurmKey,
        credential: &str,
        digest: &[u8],
        now: Timestamp,
    ) -> Result<u32, String> {
        let (claim, tag) = credential.rsplit_once(' ').unwrap_or_default();
        let parts = match Vec::from_iter(claim.split(' '))[..] {
            [uid, time, nonce] => (uid.parse().ok(), time.parse::<i64>().ok(), nonce),
            _ => (None, None, ""),
        };
        let ((Some(uid), Some(time), nonce), Ok(tag)) = (parts, BASE64_STANDARD.decode(tag)) else {
            return Err(
                "this cluster signs with Slurm's key, and the credential is of another \
                        kind. If the caller's host has the key, set slurm.key_dir"
                    .into(),
            );
        };
        let made_it = |key: &hmac::Key| {
            let secret = hmac::sign(key, claim.as_bytes());
            let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref());
            hmac::verify(&secret, digest, &tag).is_ok()
        };
        if !key.derived(now)?.iter().any(made_it) {
            return Err("the credential was made with another key, or for another request".into());
        }
        let now = now.as_second();
        if time.abs_diff(now) > LIFE {
            let gap = time.abs_diff(now);
            return Err(format!(
                "the credential's time is {gap} s from burstd's. Set both hosts' clocks"
            ));
        }
        let mut used = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Twice as long, so that a check that began a moment earlier still finds its entry.
        let is_old = |(time, _): &(i64, String)| *time < now - 2 * LIFE as i64;
        while used.first().is_some_and(is_old) {
            used.pop_first();
        }
        match used.insert((time, nonce.into())) {
            true => Ok(uid),
            false => Err("the credential has been used before".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm_key::KeyKind;

    fn key(kind: KeyKind, contents: &str) -> SlurmKey {
        let contents = Secret::from_bytes(contents.as_bytes());
        SlurmKey { kind, contents }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn signed(key: &SlurmKey, second: i64) -> String {
        let pass = Pass::issue(key, 2001, at(second)).unwrap();
        pass.sign(b"request").unwrap()
    }

    #[test]
    fn a_credential_is_good_once_for_its_own_user_request_key_and_time() {
        let [ours, theirs] = ["ours", "theirs"].map(|text| key(KeyKind::Single, text));
        let (used, good) = (UsedPasses::default(), signed(&ours, 1000));
        let redeem = |credential: &str, digest: &str| {
            used.redeem(&ours, credential, digest.as_bytes(), at(1000))
        };
        for (credential, digest, refusal) in [
            (&*good, "another", "another request"),
            (&good.replacen("2001", "0", 1), "request", "another key"),
            (&good.replacen("1000", "1001", 1), "request", "another key"),
            (&signed(&theirs, 1000), "request", "another key"),
            (&signed(&ours, 699), "request", "301 s"),
            (&signed(&ours, 1301), "request", "301 s"),
            ("MUNGE:AwQFAAB=:", "request", "another kind"),
            ("", "request", "another kind"),
        ] {
            let said = redeem(credential, digest).unwrap_err();
            assert!(said.contains(refusal), "{credential}: {said}");
        }
        assert_eq!(redeem(&good, "request"), Ok(2001));
        assert!(redeem(&good, "request").unwrap_err().contains("before"));
    }

    #[test]
    fn a_used_pass_is_forgotten_only_once_it_has_expired() {
        let (key, used) = (key(KeyKind::Single, "ours"), UsedPasses::default());
        let redeem = |credential: &str, now| used.redeem(&key, credential, b"request", at(now));
        let first = signed(&key, 1000);
        assert!(redeem(&first, 700).is_ok() && redeem(&first, 1300).is_err());
        assert!(redeem(&signed(&key, 2000), 2000).is_ok());
        assert_eq!(used.0.lock().unwrap().len(), 1);
    }

    #[test]
    fn any_key_of_a_set_is_accepted_until_it_expires_and_the_default_one_signs() {
        let set = |keys: &str| key(KeyKind::Jwks, &format!(r#"{{"keys": [{keys}]}}"#));
        let (old, new) = (set(r#"{"k": "old"}"#), set(r#"{"k": "new"}"#));
        let both = set(r#"{"k": "old", "exp": 1500}, {"k": "new", "use": "default"}"#);
        let accepts = |verifier, signer, now| {
            let credential = signed(signer, now);
            (UsedPasses::default().redeem(verifier, &credential, b"request", at(now))).is_ok()
        };
        assert!(accepts(&both, &old, 1000) && !accepts(&both, &old, 2000));
        assert!(accepts(&new, &both, 1000) && !accepts(&old, &both, 1000));
    }

    #[test]
    fn an_empty_or_broken_key_signs_nothing_and_is_not_quoted() {
        for key in [
            key(KeyKind::Single, ""),
            key(KeyKind::Jwks, r#"{"keys": []}"#),
            key(KeyKind::Jwks, r#"{"keys": ["hush"]}"#),
        ] {
            let refusal = Pass::issue(&key, 0, at(0)).err().unwrap();
            assert!(!refusal.contains("hush"), "{refusal}");
        }
    }
}
