//! Any text is parsed or refused, and what a tree prints is parsed again.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(module) = ptx::parse(text) {
        let printed = module.to_string();
        ptx::parse(&printed).unwrap_or_else(|error| panic!("{error}:\n{printed}"));
    }
});
