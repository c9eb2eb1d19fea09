//! All of the plugin's `unsafe`: the hooks that Slurm calls, and safe forms of our calls to it.

mod options;
mod version;

#[allow(dead_code, non_camel_case_types, unused_unsafe)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::os::unix::Library;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};
pub use options::Options;
pub use version::release;

/// Slurm's functions, in the program that loaded us. A call to a missing one is a caught panic.
static SLURM: LazyLock<sys::Slurm> = LazyLock::new(|| {
    // SAFETY: the header gives each function the type that it has in Slurm.
    unsafe { sys::Slurm::from_library(Library::this()) }.expect("no symbol is required")
});

static NO_PUSH: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_init(spank: sys::spank_t, _: c_int, _: *const *const c_char) -> c_int {
    // This is the plugin's own copy of the standard library, so no other code's hook is replaced.
    std::panic::set_hook(Box::new(|panic| {
        if SLURM.slurm_verbose.is_ok() {
            log(Level::Verbose, &format!("azburst's plugin {panic}"));
        }
    }));
    run_hook(crate::init, spank)
}

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_init_post_opt(
    spank: sys::spank_t,
    _: c_int,
    _: *const *const c_char,
) -> c_int {
    run_hook(crate::after_options, spank)
}

/// Always reports success: on a node, a failed hook fails the job and can drain the node.
fn run_hook(hook: fn(&Spank), spank: sys::spank_t) -> c_int {
    crate::guarded(|| hook(&Spank(spank)));
    0
}

pub enum Context {
    /// `sbatch` and `salloc`.
    Allocator,
    /// `srun`.
    Local,
    /// `slurmstepd`.
    Remote,
    Other,
}

pub fn context() -> Context {
    // SAFETY: it takes nothing and may be called from any hook.
    match unsafe { SLURM.spank_context() } {
        sys::S_CTX_ALLOCATOR => Context::Allocator,
        sys::S_CTX_LOCAL => Context::Local,
        sys::S_CTX_REMOTE => Context::Remote,
        _ => Context::Other,
    }
}

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    /// Shown even under `--quiet`, without the word "error".
    Notice,
    Info,
    Verbose,
}

/// Prints through Slurm, which writes to stderr, names the command and applies `--quiet`.
pub fn log(level: Level, text: &str) {
    let function = match level {
        Level::Error => &SLURM.slurm_error,
        Level::Notice => &SLURM.slurm_spank_log,
        Level::Info => &SLURM.slurm_info,
        Level::Verbose => &SLURM.slurm_verbose,
    };
    // A folder's name must not be able to steer the terminal.
    let shown = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    let text: String = text.chars().map(shown).collect();
    if let (Ok(function), Ok(text)) = (function, CString::new(text)) {
        // SAFETY: the format is ours, and its one conversion gets one C string.
        unsafe { function(c"%s".as_ptr(), text.as_ptr()) }
    }
}

/// Changes this process's environment. `None` removes the variable.
pub fn set_environment(name: &str, value: Option<&OsStr>) {
    // SAFETY: the commands run their hooks on the main thread, where they call setenv themselves.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

/// For work that starts the push, which would inherit a blocked Ctrl-C from `srun`, or an ignored
/// SIGCHLD from a portal, and then could not be interrupted or learn how its own commands ended.
pub fn with_default_signals<T>(work: impl FnOnce() -> T) -> T {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    let blocked = SigSet::empty().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    // SAFETY: the default action runs no code.
    let before = unsafe { sigaction(Signal::SIGCHLD, &default) };
    let result = work();
    // SAFETY: it is the command's own action, put back as it was.
    let _ = before.and_then(|before| unsafe { sigaction(Signal::SIGCHLD, &before) });
    let _ = blocked.and_then(|blocked| blocked.thread_set_mask());
    result
}

pub fn no_push_was_given() -> bool {
    NO_PUSH.load(Ordering::Relaxed)
}

/// The handle that Slurm gave the running hook.
pub struct Spank(sys::spank_t);

impl Spank {
    pub fn offer_no_push(&self) {
        extern "C" fn given(_: c_int, _: *const c_char, _: c_int) -> c_int {
            NO_PUSH.store(true, Ordering::Relaxed);
            0
        }
        let mut option = sys::spank_option {
            name: c"no-push".as_ptr(),
            arginfo: std::ptr::null(),
            usage: c"do not push the home to Azure before this job".as_ptr(),
            has_arg: 0,
            val: 0,
            cb: Some(given),
        };
        // SAFETY: the handle is live during its hook, and Slurm copies the option.
        unsafe { SLURM.spank_option_register(self.0, &raw mut option) };
    }

    /// A variable of the job that `slurmstepd` is about to start.
    pub fn job_variable(&self, name: &str) -> Option<OsString> {
        const SIZE: c_int = libc::PATH_MAX;
        let (name, mut buffer) = (CString::new(name).ok()?, [0u8; SIZE as usize]);
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: the handle is live during its hook, and the buffer has the stated size.
        let failed = unsafe { SLURM.spank_getenv(self.0, name.as_ptr(), start, SIZE) } != 0;
        let value = CStr::from_bytes_until_nul(&buffer).ok()?;
        (!failed).then(|| OsStr::from_bytes(value.to_bytes()).into())
    }

    pub fn set_job_variable(&self, name: &CStr, value: &OsStr) {
        if let Ok(value) = CString::new(value.as_bytes()) {
            // SAFETY: the handle is live during its hook, and Slurm copies both strings.
            unsafe { SLURM.spank_setenv(self.0, name.as_ptr(), value.as_ptr(), 1) };
        }
    }
}
