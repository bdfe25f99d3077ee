//! Writes a program and one of its inputs as a filetest.

use super::program::{Input, MEMORY_BYTES, Observation, Program};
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
        let signature = &self.main().signature;
        let result_bytes = 16 * signature.returns.len();
        writeln!(text, "function %caller() -> i64 {{")?;
        writeln!(
            text,
            "    ss0 = explicit_slot {}, align = 16",
            MEMORY_BYTES + result_bytes
        )?;
        writeln!(text, "    fn0 = {}{signature}\n", self.main().name)?;
        writeln!(text, "block0:\n    v0 = stack_addr.i64 ss0")?;
        let arguments = input.args.iter().map(bits_of);
        let chunks = input
            .memory
            .0
            .as_chunks()
            .0
            .iter()
            .map(|&c| u128::from_le_bytes(c));
        let mut next = 1..;
        let mut values = vec!["v0".to_string()];
        // Each argument passes through the slot, which is the one way to make any type.
        for (bits, ty) in arguments.zip(self.param_types()) {
            let (raw, typed) = (next.next().unwrap_or(0), next.next().unwrap_or(0));
            writeln!(
                text,
                "    v{raw} = vconst.i8x16 {bits:#034x}\n    store v{raw}, v0"
            )?;
            writeln!(text, "    v{typed} = load.{ty} v0")?;
            values.push(format!("v{typed}"));
        }
        let zeros = std::iter::repeat_n(0, signature.returns.len());
        for ((offset, bits), value) in (0..).step_by(16).zip(chunks.chain(zeros)).zip(&mut next) {
            writeln!(text, "    v{value} = vconst.i8x16 {bits:#034x}")?;
            writeln!(text, "    store v{value}, v0+{offset}")?;
        }
        let results: Vec<_> = (signature
            .returns
            .iter()
            .zip(next)
            .map(|(_, n)| format!("v{n}")))
        .collect();
        writeln!(
            text,
            "    {} = call fn0({})",
            results.join(", "),
            values.join(", ")
        )?;
        for (offset, result) in (MEMORY_BYTES..).step_by(16).zip(results) {
            writeln!(text, "    store {result}, v0+{offset}")?;
        }
        write!(
            text,
            "    v100 = iconst.i64 0
    jump block1(v100, v100)

block1(v101: i64, v102: i64):
    v103 = iadd.i64 v0, v101
    v104 = load.i64 v103
    v105 = iconst.i64 {DIGEST_FACTOR}
    v106 = imul v102, v105
    v107 = iadd v106, v104
    v108 = iconst.i64 8
    v109 = iadd v101, v108
    v110 = iconst.i64 {}
    v111 = icmp ult v109, v110
    brif v111, block1(v109, v107), block2

block2:
    return v107
}}
",
            MEMORY_BYTES + result_bytes
        )
    }
}

impl Observation {
    /// What the caller returns after this run.
    fn digest(&self) -> u64 {
        let mut bytes = self.memory.0.to_vec();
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
