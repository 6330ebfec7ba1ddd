//! Every fast path against the plain meaning, lane by lane, on each back end that this processor has.

use super::backend::Backend;
use super::*;
use crate::memory::Storage;
use fastrand::Rng;
use std::collections::BTreeSet;
use std::rc::Rc;

fn geometry(rng: &mut Rng, backend: Backend) -> Rc<Geometry> {
    let shapes = [
        [1, 1, 1],
        [40, 1, 1],
        [128, 1, 1],
        [16, 6, 1],
        [32, 3, 1],
        [48, 2, 1],
        [8, 4, 2],
        [16, 2, 3],
        [5, 7, 2],
        [1, 50, 1],
    ];
    Rc::new(Geometry { backend, ..Geometry::new(rng.choice(shapes).unwrap()) })
}

fn lanes(rng: &mut Rng, geometry: &Geometry) -> LaneSet {
    let (first, last, style) = (rng.usize(..geometry.threads), rng.usize(..geometry.threads), rng.u8(..3));
    let wanted = |lane| lane == first || [true, (first..=last).contains(&lane), rng.bool()][usize::from(style)];
    LaneSet::first_n(geometry.threads).filter(wanted)
}

pub(crate) fn number(rng: &mut Rng) -> u64 {
    let near =
        rng.choice([0, 0, 0, 32, 256, 1 << 31, 1 << 32, 1 << 63, 0x3f80_0000, 0x7f80_0000, 0x7ff << 52]).unwrap();
    if rng.u8(..5) == 0 { rng.u64(..) } else { u64::wrapping_add_signed(near, rng.i64(-9..9)) }
}

fn scramble(registers: &mut Registers, reg: Reg, rng: &mut Rng) {
    let is_predicate = registers.class(reg) == Class::Predicate;
    let value = |rng: &mut Rng| if is_predicate { rng.u64(..2) } else { number(rng) };
    let stride =
        |rng: &mut Rng| if is_predicate { 0 } else { rng.choice([0, 1, 1, -1, 4, 16, 1 << 28, i64::MAX]).unwrap() };
    match rng.u8(..5) {
        0 | 1 => registers.reset(reg, Affine::uniform(value(rng))),
        2 | 3 => registers.reset(reg, Affine { base: value(rng), dx: stride(rng), dy: stride(rng), dz: stride(rng) }),
        _ => {
            registers.open(reg, false);
            (0..registers.geometry.threads).for_each(|lane| registers.put(reg, lane, value(rng)));
        }
    }
}

#[test]
fn thread_indexes_count_through_rows_and_planes() {
    for height in 1..=MAX_THREADS as u32 {
        let geometry = Geometry::new([1, height, MAX_THREADS as u32 / height]);
        (0..geometry.threads as u32)
            .for_each(|lane| assert_eq!(geometry.thread_index(lane as usize), [0, lane % height, lane / height]));
    }
}

#[test]
fn vector_and_affine_results_equal_the_scalar_ones() {
    let rng = &mut Rng::with_seed(1);
    for (backend, op) in Backend::available().flat_map(|backend| ops::ALL.iter().map(move |op| (backend, op))) {
        for _ in 0..300 {
            let geometry = geometry(rng, backend);
            let classes = [
                op.result,
                op.sources[0].unwrap(),
                op.sources[1].unwrap_or(Class::Narrow),
                op.sources[2].unwrap_or(Class::Narrow),
            ];
            let mut registers = Registers::new(&classes, geometry.clone());
            (0..=op.sources.iter().flatten().count() as Reg).for_each(|reg| scramble(&mut registers, reg, rng));
            let (lanes, keep) = (lanes(rng, &geometry), rng.bool());
            let result = Reg::from(classes[0] == classes[1] && rng.bool());
            let expected = |lane| match lanes.contains(lane) {
                true => Some((op.scalar)(registers.get(1, lane), registers.get(2, lane), registers.get(3, lane))),
                false => keep.then(|| registers.get(result, lane)),
            };
            let expected: Vec<_> = (0..geometry.threads).map(expected).collect();
            registers.compute(op, &[result, 1, 2, 3], &lanes, &geometry.extent(&lanes), keep);
            for (lane, wanted) in expected.into_iter().enumerate().filter_map(|(lane, wanted)| Some((lane, wanted?))) {
                // Which of two NaNs a double operation passes on is up to the processor.
                let both_nan = op.name.ends_with("F64")
                    && [wanted, registers.get(result, lane)].iter().all(|&bits| f64::from_bits(bits).is_nan());
                assert!(both_nan || registers.get(result, lane) == wanted, "{} on {backend:?}, lane {lane}", op.name);
            }
        }
    }
}

#[test]
fn transfers_and_bitmaps_touch_exactly_the_lanes_bytes() {
    const BYTES: u64 = 4096;
    let rng = &mut Rng::with_seed(2);
    let elements = [Element::U8, Element::S8, Element::U16, Element::S16, Element::B32, Element::B64];
    for backend in Backend::available().flat_map(|backend| [backend; 3000]) {
        let (geometry, element) = (geometry(rng, backend), rng.choice(elements).unwrap());
        let (lanes, size) = (lanes(rng, &geometry), element.bytes());
        let mut step = |choices: &[i64]| rng.choice(choices).unwrap() * i64::from(size);
        let dx = step(&[0, 1, 1, 1, -1, 2, 3, 4, 33]);
        let address = Affine {
            base: step(&[0, 5, 200, -3]) as u64,
            dx,
            dy: if step(&[0, 1]) == 0 { dx * geometry.width() } else { step(&[0, 1, 40]) },
            dz: step(&[0, 32, 40, -50]),
        };
        let mut registers = Registers::new(&[element.class(), Class::Wide], geometry.clone());
        registers.reset(1, address);
        let mut located = Located::default();
        registers.locate((1, 0), (0, 0..BYTES), size, &lanes, &mut located);
        let offset = |lane| address.at(geometry.point(lane));
        assert_eq!(*located.lanes(), lanes.filter(|lane| offset(lane) <= BYTES - u64::from(size)));
        let strided = Pattern::strided(address, size, BYTES, &lanes, &geometry.extent(&lanes), &geometry);
        assert!(strided.is_none() || *located.lanes() == lanes);
        let measured = strided.clone().map(Pattern::measured);
        let mut lattices = Lattices::default();
        let lattice = lattices.pattern(address, (size, BYTES), (&lanes, &geometry.extent(&lanes)), &geometry);
        assert!(lattice.is_none() || *located.lanes() == lanes);
        for pattern in strided.into_iter().chain(measured).chain(lattice).chain([located.pattern(&geometry)]) {
            let (storage, expected) = (Storage::new(BYTES).unwrap(), Storage::new(BYTES).unwrap());
            scramble(&mut registers, 0, rng);
            registers.store(0, element, &storage, &pattern, 0);
            pattern.lanes().iter().for_each(|lane| expected.put(offset(lane), size, registers.get(0, lane)));
            assert!((0..BYTES).step_by(8).all(|at| storage.get(at, 8) == expected.get(at, 8)), "store on {backend:?}");
            let wanted = |lane| {
                if pattern.lanes().contains(lane) {
                    element.extend(storage.get(offset(lane), size))
                } else {
                    registers.get(0, lane)
                }
            };
            let wanted: Vec<u64> = (0..geometry.threads).map(wanted).collect();
            registers.open(0, true);
            registers.load(0, element, &storage, &pattern, 0);
            assert!((0..geometry.threads).all(|lane| registers.get(0, lane) == wanted[lane]), "load on {backend:?}");
            if !pattern.lanes().is_empty() {
                let own = |byte: u64| pattern.lanes().iter().any(|lane| byte.wrapping_sub(offset(lane)) < size.into());
                storage.mark_pattern(&pattern, rng.bool());
                let gaps = storage.unwritten(0..BYTES);
                assert!(gaps.iter().all(|gap| !own(gap.start) && !own(gap.end - 1)) && storage.all_written(&pattern));
                let places = BTreeSet::from_iter(pattern.lanes().iter().map(offset)).len() as u64;
                assert_eq!(gaps.iter().map(|gap| gap.end - gap.start).sum::<u64>(), BYTES - places * u64::from(size));
                let hole = offset(rng.choice(Vec::from_iter(pattern.lanes().iter())).unwrap());
                storage.mark_written(0..BYTES);
                storage.mark_unwritten(hole..hole + 1);
                assert!(!storage.all_written(&pattern), "a hole on {backend:?}");
            }
            for shift in 0..3 {
                let mut found = BTreeSet::new();
                pattern.for_each_word(shift, |word, set| {
                    found.extend((0..64).filter(|bit| set >> bit & 1 == 1).map(|bit| word * 64 + bit))
                });
                let bytes = pattern.lanes().iter().flat_map(|lane| offset(lane)..offset(lane) + u64::from(size));
                assert_eq!(found, bytes.map(|byte| byte >> shift).collect());
            }
        }
    }
}
