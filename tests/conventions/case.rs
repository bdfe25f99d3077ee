//! Random signatures, and the CLIF and C functions that exercise them.
//!
//! A caller reads its arguments from `given` and writes the results to `got`. A callee writes
//! its arguments to `seen` and reads its results from `answers`. Values are packed, so the
//! driver only has to compare bytes.

use std::fmt::Write;

#[derive(Clone, Copy, PartialEq)]
enum Value {
    /// The CLIF type, its bytes and the C type.
    Plain(&'static str, usize, &'static str),
    /// An `sarg` of this many bytes.
    Struct(usize),
}

use Value::{Plain, Struct};

const I64: Value = Plain("i64", 8, "int64_t");
const F64: Value = Plain("f64", 8, "double");

const IN_C: &[Value] = &[
    Plain("i8 sext", 1, "int8_t"),
    Plain("i8 uext", 1, "uint8_t"),
    Plain("i16 sext", 2, "int16_t"),
    Plain("i16 uext", 2, "uint16_t"),
    Plain("i32", 4, "int32_t"),
    I64,
    Plain("f32", 4, "float"),
    F64,
    Plain("i32x4", 16, "vector"),
];

const ONLY_IN_CLIF: &[Value] = &[
    Plain("i8", 1, ""),
    Plain("i16", 2, ""),
    Plain("i32 sext", 4, ""),
    Plain("f16", 2, ""),
    Plain("f128", 16, ""),
    Plain("i8x4", 4, ""),
    Plain("i16x4", 8, ""),
    // Cranelift gives up a last register that an i128 skips, and C does not.
    Plain("i128", 16, ""),
];

/// What the caller holds across the call: more than there are registers to hold it in.
const KEPT: [(&str, usize); 2] = [("i64", 8), ("i64x2", 16)];
const KEPT_OF_EACH: usize = 16;

const SRET_BYTES: usize = 24;

impl Value {
    fn bytes(self) -> usize {
        match self {
            Plain(_, bytes, _) | Struct(bytes) => bytes,
        }
    }

    fn in_signature(self) -> String {
        match self {
            Plain(clif, ..) => clif.to_owned(),
            Struct(bytes) => format!("i64 sarg({bytes})"),
        }
    }

    fn clif(self) -> &'static str {
        match self {
            Plain(clif, ..) => clif.split(' ').next().unwrap(),
            Struct(_) => "i64",
        }
    }

    fn c(self) -> String {
        match self {
            Plain(.., c) => c.to_owned(),
            Struct(bytes) => format!("struct bytes{bytes}"),
        }
    }
}

/// Each value with its position and its offset.
fn packed(values: &[Value]) -> impl Iterator<Item = (usize, Value, usize)> {
    values.iter().enumerate().scan(0, |end, (index, &value)| {
        *end += value.bytes();
        Some((index, value, *end - value.bytes()))
    })
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

pub struct Case {
    number: usize,
    convention: &'static str,
    params: Vec<Value>,
    results: Vec<Value>,
    /// The results are written through a first parameter.
    sret: bool,
    /// The callee overwrites every register, so it has to save all that it must preserve.
    scrambles: bool,
    /// For `tail`: the call goes by way of a tail call from a function with this many spare
    /// parameters.
    hop: Option<usize>,
    /// C can declare the signature.
    pub in_c: bool,
}

impl Case {
    pub fn new(number: usize, convention: &'static str) -> Case {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let system_v = convention == "system_v";
        let in_c = (system_v || convention == "windows_fastcall") && random.bool();
        let mut values = IN_C.to_vec();
        values.extend(if in_c { &[] } else { ONLY_IN_CLIF });
        let mut some = |values: &[Value], most| -> Vec<Value> {
            let count = random.usize(..=most);
            (0..count)
                .map(|_| *random.choice(values).unwrap())
                .collect()
        };
        let mut results = match convention {
            "preserve_all" => Vec::new(),
            _ if !in_c => some(&values, 14),
            "system_v" if number.is_multiple_of(3) => some(&[I64, F64], 2),
            _ => some(&values, 1),
        };
        if system_v {
            values.extend([
                Struct(24),
                Struct(if number.is_multiple_of(4) { 328 } else { 40 }),
            ]);
        }
        let params = some(&values, 24);
        let sret = system_v && number.is_multiple_of(5);
        if sret {
            results = vec![I64; SRET_BYTES / 8];
        }
        Case {
            number,
            convention,
            params,
            results,
            sret,
            scrambles: random.bool(),
            hop: (convention == "tail" && random.bool()).then(|| random.usize(..24)),
            in_c,
        }
    }

    fn returns(&self) -> String {
        match self.results.as_slice() {
            results if self.sret || results.is_empty() => self.convention.to_owned(),
            results => {
                let results = list(results.iter().map(|value| value.in_signature()));
                format!("-> {results} {}", self.convention)
            }
        }
    }

    pub fn signature(&self) -> String {
        let sret = self.sret.then(|| "i64 sret".to_owned());
        let params = self.params.iter().map(|value| value.in_signature());
        format!(
            "({}) {}",
            list(sret.into_iter().chain(params)),
            self.returns()
        )
    }

    /// The bytes of the arguments and of the results.
    pub fn bytes(&self) -> [usize; 2] {
        [&self.params, &self.results].map(|values| values.iter().map(|v| v.bytes()).sum())
    }

    pub fn clif(&self, side: &str) -> String {
        self.clif_callee(side) + &self.clif_hop(side) + &self.clif_caller(side)
    }

    /// Opens a function in which `v1` to `v6` point to the driver's buffers.
    fn open(&self, name: String, signature: &str, params: String, preamble: &str) -> String {
        let buffers = ["given", "seen", "answers", "got", "before", "after"];
        let mut text = format!(
            "function %{name}_{}{signature} {{\n{preamble}\n",
            self.number
        );
        for (index, buffer) in (1..).zip(buffers) {
            writeln!(text, "gv{index} = symbol %{buffer}").unwrap();
        }
        // Stock gives a slot at most 16 bytes of alignment.
        let aligns = name.starts_with("gantry") && self.number % 3 == 1;
        let alignment = 32 << (self.number % 8);
        if aligns {
            writeln!(text, "ss0 = explicit_slot 24, align = {alignment}").unwrap();
        }
        writeln!(text, "block0({params}):").unwrap();
        if aligns {
            text += &format!(
                "v20 = stack_addr.i64 ss0
                atomic_store v20, v20
                v21 = atomic_load.i64 v20
                v22 = iconst.i64 {alignment}
                v23 = urem v21, v22
                trapnz v23, user1\n"
            );
        }
        for index in 1..=buffers.len() {
            writeln!(text, "v{index} = symbol_value.i64 gv{index}").unwrap();
        }
        text
    }

    fn clif_callee(&self, side: &str) -> String {
        let params = packed(&self.params).map(|(n, v, _)| format!("v{}: {}", 100 + n, v.clif()));
        let params = list(
            self.sret
                .then(|| "v10: i64".to_owned())
                .into_iter()
                .chain(params),
        );
        let name = format!("{side}_callee");
        let mut text = self.open(name, &self.signature(), params, "fn0 = %scramble() winch");
        if self.scrambles {
            text += "call fn0()\n";
        }
        for (index, value, offset) in packed(&self.params) {
            let Struct(bytes) = value else {
                writeln!(text, "store v{}, v2+{offset}", 100 + index).unwrap();
                continue;
            };
            for at in (0..bytes).step_by(8) {
                let word = 1000 + offset + at;
                writeln!(text, "v{word} = load.i64 v{}+{at}", 100 + index).unwrap();
                writeln!(text, "store v{word}, v2+{}", offset + at).unwrap();
            }
        }
        for (index, value, offset) in packed(&self.results) {
            writeln!(text, "v{} = load.{} v3+{offset}", 200 + index, value.clif()).unwrap();
            if self.sret {
                writeln!(text, "store v{}, v10+{offset}", 200 + index).unwrap();
            }
        }
        text + &format!("return {}\n}}\n", self.result_names())
    }

    fn result_names(&self) -> String {
        let count = if self.sret { 0 } else { self.results.len() };
        list((200..200 + count).map(|number| format!("v{number}")))
    }

    /// Adds the loads of the arguments to `text`, and returns their names.
    fn clif_arguments(&self, text: &mut String) -> String {
        for (index, value, offset) in packed(&self.params) {
            let number = 100 + index;
            *text += &match value {
                Struct(_) => {
                    let distance = 300 + index;
                    format!("v{distance} = iconst.i64 {offset}\nv{number} = iadd v1, v{distance}\n")
                }
                _ => format!("v{number} = load.{} v1+{offset}\n", value.clif()),
            };
        }
        let names = (0..self.params.len()).map(|index| format!("v{}", 100 + index));
        list(self.sret.then(|| "v4".to_owned()).into_iter().chain(names))
    }

    fn hop_signature(&self, spare: usize) -> String {
        format!("({}i64) {}", "i64, ".repeat(spare), self.returns())
    }

    fn clif_hop(&self, side: &str) -> String {
        let Some(spare) = self.hop else {
            return String::new();
        };
        let params = list((0..=spare).map(|index| format!("v{}: i64", 400 + index)));
        let preamble = format!("sig0 = {}", self.signature());
        let signature = self.hop_signature(spare);
        let mut text = self.open(format!("{side}_hop"), &signature, params, &preamble);
        let args = self.clif_arguments(&mut text);
        text + &format!("return_call_indirect sig0, v{}({args})\n}}\n", 400 + spare)
    }

    /// Takes the callee and the function to hop through.
    fn clif_caller(&self, side: &str) -> String {
        let signature = self
            .hop
            .map_or(self.signature(), |spare| self.hop_signature(spare));
        let mut text = self.open(
            format!("{side}_caller"),
            "(i64, i64) system_v",
            "v10: i64, v11: i64".to_owned(),
            &format!("sig0 = {signature}"),
        );
        let kept = KEPT.into_iter().flat_map(|kind| [kind; KEPT_OF_EACH]);
        let kept: Vec<Value> = kept.map(|(clif, bytes)| Plain(clif, bytes, "")).collect();
        for (index, value, offset) in packed(&kept) {
            writeln!(text, "v{} = load.{} v5+{offset}", 500 + index, value.clif()).unwrap();
        }
        let call = match self.hop {
            Some(spare) => format!("v11({}v10)", "v1, ".repeat(spare)),
            None => format!("v10({})", self.clif_arguments(&mut text)),
        };
        let results = self.result_names();
        let equals = if results.is_empty() { "" } else { " = " };
        writeln!(text, "{results}{equals}call_indirect sig0, {call}").unwrap();
        for (index, _, offset) in packed(&self.results).filter(|_| !self.sret) {
            writeln!(text, "store v{}, v4+{offset}", 200 + index).unwrap();
        }
        for (index, _, offset) in packed(&kept) {
            writeln!(text, "store v{}, v6+{offset}", 500 + index).unwrap();
        }
        text + "return\n}\n"
    }

    /// The same caller and callee in C.
    pub fn c(&self) -> String {
        let number = self.number;
        let fields = packed(&self.results).map(|(n, value, _)| format!("{} r{n}; ", value.c()));
        let result = match self.results[..] {
            [] => "int".to_owned(),
            [value] => value.c(),
            _ => format!("struct {{ {}}}", String::from_iter(fields)),
        };
        let abi = match self.convention {
            "windows_fastcall" => "__attribute__((ms_abi))",
            _ => "",
        };
        let (mut loads, mut stores) = (String::new(), String::new());
        for (n, value, offset) in packed(&self.params) {
            let (ty, bytes) = (value.c(), value.bytes());
            writeln!(
                loads,
                "{ty} p{n}; memcpy(&p{n}, given + {offset}, {bytes});"
            )
            .unwrap();
            writeln!(stores, "memcpy(seen + {offset}, &p{n}, {bytes});").unwrap();
        }
        let params = list(packed(&self.params).map(|(n, value, _)| format!("{} p{n}", value.c())));
        let args = list((0..self.params.len()).map(|n| format!("p{n}")));
        let bytes = self.bytes()[1];
        format!(
            "typedef {result} result{number};
            {abi} result{number} c_callee_{number}({params}) {{
                {stores} result{number} r; memcpy(&r, answers, sizeof r); return r;
            }}
            void c_caller_{number}(typeof(c_callee_{number}) *callee) {{
                {loads} KEEP result{number} r = callee({args}); KEPT memcpy(got, &r, {bytes});
            }}\n"
        )
    }

    /// The driver's entry for the case.
    pub fn table_row(&self, sides: &[&str]) -> String {
        let functions = |role: &str| {
            let named = |side| format!("FUNCTION({side}_{role}_{})", self.number);
            let exists = role != "hop" || self.hop.is_some();
            list(
                sides
                    .iter()
                    .map(|side| if exists { named(side) } else { "0".to_owned() }),
            )
        };
        let [callers, hops, callees] = ["caller", "hop", "callee"].map(functions);
        let [arg_bytes, result_bytes] = self.bytes();
        format!(
            "check(\"{}\", {arg_bytes}, {result_bytes}, {}, (void *[]){{{callers}}}, \
             (void *[]){{{hops}}}, (void *[]){{{callees}}});\n",
            self.signature(),
            sides.len(),
        )
    }
}
