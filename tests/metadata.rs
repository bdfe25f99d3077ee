//! What is recorded beside the code, against what stock records for the same function.

use crate::support::cranelift::{LINUX, by_gantry, by_isa, context, stock};
use cranelift_codegen::ir::{self, SourceLoc, TrapCode, ValueLabel};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, LabelValueLoc, MachDebugTagPos};
use std::collections::BTreeSet;

tests![
    traps_keep_their_codes_and_source_locations,
    relocations_match_stock,
    stack_maps_point_into_their_slots,
    handlers_are_listed_in_order,
    debug_tags_and_patchable_calls,
    value_labels_cover_a_call,
    block_offsets_form_the_graph,
    long_branches_reach_their_targets,
    windows_unwinding_names_every_save,
];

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
        let locate = |offset: u32| {
            let mut ranges = code.buffer.get_srclocs_sorted().iter();
            let range = ranges.find(|range| (range.start..range.end).contains(&offset));
            let location = range.unwrap().loc;
            #[cfg(cranelift_137)]
            let location = location.as_abs();
            location.bits()
        };
        let traps = code.buffer.traps().iter();
        traps
            .map(|trap| (locate(trap.offset), trap.code.to_string()))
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
        ("x86_64-pc-windows-msvc", "coff"),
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
        let decoder = iced_x86::Decoder::new(64, code.code_buffer(), 0);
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
    let isa = stock("x86_64-pc-windows-msvc", &settings);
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
