//! The symbols by which Slurm recognises a plugin, and the release that we are running under.
//!
//! Slurm loads only a plugin whose `plugin_version` is its own release. Ours is filled in while the
//! file is being loaded. That defeats Slurm's check, so [`release`] stands in for it.

use std::sync::atomic::{AtomicU32, Ordering};

use azburst_policy::SlurmRelease;
use libloading::os::unix::{Library, RTLD_LAZY};

use super::SLURM;

/// The API number of the first known release. Each release since has added one.
const FIRST_API: i64 = 38;

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 8] = *b"azburst\0";

#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 6] = *b"spank\0";

#[unsafe(export_name = "plugin_version")]
static VERSION: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = fill_version;

extern "C" fn fill_version() {
    crate::guarded(|| {
        let known = release().map(|r| u32::from_be_bytes([0, r.year, r.month, 0]));
        let version = known.or_else(version_of_slurms_own_plugin);
        VERSION.store(version.unwrap_or(0), Ordering::Relaxed);
    });
}

/// `None` under a release that is not known.
pub fn release() -> Option<SlurmRelease> {
    let api_version = SLURM.slurm_api_version.as_ref().ok()?;
    // SAFETY: it takes nothing and returns a constant.
    let api = unsafe { api_version() } >> 16;
    let index = usize::try_from(api - FIRST_API).ok()?;
    SlurmRelease::KNOWN.get(index).copied()
}

/// An unknown API number does not give the release, but Slurm has loaded its authentication plugin
/// by now. Loading at all matters because scripts that say `--no-push` would otherwise be refused.
fn version_of_slurms_own_plugin() -> Option<u32> {
    let mappings = std::fs::read_to_string("/proc/self/maps").ok()?;
    let mut files = mappings
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let file = files.find(|file| file.contains("/auth_") && file.ends_with(".so"))?;
    // SAFETY: RTLD_NOLOAD runs no code, and every Slurm plugin's `plugin_version` is a `uint32_t`.
    unsafe {
        let plugin = Library::open(Some(file), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        Some(**plugin.get::<*const u32>(b"plugin_version\0").ok()?)
    }
}
