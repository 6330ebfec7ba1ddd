//! Fills a `cudaDeviceProp` from the device's attributes, in the layout of each CUDA version.

use runtime::attribute;

enum Fields {
    /// `int`s, by attribute.
    Ints(&'static [u32]),
    /// `size_t`s, by attribute.
    Sizes(&'static [u32]),
    /// `int`s that CUDA 13 dropped.
    Old(&'static [u32]),
    /// `int`s that came with this major version.
    Since(u32, &'static [u32]),
}

use Fields::{Ints, Old, Since, Sizes};

/// What follows `totalGlobalMem`.
#[rustfmt::skip]
const LAYOUT: &[Fields] = &[
    Sizes(&[8]), Ints(&[12, 10]), Sizes(&[11]), Ints(&[1, 2, 3, 4, 5, 6, 7]), Old(&[13]), Sizes(&[9]), Ints(&[75, 76]),
    Sizes(&[14, 51]), Old(&[15]), Ints(&[16]), Old(&[17]), Ints(&[18, 19]), Old(&[20]),
    // Textures and surfaces.
    Ints(&[21, 77]), Old(&[69]),
    Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54]),
    Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Sizes(&[30]),
    // From `concurrentKernels`.
    Ints(&[31, 32, 33, 34, 50, 35, 40, 41]), Old(&[36]), Ints(&[37, 38, 108, 39, 78, 79, 80]), Sizes(&[81]),
    Ints(&[82, 83, 84, 85, 86]), Old(&[87]), Ints(&[88, 89, 90, 91, 95]), Old(&[96]), Sizes(&[97]),
    Ints(&[100, 101, 106, 109]), Sizes(&[111]),
    Since(12, &[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
    Since(13, &[130, 131, 133, 134, 139, 140, 143]),
];

const NAME_BYTES: usize = 256;
const TOTAL_MEMORY_OFFSET: usize = 288;

pub fn uuid(device: usize) -> Vec<u8> {
    [&b"cuwhy-device"[..], &(device as u32).to_be_bytes()].concat()
}

pub fn of(device: usize, total_bytes: u64, major_version: u32) -> Vec<u8> {
    let mut bytes = emulator::Gpu::emulated().name.as_bytes().to_vec();
    bytes.resize(NAME_BYTES, 0);
    bytes.extend(uuid(device));
    bytes.resize(TOTAL_MEMORY_OFFSET, 0);
    bytes.extend(total_bytes.to_le_bytes());
    for fields in LAYOUT {
        let (attributes, width) = match *fields {
            Sizes(attributes) => (attributes, 8),
            Old(_) if major_version >= 13 => continue,
            Since(version, _) if major_version < version => continue,
            Ints(attributes) | Old(attributes) | Since(_, attributes) => (attributes, 4),
        };
        bytes.resize(bytes.len().next_multiple_of(width), 0);
        for key in attributes {
            bytes.extend(&i64::from(attribute(*key, device).unwrap_or(0)).to_le_bytes()[..width]);
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_layout_ends_where_its_header_says() {
        // Offsets of `reserved` in CUDA 12 and 13, and the size in CUDA 11.
        assert_eq!([11, 12, 13].map(|major| super::of(0, 0, major).len()), [728, 780, 784]);
    }
}
