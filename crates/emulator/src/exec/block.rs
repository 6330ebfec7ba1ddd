//! The state of one resident block.

use super::barriers::Arrivals;
use super::frames::Frame;
use super::schedule::{Group, Watchdog};
use super::taint::unwritten::Provenance;
use crate::code::Program;
use crate::collect::Entry;
use crate::lanes::{Affine, Extent};
use crate::memory::Storage;
use crate::{BlockId, Geometry, LaneSet, Launch};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// What the blocks of a cluster share.
pub(super) struct Cluster {
    /// By rank, then by variable.
    pub shared: Vec<Vec<Rc<Storage>>>,
    /// A bit for each rank whose block has ended while others may still look at its memory.
    pub ended: Cell<u32>,
    pub threads: Cell<u32>,
    pub arrived: Cell<u32>,
    /// How often the cluster barrier has opened.
    pub generation: Cell<u64>,
    pub visits: RefCell<Vec<super::visits::Visit>>,
    pub phases: RefCell<rustc_hash::FxHashMap<crate::Mbarrier, super::mbarriers::Phase>>,
}

pub(super) fn storage(bytes: u64) -> Storage {
    Storage::new(bytes).unwrap_or_else(|| panic!("no memory for {bytes} bytes of shared or local memory"))
}

impl Cluster {
    pub fn new(launch: &Launch) -> Self {
        let variables = || {
            launch
                .kernel
                .program
                .shared
                .iter()
                .map(|variable| Rc::new(storage(variable.bytes.unwrap_or(launch.dynamic_shared.into()))))
        };
        let shared = (0..launch.cluster_size()).map(|_| variables().collect()).collect();
        Self {
            shared,
            ended: 0.into(),
            threads: 0.into(),
            arrived: 0.into(),
            generation: 0.into(),
            visits: RefCell::default(),
            phases: RefCell::default(),
        }
    }

    pub fn reset(&self, threads_per_block: usize, tracks_writes: bool) {
        self.threads.set((self.shared.len() * threads_per_block) as u32);
        self.ended.set(0);
        self.visits.borrow_mut().clear();
        self.phases.borrow_mut().clear();
        self.arrived.set(0);
        for storage in self.shared.iter().flatten() {
            // Zeroed, so that a program which reads it unwritten does the same on any number of cores.
            storage.fill(0, storage.len(), 0);
            if tracks_writes {
                storage.forget_from(0);
            }
        }
    }
}

pub(super) struct Block<'a> {
    pub id: BlockId,
    pub coordinates: [u32; 3],
    pub turn: u64,
    /// The threads that are running. They are at `pc` in `frame`.
    pub active: Rc<LaneSet>,
    pub extent: Extent,
    pub pc: usize,
    /// From here on another group of threads in the frame has to catch up.
    pub rendezvous: usize,
    pub frame: Box<Frame<'a>>,
    /// By id. The running frame's entry is empty.
    pub frames: Vec<Option<Box<Frame<'a>>>>,
    /// Frames that have returned, by function.
    pub spare_frames: Vec<Vec<u32>>,
    /// All other threads.
    pub groups: Vec<Group>,
    /// A bit for each of the first registers that they may still read.
    pub kept: u64,
    pub alive: LaneSet,
    pub barriers: Vec<Arrivals>,
    /// How many barriers all its threads have passed together. Unknown if it follows a plan, which leaves some out.
    pub interval: Option<u64>,
    /// For each warp, how many shuffles and votes all its lanes have met in.
    pub exchanges: [u32; 32],
    pub cluster: Rc<Cluster>,
    /// For each thread, the generation in which it last arrived at the cluster barrier.
    pub awaited: Vec<u64>,
    pub local: Option<Rc<Storage>>,
    pub clock: u64,
    pub watchdog: Watchdog,
    pub faults: Vec<Entry>,
    /// For each thread, how many of its accesses have been dropped.
    pub dropped: Vec<u32>,
    /// For each thread, the device runtime's last error.
    pub last_error: Vec<u32>,
    pub printed: Vec<u8>,
    /// Some register may hold an unwritten value.
    pub tainted: bool,
    /// The operations of its threads since then.
    pub followed: u64,
    /// Each operation needs a look before it runs.
    pub watched: bool,
    /// Native code has failed on one of its loops, and is not tried again.
    pub interprets: bool,
    /// Where the last jump back went, and how many in a row have.
    pub streak: (usize, u32),
    pub provenance: Provenance<'a>,
}

impl<'a> Block<'a> {
    pub fn new(program: &'a Program, geometry: &Rc<Geometry>, cluster: Rc<Cluster>) -> Self {
        Self {
            id: BlockId::default(),
            coordinates: [0; 3],
            turn: 0,
            active: Rc::default(),
            extent: Extent::default(),
            pc: 0,
            rendezvous: usize::MAX,
            frame: Frame::new(program, 0, 0, geometry),
            frames: vec![None],
            spare_frames: vec![Vec::new(); program.functions.len()],
            groups: Vec::new(),
            kept: 0,
            alive: LaneSet::default(),
            barriers: Vec::new(),
            interval: None,
            exchanges: [0; 32],
            cluster,
            awaited: Vec::new(),
            local: None,
            clock: 0,
            watchdog: Watchdog::default(),
            faults: Vec::new(),
            dropped: Vec::new(),
            last_error: Vec::new(),
            printed: Vec::new(),
            tainted: false,
            followed: 0,
            watched: false,
            interprets: false,
            streak: (0, 0),
            provenance: Provenance::default(),
        }
    }

    /// Puts all threads at the kernel's start.
    pub fn restart(&mut self, threads: &LaneSet, geometry: &Geometry) {
        self.switch_frame(0);
        self.alive.clone_from(threads);
        self.frame.lanes.clone_from(threads);
        self.activate(threads, geometry);
        (self.pc, self.rendezvous, self.clock, self.kept) = (0, usize::MAX, 0, 0);
        let frame = &mut *self.frame;
        frame.function.live[0].iter().for_each(|reg| frame.registers.reset(reg as u32, Affine::default()));
        self.barriers.clear();
        (self.interval, self.exchanges) = (Some(0), [0; 32]);
        self.dropped.clear();
        self.last_error.clear();
        self.watchdog.restart();
        (self.interprets, self.streak) = (false, (0, 0));
        self.forget_taints();
    }

    #[inline]
    pub fn forget_taints(&mut self) {
        if std::mem::take(&mut self.tainted) {
            self.frame.taints.clear();
            self.followed = 0;
            self.provenance = Provenance::default();
        }
    }

    #[inline]
    pub fn activate(&mut self, lanes: &LaneSet, geometry: &Geometry) {
        Rc::make_mut(&mut self.active).clone_from(lanes);
        self.extent = geometry.extent(lanes);
    }
}
