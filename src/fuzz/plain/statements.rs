//! Chooses the next statement.

use super::Author;
use crate::fuzz::values::pick;
use fastrand::Rng;

const MAX_DEPTH: u32 = 3;
/// Past this many instructions, a function gets only simple statements.
const LONG: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Statement {
    Assign,
    Declare,
    Store,
    Record,
    Repoint,
    Run,
    Check,
    Leave,
    Protected,
    Call,
    Branch,
    Flag,
    Switch,
    Table,
    Machine,
    Tangle,
    Loop,
    Scan,
}

/// The statements of one program, each as often as it is to be chosen.
pub fn repertoire(rng: &mut Rng) -> Vec<Statement> {
    use Statement::*;
    let memory = [
        Store, Store, Store, Record, Repoint, Repoint, Run, Run, Branch, Call,
    ];
    let control = [
        Branch, Branch, Branch, Flag, Switch, Table, Machine, Tangle, Check, Leave,
    ];
    let rest = [Assign, Assign, Declare, Protected, Call, Loop, Loop, Scan];
    let mut all = match rng.u32(..8) {
        0..3 => return [&[Loop; 6][..], &[pick(rng, &rest), pick(rng, &control)]].concat(),
        3 => [&memory[..], &memory, &rest].concat(),
        4 => [&control[..], &control, &rest].concat(),
        5 => [&[Call; 8][..], &memory, &rest].concat(),
        _ => [&memory[..], &control, &rest].concat(),
    };
    for _ in 0..rng.u32(..6) {
        let dropped = pick(rng, &all);
        all.retain(|&statement| statement != dropped);
    }
    all
}

impl Author<'_> {
    pub(super) fn is_full(&self) -> bool {
        self.depth >= MAX_DEPTH || self.out.func.dfg.num_insts() > LONG
    }

    pub(super) fn statement(&mut self) {
        use Statement::*;
        match self.pick(&self.habits.statements) {
            Assign => self.assign(),
            Declare => {
                let ty = self.any_type();
                let value = self.expression(ty);
                self.declare(value);
            }
            Store => self.store(),
            Record => self.declare_record(),
            Repoint => self.repoint(),
            Check => self.check(),
            Leave => self.leave(),
            _ if self.is_full() => self.simple_statement(),
            Run => self.run(),
            Protected => self.protected(),
            Call => self.call(),
            Branch => self.branch(),
            Flag => self.flag(),
            Switch => self.switch(),
            Table => self.table(),
            Machine => self.machine(),
            Tangle => self.tangle(),
            Loop => self.counted_loop(),
            Scan => self.scan(),
        }
    }

    /// The body of a branch.
    pub(super) fn block(&mut self) {
        self.scoped(|author| match author.rng.u32(..4) {
            0 | 1 => author.simple_statement(),
            count => (1..count).for_each(|_| author.statement()),
        });
    }

    pub(super) fn simple_statement(&mut self) {
        match self.rng.bool() {
            true => self.assign(),
            false => self.store(),
        }
    }

    fn assign(&mut self) {
        let local = self.any_local();
        let value = self.expression(local.ty);
        self.write(local, value);
    }

    fn store(&mut self) {
        let ty = self.any_type();
        let value = self.expression(ty);
        self.store_somewhere(value);
    }
}
