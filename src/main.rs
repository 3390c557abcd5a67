//! The `blobpack` command.

#[global_allocator]
static ALLOCATOR: blobpack::Allocator = blobpack::Allocator;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    keep_to_built_in_name_services();
    blobpack::main()
}

/// To look up a user or a host, a static glibc would load the machine's modules, which are built for
/// another glibc and may crash it.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
fn keep_to_built_in_name_services() {
    use std::env;
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
        // SAFETY: both are C strings that last for ever, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
    // A user from LDAP is not in /etc/passwd, and would write to HDFS as "unknown".
    if let (None, Some(user)) = (env::var_os("HADOOP_USER_NAME"), env::var_os("USER")) {
        // SAFETY: there is no other thread yet that could read the environment.
        unsafe { env::set_var("HADOOP_USER_NAME", user) };
    }
}
