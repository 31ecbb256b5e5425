fn main() {
    // `include_dir!` does not tell cargo about the folder that it compiles in.
    println!("cargo::rerun-if-changed=templates");
}
