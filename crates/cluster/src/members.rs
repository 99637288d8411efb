//! Which workers there are, and which of them answer. Names are resolved again and again, so workers may come and go.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex, Once, OnceLock, PoisonError, atomic::AtomicBool},
    time::{Duration, Instant},
};

use levelset_engine::{Error, ErrorKind, Result};
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::{link::Link, options::ClusterOptions, secret::read_file};

const HEARTBEAT: Duration = Duration::from_millis(500);
const RESOLVE_EVERY: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

/// At the start, a worker that is slower than this to answer joins later, as does one that lags far behind the first.
const GATHERING: Duration = Duration::from_secs(2);

#[derive(Clone)]
enum Health {
    Unknown,
    Live,
    Down(Error),
    /// It answers, but failed at this job's work.
    Dismissed(Error),
}

pub(crate) struct Member {
    pub address: SocketAddr,
    pub link: Link,
    /// Whether its last task was overtaken by a backup.
    pub is_slow: AtomicBool,
    health: watch::Sender<Health>,
}

impl Member {
    pub fn mark_down(&self, error: Error) {
        self.change(Health::Down(error));
    }

    pub fn dismiss(&self, error: Error) {
        self.change(Health::Dismissed(error));
    }

    fn change(&self, new: Health) {
        self.health.send_modify(|old| {
            match (&*old, &new) {
                (Health::Dismissed(_), _) => return,
                (Health::Unknown | Health::Down(_), Health::Live) => {
                    tracing::info!("worker {} has joined", self.address)
                }
                (Health::Live, Health::Down(error)) => tracing::warn!("worker {} is lost: {error}", self.address),
                (_, Health::Dismissed(error)) => tracing::warn!("a worker is left out of this job: {error}"),
                _ => {}
            }
            *old = new;
        });
    }

    /// Resolves when the heartbeats fail.
    pub async fn lost(&self) -> Error {
        let mut health = self.health.subscribe();
        loop {
            if let Health::Down(error) = health.borrow_and_update().clone() {
                return error;
            }
            _ = health.changed().await;
        }
    }

    fn is_live(&self) -> bool {
        matches!(*self.health.borrow(), Health::Live)
    }
}

pub(crate) struct Members {
    options: ClusterOptions,
    authority: Option<Certificate>,
    started: Instant,
    /// How long the first worker took to answer.
    first_answer: OnceLock<Duration>,
    absentees_named: Once,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    job: String,
    known: BTreeMap<SocketAddr, Arc<Member>>,
    /// The last word on each name in `--workers`: its addresses, or why it has none that we may use.
    resolved: BTreeMap<String, Result<Vec<SocketAddr>>>,
}

impl Members {
    /// Watches the workers for as long as `tasks` lives.
    pub fn start(options: ClusterOptions, tasks: &mut JoinSet<()>) -> Result<Arc<Self>> {
        let has_port = |name: &&String| {
            name.rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok())
        };
        if let Some(wrong) = options.workers.iter().find(|name| !has_port(name)) {
            return Err(Error::invalid(format!("--workers `{wrong}` is not HOST:PORT")));
        }
        let authority =
            options.tls_ca.as_ref().map(|path| read_file("--tls-ca", path)).transpose()?.map(Certificate::from_pem);
        let members = Arc::new(Self {
            options,
            authority,
            started: Instant::now(),
            first_answer: OnceLock::new(),
            absentees_named: Once::new(),
            state: Mutex::default(),
        });
        for name in &members.options.workers {
            tasks.spawn(members.clone().follow(name.clone()));
        }
        Ok(members)
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job that heartbeats keep alive.
    pub fn set_job(&self, job: &str) {
        job.clone_into(&mut self.state().job);
    }

    pub fn all(&self) -> Vec<Arc<Member>> {
        self.state().known.values().cloned().collect()
    }

    pub fn live(&self) -> Vec<Arc<Member>> {
        self.all().into_iter().filter(|member| member.is_live()).collect()
    }

    /// At least one live worker, in order of address. A worker that refuses us ends the job.
    pub async fn wait_for_live(&self) -> Result<Vec<Arc<Member>>> {
        let began = Instant::now();
        loop {
            let (faults, is_settled) = self.faults();
            if let Some(refusal) = faults.iter().find(|fault| fault.kind == ErrorKind::Invalid) {
                return Err(refusal.clone());
            }
            let live = self.live();
            if !live.is_empty() && (is_settled || self.started.elapsed() > GATHERING) {
                self.absentees_named.call_once(|| self.name_absentees(&live));
                return Ok(live);
            }
            let is_overdue = |first: &Duration| self.started.elapsed() > 2 * *first + self.options.patience;
            if !live.is_empty() && self.first_answer.get().is_some_and(is_overdue) {
                return Ok(live);
            }
            if live.is_empty() && began.elapsed() > self.options.wait {
                let causes: String = faults.iter().take(3).map(|fault| format!("; {fault}")).collect();
                let hint = if self.authority.is_none() { ". If the workers serve TLS, give --tls-ca" } else { "" };
                return Err(Error::transient(format!(
                    "no worker has answered for {:?}{causes}{hint}",
                    self.options.wait
                )));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// A name such as localhost may have addresses that nobody listens on, so only a name without any answer is news.
    fn name_absentees(&self, live: &[Arc<Member>]) {
        for (name, addresses) in &self.state().resolved {
            if !addresses.iter().flatten().any(|&address| live.iter().any(|member| member.address == address)) {
                tracing::warn!("starting without {name}, which does not answer");
            }
        }
    }

    /// What is wrong with each name and worker, and whether all have been tried.
    fn faults(&self) -> (Vec<Error>, bool) {
        let state = self.state();
        let mut faults: Vec<Error> = state.resolved.values().filter_map(|resolved| resolved.clone().err()).collect();
        let mut is_settled = self.options.workers.iter().all(|name| state.resolved.contains_key(name));
        for member in state.known.values() {
            match member.health.borrow().clone() {
                Health::Down(error) | Health::Dismissed(error) => {
                    faults.push(error.at(format_args!("worker {}", member.address)))
                }
                Health::Unknown => is_settled = false,
                Health::Live => {}
            }
        }
        (faults, is_settled)
    }

    async fn follow(self: Arc<Self>, name: String) {
        let mut monitors = JoinSet::new();
        loop {
            let found = tokio::net::lookup_host(&name).await.map(Vec::from_iter).map_err(Error::transient);
            let admitted = found.and_then(|addresses| {
                for &address in &addresses {
                    if let Some(member) = self.admit(address, &name)? {
                        monitors.spawn(self.clone().monitor(member));
                    }
                }
                Ok(addresses)
            });
            self.state()
                .resolved
                .insert(name.clone(), admitted.map_err(|error| error.at(format_args!("--workers {name}"))));
            tokio::time::sleep(RESOLVE_EVERY).await;
        }
    }

    /// The member at this address, if it is new.
    fn admit(&self, address: SocketAddr, name: &str) -> Result<Option<Arc<Member>>> {
        let mut state = self.state();
        if state.known.contains_key(&address) {
            return Ok(None);
        }
        let access = &self.options.access;
        if access.token.is_some() && self.authority.is_none() && !access.insecure && !address.ip().is_loopback() {
            return Err(Error::invalid("the token would cross the network in the clear; give --tls-ca, or --insecure"));
        }
        let host = name.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']']);
        let tls = self.authority.clone().map(|authority| {
            ClientTlsConfig::new()
                .ca_certificate(authority)
                .domain_name(self.options.tls_name.as_deref().unwrap_or(host))
        });
        let member = Arc::new(Member {
            address,
            link: Link::new(address, tls, &self.options)?,
            is_slow: AtomicBool::new(false),
            health: watch::Sender::new(Health::Unknown),
        });
        state.known.insert(address, member.clone());
        Ok(Some(member))
    }

    async fn monitor(self: Arc<Self>, member: Arc<Member>) {
        loop {
            let job = self.state().job.clone();
            match timeout(self.options.timeout, member.link.heartbeat(&job)).await {
                Ok(Ok(())) => {
                    self.first_answer.get_or_init(|| self.started.elapsed());
                    member.change(Health::Live)
                }
                Ok(Err(error)) => member.mark_down(error),
                Err(_) => member.mark_down(Error::transient(format!("it was silent for {:?}", self.options.timeout))),
            }
            // An address that has left its name may be given to a stranger, so it is not called again until it returns.
            tokio::time::sleep(HEARTBEAT).await;
            while !member.is_live()
                && !self.state().resolved.values().flatten().flatten().any(|&address| address == member.address)
            {
                tokio::time::sleep(HEARTBEAT).await;
            }
        }
    }
}
