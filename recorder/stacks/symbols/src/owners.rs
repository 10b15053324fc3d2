//! Tells the user's own code from what was installed on this machine.

use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

/// Folders that belong to the system or to a vendor. Containers often keep the user's code in
/// `/usr/src` or elsewhere in `/opt`, so those are not listed whole.
const SYSTEM_FOLDERS: &str = "/bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib64 \
    /usr/libexec /usr/include /usr/share /usr/local/bin /usr/local/lib /usr/local/lib64 \
    /usr/local/include /usr/local/nvidia /usr/local/mpi /opt/amdgpu /opt/cray /opt/hpcx /opt/intel \
    /opt/nvidia /opt/rh /nix/store /gnu/store /rustc /.singularity.d";

/// The same, for folders whose names go on with a version.
const VERSIONED_FOLDERS: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/opt/rocm"];

/// Folders, wherever they are, of packages and of the code that packages generate.
const PACKAGE_FOLDERS: &str = "site-packages dist-packages node_modules .cargo .rustup .conan2 \
    .julia vcpkg_installed _deps .triton .cupy torch_extensions torch_compile_cache \
    transformers_modules";

/// How the names of more such folders and files begin.
const GENERATED_PREFIXES: [&str; 3] = ["torchinductor_", "__triton_launcher", "tmpxft_"];

/// What marks the root of a conda or virtual environment, or of a package of Spack's.
const ENVIRONMENT_MARKS: [&str; 3] = ["conda-meta", "pyvenv.cfg", ".spack"];

/// The folders of an environment that hold what was installed. A project can share its root.
const ENVIRONMENT_FOLDERS: &str = "bin lib lib64 libexec include targets x86_64-conda-linux-gnu";

/// How the names begin of functions that a compiler or a toolkit puts into the user's binary.
const LINKED_IN_PREFIXES: &str = "std:: __gnu_cxx:: cuda:: cub:: thrust:: sycl:: cl:: __cuda \
    libcudart_static core:: alloc::";

#[derive(Default)]
pub(crate) struct Owners {
    /// Whether each folder that has been asked about holds installed files.
    folders: FxHashMap<PathBuf, bool>,
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

impl Owners {
    pub(crate) fn is_installed(&mut self, path: &str) -> bool {
        // A compiler writes paths such as `/usr/lib/gcc/x86_64-linux-gnu/12/../../../../include`.
        let mut normal = PathBuf::new();
        for component in Path::new(path).components() {
            match component {
                Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
                component => normal.push(component),
            }
        }
        let is_generated = normal.file_name().is_some_and(|name| {
            let name = name.to_string_lossy();
            (GENERATED_PREFIXES.iter()).any(|prefix| name.starts_with(prefix))
        });
        is_generated || (normal.ancestors().skip(1)).any(|folder| self.holds_installed(folder))
    }

    fn holds_installed(&mut self, folder: &Path) -> bool {
        if let Some(&known) = self.folders.get(folder) {
            return known;
        }
        let whole = folder.to_string_lossy();
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        // A relative path was relative to a folder that we do not know.
        let exists = |path: PathBuf| path.is_absolute() && path.exists();
        let is_marked = |mark| exists(folder.with_file_name(mark));
        let holds = is_listed(SYSTEM_FOLDERS, &whole)
            || (VERSIONED_FOLDERS.iter()).any(|start| whole.starts_with(start))
            || is_listed(PACKAGE_FOLDERS, &name)
            || (GENERATED_PREFIXES.iter()).any(|prefix| name.starts_with(prefix))
            || is_listed(ENVIRONMENT_FOLDERS, &name)
                && ENVIRONMENT_MARKS.into_iter().any(is_marked)
            || is_python_library(folder, &name, exists);
        self.folders.insert(folder.into(), holds);
        holds
    }

    /// Python gives code that has no file a name in angle brackets. Of that, only what was typed
    /// at a prompt is the user's own.
    pub(crate) fn is_users_python(&mut self, file: &str) -> bool {
        let prompts = ["<stdin>", "<python-input", "<ipython-input", "<console>"];
        match file.starts_with('<') || file.is_empty() {
            true => prompts.iter().any(|prompt| file.starts_with(prompt)),
            false => !self.is_installed(file),
        }
    }
}

/// Whether the folder is Python's standard library, or the `lib` or `bin` of the same installation.
fn is_python_library(folder: &Path, name: &str, exists: impl Fn(PathBuf) -> bool) -> bool {
    let has_library = || {
        let entries = std::fs::read_dir(folder.with_file_name("lib"));
        let mut paths = entries
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths.any(|path| exists(path.join("os.py")))
    };
    exists(folder.join("os.py")) && exists(folder.join("encodings"))
        || ["lib", "bin"].contains(&name) && folder.is_absolute() && has_library()
}

/// Whether a function of this name, in the user's own binary, came from a library or a compiler.
pub(crate) fn is_linked_in(function: &str) -> bool {
    let is_cuda_runtime = (function.strip_prefix("cuda"))
        .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_uppercase()));
    function == "_start"
        || is_cuda_runtime
        || (LINKED_IN_PREFIXES.split(' ')).any(|prefix| function.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_files_are_told_from_the_users_own() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().display();
        for folder in [
            "env/conda-meta",
            "project/pyvenv.cfg",
            "pyenv/lib/python3.12/os.py",
            "pyenv/lib/python3.12/encodings",
        ] {
            std::fs::create_dir_all(format!("{root}/{folder}")).unwrap();
        }
        let cases = [
            ("/home/ann/train.py", true),
            ("/usr/src/app/train.py", true),
            ("/opt/ml/code/train.py", true),
            ("/home/ann/lib/model.py", true),
            ("/usr/lib/../src/app/main.c", true),
            ("/library/train.py", true),
            ("train.py", true),
            ("<stdin>", true),
            ("ROOT/project/train.py", true),
            ("ROOT/project/src/train.py", true),
            ("ROOT/project/bin/torchrun", false),
            ("ROOT/env/lib/libffi.so.8", false),
            ("ROOT/pyenv/lib/python3.12/json/decoder.py", false),
            ("ROOT/pyenv/lib/libpython3.12.so", false),
            ("/home/ann/v/site-packages/torch/nn/module.py", false),
            (
                "/usr/lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/thread",
                false,
            ),
            ("/usr/local/cuda-13.0/include/cuda_runtime.h", false),
            ("/tmp/torchinductor_ann/ab/cab.py", false),
            ("/tmp/tmpxft_0000_0-6_a.cudafe1.stub.c", false),
            ("<frozen importlib._bootstrap>", false),
            ("<eval_with_key>.3", false),
        ];
        let mut owners = Owners::default();
        for (file, is_user) in cases {
            let file = file.replace("ROOT", &root.to_string());
            assert_eq!(owners.is_users_python(&file), is_user, "{file}");
        }
    }
}
