fn main() {
    // The migrations are compiled into the binary.
    println!("cargo::rerun-if-changed=migrations");

    // Queries are checked against `.sqlx/`, even if `DATABASE_URL` is set. Only `scripts/prepare-sql` asks a database.
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE_DIR");
    if std::env::var_os("SQLX_OFFLINE_DIR").is_none() {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }
}
