//! The job's options, read and set through Slurm's internal calls.

use std::ffi::{CStr, CString, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::Library;

use super::{SLURM, release, sys};

/// The command's global `opt`, which is only ever handed back to Slurm.
pub struct Options(*mut sys::slurm_opt_t);

impl Options {
    /// `None` under a release whose internal calls nobody has checked.
    pub fn of_command() -> Option<Self> {
        release()?;
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { Library::this().get::<*mut c_void>(b"opt\0") }.ok()?;
        Some(Self(symbol.into_raw().cast()))
    }

    pub fn is_sbatch(&self) -> bool {
        // Only sbatch has this option.
        self.text(c"array").as_deref() != Some("invalid-context")
    }

    /// Whether a directive, a variable or an argument gave the option.
    pub fn is_set(&self, name: &CStr) -> bool {
        // SAFETY: this is a known release's own `opt`. It answers false to a name that it lacks.
        unsafe { SLURM.slurm_option_isset(self.0, name.as_ptr()) }
    }

    /// The option's value as Slurm prints it. One that is not set may give a default, or junk.
    pub fn value(&self, name: &CStr) -> Option<OsString> {
        // SAFETY: this is a known release's own `opt`. It returns null or a C string that is the
        // caller's to free, which is copied first.
        unsafe {
            let mut text = SLURM.slurm_option_get(self.0, name.as_ptr());
            let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_owned());
            SLURM.slurm_xfree((&raw mut text).cast());
            Some(OsStr::from_bytes(copy?.as_bytes()).into())
        }
    }

    /// The value as text, if it is not empty.
    pub fn text(&self, name: &CStr) -> Option<String> {
        let value = self.value(name).filter(|value| !value.is_empty())?;
        Some(value.to_string_lossy().into_owned())
    }

    /// As if it were the last argument. An option without a value ignores this one.
    pub fn set(&self, name: &CStr, value: impl AsRef<OsStr>) {
        if let Ok(value) = CString::new(value.as_ref().as_bytes()) {
            // SAFETY: this is a known release's own `opt`, and Slurm copies the value.
            unsafe { SLURM.slurm_option_set(self.0, name.as_ptr(), value.as_ptr(), false) };
        }
    }
}
