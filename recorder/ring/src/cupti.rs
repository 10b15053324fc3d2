//! Where CUPTI may be. The agent and `gprec --check` have to agree on that.

use std::env;
use std::path::{Path, PathBuf};

/// The releases of CUDA whose records we know, the newest first.
const MAJORS: [u32; 2] = [13, 12];

const FOLDERS_IN_A_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];
const FOLDERS_OF_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

/// What to give `dlopen`, the best first, under a driver of this `cuDriverGetVersion`. The
/// libraries that the program has `loaded` show which Python environment it runs in.
pub fn cupti_candidates(driver_version: u32, loaded: &[&Path]) -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let list = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let on_path = list("PATH");
    let prefixes: Vec<PathBuf> = (named.into_iter().filter_map(variable))
        .chain(on_path.iter().filter_map(|bin| Some(bin.parent()?.into())))
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
        .chain(variable("HOME").map(|home| home.join(".local")))
        .collect();
    let is_packages = |it: &&Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
    let in_use = loaded
        .iter()
        .filter_map(|library| Some(library.ancestors().find(is_packages)?.to_owned()));
    let packages = in_use
        .chain(list("PYTHONPATH"))
        .chain(prefixes.iter().flat_map(|it| python_packages(it)));
    let toolkits = (prefixes.iter()).flat_map(|it| FOLDERS_IN_A_TOOLKIT.map(|sub| it.join(sub)));
    let wheels = packages.flat_map(|it| FOLDERS_OF_WHEELS.map(|sub| it.join(sub)));
    let mut folders = Vec::new();
    for folder in toolkits.chain(wheels) {
        if folder.is_absolute() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let of_major = |major| {
        let name = PathBuf::from(format!("libcupti.so.{major}"));
        let files = folders.iter().map(|folder| folder.join(&name));
        // The bare name leaves the search to the dynamic linker.
        Vec::from_iter(
            [name.clone()]
                .into_iter()
                .chain(files.filter(|it| it.is_file())),
        )
    };
    let usable = |major: &u32| major * 1000 <= driver_version;
    MAJORS
        .into_iter()
        .filter(usable)
        .flat_map(of_major)
        .collect()
}

fn python_packages(prefix: &Path) -> Vec<PathBuf> {
    let entries = prefix
        .join("lib")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"))
        .flat_map(|entry| ["site-packages", "dist-packages"].map(|it| entry.path().join(it)))
        .collect()
}

/// What to tell someone for whom no candidate loads.
pub fn cupti_advice(driver_version: u32) -> String {
    let major = driver_version / 1000;
    let package = match major {
        ..12 => return format!("the driver is for CUDA {major}; gprec needs one for 12 or later"),
        12 => "nvidia-cuda-cupti-cu12",
        _ => "'nvidia-cuda-cupti==13.*'",
    };
    format!(
        "CUPTI was not found; run `pip install {package}`, or add the folder of the CUDA \
         toolkit's libcupti.so to LD_LIBRARY_PATH"
    )
}
