//! Runs work in a child process, for decoders and queries that may abort or exhaust memory.
//!
//! The child reads one line of JSON. It then writes a progress line periodically, and finally one line with its result.
//! In between, it may write a question, and read a line with the answer.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_contract::limits::Limits;
use sluice_contract::report::Progress;
use sluice_engine::{Control, EngineError, STACK_BYTES};

/// The hidden command that runs the engine in a child process.
pub const COMMAND: &str = "decode";

/// The signals with which bad input can crash a decoder. Any other signal was sent from outside.
const CRASH_SIGNALS: [Signal; 6] =
    [Signal::SIGABRT, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGTRAP];

/// In the child, the lines that follow its request.
static ANSWERS: OnceLock<Mutex<Receiver<String>>> = OnceLock::new();

#[derive(Serialize, Deserialize)]
enum Message<T> {
    Progress(Progress),
    Question(Value),
    Done(T),
    Unreadable(String),
    Fault(Fault),
}

/// An error of the child. Its kind decides how the parent reports it, so the kinds that matter are passed along.
#[derive(Serialize, Deserialize)]
struct Fault {
    /// The index in [`ERROR_KINDS`].
    kind: Option<usize>,
    message: String,
}

const ERROR_KINDS: [ErrorKind; 4] =
    [ErrorKind::Unsupported, ErrorKind::StorageFull, ErrorKind::NotFound, ErrorKind::PermissionDenied];

impl From<EngineError> for Fault {
    fn from(error: EngineError) -> Self {
        let has_kind = |kind: &ErrorKind| matches!(&error, EngineError::Io(error) if error.kind() == *kind);
        Self { kind: ERROR_KINDS.iter().position(has_kind), message: error.to_string() }
    }
}

impl From<Fault> for EngineError {
    fn from(Fault { kind, message }: Fault) -> Self {
        io::Error::new(kind.map_or(ErrorKind::Other, |index| ERROR_KINDS[index]), message).into()
    }
}

/// A child's memory and time limits, each with the message to report when it is exceeded.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChildLimits {
    memory: (u64, String),
    time: Option<(Duration, String)>,
    on_crash: String,
}

impl ChildLimits {
    pub fn of_decoder(limits: &Limits) -> Self {
        let bytes = limits.decoder_bytes;
        let memory =
            (bytes, format!("decoding the batch takes more than {bytes} bytes of memory (SLUICE_MAX_DECODER_BYTES)"));
        Self { memory, time: None, on_crash: "the file is damaged: it made its decoder crash".to_owned() }
    }

    pub fn of_transform(limits: &Limits) -> Self {
        let (bytes, seconds) = (limits.transform_bytes, limits.transform_seconds);
        Self {
            memory: (bytes, format!("it takes more than {bytes} bytes of memory (SLUICE_MAX_TRANSFORM_BYTES)")),
            time: Some((
                Duration::from_secs(seconds),
                format!("it takes more than {seconds} seconds (SLUICE_MAX_TRANSFORM_SECONDS)"),
            )),
            on_crash: "it crashed, most likely because it ran out of memory".to_owned(),
        }
    }
}

/// Runs `request` in a child process. The inner error says why the child could not process its input.
pub fn run<T: DeserializeOwned>(
    request: &impl Serialize,
    child_limits: ChildLimits,
    control: &Control,
) -> Result<Result<T, String>, EngineError> {
    run_answering((COMMAND, child_limits), request, control, &mut |_| {
        Err(io::Error::other("unexpected question").into())
    })
}

/// Like [`run`], but starts the hidden command `name`, and passes the child's questions to `answer`.
pub fn run_answering<T: DeserializeOwned>(
    (name, child_limits): (&str, ChildLimits),
    request: &impl Serialize,
    control: &Control,
    answer: &mut dyn FnMut(Value) -> Result<Value, EngineError>,
) -> Result<Result<T, String>, EngineError> {
    // `/proc/self/exe` still refers to the running program after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    // The child gets its own process group, so that only the parent receives Ctrl-C.
    command.arg0("sluice").arg(name).env_clear().process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut child_input, child_output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let sent = write_line(&mut child_input, &(request, &child_limits));
    let result =
        sent.map_err(EngineError::from).and_then(|()| read_result((&mut child_input, child_output), control, answer));
    drop(child_input);
    if !matches!(result, Ok(None)) {
        let _ = child.kill();
    }
    let status = child.wait()?;
    match result? {
        Some(result) => Ok(result),
        None if CRASH_SIGNALS.iter().any(|crash| status.signal() == Some(*crash as i32)) => {
            Ok(Err(child_limits.on_crash))
        }
        None => Err(io::Error::other(format!("the decoding process ended with {status}")).into()),
    }
}

/// Writes the line in one piece, since two threads of the child share its output.
fn write_line(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

/// Forwards the child's progress until its result arrives. Returns None if the child exits without a result.
fn read_result<T: DeserializeOwned>(
    (child_input, child_output): (&mut ChildStdin, ChildStdout),
    control: &Control,
    answer: &mut dyn FnMut(Value) -> Result<Value, EngineError>,
) -> Result<Option<Result<T, String>>, EngineError> {
    for line in BufReader::new(child_output).lines() {
        match serde_json::from_str(&line?) {
            _ if control.is_cancelled() => return Err(EngineError::Cancelled),
            Ok(Message::Progress(progress)) => control.advance(progress.rows, progress.fraction),
            // If the child has ended meanwhile, its last line or its status says why.
            Ok(Message::Question(question)) => drop(write_line(child_input, &answer(question)?)),
            Ok(Message::Done(value)) => return Ok(Some(Ok(value))),
            Ok(Message::Unreadable(cause)) => return Ok(Some(Err(cause))),
            Ok(Message::Fault(fault)) => return Err(fault.into()),
            Err(_) => break,
        }
    }
    Ok(None)
}

/// Runs `work` in the child process. The child exits if its parent closes its input or dies.
pub fn serve<O, T>(work: impl FnOnce(O, &Control) -> Result<T, EngineError> + Send + 'static) -> io::Result<()>
where
    O: DeserializeOwned + Send + 'static,
    T: Serialize + Send + 'static,
{
    // A core dump would contain the batch's values. If memory runs out, the kernel should kill this process first.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let (request, ChildLimits { memory, time, on_crash }): (O, _) = serde_json::from_str(&line)?;
    let started = std::time::Instant::now();
    let (answered, answers) = mpsc::channel();
    let _ = ANSWERS.set(answers.into());
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|line| drop(answered.send(line)));
        std::process::exit(1)
    });
    let control: &'static Control = Box::leak(Box::default());
    let (done, finished) = mpsc::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(done.send(work(request, control))))?;
    loop {
        let message = match finished.recv_timeout(Duration::from_millis(25)) {
            _ if private_memory() > memory.0 => Message::Unreadable(memory.1.clone()),
            _ if let Some((_, reason)) = time.as_ref().filter(|(limit, _)| started.elapsed() > *limit) => {
                Message::Unreadable(reason.clone())
            }
            Ok(Ok(value)) => Message::Done(value),
            Ok(Err(fault)) => Message::Fault(fault.into()),
            Err(RecvTimeoutError::Timeout) => Message::Progress(control.progress()),
            Err(RecvTimeoutError::Disconnected) => Message::Unreadable(on_crash.clone()),
        };
        write_line(&mut io::stdout(), &message)?;
        if !matches!(message, Message::Progress(_)) {
            return Ok(());
        }
    }
}

/// Asks the parent, from within the work that [`serve`] runs.
pub fn ask<T: DeserializeOwned>(question: &impl Serialize) -> io::Result<T> {
    let answers = ANSWERS.get().ok_or(io::ErrorKind::NotConnected)?.lock().unwrap_or_else(PoisonError::into_inner);
    write_line(&mut io::stdout(), &Message::<()>::Question(serde_json::to_value(question)?))?;
    Ok(serde_json::from_str(&answers.recv().map_err(io::Error::other)?)?)
}

/// Returns this process's resident memory in bytes, excluding mapped files, or zero if the system does not report it.
fn private_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.unwrap_or(0) << 10
}
