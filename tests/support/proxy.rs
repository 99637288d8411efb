//! A TCP proxy that injects a fault at an exact point of a conversation, so that no test depends on timing.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use super::wait_for;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Holds the request until `resume`.
    Pause,
    /// From then on requests arrive, but no reply does.
    CutReplies,
    /// Swallows the request.
    Stall,
    /// Passes the request on, and hangs up when its reply comes.
    LoseReply,
    /// Answers in the target's place.
    Answer(&'static str),
}

#[derive(Default)]
struct State {
    target: Option<SocketAddr>,
    /// The words to wait for, how many sightings to let pass, and how many to act on.
    plan: Option<(&'static str, usize, usize, Fault)>,
    fired: usize,
    is_paused: bool,
    is_cut: bool,
}

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// Without a target it hangs up on everyone.
    pub fn start(target: Option<SocketAddr>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::new(Mutex::new(State { target, ..State::default() })),
        };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let target = state.lock().unwrap().target;
                if let Some(Ok(server)) = target.map(TcpStream::connect) {
                    relay(client, server, &state);
                }
            }
        });
        proxy
    }

    /// Injects the fault `times` times, after letting `skip` requests with these words pass.
    pub fn plan(&self, words: &'static str, skip: usize, times: usize, fault: Fault) {
        let mut state = self.state.lock().unwrap();
        (state.plan, state.fired) = (Some((words, skip, times, fault)), 0);
    }

    pub fn fired(&self) -> usize {
        self.state.lock().unwrap().fired
    }

    #[track_caller]
    pub fn wait_until_fired(&self) {
        wait_for("the fault", || (self.fired() > 0).then_some(()));
    }

    pub fn resume(&self) {
        self.state.lock().unwrap().is_paused = false;
    }

    pub fn retarget(&self, target: SocketAddr) {
        self.state.lock().unwrap().target = Some(target);
    }
}

impl State {
    fn fault_for(&mut self, request: &[u8]) -> Option<Fault> {
        let (words, skip, times, fault) = self.plan.as_mut()?;
        if self.fired == *times || !request.windows(words.len()).any(|window| window == words.as_bytes()) {
            return None;
        }
        if *skip > 0 {
            *skip -= 1;
            return None;
        }
        self.fired += 1;
        self.is_paused |= *fault == Fault::Pause;
        self.is_cut |= *fault == Fault::CutReplies;
        Some(*fault)
    }
}

fn relay(client: TcpStream, server: TcpStream, state: &Arc<Mutex<State>>) {
    let loses_reply = Arc::new(AtomicBool::new(false));
    let (to_client, shared, loses) = (client.try_clone().unwrap(), state.clone(), loses_reply.clone());
    pump(client.try_clone().unwrap(), server.try_clone().unwrap(), move |request| {
        let fault = shared.lock().unwrap().fault_for(request);
        match fault {
            Some(Fault::Pause) => wait_for("the proxy to resume", || (!shared.lock().unwrap().is_paused).then_some(())),
            Some(Fault::LoseReply) => loses.store(true, SeqCst),
            Some(Fault::Stall) => _ = std::io::copy(&mut &to_client, &mut std::io::sink()),
            Some(Fault::Answer(reply)) => {
                _ = (&to_client).write_all(reply.as_bytes());
                _ = std::io::copy(&mut &to_client, &mut std::io::sink());
            }
            _ => {}
        }
        (!matches!(fault, Some(Fault::Stall | Fault::Answer(_)))).then_some(true)
    });
    let state = state.clone();
    pump(server, client, move |_| (!loses_reply.load(SeqCst)).then(|| !state.lock().unwrap().is_cut));
}

/// `judge` says whether to pass some bytes on, or gives none to hang up.
fn pump(mut from: TcpStream, mut to: TcpStream, mut judge: impl FnMut(&[u8]) -> Option<bool> + Send + 'static) {
    _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            if judge(&buffer[..len]).is_none_or(|passes| passes && to.write_all(&buffer[..len]).is_err()) {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}
