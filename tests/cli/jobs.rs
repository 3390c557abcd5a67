//! The steps of a cluster job, run by hand on a folder.

use std::time::Instant;

use rustix::process::Signal;
use serde_json::Value;

use crate::common::{Ran, STORE, Sandbox, gzip};
use crate::running::wait_until;
use crate::stores::{gzip_with_wrong_checksum, lines};

const TASKS: [(&str, u32); 5] = [("map", 0), ("map", 1), ("map", 2), ("reduce", 0), ("reduce", 1)];

struct Job<'a> {
    sandbox: &'a Sandbox,
    id: String,
}

impl<'a> Job<'a> {
    /// Plans `in/` as the [`TASKS`].
    fn plan(sandbox: &'a Sandbox, options: &str) -> Self {
        let plan = sandbox
            .run(&format!("job plan in --tasks 3 --buckets 4 --reducers 2 --json {options}"))
            .exits(0)
            .json();
        assert_eq!([&plan["maps"], &plan["reduces"]], [3, 2]);
        Self { sandbox, id: plan["job"].as_str().unwrap().into() }
    }

    fn task(&self, (kind, number): (&str, u32)) -> String {
        format!("job {kind} {} {number} --json", self.id)
    }

    #[track_caller]
    fn run_tasks(&self, tasks: &[(&str, u32)]) -> Vec<Value> {
        tasks
            .iter()
            .map(|&task| self.sandbox.run(&self.task(task)).exits(0).json()["result"].take())
            .collect()
    }

    fn step(&self, step: &str) -> Ran {
        self.sandbox.run(&format!("job {step} {}", self.id))
    }

    /// Asserts that just these tasks are left, runs them, and commits.
    #[track_caller]
    fn finish(&self, left: &[(&str, u32)]) {
        let status = self.step("status --json").exits(0).json();
        let is_left =
            |&(kind, number): &(&str, u32)| status[format!("{kind}s")][number as usize]["winner"].is_null();
        assert_eq!(Vec::from_iter(TASKS.into_iter().filter(is_left)), left);
        self.run_tasks(left);
        self.step("commit").exits(0);
        self.left_nothing();
    }

    /// Asserts that only the job's result stays, beside the files that the store names.
    #[track_caller]
    fn left_nothing(&self) {
        let kept = self.sandbox.files(format!("{STORE}/jobs/{}", self.id));
        assert_eq!(kept.len(), 1, "{kept:#?}");
        let files = ["data", "idx"].map(|kind| self.sandbox.store_files(kind).len());
        assert_eq!([self.sandbox.stat("segments"), self.sandbox.stat("segments")], files);
    }
}

#[test]
fn a_job_gives_what_a_local_pack_gives() {
    let sandbox = Sandbox::new();
    for night in 0..2 {
        sandbox.write_parts(night * 1000, 6, 100);
        sandbox.write_at("in/corrupt.gz", gzip_with_wrong_checksum(&lines(0..50)), night);
        sandbox.write_at("in/growing.tsv", format!("bad record\n{}", lines(5000..5100 + night * 100)), night);
        let job = Job::plan(&sandbox, "--on-change append");
        job.run_tasks(&TASKS);
        let local =
            sandbox.run("-s local pack in --buckets 4 --reducers 2 --on-change append --json").exits(3);
        // Repeating the commit returns the recorded result.
        for _ in 0..2 {
            let committed = job.step("commit --json").exits(3).says("skipped in/corrupt.gz: corrupt");
            let [mut ours, mut theirs] = [committed.json(), local.json()];
            (ours["seconds"], theirs["seconds"]) = (0.into(), 0.into());
            assert_eq!(ours, theirs);
        }
        for command in ["dump", "inputs --json | jq 'del(.id, .packed_at)'", "inputs --bad-records", "verify"]
        {
            let local = sandbox.shell(&format!("blobpack -s local {command}")).text();
            sandbox.shell(&format!("blobpack {command}")).exits(0).prints(&local);
        }
        job.left_nothing();
    }
    let plan = sandbox.run("job plan in --json").exits(0).json();
    assert_eq!([&plan["maps"], &plan["reduces"]], [0, 0]);
    sandbox.run(&format!("job commit {}", plan["job"].as_str().unwrap())).exits(0).says("8 unchanged");
}

#[test]
fn the_time_reported_is_that_of_the_whole_job() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 6, 100);
    let job = Job::plan(&sandbox, "");
    let planned = Instant::now();
    job.run_tasks(&TASKS);
    let of_tasks = planned.elapsed().as_secs_f64();
    let [first, again] = [(); 2].map(|()| job.step("commit --json").exits(0).json()["seconds"].as_f64());
    assert!(first >= Some(of_tasks) && first == again, "{of_tasks}, {first:?}, {again:?}");
}

#[test]
fn of_twin_attempts_one_wins() {
    let sandbox = Sandbox::new();
    let all = sandbox.write_parts(0, 6, 2000);
    let job = Job::plan(&sandbox, "");
    for task in TASKS {
        let twins = ["a", "b"].map(|name| sandbox.start(&format!("{} --attempt {name}", job.task(task))));
        let mut results =
            twins.map(|twin| twin.finish().exits(0).json()["result"].as_str().unwrap().to_owned());
        results.sort();
        assert_eq!(results, ["lost", "won"]);
    }
    assert_eq!(sandbox.store_files("data").len(), 4, "a loser left its files");
    for twin in [(); 2].map(|()| sandbox.start(&format!("job commit {}", job.id))) {
        twin.finish().exits(0).says("packed 12,000 records");
    }
    sandbox.holds(&all);
    job.left_nothing();
}

#[test]
fn every_step_can_be_killed() {
    let sandbox = Sandbox::with_store(&lines(0..100));
    sandbox.write_parts(100, 6, 2000);
    // Each attempt lives longer than the last, until one ends by itself.
    let outlast = |line: &str| {
        let started = Instant::now();
        loop {
            let attempt = sandbox.start(line);
            std::thread::sleep(started.elapsed() / 3);
            if let ran @ Ran { status: Some(_), .. } = attempt.kill() {
                return ran.exits(0);
            }
        }
    };
    let job = Job { sandbox: &sandbox, id: outlast("job plan in --tasks 3").text().trim().into() };
    TASKS.into_iter().for_each(|task| drop(outlast(&job.task(task))));
    sandbox.holds(&lines(0..100));
    outlast(&format!("job commit {}", job.id)).says("packed 12,000 records");
    sandbox.holds(&lines(0..12_100));
    assert_eq!(sandbox.stat("open_jobs"), Value::Array(Vec::new()));
    job.left_nothing();
}

/// Returns false if the attempt was too quick to be stopped half way.
fn wake_after_the_end(task: (&str, u32), end: &str) -> bool {
    let sandbox = Sandbox::with_store(&lines(0..100));
    sandbox.write_parts(100, 3, 10_000);
    let job = Job::plan(&sandbox, "");
    job.run_tasks(&TASKS[..if task.0 == "map" { 0 } else { 3 }]);
    let mut stalled = sandbox.start(&format!("{} --attempt stalled", job.task(task)));
    wait_until(|| {
        sandbox.store_files("started").iter().any(|file| file.to_string_lossy().contains("stalled"))
    });
    stalled.signal(Signal::STOP);
    if job.run_tasks(&[task]) != ["won"] {
        return false;
    }
    job.run_tasks(&TASKS);
    job.step(end).exits(0);
    let before = sandbox.files(STORE);
    stalled.signal(Signal::CONT);
    assert_eq!(stalled.finish().exits(0).json()["result"], "job-ended");
    assert!(sandbox.files(STORE).iter().all(|file| before.contains(file)), "it left files behind");
    // It may have been stopped while it pinned old files, which the next writer clears away.
    job.step(end).exits(0);
    sandbox.holds(&lines(0..if end == "commit" { 30_100 } else { 100 }));
    job.left_nothing();
    assert!(job.step("status").exits(0).text().contains("unfinished stalled-"));
    true
}

#[test]
fn a_stalled_attempt_that_wakes_after_the_end_does_no_harm() {
    for (task, end) in [(("map", 0), "commit"), (("reduce", 0), "commit"), (("reduce", 1), "abort")] {
        wait_until(|| wake_after_the_end(task, end));
    }
}

#[test]
fn an_unreadable_input_fails_two_attempts_and_is_then_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 3, 100);
    let job = Job::plan(&sandbox, "--max-bad-inputs 3");
    sandbox.rename("in/part-2.tsv.gz", "gone");
    for attempt in ["first", "second"] {
        sandbox.run(&format!("{} --attempt {attempt}", job.task(TASKS[2]))).exits(2).says("part-2.tsv.gz");
    }
    let status = job.step("status --json").exits(0).json();
    let attempts = status["maps"][2]["attempts"].as_array().unwrap();
    assert_eq!(Vec::from_iter(attempts.iter().map(|attempt| &attempt["state"])), ["failed", "failed"]);
    assert!(attempts[0]["error"].as_str().unwrap().contains("part-2.tsv.gz"));
    job.run_tasks(&TASKS);
    job.step("commit").exits(3).says("unreadable");
    sandbox.holds(&lines(0..200));
    assert!(job.step("status").exits(0).text().contains("failed second-"));
}

#[test]
fn planning_again_redoes_only_what_is_missing() {
    let sandbox = Sandbox::new();
    let all = sandbox.write_parts(0, 3, 100);
    let job = Job::plan(&sandbox, "");
    job.run_tasks(&TASKS[..2]);
    sandbox.run(&job.task(("reduce", 0))).exits(2).says("map-2");
    sandbox.run(&job.task(("map", 3))).exits(2).says("3 maps");
    sandbox.run("job status 000009-0000000000000000").exits(2).says("no job");
    job.step("commit").exits(2).says("job status");
    let status = job.step("status").exits(0).text();
    assert!(status.contains("2 of 3 maps") && status.contains("map 2: to do"), "{status}");

    assert_eq!(Job::plan(&sandbox, "").id, job.id);
    assert_eq!(job.run_tasks(&TASKS), ["lost", "lost", "won", "won", "won"]);
    job.step("commit").exits(0);
    job.step("abort").exits(2).says("committed already");
    sandbox.holds(&all);
}

#[test]
fn a_commit_is_refused_after_a_conflicting_change() {
    for change in
        ["pack in/part-1.tsv.gz", "pack copy.gz", "compact --buckets 5", "rm k1 --forever --ignore-missing"]
    {
        let sandbox = Sandbox::with_store("k\tv\n");
        sandbox.write_parts(0, 3, 100);
        sandbox.write("copy.gz", gzip(lines(0..100)));
        let job = Job::plan(&sandbox, "");
        job.run_tasks(&TASKS);
        sandbox.run(change).exits(if change.starts_with("rm") { 3 } else { 0 });
        let before = sandbox.contents(STORE);
        job.step("commit").exits(2).says("plan it again");
        assert_eq!(sandbox.contents(STORE), before, "{change}");
        job.left_nothing();
    }
}

#[test]
fn a_commit_is_refused_after_its_log_has_grown_and_been_packed_under_another_name() {
    for (later, is_same_log) in [("in/a.log.1", true), ("old/a.log", true), ("old/a.log", false)] {
        let sandbox = Sandbox::with_store("k\tv\n");
        let parts = sandbox.write_parts(0, 2, 100);
        sandbox.write("in/a.log", lines(200..300));
        let job = Job::plan(&sandbox, "");
        job.run_tasks(&TASKS);
        let text = lines(if is_same_log { 200..400 } else { 300..500 });
        sandbox.write(later, &text);
        sandbox.shell(&format!("rm in/a.log; blobpack pack {later}")).exits(0);
        if is_same_log {
            job.step("commit").exits(2).says("a.log");
            assert!(job.step("status").text().contains("refused: another command"));
            sandbox.holds(&("k\tv\n".to_owned() + &text));
        } else {
            job.step("commit").exits(0);
            sandbox.holds(&["k\tv\n", &text, &lines(200..300), &parts].concat());
        }
    }
}

#[test]
fn a_reduce_whose_result_no_longer_fits_is_run_again() {
    for (mishap, words, left) in [
        ("truncate -s 45 reducer-001/*.data", "is not as reduce-1 wrote it", &TASKS[4..]),
        ("rm reducer-000/*.idx", "is missing", &TASKS[3..4]),
        ("rm jobs/*/map-0.json", "a map was run again", &TASKS[3..]),
    ] {
        let sandbox = Sandbox::new();
        let all = sandbox.write_parts(0, 3, 100);
        let job = Job::plan(&sandbox, "");
        job.run_tasks(&TASKS);
        sandbox.shell(&format!("cd {STORE}; {mishap}")).exits(0);
        job.run_tasks(&TASKS);
        job.step("commit").exits(2).says(words).says("must be run again");
        job.finish(left);
        sandbox.holds(&all);
    }
}

#[test]
fn a_damaged_shuffle_file_or_receipt_costs_only_its_task() {
    for (mishap, is_found_by_reduce, left) in [
        ("truncate -s 20 map-1/*/*.shuffle", true, &[TASKS[1], TASKS[3], TASKS[4]][..]),
        ("rm map-1/*/*.shuffle", true, &[TASKS[1], TASKS[3], TASKS[4]]),
        ("truncate -s 20 map-2.json", false, &TASKS[2..]),
        ("echo > reduce-0.json", false, &TASKS[3..]),
    ] {
        let sandbox = Sandbox::new();
        let all = sandbox.write_parts(0, 3, 100);
        let job = Job::plan(&sandbox, "");
        job.run_tasks(&TASKS[..3]);
        sandbox.shell(&format!("cd {STORE}/jobs/*; {mishap}")).exits(0);
        if is_found_by_reduce {
            sandbox.run(&job.task(TASKS[3])).exits(2).says("map-1 of job").says("must be run again");
            assert!(job.step("status").text().contains(".shuffle is damaged"));
        }
        job.finish(left);
        sandbox.holds(&all);
    }
}

#[test]
fn a_damaged_plan_names_the_way_out() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 3, 100);
    let job = Job::plan(&sandbox, "");
    job.run_tasks(&TASKS[..3]);
    sandbox.shell(&format!("truncate -s 20 {STORE}/jobs/*/plan.json")).exits(0);
    sandbox.run(&job.task(TASKS[3])).exits(2).says(&format!("`blobpack job abort {}`", job.id));
    job.step("abort").exits(0);
    job.left_nothing();
    // A job that came to nothing does not bind the layout.
    sandbox.run("pack in --buckets 3").exits(0);
}

#[test]
fn other_writers_may_work_while_a_job_is_open() {
    let sandbox = Sandbox::with_store("k\tv\n");
    let all = sandbox.write_parts(100, 3, 100);
    sandbox.write("other.tsv", lines(0..100));
    let job = Job::plan(&sandbox, "");
    job.run_tasks(&TASKS[..4]);
    sandbox.shell("blobpack pack other.tsv; blobpack compact; blobpack repair").exits(0);
    sandbox.run("rm k").exits(3).says("open jobs");
    job.run_tasks(&TASKS[4..]);
    job.step("commit").exits(0);
    sandbox.holds(&(lines(0..100) + &all));
}

#[test]
fn abort_clears_a_job_away() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.write_parts(0, 3, 100);
    let job = Job::plan(&sandbox, "");
    job.run_tasks(&TASKS[..4]);
    job.step("abort").exits(0);
    job.step("abort").exits(0);
    assert_eq!(job.run_tasks(&TASKS[4..]), ["job-ended"]);
    job.step("commit").exits(2).says("aborted");
    job.left_nothing();
    sandbox.holds("k\tv\n");
    assert_ne!(Job::plan(&sandbox, "").id, job.id);
}

#[test]
fn a_reduce_has_two_output_files_open() {
    let sandbox = Sandbox::new();
    if sandbox.shell("strace -o /dev/null true").status != Some(0) {
        return eprintln!("skipped: strace does not work here");
    }
    sandbox.write_parts(0, 20, 200);
    let script = "job=$(blobpack job plan in --tasks 20 --buckets 16 --reducers 1)
        for map in $(seq 0 19); do blobpack job map $job $map; done
        ulimit -n 16; strace -fy -e trace=openat,close -o trace blobpack -j1 job reduce $job 0; cat trace";
    let (mut open, mut most, mut opened) = (std::collections::BTreeSet::new(), 0, 0);
    let trace = sandbox.shell(script).exits(0).text();
    for call in trace.lines().filter(|call| call.contains("/reducer-000/") && !call.contains("= -1")) {
        let path =
            call.rsplit('<').find(|part| part.starts_with('/')).and_then(|part| part.split('>').next());
        if call.contains("O_CREAT") {
            opened += usize::from(open.insert(path));
        } else if call.contains("close(") {
            open.remove(&path);
        }
        most = most.max(open.len());
    }
    assert_eq!(opened, 32);
    assert!(most <= 2, "{most} were open at once");
}

#[test]
fn maps_may_differ_in_their_threads_and_so_in_their_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write_parts(0, 6, 100);
    sandbox.write("in/again.tsv", lines(0..600).replace('\n', " again\n"));
    let script = "job=$(blobpack job plan in --tasks 3 --buckets 140 --reducers 33)
        for map in 0 1 2; do blobpack -j $((1 + 2 * map)) job map $job $map; done
        for reduce in $(seq 0 32); do blobpack -j 3 job reduce $job $reduce; done
        blobpack job commit $job; blobpack verify
        blobpack -s local pack in --buckets 140 --reducers 33
        cmp <(blobpack dump) <(blobpack -s local dump)";
    sandbox.shell(script).exits(0);
}
