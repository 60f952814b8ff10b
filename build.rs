fn main() {
    // The migrations are compiled into the binary.
    println!("cargo::rerun-if-changed=migrations");
}
