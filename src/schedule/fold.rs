//! Folds loads, stores and constants into the instructions that use them.

use super::memory_operand::{Memory, fold_destination, fold_operand, fold_result};
use super::{Usage, fma, is_barrier, is_pure, mnemonic};
use crate::machine::{Address, Class, Effect, Function, Inst, Kind, Operand, Reg};
use crate::table::Table;
use crate::types::Type;
use iced_x86::Mnemonic;
use smallvec::SmallVec;

/// How many instructions an access may move across.
const REACH: usize = 48;

pub fn run(function: &mut Function, usage: &mut Usage) {
    usage.0.resize(function.reg_count(), 0);
    let mut positions = Table::filled(0, function.reg_count());
    let mut removed = Table::new();
    for block in function.cfg.blocks() {
        if function.blocks[block].insts.len() == 1 {
            continue;
        }
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        for (position, inst) in (0..).zip(&insts) {
            if let Some(reg) = result(inst) {
                positions[reg.index()] = position;
            }
        }
        removed.clear();
        removed.resize(insts.len(), false);
        let mut folder = Folder {
            function,
            usage,
            positions: &positions,
            insts: &mut insts,
            removed: &mut removed,
            in_loop: function.cfg[block].loop_depth > 0,
        };
        // From the bottom up, so that a later load is out of the way of an earlier one.
        for position in (0..folder.insts.len()).rev() {
            folder.visit(position);
        }
        if removed.contains(&true) {
            let mut removed = removed.iter();
            insts.retain(|_| removed.next() == Some(&false));
        }
        function.blocks[block].insts = insts;
    }
}

struct Folder<'a> {
    function: &'a Function,
    usage: &'a mut Usage,
    /// Where each register is defined, in whichever block that is.
    positions: &'a [u32],
    insts: &'a mut [Inst],
    removed: &'a mut [bool],
    in_loop: bool,
}

impl Folder<'_> {
    fn visit(&mut self, position: usize) {
        if self.removed[position] {
            return;
        }
        let inst = &self.insts[position];
        match (&inst.kind, &inst.operands[..]) {
            (Kind::Constant(_), &[Operand::Def(reg)]) if !reg.is_real() => {
                self.removed[position] = self.usage.of(reg) == 0;
            }
            (&Kind::Store(ty), &[Operand::Mem(address), Operand::Use(value)]) => {
                self.store_immediate(position, ty, value);
                self.update_in_place(position, ty, address, value);
                self.store_lane(position, ty, address, value);
            }
            (Kind::Real(_), _) if inst.effect == Effect::None && inst.trap.is_none() => {
                self.fold_source(position);
            }
            _ => {}
        }
    }

    /// The position of the instruction in this block that defines `reg`.
    fn definition(&self, reg: Reg) -> Option<usize> {
        let position = self.positions[reg.index()] as usize;
        let defines = result(self.insts.get(position)?) == Some(reg);
        (defines && !reg.is_real() && !self.removed[position]).then_some(position)
    }

    /// The position of the definition of `reg`, if that is of a kind that may become an operand.
    #[inline]
    fn foldable(&self, reg: Reg) -> Option<usize> {
        let source = self.insts.get(self.positions[reg.index()] as usize)?;
        let may_fold = matches!(source.kind, Kind::Load(_) | Kind::Constant(_))
            || matches!(mnemonic(source), Some(Mnemonic::Movd | Mnemonic::Vmovd));
        may_fold.then(|| self.definition(reg))?
    }

    fn has_one_user(&self, reg: Reg, user: usize) -> bool {
        let count = self.usage.of(reg) as usize;
        count == 1 || count == self.insts[user].uses().filter(|&used| used == reg).count()
    }

    fn between(&self, above: usize, below: usize) -> impl Iterator<Item = &Inst> {
        (above + 1..below)
            .filter(|&at| !self.removed[at])
            .map(|at| &self.insts[at])
    }

    /// The load that defines `reg`, if it may happen at `user` instead.
    fn sinkable_load(&self, reg: Reg, user: usize) -> Option<(usize, Memory)> {
        let position = self.definition(reg)?;
        let load = &self.insts[position];
        let (&Kind::Load(ty), &[_, Operand::Mem(address)]) = (&load.kind, &load.operands[..])
        else {
            return None;
        };
        let (aligned, constant) = match load.effect {
            Effect::Load(flags) => (flags.aligned(), flags.readonly() && load.trap.is_none()),
            Effect::None => (false, load.trap.is_none()),
            Effect::Store(_) | Effect::Barrier => return None,
        };
        let conflicts = |other: &Inst| {
            is_barrier(other)
                || matches!(other.effect, Effect::Store(_)) && !constant
                || load.trap.is_some() && may_fault(other)
        };
        let memory = Memory {
            address,
            bytes: ty.bytes(),
            may_narrow: false,
            aligned,
        };
        (user - position <= REACH
            && self.has_one_user(reg, user)
            && !self.between(position, user).any(conflicts))
        .then_some((position, memory))
    }

    fn fold_source(&mut self, user: usize) {
        let mut sources = SmallVec::<[(usize, Reg); 4]>::new();
        for &operand in &self.insts[user].operands {
            match operand {
                // There is room for one address.
                Operand::Mem(_) => return,
                Operand::Use(reg) | Operand::Modify { input: reg, .. } => {
                    if let Some(position) = self.foldable(reg) {
                        sources.push((position, reg));
                    }
                }
                _ => {}
            }
        }
        sources.sort_unstable();
        if fma::operands(&self.insts[user]).is_some() {
            let mut regs = sources.iter().rev().map(|&(_, reg)| reg);
            let loaded = regs.find(|&reg| self.sinkable_load(reg, user).is_some());
            fma::choose_form(&mut self.insts[user], loaded, |reg| self.usage.of(reg) == 1);
        }
        for &(_, reg) in sources.iter().rev() {
            if let Some((load, memory)) = self.sinkable_load(reg, user)
                && fold_operand(&mut self.insts[user], reg, memory)
            {
                return self.absorb(user, load);
            }
        }
        for &(position, reg) in &sources {
            // A load too narrow for a vector register gets there by way of a general one.
            let source = &self.insts[position];
            if let Some(Mnemonic::Movd | Mnemonic::Vmovd) = mnemonic(source)
                && let [_, Operand::Use(scalar)] = source.operands[..]
                && (self.usage.of(reg), self.usage.of(scalar)) == (1, 1)
                && self.function.class(reg) == Class::Xmm
                && let Some((load, memory)) = self.sinkable_load(scalar, user)
                && memory.bytes <= 4
                && fold_operand(&mut self.insts[user], reg, memory)
            {
                self.removed[position] = true;
                return self.absorb(user, load);
            }
            if let Some(memory) = self.pooled_constant(position, reg)
                && fold_operand(&mut self.insts[user], reg, memory)
            {
                return self.usage.forget(reg);
            }
        }
    }

    /// Gives `user` the effect, the trap and the source location of an access.
    fn absorb(&mut self, user: usize, access: usize) {
        let Inst {
            effect,
            trap,
            source,
            ..
        } = self.insts[access];
        let user = &mut self.insts[user];
        (user.effect, user.trap) = (effect, trap);
        if trap.is_some() {
            user.source = source;
        }
        self.removed[access] = true;
    }

    /// The pool entry of a constant that would be loaded for one use. In a loop the
    /// allocator decides, since there may be a register to keep it in.
    fn pooled_constant(&self, position: usize, reg: Reg) -> Option<Memory> {
        let Kind::Constant(id) = self.insts[position].kind else {
            return None;
        };
        Memory::of_constant(self.function, reg, id)
            .filter(|_| !self.in_loop && self.usage.of(reg) == 1)
    }

    fn store_immediate(&mut self, store: usize, ty: Type, value: Reg) {
        let Some(Kind::Constant(id)) = self.definition(value).map(|at| &self.insts[at].kind) else {
            return;
        };
        let ty = ty.as_int();
        if ty.in_gpr()
            && let Ok(immediate) = i32::try_from(ty.signed(self.function.constants[*id]))
        {
            self.insts[store].kind = Kind::Store(ty);
            self.insts[store].operands[1] = Operand::Imm(immediate);
            self.usage.forget(value);
        }
    }

    /// Has the instruction that extracts a lane store it too.
    fn store_lane(&mut self, store: usize, ty: Type, address: Address, value: Reg) {
        let definition = self.definition(value);
        let Some(extract) = definition.filter(|&at| is_pure(&self.insts[at])) else {
            return;
        };
        if self.usage.of(value) == 1 && fold_result(&mut self.insts[extract], address, ty.bytes()) {
            self.absorb(extract, store);
            self.insts.swap(extract, store);
            self.removed.swap(extract, store);
        }
    }

    /// Turns a load, an operation and a store to the same address into one instruction,
    /// which stands where the operation did and so leaves the flags as they were.
    fn update_in_place(&mut self, store: usize, ty: Type, address: Address, value: Reg) {
        let Some(operation) = self.definition(value) else {
            return;
        };
        if self.usage.of(value) != 1
            || store - operation > REACH
            || !matches!(self.insts[store].effect, Effect::Store(_))
            || !is_pure(&self.insts[operation])
            || !self.between(operation, store).all(is_pure)
        {
            return;
        }
        let mut sources = SmallVec::<[Reg; 4]>::new();
        (self.insts[operation].uses()).for_each(|reg| sources.push(reg));
        for reg in sources {
            if let Some((load, memory)) = self.sinkable_load(reg, operation)
                && (memory.address, memory.bytes) == (address, ty.bytes())
                && self.insts[load].trap == self.insts[store].trap
                && fold_destination(&mut self.insts[operation], reg, memory)
            {
                self.usage.remove(&self.insts[store]);
                let effect = self.insts[store].effect;
                self.absorb(operation, load);
                self.insts[operation].effect = effect;
                self.removed[store] = true;
                return;
            }
        }
    }
}

/// Whatever is folded has its result first.
#[inline]
fn result(inst: &Inst) -> Option<Reg> {
    inst.operands.first()?.def()
}

/// Whether the instruction may trap, or may rely on an earlier trap to make it safe, as a load
/// does whose address another load has checked for null.
fn may_fault(inst: &Inst) -> bool {
    let is_safe = matches!(inst.effect, Effect::Load(flags) if flags.can_move());
    inst.trap.is_some() || !is_pure(inst) && !is_safe
}
