//! Runs eBPF assembly on a packet, again and again.

use crate::{Outcome, repeatedly, timed};

const PACKETS: u32 = 30_000;

pub fn run(file: &str) -> Outcome {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let program = rbpf::assembler::assemble(&Vec::from_iter(lines).join("\n")).unwrap();
    let mut machine = rbpf::EbpfVmRaw::new(Some(&program)).unwrap();
    repeatedly(|| machine.cranelift_compile().unwrap());
    let mut packet: Vec<u8> = (0..1500u32).map(|i| (i * i / 7) as u8).collect();
    timed(|| {
        (0..PACKETS).fold(0u64, |sum, number| {
            packet[..4].copy_from_slice(&number.to_le_bytes());
            sum.wrapping_add(machine.execute_program_cranelift(&mut packet).unwrap())
        })
    })
}
