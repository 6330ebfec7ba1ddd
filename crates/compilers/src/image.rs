//! The PTX in whatever a program gives to a loader or a linker.

use object::read::archive::ArchiveFile;
use object::{archive, elf};
use ptx::fatbin::{self, Error};

/// Parts the units of a linked image. The emulator links them when it loads them.
const SEPARATOR: &str = "\n// cuwhy: next unit\n";
const DEVICE_RUNTIME: &[u8] = b"cuda_device_runtime";
/// Where an ELF header names its machine.
const MACHINE: std::ops::Range<usize> = 18..20;

/// The units in PTX text, a linked image, a fatbin, a host object or an archive.
pub fn units(bytes: &[u8]) -> Result<Vec<String>, Error> {
    if bytes.starts_with(&fatbin::MAGIC.to_le_bytes()) {
        let emulated = process::run::reporter().map(|reporter| reporter.settings().emulated_architecture);
        fatbin::best_ptx(bytes, emulated.unwrap_or(report::Settings::DEFAULT_ARCHITECTURE))
    } else if is_archive(bytes) {
        in_archive(bytes)
    } else if !bytes.starts_with(&elf::ELFMAG) {
        let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).split(SEPARATOR).map(str::to_owned).collect())
    } else if bytes.get(MACHINE) == Some(&process::processor::ELF_MACHINE.to_le_bytes()) {
        Ok(fatbin::in_elf(bytes)?.into_iter().map(units).collect::<Result<Vec<_>, _>>()?.concat())
    } else {
        Err(Error::NoPtx(Vec::new()))
    }
}

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&archive::MAGIC)
}

/// Leaves out NVIDIA's device runtime, as the emulator has its own.
fn in_archive(bytes: &[u8]) -> Result<Vec<String>, Error> {
    let damaged = |error: object::Error| Error::Damaged(error.to_string());
    let mut found = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let data = member.data(bytes).map_err(damaged)?;
        if !member.name().starts_with(DEVICE_RUNTIME) && data.starts_with(&elf::ELFMAG) {
            found.extend(units(data)?);
        }
    }
    Ok(found)
}

/// An image that ends with a NUL. That of one unit is plain PTX.
pub fn link(units: &[String]) -> Vec<u8> {
    (units.join(SEPARATOR) + "\0").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linked_image_gives_its_units_back() {
        let given = [".version 9.0 // first".to_owned(), ".version 8.0\n".to_owned()];
        assert_eq!(units(&link(&given)).unwrap(), given);
        assert_eq!(link(&given[..1]), b".version 9.0 // first\0");
    }

    #[test]
    fn machine_code_has_no_units() {
        let mut cubin = [0; 64];
        cubin[..4].copy_from_slice(&elf::ELFMAG);
        assert_eq!(units(&cubin), Err(Error::NoPtx(Vec::new())));
    }
}
