//! Cranelift must read back every kind of metadata, on each release.

use super::*;
use crate::cranelift::release;
use crate::emit::code::{CallSite, DebugTags, Frame, PatchableCall, Relocation, SourceRange, Trap};
use cranelift_codegen::ir::{LibCall, SourceLoc, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, LabelValueLoc};

const BASE_LOCATION: u32 = 1000;
const SLOT_KEY: u64 = 77;

fn function() -> Function {
    let mut func = Function::new();
    func.params
        .ensure_base_srcloc(SourceLoc::new(BASE_LOCATION));
    let kind = StackSlotKind::ExplicitSlot;
    func.create_sized_stack_slot(StackSlotData::new(kind, 8, 3));
    let key = StackSlotKey::new(SLOT_KEY);
    func.create_sized_stack_slot(StackSlotData::new_with_key(kind, 8, 3, key));
    func
}

fn code() -> Code {
    let call_site = |return_address, frame_offset, handlers| CallSite {
        return_address,
        frame_offset,
        handlers,
    };
    let debug_tags = |offset, position, tags| DebugTags {
        offset,
        position,
        tags,
    };
    Code {
        bytes: (0..=255).collect(),
        data_start: 200,
        alignment: 64,
        relocations: vec![Relocation {
            offset: 130,
            kind: Reloc::X86CallPCRel4,
            target: ExternalName::LibCall(LibCall::Memcpy),
            addend: -4,
        }],
        traps: vec![Trap {
            offset: 7,
            code: TrapCode::HEAP_OUT_OF_BOUNDS,
        }],
        source_ranges: vec![SourceRange {
            start: 3,
            end: 9,
            location: RelSourceLoc::new(5),
        }],
        call_sites: vec![
            call_site(20, Some(48), vec![Handler::Default(170)]),
            call_site(30, None, vec![]),
            call_site(
                134,
                Some(48),
                vec![
                    Handler::Context(ExceptionContextLoc::SPOffset(8)),
                    Handler::Tag(ExceptionTag::from_u32(3), 180),
                ],
            ),
        ],
        patchable_calls: vec![PatchableCall {
            return_address: 30,
            length: 5,
        }],
        stack_maps: vec![StackMap {
            return_address: 20,
            frame_size: 48,
            entries: vec![(types::I32, 28), (types::I64, 16), (types::I32, 24)],
        }],
        debug_tags: vec![
            debug_tags(20, MachDebugTagPos::Post, vec![DebugTag::User(1)]),
            debug_tags(25, MachDebugTagPos::Pre, vec![DebugTag::User(2); 2]),
        ],
        frame: Frame {
            size: 48,
            slot_offsets: vec![16, 24],
        },
        value_labels: vec![(
            ValueLabel::from_u32(4),
            vec![ValueLocRange {
                loc: LabelValueLoc::CFAOffset(-24),
                start: 2,
                end: 40,
            }],
        )],
        block_starts: vec![0, 170],
        block_edges: vec![(0, 170)],
        unwind: vec![(
            1,
            UnwindInst::PushFrameRegs {
                offset_upward_to_caller_sp: 16,
            },
        )],
        listing: Some("ret".into()),
    }
}

fn installed(code: &Code) -> CompiledCode {
    let mut context = Context::for_function(function());
    install(code, &mut context).unwrap();
    assert!(context.func == function());
    context.take_compiled_code().unwrap()
}

#[test]
fn bytes_relocations_and_traps_arrive() {
    let code = code();
    let compiled = installed(&code);
    assert_eq!(compiled.code_buffer(), code.bytes);
    assert_eq!(release::alignment(&compiled), 64);
    let [relocation] = compiled.buffer.relocs() else {
        panic!("there is one relocation");
    };
    assert_eq!(relocation.kind, Reloc::X86CallPCRel4);
    assert_eq!(relocation.addend, -4);
    assert!(release::relocated_names(&compiled).eq([(130, &code.relocations[0].target)]));
    let traps = map(compiled.buffer.traps(), |trap| (trap.offset, trap.code));
    assert_eq!(traps, [(7, TrapCode::HEAP_OUT_OF_BOUNDS)]);
}

#[test]
fn calls_and_frames_arrive() {
    let code = code();
    let compiled = installed(&code);
    assert!(release::call_sites(&compiled).eq(code.call_sites));

    let patchable = compiled.buffer.patchable_call_sites();
    assert!(
        patchable
            .map(|call| (call.ret_addr, call.len))
            .eq([(30, 5)])
    );
    assert!(compiled.buffer.nop_units.iter().any(|nop| nop.len() == 5));

    let [(20, 48, stack_map)] = compiled.buffer.user_stack_maps() else {
        panic!("there is one stack map");
    };
    let entries = [(types::I32, 24), (types::I32, 28), (types::I64, 16)];
    assert!(stack_map.entries().eq(entries));

    let frame = compiled.buffer.frame_layout().unwrap();
    assert_eq!(frame.frame_to_fp_offset, 48);
    let slots = frame
        .stackslots
        .values()
        .map(|slot| (slot.offset, slot.key));
    assert!(slots.eq([(16, None), (24, Some(StackSlotKey::new(SLOT_KEY)))]));
}

#[test]
fn debug_information_arrives() {
    let code = code();
    let compiled = installed(&code);
    let [range] = compiled.buffer.get_srclocs_sorted() else {
        panic!("there is one source range");
    };
    assert_eq!((range.start, range.end), (3, 9));
    let location = range.loc;
    #[cfg(cranelift_137)]
    let location = location.as_abs();
    assert_eq!(location, SourceLoc::new(BASE_LOCATION + 5));

    let tags = compiled.buffer.debug_tags().map(|list| DebugTags {
        offset: list.offset,
        position: list.pos,
        tags: list.tags.to_vec(),
    });
    assert!(tags.eq(code.debug_tags));
    assert_eq!(compiled.bb_starts, code.block_starts);
    assert_eq!(compiled.bb_edges, code.block_edges);
    assert_eq!(compiled.vcode, code.listing);
    let labels = compiled.value_labels_ranges.into_iter();
    assert!(labels.eq(code.value_labels));
}

#[test]
fn unwind_steps_arrive() {
    let kind = isa::unwind::UnwindInfoKind::Windows;
    let info = x64::emit_unwind_info(&installed(&code()).buffer, kind);
    let Ok(Some(UnwindInfo::WindowsX64(info))) = info else {
        panic!("there is unwind information");
    };
    let mut bytes = vec![0; info.emit_size()];
    info.emit(&mut bytes);
    // One code, with rbp as the frame register: it is pushed by the instruction that ends at offset 1.
    assert_eq!(bytes[2..6], [1, 5, 1, 0x50]);
}

#[cfg(cranelift_137)]
#[test]
fn a_stencil_holds_what_an_installed_copy_does() {
    let (code, func) = (code(), function());
    let compiled = convert(&code, &func).unwrap().apply_params(&func.params);
    assert_eq!(compiled, installed(&code));
}
