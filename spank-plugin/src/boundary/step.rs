//! The step that `slurmstepd` is about to start, or has seen the end of.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use azburst_policy::SlurmRelease;
use libloading::os::unix::Library;

use super::{SLURM, Spank, release, sys};

impl Spank {
    pub fn job_and_step(&self) -> Option<(u32, u32)> {
        self.number(sys::S_JOB_ID)
            .zip(self.number(sys::S_JOB_STEPID))
    }

    pub fn owner(&self) -> Option<u32> {
        self.number(sys::S_JOB_UID)
    }

    fn number(&self, item: sys::spank_item) -> Option<u32> {
        let mut number = 0_u32;
        // SAFETY: the handle is live during its hook, and the items above take one `uint32_t *`.
        let failed =
            unsafe { (SLURM.spank_get_item.as_ref().ok()?)(self.0, item, &raw mut number) };
        (failed == 0).then_some(number)
    }

    /// For a batch job, slurmd's copy of its script.
    pub fn program(&self) -> Option<PathBuf> {
        let (mut count, mut words): (c_int, *const *const c_char) = (0, std::ptr::null());
        // SAFETY: the handle is live during its hook, and the item takes `int *, char ***`. It gives
        // that many C strings, which are Slurm's and outlive the hook.
        unsafe {
            let get = SLURM.spank_get_item.as_ref().ok()?;
            let is_given = get(self.0, sys::S_JOB_ARGV, &raw mut count, &raw mut words) == 0;
            let first = (is_given && count > 0 && !words.is_null()).then(|| *words)?;
            (!first.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(first).to_bytes()).into())
        }
    }

    pub fn job_variable(&self, name: &str) -> Option<OsString> {
        // Linux's limit on one variable.
        const SIZE: c_int = 128 << 10;
        let (name, mut buffer) = (CString::new(name).ok()?, vec![0u8; SIZE as usize]);
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: the handle is live during its hook, and the buffer has the stated size.
        let failed = unsafe { SLURM.spank_getenv(self.0, name.as_ptr(), start, SIZE) } != 0;
        let value = CStr::from_bytes_until_nul(&buffer).ok()?;
        (!failed).then(|| OsStr::from_bytes(value.to_bytes()).into())
    }

    pub fn set_job_variable(&self, name: &str, value: &OsStr) {
        if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value.as_bytes())) {
            // SAFETY: the handle is live during its hook, and Slurm copies both strings.
            unsafe { SLURM.spank_setenv(self.0, name.as_ptr(), value.as_ptr(), 1) };
        }
    }

    pub fn unset_job_variable(&self, name: &str) {
        if let Ok(name) = CString::new(name) {
            // SAFETY: the handle is live during its hook, and Slurm only reads the string.
            unsafe { SLURM.spank_unsetenv(self.0, name.as_ptr()) };
        }
    }
}

/// Moves this thread, and the tasks that it will start, to a mount namespace.
pub fn enter_mounts(namespace: &std::fs::File) -> std::io::Result<()> {
    // SAFETY: neither call touches memory. The first gives the thread a root and a current folder of
    // its own, which the second needs.
    let entered = unsafe {
        libc::unshare(libc::CLONE_FS) == 0
            && libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNS) == 0
    };
    entered
        .then_some(())
        .ok_or_else(std::io::Error::last_os_error)
}

/// Ends this process without Slurm's own clean-up.
pub fn vanish(code: c_int) -> ! {
    // SAFETY: it runs no code of the process's, and does not return.
    unsafe { libc::_exit(code) }
}

/// Ends a running job as if its script had exited with this code. No hook's result can.
pub fn fail_job(job: u32, code: u8) -> Option<c_int> {
    const NAME: &[u8] = b"slurm_complete_job\0";
    const NO_VALUE: u32 = u32::MAX - 1;
    #[repr(C)]
    struct StepId {
        sluid: u64,
        job: u32,
        component: u32,
        step: u32,
    }
    let (program, status) = (Library::this(), u32::from(code) << 8);
    // SAFETY: the function is public, and has these types in the known releases.
    unsafe {
        Some(if release()? < SlurmRelease::new(25, 11) {
            program.get::<extern "C" fn(u32, u32) -> c_int>(NAME).ok()?(job, status)
        } else {
            let mut id = StepId {
                sluid: 0,
                job,
                component: NO_VALUE,
                step: NO_VALUE,
            };
            program
                .get::<extern "C" fn(*mut StepId, u32) -> c_int>(NAME)
                .ok()?(&raw mut id, status)
        })
    }
}
