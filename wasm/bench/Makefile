# Builds each program as NAME.wasm, as NAME.llvm, which runs it under Wasmer's LLVM backend, and as
# NAME.native. The libraries are the C sources inside pinned crates.io packages.

CLANG ?= clang-22
WASMER ?= wasmer
OUT ?= ../target/bench
REGISTRY := $(or $(CARGO_HOME),$(HOME)/.cargo)/registry/src

PROGRAMS := $(basename $(notdir $(wildcard programs/*.c)))

# For each program: its crate, and within that the files to compile, and the flags. The native
# build gets more flags, to leave out the library's own assembly and x86 intrinsics.
blake3.crate := blake3@1.8.9
blake3.files := c/blake3.c c/blake3_dispatch.c c/blake3_portable.c
blake3.flags := -Ic
blake3.native := -DBLAKE3_NO_{SSE2,SSE41,AVX2,AVX512}

bzip2.crate := bzip2-sys@0.1.13
bzip2.files := bzip2-1.0.8/{blocksort,bzlib,compress,crctable,decompress,huffman,randtable}.c
bzip2.flags := -Ibzip2-1.0.8 -DBZ_NO_STDIO

deflate.crate := libdeflate-sys@1.27.1
deflate.files := libdeflate/lib/*.c
deflate.flags := -Ilibdeflate
deflate.native := -DLIB_X86_{CPU_FEATURES,CRC32_IMPL,ADLER32_IMPL,DECOMPRESS_IMPL,MATCHFINDER_IMPL,FIND_MIN_COST_PATH}_H

lua.crate := lua-src@551.1.1
lua.files := lua-5.4.9/l{api,auxlib,code,ctype,debug,do,dump,func,gc,lex,mathlib,mem,object}.c \
    lua-5.4.9/l{opcodes,parser,state,string,strlib,table,tablib,tm,undump,vm,zio}.c
lua.flags := -Ilua-5.4.9 -I$(CURDIR)/include

meshopt.crate := meshopt@0.7.0
meshopt.files := vendor/src/{allocator,indexcodec,quantization,simplifier,vcacheoptimizer}.cpp \
    vendor/src/vertex{codec,filter}.cpp $(CURDIR)/operator_new.cpp
meshopt.flags := -Ivendor/src -fno-exceptions

quickjs.crate := rquickjs-sys@0.15.0
quickjs.files := quickjs/{quickjs,dtoa,libregexp,libunicode}.c
quickjs.flags := -Iquickjs -D_GNU_SOURCE -DEMSCRIPTEN

samplerate.crate := libsamplerate-sys@0.1.12
samplerate.files := libsamplerate/src/*.c
samplerate.flags := -Ilibsamplerate/src -DPACKAGE='""' -DVERSION='""' \
    -DCPU_CLIPS_POSITIVE=0 -DCPU_CLIPS_NEGATIVE=0 -DHAVE_LRINT -DHAVE_LRINTF -DHAVE_STDBOOL_H

secp256k1.crate := secp256k1-sys@0.14.1
secp256k1.files := depend/secp256k1/src/{secp256k1,precomputed_ecmult,precomputed_ecmult_gen}.c
secp256k1.flags := -Idepend/secp256k1/include -DUSE_EXTERNAL_DEFAULT_CALLBACKS

sodium.crate := libsodium-sys-stable@1.24.3
sodium.root := libsodium-stable/src/libsodium
sodium.prepare := tar xzf LATEST.tar.gz && \
    cp libsodium-stable/builds/msvc/version.h $(sodium.root)/include/sodium
sodium.files := $(sodium.root)/crypto_{core,generichash,hash,onetimeauth,scalarmult}/**/*.c \
    $(sodium.root)/{crypto_sign,crypto_stream,crypto_verify,randombytes,sodium}/**/*.c
sodium.flags := -I$(sodium.root)/include{,/sodium} -DCONFIGURED -DNATIVE_LITTLE_ENDIAN -D_GNU_SOURCE

sqlite.crate := libsqlite3-sys@0.41.0
sqlite.files := sqlite3/sqlite3.c
sqlite.flags := -Isqlite3 -DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 \
    -DSQLITE_OMIT_LOAD_EXTENSION

webp.crate := libwebp-sys@0.14.5
webp.files := vendor/{sharpyuv,src/{dec,dsp,enc,utils}}/*.c
webp.flags := -Ivendor
webp.native := -DHAVE_CONFIG_H -I$(CURDIR)/include

zstd.crate := zstd-sys@2.2.1
zstd.files := zstd/lib/{common,compress,decompress}/*.c
zstd.flags := -Izstd/lib
zstd.native := -DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS

SHELL := bash
.SHELLFLAGS := -O globstar -O extglob -euc
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all wasm

all: wasm $(PROGRAMS:%=$(OUT)/%.llvm) $(PROGRAMS:%=$(OUT)/%.native)
wasm: $(PROGRAMS:%=$(OUT)/%.wasm)

# `cargo info` downloads and unpacks a crate.
$(OUT)/%.source:
	cd / && cargo info --quiet $($*.crate) >/dev/null
	mkdir -p $(OUT) && rm -rf $@.new
	found=($(REGISTRY)/*/$(subst @,-,$($*.crate))?(+*)) && cp -r "$$found" $@.new
	cd $@.new && $(or $($*.prepare),true)
	mv $@.new $@

COMPILE = cd $(OUT)/$*.source && $(CLANG) -O2 -DNDEBUG -w -I$(CURDIR) $($*.flags) $(CURDIR)/$< $($*.files)
TO_WASM := --target=wasm32-wasi --sysroot=/usr -msimd128 \
    -Wl,-z,stack-size=1048576,--strip-debug,--keep-section=name

$(OUT)/%.wasm: programs/%.c bench.h | $(OUT)/%.source
	$(COMPILE) $(TO_WASM) -o ../$*.wasm

# Wasmer's command supplies no imports but WASI's, so its module has the timer inside.
$(OUT)/%.timed: programs/%.c bench.h timer.c | $(OUT)/%.source
	$(COMPILE) $(CURDIR)/timer.c $(TO_WASM) -o ../$*.timed

$(OUT)/%.llvm: $(OUT)/%.timed
	$(WASMER) compile --quiet --llvm $< -o $(OUT)/$*.wasmu
	printf '#!/bin/sh\nexec "%s" run --quiet --llvm "%s"\n' "$$(command -v $(WASMER))" $(abspath $(OUT))/$*.wasmu >$@
	chmod +x $@

$(OUT)/%.native: programs/%.c bench.h timer.c | $(OUT)/%.source
	$(COMPILE) $(CURDIR)/timer.c -march=native -ffp-contract=off $($*.native) \
	    -ffunction-sections -Wl,--gc-sections -lm -o ../$*.native
