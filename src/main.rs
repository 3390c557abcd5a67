//! The `blobpack` command.

fn main() -> std::process::ExitCode {
    blobpack::main()
}
