//! Whether a build would come out the same if it were made again.
//!
//! That depends on the files that it read, and also on those that it looked for: a new header may shadow an old one or
//! satisfy a `__has_include`, and a link may lead elsewhere.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file's inode and size, and the times of its last write and of its inode's last change. No tool can set the latter
/// back.
type State = Option<(u64, u64, [i64; 2], [i64; 2])>;

#[derive(Default, Serialize, Deserialize)]
pub struct Stamp {
    read: BTreeMap<String, State>,
    /// The inode that each path leads to, if any.
    sought: BTreeMap<String, Option<u64>>,
}

fn state(path: &Path) -> State {
    let file = path.metadata().ok()?;
    Some((file.ino(), file.len(), [file.mtime(), file.mtime_nsec()], [file.ctime(), file.ctime_nsec()]))
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

/// One missing directory stands for all that could be in it.
fn first_missing(path: &Path) -> &Path {
    path.ancestors().take_while(|part| !part.as_os_str().is_empty() && !part.exists()).last().unwrap_or(path)
}

impl Stamp {
    /// `None` if a file changed after `marker` was written, that is, perhaps while the compiler read it.
    pub fn of(read: &BTreeSet<PathBuf>, sought: &BTreeSet<PathBuf>, marker: &Path) -> Option<Self> {
        let (.., started) = state(marker)?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let stamp = Self {
            read: read.iter().map(|file| (text(file), state(file))).collect(),
            sought: sought.iter().map(|path| first_missing(path)).map(|path| (text(path), inode(path))).collect(),
        };
        stamp.read.values().flatten().all(|(.., changed)| *changed <= started).then_some(stamp)
    }

    pub fn is_fresh(&self) -> bool {
        self.read.iter().all(|(file, then)| state(Path::new(file)) == *then)
            && self.sought.iter().all(|(path, then)| inode(Path::new(path)) == *then)
    }
}
