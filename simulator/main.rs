//! The simulator's program.

fn main() -> std::process::ExitCode {
    tutti::simulator::main()
}
