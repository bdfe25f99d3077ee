//! What is recorded beside the code, against what stock records for the same function.

use crate::support::cranelift::{LINUX, by_gantry, by_isa, context, load, source_location, stock};
use crate::support::root;
use cranelift_codegen::ir::{self, SourceLoc, TrapCode, ValueLabel};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, Context, LabelValueLoc, MachDebugTagPos};
use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic};
use std::collections::BTreeSet;

tests![
    traps_keep_their_codes_and_source_locations,
    relocations_match_stock,
    stack_maps_point_into_their_slots,
    handlers_are_listed_in_order,
    debug_tags_and_patchable_calls,
    value_labels_cover_a_call,
    block_offsets_form_the_graph,
    block_edges_are_those_of_the_code,
    long_branches_reach_their_targets,
    windows_unwinding_names_every_save,
    a_trap_has_a_frame_on_windows,
    an_aligned_frame_is_where_its_records_say,
    windows_cannot_unwind_an_aligned_frame,
];

const WINDOWS: &str = "x86_64-pc-windows-msvc";

/// Gantry's code, then stock's.
fn both(clif: &str, isa: &OwnedTargetIsa) -> [CompiledCode; 2] {
    [by_gantry(clif, isa), by_isa(clif, isa)]
}

fn traps_keep_their_codes_and_source_locations() {
    let clif = "function %f(i64, i32, i32) -> i32 {
        block0(v0: i64, v1: i32, v2: i32):
        @0010 v3 = load.i32 v0
        @0020 v4 = udiv v1, v3
        @0030 trapz v2, user7
        @0040 trapz v4, user7
        @0050 v5 = atomic_rmw.i32 user9 nand v0, v4
        @0060 brif v5, block1, block2
        block1:
        @0070 trap user8
        block2:
        @0080 return v5
    }";
    let [ours, theirs] = both(clif, &stock(LINUX, &[]));
    let located = |code: &CompiledCode| -> BTreeSet<(u32, String)> {
        let traps = code.buffer.traps().iter();
        traps
            .map(|trap| (source_location(code, trap.offset), trap.code.to_string()))
            .collect()
    };
    assert_eq!(located(&ours), located(&theirs));
    assert!(ours.buffer.traps().is_sorted_by(|a, b| a.offset < b.offset));
    let explicit = |trap: &&cranelift_codegen::MachTrap| trap.code == TrapCode::unwrap_user(7);
    for trap in ours.buffer.traps().iter().filter(explicit) {
        assert!(ours.code_buffer()[trap.offset as usize..].starts_with(&[0x0f, 0x0b]));
    }
}

fn relocations_match_stock() {
    let clif = "function %f() -> i64, i64 system_v {
        gv0 = symbol %far+8
        gv1 = symbol colocated %near+16
        gv2 = symbol tls %local
        fn0 = colocated %close(i64) system_v
        fn1 = %distant(i64) system_v
    block0:
        v0 = symbol_value.i64 gv0
        v1 = symbol_value.i64 gv1
        v2 = tls_value.i64 gv2
        call fn0(v2)
        call fn1(v2)
        return v0, v1
    }";
    let targets = [
        (LINUX, "elf_gd"),
        ("x86_64-apple-darwin", "macho"),
        (WINDOWS, "coff"),
    ];
    for (triple, model) in targets {
        for pic in ["true", "false"] {
            let isa = stock(triple, &[("tls_model", model), ("is_pic", pic)]);
            let [ours, theirs] = both(clif, &isa).map(|code| {
                let relocations = code.buffer.relocs().iter();
                BTreeSet::from_iter(
                    relocations.map(|r| format!("{:?}", (r.kind, &r.target, r.addend))),
                )
            });
            assert_eq!(ours, theirs, "{triple}, is_pic={pic}");
        }
    }
}

/// The distance of each slot above `rsp`.
fn slot_offsets(code: &CompiledCode) -> Vec<u32> {
    let slots = code.buffer.frame_layout().unwrap().stackslots.values();
    slots.map(|slot| slot.offset).collect()
}

fn stack_maps_point_into_their_slots() {
    let clif = "function %f(i64) system_v {
        ss0 = explicit_slot 20
        ss1 = explicit_slot 8, align = 16
        fn0 = colocated %g(i64, i64, i64, i64, i64, i64, i64) system_v
    block0(v0: i64):
        call fn0(v0, v0, v0, v0, v0, v0, v0)
        call fn0(v0, v0, v0, v0, v0, v0, v0), stack_map=[i32 @ ss0+12, i32 @ ss1+4]
        return
    }";
    for code in both(clif, &stock(LINUX, &[])) {
        let [(address, size, map)] = code.buffer.user_stack_maps() else {
            panic!("one call has a stack map");
        };
        assert_eq!(*address, code.buffer.call_sites().last().unwrap().ret_addr);
        assert_eq!(
            *size,
            code.buffer.frame_layout().unwrap().frame_to_fp_offset
        );
        let slots = slot_offsets(&code);
        assert_eq!(slots[1] % 16, 0);
        let expected = [slots[0] + 12, slots[1] + 4].map(|offset| (ir::types::I32, offset));
        assert_eq!(Vec::from_iter(map.entries()), expected);
    }
}

fn handlers_are_listed_in_order() {
    let clif = "function %f(i64) -> i64 tail {
        sig0 = () -> i64 tail
        fn0 = colocated %g sig0
    block0(v0: i64):
        try_call fn0(), sig0, block1(ret0), [context v0, tag3: block1(exn1), default: block1(v0)]
    block1(v1: i64):
        return v1
    }";
    let [ours, theirs] =
        both(clif, &stock(LINUX, &[("preserve_frame_pointers", "true")])).map(|code| {
            let site = code.buffer.call_sites().next().unwrap();
            let size = code.buffer.frame_layout().unwrap().frame_to_fp_offset;
            assert_eq!(site.frame_offset, Some(size));
            // Everything but the offsets, which come last.
            let shape = |handler| {
                format!("{handler:?}")
                    .split([',', '('])
                    .next()
                    .unwrap()
                    .to_owned()
            };
            let text = format!("{:?}", site.exception_handlers);
            assert!(text.contains("SPOffset") && text.contains("tag3"), "{text}");
            Vec::from_iter(site.exception_handlers.iter().map(shape))
        });
    assert_eq!(ours, ["Context", "Tag", "Default"]);
    assert_eq!(ours, theirs);
}

fn debug_tags_and_patchable_calls() {
    let clif = "function %f(i64) system_v {
        ss0 = explicit_slot 8, key = 77
        fn0 = colocated patchable %hook(i64) preserve_all
    block0(v0: i64):
        <ss0, 1> sequence_point
        <ss0, 2> call fn0(v0)
        return
    }";
    let [ours, theirs] = both(clif, &stock(LINUX, &[])).map(|code| {
        let tags = Vec::from_iter(code.buffer.debug_tags());
        let call = code.buffer.patchable_call_sites().next().unwrap();
        assert_eq!(
            code.code_buffer()[(call.ret_addr - call.len) as usize],
            0xe8
        );
        assert_eq!(
            (tags[1].offset, tags[1].pos),
            (call.ret_addr, MachDebugTagPos::Post)
        );
        assert!(tags[0].offset <= call.ret_addr - call.len);
        let slot = code
            .buffer
            .frame_layout()
            .unwrap()
            .stackslots
            .values()
            .next()
            .unwrap();
        (
            slot.key,
            Vec::from_iter(tags.iter().map(|tags| (tags.pos, tags.tags.to_vec()))),
        )
    });
    assert_eq!(ours, theirs);
}

fn value_labels_cover_a_call() {
    for (convention, in_register) in [("system_v", true), ("winch", false)] {
        let mut context = context(&format!(
            "function %f(i64) -> i64 system_v {{
                fn0 = colocated %g() {convention}
            block0(v0: i64):
                v1 = imul v0, v0
                store v1, v0
                call fn0()
                return v1
            }}"
        ));
        let label = ValueLabel::from_u32(5);
        let from = ir::RelSourceLoc::from_base_offset(SourceLoc::new(0), SourceLoc::new(0));
        let starts = ir::ValueLabelAssignments::Starts(vec![ir::ValueLabelStart { from, label }]);
        context.func.dfg.values_labels = Some([(ir::Value::from_u32(1), starts)].into());
        let code = gantry_x64::compile(&mut context, &*stock(LINUX, &[])).unwrap();
        let in_call = code.buffer.call_sites().next().unwrap().ret_addr - 1;
        let mut ranges = code.value_labels_ranges[&label].iter();
        let range = ranges.find(|range| (range.start..range.end).contains(&in_call));
        let size = i64::from(code.buffer.frame_layout().unwrap().frame_to_fp_offset);
        match range.unwrap().loc {
            LabelValueLoc::Reg(_) => assert!(in_register),
            LabelValueLoc::CFAOffset(offset) => assert!((-16 - size..-16).contains(&offset)),
        }
    }
}

fn block_offsets_form_the_graph() {
    let clif = "function %f(i64, i64) {
    block0(v0: i64, v1: i64):
        brif v0, block1, block2
    block1:
        store v0, v1
        jump block2
    block2:
        store v1, v1
        store v1, v1+8
        return
    }";
    let code = by_gantry(clif, &stock(LINUX, &[("machine_code_cfg_info", "true")]));
    let [entry, then, join] = code.bb_starts[..] else {
        panic!("{:?}", code.bb_starts);
    };
    assert_eq!(code.bb_edges, [(entry, then), (entry, join), (then, join)]);
}

/// These filetests have copied tests, returns and dispatches, shared tails and early exits.
fn block_edges_are_those_of_the_code() {
    let settings = [("machine_code_cfg_info", "true"), ("opt_level", "speed")];
    let isa = stock(LINUX, &settings);
    for file in ["blocks", "decided", "early_exit", "switch"] {
        let text = std::fs::read_to_string(root().join(format!("filetests/layout/{file}.clif")));
        for func in cranelift_reader::parse_functions(&text.unwrap()).unwrap() {
            let name = func.name.to_string();
            let mut context = Context::for_function(func);
            let code = gantry_x64::compile(&mut context, &*isa).unwrap();
            assert!(code.bb_starts.is_sorted_by(|a, b| a < b), "{name}");
            let starts = code.bb_starts.iter();
            let edges =
                starts.flat_map(|&from| exits(code, from).into_iter().map(move |to| (from, to)));
            assert_eq!(code.bb_edges, Vec::from_iter(edges), "{name}");
        }
    }
}

/// The blocks that the instructions from `start` on lead to.
fn exits(code: &CompiledCode, start: u32) -> BTreeSet<u32> {
    let (bytes, starts) = (code.code_buffer(), &code.bb_starts);
    let decode = |at: u32| Decoder::with_ip(64, &bytes[at as usize..], at.into(), 0).decode();
    let is_address =
        |it: &Instruction| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand();
    let everywhere = (0..bytes.len() as u32).map(decode).filter(is_address);
    let tables = BTreeSet::from_iter(everywhere.map(|it| it.ip_rel_memory_address() as usize));
    let (mut exits, mut pending, mut table) = (BTreeSet::new(), vec![start], 0);
    while let Some(at) = pending.pop() {
        let instruction = decode(at);
        if is_address(&instruction) {
            table = instruction.ip_rel_memory_address() as usize;
        }
        let (next, target) = (instruction.next_ip32(), instruction.near_branch64() as u32);
        let onward = match instruction.flow_control() {
            FlowControl::ConditionalBranch => vec![next, target],
            FlowControl::UnconditionalBranch => vec![target],
            FlowControl::IndirectBranch => {
                let end = tables
                    .range(table + 1..)
                    .next()
                    .unwrap_or(&bytes.len())
                    .to_owned();
                let entries = bytes[table..end].as_chunks().0.iter();
                Vec::from_iter(
                    entries.map(|&it| (table as u32).wrapping_add(u32::from_le_bytes(it))),
                )
            }
            FlowControl::Return | FlowControl::Exception => vec![],
            _ => vec![next],
        };
        let (blocks, within): (Vec<_>, Vec<_>) =
            onward.into_iter().partition(|to| starts.contains(to));
        exits.extend(blocks);
        pending.extend(within.into_iter().filter(|&to| to > at));
    }
    exits
}

/// Sweeps a forward and a backward branch across the limit of the short encoding.
fn long_branches_reach_their_targets() {
    for fences in 36..48 {
        let body = "fence\n".repeat(fences);
        let clif = format!(
            "function %f(i64, i64, i64) {{
            block0(v0: i64, v1: i64, v2: i64):
                brif v0, block1, block2
            block1:
                {body}
                v3 = load.i64 v1
                brif v3, block1, block2
            block2:
                return
            }}"
        );
        let code = by_gantry(&clif, &stock(LINUX, &[("machine_code_cfg_info", "true")]));
        let decoder = Decoder::new(64, code.code_buffer(), 0);
        let jumps = decoder
            .into_iter()
            .filter(|inst| inst.is_jcc_short_or_near());
        let jumps = Vec::from_iter(jumps);
        let targets = Vec::from_iter(jumps.iter().map(|jump| jump.near_branch64() as u32));
        assert_eq!(targets, [code.bb_starts[2], code.bb_starts[1]]);
        for jump in jumps.iter().filter(|jump| jump.is_jcc_near()) {
            let distance = jump.near_branch64() as i64 - jump.next_ip() as i64;
            assert!(distance.abs() > 127, "{fences} fences");
        }
    }
}

fn windows_unwinding_names_every_save() {
    let clif = "function %f() windows_fastcall {
        ss0 = explicit_slot 100000
        fn0 = colocated %clobbers_all() winch
    block0:
        call fn0()
        return
    }";
    let settings = [
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    let isa = stock(WINDOWS, &settings);
    let [ours, theirs] = both(clif, &isa).map(|code| {
        let Ok(Some(UnwindInfo::WindowsX64(info))) = code.create_unwind_info(&*isa) else {
            panic!("no unwind information");
        };
        let mut bytes = vec![0; info.emit_size()];
        info.emit(&mut bytes);
        // The number of codes, and the frame register with its offset.
        (bytes[2], bytes[3])
    });
    assert_eq!(ours, theirs);
}

/// Cranelift's tables always name `rbp`, and Windows dispatches no exception unless that points
/// into the stack.
fn a_trap_has_a_frame_on_windows() {
    const PUSH_RBP: u8 = 0x55;
    let has_frame = |triple, flags| {
        let clif = format!(
            "function %f(i64) -> i64 windows_fastcall {{
            block0(v0: i64):
                v1 = load.i64 {flags} v0
                return v1
            }}"
        );
        let code = by_gantry(&clif, &stock(triple, &[]));
        code.code_buffer()[0] == PUSH_RBP
    };
    assert!(has_frame(WINDOWS, "heap_oob"));
    assert!(!has_frame(WINDOWS, "notrap"));
    assert!(!has_frame(LINUX, "heap_oob"));
}

/// Gives the callback its slot's address and its frame pointer.
const ALIGNED: &str = "function %f(i64) -> i64 system_v {
    ss0 = explicit_slot 12
    ss1 = explicit_slot 8, align = 256, key = 9
    sig0 = (i64, i64) -> i64 system_v
block0(v0: i64):
    v1 = stack_addr.i64 ss1
    v2 = get_frame_pointer.i64
    v3 = call_indirect sig0, v0(v1, v2), stack_map=[i32 @ ss1+4]
    return v3
}";

fn an_aligned_frame_is_where_its_records_say() {
    extern "sysv64" fn distance(slot: usize, frame_pointer: usize) -> usize {
        if slot.is_multiple_of(256) {
            frame_pointer - slot
        } else {
            0
        }
    }
    let isa = stock(LINUX, &[("preserve_frame_pointers", "true")]);
    let code = by_gantry(ALIGNED, &isa);
    type Callback = extern "sysv64" fn(usize, usize) -> usize;
    // SAFETY: this is the function's signature.
    let function: extern "sysv64" fn(Callback) -> usize =
        unsafe { std::mem::transmute(load(&code)) };
    let below_frame_pointer = function(distance) as u32;

    let size = code.buffer.frame_layout().unwrap().frame_to_fp_offset;
    assert_eq!(size - slot_offsets(&code)[1], below_frame_pointer);
    let (_, size, map) = &code.buffer.user_stack_maps()[0];
    let (_, offset) = map.entries().next().unwrap();
    assert_eq!(size - offset, below_frame_pointer - 4);
}

fn windows_cannot_unwind_an_aligned_frame() {
    let compile = |unwind_info| {
        let settings = [
            ("preserve_frame_pointers", "true"),
            ("unwind_info", unwind_info),
        ];
        let mut context = context(ALIGNED);
        let outcome = gantry_x64::compile(&mut context, &*stock(WINDOWS, &settings));
        outcome.map(drop).map_err(|error| error.inner.to_string())
    };
    let error = compile("true").unwrap_err();
    assert!(
        error.contains("ss1 is aligned to 256 bytes, but Windows"),
        "{error}"
    );
    assert_eq!(compile("false"), Ok(()));
}
