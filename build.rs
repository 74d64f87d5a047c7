fn main() {
    // The built-in suites are embedded, and `include_dir!` does not tell Cargo about them.
    println!("cargo::rerun-if-changed=suites");
}
