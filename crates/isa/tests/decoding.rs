//! What is refused, and forms that have no GPU recording.

use cuwhy_isa::image::{Descriptor, Located, surface, texture};
use cuwhy_isa::{atomic, decode, forms, matrix};

fn is_known(mnemonic: &str) -> bool {
    decode(mnemonic, "", &[]).is_some()
        || atomic(mnemonic).is_some()
        || matrix::multiply(mnemonic).is_some()
        || matrix::fragment(mnemonic).is_some()
        || texture(mnemonic).is_some()
        || surface(mnemonic).is_some()
}

#[test]
fn an_unknown_modifier_is_refused() {
    for form in forms() {
        assert!(is_known(&form), "{form}");
        assert!(!is_known(&format!("{form}.novel")), "{form}");
    }
}

#[test]
fn incomplete_and_newer_forms_are_refused() {
    let mnemonics = [
        "",
        "add",
        "mul.s32",
        "div.f32",
        "add.sat.u32",
        "mul.wide.s64",
        "cvt.s32.f32",
        "add.rn.f32x2",
        "cvt.rn.satfinite.e2m1x2.f32",
        "atom.exch.b128",
        "mma.sp.sync.aligned.m16n8k256.row.col.f32.f16.f16.f32",
        "mma.sync.aligned.m16n8k256.row.col.f32.f16.f16.f32",
        "tex.2dms.v4.f32.s32",
        "tex.grad.cube.v4.f32.f32",
    ];
    for mnemonic in mnemonics {
        assert!(!is_known(mnemonic), "{mnemonic}");
    }
}

#[test]
fn video_saturation_follows_the_manual() {
    let run = |mnemonic, destination, x| (decode(mnemonic, destination, &[]).unwrap().run)(&x)[0];
    assert_eq!(run("vadd.u32.u32.u32.sat", "", [0xffff_ffff, 2, 0, 0, 0]), 0xffff_ffff);
    assert_eq!(run("vsub.s32.s32.s32.sat", ".b1", [0, 200, 0x1122_3344, 0, 0]), 0x1122_8044);
}

#[test]
fn a_trapping_surface_access_says_where_it_went() {
    let image = Descriptor { channel_bits: 32, channels: 1, size: [4, 2, 1], row_pitch: 32, ..Descriptor::default() };
    let store = surface("sust.b.2d.b32.trap").unwrap();
    assert!(matches!(store.locate(&image, &[12, 1]), Located::At(44)));
    assert!(matches!(store.locate(&image, &[16, 1]), Located::Trap(48)));
    assert!(matches!(store.locate(&image, &[0, u64::MAX]), Located::Trap(-32)));
}
