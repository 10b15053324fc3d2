//! Builds the tests' C programs and libraries on demand.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Job, Runtime, paths};

/// One compiler run. Its result is kept, under a hash of its arguments and of all the sources.
pub struct C {
    /// The program, and the options that go before all others.
    compiler: &'static [&'static str],
    name: OsString,
    args: Vec<OsString>,
    generated: Vec<(&'static str, String)>,
}

impl C {
    /// An executable from a file under `tests/`.
    pub fn program(source: &str) -> Self {
        let source = paths::source(source);
        Self {
            compiler: &["cc", "-O1", "-Wall", "-D_GNU_SOURCE", "-pthread"],
            name: source.file_stem().unwrap().into(),
            args: vec![source.into()],
            generated: Vec::new(),
        }
    }

    /// A shared library, of this file name and soname.
    pub fn library(source: &str, name: &str) -> Self {
        let soname = format!("-Wl,-soname,{name}");
        Self {
            name: name.into(),
            ..Self::program(source)
        }
        .args(["-shared", "-fPIC", &soname])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn with_mpicc(mut self) -> Self {
        self.compiler = &["mpicc.openmpi", "-O1", "-Wall"];
        self
    }

    pub(crate) fn with_nvcc(mut self) -> Self {
        self.compiler = &["nvcc", "-arch=native"];
        self
    }

    /// Puts a file in the compiler's working directory.
    pub fn with_file(mut self, name: &'static str, text: String) -> Self {
        self.generated.push((name, text));
        self
    }

    pub fn build(self) -> PathBuf {
        static SOURCES: LazyLock<DefaultHasher> = LazyLock::new(|| {
            let mut hasher = DefaultHasher::new();
            for folder in ["programs", "drivers", "demo"] {
                hash_tree(&paths::source(folder), &mut hasher);
            }
            hasher
        });
        let mut hasher = SOURCES.clone();
        (&self.args, &self.generated).hash(&mut hasher);
        let builds = paths::target("e2e/programs");
        let folder = builds.join(format!("{:016x}", hasher.finish()));
        if !folder.exists() {
            fs::create_dir_all(&builds).unwrap();
            let scratch = tempfile::tempdir_in(&builds).unwrap();
            self.compile(scratch.path());
            // This fails when another test built the same thing first, which is as good.
            let _ = fs::rename(scratch.path(), &folder);
        }
        folder.join(&self.name)
    }

    fn compile(&self, folder: &Path) {
        for (name, text) in &self.generated {
            fs::write(folder.join(name), text).unwrap();
        }
        let output = Command::new(self.compiler[0])
            .current_dir(folder)
            .args(&self.compiler[1..])
            .args(["-I.", "-I"])
            .arg(paths::source("programs"))
            .arg("-o")
            .arg(&self.name)
            .args(&self.args)
            .output()
            .expect("no C compiler: run `tests/setup test`");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    if path.is_file() {
        return fs::read(path).unwrap().hash(hasher);
    }
    let mut entries: Vec<_> = fs::read_dir(path)
        .unwrap()
        .map(|e| e.unwrap().path())
        .collect();
    entries.sort();
    entries.iter().for_each(|entry| hash_tree(entry, hasher));
}

/// A job from a line such as `"work transfers"`: a program of `programs/level_zero/` and its
/// arguments.
pub fn level_zero_program(runtime: Runtime, line: &str) -> Job {
    let mut words = line.split(' ');
    let source = format!("programs/level_zero/{}.c", words.next().unwrap());
    let program = C::program(&source).args(["-Wl,--as-needed", "-lze_loader"]);
    Job::new(program.build()).args(words).on(runtime)
}

/// A job from a line such as `"queues failures"`: a program of `programs/opencl/` and its arguments.
pub fn opencl_program(runtime: Runtime, line: &str) -> Job {
    let mut words = line.split(' ');
    let source = format!("programs/opencl/{}.c", words.next().unwrap());
    // Kept even by a program that reaches the loader only through `dlsym`.
    let program = C::program(&source).args(["-Wl,--no-as-needed", "-lOpenCL"]);
    Job::new(program.build()).args(words).on(runtime)
}
