//! The calls into libmunge. The `munge-rs` crate leaks each message, which a daemon cannot afford.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libc::{gid_t, uid_t};
use libloading::Library;

const MUNGE_OPT_UID_RESTRICTION: c_int = 9;

type Context = *mut c_void;

/// libmunge is loaded at its first use, so that a program starts on a host that lacks it.
struct Munge {
    ctx_create: extern "C" fn() -> Context,
    ctx_destroy: unsafe extern "C" fn(Context),
    ctx_set: unsafe extern "C" fn(Context, c_int, ...) -> c_int,
    encode: unsafe extern "C" fn(*mut *mut c_char, Context, *const c_void, c_int) -> c_int,
    decode: unsafe extern "C" fn(
        *const c_char,
        Context,
        *mut *mut c_void,
        *mut c_int,
        *mut uid_t,
        *mut gid_t,
    ) -> c_int,
    strerror: extern "C" fn(c_int) -> *const c_char,
    _library: Library,
}

impl Munge {
    /// A failure is not remembered, because munge may be installed under a running daemon.
    fn get() -> Result<&'static Self, String> {
        static LOADED: OnceLock<Munge> = OnceLock::new();
        if let Some(munge) = LOADED.get() {
            return Ok(munge);
        }
        let munge = Self::load().map_err(|error| format!("munge: {error}"))?;
        Ok(LOADED.get_or_init(|| munge))
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: libmunge runs nothing as it loads, the fields' types are those of munge.h, and
        // the library is kept for as long as the pointers into it.
        unsafe {
            let library = Library::new("libmunge.so.2")?;
            Ok(Self {
                ctx_create: *library.get(b"munge_ctx_create")?,
                ctx_destroy: *library.get(b"munge_ctx_destroy")?,
                ctx_set: *library.get(b"munge_ctx_set")?,
                encode: *library.get(b"munge_encode")?,
                decode: *library.get(b"munge_decode")?,
                strerror: *library.get(b"munge_strerror")?,
                _library: library,
            })
        }
    }

    fn checked(&self, code: c_int) -> Result<(), String> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: munge_strerror returns a static string for every code.
        let text = unsafe { CStr::from_ptr((self.strerror)(code)) };
        Err(format!("munge: {}", text.to_string_lossy()))
    }
}

/// A credential for `digest` that only the user `reader` can decode.
pub fn encode(digest: &[u8], reader: uid_t) -> Result<String, String> {
    let munge = Munge::get()?;
    let context = (munge.ctx_create)();
    if context.is_null() {
        return Err("munge: out of memory".into());
    }
    let mut credential: *mut c_char = null_mut();
    // SAFETY: the context is live until it is destroyed here, this option takes a uid_t, and the
    // payload's pointer and length are a slice's. On success the credential is a malloc'd string.
    unsafe {
        let result = munge
            .checked((munge.ctx_set)(context, MUNGE_OPT_UID_RESTRICTION, reader))
            .and_then(|()| {
                let (payload, length) = (digest.as_ptr().cast(), digest.len() as c_int);
                munge.checked((munge.encode)(&mut credential, context, payload, length))
            })
            .map(|()| CStr::from_ptr(credential).to_string_lossy().into_owned());
        libc::free(credential.cast());
        (munge.ctx_destroy)(context);
        result
    }
}

/// Who made the credential, and its payload. munged refuses one that it has decoded before.
pub fn decode(credential: &str) -> Result<(uid_t, Vec<u8>), String> {
    let munge = Munge::get()?;
    let credential = CString::new(credential).map_err(|error| error.to_string())?;
    let (mut payload, mut length, mut uid, mut gid) = (null_mut(), 0, 0, 0);
    // SAFETY: every pointer is to a live local, and a null context means the defaults. The payload
    // is null or `length` malloc'd bytes, even on an error.
    unsafe {
        let code = (munge.decode)(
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
        munge.checked(code).map(|()| (uid, bytes))
    }
}
