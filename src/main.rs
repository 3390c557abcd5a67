//! The `blobpack` command.

#[global_allocator]
static ALLOCATOR: blobpack::Allocator = blobpack::Allocator;

fn main() -> std::process::ExitCode {
    blobpack::main()
}
