//! nginx as a reverse proxy on loopback.

use std::process::Command;

use tempfile::TempDir;

use super::server::eventually;
use super::{KillOnDrop, tool_path};

pub struct Nginx {
    _process: KillOnDrop,
    _folder: TempDir,
}

impl Nginx {
    /// `directives` go into its one `server` block.
    pub async fn start(port: u16, directives: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid pid; error_log log; events {{}}
             http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {directives} }} }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
        let mut command = Command::new(tool_path("nginx"));
        let process =
            KillOnDrop(command.args(["-e", "log", "-c", "nginx.conf", "-p"]).arg(folder.path()).spawn().unwrap());
        eventually(async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
        Self { _process: process, _folder: folder }
    }
}
