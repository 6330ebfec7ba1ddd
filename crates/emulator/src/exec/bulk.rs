//! Bulk copies and reductions, with or without a tensor map, and stores to another block.

use super::Machine;
use super::mbarriers::mbarrier_in;
use super::places::Place;
use super::transits::joined;
use crate::address::SharedWindows;
use crate::code::{Bulk, BulkShape, Op, Update};
use crate::memory::Storage;
use crate::{AccessKind, Agent, FaultKind, LaneSet, Mbarrier, Stop};
use isa::tensor_map::{self, Field, Run, TensorMap};

/// Both ends of a copy are multiples of this, as is its length.
const UNIT: u32 = 16;
const TILE_ALIGNMENT: u32 = 128;

/// Bytes that lie in a row at both ends. Addresses become offsets once they have been checked.
#[derive(Clone, Copy)]
struct Piece {
    to: u64,
    /// `None` where a load fills in.
    from: Option<u64>,
    bytes: u32,
}

/// What is done with each piece.
#[derive(Clone, Copy, Default)]
struct Treatment {
    fill: u16,
    rounds_to_tf32: bool,
    /// With the bytes of an element.
    update: Option<(Update, u32)>,
}

/// The pieces of a tile at `start` in shared memory.
fn pieces_of(map: &TensorMap, runs: Vec<Run>, start: u32, loads: bool) -> Vec<Piece> {
    let (width, mut pieces) = (map.swizzle_width(), Vec::new());
    for run in runs.into_iter().filter(|run| loads || run.address.is_some()) {
        let mut done = 0;
        while done < run.bytes {
            let plain = start.wrapping_add(run.tile_offset + done);
            let bytes = if width == UNIT { run.bytes } else { (UNIT - plain % UNIT).min(run.bytes - done) };
            let shared = u64::from(tensor_map::swizzle(plain, width, 0));
            let global = run.address.map(|address| address.wrapping_add(done.into()));
            pieces.push(match loads {
                true => Piece { to: shared, from: global, bytes },
                false => Piece { to: global.unwrap_or(0), from: Some(shared), bytes },
            });
            done += bytes;
        }
    }
    pieces
}

fn move_piece(to: &Storage, from: Option<(&Storage, u64)>, piece: &Piece, treatment: Treatment) {
    let bytes = u64::from(piece.bytes);
    match (from, treatment.update) {
        (None, _) if treatment.fill == 0 => to.fill(piece.to, bytes, 0),
        (None, _) => (0..bytes).step_by(2).for_each(|at| to.put(piece.to + at, 2, treatment.fill.into())),
        (Some((from, offset)), Some((update, width))) => (0..bytes).step_by(width as usize).for_each(|at| {
            to.update(piece.to + at, width, |old| update(old, from.get(offset + at, width), 0));
        }),
        (Some((from, offset)), None) if treatment.rounds_to_tf32 => (0..bytes).step_by(4).for_each(|at| {
            to.put(piece.to + at, 4, tensor_map::round_to_tf32(from.get(offset + at, 4)));
        }),
        (Some((from, offset)), None) => to.copy_from(piece.to, from, offset, bytes),
    }
}

impl<'a> Machine<'a> {
    fn input(&self, op: &Op, input: usize, lane: usize) -> u64 {
        self.block.frame.registers.get(op.inputs[input], lane)
    }

    fn place_of_input(&self, op: &Op, input: usize, address: u64) -> Option<Place<'a>> {
        self.resolve(address, self.is_shared_address(op.inputs[input]))
    }

    fn mbarrier_at(&mut self, op: &Op, lane: usize, input: usize, address: u64) -> Option<Mbarrier> {
        let target = (self.place_of_input(op, input, address), AccessKind::Atomic);
        self.admit_bytes(op, lane, target, address, 8)?;
        self.require_alignment(op, lane, target, address, 8)?;
        mbarrier_in(&target.0?, address)
    }

    fn read_map(&mut self, op: &Op, lane: usize, address: u64) -> Option<TensorMap> {
        let source = (self.resolve(address, false), AccessKind::Read);
        let offset = self.admit_bytes(op, lane, source, address, tensor_map::BYTES as u32)?;
        let (place, mut map) = (source.0?, TensorMap([0; tensor_map::BYTES]));
        let range = offset..offset + tensor_map::BYTES as u64;
        self.begin_transit(op, &LaneSet::single(lane), (&place, AccessKind::Read), &[range], Agent::Issuer);
        // A GPU finds no map in a thread's own memory, where a parameter without `__grid_constant__` is copied to.
        if !matches!(place.home, super::places::Home::Local { .. }) {
            self.storage_of(&place).read(offset, &mut map.0);
        }
        Some(map)
    }

    pub(super) fn bulk_copy(&mut self, op: &Op, bulk: &Bulk, lane: usize) -> Option<()> {
        let [to, from] = [Bulk::TO, Bulk::FROM].map(|input| self.input(op, input, lane));
        let (BulkShape::Tile(axes) | BulkShape::Im2col(axes)) = bulk.shape else {
            let bytes = self.input(op, Bulk::EXTENT, lane) as u32;
            let ends = [(Bulk::TO, to, AccessKind::Write), (Bulk::FROM, from, AccessKind::Read)];
            for (input, start, kind) in ends {
                let place = self.place_of_input(op, input, start);
                self.require_alignment(op, lane, (place, kind), start, UNIT)?;
            }
            if !bytes.is_multiple_of(UNIT) {
                return self.refuse_copy(op, lane, format!("its length, {bytes} bytes, is not a multiple of {UNIT}"));
            }
            let pieces = Vec::from_iter((bytes > 0).then_some(Piece { to, from: Some(from), bytes }));
            return self.copy_pieces(op, bulk, lane, [to, from], pieces, None);
        };
        let (map_address, tile) = if bulk.to_shared { (from, to) } else { (to, from) };
        let (map, is_im2col) = (self.read_map(op, lane, map_address)?, bulk.shape == BulkShape::Im2col(axes));
        if !map.is_valid(axes, is_im2col) {
            let reason = format!(
                "what it is given is no tensor map of {axes} axes in global memory or a `__grid_constant__` parameter"
            );
            return self.refuse_copy(op, lane, reason);
        } else if map.get(Field::INTERLEAVE, 0) != 0 {
            self.stop(Stop::Unsupported { stack: self.stack(op), what: "an interleaved tensor map".into() });
            return None;
        }
        let number = |input| self.input(op, input, lane);
        let corner: Vec<i64> = (0..axes).map(|axis| (number(Bulk::EXTENT + axis) as i32).into()).collect();
        let offsets: Vec<i64> =
            (Bulk::EXTENT + axes..op.inputs.len()).map(|input| (number(input) as u16).into()).collect();
        if corner[0] * map.element().1 as i64 % i64::from(UNIT) != 0 {
            let reason = format!("its first coordinate, {}, does not fall on a multiple of {UNIT} bytes", corner[0]);
            return self.refuse_copy(op, lane, reason);
        }
        let kind = if bulk.to_shared { AccessKind::Write } else { AccessKind::Read };
        self.require_alignment(op, lane, (self.resolve(tile, true), kind), tile, TILE_ALIGNMENT)?;
        let seen = if bulk.to_shared { map.clone() } else { map.for_store() };
        let runs = if is_im2col { seen.im2col(&corner, &offsets) } else { seen.tile(&corner) };
        let pieces = pieces_of(&map, runs, tile as u32, bulk.to_shared);
        let starts = if bulk.to_shared { [tile, map.address()] } else { [map.address(), tile] };
        let known = self.block.faults.len();
        let outcome = self.copy_pieces(op, bulk, lane, starts, pieces, Some(&map));
        for entry in &mut self.block.faults[known..] {
            if let FaultKind::Memory(memory) = &mut entry.fault.kind {
                memory.tensor_map = Some(Box::new((map.clone(), corner.clone())));
            }
        }
        outcome
    }

    fn refuse_copy(&mut self, op: &Op, lane: usize, reason: String) -> Option<()> {
        self.report(op, self.line_key("copy", op), lane, |_| FaultKind::InvalidBulkCopy { reason });
        self.halt();
        None
    }

    /// `starts` are addresses in the objects of the destination and of the source.
    fn copy_pieces(
        &mut self,
        op: &Op,
        bulk: &Bulk,
        lane: usize,
        starts: [u64; 2],
        mut pieces: Vec<Piece>,
        map: Option<&TensorMap>,
    ) -> Option<()> {
        let mut treatment = Treatment::default();
        if let Some(map) = map.filter(|_| bulk.to_shared) {
            (treatment.fill, treatment.rounds_to_tf32) = (map.fill(), map.element().0 == "tf32");
        }
        if let Some((operation, ty)) = &bulk.reduction {
            let ty = ty.as_deref().or(map.map(|map| map.element().0))?;
            let Some(update) = tensor_map::reduction(operation, ty) else {
                return self.refuse_copy(op, lane, format!("it cannot `{operation}` elements of type {ty}"));
            };
            treatment.update = Some(update);
        }
        let (source, bytes) =
            (self.place_of_input(op, Bulk::FROM, starts[1]), pieces.iter().map(|own| u64::from(own.bytes)).sum());
        for piece in &mut pieces {
            piece.from =
                piece.from.and_then(|from| self.admit_bytes(op, lane, (source, AccessKind::Read), from, piece.bytes));
        }
        let (lanes, ranks) = (LaneSet::single(lane), self.input(op, Bulk::RANKS, lane) as u16);
        let ranks: Vec<Option<usize>> =
            if bulk.is_multicast { crate::bits(ranks.into()).map(Some).collect() } else { vec![None] };
        let kind = if bulk.reduction.is_some() { AccessKind::Atomic } else { AccessKind::Write };
        for rank in ranks {
            let moved = |address: u64| rank.map_or(address, |rank| SharedWindows::in_block(address, rank as u64));
            let barrier = match bulk.to_shared {
                true => {
                    Some(self.mbarrier_at(op, lane, Bulk::MBARRIER, moved(self.input(op, Bulk::MBARRIER, lane)))?)
                }
                false => None,
            };
            let target = self.place_of_input(op, Bulk::TO, moved(starts[0]));
            let admit = |piece: &Piece| {
                Some(Piece { to: self.admit_bytes(op, lane, (target, kind), moved(piece.to), piece.bytes)?, ..*piece })
            };
            let admitted: Vec<Piece> = pieces.iter().filter_map(admit).collect();
            let reader = match barrier {
                // No one of several blocks' mbarriers tells when the source has been read.
                Some(_) if bulk.is_multicast => Agent::Issuer,
                _ => barrier.map_or(Agent::BulkReads, Agent::Copies),
            };
            let ranges = |start: fn(&Piece) -> Option<u64>| {
                joined(
                    admitted
                        .iter()
                        .filter_map(|piece| start(piece).map(|start| start..start + u64::from(piece.bytes)))
                        .collect(),
                )
            };
            if let Some(source) = &source {
                self.begin_transit(op, &lanes, (source, AccessKind::Read), &ranges(|piece| piece.from), reader);
            }
            if let Some(target) = &target {
                let writer = barrier.map_or(Agent::BulkWrites, Agent::Copies);
                self.begin_transit(op, &lanes, (target, kind), &ranges(|piece| Some(piece.to)), writer);
                self.move_pieces(op, lane, (target, source.as_ref()), &admitted, treatment);
            }
            barrier.inspect(|&barrier| self.complete_bytes(op, &lanes, barrier, bytes));
        }
        Some(())
    }

    fn move_pieces(
        &mut self,
        op: &Op,
        lane: usize,
        (target, source): (&Place<'a>, Option<&Place<'a>>),
        pieces: &[Piece],
        treatment: Treatment,
    ) {
        let (to, from) = (self.storage_of(target), source.map(|source| self.storage_of(source)));
        for piece in pieces {
            let from = from.as_deref().zip(piece.from);
            move_piece(&to, from, piece, treatment);
            if self.context.options.uninit || self.harvest.following.is_some() {
                let from = source.zip(piece.from);
                self.carry_unwritten(op, lane, (target, piece.to), from, piece.bytes, treatment.update.is_some());
            }
        }
    }

    /// The values follow the address and the mbarrier among the inputs.
    pub(super) fn remote_store(&mut self, op: &Op, lane: usize, bytes: u32, update: Option<Update>) -> Option<()> {
        let (address, values) = (self.input(op, 0, lane), &op.inputs[2..]);
        let (kind, size) =
            (if update.is_some() { AccessKind::Atomic } else { AccessKind::Write }, bytes * values.len() as u32);
        let target = (self.place_of_input(op, 0, address), kind);
        let barrier = self.mbarrier_at(op, lane, 1, self.input(op, 1, lane))?;
        let lanes = LaneSet::single(lane);
        let offset = self.admit_bytes(op, lane, target, address, size);
        if let Some((place, offset)) = target.0.zip(offset)
            && self.require_alignment(op, lane, target, address, size).is_some()
        {
            let stored = offset..offset + u64::from(size);
            self.begin_transit(op, &lanes, (&place, kind), &[stored], Agent::Copies(barrier));
            let storage = self.storage_of(&place);
            for (&reg, at) in values.iter().zip((offset..).step_by(bytes as usize)) {
                let value = self.block.frame.registers.get(reg, lane);
                storage.update(at, bytes, |old| update.map_or(value, |update| update(old, value, 0)));
                if update.is_none() {
                    storage.mark_written(at..at + u64::from(bytes));
                }
                self.keep_taint(op, (bytes, false), &place, (lane, at), self.block.frame.taints.get(reg, lane));
            }
        }
        self.complete_bytes(op, &lanes, barrier, size.into());
        Some(())
    }
}
