use super::*;
use fastrand::Rng;
use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

#[test]
fn every_form_is_written_as_iced_writes_it() {
    let (mut rng, mut compared) = (Rng::with_seed(0), 0);
    let forms = Code::values().map(Form::of);
    for form in forms.filter(|form| form.encoding.is_some() && !form.slots.contains(&Slot::Other)) {
        for _ in 0..200 {
            let args = Vec::from_iter(form.slots.iter().map(|&slot| random_arg(slot, &mut rng)));
            // It refuses most of these for an operand that must be one particular register.
            let mut encoder = Encoder::new(64);
            if encoder.encode(&instruction(form, &args), 0).is_ok() {
                let mut bytes = Vec::new();
                write(&mut bytes, form, &args, address).unwrap();
                assert_eq!(bytes, encoder.take_buffer(), "{:?}", form.code);
                compared += 1;
            }
        }
    }
    assert!(compared > 400_000, "{compared}");
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let [general, vector, unallocated] = [0, 16, 32].map(|index| Arg::Reg(Reg::from_index(index)));
    let memory = Arg::at(RBP, 0);
    for args in [
        &[general][..],
        &[general, vector],
        &[general, unallocated],
        &[general, Arg::Imm(0)],
        &[memory, general],
    ] {
        let form = Form::of(Code::Add_r32_rm32);
        assert!(write(&mut Vec::new(), form, args, address).is_none());
    }
}

fn address(arg: &Arg) -> Option<Address> {
    match *arg {
        Arg::Mem(address) => Some(address),
        _ => None,
    }
}

fn random_arg(slot: Slot, rng: &mut Rng) -> Arg {
    match slot {
        Slot::Imm(_) => Arg::Imm(rng.i64(..)),
        Slot::Reg(class, _) | Slot::RegOrMem(class, _)
            if matches!(slot, Slot::Reg(..)) || rng.bool() =>
        {
            Arg::Reg(Reg::from_index(16 * class as usize + rng.usize(..16)))
        }
        _ => Arg::Mem(Address {
            base: match rng.u8(..18) {
                number @ ..16 => Base::Reg(Reg::gpr(number)),
                _ => Base::None,
            },
            index: Some(Reg::gpr(rng.u8(..16))).filter(|&index| index != RSP && rng.bool()),
            shift: rng.u8(..4),
            disp: rng.i32(-130..130) * [0, 1, 16, 1 << 20][rng.usize(..4)],
        }),
    }
}

fn instruction(form: &Form, args: &[Arg]) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(form.code);
    for ((index, &slot), &arg) in (0..).zip(&*form.slots).zip(args) {
        match (arg, slot) {
            (Arg::Reg(reg), Slot::Reg(_, bytes) | Slot::RegOrMem(_, bytes)) => {
                instruction.set_op_register(index, register(reg, bytes));
            }
            (Arg::Imm(value), _) => {
                instruction.set_op_kind(index, form.immediate);
                instruction.set_immediate_i64(index, value);
            }
            (Arg::Mem(address), _) => {
                let (base, scaled, shift) = arrange(address);
                let wide = |reg: Option<Reg>| reg.map_or(Register::None, |reg| register(reg, 8));
                instruction.set_op_kind(index, OpKind::Memory);
                instruction.set_memory_base(wide(base));
                instruction.set_memory_index(wide(scaled));
                instruction.set_memory_index_scale(scaled.map_or(1, |_| 1 << shift));
                instruction.set_memory_displacement64(i64::from(address.disp) as u64);
                instruction.set_memory_displ_size(base.map_or(8, |_| (address.disp != 0).into()));
            }
            _ => unreachable!("the operand fits its slot"),
        }
    }
    instruction
}

fn register(reg: Reg, bytes: u8) -> Register {
    let number = u32::from(reg.encoding());
    match bytes {
        // `ah` to `bh` come between `bl` and `spl`.
        1 if number >= 4 => Register::SPL + (number - 4),
        1 => Register::AL + number,
        2 => Register::AX + number,
        4 => Register::EAX + number,
        8 => Register::RAX + number,
        16 => Register::XMM0 + number,
        _ => Register::YMM0 + number,
    }
}
