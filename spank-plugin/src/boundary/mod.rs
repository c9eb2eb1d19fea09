//! All of the plugin's `unsafe`: the hooks that Slurm calls, and safe forms of our calls to it.

mod options;
mod step;
mod version;

#[allow(dead_code, non_camel_case_types, unused_unsafe)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use libloading::os::unix::Library;
pub use options::Options;
pub use step::{enter_mounts, fail_job, vanish};
pub use version::release;

/// Slurm's functions, in the program that loaded us. A call to a missing one is a caught panic.
static SLURM: LazyLock<sys::Slurm> = LazyLock::new(|| {
    // SAFETY: the header gives each function the type that it has in Slurm.
    unsafe { sys::Slurm::from_library(Library::this()) }.expect("no symbol is required")
});

static ONLY_ERRORS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum OwnOption {
    NoPush,
    Pull,
    NoPull,
    Needs,
    BurstAfter,
}

/// The arguments that each was given, in that order.
static GIVEN: Mutex<[Vec<String>; 5]> = Mutex::new([const { Vec::new() }; 5]);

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

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_task_init(
    spank: sys::spank_t,
    _: c_int,
    _: *const *const c_char,
) -> c_int {
    run_hook(crate::gate::before_a_task, spank)
}

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_exit(spank: sys::spank_t, _: c_int, _: *const *const c_char) -> c_int {
    run_hook(crate::gate::after_the_step, spank)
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
        Level::Notice | Level::Info if ONLY_ERRORS.load(Ordering::Relaxed) => &SLURM.slurm_verbose,
        Level::Notice => &SLURM.slurm_spank_log,
        Level::Info => &SLURM.slurm_info,
        Level::Verbose => &SLURM.slurm_verbose,
    };
    // A folder's name must not be able to steer the terminal.
    let text = Vec::from_iter(text.split('\n').map(azburst_text::printable)).join("\n");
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
    // SAFETY: all zeros is the empty set, and the default action, which runs no code. What is put
    // back afterwards is the command's own action and mask, as they were.
    unsafe {
        let (default, mut action) = (zeroed::<libc::sigaction>(), zeroed());
        let mut blocked = zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, &default.sa_mask, &mut blocked);
        libc::sigaction(libc::SIGCHLD, &default, &mut action);
        let result = work();
        libc::sigaction(libc::SIGCHLD, &action, null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, null_mut());
        result
    }
}

/// The rest is then shown only with `--verbose`.
pub fn say_only_errors(only: bool) {
    ONLY_ERRORS.store(only, Ordering::Relaxed);
}

/// Its last argument, which may be empty.
pub fn given(option: OwnOption) -> Option<String> {
    all_given(option).pop()
}

pub fn all_given(option: OwnOption) -> Vec<String> {
    GIVEN
        .lock()
        .map_or(Vec::new(), |given| given[option as usize].clone())
}

/// The handle that Slurm gave the running hook.
pub struct Spank(sys::spank_t);

impl Spank {
    pub fn offer_options(&self) {
        extern "C" fn note(option: c_int, argument: *const c_char, _: c_int) -> c_int {
            // SAFETY: Slurm gives null or a C string, which lives until this returns.
            let argument = (!argument.is_null()).then(|| unsafe { CStr::from_ptr(argument) });
            if let Ok(mut given) = GIVEN.lock() {
                // Of two that contradict each other, the later stands: an argument beats a directive.
                if option == OwnOption::Pull as c_int {
                    given[OwnOption::NoPull as usize].clear();
                }
                if let Some(place) = given.get_mut(option as usize) {
                    place.push(argument.unwrap_or_default().to_string_lossy().into_owned());
                }
            }
            0
        }
        for (own, name, usage) in [
            (
                OwnOption::NoPush,
                c"no-push",
                c"do not push the home to Azure before this job",
            ),
            (
                OwnOption::Pull,
                c"pull",
                c"bring this job's results back from Azure when it ends",
            ),
            (
                OwnOption::NoPull,
                c"no-pull",
                c"leave this job's results in Azure, whatever waits for them",
            ),
            (
                OwnOption::Needs,
                c"needs",
                c"a file or folder of a project that this job needs in Azure; may be repeated",
            ),
            (
                OwnOption::BurstAfter,
                c"burst-after",
                c"wait this long for the site's partitions before using the Azure ones too",
            ),
        ] {
            // 2 is an argument that may be left out.
            let (has_arg, arginfo) = match own {
                OwnOption::Pull => (2, c"folder".as_ptr()),
                OwnOption::Needs => (1, c"path".as_ptr()),
                OwnOption::BurstAfter => (1, c"minutes".as_ptr()),
                OwnOption::NoPush | OwnOption::NoPull => (0, std::ptr::null()),
            };
            let mut option = sys::spank_option {
                name: name.as_ptr(),
                arginfo,
                usage: usage.as_ptr(),
                has_arg,
                val: own as c_int,
                cb: Some(note),
            };
            // SAFETY: the handle is live during its hook, and Slurm copies the option.
            unsafe { SLURM.spank_option_register(self.0, &raw mut option) };
        }
    }
}
