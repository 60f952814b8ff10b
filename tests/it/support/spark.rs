//! A Spark Connect server on loopback.

use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::server::{Server, eventually};
use super::{KillOnDrop, free_port, tool_path};

pub struct Spark {
    port: u16,
    /// The port of Spark's monitoring REST API.
    pub monitor_port: u16,
    _process: KillOnDrop,
    /// The folder whose files [`Self::start_sluice`] allows as Spark sources.
    pub folder: TempDir,
}

impl Spark {
    pub async fn start() -> Self {
        let (port, monitor_port, folder) =
            (free_port(), free_port(), tempfile::Builder::new().prefix("spark").tempdir().unwrap());
        let mut command = Command::new(tool_path("spark-submit"));
        command.args(["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "--master", "local[2]"]);
        for setting in [
            "spark.connect.grpc.binding.address=127.0.0.1",
            &format!("spark.connect.grpc.binding.port={port}"),
            &format!("spark.ui.port={monitor_port}"),
            "spark.sql.shuffle.partitions=2",
        ] {
            command.args(["--conf", setting]);
        }
        command.arg("spark-internal").current_dir(folder.path()).stdout(Stdio::null());
        command.env("SPARK_LOCAL_IP", "127.0.0.1").env("PYSPARK_DRIVER_PYTHON", tool_path("python"));
        command.stderr(std::fs::File::create(folder.path().join("log")).unwrap());
        let process = KillOnDrop(command.spawn().expect("Spark starts"));
        eventually(async || std::net::TcpStream::connect(("127.0.0.1", port)).ok()).await;
        Self { port, monitor_port, _process: process, folder }
    }

    pub fn url(&self) -> String {
        format!("sc://127.0.0.1:{}/;user_id=tests;use_ssl=false", self.port)
    }

    pub fn url_of(&self, file: &str) -> String {
        format!("file://{}/{file}", self.folder.path().display())
    }

    /// Writes a file into [`Self::folder`], and returns its URL.
    pub fn write_file(&self, file: &str, bytes: &[u8]) -> String {
        let path = self.folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, bytes)).unwrap();
        self.url_of(file)
    }

    /// Starts a Sluice server that uses this Spark, with the contract `trades` registered.
    pub async fn start_sluice(&self, settings: &[(&str, &str)]) -> Server {
        let (url, sources) = (self.url(), format!("{},table:default", self.url_of("")));
        Server::with_trades(&[&[("SLUICE_SPARK_URL", &*url), ("SLUICE_SPARK_SOURCES", &*sources)], settings].concat())
            .await
    }
}
