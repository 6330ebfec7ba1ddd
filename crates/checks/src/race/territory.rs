//! Shows that no two blocks share a byte of an object, where each keeps to its own stretch or tile of it. That takes a
//! box for each run of blocks, where bitmaps take a bit for each word.

use emulator::{Brick, Geometry, Layout, Pattern};
use std::ops::Range;

/// Past this many separate areas, comparing them costs more than bitmaps would.
const MAX_SETTLED: usize = 2048;

/// The first and last position along one axis.
#[derive(Clone, Copy, PartialEq)]
struct Side(u64, u64);

impl Side {
    fn meets(self, other: Self) -> bool {
        self.0 <= other.1 && other.0 <= self.1
    }

    fn adjoins(self, other: Self) -> bool {
        self.1 + 1 == other.0 || other.1 + 1 == self.0
    }

    fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

/// A box of bytes in an object that is seen as planes of rows. Its sides are the columns, the rows and the planes.
#[derive(Clone, Copy)]
struct Area([Side; 3]);

const COLUMNS: usize = 0;

impl Area {
    fn sides(self, other: Self) -> impl Iterator<Item = (Side, Side)> {
        self.0.into_iter().zip(other.0)
    }

    fn meets(self, other: Self) -> bool {
        self.sides(other).all(|(own, other)| own.meets(other))
    }

    /// Whether they differ along one axis at most.
    fn lines_up(self, other: Self) -> bool {
        self.sides(other).filter(|(own, other)| own != other).count() <= 1
    }

    fn adjoins(self, other: Self) -> bool {
        self.lines_up(other) && self.sides(other).any(|(own, other)| own.adjoins(other))
    }

    #[inline]
    fn hull(self, other: Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].hull(other.0[axis])))
    }

    fn with_columns(self, columns: Side) -> Self {
        Self([columns, self.0[1], self.0[2]])
    }
}

/// How an object is cut into rows and planes. Any cut is sound, and a poor one only makes territories contested.
#[derive(Clone, Copy, Default, PartialEq)]
struct Cut {
    /// The bytes of a row. With `None`, the object is one long row.
    pitch: Option<u64>,
    /// The rows of a plane. With `None`, there is one plane.
    height: Option<u64>,
}

impl Cut {
    /// The one in which a pattern's rows, if there are gaps between them, lie under each other.
    fn of(pattern: &Pattern, geometry: &Geometry) -> Self {
        let ([width, height, depth], size) = (geometry.shape.map(u64::from), u64::from(pattern.size()));
        if let Layout::Strided { dx, dy, .. } = pattern.layout() {
            let (dx, dy, rows) = (dx.unsigned_abs(), dy.unsigned_abs(), height * depth);
            let (pitch, row) = if dx < dy { (dy, dx * (width - 1) + size) } else { (dx, dy * (rows - 1) + size) };
            return Self { pitch: (rows > 1 && row < pitch).then_some(pitch), height: None };
        }
        let first = pattern.lanes().first();
        let distance_to = |lanes: u64| {
            let lane = Some(first + lanes as usize).filter(|&lane| lane < geometry.threads);
            let lane = lane.filter(|&lane| pattern.lanes().contains(lane) && pattern.ascends())?;
            Some(pattern.offset(lane) - pattern.offset(first))
        };
        let pitch = distance_to(width).filter(|&pitch| pitch > width * size);
        let plane = distance_to(width * height).filter(|_| height > 1);
        Self { pitch, height: plane.zip(pitch).map(|(plane, pitch)| plane / pitch).filter(|&rows| rows > height) }
    }

    /// The area from one byte to another, which may be inside out.
    #[inline]
    fn corners(self, first: u64, last: u64) -> Area {
        let Some(pitch) = self.pitch else { return Area([Side(first, last), Side(0, 0), Side(0, 0)]) };
        let (columns, rows) = (Side(first % pitch, last % pitch), Side(first / pitch, last / pitch));
        match self.height {
            Some(height) => {
                Area([columns, Side(rows.0 % height, rows.1 % height), Side(rows.0 / height, rows.1 / height)])
            }
            None => Area([columns, rows, Side(0, 0)]),
        }
    }

    /// The area around bytes that lie side by side.
    #[inline]
    fn around_run(self, bytes: Range<u64>) -> Area {
        const WHOLE: Side = Side(0, u64::MAX - 1);
        let Area([columns, rows, planes]) = self.corners(bytes.start, bytes.end - 1);
        match (planes.0 == planes.1, rows.0 == rows.1) {
            (true, true) => Area([columns, rows, planes]),
            (true, false) => Area([WHOLE, rows, planes]),
            (false, _) => Area([WHOLE, WHOLE, planes]),
        }
    }

    /// `None` unless its axes are those of this cut, and none of them wraps.
    #[inline]
    fn around_brick(
        self,
        &Brick { start, axes: [(dx, width), (dy, rows), (dz, planes)] }: &Brick,
        size: u64,
    ) -> Option<Area> {
        let lengths = [dx * (width - 1) + size - 1, rows - 1, planes - 1];
        let area = self.corners(start, start + lengths[0] + dy * lengths[1] + dz * lengths[2]);
        let is_aligned = Some(dy) == self.pitch && (planes == 1 || Some(dz) == self.height.map(|height| height * dy));
        let is_whole = area.0.into_iter().zip(lengths).all(|(Side(first, last), length)| first + length == last);
        (is_aligned && is_whole).then_some(area)
    }

    #[inline]
    fn around(self, pattern: &Pattern, geometry: &Geometry) -> Area {
        let span = pattern.span();
        let corners @ Area([columns, rows, planes]) = self.corners(span.start, span.end - 1);
        let is_strided = matches!(pattern.layout(), Layout::Strided { .. });
        // A strided pattern's span runs from one corner to the opposite one, so only rows that wrap leave those columns.
        let is_upright = || is_strided && columns.0 <= columns.1 && Self::of(pattern, geometry) == self;
        if (is_strided || pattern.ascends()) && (rows.0 == rows.1 && planes.0 == planes.1 || is_upright()) {
            return corners;
        }
        if let Some(area) = pattern.brick().and_then(|brick| self.around_brick(&brick, pattern.size().into())) {
            return area;
        }
        let mut area = Area([Side(u64::MAX, 0); 3]);
        pattern.for_each_run(|run| area = area.hull(self.around_run(run)));
        area
    }
}

/// Where one core's blocks have been in one object.
#[derive(Default)]
pub(crate) struct Territory {
    /// From the first access.
    cut: Cut,
    /// The latest block, and the area around its accesses.
    latest: Option<(u64, Area)>,
    /// The last of some blocks in a row before it, and the area around all theirs.
    run: Option<(u64, Area)>,
    settled: Vec<Area>,
    /// Two blocks may share a byte.
    pub contested: bool,
}

impl Territory {
    #[inline]
    pub fn claim(&mut self, pattern: &Pattern, geometry: &Geometry, block: u64) {
        if self.latest.is_none() && self.run.is_none() {
            self.cut = Cut::of(pattern, geometry);
        }
        let area = self.cut.around(pattern, geometry);
        match &mut self.latest {
            Some((latest, around)) if *latest == block => *around = around.hull(area),
            _ => {
                self.end_block();
                self.latest = Some((block, area));
            }
        }
    }

    fn area_of(&self, block: u64) -> Option<Area> {
        self.latest.filter(|(latest, _)| *latest == block).map(|(_, area)| area)
    }

    /// Whether copies of the block's area, a step apart, would stay clear of each other.
    pub fn can_repeat(&self, block: u64, step: i64) -> bool {
        let is_clear = |Area([columns, ..])| self.cut.pitch.is_none() && columns.1 - columns.0 < step.unsigned_abs();
        self.area_of(block).is_none_or(is_clear)
    }

    /// Claims such copies for the `blocks` blocks that follow.
    pub fn repeat(&mut self, block: u64, step: i64, blocks: u64) {
        let Some(area) = self.area_of(block) else { return };
        let Side(first, last) = area.0[COLUMNS];
        let moved = |by: i64| Side(first.wrapping_add_signed(by), last.wrapping_add_signed(by));
        self.end_block();
        self.latest = Some((block + 1, area.with_columns(moved(step).hull(moved(step * blocks as i64)))));
        self.end_block();
        self.run = self.run.map(|(_, run)| (block + blocks, run));
    }

    fn end_block(&mut self) {
        let Some((block, area)) = self.latest.take() else { return };
        self.contested |= self.run.is_some_and(|(_, run)| run.meets(area));
        match self.run.replace((block, area)) {
            Some((last, run)) if last + 1 == block && run.lines_up(area) => self.run = Some((block, run.hull(area))),
            Some((_, run)) => self.settle(run),
            None => {}
        }
    }

    fn settle(&mut self, area: Area) {
        self.contested = self.contested
            || self.settled.len() >= MAX_SETTLED
            || self.settled.iter().any(|settled| settled.meets(area));
        match self.settled.last_mut() {
            Some(last) if last.adjoins(area) => *last = last.hull(area),
            _ => self.settled.push(area),
        }
    }

    /// Call it when the core's last block has ended.
    pub fn close(&mut self) {
        self.end_block();
        if let Some((_, run)) = self.run.take() {
            self.settle(run);
        }
    }

    /// Takes in another core's. Both are closed.
    pub fn absorb(&mut self, other: Self) {
        if self.settled.is_empty() {
            *self = other;
        } else {
            self.contested |= other.contested || other.cut != self.cut;
            other.settled.into_iter().for_each(|area| self.settle(area));
        }
    }
}
