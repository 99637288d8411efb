#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| levelset_fuzz::location(bytes));
