//! This process's standard input, replayed for each run of a program.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::isolate::locked;

const CHUNK: usize = 1 << 16;

pub enum Input {
    None,
    /// A copy, in which the program can seek as it could in the original.
    File(PathBuf),
    /// It is read only as far as the program reads it, as it may never end.
    Pipe(Arc<Mutex<Recording>>),
}

pub struct Recording {
    chunks: Vec<Arc<[u8]>>,
    rest: Receiver<Arc<[u8]>>,
}

/// Ends a replay when it is dropped.
pub struct Replay(Arc<AtomicBool>);

impl Drop for Replay {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Input {
    /// A file is copied to `path`.
    pub fn of_this_process(path: &Path) -> io::Result<Input> {
        if Path::new("/dev/stdin").is_file() {
            io::copy(&mut io::stdin(), &mut File::create(path)?)?;
            return Ok(Input::File(path.to_owned()));
        }
        let (sender, rest) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let mut chunk = vec![0; CHUNK];
            while let Ok(size @ 1..) = io::stdin().read(&mut chunk)
                && sender.send(chunk[..size].into()).is_ok()
            {}
        });
        Ok(Input::Pipe(Arc::new(Mutex::new(Recording { chunks: Vec::new(), rest }))))
    }

    pub fn open(&self) -> io::Result<Stdio> {
        Ok(match self {
            Input::None => Stdio::null(),
            Input::File(path) => File::open(path)?.into(),
            Input::Pipe(_) => Stdio::piped(),
        })
    }

    /// Feeds the child that got what [`Input::open`] gave.
    pub fn replay(&self, pipe: Option<ChildStdin>) -> Replay {
        let is_over = Arc::new(AtomicBool::new(false));
        if let (Input::Pipe(recording), Some(pipe)) = (self, pipe) {
            let (recording, is_over) = (recording.clone(), is_over.clone());
            thread::spawn(move || feed(&recording, pipe, &is_over));
        }
        Replay(is_over)
    }
}

fn feed(recording: &Mutex<Recording>, mut pipe: ChildStdin, is_over: &AtomicBool) {
    let mut next = 0;
    while !is_over.load(Ordering::Relaxed) {
        let mut known = locked(recording);
        let Some(chunk) = known.chunks.get(next).cloned() else {
            match known.rest.recv_timeout(Duration::from_millis(10)) {
                Ok(chunk) => known.chunks.push(chunk),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            continue;
        };
        drop(known);
        if pipe.write_all(&chunk).is_err() {
            return;
        }
        next += 1;
    }
}
