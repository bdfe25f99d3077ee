//! Draws the graph in Graphviz's language.

use crate::cfg::Block;
use crate::dag::{Graph, NOTHING, Value};
use std::fmt::{self, Write};

/// As much of a graph as a picture needs.
pub struct Drawing {
    blocks: Vec<(Block, Vec<Node>, Vec<Block>)>,
}

struct Node {
    value: Value,
    label: String,
    operands: Vec<Value>,
    has_effect: bool,
}

impl Drawing {
    pub fn new(graph: &Graph) -> Drawing {
        let node = |&value: &Value| Node {
            value,
            label: graph.label(value),
            operands: graph.inputs(value).to_vec(),
            has_effect: graph.node(value).has_effect(),
        };
        let block = |block| {
            (
                block,
                graph.contents(block).iter().map(node).collect(),
                graph.cfg[block].succs.to_vec(),
            )
        };
        Drawing {
            blocks: graph.cfg.blocks().map(block).collect(),
        }
    }
}

/// Solid edges carry values, numbered by operand. Dashed ones order effects and join blocks.
pub fn write(out: &mut String, title: &str, drawing: &Drawing) -> fmt::Result {
    writeln!(
        out,
        "digraph {0} {{\n  label={0}; labelloc=t;",
        quote(title)
    )?;
    writeln!(
        out,
        "  node [shape=box, style=rounded, fontname=monospace];"
    )?;
    writeln!(out, "  edge [fontsize=9];")?;
    for (block, nodes, _) in &drawing.blocks {
        writeln!(
            out,
            "  subgraph cluster_{block} {{\n    label=\"\"; color=gray;"
        )?;
        writeln!(out, "    {block} [shape=plain];")?;
        for Node {
            value,
            label,
            has_effect,
            ..
        } in nodes
        {
            let style = if *has_effect {
                ", style=filled, fillcolor=lightyellow"
            } else {
                ""
            };
            writeln!(
                out,
                "    {value} [label={}{style}];",
                quote(&format!("{value} = {label}"))
            )?;
        }
        writeln!(out, "  }}")?;
    }
    for (block, nodes, successors) in &drawing.blocks {
        let mut previous = block.to_string();
        for Node {
            value,
            operands,
            has_effect,
            ..
        } in nodes
        {
            for (index, operand) in operands
                .iter()
                .enumerate()
                .filter(|&(_, &operand)| operand != NOTHING)
            {
                let label = if operands.len() > 1 {
                    format!(" [label={index}]")
                } else {
                    String::new()
                };
                writeln!(out, "  {operand} -> {value}{label};")?;
            }
            if *has_effect {
                writeln!(out, "  {previous} -> {value} [style=dashed, color=gray];")?;
                previous = value.to_string();
            }
        }
        for successor in successors {
            writeln!(
                out,
                "  {previous} -> {successor} [style=dashed, color=blue];"
            )?;
        }
    }
    writeln!(out, "}}")
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
