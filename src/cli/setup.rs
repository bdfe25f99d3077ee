//! Works out the target and its settings from a file's header and the command line.

use super::Usage;
use super::source::Source;
use anyhow::{Context as _, Result, anyhow, bail};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, SetError, SettingKind};
use target_lexicon::{Architecture, OperatingSystem, Triple};

/// The x86-64 microarchitecture levels, lowest first.
pub const LEVELS: [&str; 4] = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"];

/// What a level grants although Cranelift's preset for it leaves it off.
const IMPLIED: [(&str, &str); 2] = [("has_avx2", "has_avx"), ("has_avx512vl", "has_avx512f")];

/// A page. The JIT cannot align to more, and an object's padding could exhaust memory.
const MAX_LOG2_ALIGNMENT: u8 = 12;

/// Stock allocates the padding at once, and aborts if it cannot. This much is 1 GiB.
const MAX_LOG2_PADDING: u8 = 31;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// The target [default: the file's `target` line, or the host]
    #[arg(long, value_name = "TRIPLE", value_parser = parse_triple)]
    pub target: Option<Triple>,
    /// native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, or a Cranelift preset such as skylake
    #[arg(long)]
    pub cpu: Option<String>,
    /// A Cranelift setting or CPU feature, such as opt_level=none or has_bmi2
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
}

fn parse_triple(text: &str) -> Result<Triple, String> {
    text.parse().map_err(|error| format!("{error}"))
}

impl TargetArgs {
    /// Rejects an unknown target, CPU or setting before any input is read.
    pub fn check(&self) -> Result<(), Usage> {
        let isa = self.apply(Setup::default()).isa();
        isa.map(drop).map_err(|error| Usage(format!("{error:#}")))
    }

    /// Lets the command line override a file's choices.
    pub fn apply(&self, mut setup: Setup) -> Setup {
        if let Some(triple) = &self.target {
            if triple.architecture != setup.triple.architecture {
                setup.features.clear();
            }
            setup.triple = triple.clone();
        }
        if let Some(cpu) = &self.cpu {
            setup = setup.on_cpu(cpu);
        }
        setup.with(&self.set)
    }

    /// The setup for a command that compiles a file once: the file's
    /// header up to its first x86-64 target, then the command line.
    pub fn choose(&self, source: &Source) -> Result<Setup> {
        let mut setups = Setup::of_header(source)?;
        let mut setup = setups.swap_remove(setups.iter().position(Setup::is_x64).unwrap_or(0));
        // `target x86_64` leaves the system open.
        if setup.triple.operating_system == OperatingSystem::Unknown {
            setup.triple = Triple {
                architecture: setup.triple.architecture,
                ..Triple::host()
            };
        }
        Ok(self.apply(setup))
    }
}

/// Everything that determines a `TargetIsa`. The default is the host's triple with no
/// optional CPU feature.
#[derive(Clone)]
pub struct Setup {
    pub triple: Triple,
    /// A value of `--cpu`.
    pub cpu: Option<String>,
    /// The words after the triple of a `target` line.
    pub features: Vec<String>,
    /// Words of the form `name` or `name=value`. Later ones win.
    pub settings: Vec<String>,
}

impl Default for Setup {
    fn default() -> Setup {
        Setup {
            triple: Triple::host(),
            cpu: None,
            features: Vec::new(),
            settings: Vec::new(),
        }
    }
}

impl Setup {
    /// One setup for each `target` line, with the `set` lines before it. A file with no
    /// `target` line gives one for the host.
    pub fn of_header(source: &Source) -> Result<Vec<Setup>> {
        let mut setups = Vec::new();
        let mut current = Setup::default();
        for (line, words) in source.header() {
            match words[..] {
                ["set", ref settings @ ..] => current = current.with(settings),
                ["target", triple, ref features @ ..] => setups.push(Setup {
                    triple: parse_triple(triple)
                        .map_err(|e| anyhow!("{}:{line}: {e}", source.name))?,
                    features: features.iter().map(|word| word.to_string()).collect(),
                    ..current.clone()
                }),
                _ => {}
            }
        }
        if setups.is_empty() {
            setups.push(current);
        }
        Ok(setups)
    }

    /// Replaces the CPU's features by those of a value of `--cpu`.
    pub fn on_cpu(mut self, cpu: &str) -> Setup {
        self.cpu = Some(cpu.to_owned());
        self.features.clear();
        self
    }

    /// Adds settings, which override the earlier ones.
    pub fn with(mut self, settings: &[impl AsRef<str>]) -> Setup {
        self.settings
            .extend(settings.iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Adds settings, which all others override.
    pub fn with_defaults(mut self, settings: &[&str]) -> Setup {
        self.settings
            .splice(..0, settings.iter().map(|word| word.to_string()));
        self
    }

    pub fn is_x64(&self) -> bool {
        self.triple.architecture == Architecture::X86_64
    }

    /// Whether the setting `name` is given any value.
    pub fn sets(&self, name: &str) -> bool {
        self.settings
            .iter()
            .any(|word| word.split('=').next() == Some(name))
    }

    /// The convention of signatures that name none.
    pub fn call_conv(&self) -> CallConv {
        CallConv::triple_default(&self.triple)
    }

    /// Cranelift's own backend for this setup, from which Gantry takes its settings.
    pub fn isa(&self) -> Result<OwnedTargetIsa> {
        let triple = &self.triple;
        let mut target =
            isa::lookup(triple.clone()).with_context(|| format!("cannot compile for {triple}"))?;
        if let Some(cpu) = &self.cpu {
            select_cpu(&mut target, cpu)?;
        }
        let mut shared = settings::builder();
        for word in self.features.iter().chain(&self.settings) {
            let outcome = match configure(&mut shared, word) {
                Err(SetError::BadName(_)) => configure(&mut target, word),
                outcome => outcome,
            };
            match outcome {
                Ok(()) => {}
                Err(SetError::BadName(name)) => bail!("unknown setting `{name}`"),
                Err(SetError::BadType) => bail!("setting `{word}` needs a value"),
                Err(SetError::BadValue(expected)) => {
                    bail!("bad value in `{word}`: expected {expected}")
                }
            }
        }
        let flags = settings::Flags::new(shared);
        if flags.log2_min_function_alignment() > MAX_LOG2_ALIGNMENT {
            bail!("log2_min_function_alignment can be at most {MAX_LOG2_ALIGNMENT}");
        }
        if flags.bb_padding_log2_minus_one() > MAX_LOG2_PADDING {
            bail!("bb_padding_log2_minus_one can be at most {MAX_LOG2_PADDING}");
        }
        Ok(target.finish(flags)?)
    }

    /// The CPU and the optimisation level, given the ISA that was made from this setup.
    pub fn describe(&self, isa: &dyn TargetIsa) -> String {
        format!("{} opt_level={}", self.cpu_name(), isa.flags().opt_level())
    }

    /// The CPU, as the file or the command line names it.
    pub fn cpu_name(&self) -> String {
        let architecture = self.triple.architecture.to_string();
        let first = self.cpu.as_ref().unwrap_or(&architecture);
        self.features
            .iter()
            .fold(first.clone(), |name, word| format!("{name} {word}"))
    }
}

fn configure(builder: &mut dyn Configurable, word: &str) -> Result<(), SetError> {
    match word.split_once('=') {
        Some((name, value)) => builder.set(name, value),
        None => builder.enable(word),
    }
}

fn select_cpu(target: &mut isa::Builder, cpu: &str) -> Result<()> {
    if cpu == "native" {
        if target.triple().architecture != Triple::host().architecture {
            bail!("the native CPU cannot run {}", target.triple());
        }
        return cranelift_native::infer_native_flags(target).map_err(|error| anyhow!(error));
    }
    let presets = target
        .iter()
        .filter(|setting| setting.kind == SettingKind::Preset);
    let presets: Vec<_> = presets.map(|preset| preset.name).collect();
    if !presets.contains(&cpu) {
        bail!(
            "unknown CPU `{cpu}`; the known ones are {}",
            [&["native"], &presets[..]].concat().join(", ")
        );
    }
    target.enable(cpu)?;
    let preset = target.finish(settings::Flags::new(settings::builder()))?;
    for (feature, implied) in IMPLIED {
        if has(&*preset, feature) {
            target.enable(implied)?;
        }
    }
    Ok(())
}

/// The CPU features that `isa` may use.
pub fn features(isa: &dyn TargetIsa) -> impl Iterator<Item = &'static str> + use<> {
    let flags = isa.isa_flags().into_iter();
    flags
        .filter(|flag| flag.as_bool() == Some(true))
        .map(|flag| flag.name)
}

pub fn has(isa: &dyn TargetIsa, feature: &str) -> bool {
    features(isa).any(|name| name == feature)
}

/// Equal for two ISAs of one triple that give the same code.
pub fn fingerprint(isa: &dyn TargetIsa) -> (String, Vec<&'static str>) {
    (isa.flags().to_string(), features(isa).collect())
}
