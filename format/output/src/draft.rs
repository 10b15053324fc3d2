//! An output while it is being written: one file, or a folder of files.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, XattrFlags, getxattr, linkat, setxattr};
use rustix::process::{Resource, getrlimit};

use crate::occupant::Newcomer;
use crate::staging::{self, Staging, defer_signals};
use crate::{Kind, folder_of, follow_links, is_stream, seal};

/// An output that has not taken its place yet. Dropping it leaves nothing behind.
///
/// Its files are made with `O_TMPFILE`: they lie on the right file system but have no name, so the
/// kernel removes them however the process ends.
pub struct Draft {
    /// Where it will be, with links followed.
    pub(crate) place: PathBuf,
    pub(crate) newcomer: Newcomer,
    /// All of its files, from the folder that holds `place`.
    files: Vec<PathBuf>,
    /// Those of them that have no name yet.
    unnamed: Vec<(PathBuf, File)>,
    /// A network file system, which has no unnamed files, may report a full disk only at a sync.
    needs_sync: bool,
    staging: Option<Staging>,
}

impl Draft {
    /// Begins a file, which is open for reading and writing. Call this before the work: it fails if
    /// the place cannot be written, or holds what may not be replaced. Close the file before the
    /// draft is published or dropped, since NFS cannot remove a name while its file is open.
    pub fn file(path: &Path, kind: Kind) -> io::Result<(Self, File)> {
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::Error::other("it is the name of a folder"));
        }
        let mut draft = Self::new(path, kind, false)?;
        let file = draft.create(draft.name().into())?;
        Ok((draft, file))
    }

    /// Begins a folder, which will replace the one at `path` as a whole. It needs one file at least.
    pub fn folder(path: &Path, kind: Kind) -> io::Result<Self> {
        Self::new(path, kind, true)
    }

    /// Adds a file to a folder.
    pub fn add(&mut self, relative: &Path) -> io::Result<File> {
        self.create(Path::new(self.name()).join(relative))
    }

    fn new(path: &Path, kind: Kind, is_folder: bool) -> io::Result<Self> {
        if is_stream(path) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let draft = Self {
            place: follow_links(path)?,
            newcomer: Newcomer { kind, is_folder },
            files: Vec::new(),
            unnamed: Vec::new(),
            needs_sync: false,
            staging: None,
        };
        draft.newcomer.judge(&draft.place, draft.name())?;
        staging::sweep(folder_of(&draft.place));
        Ok(draft)
    }

    pub(crate) fn name(&self) -> &OsStr {
        self.place.file_name().unwrap_or_default()
    }

    fn create(&mut self, relative: PathBuf) -> io::Result<File> {
        self.files.push(relative.clone());
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let unnamed = rustix::fs::open(folder_of(&self.place), flags, Mode::from_raw_mode(0o666));
        // Only through /proc can such a file be given a name.
        let unnamed = unnamed.ok().map(File::from);
        let Some(file) = unnamed.filter(|file| descriptor_path(file).exists()) else {
            self.needs_sync = true;
            let mut options = File::options();
            options.read(true).write(true).create_new(true);
            return self.in_staging(&relative, |path| options.open(path));
        };
        self.unnamed.push((relative, file.try_clone()?));
        // Descriptors are given out from the lowest, so this one's number says how many are in use.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if file.as_raw_fd() as u64 > limit / 2 {
            self.name_files()?;
        }
        Ok(file)
    }

    /// Calls `act` with the name that a part of the draft has in the staging folder.
    fn in_staging<T>(
        &mut self,
        relative: &Path,
        act: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let staging = match &mut self.staging {
            Some(staging) => staging,
            none => none.insert(Staging::create(folder_of(&self.place))?),
        };
        let _deferred = defer_signals();
        act(&staging.prepare(relative)?)
    }

    fn name_files(&mut self) -> io::Result<()> {
        for (relative, file) in std::mem::take(&mut self.unnamed) {
            let from = descriptor_path(&file);
            let link = |to: &Path| Ok(linkat(CWD, &from, CWD, to, AtFlags::SYMLINK_FOLLOW)?);
            self.in_staging(&relative, link)?;
        }
        Ok(())
    }

    /// Makes the draft ready to take its place in one rename, and returns its name until then.
    pub(crate) fn stage(&mut self) -> io::Result<PathBuf> {
        self.name_files()?;
        let (folder, needs_sync) = (folder_of(&self.place).to_owned(), self.needs_sync);
        let is_derived = matches!(self.newcomer.kind, Kind::Derived(_));
        for relative in std::mem::take(&mut self.files) {
            self.in_staging(&relative, |path| {
                let file = File::open(path)?;
                if needs_sync {
                    file.sync_all()?;
                }
                if is_derived {
                    // Without a seal, the next run keeps this file instead of replacing it.
                    let _ = seal::apply(&file, path.file_name().unwrap_or_default());
                }
                inherit_permissions(&folder.join(&relative), path);
                Ok(())
            })?;
        }
        let (name, is_folder) = (PathBuf::from(self.name()), self.newcomer.is_folder);
        self.in_staging(&name, |path| {
            if is_folder {
                inherit_permissions(&folder.join(&name), path);
            }
            Ok(path.to_owned())
        })
    }
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Lets the same people read `new` as could read `old`, as far as we have the right to.
fn inherit_permissions(old: &Path, new: &Path) {
    const ACCESS_LIST: &str = "system.posix_acl_access";
    const OWNER_WRITES: u32 = 0o200;
    const GROUP: u32 = 0o070;
    let Ok(metadata) = fs::metadata(old) else {
        return;
    };
    let mut list = vec![0; 1 << 16];
    if let Ok(length) = getxattr(old, ACCESS_LIST, &mut list[..]) {
        let _ = setxattr(new, ACCESS_LIST, &list[..length], XattrFlags::empty());
    }
    let mut mode = metadata.mode() & if metadata.is_dir() { 0o3777 } else { 0o777 };
    if chown(new, None, Some(metadata.gid())).is_err() {
        // Our own group gets no more than everybody had.
        mode &= !GROUP | mode << 3;
    }
    let _ = fs::set_permissions(new, Permissions::from_mode(mode | OWNER_WRITES));
    let _ = chown(new, Some(metadata.uid()), None);
}
