//! Generates the bindings to Slurm from `include/`.

use std::error::Error;
use std::path::PathBuf;

const HEADER: &str = "../include/azburst_spank.h";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={HEADER}");
    // Slurm unloads its plugins while it exits, before the destructors of our thread-locals run.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    let output = PathBuf::from(std::env::var("OUT_DIR")?).join("slurm.rs");
    bindgen::builder()
        .header(HEADER)
        // Looked up at run time, so that the plugin loads under a Slurm that lacks one of them.
        .dynamic_library_name("Slurm")
        .prepend_enum_name(false)
        .wrap_unsafe_ops(true)
        .formatter(bindgen::Formatter::None)
        .generate()?
        .write_to_file(output)?;
    Ok(())
}
