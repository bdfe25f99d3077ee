//! The contents of the frame's spills and saves.
//!
//! Each block has its own copy, so this is a tree whose copies share what they have not changed.
//! A join then costs as much as its edges differ, however large the frame is.

use super::value::Value;
use std::rc::Rc;

const FAN_BITS: u32 = 3;
const FAN: usize = 1 << FAN_BITS;

/// What one store has left.
pub struct Cell {
    pub bytes: u8,
    pub value: Value,
}

enum Node {
    Cell(Cell),
    Fork {
        children: [Link; FAN],
        /// No name below has a later home.
        latest_home: u32,
    },
}

type Link = Option<Rc<Node>>;

/// Cells by number.
#[derive(Clone)]
pub struct Cells {
    root: Link,
    depth: u32,
}

impl Cells {
    pub fn with_room_for(count: usize) -> Cells {
        let depth = count.max(1).ilog2() / FAN_BITS + 1;
        Cells { root: None, depth }
    }

    pub fn get(&self, number: usize) -> Option<&Cell> {
        let (mut node, mut level) = (self.root.as_deref()?, self.depth);
        loop {
            match node {
                Node::Cell(cell) => return Some(cell),
                Node::Fork { children, .. } => {
                    level -= 1;
                    node = children[digit(number, level)].as_deref()?;
                }
            }
        }
    }

    pub fn set(&mut self, number: usize, cell: Option<Cell>) {
        self.root = with(&self.root, self.depth, number, cell);
    }

    /// Drops the names that depend on this block or a later one.
    pub fn forget_from(&mut self, block: u32) {
        self.root = before(&self.root, block);
    }

    /// Keeps what `other` agrees with, and returns whether anything is lost.
    pub fn meet(&mut self, other: &Cells) -> bool {
        let weaker = meet(&self.root, &other.root);
        weaker.map(|root| self.root = root).is_some()
    }
}

fn digit(number: usize, level: u32) -> usize {
    (number >> (FAN_BITS * level)) % FAN
}

fn latest_home(link: &Link) -> u32 {
    match link.as_deref() {
        Some(Node::Cell(cell)) => cell.value.latest_home(),
        Some(Node::Fork { latest_home, .. }) => *latest_home,
        None => 0,
    }
}

fn leaf(bytes: u8, value: Value) -> Link {
    Some(Rc::new(Node::Cell(Cell { bytes, value })))
}

fn fork(children: [Link; FAN], latest_home: u32) -> Link {
    Some(Rc::new(Node::Fork {
        children,
        latest_home,
    }))
}

fn with(link: &Link, depth: u32, number: usize, cell: Option<Cell>) -> Link {
    let Some(level) = depth.checked_sub(1) else {
        return cell.and_then(|cell| leaf(cell.bytes, cell.value));
    };
    let mut children = match link.as_deref() {
        Some(Node::Fork { children, .. }) => children.clone(),
        _ => [const { None }; FAN],
    };
    let child = &mut children[digit(number, level)];
    *child = with(child, level, number, cell);
    let latest = latest_home(child).max(latest_home(link));
    fork(children, latest)
}

fn before(link: &Link, block: u32) -> Link {
    if latest_home(link) < block {
        return link.clone();
    }
    match link.as_deref()? {
        Node::Cell(cell) => leaf(cell.bytes, cell.value.before(block)),
        Node::Fork { children, .. } => {
            let children = children.each_ref().map(|child| before(child, block));
            let latest = children.iter().map(latest_home).max();
            fork(children, latest.unwrap_or(0))
        }
    }
}

/// `None` if `ours` loses nothing.
fn meet(ours: &Link, theirs: &Link) -> Option<Link> {
    let ours = ours.as_ref()?;
    let Some(theirs) = theirs else {
        return Some(None);
    };
    if Rc::ptr_eq(ours, theirs) {
        return None;
    }
    match (&**ours, &**theirs) {
        (Node::Cell(ours), Node::Cell(theirs)) => {
            // Neither value says anything of the bytes beyond its cell.
            let value = ours.value.meet(&theirs.value)?;
            Some(leaf(ours.bytes.min(theirs.bytes), value))
        }
        (
            Node::Fork {
                children,
                latest_home,
            },
            Node::Fork {
                children: others, ..
            },
        ) => {
            let mut changed: Option<[Link; FAN]> = None;
            for at in 0..FAN {
                if let Some(weaker) = meet(&children[at], &others[at]) {
                    changed.get_or_insert_with(|| children.clone())[at] = weaker;
                }
            }
            Some(fork(changed?, *latest_home))
        }
        _ => Some(None),
    }
}
