//! Watches one function being compiled, and keeps what each pass made of it.

use super::dot;
use crate::cli::compiler::{Compiler, is_optional};
use crate::cli::count;
use crate::cli::input::Input;
use crate::cli::listing::{self, Listing};
use crate::cli::source::insts;
use crate::cli::symbols::Symbols;
use crate::dag::{Graph, NOTHING, Value};
use crate::emit::code::SourceRange;
use crate::pipeline::{Observer, Stage};
use crate::rules::RULES;
use crate::watch::{Firing, RuleId, Step, Watcher};
use anyhow::Result;
use cranelift_codegen::ir::{self, Function, RelSourceLoc, SourceLoc};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The most nodes that are shown on each side of a rewrite.
const MAX_NODES: usize = 16;

pub struct Record {
    pub name: String,
    pub passes: Vec<Pass>,
    /// For each CLIF instruction, those that use its results.
    pub users: BTreeMap<ir::Inst, BTreeSet<ir::Inst>>,
    /// Why the passes stop early, if they do.
    pub error: Option<anyhow::Error>,
}

pub struct Pass {
    pub name: &'static str,
    pub family: Family,
    pub summary: String,
    pub rewrites: Vec<Rewrite>,
    pub lines: Vec<Line>,
    pub graph: Option<dot::Drawing>,
}

/// Within one family of passes, a name stands for the same value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Clif,
    Graph,
    Machine,
    Assembly,
}

pub struct Line {
    pub text: String,
    /// The CLIF instruction that the line stems from.
    pub source: Option<ir::Inst>,
}

pub struct Rewrite {
    /// Its count among the optional rewrites, as `--max-rewrites` counts.
    number: Option<usize>,
    /// The step, or the rule and those that it called.
    titles: Vec<String>,
    before: Vec<String>,
    after: Vec<String>,
    pub source: Option<ir::Inst>,
}

impl Record {
    /// With `trace_sources`, the machine code too says where it stems from. That replaces the
    /// function's source locations, which decide whether two traps may share a `ud2`.
    pub fn new(
        compiler: &Compiler,
        Input { definition, isa }: &Input,
        trace_sources: bool,
    ) -> Result<Record> {
        listing::check_target(&**isa)?;
        let mut record = Record {
            name: definition.func.name.to_string(),
            passes: Vec::new(),
            users: BTreeMap::new(),
            error: None,
        };
        let mut recorder = Recorder::default();
        let compiled =
            compiler.compile_observed(definition.func.clone(), &**isa, &mut recorder, |func| {
                // Only now is the input known to be well formed.
                record.add_clif("input", func);
                if trace_sources {
                    for inst in Vec::from_iter(insts(func)) {
                        func.srclocs[inst] = RelSourceLoc::new(inst.as_u32());
                    }
                }
            });
        record.passes.append(&mut recorder.passes);
        match compiled {
            Ok(compiled) => {
                let listing = Listing::new(&compiled, &**isa, &Symbols::default())?;
                let emitted = record.passes.last_mut().expect("a pass emitted the code");
                emitted.lines = trace(listing, &recorder.source_ranges);
            }
            Err(error) => {
                if !recorder.rewrites.is_empty() {
                    let mut unfinished =
                        Pass::new("unfinished", Family::Graph, "failed".to_owned(), Vec::new());
                    unfinished.rewrites = recorder.rewrites;
                    record.passes.push(unfinished);
                }
                record.error = Some(definition.locate(error));
            }
        }
        Ok(record)
    }

    fn add_clif(&mut self, name: &'static str, func: &Function) {
        let dfg = &func.dfg;
        let mut lines = Vec::new();
        for block in func.layout.blocks() {
            let params = dfg.block_params(block).iter();
            let params: Vec<_> = params
                .map(|&param| format!("{param}: {}", dfg.value_type(param)))
                .collect();
            let text = if params.is_empty() {
                format!("{block}:")
            } else {
                format!("{block}({}):", params.join(", "))
            };
            lines.push(Line { text, source: None });
            for inst in func.layout.block_insts(block) {
                lines.push(Line {
                    text: format!("    {}", dfg.display_inst(inst)),
                    source: Some(inst),
                });
                for used in dfg
                    .inst_values(inst)
                    .filter_map(|value| dfg.value_def(value).inst())
                {
                    self.users.entry(used).or_default().insert(inst);
                }
            }
        }
        let summary = count(insts(func).count(), "instruction");
        self.passes
            .push(Pass::new(name, Family::Clif, summary, lines));
    }
}

/// Gives each line of the listing the instruction whose number is its source location.
fn trace(listing: Listing, ranges: &[SourceRange]) -> Vec<Line> {
    let source = |offset: u32| {
        let range = ranges.get(ranges.partition_point(|range| range.end <= offset))?;
        let location = range.location.expand(SourceLoc::new(0));
        (range.start <= offset && !location.is_default())
            .then(|| ir::Inst::from_u32(location.bits()))
    };
    let lines = listing.lines.into_iter().map(|line| Line {
        source: line
            .instruction
            .and_then(|instruction| source(instruction.ip32())),
        text: line.text,
    });
    lines.collect()
}

impl Pass {
    fn new(name: &'static str, family: Family, summary: String, lines: Vec<Line>) -> Pass {
        Pass {
            name,
            family,
            summary,
            rewrites: Vec::new(),
            lines,
            graph: None,
        }
    }

    /// A pass from its printed form, in which each indented line takes the next of `sources`.
    fn printed(
        name: &'static str,
        family: Family,
        text: &str,
        sources: impl IntoIterator<Item = Option<ir::Inst>>,
    ) -> Pass {
        let mut sources = sources.into_iter();
        let is_item = |line: &str| line.starts_with(' ');
        let lines = text.lines().map(|line| Line {
            text: line.to_owned(),
            source: if is_item(line) {
                sources.next().flatten()
            } else {
                None
            },
        });
        let noun = if family == Family::Graph {
            "node"
        } else {
            "instruction"
        };
        let summary = count(text.lines().filter(|line| is_item(line)).count(), noun);
        Pass::new(name, family, summary, lines.collect())
    }
}

#[derive(Default)]
struct Recorder {
    passes: Vec<Pass>,
    /// Those of the pass that is running.
    rewrites: Vec<Rewrite>,
    optional_rewrites: usize,
    source_ranges: Vec<SourceRange>,
}

impl Observer for Recorder {
    fn pass(&mut self, name: &'static str, _: Duration, result: Stage) {
        let mut pass = match result {
            Stage::Graph(graph) => {
                let nodes = graph.cfg.blocks().flat_map(|block| graph.contents(block));
                let sources = nodes.map(|node| graph.source(node).expand());
                let pass = Pass::printed(name, Family::Graph, &graph.to_string(), sources);
                Pass {
                    graph: Some(dot::Drawing::new(graph)),
                    ..pass
                }
            }
            Stage::Machine(function) => {
                let insts = function.blocks.values().flat_map(|block| &block.insts);
                Pass::printed(
                    name,
                    Family::Machine,
                    &function.to_string(),
                    insts.map(|inst| inst.source.expand()),
                )
            }
            Stage::Laid(layout) => {
                let insts = layout.order.iter().flat_map(|&block| layout.insts(block));
                Pass::printed(
                    name,
                    Family::Machine,
                    &layout.to_string(),
                    insts.map(|inst| inst.source.expand()),
                )
            }
            Stage::Code(code) => {
                self.source_ranges.clone_from(&code.source_ranges);
                Pass::new(
                    name,
                    Family::Assembly,
                    count(code.bytes.len(), "byte"),
                    Vec::new(),
                )
            }
        };
        pass.rewrites = std::mem::take(&mut self.rewrites);
        if !pass.rewrites.is_empty() {
            pass.summary += &format!(", after {}", count(pass.rewrites.len(), "rewrite"));
        }
        self.passes.push(pass);
    }
}

impl Recorder {
    fn add_step(&mut self, graph: &Graph, subject: Value, number: Option<usize>, title: String) {
        self.rewrites.push(Rewrite {
            number,
            titles: vec![title],
            before: vec![format!(
                "{} in {}",
                graph.describe(subject),
                graph.block(subject)
            )],
            after: Vec::new(),
            source: graph.source(subject).expand(),
        });
    }
}

impl Watcher for Recorder {
    fn step(&mut self, graph: &Graph, step: Step, subject: Value) -> bool {
        self.optional_rewrites += 1;
        let title = format!("{} ({})", step.name(), step.description());
        self.add_step(graph, subject, Some(self.optional_rewrites), title);
        true
    }

    fn decline(&mut self, graph: &Graph, step: Step, subject: Value, reason: &str) {
        self.add_step(
            graph,
            subject,
            None,
            format!("no {}: {reason}", step.name()),
        );
    }

    fn rewrite(&mut self, graph: &Graph, firing: &Firing) {
        // The nodes that the rule made have no user yet.
        let made = [firing.effects, &[firing.replacement]].concat();
        let after = reach(graph, &made, |_, operand| !graph.is_live(operand));
        let kept: Vec<_> = after
            .iter()
            .flat_map(|&node| graph.operands(node))
            .chain(made)
            .collect();
        let before = reach(graph, &[firing.root], |user, operand| {
            let dies = user == firing.root || graph.uses(user) == 1 && graph.op(user).is_pure();
            dies && (!kept.contains(&operand) || graph.constant(operand).is_some())
        });
        let describe =
            |nodes: Vec<Value>| nodes.into_iter().map(|node| graph.describe(node)).collect();
        self.optional_rewrites += usize::from(is_optional(firing));
        self.rewrites.push(Rewrite {
            number: is_optional(firing).then_some(self.optional_rewrites),
            titles: titles(firing.rules),
            before: describe(before),
            after: describe(after),
            source: graph.place(firing.root).source.expand(),
        });
    }
}

fn titles(rules: &[RuleId]) -> Vec<String> {
    let firsts = (0..rules.len()).filter(|&index| !rules[..index].contains(&rules[index]));
    let title = |rule: &crate::rules::Rule| {
        let title = format!("{} ({}:{})", rule.name, rule.file, rule.line);
        match rule.llvm {
            [] => title,
            routines => format!("{title}, for LLVM's {}", routines.join(", ")),
        }
    };
    firsts.map(|index| title(&RULES[rules[index]])).collect()
}

/// `roots` and the operands that `follow(user, operand)` leads to, nearest the roots last.
fn reach(graph: &Graph, roots: &[Value], follow: impl Fn(Value, Value) -> bool) -> Vec<Value> {
    let mut nodes: Vec<_> = roots.iter().rev().copied().collect();
    nodes.dedup();
    let mut next = 0;
    while let Some(&user) = nodes.get(next) {
        for operand in graph.operands(user).rev() {
            if operand != NOTHING
                && nodes.len() < MAX_NODES
                && !nodes.contains(&operand)
                && follow(user, operand)
            {
                nodes.push(operand);
            }
        }
        next += 1;
    }
    nodes.reverse();
    nodes
}

impl Rewrite {
    /// The rule and those that it called, then the nodes before and after.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let rules = self.titles.iter().enumerate().map(|(index, title)| {
            let lead = match (index, self.number) {
                (0, Some(number)) => format!("#{number} "),
                (0, None) => String::new(),
                _ => "  through ".to_owned(),
            };
            format!("{lead}{title}")
        });
        let before = self.before.iter().map(|node| format!("  - {node}"));
        rules
            .chain(before)
            .chain(self.after.iter().map(|node| format!("  + {node}")))
    }
}
