//! Thirty nights of log rotation, with a `pack` of the folder after most of them.

use std::collections::BTreeSet;
use std::fs;

use crate::common::{Sandbox, gzip};
use crate::stores::lines;

const KEPT_NIGHTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    /// `app.log.1`, then `app.log.2.gz` and so on.
    Numbered,
    /// The same names, but `app.log.1` is a copy with a time of its own.
    CopyTruncate,
    /// `app.log-20270101`, compressed a night later.
    Dated,
    /// `app.2027-01-01.log`, as Java's loggers have it.
    DatedInside,
}

#[derive(Clone, Default)]
struct Log {
    text: String,
    time: u64,
    night: usize,
}

struct Server {
    scheme: Scheme,
    /// The live log, and then ever older ones.
    logs: Vec<Log>,
    written: u64,
    clock: u64,
}

impl Server {
    fn log(&mut self, age: usize, count: u64) {
        if count > 0 {
            self.logs[age].text += &lines(self.written..self.written + count);
            (self.written, self.clock) = (self.written + count, self.clock + 1);
            self.logs[age].time = self.clock;
        }
    }

    fn rotate(&mut self, night: usize) {
        self.clock += 2;
        self.logs[0].night = night;
        if self.scheme == Scheme::CopyTruncate {
            self.logs[0].time = self.clock - 1;
        }
        self.logs.insert(0, Log { time: self.clock, ..Log::default() });
        self.logs.truncate(KEPT_NIGHTS + 1);
    }

    fn name(&self, age: usize) -> String {
        let (night, extension) = (self.logs[age].night, if age > 1 { ".gz" } else { "" });
        match self.scheme {
            _ if age == 0 => "logs/app.log".into(),
            Scheme::Numbered | Scheme::CopyTruncate => format!("logs/app.log.{age}{extension}"),
            Scheme::Dated => format!("logs/app.log-202701{night:02}{extension}"),
            Scheme::DatedInside => format!("logs/app.2027-01-{night:02}.log{extension}"),
        }
    }

    fn write_folder(&self, sandbox: &Sandbox) {
        sandbox.files("logs").iter().for_each(|file| fs::remove_file(file).unwrap());
        for (age, log) in self.logs.iter().enumerate() {
            let bytes = if age > 1 { gzip(&log.text) } else { log.text.clone().into() };
            sandbox.write_at(&self.name(age), bytes, log.time);
        }
    }
}

fn thirty_nights(scheme: Scheme, appends: bool) {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(scheme as u64));
    let mut server = Server { scheme, logs: vec![Log::default()], written: 0, clock: 0 };
    server.log(0, 3);
    for night in 1..=30 {
        // At times nothing is logged between a pack and the rotation, or between the rotation and the pack.
        server.log(0, random.u64(0..3));
        if server.logs.len() > 1 && scheme != Scheme::CopyTruncate {
            // A writer may keep the renamed file open, which is why compression is delayed.
            server.log(1, random.u64(0..2));
        }
        if night % 7 != 1 {
            server.rotate(night);
        }
        server.log(0, random.u64(0..4));
        if [9, 19, 20].contains(&night) {
            continue;
        }
        server.write_folder(&sandbox);
        let ran = sandbox.run(if appends {
            "pack logs --buckets 1 --on-change append"
        } else {
            "pack logs --buckets 1"
        });
        let dump = sandbox.run("dump").exits(0).text();
        let stored: BTreeSet<&str> = dump.lines().collect();
        assert_eq!(stored.len(), dump.lines().count(), "night {night} doubled lines: {}", ran.stderr);
        assert_eq!(ran.status, Some(if ran.stderr.contains("skipped") { 3 } else { 0 }), "{}", ran.stderr);
        if appends {
            assert_eq!(stored, lines(0..server.written).lines().collect(), "night {night}: {}", ran.stderr);
            // Only a copy with a new time leaves room for doubt.
            assert!(ran.status == Some(0) || scheme == Scheme::CopyTruncate, "night {night}: {}", ran.stderr);
        }
        for (age, log) in server.logs.iter().enumerate() {
            let is_reported = ran.stderr.contains(&format!("skipped {}: ", server.name(age)));
            assert!(
                is_reported || log.text.lines().all(|line| stored.contains(line)),
                "night {night}, age {age}"
            );
        }
    }
    sandbox.run("verify").exits(0);
}

macro_rules! both_ways {
    ($($name:ident: $scheme:ident),*) => {$(
        mod $name {
            #[test]
            fn with_append_every_line_is_stored_once() {
                super::thirty_nights(super::Scheme::$scheme, true);
            }

            #[test]
            fn by_default_nothing_is_doubled_or_silently_left_out() {
                super::thirty_nights(super::Scheme::$scheme, false);
            }
        }
    )*};
}

both_ways!(numbered: Numbered, copy_truncate: CopyTruncate, dated: Dated, dated_inside: DatedInside);
