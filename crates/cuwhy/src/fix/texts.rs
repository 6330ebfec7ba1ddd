//! Source files with edits made to them, byte for byte as they were saved otherwise.

use crate::cache;
use crate::failure::{Context, Result, failure};
use report::{Edit, Position, Settings};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
struct Text {
    saved: Vec<u8>,
    edited: Vec<u8>,
}

/// By absolute path.
#[derive(Clone, Default)]
pub struct Texts(BTreeMap<PathBuf, Text>);

/// The byte at a position. Bytes that are not UTF-8 count as the one character that findings show for them.
fn offset(text: &[u8], position: Position) -> Option<usize> {
    let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let mut lines = text[mark..].split_inclusive(|&byte| byte == b'\n');
    let start: usize = lines.by_ref().take(position.line.checked_sub(1)? as usize).map(<[u8]>::len).sum();
    let widths = lines.next().unwrap_or_default().utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(char::len_utf8).chain(Some(chunk.invalid().len()).filter(|&width| width > 0))
    });
    let widths: Vec<usize> = widths.collect();
    Some(mark + start + widths.get(..position.column.checked_sub(1)? as usize)?.iter().sum::<usize>())
}

/// `None` if the edits overlap or are not in the text.
fn apply(text: &[u8], edits: &[&Edit]) -> Option<Vec<u8>> {
    let mut places: Vec<_> = edits
        .iter()
        .map(|edit| Some((offset(text, edit.start)?, offset(text, edit.end)?, *edit)))
        .collect::<Option<_>>()?;
    places.sort_by_key(|(start, end, _)| (*start, *end));
    let (mut edited, mut copied) = (Vec::new(), 0);
    for (start, end, edit) in places {
        let line = text[start..].split(|&byte| byte == b'\n').next().unwrap_or_default();
        edited.extend(text.get(copied..start)?);
        edited.extend(edit.text.replace('\n', if line.ends_with(b"\r") { "\r\n" } else { "\n" }).bytes());
        copied = end;
    }
    edited.extend(&text[copied..]);
    Some(edited)
}

impl Texts {
    pub fn edited(&self, edits: &[Edit]) -> Option<Texts> {
        let mut by_file: BTreeMap<PathBuf, Vec<&Edit>> = BTreeMap::new();
        for edit in edits {
            by_file.entry(fs::canonicalize(&edit.file).ok()?).or_default().push(edit);
        }
        let mut texts = self.clone();
        for (path, edits) in by_file {
            let fresh = || fs::read(&path).ok().map(|saved| Text { edited: saved.clone(), saved });
            let text = texts.0.remove(&path).or_else(fresh)?;
            texts.0.insert(path, Text { edited: apply(&text.edited, &edits)?, ..text });
        }
        Some(texts)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.0.iter().map(|(path, text)| (path.as_path(), &text.edited[..]))
    }

    /// For `patch -p1` or `git apply` in the working directory.
    pub fn diff(&self, settings: &Settings) -> Vec<u8> {
        let of_file = |(path, text): (&PathBuf, &Text)| {
            let name = settings.display_path(&path.to_string_lossy());
            let mut options = diffy::DiffOptions::new();
            options.set_original_filename(format!("a/{name}")).set_modified_filename(format!("b/{name}"));
            options.create_patch_bytes(&text.saved, &text.edited).to_bytes()
        };
        self.0.iter().flat_map(of_file).collect()
    }

    pub fn write(&self) -> Result<()> {
        if let Some((path, _)) = self.0.iter().find(|(path, text)| fs::read(path).ok().as_ref() != Some(&text.saved)) {
            let problem = format!("`{}` has changed since it was checked, so nothing was written", path.display());
            return Err(failure(problem, "run `cuwhy fix` again"));
        }
        for (path, text) in &self.0 {
            let problem = format!("cannot write `{}`", path.display());
            let file = fs::OpenOptions::new().write(true).open(path).context(&problem)?;
            let permissions = file.metadata().context(&problem)?.permissions();
            cache::write_atomically(path, &text.edited)?;
            fs::set_permissions(path, permissions).context(problem)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(line: u32, columns: [u32; 2], text: &str) -> Edit {
        let [start, end] = columns.map(|column| Position { line, column });
        Edit { file: String::new(), start, end, text: text.into() }
    }

    #[test]
    fn keeps_the_mark_the_line_endings_and_foreign_bytes() {
        let text = b"\xef\xbb\xbfa <= b;\r\n/* \xe9 \xc3\xa9 */ f();\r\n";
        let edited = apply(text, &[&edit(2, [11, 11], "g();\n"), &edit(1, [3, 5], "<")]).unwrap();
        assert_eq!(edited, b"\xef\xbb\xbfa < b;\r\n/* \xe9 \xc3\xa9 */ g();\r\nf();\r\n");
    }

    #[test]
    fn refuses_edits_that_overlap_or_miss() {
        assert_eq!(apply(b"abcdef\n", &[&edit(1, [1, 4], ""), &edit(1, [3, 5], "")]), None);
        assert_eq!(apply(b"abc\n", &[&edit(3, [2, 3], "")]), None);
    }
}
