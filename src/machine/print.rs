//! Prints machine code, before or after allocation.

use super::{Address, Base, Effect, FlagsId, Function, Inst, Kind, Operand};
use std::fmt::{self, Display, Formatter};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (block, code) in &self.blocks {
            write!(f, "{block}")?;
            if !code.params.is_empty() {
                let typed = |&reg| format!("{reg:?}: {}", self.reg_type(reg));
                let params: Vec<String> = code.params.iter().map(typed).collect();
                write!(f, "({})", params.join(", "))?;
            }
            let info = &self.cfg[block];
            writeln!(f, "{}:", if info.cold { " cold" } else { "" })?;
            for (position, inst) in code.insts.iter().enumerate() {
                write!(f, "    {inst}")?;
                if let Kind::Constant(id) = inst.kind {
                    write!(f, " = {:#x}", self.constants[id])?;
                }
                if position + 1 == code.insts.len() && !info.succs.is_empty() {
                    write!(f, " -> {:?}", info.succs)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = match &self.kind {
            Kind::Real(code) => format!("{code:?}"),
            Kind::Load(ty) => format!("load.{ty}"),
            Kind::Store(ty) => format!("store.{ty}"),
            Kind::MoveIf(ty) => format!("moveif.{ty}"),
            // Only the name: the contents of a call or a table run to many lines.
            other => format!("{other:?}")
                .chars()
                .take_while(char::is_ascii_alphanumeric)
                .collect(),
        };
        f.write_str(&name.to_lowercase())?;
        for (index, operand) in self.operands.iter().enumerate() {
            write!(f, "{} {operand}", if index == 0 { "" } else { "," })?;
        }
        if let Some(read) = self.flags_in {
            write!(f, " reads {}.{:?}", read.flags, read.cond)?;
        }
        if let Some(flags) = self.flags_out {
            write!(f, " sets {flags}")?;
        }
        if let Some(trap) = self.trap {
            write!(f, " traps {trap}")?;
        }
        if self.effect == Effect::Barrier {
            f.write_str(" barrier")?;
        }
        Ok(())
    }
}

impl Display for FlagsId {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "flags{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Operand::Use(reg) => write!(f, "{reg:?}"),
            Operand::LateUse(reg) => write!(f, "late {reg:?}"),
            Operand::Def(reg) => write!(f, "def {reg:?}"),
            Operand::EarlyDef(reg) => write!(f, "early def {reg:?}"),
            Operand::Modify { input, output } => write!(f, "def {output:?} from {input:?}"),
            Operand::FixedUse(reg, real) => write!(f, "{reg:?} in {real:?}"),
            Operand::FixedDef(reg, real) => write!(f, "def {reg:?} in {real:?}"),
            Operand::Clobbers(regs) => write!(f, "clobbers {:?}", Vec::from_iter(regs.iter())),
            Operand::Mem(address) => address.fmt(f),
            Operand::Imm(value) => value.fmt(f),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.base {
            Base::None => write!(f, "[0")?,
            Base::Reg(reg) => write!(f, "[{reg:?}")?,
            Base::Slot(slot) => write!(f, "[{slot}")?,
            Base::Constant(id) => write!(f, "[{id}")?,
            Base::Table(index) => write!(f, "[table{index}")?,
            Base::Symbol(id) => write!(f, "[{id}")?,
            area => write!(f, "[{area:?}")?,
        }
        if let Some(index) = self.index {
            write!(f, "+{index:?}*{}", 1 << self.shift)?;
        }
        if self.disp != 0 {
            write!(f, "{:+}", self.disp)?;
        }
        f.write_str("]")
    }
}
