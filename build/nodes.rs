//! Reads the table of operations, and writes it out as Rust and as ISLE.

use crate::{Result, Source};

const ATTRIBUTES: [&str; 6] = [
    "commutative",
    "mirrored",
    "lanewise",
    "shift",
    "effect",
    "unique",
];

pub struct Node {
    pub name: String,
    pub immediates: Vec<String>,
    /// `None` for an operation that takes any number.
    operands: Option<Vec<String>>,
    attributes: Vec<String>,
}

impl Node {
    pub fn is(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|a| a == attribute)
    }

    /// The name of the `Op` variant.
    pub fn variant(&self) -> String {
        let capitalize = |word: &str| word[..1].to_uppercase() + &word[1..];
        self.name.split('_').map(capitalize).collect()
    }
}

pub fn parse(tables: &[Source]) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for (file, text) in tables {
        for (number, line) in (1..).zip(text.lines()) {
            if !line.is_empty() && !line.starts_with('#') {
                let malformed = || format!("{file}:{number}: malformed row");
                nodes.push(parse_row(line).ok_or_else(malformed)?);
            }
        }
    }
    Ok(nodes)
}

fn parse_row(row: &str) -> Option<Node> {
    let words = |list: &str| -> Vec<String> {
        let words = list.split([',', ' ', ']']).filter(|word| !word.is_empty());
        words.map(String::from).collect()
    };
    let (head, rest) = row.split_once('(')?;
    let (operands, attributes) = rest.split_once(')')?;
    let (name, immediates) = head.split_once('[').unwrap_or((head, ""));
    let node = Node {
        name: name.to_string(),
        immediates: words(immediates),
        operands: (operands != "...").then(|| words(operands)),
        attributes: words(attributes),
    };
    let known = |attribute: &String| ATTRIBUTES.contains(&attribute.as_str());
    let fits = node.immediates.len() <= 2 && words(operands).len() <= 3;
    (fits && node.attributes.iter().all(known)).then_some(node)
}

pub fn to_rust(nodes: &[Node]) -> String {
    let (mut variants, mut all, mut infos) = (String::new(), String::new(), String::new());
    for node in nodes {
        variants += &format!("    {},\n", node.variant());
        all += &format!("Op::{}, ", node.variant());
        let attributes = ATTRIBUTES.map(|a| format!("{a}: {}", node.is(a)));
        let kinds: Vec<_> = (node.immediates.iter())
            .map(|ty| format!("show::<{ty}>"))
            .collect();
        infos += &format!(
            "    OpInfo {{ name: {:?}, arity: {:?}, immediates: &[{}], {} }},\n",
            node.name,
            node.operands.as_ref().map(Vec::len),
            kinds.join(", "),
            attributes.join(", "),
        );
    }
    format!(
        "#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]\n\
         pub enum Op {{\n{variants}}}\n\
         impl Op {{ #[allow(dead_code)] pub const ALL: &[Op] = &[{all}]; }}\n\
         static INFO: [OpInfo; {}] = [\n{infos}];\n",
        nodes.len(),
    )
}

/// Each operation becomes a view of the one `node` extractor, and a call of `make`.
pub fn to_isle(nodes: &[Node]) -> String {
    let mut isle = String::new();
    for node in nodes {
        let (name, variant) = (&node.name, node.variant());
        isle += &format!("(extern const $Op.{variant} Op)\n");
        let Some(operands) = &node.operands else {
            continue;
        };
        let (imm_names, pattern, packed) = match &node.immediates[..] {
            [] => ("", "_".to_string(), "0".to_string()),
            [ty] => ("i", format!("(as_{ty} i)"), format!("(pack_{ty} i)")),
            [first, second, ..] => (
                "i j",
                format!("(halves (as_{first} i) (as_{second} j))"),
                format!("(join_halves (pack_{first} i) (pack_{second} j))"),
            ),
        };
        let names = &["a", "b", "c"][..operands.len()];
        let padded = |filler: &str| {
            let all = [names, &vec![filler; 3 - names.len()]].concat();
            all.join(" ")
        };
        let head = format!("({name} ty {imm_names} {})", names.join(" "));
        let types = node.immediates.join(" ") + &" Value".repeat(names.len());
        isle += &format!(
            "(decl {name} (Type {types}) Value)\n\
             (extractor {head} (node $Op.{variant} ty {pattern} {}))\n\
             (rule {head} (make $Op.{variant} ty {packed} {}))\n",
            padded("_"),
            padded("$NOTHING"),
        );
    }
    isle
}
