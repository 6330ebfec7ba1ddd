//! The container in which nvcc stores a module's PTX and machine code.
//!
//! A fatbin is a 16-byte header and a run of entries, each a header and a payload. All numbers are little-endian.

use crate::{MAX_TEXT_BYTES, notes};
use object::{Object, ObjectSection};
use std::fmt;
use std::io::Read;

/// The first four bytes of a fatbin.
pub const MAGIC: u32 = 0xBA55_ED50;
/// The first four bytes of the `__fatBinC_Wrapper_t` that points to one.
pub const WRAPPER_MAGIC: u32 = 0x4662_43B1;
/// How many bytes [`length`] needs.
pub const HEADER_BYTES: usize = 16;

const ENTRY_HEADER_BYTES: usize = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    NotFatbin,
    Truncated,
    /// The PTX would take this many bytes.
    TooLarge(u64),
    Damaged(String),
    /// There is only machine code, for these architectures.
    NoPtx(Vec<u32>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::NotFatbin => write!(f, "the device code is not a fatbin"),
            Error::Truncated => write!(f, "the fatbin is cut short"),
            Error::TooLarge(bytes) => write!(f, "the PTX takes {bytes} bytes, and the limit is {MAX_TEXT_BYTES}"),
            Error::Damaged(why) => write!(f, "the device code is damaged: {why}"),
            Error::NoPtx(architectures) => {
                write!(f, "the device code holds no PTX")?;
                let names: Vec<_> = architectures.iter().map(|number| format!("sm_{number}")).collect();
                if names.is_empty() { Ok(()) } else { write!(f, ", only machine code for {}", names.join(", ")) }
            }
        }
    }
}

impl std::error::Error for Error {}

fn damaged(why: impl fmt::Display) -> Error {
    Error::Damaged(why.to_string())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    /// Machine code.
    Cubin,
    /// Such as the input of link-time optimization.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    /// 90 for `compute_90` and `sm_90`.
    pub architecture: u32,
    /// Built for `sm_90a` or the like, which runs on that architecture alone.
    pub specific: bool,
    flags: u64,
    unpacked_bytes: u64,
    payload: &'a [u8],
    /// Those that a driver gives ptxas for this entry.
    options: &'a [u8],
}

fn number(bytes: &[u8], at: usize, width: usize) -> Result<u64, Error> {
    let field = bytes.get(at..at + width).ok_or(Error::Truncated)?;
    Ok(field.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
}

fn split(bytes: &[u8], at: u64) -> Result<(&[u8], &[u8]), Error> {
    bytes.split_at_checked(at as usize).ok_or(Error::Truncated)
}

/// A field of an entry's header leads to the place and the length of the options, if it has any.
fn options_in(header: &[u8]) -> Option<&[u8]> {
    let at = number(header, 20, 4).ok().filter(|at| *at >= ENTRY_HEADER_BYTES as u64)? as usize;
    header.get(number(header, at, 4).ok()? as usize..)?.get(..number(header, at + 4, 4).ok()? as usize)
}

/// The length of a whole fatbin, from its first [`HEADER_BYTES`] bytes.
pub fn length(header: &[u8]) -> Result<usize, Error> {
    if number(header, 0, 4)? != u64::from(MAGIC) || number(header, 6, 2)? != HEADER_BYTES as u64 {
        return Err(Error::NotFatbin);
    }
    isize::try_from(number(header, 8, 8)?.saturating_add(HEADER_BYTES as u64)).map(|n| n as usize).map_err(damaged)
}

/// Lists the entries without unpacking any.
pub fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    let mut rest = fatbin.get(HEADER_BYTES..length(fatbin)?).ok_or(Error::Truncated)?;
    let mut found = Vec::new();
    while !rest.is_empty() {
        let (header, after) = split(rest, number(rest, 4, 4)?)?;
        if header.len() < ENTRY_HEADER_BYTES {
            return Err(Error::Truncated);
        }
        let (padded, after) = split(after, number(header, 8, 8)?)?;
        let flags = number(header, 40, 8)?;
        found.push(Entry {
            kind: match number(header, 0, 2)? {
                1 => Kind::Ptx,
                2 => Kind::Cubin,
                _ => Kind::Other,
            },
            architecture: number(header, 28, 4)? as u32,
            specific: flags & ARCHITECTURE_SPECIFIC != 0,
            flags,
            options: options_in(header).unwrap_or_default(),
            unpacked_bytes: number(header, 56, 8)?,
            payload: if flags & (LZ4 | ZSTD) == 0 { padded } else { split(padded, number(header, 16, 4)?)?.0 },
        });
        rest = after;
    }
    Ok(found)
}

impl Entry<'_> {
    /// The text of a PTX entry.
    pub fn text(&self) -> Result<String, Error> {
        let size = if self.flags & (LZ4 | ZSTD) == 0 { self.payload.len() as u64 } else { self.unpacked_bytes };
        if size > MAX_TEXT_BYTES as u64 {
            return Err(Error::TooLarge(size));
        }
        let mut bytes = Vec::new();
        if self.flags & ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(self.payload).map_err(damaged)?;
            decoder.take(size).read_to_end(&mut bytes).map_err(damaged)?;
        } else if self.flags & LZ4 != 0 {
            bytes = lz4_flex::block::decompress(self.payload, size as usize).map_err(damaged)?;
        } else {
            bytes.extend(self.payload);
        }
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }

    /// Whether a GPU of this architecture could compile the entry, were it PTX.
    pub fn suits(&self, architecture: u32) -> bool {
        self.architecture == architecture || (self.architecture < architecture && !self.specific)
    }
}

/// The PTX entries for the newest architecture that suits `architecture`, or else for the oldest there is.
/// A fatbin linked from several units has one each.
pub fn best_entries(fatbin: &[u8], architecture: u32) -> Result<Vec<Entry<'_>>, Error> {
    let (mut ptx, others): (Vec<_>, Vec<_>) = entries(fatbin)?.into_iter().partition(|entry| entry.kind == Kind::Ptx);
    let rank = |entry: &Entry| (entry.suits(architecture), !entry.architecture.abs_diff(architecture), entry.specific);
    let Some(best) = ptx.iter().map(rank).max() else {
        let cubins = others.iter().filter(|entry| entry.kind == Kind::Cubin);
        return Err(Error::NoPtx(cubins.map(|entry| entry.architecture).collect()));
    };
    ptx.retain(|entry| rank(entry) == best);
    Ok(ptx)
}

/// The version of a wrapper whose code was linked from several units. Its last word points to a list of their fatbins.
pub const LINKED_WRAPPER: u32 = 2;

/// nvcc links its device runtime last, and that is built for every architecture. `entries` counts those of a unit.
pub fn without_device_runtime<T>(units: &[T], entries: impl Fn(&T) -> usize) -> &[T] {
    const DEVICE_RUNTIME_ENTRIES: usize = 6;
    match units {
        [first, .., last] if entries(last) >= DEVICE_RUNTIME_ENTRIES && entries(last) != entries(first) => {
            &units[..units.len() - 1]
        }
        all => all,
    }
}

/// The texts of [`best_entries`], with their [`notes`].
pub fn best_ptx(fatbin: &[u8], architecture: u32) -> Result<Vec<String>, Error> {
    let has_machine_code = entries(fatbin)?.iter().any(|entry| entry.kind == Kind::Cubin);
    let noted = |entry: &Entry| {
        let mut text = entry.text()?;
        notes::add_options(&mut text, &String::from_utf8_lossy(entry.options));
        if has_machine_code {
            notes::mark_assembled(&mut text);
        }
        Ok(text)
    };
    best_entries(fatbin, architecture)?.iter().map(noted).collect()
}

/// The fatbins that lie one after another, with zeros between them, in a section of a host executable.
pub fn in_section(mut section: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut found = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        let (fatbin, rest) = split(&section[start..], length(&section[start..])? as u64)?;
        found.push(fatbin);
        section = rest;
    }
    Ok(found)
}

/// The fatbins of a host executable, library or object file, those of `-rdc` units included.
pub fn in_elf(file: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut found = Vec::new();
    for section in object::File::parse(file).map_err(damaged)?.sections() {
        if matches!(section.name(), Ok(".nv_fatbin" | "__nv_relfatbin")) {
            found.extend(in_section(section.data().map_err(damaged)?)?);
        }
    }
    Ok(found)
}

/// What the driver API's loading calls may be handed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Fatbin,
    /// A `__fatBinC_Wrapper_t`.
    Wrapper,
    /// An ELF file, which has no PTX.
    Cubin,
    /// PTX that ends with a NUL.
    Text,
}

impl Image {
    pub fn starting_with(bytes: [u8; 4]) -> Image {
        match u32::from_le_bytes(bytes) {
            MAGIC => Image::Fatbin,
            WRAPPER_MAGIC => Image::Wrapper,
            _ if bytes == object::elf::ELFMAG => Image::Cubin,
            _ => Image::Text,
        }
    }
}
