//! The user's private cache, and files that appear whole or not at all.

use crate::failure::{Context, Result, failure};
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};
use tempfile::TempDir;

const PRIVATE: u32 = 0o700;
/// An entry that was used more lately than this may be in use, and is never pruned.
const IN_USE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Cache {
    pub root: PathBuf,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let xdg = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
        let base = xdg.or_else(|| Some(env::home_dir()?.join(".cache")));
        let remedy = "set XDG_CACHE_HOME to a directory of your own";
        let root = base.ok_or_else(|| failure("there is no home directory for the cache", remedy))?.join("cuwhy");
        let unusable =
            |problem: String| failure(format!("cannot use the cache `{}`: {problem}", root.display()), remedy);
        let made = DirBuilder::new().recursive(true).mode(PRIVATE).create(&root).and_then(|()| fs::metadata(&root));
        let metadata = made.map_err(|error| unusable(error.to_string()))?;
        // cuwhy runs code from here.
        if metadata.uid() != user_id() {
            return Err(unusable("it belongs to another user".into()));
        }
        if metadata.mode() & 0o777 != PRIVATE {
            fs::set_permissions(&root, Permissions::from_mode(PRIVATE)).map_err(|error| unusable(error.to_string()))?;
        }
        Ok(Self { root })
    }

    /// The directory `group/name`, which `fill` makes on first use.
    ///
    /// It is filled under another name and then renamed, so an interruption leaves no broken entry. Other processes
    /// wait for the one that fills it.
    pub fn entry(&self, group: &str, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let (group, entry) = (self.root.join(group), self.root.join(group).join(name));
        if entry.exists() {
            return Ok(entry);
        }
        let _lock = lock(&group)?;
        if !entry.exists() {
            let abandoned = entries(&group)
                .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("partial-")));
            abandoned.for_each(|path| drop(fs::remove_dir_all(path)));
            let partial = temporary_directory(&group.join("partial-"))?;
            fill(partial.path())?;
            fs::rename(partial.path(), &entry).context(format!("cannot make `{}`", entry.display()))?;
        }
        Ok(entry)
    }
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Removes all but the `keep` entries of a directory that were [`touch`]ed last.
pub fn prune(group: &Path, keep: usize) {
    let idle = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(), path));
    let mut entries: Vec<_> = entries(group).filter_map(idle).collect();
    entries.sort();
    for (_, path) in entries.into_iter().skip(keep).filter(|(idle, _)| *idle > IN_USE) {
        let _ = fs::remove_dir_all(path);
    }
}

pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn touch(entry: &Path) {
    let _ = File::open(entry).and_then(|entry| entry.set_modified(SystemTime::now()));
}

pub fn key(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Makes `directory` and holds it against other cuwhy processes until the file is dropped.
pub fn lock(directory: &Path) -> Result<File> {
    let file = fs::create_dir_all(directory).and_then(|()| File::create(directory.join("lock")));
    file.and_then(|file| file.lock().map(|()| file)).context(format!("cannot lock `{}`", directory.display()))
}

pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // Renaming would replace a pipe or a device instead of writing to it.
        if path.exists() && !path.is_file() {
            return fs::write(path, bytes);
        }
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        let partial = tempfile::Builder::new().prefix(".cuwhy-").tempdir_in(directory)?;
        fs::write(partial.path().join("file"), bytes)?;
        fs::rename(partial.path().join("file"), path)
    };
    write().context(format!("cannot write `{}`", path.display()))
}

/// A private directory whose path starts with `prefix`, and that is removed when dropped.
pub fn temporary_directory(prefix: &Path) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix.file_name().unwrap_or_default()).permissions(Permissions::from_mode(PRIVATE));
    builder.tempdir_in(prefix.parent().unwrap_or(prefix)).context(format!("cannot make `{}*`", prefix.display()))
}

/// Whether a file exists and was not planted by another user in a directory that all can write to, such as /tmp.
pub fn is_trusted(path: &Path) -> bool {
    let shared = path.with_file_name(".").metadata().is_ok_and(|directory| directory.mode() & 0o002 != 0);
    path.metadata().is_ok_and(|file| !shared || file.uid() == user_id())
}
