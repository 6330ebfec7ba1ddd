//! The few instructions with which a library's entry points are sent elsewhere.

/// `movabs rax, TARGET; jmp rax`
pub fn jump(target: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &target.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// The same, after `movabs rdi, ARGUMENT`.
pub fn jump_with_argument(target: u64, argument: u64) -> Vec<u8> {
    [&[0x48, 0xbf][..], &argument.to_le_bytes(), &jump(target)].concat()
}

/// The address of a copy of `code` that can run, and is never freed.
pub fn executable_copy(code: &[u8]) -> Option<u64> {
    let (length, flags) = (code.len().max(1), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and has room for the code.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| start.cast::<u8>().copy_from(code.as_ptr(), code.len()))?;
        (libc::mprotect(start, length, libc::PROT_READ | libc::PROT_EXEC) == 0).then_some(start as u64)
    }
}
