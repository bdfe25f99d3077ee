//! Finds, reads and parses CLIF files.

use super::parser::{self, code_of};
use super::symbols::names_mut;
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{ExternalName, Function, Inst};
use cranelift_codegen::isa::CallConv;
use cranelift_reader::SourceMap;
use std::cell::LazyCell;
use std::fmt::{self, Display};
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Replaces each folder by the `.clif` files under it, in order of name.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let found = files.len();
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let file = match entry {
                Err(error) if error.path().is_some_and(is_hidden) => continue,
                entry => entry?.into_path(),
            };
            if file.extension().is_some_and(|e| e == "clif") && file.is_file() && !is_hidden(&file)
            {
                files.push(file);
            }
        }
        ensure!(files.len() > found, "{}: no .clif files", path.display());
    }
    Ok(files)
}

/// macOS leaves `._name.clif` beside a file, and Emacs a dangling link `.#name.clif`.
fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The text of one file.
pub struct Source {
    /// The path, as messages show it.
    pub name: String,
    pub text: String,
    /// The file as it was read, which has the same lines.
    pub bytes: Vec<u8>,
}

/// A parsed file.
pub struct File<'a> {
    /// The words of each `test` line.
    pub commands: Vec<Vec<&'a str>>,
    /// The comments between the header and the first function.
    pub preamble: Vec<Comment<'a>>,
    pub definitions: Vec<Definition<'a>>,
}

/// A function, with its place in the file.
pub struct Definition<'a> {
    pub func: Function,
    pub line: usize,
    /// The comments in and after the function.
    pub comments: Vec<Comment<'a>>,
    pub source: &'a Source,
    map: SourceMap,
}

#[derive(Clone, Copy)]
pub struct Comment<'a> {
    pub line: usize,
    /// The text, from its semicolon.
    pub text: &'a str,
}

impl File<'_> {
    pub fn expects_failure(&self) -> bool {
        self.commands.concat().contains(&"expect-fail")
    }
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Source> {
        let (name, bytes) = if path == Path::new("-") {
            let mut bytes = Vec::new();
            let read = std::io::stdin().read_to_end(&mut bytes);
            ("<stdin>".to_owned(), read.map(|_| bytes))
        } else {
            (path.display().to_string(), std::fs::read(path))
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let text = String::from_utf8_lossy(&bytes);
        ensure!(!text.contains('\0'), "{name}: not UTF-8 text");
        // The parser would take all that follows for part of a comment or of a header line.
        if text.contains('\r')
            && let Some(index) = text.lines().position(|line| line.trim().contains('\r'))
        {
            bail!(
                "{name}:{}: a line ends in CR alone; save the file with LF or CRLF line ends",
                index + 1
            );
        }
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Ok(Source { name, text, bytes })
    }

    /// The words of each line before the first function, with the line's number.
    pub fn header(&self) -> impl Iterator<Item = (usize, Vec<&str>)> {
        (1..)
            .zip(self.text.lines())
            .map(|(number, line)| (number, code_of(line).split_whitespace().collect::<Vec<_>>()))
            .take_while(|(_, words)| words.first() != Some(&"function"))
    }

    /// Parses the file. A signature that names no convention gets `call_conv`.
    pub fn parse(&self, call_conv: CallConv) -> Result<File<'_>> {
        let parsed = parser::parse(&self.text, call_conv)
            .map_err(|(line, error)| error.context(format!("{}:{line}", self.name)))?;

        let line_ends =
            LazyCell::new(|| Vec::from_iter(self.text.match_indices('\n').map(|(at, _)| at)));
        let comments = |comments| self.locate(comments, &line_ends);
        let tests = self
            .header()
            .filter(|(_, words)| words.first() == Some(&"test"));
        let definitions = parsed
            .functions
            .into_iter()
            .map(|(func, details)| Definition {
                func: name_dangling_symbols(func),
                line: details.location.line_number,
                comments: comments(details.comments),
                source: self,
                map: details.map,
            });
        Ok(File {
            commands: tests.map(|(_, words)| words[1..].to_vec()).collect(),
            preamble: comments(parsed.preamble_comments),
            definitions: definitions.collect(),
        })
    }

    /// The reader gives comments no location, but each is a slice of the text.
    fn locate<'a>(
        &self,
        comments: Vec<cranelift_reader::Comment<'a>>,
        line_ends: &impl Deref<Target = Vec<usize>>,
    ) -> Vec<Comment<'a>> {
        let locate = |text: &'a str| {
            let offset = text.as_ptr().addr() - self.text.as_ptr().addr();
            Comment {
                line: line_ends.partition_point(|&end| end < offset) + 1,
                text: text.trim_end(),
            }
        };
        comments
            .iter()
            .map(|comment| locate(comment.text))
            .collect()
    }
}

/// Cranelift prints some symbols as `userextname3`, which then refers to nothing. That becomes
/// the symbol's name.
fn name_dangling_symbols(mut func: Function) -> Function {
    for (name, ..) in names_mut(&mut func.stencil) {
        if let ExternalName::User(reference) = *name
            && !func.params.user_named_funcs().is_valid(reference)
        {
            *name = ExternalName::testcase(reference.to_string());
        }
    }
    func
}

/// A function's instructions, in order.
pub fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block))
}

impl Definition<'_> {
    /// Leaves only the name, which messages need.
    pub fn take_function(&mut self) -> Function {
        let mut named = Function::new();
        named.name = self.func.name.clone();
        std::mem::replace(&mut self.func, named)
    }

    /// `file:line: %function`, for a line of this function.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}: {}", self.source.name, self.func.name)
    }

    /// The line that holds the closing brace.
    pub fn last_line(&self) -> usize {
        let mut lines = (1..).zip(self.source.text.lines()).skip(self.line - 1);
        let closing = lines.find(|(_, line)| code_of(line).contains('}'));
        closing.map_or(self.line, |(number, _)| number)
    }

    /// Gives an error from compiling this function its place in the file.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(CodegenError::Verifier(errors)) = error.downcast_ref() else {
            return error.context(self.to_string());
        };
        let lines = errors.0.iter().map(|error| {
            let place = self.map.location(error.location);
            let place = self.at(place.map_or(self.line, |place| place.line_number));
            match (&error.context, error.location) {
                (Some(inst), _) => format!("{place}: `{}`: {}", inst.trim_end(), error.message),
                (None, AnyEntity::Function) => format!("{place}: {}", error.message),
                (None, entity) => format!("{place}: {entity}: {}", error.message),
            }
        });
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    }
}

impl Display for Definition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.at(self.line))
    }
}
