//! The simulator's program.

/// A simulation makes and drops small objects all the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tutti::simulator::main()
}
