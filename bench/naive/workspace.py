"""Where the programs lie, which sets they form, and how tools are called."""

import os
import shlex
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
WORK = Path(os.environ.get("NAIVE_WORK", ROOT / "target/naive")).resolve()
PROGRAMS = WORK / "programs"
SLOTS = ".slots"

LIBRARIES = ["bzip2", "lua", "samplerate", "secp256k1", "sodium", "sqlite", "webp", "zstd"]
KERNELS = sorted(source.stem for source in (HERE / "kernels").glob("*.c"))
SETS = {"libraries": LIBRARIES, "kernels": KERNELS}

CPU = "x86-64-v3"
LLVM = ["clang-22", "-O2", "-fPIE", f"-march={CPU}", "-ffp-contract=off", "-c"]

Command = list[str | Path]


class Failure(Exception):
    """An error to show without a traceback."""


def call(command: Command, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        shown = shlex.join(map(str, command))
        raise Failure(f"{shown}: status {done.returncode}\n{done.stderr[-2000:]}")
    return done


def expand(names: list[str]) -> list[str]:
    """Replaces each set by its programs."""
    return [program for name in names for program in SETS.get(name, [name])]


def prepared(names: list[str], slots: bool) -> dict[str, list[Path]]:
    """The folders of these programs, or of all that there are, grouped by set."""
    everything = sorted(folder.name.removesuffix(SLOTS) for folder in PROGRAMS.glob(f"*{SLOTS}"))
    groups: dict[str, list[Path]] = {}
    for name in expand(names) or everything:
        folder = PROGRAMS / (name + SLOTS if slots else name)
        if not (folder / "llvm.o").exists():
            raise Failure(f"{PROGRAMS} lacks {folder.name}; use `prepare` or `add` first")
        title = next((title for title in SETS if name in SETS[title]), "others")
        groups.setdefault(title, []).append(folder)
    if not groups:
        raise Failure(f"{PROGRAMS} has no programs; use `prepare` or `add` first")
    return groups
