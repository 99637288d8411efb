use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Finished, Sandbox};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(240);

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stderr: Arc<Mutex<String>>,
    readers: Option<(JoinHandle<String>, JoinHandle<()>)>,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (out, err, stderr) =
            (child.stdout.take().unwrap(), child.stderr.take().unwrap(), Arc::<Mutex<String>>::default());
        let log = stderr.clone();
        let readers = (
            thread::spawn(|| std::io::read_to_string(out).unwrap()),
            thread::spawn(move || {
                BufReader::new(err).lines().for_each(|line| *log.lock().unwrap() += &(line.unwrap() + "\n"))
            }),
        );
        Self { child, stderr, readers: Some(readers) }
    }

    /// The first line of the log with these words.
    #[track_caller]
    pub fn logged(&self, words: &str) -> String {
        wait_for(words, || {
            let has_ended = self.readers.as_ref().unwrap().1.is_finished();
            let log = self.stderr.lock().unwrap().clone();
            assert!(!has_ended || log.contains(words), "it ended without `{words}`: {log}");
            log.lines().find(|line| line.contains(words)).map(str::to_owned)
        })
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let status = wait_for("the process to end", || self.child.try_wait().unwrap()).code();
        let (stdout, stderr) = self.readers.take().unwrap();
        stderr.join().unwrap();
        Finished { status, stdout: stdout.join().unwrap(), stderr: self.stderr.lock().unwrap().clone() }
    }

    /// Asserts that it was still running.
    #[track_caller]
    pub fn kill(self) {
        self.signal("KILL");
        assert_eq!(self.finish().status, None);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Worker {
    pub process: Process,
    pub address: SocketAddr,
    metrics: SocketAddr,
}

impl Worker {
    pub fn start(sandbox: &Sandbox, flags: &str) -> Self {
        let line =
            format!("worker --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --log-format json --threads 1 {flags}");
        let process = Process::start(sandbox.command(&line));
        let address = |words| {
            serde_json::from_str::<serde_json::Value>(&process.logged(words)).unwrap()["address"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        };
        Self { address: address("listening"), metrics: address("serving metrics"), process }
    }

    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.metrics).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream.take(1 << 20)).unwrap()
    }

    pub fn metric(&self, name: &str) -> u64 {
        self.get("/metrics")
            .lines()
            .find_map(|line| line.strip_prefix(&format!("levelset_{name} "))?.parse().ok())
            .unwrap()
    }
}
