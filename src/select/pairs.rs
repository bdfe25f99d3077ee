//! Selects the values that are pairs of vectors, with one 256-bit instruction where there is one.

use super::Selector;
use crate::analysis::memory::{self, Touch};
use crate::cfg::Block;
use crate::dag::{Access, Graph, Node, Op, Value};
use crate::machine::Operand::{Def, Imm, Mem, Use};
use crate::machine::{Effect, Form, Inst, Kind, Reg};
use crate::types::Type;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::entity::EntitySet;
use iced_x86::Code::{self, *};
use rustc_hash::FxHashMap;

/// How many nodes may stand between the parts of one access.
const REACH: usize = 64;

#[derive(Default)]
pub struct Pairs {
    members: EntitySet<Value>,
    /// The pairs that are one load, and the stores of an upper half that write the lower too.
    whole: EntitySet<Value>,
    /// What those make needless.
    absorbed: EntitySet<Value>,
    /// The pairs made of two copies of a vector, each with the block that asked for it.
    copies: FxHashMap<Value, (Block, Reg)>,
    /// The registers that the node being selected reads for its operands.
    stand_ins: Vec<(Value, Reg)>,
}

impl Pairs {
    pub fn find(graph: &Graph) -> Pairs {
        let mut pairs = Pairs::default();
        if !graph.has_pairs() {
            return pairs;
        }
        let is_source = |&value: &Value| {
            graph.op(value) == Op::Pair
                || graph.op(value) == Op::MaskedLoad && graph.node(value).imm == 32
        };
        let sources = Vec::from_iter(graph.all_nodes().filter(is_source));
        let mut pending = sources.clone();
        while let Some(value) = pending.pop() {
            if pairs.members.insert(value) {
                let goes_on =
                    |&user: &Value| !is_half(graph, user) && graph.op(user) != Op::MaskedStore;
                pending.extend(graph.users(value).filter(goes_on));
            }
        }
        pairs.whole.extend(
            sources
                .iter()
                .copied()
                .filter(|&source| is_one_load(graph, source)),
        );
        for value in graph.all_nodes() {
            let is_taken = |user| pairs.whole.contains(user) && graph.op(user) == Op::Pair;
            // A load that nothing uses is there for its trap.
            let is_used_load = graph.op(value) == Op::Load && graph.uses(value) > 0;
            if is_used_load && graph.users(value).all(is_taken) {
                pairs.absorbed.insert(value);
            } else if let Some(upper) = store_of_upper_half(graph, value) {
                pairs.whole.insert(upper);
                let halves = [value, upper].map(|store| graph.args(store)[0]);
                pairs
                    .absorbed
                    .extend(halves.into_iter().filter(|&half| graph.uses(half) == 1));
                pairs.absorbed.insert(value);
            }
        }
        pairs
    }

    pub fn contains(&self, value: Value) -> bool {
        self.members.contains(value)
    }

    #[inline]
    pub fn stand_in(&self, value: Value) -> Option<Reg> {
        let found = self.stand_ins.iter().find(|entry| entry.0 == value);
        found.map(|entry| entry.1)
    }
}

/// The next access, if this one stores the lower half of a pair and that the upper, beside it.
fn store_of_upper_half(graph: &Graph, lower: Value) -> Option<Value> {
    let stored = |store, half| {
        let value = graph.args(store)[0];
        (graph.op(store) == Op::Store && graph.op(value) == half).then(|| graph.args(value)[0])
    };
    let pair = stored(lower, Op::LowerHalf)?;
    let mut later = graph.nodes_from(lower).skip(1).take(REACH);
    let upper = later.find(|&value| !matches!(memory::touch(graph, value), Touch::Nothing))?;
    let is_at_hand = is_undisturbed(graph, graph.args(lower)[0], upper, &[Op::Intrinsic]);
    (stored(upper, Op::UpperHalf) == Some(pair) && are_adjacent(graph, lower, upper) && is_at_hand)
        .then_some(upper)
}

fn is_half(graph: &Graph, value: Value) -> bool {
    matches!(graph.op(value), Op::LowerHalf | Op::UpperHalf)
}

/// Whether `last` follows closely in the same block, with none of these operations in between.
fn is_undisturbed(graph: &Graph, first: Value, last: Value, barred: &[Op]) -> bool {
    let near = graph.nodes_from(first).take(REACH);
    near.take_while(|&value| !barred.contains(&graph.op(value)))
        .any(|value| value == last)
}

fn is_one_load(graph: &Graph, pair: Value) -> bool {
    let [lower, upper, _] = graph.args(pair);
    let can_wait = |load| {
        graph.op(load) == Op::Load
            && is_undisturbed(
                graph,
                load,
                pair,
                &[Op::Store, Op::MaskedStore, Op::Intrinsic],
            )
    };
    graph.op(pair) == Op::Pair
        && can_wait(lower)
        && can_wait(upper)
        && are_adjacent(graph, lower, upper)
}

fn are_adjacent(graph: &Graph, lower: Value, upper: Value) -> bool {
    let [first, second] = [lower, upper].map(|access| {
        let (pointer, how) = (
            memory::address(graph, access),
            graph.node(access).imm::<Access>(),
        );
        let (node, none) = (graph.node(pointer), crate::dag::NOTHING);
        let (shift, disp) = node.imm_pair::<u64, u64>();
        let index = if graph.constant(node.args[1]) == Some(0) {
            none
        } else {
            node.args[1]
        };
        let (mode, disp) = match node.op {
            Op::Address => ((node.args[0], index, shift), disp as i32),
            _ => ((pointer, none, 0), 0),
        };
        let fits = how.trap.is_none() && graph.ty(access).bytes() == 16;
        fits.then_some((mode, i64::from(disp) + i64::from(how.offset)))
    });
    first.is_some() && first.map(|(mode, start)| (mode, start + 16)) == second
}

impl Selector<'_> {
    /// Selects a node if it is a pair or reads one, and returns whether it does.
    pub(super) fn select_for_pairs(&mut self, value: Value) -> CodegenResult<bool> {
        let node = self.graph.node(value);
        let [a, b, _] = node.args;
        match node.op {
            _ if self.pairs.absorbed.contains(value) => {}
            Op::Intrinsic => {
                self.pairs.copies.clear();
                return Ok(false);
            }
            Op::Pair | Op::Store if self.pairs.whole.contains(value) => {
                self.whole_access(value, &node)?
            }
            Op::Pair => self.selected[value].reg = Some(self.pair_of(a, b)?),
            Op::LowerHalf | Op::UpperHalf => {
                self.selected[value].reg = Some(self.half_of(value, &node)?)
            }
            Op::MaskedLoad | Op::MaskedStore => return Ok(false),
            _ if !self.pairs.contains(value) => return Ok(false),
            _ if !node.ty.is_vector() => return Err(self.fault(value, "reads a pair")),
            _ => self.selected[value].reg = Some(self.on_pairs(value, &node)?),
        }
        Ok(true)
    }

    fn whole_access(&mut self, value: Value, node: &Node) -> CodegenResult<()> {
        let [a, b, _] = node.args;
        let inst = if node.op == Op::Pair {
            let (pointer, access) = (self.graph.args(a)[0], self.graph.node(a).imm::<Access>());
            let address = self.address_of(pointer, access.offset)?;
            let operands = [Def(self.define(value, Type::Pair)), Mem(address)];
            Inst {
                effect: Effect::Load(self.mem_flags(access)),
                ..Inst::new(Kind::Load(Type::Pair), operands)
            }
        } else {
            let access: Access = node.imm();
            let mut address = self.address_of(b, access.offset)?;
            address.disp -= 16;
            let operands = [Mem(address), Use(self.pair_reg(self.graph.args(a)[0])?)];
            Inst {
                effect: Effect::Store(self.mem_flags(access)),
                ..Inst::new(Kind::Store(Type::Pair), operands)
            }
        };
        self.push(value, inst);
        Ok(())
    }

    /// The register of a pair, or else one with the vector in both halves. That is made before
    /// the loop, unless a call would destroy it there.
    pub(super) fn pair_reg(&mut self, value: Value) -> CodegenResult<Reg> {
        let (graph, here) = (self.graph, self.out.block);
        match self.pairs.copies.get(&value) {
            _ if self.pairs.contains(value) => return self.reg(value),
            Some(&(block, reg)) if block == here => return Ok(reg),
            _ => {}
        }
        let pair = self.out.new_reg(Type::Pair);
        let inst = match graph.constant(value) {
            Some(bits) => Inst::new(
                Kind::Constant(self.out.function.paired_constant(bits)),
                [Def(pair)],
            ),
            None => {
                let vector = Use(self.reg(value)?);
                Inst::real(
                    VEX_Vinserti128_ymm_ymm_xmmm128_imm8,
                    [Def(pair), vector, vector, Imm(1)],
                )
            }
        };
        let is_quiet = |block| {
            graph
                .nodes(block)
                .all(|value| graph.op(value) != Op::Intrinsic)
        };
        let header = graph.cfg[here].loop_header.filter(|&header| {
            graph.cfg.loop_size(header) <= 2
                && !graph.cfg.loop_contains(header, graph.block(value))
                && graph.cfg.loop_blocks(header).all(is_quiet)
        });
        let entry = header.and_then(|header| {
            graph.cfg[header]
                .idom
                .filter(|&above| graph.cfg[above].succs[..] == [header])
        });
        match entry {
            Some(above) => {
                let insts = &mut self.out.function.blocks[above].insts;
                insts.insert(insts.len() - 1, inst);
            }
            None => self.out.push(inst),
        }
        self.pairs.copies.insert(value, (here, pair));
        Ok(pair)
    }

    fn computed(&mut self, code: Code, ty: Type, inputs: &[Reg], imm: Option<i32>) -> Reg {
        let result = self.out.new_reg(ty);
        let operands = [Def(result)]
            .into_iter()
            .chain(inputs.iter().map(|&reg| Use(reg)));
        self.out
            .push(Inst::real(code, operands.chain(imm.map(Imm))));
        result
    }

    fn joined(&mut self, halves: [Reg; 2]) -> Reg {
        self.computed(
            VEX_Vinserti128_ymm_ymm_xmmm128_imm8,
            Type::Pair,
            &halves,
            Some(1),
        )
    }

    fn upper(&mut self, pair: Reg) -> Reg {
        self.computed(
            VEX_Vextracti128_xmmm128_ymm_imm8,
            Type::I8X16,
            &[pair],
            Some(1),
        )
    }

    fn pair_of(&mut self, lower: Value, upper: Value) -> CodegenResult<Reg> {
        let halves = [self.reg(lower)?, self.reg(upper)?];
        Ok(self.joined(halves))
    }

    fn half_of(&mut self, half: Value, node: &Node) -> CodegenResult<Reg> {
        let (graph, pair) = (self.graph, self.reg(node.args[0])?);
        // A register of its own keeps the pair from living across a call.
        let is_near = |user| {
            graph.op(user) != Op::Param && is_undisturbed(graph, half, user, &[Op::Intrinsic])
        };
        let is_spent = graph
            .users(half)
            .all(|user| matches!(graph.op(user), Op::Store | Op::Pair) && is_near(user));
        Ok(match node.op {
            _ if !self.pairs.contains(node.args[0]) => pair,
            Op::UpperHalf => self.upper(pair),
            _ if is_spent => pair,
            _ => {
                let lower = self.out.new_reg(node.ty);
                self.out
                    .push(Inst::new(Kind::Copy, [Def(lower), Use(pair)]));
                lower
            }
        })
    }

    fn on_pairs(&mut self, value: Value, node: &Node) -> CodegenResult<Reg> {
        const QUARTERS: Code = VEX_Vpermq_ymm_ymmm256_imm8;
        let (graph, [a, b, _]) = (self.graph, node.args);
        let form = Form::for_op(self.job.target, node.op, node.ty, graph.ty(a));
        let has_count = matches!(node.op, Op::Psll | Op::Psrl | Op::Psra);
        let doubled = form
            .and_then(|form| form.doubled)
            .filter(|&code| self.job.target.supports(code));
        let widening = match node.op {
            Op::FvpromoteLow => VEX_Vcvtps2pd_ymm_xmmm128,
            Op::Cvtdq2pd => VEX_Vcvtdq2pd_ymm_xmmm128,
            Op::Fvdemote => {
                let wide = self.reg(a)?;
                let packed = self.computed(VEX_Vcvtpd2ps_xmm_ymmm256, Type::Pair, &[wide], None);
                return Ok(self.computed(QUARTERS, Type::Pair, &[packed], Some(0b10_01_10_00)));
            }
            _ => match doubled.filter(|_| !has_count || !self.pairs.contains(b) && a != b) {
                Some(code) => return self.doubled(value, node, code, has_count),
                None => return self.by_halves(value, node),
            },
        };
        let narrow = self.reg(a)?;
        let packed = self.computed(QUARTERS, Type::I8X16, &[narrow], Some(0b10_00));
        Ok(self.computed(widening, Type::Pair, &[packed], None))
    }

    fn doubled(
        &mut self,
        value: Value,
        node: &Node,
        code: Code,
        has_count: bool,
    ) -> CodegenResult<Reg> {
        let vectors = &node.operands()[..if has_count { 1 } else { node.operands().len() }];
        let mut stand_ins = Vec::new();
        for &operand in vectors
            .iter()
            .filter(|&&operand| self.graph.ty(operand).in_xmm())
        {
            stand_ins.push((operand, self.pair_reg(operand)?));
        }
        let result = self.select_with(value, stand_ins)?;
        self.out.function.widen_reg(result, Type::Pair);
        let position = self.selected[value].inst as usize;
        let inst = &mut self.out.function.blocks[self.out.block].insts[position];
        inst.kind = Kind::Real(code);
        if let (Op::Blend, 4, Some(Imm(lanes))) =
            (node.op, node.ty.lanes(), inst.operands.last_mut())
        {
            *lanes = ((*lanes & 0xf) * 0x11) as i8 as i32;
        }
        Ok(result)
    }

    fn by_halves(&mut self, value: Value, node: &Node) -> CodegenResult<Reg> {
        let (mut lowers, mut uppers) = (Vec::new(), Vec::new());
        for &operand in node.operands() {
            if self.pairs.contains(operand) {
                let pair = self.reg(operand)?;
                lowers.push((operand, pair));
                uppers.push((operand, self.upper(pair)));
            }
        }
        let halves = [
            self.select_with(value, lowers)?,
            self.select_with(value, uppers)?,
        ];
        Ok(self.joined(halves))
    }

    fn select_with(&mut self, value: Value, stand_ins: Vec<(Value, Reg)>) -> CodegenResult<Reg> {
        self.pairs.stand_ins = stand_ins;
        self.select_single(value)?;
        self.pairs.stand_ins.clear();
        self.reg(value)
    }
}
