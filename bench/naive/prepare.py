"""Turns C into CLIF, and builds everything that does not depend on Gantry."""

import re
import tempfile
from pathlib import Path

from workspace import (
    HERE,
    KERNELS,
    LIBRARIES,
    LLVM,
    PROGRAMS,
    ROOT,
    SLOTS,
    WORK,
    Failure,
    call,
    expand,
)

# CLIF promises nothing about signed overflow or the types in memory, and fuses nothing.
FRONT_END = [
    "clang-22",
    "-O2",
    "-Xclang",
    "-disable-llvm-passes",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fPIE",
    "-w",
]
TIDY = (
    "internalize,always-inline,elim-avail-extern,"
    "function(lower-atomic,lower-expect,lower-constant-intrinsics{}),globaldce"
)
SCALAR = [
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fno-unroll-loops",
    "-mllvm",
    "-inline-threshold=-100000",
    "-mllvm",
    "-inlinehint-threshold=-100000",
]
# Intrinsics, assembly, computed gotos and volatile would be left to LLVM.
PORTABLE = [
    "-DNDEBUG",
    "-Dvolatile=",
    "-U__SSE__",
    "-U__SSE2__",
    "-DLUA_USE_JUMPTABLE=0",
    "-DZSTD_NO_INTRINSICS",
    "-DZSTD_DISABLE_ASM",
    "-DZSTD_TRACE=0",
    "-DDYNAMIC_BMI2=0",
]


def own_programs(names: list[str]) -> None:
    programs = expand(names)
    if unknown := [name for name in programs if name not in KERNELS + LIBRARIES]:
        raise Failure(f"no program or set is named {unknown[0]}")
    for name in programs:
        if name in KERNELS:
            translate(name, [str(HERE / "kernels" / f"{name}.c")])
        else:
            library(name)


def library(name: str) -> None:
    """Takes the sources, their flags and the driver from the Wasm benchmark."""
    bench, sources = ROOT / "wasm/bench", WORK / "sources"
    folder = sources / f"{name}.source"
    call(["make", "--silent", f"OUT={sources}", folder], bench)
    show = f"show:; @echo '$({name}.flags) $({name}.files)'"
    words = call(["make", "--silent", "--eval", show, "show"], bench).stdout
    # The Makefile writes them for the shell, with braces and wildcards.
    script = f"printf '%s\\n' {words.splitlines()[-1]}"
    arguments = call(["bash", "-O", "globstar", "-c", script], folder).stdout
    driver = [str(bench / "programs" / f"{name}.c"), f"-I{bench}"]
    translate(name, driver + PORTABLE + arguments.splitlines(), folder)


def translator() -> Path:
    program, source = WORK / "ll2clif", HERE / "ll2clif.cpp"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        WORK.mkdir(parents=True, exist_ok=True)
        prefix = call(["llvm-config-22", "--prefix"]).stdout.strip()
        flags = ["-std=c++20", "-fno-rtti", "-DFMT_HEADER_ONLY", f"-I{prefix}/include"]
        libraries = [f"-L{prefix}/lib", "-lLLVM-22"]
        call(["clang++-22", *flags, source, *libraries, "-o", program])
    return program


def translate(name: str, arguments: list[str], folder: Path | None = None) -> None:
    """Makes both forms of a program from clang's arguments, which hold in `folder`."""
    files = [word for word in arguments if word.endswith((".c", ".cpp"))]
    flags = [word for word in arguments if word not in files]
    if not files:
        raise Failure(f"{name} has no .c or .cpp file")
    with tempfile.TemporaryDirectory() as scratch:
        parts = [Path(scratch, f"{number}.bc") for number in range(len(files))]
        for file, part in zip(files, parts, strict=True):
            call([*FRONT_END, *flags, "-emit-llvm", "-c", file, "-o", part], folder)
        whole = Path(scratch, "whole.ll")
        call(["llvm-link-22", *parts, "-S", "-o", whole])
        # The CPU is chosen when the IR is compiled.
        cpu = r' "(target-cpu|target-features|tune-cpu)"="[^"]*"'
        whole.write_text(re.sub(cpu, "", whole.read_text()))
        write_form(whole, PROGRAMS / name, TIDY.format(",mem2reg"))
        write_form(whole, PROGRAMS / (name + SLOTS), TIDY.format(""))


def write_form(whole: Path, folder: Path, passes: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    options = [f"-passes={passes}", "-internalize-public-api-list=main"]
    call(["opt-22", *options, whole, "-o", "input.bc"], folder)
    done = call([translator(), "input.bc", "."], folder)
    (folder / "left.txt").write_text(done.stderr)
    call([*LLVM, "rest.bc", "-o", "rest.o"], folder)
    call([*LLVM, *SCALAR, "program.bc", "-o", "scalar.o"], folder)
    call([*LLVM, "program.bc", "-o", "llvm.o"], folder)
    print(f"{folder.name}: {done.stdout.strip()}% of the code is CLIF", flush=True)
