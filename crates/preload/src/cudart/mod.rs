//! The runtime API, as CUDA 11, 12 and 13 spell it.

pub mod arrays;
pub mod copies;
pub mod devices;
pub mod graphs;
pub mod kernels;
pub mod memory;
pub mod nodes;
pub mod properties;
mod registration;
pub mod streams;

/// CUDA 13 gave the plain names of several functions to what had been their `_v2` forms.
fn is_13() -> bool {
    crate::redirect::runtime_version() >= 13_000 || crate::session::is_forwarded()
}

pub fn is_11() -> bool {
    crate::redirect::runtime_version() < 12_000 && !crate::session::is_forwarded()
}

/// A `cudaLaunchAttributeValue`.
type AttributeValue = [u64; 8];

/// Checks a `cudaLaunchAttributeID`, leaving room for those of later versions.
fn attribute_key(key: u32) -> runtime::Result<u32> {
    runtime::Status::INVALID_VALUE
        .unless((1..32).contains(&key), "the attribute is no `cudaLaunchAttributeID`")
        .map(|()| key)
}

/// Writes as much of a stream's or node's attribute as the union of every version has room for.
fn give_attribute(to: crate::argument::Ptr<u64>, value: Option<&AttributeValue>) -> runtime::Result {
    to.write(&value.unwrap_or(&[0; 8])[..4])
}
