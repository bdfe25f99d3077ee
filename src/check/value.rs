//! What a register or a place in memory is known to hold, and what an operand must hold.

use crate::machine::Reg;
use smallvec::SmallVec;

/// A value of the selected function. Instructions that compute the same share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Name {
    /// The last block that it depends on. Once that block runs again, the name means another value.
    pub home: u32,
    pub number: u32,
}

/// Bytes that are not known as numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Root {
    /// An address on the stack, from the return address.
    Stack(i64),
    /// The address of a symbol, and an offset.
    Symbol(u32, i64),
    /// The address of one of the function's tables of data.
    Table(u32),
    ReturnAddress,
    /// What the caller left in this register.
    Saved(Reg),
    Name(Name),
}

impl Root {
    /// An address as a fixed origin and the distance from that.
    pub fn split(self) -> Option<(Root, i64)> {
        match self {
            Root::Stack(offset) => Some((Root::Stack(0), offset)),
            Root::Symbol(symbol, offset) => Some((Root::Symbol(symbol, 0), offset)),
            _ => None,
        }
    }

    /// The inverse of [`Root::split`].
    pub fn at(self, offset: i64) -> Root {
        match self {
            Root::Symbol(symbol, _) => Root::Symbol(symbol, offset),
            _ => Root::Stack(offset),
        }
    }

    pub fn home(self) -> u32 {
        match self {
            Root::Name(name) => name.home,
            _ => 0,
        }
    }
}

/// The bytes that are known as numbers, in each half of a 256-bit register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub struct Known {
    mask: [u128; 2],
    bits: [u128; 2],
}

fn low_mask(bytes: u8) -> [u128; 2] {
    match bytes {
        ..16 => [(1 << (8 * bytes)) - 1, 0],
        16..32 => [u128::MAX, (1 << (8 * (bytes - 16))) - 1],
        _ => [u128::MAX; 2],
    }
}

impl Known {
    pub const NOTHING: Known = Known {
        mask: [0; 2],
        bits: [0; 2],
    };

    pub fn exactly(bits: [u128; 2], bytes: u8) -> Known {
        let mask = [u128::MAX; 2];
        Known { mask, bits }.low(bytes)
    }

    pub fn integer(value: i64, bytes: u8) -> Known {
        Known::exactly([value as u128, 0], bytes)
    }

    fn within(self, [low, high]: [u128; 2]) -> Known {
        Known {
            mask: [self.mask[0] & low, self.mask[1] & high],
            bits: [self.bits[0] & low, self.bits[1] & high],
        }
    }

    pub fn low(self, bytes: u8) -> Known {
        self.within(low_mask(bytes))
    }

    /// These low bytes, and above them those of `upper`.
    pub fn below(self, bytes: u8, upper: Known) -> Known {
        let mask = low_mask(bytes);
        let (low, high) = (self.within(mask), upper.within([!mask[0], !mask[1]]));
        Known {
            mask: [low.mask[0] | high.mask[0], low.mask[1] | high.mask[1]],
            bits: [low.bits[0] | high.bits[0], low.bits[1] | high.bits[1]],
        }
    }

    pub fn zero_extended(self, from: u8, to: u8) -> Known {
        self.below(from, Known::exactly([0; 2], to))
    }

    /// The low bytes as a number, if all are known.
    pub fn number(&self, bytes: u8) -> Option<u128> {
        let mask = low_mask(bytes)[0];
        (self.mask[0] & mask == mask).then_some(self.bits[0] & mask)
    }

    fn implies(&self, other: &Known) -> bool {
        other.mask[0] & (!self.mask[0] | (self.bits[0] ^ other.bits[0])) == 0
            && other.mask[1] & (!self.mask[1] | (self.bits[1] ^ other.bits[1])) == 0
    }

    /// Whole bytes go at once, so that a loop's counter is given up in few passes.
    fn meet(self, other: Known) -> Known {
        let agreed = |half: usize| {
            let mut unknown = !(self.mask[half] & other.mask[half]);
            unknown |= self.bits[half] ^ other.bits[half];
            unknown |= unknown >> 4;
            unknown |= unknown >> 2;
            unknown |= unknown >> 1;
            !((unknown & (u128::MAX / 0xff)) * 0xff)
        };
        self.within([agreed(0), agreed(1)])
    }
}

/// What the selected function means by a register. Any byte that this leaves out may be anything.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Want {
    /// This many low bytes are those of the root.
    pub root: Option<(Root, u8)>,
    pub known: Known,
}

impl Want {
    pub const ANYTHING: Want = Want::constant(Known::NOTHING);

    pub const fn constant(known: Known) -> Want {
        Want { root: None, known }
    }

    pub fn of(root: Root, bytes: u8) -> Want {
        Want {
            root: Some((root, bytes)),
            known: Known::NOTHING,
        }
    }

    pub fn named(name: Name, bytes: u8) -> Want {
        Want::of(Root::Name(name), bytes)
    }

    pub fn low(self, bytes: u8) -> Want {
        Want {
            root: self.root.map(|(root, own)| (root, own.min(bytes))),
            known: self.known.low(bytes),
        }
    }

    pub fn zero_extended(self, from: u8, to: u8) -> Want {
        Want {
            known: self.known.zero_extended(from, to),
            ..self.low(from)
        }
    }
}

/// Everything that is known of a place.
#[derive(Default, Debug)]
pub struct Value {
    /// In order, each with the number of low bytes that agree with it.
    roots: SmallVec<[(Root, u8); 2]>,
    pub known: Known,
}

impl Clone for Value {
    /// Many parameters can start as one value, so the roots are copied in one piece.
    fn clone(&self) -> Value {
        Value {
            roots: SmallVec::from_slice(&self.roots),
            known: self.known,
        }
    }
}

impl Value {
    pub fn constant(known: Known) -> Value {
        let roots = SmallVec::new();
        Value { roots, known }
    }

    pub fn of(root: Root, bytes: u8) -> Value {
        let mut value = Value::default();
        value.roots.push((root, bytes));
        value
    }

    pub fn roots(&self) -> &[(Root, u8)] {
        &self.roots
    }

    fn position(&self, root: Root) -> Result<usize, usize> {
        self.roots.binary_search_by(|entry| entry.0.cmp(&root))
    }

    pub fn has(&self, root: Root, bytes: u8) -> bool {
        match self.roots() {
            [only] => only.1 >= bytes && only.0 == root,
            roots => self.position(root).is_ok_and(|at| roots[at].1 >= bytes),
        }
    }

    pub fn holds(&self, want: &Want) -> bool {
        let rooted = match want.root {
            Some((root, bytes)) => self.has(root, bytes),
            None => true,
        };
        rooted && self.known.implies(&want.known)
    }

    pub fn add(&mut self, root: Root, bytes: u8) {
        if self.roots.last().is_none_or(|last| last.0 < root) {
            return self.roots.push((root, bytes));
        }
        match self.position(root) {
            Ok(at) => self.roots[at].1 = self.roots[at].1.max(bytes),
            Err(at) => self.roots.insert(at, (root, bytes)),
        }
    }

    /// Adds the roots of a value that is equal to this one.
    pub fn include(&mut self, equal: &Value) {
        for &(root, bytes) in equal.roots() {
            self.add(root, bytes);
        }
    }

    pub fn low(&self, bytes: u8) -> Value {
        let mut roots: SmallVec<[(Root, u8); 2]> = SmallVec::from_slice(&self.roots);
        for entry in &mut roots[..] {
            entry.1 = entry.1.min(bytes);
        }
        let known = self.known.low(bytes);
        Value { roots, known }
    }

    /// The place on the stack that all eight bytes point to.
    pub fn stack_offset(&self) -> Option<i64> {
        match self.roots.first() {
            Some(&(Root::Stack(offset), 8..)) => Some(offset),
            _ => None,
        }
    }

    pub fn latest_home(&self) -> u32 {
        self.roots.last().map_or(0, |entry| entry.0.home())
    }

    /// Without the names that depend on this block or a later one.
    pub fn before(&self, block: u32) -> Value {
        let kept = self.roots.partition_point(|entry| entry.0.home() < block);
        Value {
            roots: SmallVec::from_slice(&self.roots[..kept]),
            known: self.known,
        }
    }

    /// What holds of both, or `None` if that is all that is known of `self`.
    pub fn meet(&self, other: &Value) -> Option<Value> {
        let agrees = |&(root, bytes): &(Root, u8)| other.has(root, bytes);
        let is_longer = self.roots.len() > other.roots.len();
        if !is_longer && other.known.implies(&self.known) && self.roots.iter().all(agrees) {
            return None;
        }
        let (few, many) = if is_longer {
            (other, self)
        } else {
            (self, other)
        };
        let shared = |&(root, bytes): &(Root, u8)| {
            let theirs = many.roots[many.position(root).ok()?].1;
            Some((root, bytes.min(theirs)))
        };
        Some(Value {
            roots: few.roots.iter().filter_map(shared).collect(),
            known: self.known.meet(other.known),
        })
    }
}
