//! The calls into libmunge. The `munge-rs` crate leaks each message, which a daemon cannot afford.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

const MUNGE_OPT_UID_RESTRICTION: c_int = 9;

#[link(name = "munge")]
unsafe extern "C" {
    safe fn munge_ctx_create() -> *mut c_void;
    fn munge_ctx_destroy(context: *mut c_void);
    fn munge_ctx_set(context: *mut c_void, option: c_int, ...) -> c_int;
    fn munge_encode(
        credential: *mut *mut c_char,
        context: *mut c_void,
        payload: *const c_void,
        length: c_int,
    ) -> c_int;
    fn munge_decode(
        credential: *const c_char,
        context: *mut c_void,
        payload: *mut *mut c_void,
        length: *mut c_int,
        uid: *mut libc::uid_t,
        gid: *mut libc::gid_t,
    ) -> c_int;
    safe fn munge_strerror(error: c_int) -> *const c_char;
}

fn checked(code: c_int) -> Result<(), String> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: munge_strerror returns a static string for every code.
    let text = unsafe { CStr::from_ptr(munge_strerror(code)) };
    Err(format!("munge: {}", text.to_string_lossy()))
}

/// A credential for `digest` that only the user `reader` can decode.
pub fn encode(digest: &[u8], reader: libc::uid_t) -> Result<String, String> {
    let context = munge_ctx_create();
    if context.is_null() {
        return Err("munge: out of memory".into());
    }
    let mut credential: *mut c_char = null_mut();
    // SAFETY: the context is live until it is destroyed here, this option takes a uid_t, and the
    // payload's pointer and length are a slice's. On success the credential is a malloc'd string.
    unsafe {
        let result = checked(munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, reader))
            .and_then(|()| {
                let (payload, length) = (digest.as_ptr().cast(), digest.len() as c_int);
                checked(munge_encode(&mut credential, context, payload, length))
            })
            .map(|()| CStr::from_ptr(credential).to_string_lossy().into_owned());
        libc::free(credential.cast());
        munge_ctx_destroy(context);
        result
    }
}

/// Who made the credential, and its payload. munged refuses one that it has decoded before.
pub fn decode(credential: &str) -> Result<(libc::uid_t, Vec<u8>), String> {
    let credential = CString::new(credential).map_err(|error| error.to_string())?;
    let (mut payload, mut length, mut uid, mut gid) = (null_mut(), 0, 0, 0);
    // SAFETY: every pointer is to a live local, and a null context means the defaults. The payload
    // is null or `length` malloc'd bytes, even on an error.
    unsafe {
        let code = munge_decode(
            credential.as_ptr(),
            null_mut(),
            &mut payload,
            &mut length,
            &mut uid,
            &mut gid,
        );
        let bytes = match payload.cast::<u8>() {
            start if start.is_null() => Vec::new(),
            start => std::slice::from_raw_parts(start, length as usize).to_vec(),
        };
        libc::free(payload);
        checked(code).map(|()| (uid, bytes))
    }
}
