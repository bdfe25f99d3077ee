//! Follows bytes back through the nodes that only move them.

use super::Moves;
use crate::analysis::Facts;
use crate::dag::{Graph, NOTHING, Value};
use crate::shuffle::positions::ALL_BYTES;
use crate::shuffle::{Kind, Pick};
use std::ops::Deref;

/// The most nodes that bytes are followed through. That crosses a vector built lane by lane.
pub const MAX_STEPS: usize = 24;

/// Where one byte comes from. A value may be a scalar.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    /// Nobody asked.
    Any,
    Constant(u8),
    Byte(Value, u8),
    /// Eight copies of that byte's top bit.
    Sign(Value, u8),
}

impl Origin {
    #[inline]
    pub fn value(self) -> Option<Value> {
        match self {
            Origin::Byte(value, _) | Origin::Sign(value, _) => Some(value),
            Origin::Any | Origin::Constant(_) => None,
        }
    }

    /// The same byte in terms of its value's operands, if that only moves it.
    pub fn step(self, graph: &Graph, facts: &mut Facts) -> Option<Origin> {
        let moves = Moves::of(graph, facts, self.value()?)?;
        Some(self.through(graph, &moves)).filter(|&origin| origin != Origin::Any)
    }

    /// The same byte, followed as far back as it goes.
    pub fn trace(self, graph: &Graph, facts: &mut Facts) -> Origin {
        let steps = std::iter::successors(Some(self), |origin| origin.step(graph, facts));
        steps.take(MAX_STEPS).last().unwrap_or(self)
    }

    #[inline]
    fn sign(self) -> Origin {
        match self {
            Origin::Byte(value, index) => Origin::Sign(value, index),
            Origin::Constant(byte) => Origin::Constant((byte as i8 >> 7) as u8),
            other => other,
        }
    }

    #[inline]
    fn of(graph: &Graph, value: Value, index: usize) -> Origin {
        match graph.constant(value) {
            Some(bits) => Origin::Constant((bits >> (8 * index)) as u8),
            None => Origin::Byte(value, index as u8),
        }
    }

    /// `moves` are those of this byte's value. A byte that it computes gives [`Origin::Any`].
    #[inline(always)]
    fn through(self, graph: &Graph, moves: &Moves) -> Origin {
        let pick = match self {
            Origin::Byte(_, index) => moves.picks[index.into()],
            Origin::Sign(_, index) => moves.picks[index.into()].sign(),
            other => return other,
        };
        Origin::picked(graph, moves, pick)
    }

    #[inline(always)]
    fn picked(graph: &Graph, moves: &Moves, pick: Pick) -> Origin {
        let byte = |number: usize| match moves.operands.get(number / 16) {
            Some(&operand) => Origin::of(graph, operand, number % 16),
            // Only `Moves::ONES` is a byte of neither operand.
            None => Origin::Constant(0xff),
        };
        match pick.kind() {
            Kind::Byte(number) => byte(number),
            Kind::Sign(number) => byte(number).sign(),
            Kind::Zero => Origin::Constant(0),
            Kind::Unknown => Origin::Any,
        }
    }
}

/// Consecutive bytes of one value.
#[derive(Clone, Copy)]
pub struct Run {
    pub value: Value,
    pub start: u32,
    pub length: u32,
}

impl Run {
    /// The longest run that these bytes start with.
    pub fn leading(bytes: &[Origin]) -> Option<Run> {
        let Origin::Byte(value, start) = *bytes.first()? else {
            return None;
        };
        let run = (start..)
            .zip(bytes)
            .take_while(|&(i, &byte)| byte == Origin::Byte(value, i));
        Some(Run {
            value,
            start: start.into(),
            length: run.count() as u32,
        })
    }

    /// The run that all these bytes are.
    pub fn whole(bytes: &[Origin]) -> Option<Run> {
        Run::leading(bytes).filter(|run| run.length as usize == bytes.len())
    }
}

/// Where each byte of a vector comes from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Origins {
    bytes: [Origin; 16],
    sources: [Value; 16],
    source_count: usize,
}

impl Origins {
    #[inline]
    pub fn from_fn(mut origin: impl FnMut(usize) -> Origin) -> Origins {
        let mut origins = Origins {
            bytes: [Origin::Any; 16],
            sources: [NOTHING; 16],
            source_count: 0,
        };
        let mut last = NOTHING;
        for i in 0..16 {
            origins.bytes[i] = origin(i);
            if let Some(value) = origins.bytes[i].value()
                && std::mem::replace(&mut last, value) != value
                && origins.sources().iter().all(|&source| source != value)
            {
                origins.sources[origins.source_count] = value;
                origins.source_count += 1;
            }
        }
        origins
    }

    /// The bytes of a value itself.
    pub fn of(graph: &Graph, value: Value) -> Origins {
        Origins::from_fn(|i| Origin::of(graph, value, i))
    }

    /// These bytes of a value in terms of its operands, if it only moves them.
    pub fn of_operands(
        graph: &Graph,
        facts: &mut Facts,
        value: Value,
        positions: u16,
    ) -> Option<Origins> {
        let moves = Moves::of(graph, facts, value).filter(|moves| moves.cover(positions))?;
        Some(Origins::moved(graph, &moves, positions))
    }

    /// What a node with these moves has at these positions.
    pub fn moved(graph: &Graph, moves: &Moves, positions: u16) -> Origins {
        let picks = moves.picks.with(!positions, Pick::ANY);
        Origins::from_fn(|i| Origin::picked(graph, moves, picks[i]))
    }

    /// The values that bytes come from, in order of appearance.
    #[inline]
    pub fn sources(&self) -> &[Value] {
        &self.sources[..self.source_count]
    }

    /// The bytes of `source` that are used.
    pub fn used(&self, source: Value) -> u16 {
        self.iter().fold(0, |set, origin| match *origin {
            Origin::Byte(value, i) | Origin::Sign(value, i) if value == source => set | 1 << i,
            _ => set,
        })
    }

    /// The same bytes in terms of the operands of `source`, if it only moves those that are used.
    pub fn through(&self, graph: &Graph, facts: &mut Facts, source: Value) -> Option<Origins> {
        let moves = Moves::of(graph, facts, source)?;
        let is_moved = moves.cover(ALL_BYTES) || moves.cover(self.used(source));
        is_moved.then(|| {
            Origins::from_fn(|i| match self[i].value() == Some(source) {
                true => self[i].through(graph, &moves),
                false => self[i],
            })
        })
    }

    /// Looks through one of the sources, if any only moves bytes.
    pub fn step(&self, graph: &Graph, facts: &mut Facts) -> Option<Origins> {
        (self.sources().iter()).find_map(|&source| self.through(graph, facts, source))
    }

    /// The same bytes, followed as far back as they go, whatever else uses the nodes between.
    pub fn trace(mut self, graph: &Graph, facts: &mut Facts) -> Origins {
        for _ in 1..MAX_STEPS {
            match self.step(graph, facts) {
                Some(earlier) => self = earlier,
                None => break,
            }
        }
        self
    }

    /// The same bytes of other values.
    pub fn renamed(&self, graph: &Graph, rename: impl Fn(Value) -> Value) -> Origins {
        Origins::from_fn(|at| match self[at] {
            Origin::Byte(value, i) => Origin::of(graph, rename(value), i.into()),
            Origin::Sign(value, i) => Origin::of(graph, rename(value), i.into()).sign(),
            other => other,
        })
    }

    /// Whether no dword has bytes from two values.
    pub fn keeps_dwords_apart(&self) -> bool {
        self.chunks(4).all(|dword| {
            let mut values = dword.iter().filter_map(|origin| origin.value());
            values
                .next()
                .is_none_or(|first| values.all(|value| value == first))
        })
    }
}

impl Deref for Origins {
    type Target = [Origin; 16];

    #[inline]
    fn deref(&self) -> &[Origin; 16] {
        &self.bytes
    }
}
