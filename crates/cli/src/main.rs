//! The `levelset` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    levelset_cli::main(std::env::args_os().collect()).into()
}
