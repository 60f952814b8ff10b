//! Which files of a folder are its batch. The command line and a `file:` URL must agree.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::command::Workdir;
use crate::support::server::{GOOD, Server, TRADES};

struct Folders {
    workdir: Workdir,
    server: Server,
}

impl Folders {
    async fn with(files: &[&str]) -> Self {
        let workdir = Workdir::with_files(&[("trades.yaml", TRADES)]);
        files.iter().for_each(|name| workdir.write(name, GOOD));
        let server =
            Server::with_trades(&[("SLUICE_SOURCES", &format!("file://{}", workdir.path("").display()))]).await;
        Self { workdir, server }
    }

    /// Validates a folder on the server and on the command line, asserts that they agree, and returns the report. The
    /// folder's name is the partition.
    async fn report(&self, folder: &str) -> Value {
        let url = format!("file://{}", self.workdir.path(folder).display());
        let mut served = self.server.submit_url(&format!("partition={folder}"), &url).await.json;
        let served = if served["report"].is_object() { served["report"].take() } else { served };
        let local = self.workdir.run(&format!("validate trades.yaml {folder} --json")).json();
        for member in ["verdict", "reasons", "objects", "notices", "rows"] {
            assert_eq!(served[member], local[member], "{member} of {folder}");
        }
        served
    }
}

#[tokio::test]
async fn tables_and_unfinished_jobs_are_unreadable() {
    let cases = [
        ("delta", "delta/_delta_log/0.json", "Delta table"),
        ("partitioned/day=1", "partitioned/_delta_log/0.json", "Delta table"),
        ("iceberg", "iceberg/metadata/v1.metadata.json", "Iceberg table"),
        ("beside/data", "beside/metadata/00001-a.gz.metadata.json", "Iceberg table"),
        ("hudi", "hudi/.hoodie/hoodie.properties", "Hudi table"),
        ("running", "running/_temporary/0/task/part-1.csv", "still writing"),
        ("uncommitted", "uncommitted/_started_7", "still writing"),
    ];
    let folders = Folders::with(&cases.map(|(_, sign, _)| sign)).await;
    for (folder, _, cause) in cases {
        folders.workdir.write(&format!("{folder}/part-0.csv"), GOOD);
        let report = folders.report(folder).await;
        assert_eq!(report["verdict"], "unreadable", "{folder}");
        assert_contains(&report["reasons"].to_string(), cause);
    }
    assert_eq!(folders.server.get("/v1/contracts/trades/partitions/running").await.json["status"], "held");
}

#[tokio::test]
async fn no_file_is_left_out_in_silence() {
    let markers = ["day/_SUCCESS", "day/.orders#2.crc", "day/_started_7", "day/_committed_7"];
    let folders = Folders::with(&[&markers[..], &["day/orders#2", "day/metadata/more.csv"]].concat()).await;
    std::fs::create_dir(folders.workdir.path("day/_temporary")).unwrap();
    let report = folders.report("day").await;
    let names = crate::support::requests::pluck(report["objects"].as_array().unwrap(), "/name");
    assert_eq!((names, &report["notices"]), (json!(["metadata/more.csv", "orders#2"]), &json!([])));

    ["day/_late.csv", "day/.old/a.csv", "day/.old/b.csv"].iter().for_each(|name| folders.workdir.write(name, GOOD));
    let notice = &folders.report("day").await["notices"][0];
    assert_eq!(notice["kind"], "left_out");
    assert_contains(notice["message"].as_str().unwrap(), r#": ".old/", "_late.csv""#);

    std::os::unix::fs::symlink("gone.csv", folders.workdir.path("day/link.csv")).unwrap();
    assert_contains(&folders.report("day").await["reasons"].to_string(), "link to nothing");
}
