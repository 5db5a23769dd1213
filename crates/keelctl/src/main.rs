//! The `keelctl` binary.

fn main() {
    std::process::exit(keelctl::run_command_line())
}
