//! Vector clocks over a whole grid. They are immutable and share their parts, so passing one on costs little however
//! many blocks it covers.

use super::transits::FIRST_AGENT;
use smallvec::SmallVec;
use std::rc::Rc;

/// Keys from here on stand for whole warps; those below, for threads.
pub(crate) const FIRST_WARP: u16 = 1024;

/// What is known of one block: the accesses made before certain times.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct View {
    pub everyone: u64,
    /// Sorted. Those of threads and warps are all later than `everyone`, which says nothing of agents.
    pub some: SmallVec<[(u16, u64); 2]>,
}

impl View {
    fn covers(&self, thread: usize, time: u64) -> bool {
        let later =
            |key: u16| self.some.binary_search_by_key(&key, |entry| entry.0).is_ok_and(|at| time < self.some[at].1);
        if thread >= FIRST_AGENT.into() {
            return later(thread as u16);
        }
        time < self.everyone || later(thread as u16) || later(FIRST_WARP + thread as u16 / 32)
    }

    /// Whether absorbing `other` would change nothing.
    fn includes(&self, other: &Self) -> bool {
        let mut mine = self.some.iter().peekable();
        let is_known = |&(key, time): &(u16, u64)| {
            while mine.next_if(|own| own.0 < key).is_some() {}
            key < FIRST_AGENT && time <= self.everyone || mine.peek().is_some_and(|own| own.0 == key && own.1 >= time)
        };
        other.everyone <= self.everyone && other.some.iter().all(is_known)
    }

    pub fn absorb(&mut self, other: &Self) {
        self.everyone = self.everyone.max(other.everyone);
        for &(key, time) in &other.some {
            match self.some.binary_search_by_key(&key, |entry| entry.0) {
                Ok(at) => self.some[at].1 = self.some[at].1.max(time),
                Err(at) => self.some.insert(at, (key, time)),
            }
        }
        self.some.retain(|entry| entry.1 > self.everyone || entry.0 >= FIRST_AGENT);
    }
}

const DIGIT_BITS: u32 = 3;
const FAN: usize = 1 << DIGIT_BITS;

enum Node {
    Block(View),
    /// Indexed by a digit of the block's number, from `shift` up.
    Branch {
        shift: u32,
        children: [Knowledge; FAN],
    },
}

/// All knowledge in one launch has the same height.
#[derive(Clone, Default)]
pub(crate) struct Knowledge(Option<Rc<Node>>);

/// Tells many threads the same news. Those that knew the same before share what they know after.
pub(crate) struct Lesson<'a> {
    news: &'a Knowledge,
    before: Knowledge,
    after: Knowledge,
}

impl<'a> Lesson<'a> {
    pub fn new(news: &'a Knowledge) -> Self {
        Self { news, before: Knowledge::default(), after: news.clone() }
    }

    pub fn give(&mut self, known: &mut Knowledge) {
        if !known.is(&self.before) {
            (self.before, self.after) = (known.clone(), known.clone());
            self.after.absorb(self.news);
        }
        known.clone_from(&self.after);
    }
}

impl Knowledge {
    pub fn of_block(view: View, block: u64, blocks: u64) -> Self {
        let digits = (u64::BITS - (blocks - 1).leading_zeros()).div_ceil(DIGIT_BITS);
        (0..digits).map(|digit| digit * DIGIT_BITS).fold(Self(Some(Rc::new(Node::Block(view)))), |child, shift| {
            let mut children: [Self; FAN] = Default::default();
            children[(block >> shift) as usize % FAN] = child;
            Self(Some(Rc::new(Node::Branch { shift, children })))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    #[inline]
    pub fn covers(&self, block: u64, thread: usize, time: u64) -> bool {
        let mut node = self.0.as_deref();
        while let Some(Node::Branch { shift, children }) = node {
            node = children[(block >> shift) as usize % FAN].0.as_deref();
        }
        matches!(node, Some(Node::Block(view)) if view.covers(thread, time))
    }

    #[inline]
    pub fn absorb(&mut self, other: &Self) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    /// Gives back one of the two if it holds the other, which keeps later joins short.
    fn joined(&self, other: &Self) -> Self {
        let node = match (self.0.as_deref(), other.0.as_deref()) {
            _ if self.is(other) => return self.clone(),
            (Some(Node::Block(mine)), Some(Node::Block(theirs))) => {
                if theirs.includes(mine) {
                    return other.clone();
                } else if mine.includes(theirs) {
                    return self.clone();
                }
                let mut view = mine.clone();
                view.absorb(theirs);
                Node::Block(view)
            }
            (Some(Node::Branch { shift, children: mine }), Some(Node::Branch { children: theirs, .. })) => {
                let children: [Self; FAN] = std::array::from_fn(|digit| mine[digit].joined(&theirs[digit]));
                let same = |known: &[Self; FAN]| children.iter().zip(known).all(|(new, old)| new.is(old));
                if same(theirs) || same(mine) {
                    return if same(theirs) { other } else { self }.clone();
                }
                Node::Branch { shift: *shift, children }
            }
            (None, _) => return other.clone(),
            _ => return self.clone(),
        };
        Self(Some(Rc::new(node)))
    }
}
