//! Builds the agent, which `gprec` carries inside itself.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    for source in [
        "agent",
        "amd",
        "cupti",
        "instrument",
        "launcher",
        "ring",
        "stacks/capture",
        "stacks/python",
        "../format/blockmap",
        "../format/names",
        "../format/tables",
        "../Cargo.toml",
    ] {
        println!("cargo::rerun-if-changed={source}");
    }
    // This build holds the lock on its own target folder, so the nested one gets another. It lies
    // beside the profiles' folders, and they all share it.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let profile = out
        .ancestors()
        .find(|folder| folder.ends_with("build"))
        .and_then(Path::parent);
    let folder = profile
        .and_then(Path::parent)
        .unwrap_or(&out)
        .join("embedded");
    let target = env::var("TARGET")?;
    let status = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--package",
            "gprec-agent",
            "--package",
            "gprec-layer",
            "--profile",
            "agent",
            "--target",
            &target,
        ])
        .arg("--target-dir")
        .arg(&folder)
        // Under `cargo clippy` this would lint the agent a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the agent did not build".into());
    }
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for name in ["libgprec_agent.so", "libgprec_layer.so"] {
        let library = std::fs::read(folder.join(&target).join("agent").join(name))?;
        hash.update(&library);
        std::fs::write(out.join(name), library)?;
    }
    println!("cargo::rustc-env=AGENT_HASH={:016x}", hash.digest());
    Ok(())
}
