//! Writes a program and one of its inputs as a filetest.

use super::pages::{GUARD_BYTES, PAGE_BYTES};
use super::program::{Argument, Input, Observation, Program};
use crate::cli::jit::Outcome;
use crate::cli::values::bits_of;
use std::fmt::{self, Write};

const DIGEST_FACTOR: u64 = 1_000_003;

impl Program {
    /// The functions, and a caller that supplies the input and has the expected result
    /// as its `; run:` line. The caller digests the results and the memory into one i64.
    pub fn to_filetest(&self, input: &Input, expected: Option<&Observation>) -> String {
        let mut text = String::new();
        for function in &self.functions {
            text += &format!("{function}\n");
        }
        // Writing to a string cannot fail.
        let _ = self.write_caller(&mut text, input);
        match expected {
            Some(Observation {
                outcome: Outcome::Trapped(code),
                ..
            }) => text + &format!("; trap: %caller() == {code}\n"),
            Some(observation) => {
                text + &format!("; run: %caller() == {:#x}\n", observation.digest())
            }
            None => text + "; print: %caller()\n",
        }
    }

    fn write_caller(&self, text: &mut String, input: &Input) -> fmt::Result {
        let (signature, bytes) = (&self.main().signature, input.memory.len());
        let mut numbers = 100..;
        let mut fresh = || format!("v{}", numbers.next().unwrap_or(0));
        write_memory(text, &format!("{}{signature}", self.main().name), input)?;
        let mut values = Vec::new();
        for (argument, param) in input.args.iter().zip(&signature.params) {
            let (raw, typed) = (fresh(), fresh());
            match argument {
                Argument::Address(offset) => writeln!(
                    text,
                    "    {raw} = iconst.i64 {offset}\n    {typed} = iadd v0, {raw}"
                )?,
                // It passes through a slot, which is the one way to make any type.
                Argument::Value(value) => {
                    writeln!(text, "    {raw} = vconst.i8x16 {:#034x}", bits_of(value))?;
                    writeln!(
                        text,
                        "    store {raw}, v1\n    {typed} = load.{} v1",
                        param.value_type
                    )?;
                }
            }
            values.push(typed);
        }
        for (offset, &chunk) in (0..).step_by(16).zip(input.memory.as_chunks().0) {
            let (value, bits) = (fresh(), u128::from_le_bytes(chunk));
            writeln!(
                text,
                "    {value} = vconst.i8x16 {bits:#034x}\n    store {value}, v0+{offset}"
            )?;
        }
        let results: Vec<_> = signature.returns.iter().map(|_| fresh()).collect();
        write!(
            text,
            "    {} = call fn0({})
    v20 = iconst.i64 0
    v21 = iconst.i64 {DIGEST_FACTOR}
    jump block1(v20, v20)

block1(v22: i64, v23: i64):
    v24 = iadd.i64 v0, v22
    v25 = load.i64 v24
    v26 = imul v23, v21
    v27 = iadd v26, v25
    v28 = iconst.i64 8
    v29 = iadd v22, v28
    v30 = iconst.i64 {bytes}
    v31 = icmp ult v29, v30
    brif v31, block1(v29, v27), block2

block2:
",
            results.join(", "),
            values.join(", ")
        )?;
        let mut digest = "v27".to_owned();
        for result in results {
            writeln!(
                text,
                "    store v20, v1\n    store v20, v1+8\n    store {result}, v1"
            )?;
            for offset in [0, 8] {
                let (word, scaled, sum) = (fresh(), fresh(), fresh());
                writeln!(text, "    {word} = load.i64 v1+{offset}")?;
                writeln!(
                    text,
                    "    {scaled} = imul.i64 {digest}, v21\n    {sum} = iadd {scaled}, {word}"
                )?;
                digest = sum;
            }
        }
        writeln!(text, "    return {digest}\n}}")
    }
}

/// Starts the caller, with the address of the memory in v0 and of 16 spare bytes in v1. A whole
/// page is mapped as in the fuzzer, since the program may count on faults around it.
fn write_memory(text: &mut String, callee: &str, input: &Input) -> fmt::Result {
    writeln!(
        text,
        "function %caller() -> i64 {{\n    ss0 = explicit_slot 16, align = 16"
    )?;
    let bytes = input.memory.len();
    if bytes < PAGE_BYTES {
        writeln!(
            text,
            "    ss1 = explicit_slot {bytes}, align = 16\n    fn0 = {callee}\n"
        )?;
        return writeln!(
            text,
            "block0:\n    v0 = stack_addr.i64 ss1\n    v1 = stack_addr.i64 ss0"
        );
    }
    writeln!(
        text,
        "    fn0 = {callee}
    fn1 = %mmap(i64, i64, i32, i32, i32, i64) -> i64 system_v
    fn2 = %mprotect(i64, i64, i32) -> i32 system_v

block0:
    v1 = stack_addr.i64 ss0
    v2 = iconst.i64 0
    v3 = iconst.i64 {:#x}
    v4 = iconst.i32 0 ; PROT_NONE
    v5 = iconst.i32 0x22 ; MAP_PRIVATE | MAP_ANONYMOUS
    v6 = iconst.i32 -1
    v7 = call fn1(v2, v3, v4, v5, v6, v2)
    v8 = iconst.i64 {GUARD_BYTES:#x}
    v0 = iadd v7, v8
    v9 = iconst.i64 {bytes}
    v10 = iconst.i32 3 ; PROT_READ | PROT_WRITE
    v11 = call fn2(v0, v9, v10)",
        2 * GUARD_BYTES + bytes as u64
    )
}

impl Observation {
    /// What the caller returns after this run.
    fn digest(&self) -> u64 {
        let mut bytes = self.memory.clone();
        if let Outcome::Returned(results) = &self.outcome {
            bytes.extend(
                results
                    .iter()
                    .flat_map(|result| bits_of(result).to_le_bytes()),
            );
        }
        let words = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word));
        words.fold(0, |digest, word| {
            digest.wrapping_mul(DIGEST_FACTOR).wrapping_add(word)
        })
    }
}
