//! The plugin as a target that `cargo install` takes for a program, and `build.rs` links as a shared object.

#![no_main]
#![allow(unsafe_code)]

use spank_azburst as _;

const ADVICE: &str = "\
This file is azburst's Slurm plugin, and not a command. Copy it to where Slurm loads it:
    sudo install -D \"$(command -v spank-azburst)\" /usr/lib/azburst/spank_azburst.so
";

// A shared object that names no loader crashes if somebody runs it, and this one is on PATH.
#[cfg(target_arch = "x86_64")]
#[used]
#[unsafe(link_section = ".interp")]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";
#[cfg(target_arch = "aarch64")]
#[used]
#[unsafe(link_section = ".interp")]
static LOADER: [u8; 27] = *b"/lib/ld-linux-aarch64.so.1\0";

/// The entry point. No start-up code has run or aligned the stack, so it only makes system calls.
#[unsafe(no_mangle)]
extern "C" fn explain() -> ! {
    // `cargo test --all-targets` runs every program, whatever Cargo.toml says.
    let status = if cfg!(test) { 0 } else { 2 };
    // SAFETY: the pointer and the length are those of one constant.
    unsafe {
        libc::write(libc::STDERR_FILENO, ADVICE.as_ptr().cast(), ADVICE.len());
        libc::_exit(status)
    }
}
