//! Makes the program and the inputs of a seed, and reports on those that fail.

use super::generate::rare::{self, Rare};
use super::generate::{self, Corpus, Menu};
use super::interpreter::{depends_on_addresses, interpret};
use super::judge::{Configuration, Mismatch, Verdict};
use super::operations::{self, INTEGERS, Operation, TYPES};
use super::oracles::Support;
use super::program::{Input, Program};
use super::settings;
use super::values::{one_in, pick};
use super::{Args, Style, pages, plain, shrink, watchdog};
use crate::cli::source::{self, Source};
use crate::cli::{Usage, setup};
use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::ir::{Type, types};
use cranelift_codegen::isa::CallConv;
use fastrand::Rng;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::OnceLock;

const INPUTS_PER_PROGRAM: usize = 6;

/// How many random choices of settings there are for each CPU.
const VARIATIONS: usize = 16;

/// A configuration, with what the oracles support under it, found when first asked.
type Bench = (Configuration, FxHashMap<Operation, OnceLock<Support>>);

pub struct Fuzzer {
    configurations: Vec<Bench>,
    /// With random settings.
    varied: Vec<Bench>,
    operations: Vec<Operation>,
    corpus: Corpus,
    style: Option<Style>,
}

pub struct Case<'a> {
    seed: u64,
    style: Style,
    pub configuration: &'a Configuration,
    pub program: Program,
    pub inputs: Vec<Input>,
}

/// The settings that take turns.
const EFFORTS: [&str; 4] = [
    "opt_level=none",
    "opt_level=speed",
    "regalloc_algorithm=single_pass",
    "opt_level=speed_and_size",
];

/// Indexes into `EFFORTS`. Plain programs are there to test the optimiser.
const PLAIN_EFFORTS: [usize; 16] = [0, 2, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1];

impl Fuzzer {
    pub fn new(args: &Args) -> Result<Fuzzer> {
        let mut cpus = args.cpu.clone();
        if cpus.is_empty() {
            let runs_here = |level: &&str| Configuration::new(level, &[], &args.gantry).is_ok();
            cpus.extend(
                setup::LEVELS
                    .into_iter()
                    .filter(runs_here)
                    .map(String::from),
            );
        }
        ensure!(!cpus.is_empty(), "fuzzing needs x86-64 Linux");
        pages::check().context("cannot reserve the addresses around a program's memory")?;
        let operations = operations::all();
        let bench = |cpu: &str, own: Vec<String>| -> Result<Bench> {
            let settings = [own, args.set.clone()].concat();
            let configuration = Configuration::new(cpu, &settings, &args.gantry);
            let unknown = operations.iter().map(|op| (op.clone(), OnceLock::new()));
            Ok((
                configuration.map_err(|error| Usage(format!("{error:#}")))?,
                unknown.collect(),
            ))
        };
        let (mut configurations, mut varied) = (Vec::new(), Vec::new());
        let mut rng = Rng::with_seed(0);
        for cpu in &cpus {
            for level in EFFORTS {
                configurations.push(bench(cpu, vec![level.to_owned()])?);
            }
            for _ in 0..VARIATIONS {
                varied.push(bench(cpu, settings::random(&mut rng))?);
            }
        }
        let mut corpus = Corpus::default();
        for path in source::find(&args.paths)? {
            for definition in Source::read(&path)?.parse(CallConv::SystemV)?.definitions {
                corpus.add(definition.func);
            }
        }
        Ok(Fuzzer {
            configurations,
            varied,
            operations,
            corpus,
            style: args.style,
        })
    }

    pub fn case(&self, seed: u64) -> Case<'_> {
        let in_turn =
            [Style::Operations, Style::Plain, Style::Rare, Style::Plain][seed as usize % 4];
        match self.style.unwrap_or(in_turn) {
            Style::Plain => self.plain_case(seed),
            style => self.operations_case(seed, style),
        }
    }

    fn plain_case(&self, seed: u64) -> Case<'_> {
        let mut rng = Rng::with_seed(seed);
        let cpu = rng.usize(..self.configurations.len() / EFFORTS.len());
        let choice = cpu * EFFORTS.len() + pick(&mut rng, &PLAIN_EFFORTS);
        let configuration = &self.configurations[choice].0;
        let (program, inputs) = plain::program(&mut rng, configuration.isa.frontend_config(), true);
        Case {
            seed,
            style: Style::Plain,
            configuration,
            program,
            inputs,
        }
    }

    fn operations_case(&self, seed: u64, style: Style) -> Case<'_> {
        let mut rng = Rng::with_seed(seed);
        let is_rare = style == Style::Rare;
        let benches = if is_rare {
            &self.varied
        } else {
            &self.configurations
        };
        let choice = rng.usize(..benches.len());
        let configuration = &benches[choice].0;
        // What the oracles support is found without optimisation, in the first of each pair.
        let (unoptimized, support) = &benches[if is_rare { choice } else { choice & !1 }];
        let (needs_stock, needs_interpreter) = match rng.u32(..8) {
            0 => (true, false),
            1 => (false, true),
            2 if is_rare => (false, true),
            _ => (true, !is_rare),
        };
        let allows = |operation: &Operation| {
            support.get(operation).is_some_and(|known| {
                let found = known.get_or_init(|| Support::of(operation, &*unoptimized.isa));
                (found.stock || !needs_stock) && (found.interpreter || !needs_interpreter)
            })
        };
        // With few types and few opcodes in play, results feed each other and form patterns.
        let types = pick(
            &mut rng,
            &[
                TYPES,
                TYPES,
                &TYPES[..7],
                INTEGERS,
                &INTEGERS[2..4],
                &TYPES[7..],
            ],
        );
        let types = if is_rare && rng.bool() {
            rare::TYPES
        } else {
            types
        };
        let fits = |ty: &Type| types.contains(ty) || *ty == types::I8;
        let dropped = pick(&mut rng, &[0, 2, 3]);
        let mut operations = Vec::new();
        for group in self.operations.chunk_by(|a, b| a.opcode == b.opcode) {
            let fitting: Vec<_> = group.iter().filter(|op| fits(&op.operands[0])).collect();
            if !fitting.is_empty() && (operations.is_empty() || rng.u32(..4) >= dropped) {
                operations.push(fitting);
            }
        }
        let menu = Menu {
            operations,
            types,
            corpus: &self.corpus,
            allows: &allows,
            big_endian: !needs_stock && one_in(&mut rng, 2),
            rare: is_rare.then(|| Rare {
                is_for_stock: needs_stock,
                tail_calls: !needs_stock || configuration.isa.flags().preserve_frame_pointers(),
                wide_atomics: setup::has(&*configuration.isa, "has_cmpxchg16b"),
            }),
        };
        let program = generate::program(&mut rng, &menu);
        Case {
            seed,
            style,
            configuration,
            inputs: (0..INPUTS_PER_PROGRAM)
                .map(|_| program.random_input(&mut rng))
                .collect(),
            program,
        }
    }
}

impl Case<'_> {
    /// The program with its first input, and no expected result.
    pub fn to_filetest(&self) -> String {
        self.configuration.header() + &self.program.to_filetest(&self.inputs[0], None)
    }

    pub fn judge(&self) -> Verdict {
        watchdog::watch(self.seed, || {
            self.configuration.judge(&self.program, &self.inputs)
        })
    }

    /// Shrinks the program, writes it as a filetest, and returns what to print.
    pub fn report(self, mut mismatch: Mismatch, folder: &Path) -> Result<String> {
        let configuration = self.configuration;
        let inputs = [mismatch.input.clone()];
        let program = shrink::shrink(self.program, |smaller| {
            // Any change can make a plain program stray, run for ever or reveal an address.
            let run = (self.style == Style::Plain).then(|| interpret(smaller, &inputs[0]));
            let Ok(run) = run.transpose() else {
                return false;
            };
            let verdict = watchdog::watch(self.seed, || configuration.judge(smaller, &inputs));
            let Verdict::Mismatch(still) = verdict else {
                return false;
            };
            if run.is_some_and(|run| depends_on_addresses(smaller, &inputs[0], &run)) {
                return false;
            }
            mismatch = *still;
            true
        });
        let summary = mismatch.description.lines().collect::<Vec<_>>().join(" ");
        let body = program.to_filetest(&mismatch.input, mismatch.expected.as_ref());
        let text = format!("; {summary}\n{}{body}", configuration.header());
        let path = folder.join(format!("fuzz-{}.clif", self.seed));
        (std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(format!(
            "{}: {}: {summary}",
            path.display(),
            configuration.cpu
        ))
    }
}
