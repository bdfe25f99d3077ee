use crate::dag::Op;

#[test]
fn every_pure_node_has_a_meaning() {
    let names_a_value = |op| {
        matches!(
            op,
            Op::Nop | Op::StackAddr | Op::Symbol | Op::Table | Op::Ambient
        )
    };
    let missing: Vec<_> = (Op::ALL.iter().copied())
        .filter(|&op| op.is_pure() && !names_a_value(op) && super::of(op).is_none())
        .collect();
    assert_eq!(missing, [], "these need a meaning in src/meaning/");
}
