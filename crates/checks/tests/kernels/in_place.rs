//! Kernels that update an image in place, some of whose threads take part in each access, against a reference that compares
//! all their accesses.

use crate::support::{ALL, USE, bench};
use cuwhy_checks::Options;
use fastrand::Rng;
use std::collections::HashMap;

const GRID: [u32; 2] = [4, 5];
/// Elements before the image, so that no neighbour is outside the allocation.
const MARGIN: u32 = 256;

/// Which threads take part.
#[derive(Clone, Copy, Debug)]
enum Guard {
    All,
    /// Of a chessboard.
    Colour(u32),
    /// In each block.
    Row(u32),
    Thread(u32, u32),
}

#[derive(Debug)]
struct Access {
    writes: bool,
    guard: Guard,
    /// From the thread's own pixel. With `None`, all go to the start of their row.
    step: Option<[i32; 2]>,
}

#[derive(Debug)]
struct Kernel {
    block: [u32; 2],
    size: u32,
    accesses: Vec<Access>,
}

impl Kernel {
    fn random(rng: &mut Rng) -> Self {
        let (block, is_red_black) = (rng.choice([[32, 2], [16, 4], [8, 8], [32, 1]]).unwrap(), rng.bool());
        let access = |_| {
            let (x, y, writes) = (rng.u32(..block[0]), rng.u32(..block[1]), rng.bool());
            let guard = rng.choice([Guard::All, Guard::Colour(1), Guard::Row(y), Guard::Thread(x, y)]).unwrap();
            let neighbour = rng.choice([Some([1, 0]), Some([-1, 0]), Some([0, 1]), Some([0, -1]), None]).unwrap();
            let strays = is_red_black && !writes || rng.u32(..6) == 0;
            let guard = if is_red_black && rng.u32(..8) > 0 { Guard::Colour(0) } else { guard };
            Access { writes, guard, step: if strays { neighbour } else { Some([0, 0]) } }
        };
        let accesses = (0..4).map(access).collect();
        Kernel { block, size: rng.choice([2, 4, 4, 8]).unwrap(), accesses }
    }

    /// An odd number keeps the colours of a row's end and the next one's start apart.
    fn pitch(&self) -> u32 {
        GRID[0] * self.block[0] + 1
    }

    fn has_race(&self) -> bool {
        let mut users: HashMap<u32, Vec<([u32; 2], bool)>> = HashMap::new();
        let [width, height] = [0, 1].map(|axis| GRID[axis] * self.block[axis]);
        for ([x, y], own) in
            (0..width * height).flat_map(|n| self.accesses.iter().map(move |own| ([n % width, n / width], own)))
        {
            let takes_part = match own.guard {
                Guard::All => true,
                Guard::Colour(colour) => (x + y) % 2 == colour,
                Guard::Row(row) => y % self.block[1] == row,
                Guard::Thread(column, row) => [x % self.block[0], y % self.block[1]] == [column, row],
            };
            let [across, down] = own.step.unwrap_or([-(x as i32), 0]);
            let element = (MARGIN + y * self.pitch() + x).wrapping_add_signed(down * self.pitch() as i32 + across);
            users.entry(element).or_default().extend(takes_part.then_some(([x, y], own.writes)));
        }
        users.values().any(|all| all.iter().any(|(one, writes)| *writes && all.iter().any(|(other, _)| one != other)))
    }

    fn code(&self) -> String {
        let (pitch, size, bits) = (self.pitch(), self.size, self.size * 8);
        let access = |(number, own): (usize, &Access)| {
            let guard = match own.guard {
                Guard::All => "setp.eq.u32 %p1, 0, 0;".to_owned(),
                Guard::Colour(colour) => {
                    format!("add.u32 %r2, %r5, %r6; and.b32 %r2, %r2, 1; setp.eq.u32 %p1, %r2, {colour};")
                }
                Guard::Row(row) => format!("setp.eq.u32 %p1, %r7, {row};"),
                Guard::Thread(x, y) => format!("setp.eq.u32 %p1, %r7, {y}; setp.eq.and.u32 %p1, %t, {x}, %p1;"),
            };
            let (column, [across, down]) = own.step.map_or(("0", [0, 0]), |step| ("%r5", step));
            // Each store has a value of its own, since equal stores are no race.
            let deed = match own.writes {
                true => {
                    format!("mad.lo.u32 %r2, %r8, 4, {number}; cvt.u64.u32 %d2, %r2; st.global.u{bits} [%d1], %d2;")
                }
                false => format!("ld.global.u{bits} %d2, [%d1]; cvt.u32.u64 %r1, %d2; {USE}"),
            };
            format!(
                "{guard} @!%p1 bra END{number}; mad.lo.u32 %r2, %r6, {pitch}, {column}; add.u32 %r2, %r2, {};
                mad.wide.u32 %d1, %r2, {size}, %data; {deed} END{number}:",
                MARGIN as i32 + down * pitch as i32 + across
            )
        };
        format!(
            "mad.lo.u32 %r5, %b, {}, %t; mov.u32 %r7, %tid.y; mov.u32 %r6, %ctaid.y; mad.lo.u32 %r6, %r6, {}, %r7;
            mad.lo.u32 %r8, %r6, {pitch}, %r5; add.u32 %r8, %r8, 1; {}",
            self.block[0],
            self.block[1],
            self.accesses.iter().enumerate().map(access).collect::<String>()
        )
    }
}

#[test]
fn an_update_in_place_races_exactly_when_two_threads_share_an_element() {
    let mut races = 0;
    for seed in 0..500 {
        let kernel = Kernel::random(&mut Rng::with_seed(seed));
        let mut bench = bench(&kernel.code(), 256, 64);
        (bench.launch.grid, bench.launch.block) = ([GRID[0], GRID[1], 1], [kernel.block[0], kernel.block[1], 1]);
        races += u32::from(kernel.has_race());
        assert_eq!(!bench.faults().is_empty(), kernel.has_race(), "seed {seed}: {kernel:?}");
    }
    assert!((100..400).contains(&races), "{races} kernels had a race");
}

#[test]
fn atomic_sums_of_floats_round_as_single_ones_do() {
    const SPECIAL: [u32; 7] = [0, 1 << 31, 1, 0x0080_0001, 0x8080_0000, 0x7f7f_ffff, 0xffc0_0001];
    let sums = |target: &str, seed| {
        let rng = &mut Rng::with_seed(1);
        let mut number =
            |_| if rng.u32(..40) == 0 { rng.choice(SPECIAL).unwrap() } else { (rng.f32() - 0.5).to_bits() };
        let body = &format!(
            "mad.wide.u32 %d1, %g, 4, %fresh; ld.global.f32 %r1, [%d1]; mad.wide.u32 %d2, %b, 4, %data;
            red.global.add.f32 [{target}], %r1;"
        );
        let (mut bench, mut bytes) = (bench(body, 400, 50), vec![0; 4 * 400 * 50]);
        for object in [&bench.data, &bench.fresh] {
            object.write(0, &Vec::from_iter((0..400 * 50).map(&mut number).flat_map(u32::to_le_bytes)));
        }
        bench.run(Options { seed, ..ALL });
        bench.data.read(0, &mut bytes);
        bytes
    };
    // With a seed, atomics go lane by lane through the instruction set's model. This one keeps the order of two warps.
    assert!(["%mine", "%d2"].into_iter().all(|target| sums(target, 0) == sums(target, 2)));
}
