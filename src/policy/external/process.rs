//! A running program that answers each line with a line, in time, and never outlives us.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

const LONGEST_LINE: u64 = 256 << 20;
/// How long a program has to end by itself once its stdin is closed.
const GRACE: Duration = Duration::from_secs(2);
/// Ends its own process group when its stdin closes, which happens however we end, SIGKILL included.
const WARDEN: &str = "read _; kill -s KILL -- -$$";

/// Why there is no answer.
pub enum Silence {
    Ended(ExitStatus),
    Closed,
    Stalled,
    Endless,
}

pub struct Process {
    program: Child,
    /// Leads the program's process group. Being apart from ours, that group does not get the terminal's Ctrl-C, so an
    /// interrupted run ends in order and keeps its results.
    warden: Child,
    questions: Option<Sender<Vec<u8>>>,
    answers: Receiver<io::Result<Vec<u8>>>,
    /// It failed to answer, and gets no more time.
    is_lost: bool,
}

impl Process {
    pub fn start(command: &[String], folder: &Path) -> io::Result<Self> {
        let (name, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut warden = Command::new("/bin/sh")
            .args(["-c", WARDEN])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let program = Command::new(if name.contains('/') { folder.join(name) } else { name.into() })
            .args(arguments)
            .current_dir(folder)
            .process_group(warden.id().cast_signed())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut program = program.inspect_err(|_| drop(warden.wait()))?;
        let pipes = program.stdin.take().zip(program.stdout.take());
        let ((questions, asked), (answered, answers)) = (mpsc::channel(), mpsc::channel());
        let process = Self { program, warden, questions: Some(questions), answers, is_lost: false };
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        // A pipe has no timeout, for writing or for reading; a channel has.
        thread::Builder::new().spawn(move || relay(&asked, stdin, BufReader::new(stdout), &answered))?;
        Ok(process)
    }

    pub fn exchange(&mut self, line: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, Silence> {
        self.questions.iter().zip([line]).for_each(|(questions, line)| drop(questions.send(line)));
        let silence = match self.answers.recv_timeout(timeout) {
            Ok(Ok(answer)) if answer.len() as u64 == LONGEST_LINE => Silence::Endless,
            Ok(Ok(answer)) if !answer.is_empty() => return Ok(answer),
            Err(RecvTimeoutError::Timeout) => {
                self.status_within(Duration::ZERO).map_or(Silence::Stalled, Silence::Ended)
            }
            _ => self.status_within(GRACE).map_or(Silence::Closed, Silence::Ended),
        };
        self.is_lost = true;
        Err(silence)
    }

    fn status_within(&mut self, patience: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            let status = self.program.try_wait().ok()?;
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.questions = None;
        if !self.is_lost {
            self.status_within(GRACE);
        }
        // Waiting closes the warden's stdin. The program is also killed by itself, in case it left the group.
        let _ = (self.warden.wait(), self.program.kill(), self.program.wait());
    }
}

fn relay(asked: &Receiver<Vec<u8>>, mut stdin: impl Write, mut stdout: impl BufRead, to: &Sender<io::Result<Vec<u8>>>) {
    for question in asked {
        let mut answer = Vec::new();
        let read =
            stdin.write_all(&question).and_then(|()| (&mut stdout).take(LONGEST_LINE).read_until(b'\n', &mut answer));
        drop(to.send(read.map(|_| answer)));
    }
}
