use super::*;

fn random_cfg(seed: u64) -> Cfg {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut cfg = Cfg::default();
    let count = rng.usize(2..24);
    (0..count).for_each(|_| _ = cfg.add_block(rng.u32(..8), false));
    for to in 1..count {
        cfg.connect(
            Block::new(rng.usize(to.saturating_sub(3)..to)),
            Block::new(to),
        );
    }
    for _ in 0..rng.usize(..count) {
        let (from, to) = (
            Block::new(rng.usize(..count)),
            Block::new(rng.usize(1..count)),
        );
        if !cfg[from].succs.contains(&to) {
            cfg.connect(from, to);
        }
    }
    cfg.renumber(&cfg.reachable());
    cfg
}

fn reaches(cfg: &Cfg, from: Block, to: Block, avoiding: Block) -> bool {
    let (mut seen, mut pending) = (vec![avoiding], vec![from]);
    while let Some(block) = pending.pop() {
        if !seen.contains(&block) {
            seen.push(block);
            pending.extend(&cfg[block].succs);
        }
    }
    seen[1..].contains(&to)
}

/// Appends each block to the one that only it follows, and that only leads to it.
fn contracted(mut cfg: Cfg) -> Cfg {
    let mut order = Vec::new();
    for block in cfg.blocks() {
        match cfg[block].preds[..] {
            [pred] if cfg[pred].succs.len() == 1 => {
                cfg[pred].succs = std::mem::take(&mut cfg[block].succs);
                for succ in cfg[pred].succs.clone() {
                    let edges = cfg[succ].preds.iter_mut();
                    edges
                        .filter(|from| **from == block)
                        .for_each(|from| *from = pred);
                }
            }
            _ => order.push(block),
        }
    }
    cfg.close_gaps(&order);
    cfg
}

#[test]
fn dominators_and_loops_meet_their_definitions() {
    let random = (0..1000).map(random_cfg);
    for cfg in random.clone().chain(random.map(contracted)) {
        for (a, b) in cfg.blocks().flat_map(|a| cfg.blocks().map(move |b| (a, b))) {
            assert_eq!(cfg.dominates(a, b), !reaches(&cfg, Block::ENTRY, b, a));
            let shared = |&c: &Block| cfg.dominates(c, a) && cfg.dominates(c, b);
            assert_eq!(Some(cfg.common_dominator(a, b)), cfg.blocks().rfind(shared));
            let mut latches = cfg[a].preds.iter().filter(|&&pred| cfg.dominates(a, pred));
            let inside = latches.any(|&latch| a == b || reaches(&cfg, b, latch, a));
            assert_eq!(cfg.loop_contains(a, b), inside);
        }
    }
}
