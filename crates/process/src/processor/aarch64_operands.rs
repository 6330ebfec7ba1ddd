//! What an AArch64 instruction that has faulted does with memory. A signal does not say.

/// `dc zva`, with which `memset` clears a whole line. Its low five bits name the register.
const ZERO_LINE: u32 = 0xd50b_7420;

fn field(instruction: u32, highest: u32, lowest: u32) -> u32 {
    instruction >> lowest & ((1 << (highest - lowest + 1)) - 1)
}

/// `None` unless it is known as a load or a store. An atomic update is a write.
pub fn is_write(instruction: u32) -> Option<bool> {
    let bits = |highest, lowest| field(instruction, highest, lowest);
    if instruction & !31 == ZERO_LINE {
        return Some(true);
    }
    // The scalable vectors have a space of their own.
    match bits(31, 25) {
        0b111_0010 => return Some(true),
        0b100_0010 | 0b101_0010 | 0b110_0010 => return Some(false),
        _ if bits(27, 27) == 0 || bits(25, 25) == 1 => return None,
        _ => {}
    }
    let is_vector = bits(26, 26) == 1;
    let is_atomic = bits(29, 24) == 0b11_1000 && bits(21, 21) == 1 && bits(11, 10) == 0;
    let is_swap_if_equal = bits(29, 24) == 0b00_1000 && bits(21, 21) == 1 && !is_exclusive(instruction);
    Some(match bits(29, 27) {
        // `ldapr` is a plain load among the atomics.
        _ if is_atomic => bits(15, 12) != 0b1100,
        _ if is_swap_if_equal => true,
        0b011 | 0b111 if !is_vector => bits(23, 22) == 0,
        _ => bits(22, 22) == 0,
    })
}

/// `ldxr`, `stxr` and their relatives.
pub fn is_exclusive(instruction: u32) -> bool {
    let bits = |highest, lowest| field(instruction, highest, lowest);
    let is_pair_swap = bits(31, 31) == 0 && bits(21, 21) == 1;
    bits(29, 23) == 0b001_0000 && !is_pair_swap
}

/// The pointer through which a load or store goes, without a constant offset or a scaled index.
pub fn pointer(instruction: u32, registers: &[u64; 31]) -> u64 {
    let bits = |highest, lowest| field(instruction, highest, lowest);
    // Number 31 is the stack pointer or zero.
    let register = |number: u32| registers.get(number as usize).copied().unwrap_or(0);
    let base = register(if instruction & !31 == ZERO_LINE { bits(4, 0) } else { bits(9, 5) });
    // With two whole registers, either may be the pointer.
    let adds_register = bits(29, 27) == 0b111 && bits(25, 24) == 0 && bits(21, 21) == 1 && bits(15, 10) == 0b01_1010;
    if adds_register { base.wrapping_add(register(bits(20, 16))) } else { base }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loads_and_stores_are_told_apart() {
        for (instruction, text) in [
            (0xb940_0020, "ldr w0, [x1]"),
            (0xb900_0820, "str w0, [x1, #8]"),
            (0xb980_0020, "ldrsw x0, [x1]"),
            (0x3dc0_0020, "ldr q0, [x1]"),
            (0x3d80_0020, "str q0, [x1]"),
            (0x3822_6820, "strb w0, [x1, x2]"),
            (0xad40_0420, "ldp q0, q1, [x1]"),
            (0xa900_0820, "stp x0, x2, [x1]"),
            (0x4c40_7820, "ld1 {v0.4s}, [x1]"),
            (0x4c00_7820, "st1 {v0.4s}, [x1]"),
            (0x88df_fc20, "ldar w0, [x1]"),
            (0x889f_fc20, "stlr w0, [x1]"),
            (0x885f_fc20, "ldaxr w0, [x1]"),
            (0x8802_7c20, "stxr w2, w0, [x1]"),
            (0xc87f_0820, "ldxp x0, x2, [x1]"),
            (0xb8e0_0022, "ldaddal w0, w2, [x1]"),
            (0x88e0_fc22, "casal w0, w2, [x1]"),
            (0x4822_7c24, "casp x2, x3, x4, x5, [x1]"),
            (0xb8bf_c020, "ldapr w0, [x1]"),
            (0xa400_a020, "ld1b {z0.b}, p0/z, [x1]"),
            (0xe400_e020, "st1b {z0.b}, p0, [x1]"),
            (0xd50b_7421, "dc zva, x1"),
            (0x8b02_0020, "add x0, x1, x2"),
        ] {
            let loads = text.starts_with("ld") && !text.starts_with("ldadd");
            assert_eq!(is_write(instruction), (!text.starts_with("add")).then_some(!loads), "{text}");
            assert_eq!(is_exclusive(instruction), text.split(' ').next().unwrap().contains('x'), "{text}");
        }
    }

    #[test]
    fn the_pointer_is_found_in_either_register() {
        let mut registers = [0; 31];
        registers[1] = 7 << 56;
        // ldr w0, [x1]; ldr w0, [x2, x1]; dc zva, x1; str x1, [x2]
        let found = [0xb940_0020, 0xb861_6840, 0xd50b_7421, 0xf900_0041].map(|own| pointer(own, &registers) >> 56);
        assert_eq!(found, [7, 7, 7, 0]);
    }
}
