//! Files as people really send them, and the commands that do more than validate, each beside the plain CSV file.

use std::fs::File;
use std::io::{self, BufReader};
use std::time::Instant;

use crate::feed::{Feed, Style};
use crate::{RUNS, files, print_ratio};

pub fn run(feed: &Feed) {
    let (workdir, counts) = (&feed.workdir, (feed.rows, feed.invalid));
    let validate = |batch: &str, flags: &[&str]| files::validate(flags, workdir, ["contract.yaml", batch], counts).0;
    let compare = |case: &str, run: &dyn Fn() -> f64| {
        print_ratio(case, "plain CSV", &Vec::from_iter((0..RUNS).map(|_| (run(), validate("feed.csv", &[])))));
    };
    let remove = |name: &str| std::fs::remove_file(workdir.path(name)).unwrap();

    for (case, style) in [("quoted text", Style::Quoted), ("semicolons and decimal commas", Style::Continental)] {
        feed.write_as("styled.csv", style);
        compare(case, &|| validate("styled.csv", &[]));
        remove("styled.csv");
    }

    let mut packed =
        flate2::write::GzEncoder::new(File::create(workdir.path("feed.csv.gz")).unwrap(), Default::default());
    io::copy(&mut File::open(workdir.path("feed.csv")).unwrap(), &mut packed).unwrap();
    packed.finish().unwrap().sync_all().unwrap();
    compare("gzip", &|| validate("feed.csv.gz", &[]));
    let unpack = || {
        let (started, file) = (Instant::now(), File::open(workdir.path("feed.csv.gz")).unwrap());
        io::copy(&mut BufReader::with_capacity(128 << 10, flate2::read::GzDecoder::new(file)), &mut io::sink())
            .unwrap();
        started.elapsed().as_secs_f64()
    };
    print_ratio(
        "gzip",
        "unpacking alone",
        &Vec::from_iter((0..RUNS).map(|_| (validate("feed.csv.gz", &[]), unpack()))),
    );
    remove("feed.csv.gz");

    for name in ["valid.csv", "valid.parquet"] {
        compare(&format!("--valid-out {name}"), &|| {
            let seconds = validate("feed.csv", &["--valid-out", name]);
            files::validate(&[], workdir, ["contract.yaml", name], (feed.rows - feed.invalid, 0));
            remove(name);
            seconds
        });
    }

    compare("sluice infer", &|| {
        let (draft, (seconds, _)) = files::run(workdir, &["infer", "feed.csv"]);
        assert!(draft.contains(&format!("{} rows", feed.rows)) && draft.contains("value_date: Date"), "{draft}");
        seconds
    });
}
