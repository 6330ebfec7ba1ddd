//! Turns a host stack into the user's own frames, each with the call that it was making.

mod image;
mod lineage;
mod names;

pub use lineage::value_origin;
pub use names::{accessing_code, allocation_name, host_access, size_argument};

use crate::source::{Expr, FunctionText, LaunchText, Sources, Span, only};
use crate::words;
use image::{CallSite, Calls, Image, Level};
use model::{HostCall, HostStack, ScriptFrame};
use report::Location;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

#[derive(Clone, Default)]
pub struct Frame {
    pub function: String,
    /// `None` without a line table, unless the call could be matched with the source.
    pub location: Option<Location>,
    /// The statements of that line or, without a line, the stretch of the function that it must be in.
    pub code: Option<Span>,
    pub call: Option<Expr>,
}

/// The user's frames of one API call, innermost first.
#[derive(Clone, Default)]
pub struct Frames(pub Vec<Frame>);

impl Frame {
    /// The statement that made the call.
    pub fn statement(&self) -> Option<Span> {
        match &self.call {
            Some(call) => call.span.statement(),
            None => only(self.location.as_ref().and(self.code.as_ref())?.statements()),
        }
    }

    pub fn argument(&self, position: usize) -> Option<&Expr> {
        self.call.as_ref()?.call()?.1.get(position)
    }

    fn with_call(self, call: Option<Expr>) -> Frame {
        Frame { location: call.as_ref().map(|call| call.span.location()).or(self.location), call, ..self }
    }
}

impl Frames {
    pub fn first(&self) -> Option<&Frame> {
        self.0.first()
    }

    pub fn location(&self) -> Option<Location> {
        self.first()?.location.clone()
    }

    pub fn argument(&self, position: usize) -> Option<&Expr> {
        self.first()?.argument(position)
    }

    pub fn call(&self) -> Option<&Expr> {
        self.first()?.call.as_ref()
    }

    /// The launch of `kernel` that the innermost frame was making.
    pub fn launch(&self, kernel: &str) -> Option<LaunchText> {
        let frame = self.first()?;
        let code = frame.call.as_ref().map(|call| &call.span).or(frame.code.as_ref())?;
        let named = || only(code.launches().into_iter().filter(|launch| launch.kernel == words::identifier(kernel)));
        frame.location.as_ref().and_then(|_| only(code.launches())).or_else(named)
    }
}

#[derive(Default)]
pub struct Resolver {
    images: FxHashMap<String, Option<Image>>,
    resolved: FxHashMap<HostCall, Frames>,
    /// The files that the device code names, which are all that is known of a program without a line table.
    device_files: BTreeSet<String>,
}

pub fn is_user_file(path: &str) -> bool {
    let foreign = ["/usr/include/", "/usr/lib/", "/include/c++/", "/site-packages/", "/dist-packages/", "/lib/python"];
    // These may be installed anywhere, as with `pip install --target`.
    let packages = ["/numba_cuda/numba/", "/cupy/_", "/cupy/cuda/"];
    let generated = ["tmpxft_", ".cudafe1.", "<frozen ", "/sysdeps/", "/torchinductor/"];
    !emulator::is_toolkit_header(path)
        && !foreign.iter().chain(&packages).chain(&generated).any(|part| path.contains(part))
}

fn is_library_function(symbol: &str) -> bool {
    let name = words::demangle(symbol);
    let is_api = name.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    is_api || ["_", "libcudart_", "std::", "thrust::", "cub::", "cuda::"].iter().any(|prefix| name.starts_with(prefix))
}

impl Resolver {
    pub fn add_device_files<'a>(&mut self, files: impl Iterator<Item = &'a String>) {
        for file in files {
            if self.device_files.insert(file.clone()) {
                self.resolved.clear();
            }
        }
    }

    pub fn resolve(&mut self, call: &HostCall, sources: &mut Sources) -> Frames {
        if let Some(frames) = self.resolved.get(call) {
            return frames.clone();
        }
        let frames = Frames(match &call.stack {
            HostStack::Native(addresses) => self.native(addresses, call.api, sources),
            HostStack::Script(frames) => script(frames, sources),
        });
        self.resolved.insert(call.clone(), frames.clone());
        frames
    }

    fn native(&mut self, addresses: &[u64], api: &str, sources: &mut Sources) -> Vec<Frame> {
        let maps = String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).into_owned();
        let own = image::mapped_file(&maps, is_user_file as fn(&str) -> bool as usize as u64).map(|(path, _)| path);
        let is_users = |path: &str| Some(path) != own && !path.starts_with("/lib") && is_user_file(path);
        let (mut frames, mut callee, mut in_stub) = (Vec::new(), api.to_owned(), false);
        for &returns_to in addresses {
            let mapped = image::mapped_file(&maps, returns_to.wrapping_sub(1)).filter(|(path, _)| is_users(path));
            let Some((path, offset)) = mapped else { continue };
            let image = self.images.entry(path.to_owned()).or_insert_with(|| Image::open(path)).as_ref();
            let Some((image, address)) = image.and_then(|image| Some((image, image.address_of(offset)?))) else {
                continue;
            };
            for level in image.levels(address) {
                let name = words::identifier(&level.symbol);
                let is_stub = level.symbol.contains("__device_stub_");
                let site = Site { image, address, callee: &callee, api };
                let frame = match &level.line {
                    // nvcc gives the function that wraps a stub the kernel's own name and line.
                    Some(_) if in_stub => None,
                    Some((file, line)) => is_user_file(file).then(|| site.on_line(&name, file, *line, sources)),
                    None => site.without_lines(&level, &self.device_files, sources),
                };
                frames.extend(frame.filter(|_| !is_stub));
                (callee, in_stub) = (name, is_stub);
            }
        }
        frames
    }
}

fn script(frames: &[ScriptFrame], sources: &mut Sources) -> Vec<Frame> {
    let own = (0..frames.len()).filter(|&at| is_users_frame(frames, at)).map(|at| &frames[at]);
    own.map(|(file, line, function)| line_frame(function, file, *line, sources)).collect()
}

/// Generated code does not count, and so is shown at the line that called it.
fn is_users_frame(frames: &[ScriptFrame], at: usize) -> bool {
    let mut callers = frames[at + 1..].iter().map(|(file, ..)| &**file);
    match &*frames[at].0 {
        // That is `python -c`, or what a package has passed to `exec`.
        "<string>" => callers.find(|file| *file != "<string>").is_none_or(is_user_file),
        "<stdin>" => true,
        file => !file.starts_with('<') && is_user_file(file),
    }
}

fn line_frame(function: &str, file: &str, line: u32, sources: &mut Sources) -> Frame {
    let code = sources.file(file).and_then(|file| Span::statements_on(&file, line));
    let statement = code.as_ref().and_then(|code| only(code.statements())).filter(|only| only.line() == line);
    let location = statement.map_or_else(|| Location::line(file, line), |statement| statement.location());
    Frame { function: function.to_owned(), location: Some(location), code, call: None }
}

/// An instruction of the user's program.
struct Site<'a> {
    image: &'a Image,
    address: u64,
    /// The function of the next frame inwards.
    callee: &'a str,
    api: &'a str,
}

impl Site<'_> {
    fn on_line(&self, function: &str, file: &str, line: u32, sources: &mut Sources) -> Frame {
        let frame = line_frame(function, file, line, sources);
        let call = frame.code.as_ref().and_then(|code| {
            only(code.calls(self.callee)).or_else(|| only(code.calls(self.api))).or_else(|| {
                let mut calls = self.image.calls_around(self.address)?;
                calls.sites.retain(|site| self.image.line(site.address) == Some(line));
                written_call(&calls, calls.sites.iter().find(|site| site.address == self.address)?, code)
            })
        });
        frame.with_call(call)
    }

    fn without_lines(&self, level: &Level, files: &BTreeSet<String>, sources: &mut Sources) -> Option<Frame> {
        if is_library_function(&level.symbol) {
            return None;
        }
        let function = words::identifier(&level.symbol);
        let mut texts: Vec<FunctionText> = Vec::new();
        for file in files.iter().filter_map(|path| sources.file(path)) {
            texts.extend(Span::whole(&file).functions_named(function.trim_start_matches('~')));
        }
        texts.retain(|text| text.is_destructor() == function.starts_with('~'));
        texts.sort_by_key(|text| text.name().location());
        texts.dedup_by_key(|text| text.name().location());
        if texts.iter().any(FunctionText::is_kernel) {
            return None;
        }
        let mut frame = Frame { function, ..Frame::default() };
        let (Some(body), Some(calls)) = (only(texts).map(|text| text.whole()), self.image.calls_around(self.address))
        else {
            return Some(frame);
        };
        let own = calls.sites.iter().find(|site| site.address == self.address);
        let call = own.and_then(|site| written_call(&calls, site, &body)).or_else(|| only(body.calls(self.api)));
        frame.code = Some(self.stretch(&calls, &body));
        Some(frame.with_call(call))
    }

    /// The part of a function between the nearest calls on either side that could be matched with the source.
    fn stretch(&self, calls: &Calls, body: &Span) -> Span {
        let statement = |site: &CallSite| written_call(calls, site, body)?.span.statement();
        let (before, after) = calls.sites.split_at(calls.sites.partition_point(|site| site.address < self.address));
        let start = before.iter().rev().find_map(statement).unwrap_or_else(|| body.clone());
        let end = after.iter().find_map(statement).unwrap_or_else(|| body.clone());
        Some(start.through(&end))
            .filter(|stretch| calls.in_source_order && !stretch.is_empty())
            .unwrap_or_else(|| body.clone())
    }
}

/// The call in `code` that `site` was compiled from: the n-th call of a function in the machine code is the n-th in
/// the text. That is trusted only if both have the same number of them, in a known order.
fn written_call(calls: &Calls, site: &CallSite, code: &Span) -> Option<Expr> {
    let mut written = code.calls(&site.callee);
    let compiled: Vec<u64> =
        calls.sites.iter().filter(|other| other.callee == site.callee).map(|other| other.address).collect();
    if written.len() != compiled.len() || written.len() > 1 && !calls.in_source_order {
        return None;
    }
    Some(written.swap_remove(compiled.iter().position(|&address| address == site.address)?))
}
