//! Decides which copies of CUPTI to try, and in which order, without loading any.
//!
//! The choice matters to the program. The dynamic linker satisfies a dependency on `libcupti.so.12`
//! with whichever library of that soname is loaded already. So if CUDA starts before `import
//! torch`, PyTorch gets the copy that we loaded, and fails to import if that copy lacks a symbol.
//! We therefore take the copy that the program would load itself. Where we cannot tell which that
//! is, we take the newest, because it has the symbols of the older ones.

use std::cmp::Reverse;
use std::env;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ReadCache};

/// The major releases of CUDA whose activity records we can decode, the newest first.
const MAJORS: [u32; 2] = [13, 12];

const FOLDERS_IN_A_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];
const FOLDERS_OF_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];

/// NVIDIA's PCI device ids rise with the architecture, and Turing's begin here.
const FIRST_TURING_ID: u16 = 0x1e00;

/// Where a copy was found, from the most preferred place to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// The program has loaded it. Only one copy can trace in a process.
    Loaded,
    /// It is a wheel in the Python environment that the program runs in.
    Python,
    /// The user's library path or active environment names it.
    Environment,
    Elsewhere,
}

struct Candidate {
    source: Source,
    /// The major release, or `None` for a loaded copy whose file name does not say.
    major: Option<u32>,
    /// This stands for its release: each exports more functions than the one before. Asking it
    /// for its version would mean loading it, and some releases can never be unloaded.
    exports: usize,
    path: PathBuf,
}

/// The newest major release of CUPTI that works with this `cuDriverGetVersion` and these GPUs.
pub(crate) fn newest_major(driver_version: u32) -> u32 {
    let for_the_gpus = match has_only_gpus_before_turing(Path::new("/")) {
        true => 12,
        false => MAJORS[0],
    };
    for_the_gpus.min(driver_version / 1000)
}

/// CUPTI 13 has dropped Volta and all before it, though the driver for CUDA 13 still runs them.
/// The driver tells us nothing about devices while it is starting, so this reads their PCI ids.
fn has_only_gpus_before_turing(root: &Path) -> bool {
    let pci_id = |gpu: PathBuf| {
        let folder = root.join("sys/bus/pci/devices").join(gpu.file_name()?);
        let text = fs::read_to_string(folder.join("device")).ok()?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    let gpus = entries(&root.join("proc/driver/nvidia/gpus"));
    let newest = gpus.filter_map(pci_id).max();
    newest.is_some_and(|id| id < FIRST_TURING_ID)
}

/// The paths to give `dlopen`, the best first. `loaded` has all libraries of the program.
pub(crate) fn candidates(newest_major: u32, loaded: &[&Path]) -> Vec<PathBuf> {
    let majors = MAJORS.into_iter().filter(|&major| major <= newest_major);
    let mut found: Vec<_> = loaded.iter().filter_map(|path| as_loaded(path)).collect();
    found.retain(|copy| copy.major.is_none_or(|major| major <= newest_major));
    for (source, folder) in folders(loaded) {
        let copies = majors.clone().map(|major| on_disk(source, &folder, major));
        found.extend(copies.flatten());
    }
    found.sort_by_key(|copy| (copy.source, Reverse((copy.major, copy.exports))));

    let mut chosen: Vec<Candidate> = Vec::new();
    for copy in found {
        // Any other copy with the soname of the program's own would take the place of that one.
        let excludes = |earlier: &Candidate| {
            earlier.path == copy.path
                || (earlier.source <= Source::Python && earlier.major == copy.major)
        };
        if !chosen.iter().any(excludes) {
            chosen.push(copy);
        }
    }
    // A bare name leaves the search to the dynamic linker, which also follows an executable's
    // rpath.
    let not_found = majors.filter(|&major| chosen.iter().all(|copy| copy.major != Some(major)));
    let bare_names = Vec::from_iter(not_found.map(soname));
    let paths = chosen.into_iter().map(|copy| copy.path);
    paths.chain(bare_names).collect()
}

fn soname(major: u32) -> PathBuf {
    format!("libcupti.so.{major}").into()
}

fn as_loaded(path: &Path) -> Option<Candidate> {
    let suffix = path.file_name()?.to_str()?.strip_prefix("libcupti")?;
    let is_of = |major: &u32| suffix.contains(&format!(".so.{major}"));
    Some(Candidate {
        source: Source::Loaded,
        major: MAJORS.into_iter().find(is_of),
        exports: 0,
        path: path.into(),
    })
}

fn on_disk(source: Source, folder: &Path, major: u32) -> Option<Candidate> {
    let path = folder.join(soname(major));
    let file = ReadCache::new(File::open(&path).ok()?);
    Some(Candidate {
        source,
        major: Some(major),
        exports: object::File::parse(&file).ok()?.exports().ok()?.len(),
        path,
    })
}

/// Every folder that may hold a copy.
fn folders(loaded: &[&Path]) -> Vec<(Source, PathBuf)> {
    let interpreter = interpreter_prefix();
    let active = Vec::from_iter(
        (interpreter.iter().cloned()).chain(variables(&["VIRTUAL_ENV", "CONDA_PREFIX"])),
    );
    let on_path = paths_in("PATH").filter_map(|bin| Some(bin.parent()?.into()));
    let others = (variables(&["CUDA_HOME", "CUDA_PATH"]).chain(on_path))
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
        .chain(user_prefix());
    let groups: [(Source, Vec<PathBuf>); 5] = [
        (Source::Python, own_wheel_folders(interpreter, loaded)),
        (Source::Environment, paths_in("LD_LIBRARY_PATH").collect()),
        (Source::Environment, folders_under(active)),
        (Source::Elsewhere, folders_under(others.collect())),
        (Source::Elsewhere, folders_in_the_linkers_cache()),
    ];
    let mut all: Vec<(Source, PathBuf)> = Vec::new();
    for (source, folders) in groups {
        for folder in folders.iter().filter_map(|path| path.canonicalize().ok()) {
            if all.iter().all(|(_, known)| *known != folder) {
                all.push((source, folder));
            }
        }
    }
    all
}

/// The folders of the wheels that the program could import.
fn own_wheel_folders(interpreter: Option<PathBuf>, loaded: &[&Path]) -> Vec<PathBuf> {
    let is_site = |path: &&Path| path.ends_with("site-packages") || path.ends_with("dist-packages");
    let in_use = (loaded.iter()).filter_map(|library| library.ancestors().find(is_site));
    let mut sites: Vec<PathBuf> = in_use.map(Into::into).collect();
    sites.dedup();
    sites.extend(paths_in("PYTHONPATH"));
    if let Some(prefix) = interpreter {
        let mut prefixes = vec![prefix.clone()];
        if !prefix.join("pyvenv.cfg").exists() {
            prefixes.extend([prefix.join("local")].into_iter().chain(user_prefix()));
        }
        sites.extend(prefixes.iter().flat_map(|prefix| site_folders(prefix)));
    }
    sites.iter().flat_map(|site| wheel_folders(site)).collect()
}

/// The folder that holds `bin/python`, if the program is Python. `/proc/self/exe` cannot tell,
/// because a virtual environment's interpreter is a link that leads out of the environment.
fn interpreter_prefix() -> Option<PathBuf> {
    // SAFETY: the kernel gives every process the path that was executed, as a C string that stays.
    let executed = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const _) };
    // For a script with a `#!` line that is the script, and the first argument is the interpreter.
    let paths = [OsStr::from_bytes(executed.to_bytes()).into()].into_iter();
    let mut paths = paths.chain(env::args_os().next().map(PathBuf::from));
    let python = paths.find(|path| name_starts_with(path, "python"))?;
    Some(python.parent()?.canonicalize().ok()?.parent()?.into())
}

/// The folders of a toolkit at each of these prefixes, and then those of the wheels under them.
fn folders_under(prefixes: Vec<PathBuf>) -> Vec<PathBuf> {
    let of_toolkit = |prefix: &PathBuf| FOLDERS_IN_A_TOOLKIT.map(|folder| prefix.join(folder));
    let sites = prefixes.iter().flat_map(|prefix| site_folders(prefix));
    let wheels = sites.flat_map(|site| wheel_folders(&site));
    prefixes.iter().flat_map(of_toolkit).chain(wheels).collect()
}

/// The cache holds the full path of each library as a C string.
fn folders_in_the_linkers_cache() -> Vec<PathBuf> {
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let strings = cache.split(|&byte| byte == 0);
    let paths = strings.map(|string| Path::new(OsStr::from_bytes(string)));
    let copies = paths.filter(|path| path.is_absolute() && name_starts_with(path, "libcupti"));
    copies.filter_map(Path::parent).map(Into::into).collect()
}

fn site_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|path| name_starts_with(path, "python3"));
    versions.flat_map(|version| ["site-packages", "dist-packages"].map(|site| version.join(site)))
}

fn wheel_folders(site: &Path) -> [PathBuf; 2] {
    FOLDERS_OF_WHEELS.map(|folder| site.join(folder))
}

fn user_prefix() -> Option<PathBuf> {
    Some(Path::new(&env::var_os("HOME")?).join(".local"))
}

fn variables(names: &'static [&str]) -> impl Iterator<Item = PathBuf> {
    names.iter().filter_map(env::var_os).map(PathBuf::from)
}

fn paths_in(variable: &str) -> impl Iterator<Item = PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    Vec::from_iter(env::split_paths(&list)).into_iter()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn name_starts_with(path: &Path, start: &str) -> bool {
    (path.file_name()).is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cupti_13_is_ruled_out_only_if_no_gpu_can_use_it() {
        let [p100, v100, t4, h100] = ["0x15f8", "0x1db5", "0x1eb8", "0x2330"];
        let machines = [
            (&[v100, p100][..], true),
            (&[t4], false),
            (&[p100, h100], false),
            (&[], false),
        ];
        for (ids, is_ruled_out) in machines {
            let root = tempfile::tempdir().unwrap();
            for (slot, id) in ids.iter().enumerate() {
                let address = format!("0000:0{slot}:00.0");
                let [listed, device] = ["proc/driver/nvidia/gpus", "sys/bus/pci/devices"]
                    .map(|folder| root.path().join(folder).join(&address));
                fs::create_dir_all(listed).unwrap();
                fs::create_dir_all(&device).unwrap();
                fs::write(device.join("device"), format!("{id}\n")).unwrap();
            }
            let found = has_only_gpus_before_turing(root.path());
            assert_eq!(found, is_ruled_out, "{ids:?}");
        }
    }

    #[test]
    fn of_nvidias_own_libraries_the_later_release_exports_more() {
        let wheels = gprec_tests::cuda::wheels();
        let [older, newer] = [("cuda_cupti/lib", 12), ("cu13/lib", 13)].map(|(folder, major)| {
            on_disk(Source::Elsewhere, &wheels.join(folder), major).unwrap()
        });
        assert!(100 < older.exports && older.exports < newer.exports);
    }
}
