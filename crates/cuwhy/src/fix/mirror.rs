//! A view of the file system in which some files are edited, so that a copy finds its headers where it always did.
//!
//! Each directory above a source or an edited file is made anew, and everything else in it is a link to the real thing.

use super::texts::Texts;
use crate::cache;
use crate::failure::{Context, Result};
use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use tempfile::TempDir;

pub struct Mirror(TempDir);

impl Mirror {
    pub fn new(texts: &Texts, sources: &[PathBuf]) -> Result<Mirror> {
        let mirror = Mirror(cache::temporary_directory(&env::temp_dir().join("cuwhy-fix-"))?);
        mirror.fill(texts, sources).context("cannot make a copy of the sources").map(|()| mirror)
    }

    fn inside(&self, absolute: &Path) -> PathBuf {
        self.0.path().join(absolute.strip_prefix("/").unwrap_or(absolute))
    }

    fn fill(&self, texts: &Texts, sources: &[PathBuf]) -> io::Result<()> {
        // Through a link to a source's directory, `#include "../x.h"` would lead out of the mirror.
        let sources: Vec<PathBuf> = sources.iter().map(fs::canonicalize).collect::<io::Result<_>>()?;
        let files = texts.files().map(|(path, _)| path).chain(sources.iter().map(PathBuf::as_path));
        let directories: BTreeSet<&Path> = files.flat_map(|path: &Path| path.ancestors().skip(1)).collect();
        directories.iter().try_for_each(|directory| fs::create_dir_all(self.inside(directory)))?;
        texts.files().try_for_each(|(path, text)| fs::write(self.inside(path), text))?;
        let mut others = directories.iter().flat_map(|directory| cache::entries(directory));
        others
            .try_for_each(|real| if self.inside(&real).exists() { Ok(()) } else { symlink(&real, self.inside(&real)) })
    }

    /// Where the mirror has a file or directory.
    pub fn path(&self, real: &Path) -> PathBuf {
        fs::canonicalize(real).map_or_else(|_| real.to_owned(), |absolute| self.inside(&absolute))
    }

    /// The real file that a path of the mirror stands for.
    pub fn original(&self, file: &str) -> String {
        let absolute = std::path::absolute(file).unwrap_or_default();
        absolute.strip_prefix(self.0.path()).map_or_else(|_| file.to_owned(), |real| format!("/{}", real.display()))
    }
}
