//! Generates the bindings to Slurm from `include/`, and says how the plugin is linked.

use std::error::Error;
use std::path::PathBuf;

const HEADER: &str = "../include/azburst_spank.h";
const EXPORTS: &str = "installable/exports.map";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={HEADER}");
    // Slurm unloads its plugins while it exits, before the destructors of our thread-locals run.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed={EXPORTS}");
    let exports = std::path::absolute(EXPORTS)?;
    let exports = format!("-Wl,--version-script={}", exports.display());
    for argument in ["-shared", "-Wl,--entry=explain", &exports] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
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
