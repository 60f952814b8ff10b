//! Keeps the private server running for exactly as long as Sluice does.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::paths::ClusterPaths;
use super::programs::Programs;

/// PostgreSQL's "fast" shutdown: it ends its sessions and writes a checkpoint.
const STOP: Signal = Signal::SIGINT;
const POLL: Duration = Duration::from_millis(200);
/// How many starts in a row may fail. A killed server's last sessions briefly keep a new one from starting.
const MAX_FAILED_STARTS: u32 = 25;

pub struct Supervisor {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Supervisor {
    pub fn start(paths: &ClusterPaths, programs: &Programs) -> io::Result<Self> {
        let mut command = programs.command("postgres");
        command.arg("-D").arg(&paths.cluster).arg("-k").arg(&paths.sockets).args([
            "-p",
            "5432",
            "-c",
            "listen_addresses=",
        ]);
        // A failed statement's text and values would put samples and URLs in the log.
        command.args(["-c", "log_min_error_statement=panic", "-c", "log_error_verbosity=terse"]);
        let log = File::options().create(true).append(true).open(&paths.log)?;
        // The server has its own process group, so that Ctrl-C leaves it running until Sluice has finished with it.
        command.stdout(log.try_clone()?).stderr(log).process_group(0);
        stop_with_parent(&mut command);

        let (stop, stopping) = mpsc::channel();
        let thread = thread::Builder::new().name("postgres".to_owned()).spawn(move || supervise(command, &stopping))?;
        Ok(Self { stop, thread: Some(thread) })
    }

    pub fn has_given_up(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.thread.take().map(JoinHandle::join);
    }
}

/// Has the kernel stop the server when Sluice dies. The signal is sent when the spawning thread ends, which is why a
/// dedicated thread spawns the server.
#[cfg(target_os = "linux")]
fn stop_with_parent(command: &mut Command) {
    // SAFETY: between fork and exec this makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(STOP)?)) };
}

#[cfg(not(target_os = "linux"))]
fn stop_with_parent(_: &mut Command) {}

fn supervise(mut command: Command, stopping: &Receiver<()>) {
    let mut failed_starts = 0;
    while failed_starts < MAX_FAILED_STARTS {
        let started = Instant::now();
        let Ok(mut server) = command.spawn().inspect_err(|error| tracing::error!(%error, "cannot run PostgreSQL"))
        else {
            return;
        };
        if watch(&mut server, stopping) {
            return;
        }
        failed_starts = if started.elapsed() < Duration::from_secs(2) { failed_starts + 1 } else { 0 };
        tracing::warn!("the private PostgreSQL ended; starting it again");
    }
}

/// Waits for the server to end, and stops it on request. Returns whether a stop was requested.
fn watch(server: &mut Child, stopping: &Receiver<()>) -> bool {
    loop {
        let is_stop_requested = stopping.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout);
        if !matches!(server.try_wait(), Ok(None)) {
            return is_stop_requested;
        }
        if is_stop_requested {
            let _ = kill(Pid::from_raw(server.id().cast_signed()), STOP);
            let _ = server.wait();
            return true;
        }
    }
}

/// Stops the server of an earlier run, and removes its lock files. After `kill -9`, that server may still be shutting
/// down, or its process id may now belong to a zombie or an unrelated process, which PostgreSQL would take for a
/// running server. The caller holds the data folder's lock, so no other Sluice is using that server.
pub fn clear_leftovers(paths: &ClusterPaths) -> anyhow::Result<()> {
    let pid_file = paths.cluster.join("postmaster.pid");
    let Ok(text) = fs::read_to_string(&pid_file) else { return Ok(()) };
    let pid = text.lines().next().and_then(|line| line.parse::<i32>().ok()).filter(|pid| *pid > 1);
    let is_our_server = |pid: &i32| {
        let listing = |_| {
            Command::new("ps").args(["-ww", "-o", "args=", "-p", &pid.to_string()]).output().map(|output| output.stdout)
        };
        let arguments = fs::read(format!("/proc/{pid}/cmdline")).or_else(listing).unwrap_or_default();
        memchr::memmem::find(&arguments, paths.cluster.as_os_str().as_encoded_bytes()).is_some()
    };
    if let Some(pid) = pid.filter(is_our_server) {
        let _ = kill(Pid::from_raw(pid), STOP);
        let deadline = Instant::now() + Duration::from_secs(60);
        while is_our_server(&pid) {
            ensure!(Instant::now() < deadline, "the PostgreSQL of an earlier run, process {pid}, does not stop");
            thread::sleep(Duration::from_millis(20));
        }
    }
    for stale in [pid_file, paths.sockets.join(".s.PGSQL.5432.lock")] {
        let _ = fs::remove_file(stale);
    }
    Ok(())
}
