//! Unpacks the agent that this binary carries, and sets up the environment that loads it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use gprec_ring::{Api, Session};
use rustix::fs::StatVfsMountFlags;

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgprec_agent.so"));
const LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgprec_layer.so"));
pub(crate) const FILE_PREFIX: &str = "libgprec-agent-";

/// The variables that turn off the kernel caches of pyopencl, OpenCV and tinygrad.
///
/// `--blocks` needs a kernel's source, and a library that finds its binary in a cache never shows
/// the source to the driver. With these it builds from source, and neither reads nor writes its
/// cache. Refusing the binary instead would end tinygrad, and make the others rewrite their caches.
/// tinygrad's narrower `CCACHE=0` would let a search that has timed instrumented kernels store its
/// choice.
const KERNEL_CACHES_OFF: [(&str, &str); 3] = [
    ("PYOPENCL_NO_CACHE", "1"),
    ("OPENCV_OPENCL_CACHE_ENABLE", "0"),
    ("CACHELEVEL", "0"),
];

/// The agent's path: in the user's cache, or else in the first temporary folder that can hold it.
pub(crate) fn unpack() -> Result<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own = [cache, variable("XDG_RUNTIME_DIR")]
        .into_iter()
        .flatten()
        .map(|base| base.join("gprec"));
    let shared = variable("TMPDIR")
        .into_iter()
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(Into::into));
    let user = rustix::process::geteuid().as_raw();
    let mut failures = Vec::new();
    for folder in own.chain(shared.map(|base| base.join(format!("gprec-{user}")))) {
        match unpack_into(&folder, user) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!(
        "no folder can hold gprec's library ({}); set XDG_CACHE_HOME to a writable one whose \
         files may be executed",
        failures.join("; ")
    )
}

fn unpack_into(folder: &Path, user: u32) -> Result<PathBuf> {
    // The dynamic linker splits LD_PRELOAD at spaces and colons, and expands what follows a `$`.
    let is_special = |byte: &u8| b" :$".contains(byte);
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(is_special),
        "LD_PRELOAD cannot name it"
    );
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    ensure!(metadata.uid() == user, "it belongs to another user");
    ensure!(
        fs::metadata(folder)?.mode() & 0o022 == 0,
        "other users may write to it"
    );
    let mount = rustix::fs::statvfs(folder)?.f_flag;
    ensure!(
        !mount.contains(StatVfsMountFlags::NOEXEC),
        "it is mounted noexec"
    );

    let path = folder.join(format!("{FILE_PREFIX}{}.so", env!("AGENT_HASH")));
    for (path, library) in [(&path, AGENT), (&layer_of(&path), LAYER)] {
        if fs::read(path).is_ok_and(|bytes| bytes == library) {
            continue;
        }
        // Ranks that start at once each rename a whole file into place.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(library)?;
        file.as_file()
            .set_permissions(PermissionsExt::from_mode(0o644))?;
        file.persist(path)?;
    }
    Ok(path)
}

/// The layer finds the agent by undoing this.
fn layer_of(agent: &Path) -> PathBuf {
    agent.with_file_name(format!("{FILE_PREFIX}{}-layer.so", env!("AGENT_HASH")))
}

/// The variables that load the agent, beside whatever the user has in them.
pub(crate) fn environment(agent: &Path, session: &Session) -> Vec<(&'static str, OsString)> {
    let (ours, users) = (|| [agent.as_os_str().to_owned()].into_iter(), entries);
    let join = |entries: Vec<OsString>| entries.join(OsStr::new(":"));
    // AddressSanitizer refuses to start behind a preloaded library, though ours is no threat to it.
    let sanitizer = ["verify_asan_link_order=0".into()]
        .into_iter()
        .chain(env::var_os("ASAN_OPTIONS"));
    let layer = [layer_of(agent).into()]
        .into_iter()
        .filter(|_| !session.settings.skipped.contains(&Api::OpenCl));
    // Under `--watch`, the driver is to know of no tool.
    let has_cuda = !session.settings.skipped.contains(&Api::Cuda) && !session.settings.watch;
    let needs_source = session.settings.blocks && !session.settings.skipped.contains(&Api::OpenCl);
    let has_counters =
        !session.settings.counters.is_empty() && !session.settings.skipped.contains(&Api::OpenCl);
    let (session_variable, session) = session.to_environment();
    let mut variables = vec![
        (session_variable, session.into()),
        // The user's own tools come first in both, so that they see the program's calls and not ours.
        (
            "LD_PRELOAD",
            join(users("LD_PRELOAD", b": ").chain(ours()).collect()),
        ),
        (
            "OPENCL_LAYERS",
            join(layer.chain(users("OPENCL_LAYERS", b":")).collect()),
        ),
        ("ASAN_OPTIONS", join(sanitizer.collect())),
    ];
    if needs_source {
        let unset = (KERNEL_CACHES_OFF.into_iter()).filter(|(name, _)| env::var_os(name).is_none());
        variables.extend(unset.map(|(name, value)| (name, value.into())));
    }
    if has_counters {
        variables.extend(gprec_amd::ENVIRONMENT.map(|(name, value)| (name, value.into())));
    }
    // Each of these names one library, so another tool that is there already stays.
    let cuda = has_cuda.then_some(("CUDA_INJECTION64_PATH", "CUDA's device times"));
    let ranges = [
        ("NVTX_INJECTION64_PATH", "NVTX's ranges"),
        ("INTEL_LIBITTNOTIFY64", "ITT's ranges"),
    ];
    for (variable, what) in cuda.into_iter().chain(ranges) {
        match users(variable, b"").next() {
            None => variables.push((variable, agent.into())),
            Some(tool) => crate::say!(
                "warning: {variable} gives {what} to {}; unset it for gprec to record them",
                tool.display()
            ),
        }
    }
    variables
}

/// The entries of a list, less the agent of any `gprec` that started this one.
fn entries(variable: &str, separators: &[u8]) -> std::vec::IntoIter<OsString> {
    let list = env::var_os(variable).unwrap_or_default();
    let entries = list
        .as_bytes()
        .split(|byte| separators.contains(byte))
        .map(OsStr::from_bytes);
    let is_the_users = |entry: &&OsStr| {
        let name = Path::new(entry).file_name();
        name.is_some_and(|name| !name.as_bytes().starts_with(FILE_PREFIX.as_bytes()))
    };
    entries
        .filter(is_the_users)
        .map(Into::into)
        .collect::<Vec<_>>()
        .into_iter()
}
