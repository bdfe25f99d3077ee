//! A sample of compiled code, which shows whether Cranelift reads what Gantry writes.

use crate::cranelift::release;
use crate::emit::code::{
    CallSite, Code, DebugTags, Frame, Handler, PatchableCall, Relocation, SourceRange, StackMap,
    Trap,
};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{
    DebugTag, ExceptionTag, ExternalName, Function, LibCall, RelSourceLoc, SourceLoc,
    StackSlotData, StackSlotKey, StackSlotKind, TrapCode, ValueLabel, types,
};
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind, UnwindInst};
use cranelift_codegen::isa::x64;
use cranelift_codegen::{
    CompiledCode, ExceptionContextLoc, LabelValueLoc, MachDebugTagPos, MachInst, ValueLocRange,
};

const BASE_LOCATION: u32 = 1000;
const SLOT_KEY: u64 = 77;

pub fn function() -> Function {
    let mut func = Function::new();
    func.params
        .ensure_base_srcloc(SourceLoc::new(BASE_LOCATION));
    let kind = StackSlotKind::ExplicitSlot;
    func.create_sized_stack_slot(StackSlotData::new(kind, 8, 3));
    let key = StackSlotKey::new(SLOT_KEY);
    func.create_sized_stack_slot(StackSlotData::new_with_key(kind, 8, 3, key));
    func
}

/// Has every kind of record.
pub fn code() -> Code {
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
        bytes: (1..=20).collect(),
        data_start: 20,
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
            entries: vec![
                (types::I32, 24),
                (types::I32, 28),
                (types::I64, 8),
                (types::I64, 16),
            ],
        }],
        debug_tags: vec![
            debug_tags(20, release::RELEASE.after_call, vec![DebugTag::User(1)]),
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
        landmarks: Vec::new(),
        summary: None,
        listing: Some("ret".into()),
    }
}

/// Whether Cranelift's own accessors find [`code`] in `compiled`, and nothing else.
pub fn arrived(compiled: &CompiledCode) -> bool {
    let buffer = &compiled.buffer;
    let Some(frame) = buffer.frame_layout() else {
        return false;
    };
    let relocations = buffer
        .relocs()
        .iter()
        .zip(release::relocated_names(compiled));
    let relocations = relocations.map(|(it, (offset, name))| Relocation {
        offset,
        kind: it.kind,
        target: name.clone(),
        addend: it.addend,
    });
    let traps = buffer.traps().iter().map(|it| Trap {
        offset: it.offset,
        code: it.code,
    });
    let source_ranges = buffer.get_srclocs_sorted().iter().map(|it| {
        let location = it.loc;
        #[cfg(cranelift_137)]
        let location = location.as_abs();
        SourceRange {
            start: it.start,
            end: it.end,
            location: RelSourceLoc::from_base_offset(SourceLoc::new(BASE_LOCATION), location),
        }
    });
    let patchable_calls = buffer.patchable_call_sites().map(|it| PatchableCall {
        return_address: it.ret_addr,
        length: it.len,
    });
    let stack_maps = buffer.user_stack_maps().iter();
    let stack_maps = stack_maps.map(|(return_address, frame_size, map)| StackMap {
        return_address: *return_address,
        frame_size: *frame_size,
        entries: map.entries().collect(),
    });
    let debug_tags = buffer.debug_tags().map(|it| DebugTags {
        offset: it.offset,
        position: it.pos,
        tags: it.tags.to_vec(),
    });
    let read = Code {
        bytes: compiled.code_buffer().to_vec(),
        data_start: compiled.code_buffer().len() as u32,
        alignment: release::alignment(compiled),
        relocations: relocations.collect(),
        traps: traps.collect(),
        source_ranges: source_ranges.collect(),
        call_sites: release::call_sites(compiled).collect(),
        patchable_calls: patchable_calls.collect(),
        stack_maps: stack_maps.collect(),
        debug_tags: debug_tags.collect(),
        frame: Frame {
            size: frame.frame_to_fp_offset,
            slot_offsets: frame.stackslots.values().map(|slot| slot.offset).collect(),
        },
        value_labels: compiled.value_labels_ranges.clone().into_iter().collect(),
        block_starts: compiled.bb_starts.clone(),
        block_edges: compiled.bb_edges.clone(),
        // Only what is made of these steps can be read.
        unwind: code().unwind,
        landmarks: Vec::new(),
        summary: None,
        listing: compiled.vcode.clone(),
    };
    let keys = frame.stackslots.values().map(|slot| slot.key);
    // One code, with rbp as the frame register: it is pushed by the instruction that ends at 1.
    let unwind = [1, 5, 1, 0x50];
    read == code()
        && windows_unwind_info(compiled).get(2..6) == Some(&unwind)
        && keys.eq([None, Some(StackSlotKey::new(SLOT_KEY))])
        && buffer.nop_units == x64::Inst::gen_nop_units()
}

fn windows_unwind_info(compiled: &CompiledCode) -> Vec<u8> {
    let info = x64::emit_unwind_info(&compiled.buffer, UnwindInfoKind::Windows);
    let Ok(Some(UnwindInfo::WindowsX64(info))) = info else {
        return Vec::new();
    };
    let mut bytes = vec![0; info.emit_size()];
    info.emit(&mut bytes);
    bytes
}
