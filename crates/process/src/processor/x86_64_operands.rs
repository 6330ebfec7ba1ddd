//! Finds the address that an x86-64 instruction touches. The processor does not say when it is not canonical.

/// What the instruction that starts with `code` touches, and whether it writes there, if that is plain to see.
/// `registers` are in the order of their encoding, from `rax`. EVEX displacements are left unscaled.
pub fn memory_operand(mut code: impl Iterator<Item = u8>, registers: &[u64; 16]) -> Option<(u64, Option<bool>)> {
    let is_prefix = |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let mut first = code.find(|byte| !is_prefix(byte))?;
    let mut extension = 0;
    if first & 0xf0 == 0x40 {
        (extension, first) = (first, code.next()?);
    }
    let (map, opcode) = match first {
        0xc5 => (1, code.nth(1)?),
        0xc4 | 0x62 => {
            let fields = code.next()?;
            extension = !fields >> 5;
            (fields & 7, code.nth(if first == 0x62 { 2 } else { 1 })?)
        }
        0x0f => match code.next()? {
            0x38 | 0x3a => (2, code.next()?),
            opcode => (1, opcode),
        },
        // String instructions have no operand byte.
        0xa4..=0xaf => return None,
        opcode => (0, opcode),
    };
    let write = match (map, opcode) {
        (0, 0x88 | 0x89 | 0xc6 | 0xc7) | (1, 0x11 | 0x13 | 0x17 | 0x29 | 0x2b | 0x7f | 0xd6 | 0xe7) => Some(true),
        (0, 0x03 | 0x2b | 0x38..=0x3b | 0x63 | 0x8a | 0x8b) => Some(false),
        (1, 0x10 | 0x28 | 0x2a | 0x2e | 0x2f | 0x51..=0x6f | 0xb6 | 0xb7 | 0xbe | 0xbf) => Some(false),
        _ => None,
    };

    let operand = code.next()?;
    let (mode, mut base, mut address) = (operand >> 6, operand & 7, 0u64);
    if base == 4 {
        let scaled = code.next()?;
        let index = scaled >> 3 & 7 | (extension & 2) << 2;
        address = if index == 4 { 0 } else { registers[index as usize] << (scaled >> 6) };
        base = scaled & 7;
    }
    let displacement = match (mode, base) {
        (3, _) | (0, 5) => return None,
        (0, _) => 0,
        (1, _) => i64::from(code.next()? as i8),
        _ => i64::from(i32::from_le_bytes([code.next()?, code.next()?, code.next()?, code.next()?])),
    };
    Some((
        address.wrapping_add(registers[(base | (extension & 1) << 3) as usize]).wrapping_add_signed(displacement),
        write,
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn operands_are_found_in_each_encoding() {
        let registers = std::array::from_fn(|number| 0x1000 * (number as u64 + 1));
        let operand = |code: &[u8]| super::memory_operand(code.iter().copied(), &registers);
        // mov eax, [rax]
        assert_eq!(operand(&[0x8b, 0x00]), Some((0x1000, Some(false))));
        // movss [r12 + rcx*4 - 8], xmm0
        assert_eq!(operand(&[0xf3, 0x41, 0x0f, 0x11, 0x44, 0x8c, 0xf8]), Some((0xd000 + 0x8000 - 8, Some(true))));
        // vmovdqu ymm0, [r8 + 0x100]
        assert_eq!(operand(&[0xc4, 0xc1, 0x7e, 0x6f, 0x80, 0, 1, 0, 0]), Some((0x9100, Some(false))));
        // vmovdqu64 [rdi], zmm16
        assert_eq!(operand(&[0x62, 0xe1, 0xfe, 0x48, 0x7f, 0x07]), Some((0x8000, Some(true))));
        // rep movsb
        assert_eq!(operand(&[0xf3, 0xa4]), None);
    }
}
