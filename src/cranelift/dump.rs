//! Writes each function that Gantry is given to the folder that `GANTRY_DUMP` names.

use crate::Options;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen::{CodegenError, CodegenResult};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// File systems allow 255 bytes, and a mangled name may be longer.
const MAX_NAME_LENGTH: usize = 100;

pub fn if_asked(func: &Function, isa: &dyn TargetIsa, options: &Options) -> CodegenResult<()> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let folder = env::var_os("GANTRY_DUMP").filter(|folder| !folder.is_empty());
        folder.map(PathBuf::from)
    });
    let Some(folder) = &*FOLDER else {
        return Ok(());
    };
    let text = format!("{}\n{}", header(isa, options), func.display());
    write(folder, &file_name(func, &text), &text).map_err(|error| {
        let folder = folder.display();
        CodegenError::Unsupported(format!("GANTRY_DUMP: cannot write to {folder}: {error}"))
    })
}

fn header(isa: &dyn TargetIsa, options: &Options) -> String {
    let mut text = format!(
        "; Gantry {} on Cranelift {}\n; {options:?}\ntest compile\n",
        super::VERSION,
        cranelift_codegen::VERSION
    );
    // Another release may not know a setting, so only those go in that someone chose, and those
    // for which the `gantry` command has defaults of its own.
    let defaults = Flags::new(settings::builder());
    for (flag, default) in isa.flags().iter().zip(defaults.iter()) {
        let value = flag.value_string();
        if value != default.value_string() || ["opt_level", "is_pic"].contains(&flag.name) {
            text += &format!("set {}={value}\n", flag.name);
        }
    }
    text += &format!("target {}", isa.triple());
    for feature in isa.isa_flags() {
        if feature.as_bool() == Some(true) {
            text += &format!(" {}", feature.name);
        }
    }
    text + "\n"
}

/// Many front ends give all their functions one name, so a hash tells them apart.
fn file_name(func: &Function, text: &str) -> String {
    let name = func.name.to_string();
    let letters = name.trim_start_matches('%').chars().take(MAX_NAME_LENGTH);
    let plain = letters.map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    format!("{}-{hash:016x}.clif", String::from_iter(plain))
}

fn write(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Another thread may be writing the same function. Neither cuts the other's bytes off.
    let mut file = fs::File::options();
    let file = file.write(true).create(true).truncate(false);
    file.open(folder.join(name))?.write_all(text.as_bytes())
}
