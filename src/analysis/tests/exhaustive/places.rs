//! What ranges and orders say at a place, in small functions on bytes, for all of their inputs.

use super::compute;
use crate::Options;
use crate::analysis::{Facts, Range, View};
use crate::cli::setup::Setup;
use crate::dag::{Graph, Node, Op, Value};
use crate::job::Job;
use crate::meaning;
use crate::target::Target;
use crate::types::Type::{I8, I16};
use cranelift_codegen::ir::condcodes::IntCC;

/// Constants on both sides of each place where a byte wraps.
const EDGES: [u8; 6] = [0, 1, 0x7e, 0x80, 0x83, 0xff];

fn build(body: &str, target: &Target) -> Graph {
    let text = format!(
        "function %f(i8, i8) -> i8 {{\n{}\n}}",
        body.replace("; ", "\n")
    );
    let job = Job {
        callees: None,
        func: &cranelift_reader::parse_functions(&text).unwrap()[0],
        target,
        options: &Options::default(),
    };
    crate::build::run(job).unwrap()
}

fn target() -> Target {
    Target::new(&*Setup::default().with(&["opt_level=speed"]).isa().unwrap())
}

fn find(graph: &Graph, op: Op) -> Value {
    let mut live = graph.values().filter(|&value| graph.is_live(value));
    live.rfind(|&value| graph.op(value) == op).unwrap()
}

fn number(byte: u8, view: View) -> i128 {
    match view {
        View::Unsigned => byte.into(),
        View::Signed => (byte as i8).into(),
    }
}

fn contains(range: Range, byte: u8) -> bool {
    let is_within =
        |view| (range.bounds(view).0..=range.bounds(view).1).contains(&number(byte, view));
    View::BOTH.into_iter().all(is_within)
}

/// A result for each pair of bytes.
struct Results(Vec<[u8; 256]>);

impl Results {
    fn new(result: impl Fn(u128, u128) -> u128) -> Results {
        let row = |x| std::array::from_fn(|y| result(x, y as u128) as u8);
        Results((0..256).map(row).collect())
    }

    fn of(&self, x: u8, y: u8) -> u8 {
        self.0[x as usize][y as usize]
    }
}

/// Which conditions hold for two bytes, as one bit for each.
struct Conditions(Vec<[u16; 256]>);

impl Conditions {
    fn new() -> Conditions {
        let holding = |x: u128, y: u128| {
            let holds = |&cc| compute([(8, x), (8, y)], |[a, b]| a.compare(cc, b)) as u16;
            IntCC::all().iter().rfold(0, |set, cc| set << 1 | holds(cc))
        };
        let row = |x| std::array::from_fn(|y| holding(x, y as u128));
        Conditions((0..256).map(row).collect())
    }

    fn of(&self, x: u8, y: u8) -> u16 {
        self.0[x as usize][y as usize]
    }

    /// Each condition, with its bit.
    fn each() -> impl Iterator<Item = (IntCC, u16)> + Clone {
        (IntCC::all().iter().copied()).zip((0..).map(|index| 1 << index))
    }
}

/// The conditions that the analysis says to hold for two values, where `user` stands.
fn claimed(facts: &mut Facts, graph: &Graph, [a, b]: [Value; 2], user: Value) -> u16 {
    let answers = Conditions::each().map(|(cc, bit)| {
        match facts.compare(graph, cc, a, b, graph.place(user)) {
            Some(true) => bit,
            _ => 0,
        }
    });
    answers.sum()
}

#[test]
fn results_below_a_branch_are_in_their_ranges() {
    use Op::*;
    let (conditions, target, mut narrowed) = (Conditions::new(), target(), 0);
    for op in [
        Iadd, Isub, Imul, Ishl, Ushr, Sshr, Band, Smin, Smax, Umin, Umax,
    ] {
        let node = Node::new(op, I8, &[]);
        let table = Results::new(|x, y| meaning::compute(node, &[(I8, x), (I8, y)]).unwrap());
        let name = op.info().name;
        for ((cc, bit), bound) in Conditions::each().flat_map(|cc| EDGES.map(|k| (cc, k))) {
            for k in EDGES.map(Some).into_iter().chain([None]) {
                let second = k.map_or("band v1, v7".to_owned(), |k| format!("iconst.i8 {k}"));
                let body = format!(
                    "block0(v0: i8, v1: i8):; v2 = iconst.i8 {bound}; v7 = iconst.i8 0x83; \
                     v3 = icmp {cc} v0, v2; v4 = {second}; brif v3, block1, block2; \
                     block1:; v5 = {name} v0, v4; v6 = bitrev v5; return v6; block2:; return v0"
                );
                let (graph, mut facts) = (build(&body, &target), Facts::default());
                let user = find(&graph, Bitrev);
                let (value, place) = (graph.args(user)[0], graph.place(user));
                let range = facts.range(&graph, value, place);
                let input = graph.args(find(&graph, Icmp))[0];
                let orders = claimed(&mut facts, &graph, [value, input], user);
                let exact = View::BOTH.map(|view| facts.is_exact(&graph, value, view, place));
                let seconds = (0..=255).filter(|&y| k.map_or(y & !0x83 == 0, |k| y == k));
                let seconds: Vec<u8> = seconds.collect();
                for x in (0..=255).filter(|&x| conditions.of(x, bound) & bit != 0) {
                    for &y in &seconds {
                        let result = table.of(x, y);
                        assert!(contains(range, result), "{body}: {x} {y} {range:?}");
                        assert_eq!(orders & !conditions.of(result, x), 0, "{body}: {x} {y}");
                        for view in View::BOTH.into_iter().filter(|&view| exact[view as usize]) {
                            let whole = match (op, number(x, view), number(y, view)) {
                                (Iadd, x, _) if k.is_some() => x + number(y, View::Signed),
                                (Iadd, x, y) => x + y,
                                (Isub, x, y) => x - y,
                                (Imul, x, y) => x * y,
                                (_, x, y) => x << (y & 7),
                            };
                            assert_eq!(whole, number(result, view), "{body}: {x} {y}");
                        }
                    }
                }
                narrowed += usize::from(range != Range::full(8));
            }
        }
    }
    assert!(narrowed > 2000, "only {narrowed} ranges said anything");
}

#[test]
fn quotients_casts_and_choices_below_a_branch_are_in_their_ranges() {
    use Op::*;
    let (conditions, target, mut narrowed) = (Conditions::new(), target(), 0);
    for ((cc, bit), bound) in Conditions::each().flat_map(|cc| EDGES.map(|k| (cc, k))) {
        let body = format!(
            "block0(v0: i8, v1: i8):; v2 = iconst.i8 {bound}; v3 = icmp {cc} v0, v2; \
             brif v3, block1, block2; block1:; v6 = bitrev v0; return v6; block2:; return v0"
        );
        let (mut graph, mut facts) = (build(&body, &target), Facts::default());
        let user = find(&graph, Bitrev);
        let ([x, ..], place) = (graph.args(user), graph.place(user));
        let mut nodes = Vec::new();
        for k in [1, 2, 3, 7, 0x7f, 0x80, 0xfd] {
            let [narrow, wide] = [I8, I16].map(|ty| graph.add_constant(ty, k));
            let divisions = [Quotient, SignedQuotient, Remainder];
            nodes.extend(divisions.map(|op| Node::new(op, I8, &[x, narrow])));
            nodes.push(Node::new(Select, I8, &[user, x, narrow]));
            for extension in [Uextend, Sextend] {
                let extended = graph.add(Node::new(extension, I16, &[x]), place);
                let product = graph.add(Node::new(Imul, I16, &[extended, wide]), place);
                nodes.push(Node::new(Ireduce, I8, &[product]));
            }
        }
        for node in nodes {
            let value = graph.add(node, place);
            let range = facts.range(&graph, value, place);
            for input in (0..=255).filter(|&input| conditions.of(input, bound) & bit != 0) {
                let result = evaluate(&graph, value, input) as u8;
                assert!(contains(range, result), "{body}: {node:?} of {input}");
            }
            narrowed += usize::from(range != Range::full(8));
        }
    }
    assert!(narrowed > 1000, "only {narrowed} ranges said anything");
}

/// A value that depends on one parameter.
fn evaluate(graph: &Graph, value: Value, input: u8) -> u128 {
    let operand = |operand| (graph.ty(operand), evaluate(graph, operand, input));
    let operands: Vec<_> = graph.operands(value).map(operand).collect();
    meaning::compute(graph.node(value), &operands).unwrap_or(input.into())
}

/// A loop that is entered if `start enters bound`, and goes on while `tested continues bound`.
#[derive(Debug)]
struct Loop {
    enters: (IntCC, u16),
    continues: (IntCC, u16),
    step: i8,
    tests_next: bool,
    /// The bits that the start and the bound may have.
    mask: u8,
}

impl Loop {
    /// Runs it for all inputs. Says whether the analyses found that the counter does not wrap.
    fn check(&self, conditions: &Conditions, target: &Target) -> bool {
        let Loop {
            enters,
            continues,
            step,
            mask,
            ..
        } = *self;
        let body = format!(
            "block0(v10: i8, v11: i8):; v12 = iconst.i8 {mask}; v0 = band v10, v12; \
             v1 = band v11, v12; v2 = icmp {} v0, v1; brif v2, block1(v0, v0), block2(v0); \
             block1(v3: i8, v9: i8):; v4 = iconst.i8 {step}; v5 = iadd v3, v4; v6 = bxor v3, v9; \
             v7 = icmp {} v{}, v1; brif v7, block1(v5, v6), block2(v6); block2(v8: i8):; return v8",
            enters.0,
            continues.0,
            if self.tests_next { 5 } else { 3 },
        );
        let (graph, mut facts) = (build(&body, target), Facts::default());
        let user = find(&graph, Op::Bxor);
        let counter = graph.args(find(&graph, Op::Iadd))[0];
        let bound = graph.args(find(&graph, Op::Icmp))[1];
        let range = facts.range(&graph, counter, graph.place(user));
        let orders = claimed(&mut facts, &graph, [counter, bound], user);
        let views = View::BOTH.into_iter();
        let views = Vec::from_iter(views.filter(|&view| facts.never_wraps(&graph, counter, view)));
        let allowed: [_; 256] = std::array::from_fn(|byte| contains(range, byte as u8));
        for bound in (0..=255).filter(|bound| bound & !mask == 0) {
            let mut seen = [false; 256];
            for mut counter in (0..=255).filter(|start| start & !mask == 0) {
                let mut goes_on = conditions.of(counter, bound) & enters.1 != 0;
                while goes_on && !std::mem::replace(&mut seen[counter as usize], true) {
                    let is_ordered = orders & !conditions.of(counter, bound) == 0;
                    assert!(
                        allowed[counter as usize] && is_ordered,
                        "{self:?}: {counter} {bound}"
                    );
                    let next = counter.wrapping_add_signed(step);
                    let tested = if self.tests_next { next } else { counter };
                    goes_on = conditions.of(tested, bound) & continues.1 != 0;
                    for &view in views.iter().filter(|_| goes_on) {
                        let moved = number(next, view) - number(counter, view);
                        assert_eq!(moved, step.into(), "{self:?}: {counter} {bound}");
                    }
                    counter = next;
                }
            }
        }
        !views.is_empty()
    }
}

#[test]
fn counters_stay_in_their_ranges_from_every_start_to_every_bound() {
    let (conditions, target, mut bounded) = (Conditions::new(), target(), 0);
    for (enters, continues) in
        Conditions::each().flat_map(|a| Conditions::each().map(move |b| (a, b)))
    {
        for (step, mask) in [
            (1, 0xff),
            (-1, 0xff),
            (3, 0x7f),
            (-3, 0x7f),
            (4, 0xfc),
            (-4, 0xfc),
            (4, 0x7e),
        ] {
            for tests_next in [false, true] {
                let counted = Loop {
                    enters,
                    continues,
                    step,
                    tests_next,
                    mask,
                };
                bounded += usize::from(counted.check(&conditions, &target));
            }
        }
    }
    assert!(
        bounded > 200,
        "only {bounded} counters were found not to wrap"
    );
}
