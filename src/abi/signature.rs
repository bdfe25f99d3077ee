//! Gives each argument and result of a signature its register or its place on the stack.

use crate::machine::reg::*;
use crate::table::{Table, elements};
use crate::target::Target;
use crate::types::Type;
use cranelift_codegen::ir::{self, AbiParam, ArgumentExtension, ArgumentPurpose, types};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::Flags;
use cranelift_codegen::{CodegenError, CodegenResult};

/// Cranelift's limit on the stack arguments of a call, and on its stack results.
const MAX_AREA_BYTES: u32 = 128 << 20;

/// What `windows_fastcall` leaves free for the callee to store its register arguments in.
const SHADOW_BYTES: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Reg(Reg),
    /// From the start of the argument area or of the result area.
    Stack(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Passing {
    Value,
    /// The value is the address of this many bytes, which are copied to the location.
    Struct(u32),
    /// The value is copied to this offset of the argument area, and its address is passed.
    Reference(u32),
}

/// How one register's worth of a signature travels. An `i128` has two.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub location: Location,
    pub passing: Passing,
    /// What is read from memory.
    pub ty: Type,
    /// What is written to memory: more than `ty` for an extended integer.
    pub stored: Type,
}

elements!(Place);

type Places = Table<Place>;

pub struct Signature {
    pub args: Places,
    pub results: Places,
    /// The hidden argument that points to the stack results.
    pub result_area: Option<Location>,
    /// A multiple of 16.
    pub arg_bytes: u32,
    /// A multiple of 16.
    pub result_bytes: u32,
}

impl Signature {
    pub fn new(signature: &ir::Signature, target: &Target) -> CodegenResult<Signature> {
        let flags = &target.flags;
        check(signature, flags).map_err(|reason| {
            CodegenError::Unsupported(format!("the signature `{signature}`: {reason}"))
        })?;
        let mut own = Signature {
            args: Places::new(),
            results: Places::new(),
            result_area: None,
            arg_bytes: 0,
            result_bytes: 0,
        };
        let result_bytes = results(signature, target, &mut own.results)?;
        if result_bytes > 0 && !flags.enable_multi_ret_implicit_sret() {
            return Err(CodegenError::Unsupported(format!(
                "the results of `{signature}` do not fit in registers: use an `sret` \
                 parameter, or set enable_multi_ret_implicit_sret"
            )));
        }
        let mut area = Area::for_args(signature.call_conv, &mut own.args);
        let is_last =
            signature.call_conv == CallConv::Tail && target.release.tail_result_area_is_last;
        if result_bytes > 0 && !is_last {
            own.result_area = Some(area.pointer()?);
        }
        for param in &signature.params {
            area.argument(param, signature.call_conv)?;
        }
        if result_bytes > 0 && is_last {
            own.result_area = Some(area.pointer()?);
        }
        if signature.call_conv == CallConv::WindowsFastcall {
            area.place_referenced_values()?;
        }
        (own.arg_bytes, own.result_bytes) = (area.bytes.next_multiple_of(16), result_bytes);
        Ok(own)
    }
}

/// The parameters that stand for memory must be addresses.
pub fn check_pointers(signature: &ir::Signature, pointer: ir::Type) -> Result<(), &'static str> {
    for param in (signature.params.iter()).filter(|param| param.value_type != pointer) {
        match param.purpose {
            ArgumentPurpose::StructArgument(_) => return Err("an `sarg` must be a pointer"),
            ArgumentPurpose::StructReturn => return Err("an `sret` must be a pointer"),
            _ => {}
        }
    }
    Ok(())
}

fn check(signature: &ir::Signature, flags: &Flags) -> Result<(), &'static str> {
    let convention = signature.call_conv;
    if matches!(convention, CallConv::AppleAarch64 | CallConv::Probestack) {
        return Err("x86-64 functions cannot have this calling convention");
    }
    let is_plain = |param: &AbiParam| {
        matches!(
            param.purpose,
            ArgumentPurpose::Normal | ArgumentPurpose::VMContext
        ) && matches!(
            param.value_type,
            types::I32 | types::I64 | types::F32 | types::F64
        )
    };
    if signature.params.iter().all(is_plain) && signature.returns.iter().all(is_plain) {
        return Ok(());
    }
    if signature.uses_special_return(ArgumentPurpose::StructReturn) {
        return Err("`sret` marks a parameter, not a result");
    }
    if signature.uses_struct_return_param() && !signature.returns.is_empty() {
        return Err("a function with an `sret` parameter has no results");
    }
    let is_struct = |param: &AbiParam| matches!(param.purpose, ArgumentPurpose::StructArgument(_));
    if signature.returns.iter().any(is_struct) {
        return Err("`sarg` marks a parameter, not a result");
    }
    check_pointers(signature, types::I64)?;
    let llvm = flags.enable_llvm_abi_extensions();
    for param in signature.params.iter().chain(&signature.returns) {
        match (param.purpose, param.value_type) {
            (ArgumentPurpose::StructArgument(size), _) if size % 8 != 0 => {
                return Err("the size of an `sarg` must be a multiple of 8");
            }
            (_, types::I128) if !llvm && convention != CallConv::Tail => {
                return Err("i128 needs enable_llvm_abi_extensions");
            }
            (_, types::F16 | types::F128) if !llvm && convention == CallConv::WindowsFastcall => {
                return Err("f16 and f128 need enable_llvm_abi_extensions");
            }
            (_, ty) if Type::from_clif(ty).is_none() => {
                return Err("a type does not fit in an x86-64 register");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns the size of the result area.
fn results(signature: &ir::Signature, target: &Target, places: &mut Places) -> CodegenResult<u32> {
    let (gprs, xmms): (&[Reg], u8) = match signature.call_conv {
        CallConv::Winch => return winch_results(&signature.returns, places),
        CallConv::Tail => (&[RAX, RCX, RDX, RSI, RDI, R8, R9, R10], 8),
        CallConv::WindowsFastcall if target.release.fastcall_returns_in_xmm1 => (&[RAX, RDX], 2),
        CallConv::WindowsFastcall => (&[RAX, RDX], 1),
        _ if target.flags.enable_llvm_abi_extensions() => (&[RAX, RDX, RCX], 2),
        _ => (&[RAX, RDX], 2),
    };
    let mut area = Area::new(gprs, xmms, places);
    for result in &signature.returns {
        parts(result).try_for_each(|part| area.value(part))?;
    }
    Ok(area.bytes.next_multiple_of(16))
}

/// The last result is in a register, and the others are in memory from the top down.
fn winch_results(returns: &[AbiParam], places: &mut Places) -> CodegenResult<u32> {
    let packed = returns.iter().all(|param| {
        param.extension == ArgumentExtension::None
            && ![types::F16, types::I8X2].contains(&param.value_type)
    });
    let size = |place: &Place| place.ty.bytes().max(if packed { 1 } else { 8 });
    places.extend(returns.iter().flat_map(parts));
    let mut unused = Places::new();
    let mut area = Area::new(&[], 0, &mut unused);
    if let Some((last, others)) = places.split_last_mut() {
        last.location = Location::Reg(if last.ty.in_xmm() { XMM0 } else { RAX });
        for place in &mut *others {
            let alignment = if packed { 1 } else { size(place) };
            place.location = Location::Stack(area.reserve(size(place), alignment)?);
        }
        for place in others {
            if let Location::Stack(offset) = place.location {
                place.location = Location::Stack(area.bytes - offset - size(place));
            }
        }
    }
    Ok(area.bytes.next_multiple_of(16))
}

/// The register-sized parts of a value, still without their locations.
#[inline]
fn parts(param: &AbiParam) -> impl Iterator<Item = Place> + use<> {
    let clif = param.value_type;
    let ty = match clif {
        types::I64 | types::I128 => Type::I64,
        types::I32 => Type::I32,
        types::I16 => Type::I16,
        types::I8 => Type::I8,
        _ => match clif.bytes() {
            ..=4 => Type::F32,
            8 => Type::F64,
            _ => Type::from_clif(clif).unwrap_or(Type::F128),
        },
    };
    let extended = ty.in_gpr() && param.extension != ArgumentExtension::None;
    let place = Place {
        location: Location::Stack(0),
        passing: Passing::Value,
        ty,
        stored: if extended { Type::I64 } else { ty },
    };
    std::iter::repeat_n(place, if clif == types::I128 { 2 } else { 1 })
}

/// Hands out registers, and then stack space.
struct Area<'a> {
    gprs: &'static [Reg],
    xmms: std::ops::Range<u8>,
    /// Each value uses up a register of both classes.
    positional: bool,
    bytes: u32,
    places: &'a mut Places,
}

impl<'a> Area<'a> {
    fn new(gprs: &'static [Reg], xmms: u8, places: &'a mut Places) -> Area<'a> {
        Area {
            gprs,
            xmms: 0..xmms,
            positional: false,
            bytes: 0,
            places,
        }
    }

    fn for_args(convention: CallConv, places: &'a mut Places) -> Area<'a> {
        match convention {
            CallConv::WindowsFastcall => Area {
                positional: true,
                bytes: SHADOW_BYTES,
                ..Area::new(&[RCX, RDX, R8, R9], 4, places)
            },
            _ => Area::new(&[RDI, RSI, RDX, RCX, R8, R9], 8, places),
        }
    }

    #[inline]
    fn register(&mut self, xmm: bool) -> Option<Reg> {
        if self.positional {
            let (gpr, vector) = (self.gprs.split_off_first(), self.xmms.next());
            return if xmm {
                vector.map(Reg::xmm)
            } else {
                gpr.copied()
            };
        }
        match xmm {
            true => self.xmms.next().map(Reg::xmm),
            false => self.gprs.split_off_first().copied(),
        }
    }

    fn reserve(&mut self, size: u32, alignment: u32) -> CodegenResult<u32> {
        let offset = self.bytes.next_multiple_of(alignment);
        self.bytes = offset.saturating_add(size);
        if self.bytes > MAX_AREA_BYTES {
            return Err(CodegenError::ImplLimitExceeded);
        }
        Ok(offset)
    }

    fn on_stack(&mut self, size: u32) -> CodegenResult<Location> {
        self.reserve(size, size).map(Location::Stack)
    }

    fn pointer(&mut self) -> CodegenResult<Location> {
        (self.register(false)).map_or_else(|| self.on_stack(8), |reg| Ok(Location::Reg(reg)))
    }

    #[inline]
    fn value(&mut self, place: Place) -> CodegenResult<()> {
        let by_value = place.passing == Passing::Value;
        let location = match self.register(by_value && place.ty.in_xmm()) {
            Some(reg) => Location::Reg(reg),
            None => self.on_stack(if by_value { place.ty.bytes().max(8) } else { 8 })?,
        };
        self.places.push(Place { location, ..place });
        Ok(())
    }

    fn argument(&mut self, param: &AbiParam, convention: CallConv) -> CodegenResult<()> {
        if param.value_type == types::I128 && convention == CallConv::SystemV && self.gprs.len() < 2
        {
            self.gprs = &[];
            self.reserve(0, 16)?;
        }
        for mut place in parts(param) {
            if let ArgumentPurpose::StructArgument(size) = param.purpose {
                place.location = Location::Stack(self.reserve(size, 8)?);
                place.passing = Passing::Struct(size);
                self.places.push(place);
                continue;
            }
            if convention == CallConv::WindowsFastcall && place.ty.bytes() == 16 {
                place.passing = Passing::Reference(0);
            }
            self.value(place)?;
        }
        Ok(())
    }

    /// Values that are passed by reference stand above all the arguments.
    fn place_referenced_values(&mut self) -> CodegenResult<()> {
        for index in 0..self.places.len() {
            if let Passing::Reference(_) = self.places[index].passing {
                self.places[index].passing = Passing::Reference(self.reserve(16, 16)?);
            }
        }
        Ok(())
    }
}
